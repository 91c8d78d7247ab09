"""A trainer's default is never drawn while an unread key may stand for it."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from reading import write

import lrplan as lp
from lrplan.analysis._folders import files_in
from lrplan.cli import main
from lrplan.configs import read_document
from lrplan.libraries import trainers
from lrplan.sources import SourceOptions, read_file

TRAINER = "learning_rate: 1.0e-3\nmax_steps: 100\nper_device_train_batch_size: 1\n"
LINEAR = TRAINER + "lr_scheduler_type: linear\n"
TITAN = "model: {flavor: 8B}\ntraining: {steps: 1000}\n"


def show(capsys, *words):
    status = main(["show", *map(str, words), "--json"])
    out, err = capsys.readouterr()
    return err if status else json.loads(out)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (LINEAR + "ramp: {warmup_length: 10}", "ramp.warmup_length"),
        (LINEAR + "use_wsd: true", "use_wsd"),
        (LINEAR + "lr_policy: poly", "lr_policy"),
        (LINEAR + "final_lr: 1.0e-5", "final_lr"),
        (LINEAR + "my_scheduler: {shape: 2}", "my_scheduler.shape"),
        (TRAINER + "flat_then_cosine: true", "flat_then_cosine"),
        (TRAINER + "lr_milestones: [30, 60]", "lr_milestones"),
        (TITAN + "solver: {stages: [{lr: 2.0e-4}]}", "solver.stages.0.lr"),
        (
            "lr_scheduler_type: linear\nlearning_rate: 1\nloop: {total_steps: 50}",
            "loop.total_steps",
        ),
    ],
)
def test_the_key_is_named_and_taking_it_away_draws_the_rest(tmp_path, capsys, text, key):
    path = write(tmp_path, {"a.yaml": text})
    refusal = show(capsys, path)
    assert re.search(rf"a\.yaml:{text.count(chr(10)) + 1}: {re.escape(key)} = ", refusal)
    advice = shlex.split(re.search(r"pass (--set \S+=null)", refusal)[1])
    rest = write(tmp_path, {"b.yaml": text.rpartition("\n")[0]})
    assert show(capsys, path, *advice)["schedule"] == show(capsys, rest)["schedule"]


def test_the_refusal_names_the_key_that_the_trainer_reads(tmp_path, capsys):
    path = write(tmp_path, {"a.yaml": TITAN + "solver: {lr: 2.0e-4}"})
    own_key = re.search(r"--set (\S+)=VALUE", show(capsys, path))[1]
    drawn = show(capsys, path, "--set", "solver.lr=null", "--set", f"{own_key}=2e-4")
    assert drawn["peak"] == 2e-4


@pytest.mark.parametrize(
    "line",
    [
        "head_lr: 0.1",
        "use_wsd: false",
        "ramp_warmup: 0",
        "ema_warmup: 10",
        "noise_scheduler: ddim",
        "profiler: {warmup_steps: 3}",
        "save_every_epochs: 2",
        "activation: linear",
    ],
)
def test_a_key_that_cannot_stand_for_a_default_leaves_the_curve_drawn(tmp_path, line):
    drawn = lp.load(write(tmp_path, {"a.yaml": LINEAR + line}))
    np.testing.assert_allclose(drawn.values(), 1e-3 * (1 - np.arange(100) / 100))


def test_a_misspelt_key_is_refused_by_show_and_is_a_finding_of_check(tmp_path, capsys):
    path = write(tmp_path, {"a.yaml": LINEAR + "warmup_stpes: 10"})
    assert "Write warmup_steps" in show(capsys, path)
    assert show(capsys, path, "--set", "warmup_stpes=null")["warmup"] == 0
    assert [(found.id, found.line) for found in lp.check(path)] == [("misspelt", 5)]


def test_a_key_of_an_inherited_file_can_be_taken_away(tmp_path):
    files = {
        "a.yaml": "_BASE_: base.yaml\nSOLVER: {BASE_LR: 0.1, MAX_ITER: 9000}",
        "base.yaml": "MINE: {USE_COSINE: true}",
    }
    path = write(tmp_path, files)
    with pytest.raises(lp.ScheduleError, match=r"base\.yaml:1: MINE\.USE_COSINE"):
        lp.load(path)
    assert lp.load(path, overrides={"MINE.USE_COSINE": None}).peak == 0.1


def test_a_suggested_flag_is_quoted_for_the_shell(tmp_path, capsys):
    path = write(tmp_path, {"a.yaml": LINEAR + "$(x) y_warmup: 3"})
    assert "--set '$(x) y_warmup=null'" in show(capsys, path)


def moved(tree, key):
    """Return the tree as a later version of its trainer might have it, under a new section."""
    tree = json.loads(json.dumps(tree))
    *sections, name = key.split(".")
    old = tree
    new = tree.setdefault("moved", {})
    for section in sections:
        old = old[section]
        new = new.setdefault(section, {})
    new[name] = old.pop(name)
    return tree


def test_a_key_that_has_moved_never_changes_a_real_configs_curve_silently(corpus, tmp_path):
    request = SourceOptions(facts=lp.Run(steps_per_epoch=10))
    copy = tmp_path / "copy.json"

    def read(tree):
        copy.write_text(json.dumps(tree))
        return read_file(copy, request)

    refused = 0
    for path in map(Path, files_in(str(corpus / "configs"))):
        try:
            tree = read_document(path.read_text("utf-8"), path)
            original = read(tree)
        except (lp.ScheduleError, TypeError):  # It needs other files, or is no plain tree.
            continue
        for key in original.keys:
            if not re.search(r"(?i)lr|learning_rate|warmup|sched", key.key):
                continue
            try:
                drawn = read(moved(tree, key.key)).schedule
            except (KeyError, TypeError):  # The key lies behind a reference, or in a list.
                continue
            except lp.ScheduleError:
                refused += 1
                continue
            steps = [0, 1, 5, 20, 100, 1000, 20_000]
            placed = [
                each if each.run.length else each.over(50_000)
                for each in (drawn, original.schedule)
            ]
            assert list(map(placed[0], steps)) == list(map(placed[1], steps)), (path.name, key.key)
    assert refused > 80


@pytest.mark.parametrize("name", sorted(trainers().keys() - {"lrplan"}))
def test_each_trainer_declares_the_version_that_it_was_checked_against(name):
    assert re.search(r"\d+\.\d+|\b[0-9a-f]{7}\b", trainers()[name].checked_against)


def test_show_prints_that_version(tmp_path, capsys):
    path = write(tmp_path, {"a.yaml": LINEAR})
    version = trainers()["hf-args"].checked_against
    assert show(capsys, path)["checked_against"] == [version]
    main(["show", str(path)])
    assert f"checked against {version}." in capsys.readouterr().out
