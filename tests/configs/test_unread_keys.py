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
        (LINEAR + "cooldown_frac: 0.2", "cooldown_frac"),
        (LINEAR + "stable_ratio: 0.7", "stable_ratio"),
        (LINEAR + "lr_constant_iters: 30", "lr_constant_iters"),
        (LINEAR + "lr_decay_steps: 50", "lr_decay_steps"),
        (LINEAR + "num_cycles: 4", "num_cycles"),
        (LINEAR + "lr_milestones: [30, 60]", "lr_milestones"),
        (LINEAR + "rampup_steps: 20", "rampup_steps"),
        (LINEAR + "warmup_steps: 10\nwarmup_type: exp", "warmup_type"),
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
        "curriculum_learning: {schedule_type: fixed_linear}",
        "agent: {exploration_schedule: linear, replay_warmup: 100}",
        "slurm: {scheduler: backfill}",
        "cosine_min_value_wrong: -0.5",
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", TRAINER + "deepspeed: lost.json"),
        ("a.sh", "python a.py --do_train --learning_rate 1e-3 --max_steps 100 --deepspeed $FILE"),
    ],
)
def test_a_missing_deepspeed_file_may_hold_the_shape(tmp_path, capsys, name, text):
    held = {"type": "WarmupLR", "params": {"warmup_max_lr": "auto", "warmup_num_steps": 10}}
    files = {"held.json": json.dumps({"scheduler": held}), "plain.json": '{"bf16": {}}'}
    path = write(tmp_path, {name: text, **files})
    assert re.search("--set deepspeed=VALUE.*--set deepspeed=null", show(capsys, path))
    for value, rate in [("null", 5e-4), ("plain.json", 5e-4), ("held.json", 1e-3)]:
        drawn = show(capsys, path, "--set", f"deepspeed={value}", "--at", 50)
        assert drawn["at"]["50"] == pytest.approx(rate)


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("lr_config = dict(policy='step')", "lr_config.policy"),
        ("param_schedulers = [dict(type='LinearLR')]", "param_schedulers.0.type"),
    ],
)
def test_a_python_config_with_its_scheduler_under_another_name(tmp_path, capsys, line, key):
    text = "optim_wrapper = dict(optimizer=dict(lr=0.1))\ntrain_cfg = dict(max_iters=10)\n"
    path = write(tmp_path, {"a.py": text + line})
    assert f"--set {key}=null" in show(capsys, path)
    assert show(capsys, path, "--set", f"{key}=null", "--at", 9)["at"]["9"] == 0.1


def test_verl_ignores_cycles_under_a_constant_rate(tmp_path, capsys):
    text = "python -m verl.trainer.main_ppo trainer.total_training_steps=10"
    path = write(tmp_path, {"a.sh": f"{text} actor_rollout_ref.actor.optim.num_cycles=0.5"})
    assert show(capsys, path, "--at", 9)["at"]["9"] == 1e-6


def test_a_limit_on_steps_does_not_shorten_the_cosine_of_verls_older_fine_tuning(tmp_path, capsys):
    text = (
        "python -m verl.trainer.fsdp_sft_trainer optim.lr=1e-4 optim.lr_warmup_steps_ratio=0 "
        "trainer.total_epochs=1 trainer.total_training_steps=60"
    )
    drawn = show(capsys, write(tmp_path, {"a.sh": text}), "--steps-per-epoch", 100, "--at", 50)
    assert drawn["at"]["50"] == pytest.approx(5e-5)
    assert any("total_training_steps" in note for note in drawn["notes"])


def test_paddledetection_leaves_out_a_warm_up_that_its_decay_turns_off(tmp_path, capsys):
    text = """
epoch: 10
use_warmup: true
LearningRate:
  base_lr: 0.01
  schedulers:
  - !CosineDecay {max_epochs: 10, use_warmup: false}
  - !LinearWarmup {start_factor: 0.001, epochs: 3}
"""
    drawn = show(capsys, write(tmp_path, {"a.yml": text}), "--steps-per-epoch", 10, "--at", 0)
    assert drawn["at"]["0"] == pytest.approx(0.01)
