import pickle

import pytest
import torch
from cases import each, recorded
from drop_ins import check_libai, check_megengine
from torch_helpers import applied, first, sgd, through_disk

import lrplan as lp
from lrplan.compat import libai
from lrplan.compat.megengine import MultiStepLR


@each(recorded("megengine"))
def test_megengine(case):
    check_megengine(case, sgd)


@each(recorded("libai"))
def test_libai(case):
    check_libai(case, sgd)


@pytest.mark.parametrize("lr", [5.0, 0.1, 3e-4, 0.00123])
@pytest.mark.parametrize("warmup", [0, 5])
def test_libai_is_exact_to_the_bit_after_the_warm_up(lr, warmup):
    def rates(build, *args, **options):
        scheduler = build(optimizer := sgd(lr), 30, *args, **options)
        return first(applied(optimizer, scheduler, 31))[warmup:]

    steps = range(warmup, 31)
    for gamma in (0.1, 0.97):
        assert rates(libai.WarmupExponentialLR, gamma, 0.001, warmup) == [
            lr * gamma**t for t in steps
        ]
    for power in (1.0, 2.0, 0.9):
        want = [(lr - 1e-4) * (1 - t / 30) ** power + 1e-4 for t in steps]
        assert rates(libai.WarmupPolynomialLR, 0.001, warmup, power=power) == want


BUILDERS = [lambda o: MultiStepLR(o, [3, 8], 0.5), lambda o: libai.WarmupCosineLR(o, 12, 0.1, 3)]


@pytest.mark.parametrize("build", BUILDERS)
def test_they_resume_pickle_and_pass_for_torch_schedulers(build):
    whole, broken, resumed = build(sgd(0.5)), build(sgd(0.5)), build(sgd(0.5))
    history = applied(broken.optimizer, broken, 5)
    optimizer_state, state = through_disk(broken.optimizer, broken)
    resumed.optimizer.load_state_dict(optimizer_state), resumed.load_state_dict(state)
    resumed = pickle.loads(pickle.dumps(resumed))
    assert history + applied(resumed.optimizer, resumed, 7) == applied(whole.optimizer, whole, 12)
    assert isinstance(whole, torch.optim.lr_scheduler.LRScheduler)
    assert whole.get_last_lr() == [whole.optimizer.param_groups[0]["lr"]]


@pytest.mark.parametrize("build", BUILDERS)
def test_a_tensor_rate_is_kept_and_another_optimizer_refused(build):
    scheduler = build(sgd(rate := torch.tensor(0.5)))
    for _ in range(4):
        scheduler.step()
    assert scheduler.optimizer.param_groups[0]["lr"] is rate
    assert rate < 0.5
    with pytest.raises(TypeError, match="PyTorch optimizer"):
        build(object())


def test_a_loaded_libai_state_brings_its_settings_and_a_foreign_one_is_refused():
    scheduler = libai.WarmupStepLR(optimizer := sgd(1.0), 10, 0.5, 2, step_size=100)
    scheduler.load_state_dict(libai.WarmupStepLR(sgd(0.5), 10, 0, 0, 1, 0.5).state_dict())
    assert first(applied(optimizer, scheduler, 3)) == [0.5, 0.25, 0.125]
    with pytest.raises(lp.ScheduleError, match="not a state of WarmupStepLR"):
        scheduler.load_state_dict({"last_epoch": 7})
    assert scheduler.last_step == 3
