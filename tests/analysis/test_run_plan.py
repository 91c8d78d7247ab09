"""`lrplan diff FOLDER`, on the folders that runs really leave."""

import json
import shutil

import launcher
import pytest
from jobs import hf_trainer
from log_files import write_log

import lrplan as lp
from lrplan.cli import main

CONFIG = """\
learning_rate: 1.0
lr_scheduler_type: cosine_with_min_lr
lr_scheduler_kwargs: {min_lr_rate: 0.1}
warmup_steps: 0.2
num_train_epochs: 2
"""
TRACKED_JOB = f"""
import os
import yaml

os.environ.update(
    HOME=os.getcwd(),
    DO_NOT_TRACK="true",
    WANDB_MODE="offline",
    WANDB_ERROR_REPORTING="false",
    MLFLOW_ALLOW_FILE_STORE="true",
)
import mlflow
import wandb
from jobs import hf_trainer

for uri, trackers in (("mlruns", ["tensorboard", "wandb"]), ("sqlite:///mlflow.db", [])):
    mlflow.set_tracking_uri(uri)
    arguments = yaml.safe_load({CONFIG!r})
    hf_trainer(".", [], report_to=["mlflow", *trackers], save_steps=15, **arguments).train()
    wandb.finish()
"""


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    (folder / "job.py").write_text(TRACKED_JOB)
    launcher.run(folder / "job.py", cwd=folder)
    return folder


@pytest.fixture
def run(tracked, tmp_path):
    """Copy the checkpoints alone, as a Trainer without a tracker leaves them."""
    for checkpoint in tracked.glob("checkpoint-*"):
        shutil.copytree(checkpoint, tmp_path / "run" / checkpoint.name)
    return tmp_path / "run"


@pytest.fixture
def diff(capsys):
    def compare(*args):
        capsys.readouterr()
        status = main(["diff", "--json", *map(str, args)])
        out, err = capsys.readouterr()
        return status, err if status == 2 else json.loads(out)

    return compare


@pytest.mark.parametrize("name", ["log.csv", "train.log", "logs/rates.tsv"])
def test_a_saved_schedule_and_a_log_of_any_name(name, tmp_path, diff):
    (tmp_path / "schedule.json").write_text(lp.linear(1, total=50).to_json())
    (tmp_path / "labels.csv").write_text("id,label\n1,cat\n2,dog\n")
    (tmp_path / "logs").mkdir()
    row = {"csv": "{},{}\n", "tsv": "{}\t{}\n", "log": "step {} lr {}\n"}[name[-3:]]
    header = "" if name == "train.log" else row.format("step", "lr")
    (tmp_path / name).write_text(header + "".join(row.format(n, 1 - n / 50) for n in range(50)))
    status, report = diff(tmp_path)
    assert (status, report["steps"]) == (0, 50)
    assert f"Read {name} in the folder." in report["notes"]
    assert lp.diff("linear(0.5, total=50)", tmp_path).factor == 2


def test_of_several_logs_the_user_names_one(tmp_path, diff):
    (tmp_path / "schedule.json").write_text(lp.constant(1, total=50).to_json())
    assert "Give the log's own path" in diff(tmp_path)[1]
    logs = [write_log(tmp_path / f"{rate}.csv", range(50), [rate] * 50) for rate in (1, 2)]
    assert f"several logs: {logs[0]}, {logs[1]}." in diff(tmp_path)[1]
    assert [diff(tmp_path, log)[0] for log in logs] == [0, 1]


@pytest.mark.parametrize("tracker", ["runs", "mlruns", "mlflow.db", "wandb"])
def test_the_arguments_that_a_tracker_recorded(tracker, tracked, run, diff):
    copy = shutil.copytree if (tracked / tracker).is_dir() else shutil.copy
    copy(tracked / tracker, run / tracker, **{"symlinks": True} if tracker == "wandb" else {})
    status, report = diff(run)
    assert (status, report["steps"]) == (0, 20), report
    assert report["notes"][0].startswith(f"The plan is {run / tracker}")
    assert diff(run, "--set", "learning_rate=0.25")[1]["factor"] == 4
    assert "Give a second source" in diff(run, "--select", ",1")[1]


def test_without_readable_arguments_the_advice_works(run, tmp_path, diff):
    status, message = diff(run)
    assert status == 2
    assert "training_args.bin" in message
    assert "Give a second source" in message
    (config := tmp_path / "sft.yaml").write_text(CONFIG)
    assert diff(run, config)[0] == diff(config, run)[0] == 0
    assert lp.diff(run, config).same


def test_a_config_of_any_name_in_the_folder(run, diff):
    (run / "config.yaml").write_text("name: not about training")
    (run / "config.json").write_text('{"hidden_size": 8}')
    (run / "sft.yaml").write_text(CONFIG)
    shutil.copy(run / "checkpoint-20/trainer_state.json", run)
    assert lp.diff(run).same
    (run / "dpo.yaml").write_text(CONFIG.replace("1.0", "0.5"))
    assert "several configs: dpo.yaml, sft.yaml." in diff(run)[1]


@pytest.mark.parametrize(
    ("scheduler", "kwargs", "status"),
    [
        ("linear", {}, 0),
        ("cosine", {}, 0),
        ("cosine", {"num_cycles": 1}, 2),
        ("cosine_with_min_lr", {"min_lr_rate": 0.1}, 2),
    ],
)
def test_a_model_card_is_enough_unless_its_missing_kwargs_matter(
    scheduler, kwargs, status, tmp_path, diff
):
    from transformers import PreTrainedConfig

    options = {"lr_scheduler_type": scheduler, "lr_scheduler_kwargs": kwargs, "warmup_steps": 3}
    trainer = hf_trainer(tmp_path, [], learning_rate=1.0, num_train_epochs=1, **options)
    trainer.train()
    trainer.model.config = PreTrainedConfig()
    trainer.create_model_card()
    found, report = diff(tmp_path)
    assert found == status
    if status:
        assert "does not list lr_scheduler_kwargs" in report
        assert diff(tmp_path, "--set", f"lr_scheduler_kwargs={json.dumps(kwargs)}")[0] == 0
