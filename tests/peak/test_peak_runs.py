"""What `best_peak` makes of runs as trainers and trackers leave them."""

import json
import math

import pytest

import lrplan as lp
from lrplan.forecast import best_peak

RATES = (1e-5, 3e-5, 1e-4, 3e-4, 1e-3)


def valley(lr, best):
    return 1.5 + 0.02 * math.log(lr / best) ** 2


def trainer_run(folder, lr, loss, eval_loss=None, every=10, zero_from=math.inf, batch=8):
    s, history = lp.linear(lr, warmup=50, total=1000), []
    for step in range(every, 1001, every):
        logged = 0.0 if step >= zero_from else loss + 1 / math.sqrt(step)
        history.append({"step": step, "loss": logged, "learning_rate": s(step - 1)})
        if eval_loss and step % 200 == 0:
            history.append({"step": step, "eval_loss": eval_loss})
    state = {"global_step": 1000, "max_steps": 1000, "train_batch_size": batch}
    folder.mkdir(parents=True)
    (folder / "trainer_state.json").write_text(json.dumps({**state, "log_history": history}))
    return folder


def two_sweeps():
    """The second is the better, and its best rate is ten times the first's."""
    for second, best in enumerate((3e-5, 3e-4)):
        for number, lr in enumerate(RATES):
            yield second, number, lr, valley(lr, best) - second / 100


def test_runs_that_overfit_are_compared_by_their_validation_loss(tmp_path):
    for n, lr in enumerate(RATES):
        trainer_run(tmp_path / f"{n}", lr, 1 - n / 10, valley(lr, 1e-4))
    advice = best_peak(tmp_path)
    assert advice.peak == pytest.approx(1e-4, rel=0.15)
    assert "The runs are compared by 'eval_loss'." in advice.notes
    assert best_peak(tmp_path, loss="loss").peak >= 1e-3


def test_losses_of_two_kinds_are_never_mixed(tmp_path):
    for n, lr in enumerate(RATES):
        trainer_run(tmp_path / f"{n}", lr, valley(lr, 1e-4), 9.0 if n > 1 else None)
    assert best_peak(tmp_path).peak == pytest.approx(1e-4, rel=0.15)


@pytest.mark.parametrize("told_by", ["folder", "size", "batch", "adapter"])
def test_two_sweeps_are_not_pooled(tmp_path, told_by):
    for second, number, lr, loss in two_sweeps():
        parents = {"folder": ("lion", "adamw"), "size": ("gpt-124M", "gpt-350M")}
        parent = parents.get(told_by, "12")[second]
        batch = 8 + 8 * second * (told_by == "batch")
        folder = trainer_run(tmp_path / parent / f"{number}", lr, loss, batch=batch)
        if told_by == "adapter":
            modules = ["q_proj", "v_proj"][:: (-1) ** number]
            config = {"r": 8 + 56 * second, "target_modules": modules}
            (folder / "adapter_config.json").write_text(json.dumps(config))
    assert best_peak(tmp_path).peak == pytest.approx(3e-4, rel=0.15)


def test_seeds_are_pooled(tmp_path):
    for second, number, lr, loss in two_sweeps():
        trainer_run(tmp_path / f"seed{second}" / f"{number}", lr, loss)
    advice = best_peak(tmp_path)
    assert not any(run.status == "left out" for run in advice.runs)
    assert any("count as seeds" in note for note in advice.notes)


def test_a_hydra_project_with_two_optimizers_and_a_label_for_each_run(tmp_path):
    for second, number, lr, loss in two_sweeps():
        folder = tmp_path / "multirun" / "2026-01-01" / "10-00-00" / f"{5 * second + number}"
        (trainer_run(folder, lr, loss) / ".hydra").mkdir()
        config = f"optimizer:\n  name: {('lion', 'adamw')[second]}\nexp: e{folder.name}\n"
        (folder / ".hydra" / "config.yaml").write_text(config)
    with pytest.raises(lp.ScheduleError, match=r"differ in 'optimizer\.name'"):
        best_peak(tmp_path)
    advice = best_peak(tmp_path, select={"optimizer.name": "lion"})
    assert advice.peak == pytest.approx(3e-5, rel=0.15)


@pytest.mark.parametrize("column", ["epochs", "num_train_epochs", "rank"])
def test_columns_that_are_settings(column):
    rows = [{"lr": lr, "loss": loss, column: 2 + second} for second, _, lr, loss in two_sweeps()]
    assert best_peak(rows).peak == pytest.approx(3e-4, rel=0.15)


def test_a_loss_of_zero_after_an_overflow_has_diverged(tmp_path):
    for n, lr in enumerate(RATES):
        trainer_run(tmp_path / f"{n}", lr, valley(lr, 1e-3), zero_from=300 if n == 4 else math.inf)
    advice = best_peak(tmp_path)
    assert [run.status for run in advice.runs] == ["finished"] * 4 + ["diverged"]
    assert advice.peak <= 3e-4


def test_a_sparse_log_takes_the_peak_that_its_name_states(tmp_path):
    for lr in RATES:
        trainer_run(tmp_path / f"lr{lr}", lr, valley(lr, 1e-4), every=200)
    assert best_peak(tmp_path).peak == pytest.approx(1e-4, rel=0.08)


def test_the_setting_is_preferred_to_the_rate_that_mlflow_logged_last():
    rows = [
        {"metrics.learning_rate": lr / 99, "params.learning_rate": lr, "loss": valley(lr, 1e-4)}
        for lr in RATES
    ]
    assert best_peak(rows).peak == pytest.approx(1e-4, rel=0.15)


def test_a_size_without_its_unit_is_refused():
    with pytest.raises(lp.ScheduleError, match="7M or 7B"):
        best_peak(params=7, tokens="20B")
