import importlib

import mindspore as ms
import numpy as np
import pytest
from cases import assert_planned
from mindspore_helpers import broken_run

import lrplan as lp

CONFIG = """
run_mode: train
model: {model_config: {type: LlamaConfig}}
trainer: {type: CausalLanguageModelingTrainer}
train_dataset: {batch_size: 1}
train_dataset_task: {type: CausalLanguageModelDataset}
runner_config: {epochs: 2, sink_mode: False}
lr_schedule:
"""


@pytest.fixture
def configured(tmp_path, monkeypatch):
    """Give the schedule that MindFormers' trainer builds for 2 epochs of 10 updates."""
    monkeypatch.chdir(tmp_path)  # Importing MindFormers creates a folder.
    importlib.import_module("lrplan.adapters.mindspore")
    importlib.import_module("lrplan.compat.mindformers")
    from mindformers import MindFormerConfig
    from mindformers.trainer.base_trainer import BaseTrainer

    ms.set_context(mode=ms.GRAPH_MODE)

    def build(options):
        (tmp_path / "run.yaml").write_text(CONFIG + f"  {{{options}}}")
        trainer = BaseTrainer("text_generation", "common")
        trainer.config = MindFormerConfig(str(tmp_path / "run.yaml"))
        trainer.set_train_dataset(ms.dataset.NumpySlicesDataset(list(range(10))))
        return trainer.create_lr_scheduler()

    return build


@pytest.mark.parametrize("start", ["schedule: 'wsd(0.1, ", "learning_rate: 0.1, schedule: 'wsd("])
def test_a_config_names_any_schedule_and_the_trainer_supplies_the_length(
    start, configured, tmp_path
):
    options = f"type: lrplan, {start}warmup=20%, decay=40%, floor=20%)'"
    assert_planned(broken_run(lambda: configured(options), tmp_path))
    assert_planned(lp.load(tmp_path / "run.yaml").over(20).values())


def test_a_config_finds_the_drop_in(configured, tmp_path):
    options = "type: AnnealingLR, learning_rate: 0.1, warmup_steps: 2, num_iters: 30"
    rates = broken_run(lambda: configured(options + ", auto_warmup_steps: 0"), tmp_path)
    np.testing.assert_allclose(rates, lp.load(tmp_path / "run.yaml").over(20).values(), atol=1e-7)


def test_leftover_options_are_not_ignored(configured):
    with pytest.raises(lp.ScheduleError, match="learning_rate"):
        configured("type: lrplan, schedule: constant(0.1), learning_rate: 0.2")
    with pytest.raises(TypeError, match="warmup_steps"):
        configured("type: lrplan, schedule: constant(0.1), warmup_steps: 5")
    with pytest.warns(UserWarning, match="total is 30 updates, but the trainer runs 20"):
        configured("type: lrplan, schedule: 'cosine(0.1, total=30)'")
