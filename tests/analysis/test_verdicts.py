"""A mistake gets one verdict, wherever it is written."""

import json
import pickle

import pytest

import lrplan as lp
from lrplan.cli import main
from lrplan.libraries._index import config_trainers
from lrplan.libraries.kit import Trainer

HF = {"learning_rate": 1e-3, "lr_scheduler_type": "cosine", "max_steps": 100}


def written(folder, options):
    """Write the Trainer's arguments as a config and as a script, each in a folder of its own."""
    texts = {
        "job.yaml": "".join(f"{key}: {value}\n" for key, value in options.items()),
        "job.sh": "python train.py " + " ".join(f"--{k} {v}" for k, v in options.items()),
    }
    for name, text in texts.items():
        (path := folder / name[4:] / name).parent.mkdir()
        path.write_text(text)
        yield from (path, path.parent)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"lr_scheduler_type": "cosin"}, "misspelt"),
        ({"warmup_stpes": 10}, "misspelt"),
        ({"warmup_steps": "ten"}, "invalid"),
        ({"warmup_steps": 200}, "warmup-too-long"),
        ({"lr_scheduler_type": "polynomial", "learning_rate": 1e-8}, "refused"),
    ],
)
def test_in_a_file_a_folder_and_a_script(change, rule, tmp_path, capsys):
    for source in written(tmp_path, HF | change):
        assert [found.id for found in lp.check(source)] == [rule], source
        assert main(["check", "--json", str(source)]) == 1
        assert [found["id"] for found in json.loads(capsys.readouterr().out)["findings"]] == [rule]


@pytest.mark.parametrize(
    ("option", "value", "rule"),
    [("warmup_updates", 10, None), ("min_lr", 1e-9, "refused"), ("warmup_updtes", 10, "misspelt")],
)
def test_in_fairseqs_config_and_flags(option, value, rule, tmp_path):
    config, script = tmp_path / "job.yaml", tmp_path / "job.sh"
    scheduler = {"_name": "inverse_sqrt", "warmup_init_lr": 0, option: value}
    optimization = {"lr": [1e-3], "max_update": 10_000}
    config.write_text(json.dumps({"lr_scheduler": scheduler, "optimization": optimization}))
    script.write_text(
        "fairseq-train --lr 1e-3 --max-update 10000 --lr-scheduler inverse_sqrt "
        f"--warmup-init-lr 0 --{option.replace('_', '-')} {value}"
    )
    for source in config, script:
        assert [found.id for found in lp.check(source)] == ([rule] if rule else [])
    if rule != "misspelt":
        assert lp.load(config) == lp.load(script)


def test_an_error_carries_its_facts_through_a_pickle(tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text("lr_scheduler_type: cosine\nmax_steps: 100\nlearning_rate: ${oc.env:LR}\n")
    with pytest.raises(lp.ScheduleError) as caught:
        lp.load(path)
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert (error.key, error.file, error.line) == ("learning_rate", str(path), 3)
        assert error.kind == "unreadable"
        assert str(error).endswith("Pass overrides={'learning_rate': ...}.")


def test_the_command_line_words_the_same_fix_as_a_flag(tmp_path, refused):
    (path := tmp_path / "job.yaml").write_text("lr_scheduler_type: cosine\nlearning_rate: ???")
    assert refused(path).endswith("Pass --set learning_rate=VALUE.\n")


def test_a_finding_has_the_line_of_its_option_under_any_name(tmp_path, monkeypatch):
    keys = {"learning_rate": "a", "max_steps": "b", "warmup_steps": "c"}
    trainer = Trainer("abc", like="transformers", keys=keys, matches=lambda tree: "c" in tree)
    monkeypatch.setitem(config_trainers(), "abc", trainer)
    (path := tmp_path / "job.yaml").write_text("a: 0.001\nb: 100\nc: 200\n")
    assert [(found.id, found.line) for found in lp.check(path)] == [("warmup-too-long", 3)]


def test_a_misspelt_override_is_matched_with_options_that_the_file_lacks(tmp_path):
    path = next(written(tmp_path, HF))
    with pytest.raises(lp.ScheduleError, match="Did you mean 'warmup_steps'"):
        lp.load(path, overrides={"warmup_st": 5})
