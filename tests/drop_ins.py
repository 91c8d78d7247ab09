"""Recorded cases run through the drop-ins, on any framework's optimizer."""

import builtins
import json
from contextlib import contextmanager

import pytest
from cases import DATA, assert_rates

import lrplan as lp

LIBAI_STATES = json.loads((DATA / "libai_states.json").read_text())
"""For each LiBai case, what OneFlow's scheduler saves after 20 steps."""


@contextmanager
def raising(case):
    with pytest.raises(getattr(builtins, case["raises"])) as caught:
        yield
    assert caught.type.__name__ == case["raises"]


def _options(case, sgd):
    params = dict(case["params"])
    rate = params.pop("lr")
    return sgd(*case.get("inputs", {}).get("group_lrs", [rate])), params


def assert_follows(case, optimizer, scheduler, counter, start=0):
    seen = []
    steps = [step for step in case["steps"] if step >= start]
    for step in steps:
        while getattr(scheduler, counter) < step:
            scheduler.step()
        assert getattr(scheduler, counter) == step
        seen.append([group["lr"] for group in optimizer.param_groups])
    for got, want in zip(zip(*seen, strict=True), case.get("lr_groups", [case["lr"]]), strict=True):
        assert_rates(got, case, want[-len(steps) :])


def check_megengine(case, sgd):
    from lrplan.compat.megengine import MultiStepLR

    (optimizer, params), inputs = _options(case, sgd), case.get("inputs", {})
    for group in optimizer.param_groups if inputs.get("optimizer_has_initial_lr") else ():
        group["initial_lr"] = group["lr"]

    def build():
        scheduler = MultiStepLR(optimizer, **params)
        if "load_state_dict" in inputs:
            scheduler.load_state_dict(inputs["load_state_dict"])
        return scheduler

    if "raises" in case:
        with raising(case):
            build()
    else:
        assert_follows(case, optimizer, scheduler := build(), "current_epoch")
        assert scheduler.state_dict() == case["state_dict"]


def build_libai(case, sgd):
    from lrplan.compat import libai

    optimizer, params = _options(case, sgd)
    return optimizer, getattr(libai, case["name"])(optimizer, **params)


def check_libai(case, sgd):
    if "raises" in case:
        with raising(case):
            build_libai(case, sgd)
        return
    assert_follows(case, *build_libai(case, sgd), "last_step")

    _, scheduler = build_libai(case, sgd)
    for _ in range(20):
        scheduler.step()
    assert _rounded(scheduler.state_dict()) == _rounded(LIBAI_STATES[case["id"]])

    optimizer, resumed = build_libai(case, sgd)
    resumed.load_state_dict(LIBAI_STATES[case["id"]])
    assert_follows(case, optimizer, resumed, "last_step", start=21)


def _rounded(state):
    """Round a state, and drop the rates of its parts, which OneFlow leaves as they were built."""
    state = json.loads(json.dumps(state), parse_float=lambda text: f"{float(text):.10g}")
    for part in state.get("schedulers", []):
        del part["_last_lr"], part["last_step"]
    return state


def check_loops(job):
    """Each job has a relative warm-up of 10 steps, on an optimizer at 0.1."""
    sound, rushed, idle, restored = (job() for _ in range(4))
    assert [row[0] for row in sound.train(3)] == pytest.approx([0, 0.01, 0.02], abs=1e-7)
    with pytest.raises(lp.ScheduleError, match="called 2 times"):
        [rushed.scheduler.step() for _ in rushed.train(9)]
    idle.scheduler.step = lambda: None
    with pytest.raises(lp.ScheduleError, match="never called"):
        [*idle.train(9)]
    restored.optimizer.load_state_dict(sound.optimizer.state_dict())
    with pytest.raises(lp.ScheduleError, match="seek"):
        next(restored.train(1))
    sound.scheduler.scale(0.5)
    assert [row[0] for row in sound.train(2)] == pytest.approx([0.015, 0.02], abs=1e-7)
    sound.scheduler.new_stage(lp.linear(total=2))
    assert [row[0] for row in sound.train(2)] == pytest.approx([0.1, 0.05], abs=1e-7)
