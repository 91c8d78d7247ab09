import pytest
from jobs import lightning_fit, recording

import lrplan as lp
from lrplan.adapters.torch import Scheduler

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def fit(folder, schedule, run=(), **config):
    def bare(base):
        class Bare(base):
            def configure_optimizers(self):
                optimizer = recording(self.model, moves)
                return [optimizer], [{"scheduler": Scheduler(optimizer, schedule), **config}]

        return Bare

    lightning_fit(
        folder, moves := [], None, module=bare, **{"data": 8, "max_epochs": 2} | dict(run)
    )
    return moves


def test_a_bare_scheduler_counts_updates(tmp_path):
    assert fit(tmp_path, "linear(total=4)") == pytest.approx([1, 0.75, 0.5, 0.25])


def test_a_length_that_could_count_epochs_or_updates_is_refused(tmp_path):
    with pytest.raises(lp.ScheduleError, match='write "1 epochs"'):
        fit(tmp_path, "multistep(at=[1])")


def test_stepping_at_every_update_is_fine(tmp_path):
    moves = fit(tmp_path, "linear(1, total=4)", interval="step")
    assert moves == pytest.approx([1, 0.75, 0.5, 0.25])


def test_a_schedule_as_long_as_the_epochs_is_taken_to_count_them(tmp_path):
    assert fit(tmp_path, "linear(1, total=2)") == pytest.approx([1, 1, 0.5, 0.5])


def test_the_total_is_compared_with_the_epochs_and_the_updates_that_will_really_run(tmp_path):
    by_epoch = fit(tmp_path, "linear(total=4)", {"data": 40, "max_epochs": 3})
    assert by_epoch[::10] == pytest.approx([1, 0.75, 0.5])
    by_update = fit(tmp_path, "linear(total=4)", {"max_steps": 4, "max_epochs": 100})
    assert by_update == pytest.approx([1, 0.75, 0.5, 0.25])
    with pytest.raises(lp.ScheduleError, match="at rate 0"):
        fit(tmp_path, "linear(total=10)", {"data": 80})


def test_lightning_has_the_private_names_and_a_missing_one_is_noticed(monkeypatch):
    from lightning.pytorch import Trainer, callbacks
    from torch_helpers import applied, sgd

    assert callbacks.ModelCheckpoint()._last_global_step_saved == 0
    monkeypatch.delattr(Trainer, "_run_stage")
    with pytest.warns(UserWarning, match="cannot find the trainer"):
        applied(optimizer := sgd(), Scheduler(optimizer, "linear(total=4)"), 1)
