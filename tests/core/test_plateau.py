import math

import numpy as np
import pytest

import lrplan as lp


def test_the_warmup_is_ignored_and_the_decay_goes_on():
    s, plateau = (
        lp.linear(1.0, warmup=10, total=110),
        lp.Plateau(patience=0, factor=0.5, floor="30%"),
    )
    assert [plateau.observe(1.0, s, step) for step in (5, 10, 11, 12)] == [False] * 3 + [True]
    assert [plateau.value(s, n) for n in (10, 60, 100)] == pytest.approx([0.5, 0.3, 0.1])


def test_negative_and_broken_metrics_are_no_improvement():
    s, plateau = lp.constant(1.0), lp.Plateau(patience=0, threshold=0.1)
    cuts = [plateau.observe(metric, s, 0) for metric in (-1, -0.95, math.nan, -math.inf, -1.2)]
    assert cuts == [False, True, True, True, False]


@pytest.mark.parametrize(
    "bad",
    [{"mode": "low"}, {"factor": 1}, {"patience": -1}, {"threshold": math.nan}, {"floor": -1}],
)
def test_bad_settings_are_refused_by_name(bad):
    with pytest.raises(lp.ScheduleError, match=next(iter(bad))):
        lp.Plateau(**bad)


def test_bad_metrics_and_states_are_refused():
    with pytest.raises(lp.ScheduleError, match="metric"):
        lp.Plateau().observe(np.zeros(2), lp.constant(1), 0)
    with pytest.raises(lp.ScheduleError, match="state"):
        lp.Plateau().load_state_dict(lp.Plateau().state_dict() | {"scale": 2.0})


@pytest.mark.parametrize("mode", ["min", "max"])
def test_an_equal_metric_is_no_improvement_and_patience_counts_from_the_start(mode):
    s, options = lp.constant(1.0), {"mode": mode, "patience": 1, "threshold": 0}
    level, broken = lp.Plateau(**options), lp.Plateau(**options)
    assert [level.observe(1.0, s, 0) for _ in range(3)] == [False, False, True]
    assert [broken.observe(math.nan, s, 0) for _ in range(2)] == [False, True]


def test_a_cooldown_takes_the_floor_down_with_it():
    s = lp.constant(1.0).cooldown(at=4, over=4)
    plateau = lp.Plateau(patience=0, factor=0.1, floor=0.5)
    assert [plateau.observe(1.0, s, 0) for _ in range(2)] == [False, True]
    assert [plateau.value(s, n) for n in (3, 4, 6, 8)] == pytest.approx([0.5, 0.5, 0.25, 0])


def test_there_is_no_cut_at_the_floor():
    s, plateau = lp.constant(1.0), lp.Plateau(patience=0, factor=0.5, floor=0.5)
    assert [plateau.observe(1.0, s, 0) for _ in range(3)] == [False, True, False]


@pytest.mark.parametrize("count", ["stalled", "resting"])
def test_a_negative_count_in_a_state_is_refused(count):
    with pytest.raises(lp.ScheduleError, match="state"):
        lp.Plateau().load_state_dict(lp.Plateau().state_dict() | {count: -1})
