"""A plan in tokens, samples or epochs is drawn in that unit too, with its batch size."""

import matplotlib.pyplot as plt
import pytest
from pytest import approx

import lrplan as lp
from lrplan.analysis import ScheduleSummary
from lrplan.render import difference_chart, schedule_chart

# 200 steps of 10 tokens, then 200 steps of 40.
RAMP = lp.Run("10k tokens", batch_size=[(0, "10 tokens"), ("2k tokens", "40 tokens")])
PLAN = lp.wsd(1, warmup="1k tokens").over(RAMP)


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def steps_of_ticks(ax):
    """Read from the drawn figure which step each tick of the second axis lies under."""
    ax.figure.canvas.draw()
    below = ax.child_axes[0]
    to_steps = below.transData + ax.transData.inverted()
    return {tick: to_steps.transform((tick, 0))[0] for tick in below.get_xticks()}


def test_the_token_axis_bends_where_the_batch_size_changes():
    ax = PLAN.plot()
    assert ax.child_axes[0].get_xlabel() == "Tokens"
    expected = {0: 0, 2000: 200, 4000: 250, 6000: 300, 8000: 350, 10_000: 400}
    assert steps_of_ticks(ax) == approx(expected, abs=1e-6)


def test_the_batch_size_is_drawn_to_the_scale_on_the_right():
    ax = PLAN.plot()
    ax.figure.canvas.draw()
    right = ax.child_axes[1]
    heights, edges, _ = ax.patches[0].get_data()
    to_sizes = ax.transData + right.transData.inverted()
    assert right.get_ylabel() == "Batch size in tokens"
    assert list(edges) == [0, 200, 400]
    assert [to_sizes.transform((0, height))[1] for height in heights] == approx([10, 40])


def test_epochs_at_one_batch_size_get_only_the_second_axis():
    ax = lp.cosine(1, total="4 epochs").over(lp.Run(steps_per_epoch=25)).plot()
    assert [each.get_xlabel() for each in ax.child_axes] == ["Epoch"]
    assert steps_of_ticks(ax)[3] == approx(75)


@pytest.mark.parametrize(
    "schedule",
    [
        lp.cosine(1).over(lp.Run(100, batch_size=8, seq_len=8, steps_per_epoch=10)),
        lp.cosine(1, total="1B tokens"),
        lp.cosine(1).over(lp.Run(100, batch_size=[(0, 8), (100, 16)])),
        lp.cosine(1).over(lp.Run(100, batch_size=[(0, 8), ("1 epoch", 16)])),
    ],
    ids=["in steps", "no batch size", "a change after the end", "a change at an unknown step"],
)
def test_nothing_is_added_without_a_unit_or_a_known_change(schedule):
    chart = schedule_chart(ScheduleSummary(schedule))
    assert (chart.second_x, chart.stairs) == (None, None)


def test_a_second_schedule_on_the_axes_removes_the_units_of_the_first():
    ax = lp.cosine(1, total=50).plot(PLAN.plot())
    assert (len(ax.lines), list(ax.child_axes), list(ax.patches)) == (2, [], [])


def test_two_plans_share_the_second_axis_only_if_it_holds_for_both():
    longer = difference_chart(PLAN, PLAN.extend(100, total="14k tokens"))
    assert longer.second_x.amount_at(500) == 14_000
    other = difference_chart(PLAN, lp.wsd(1).over(lp.Run("10k tokens", batch_size="20 tokens")))
    assert (other.second_x, other.stairs) == (None, None)


def test_a_notebook_draws_the_units():
    svg = PLAN._repr_svg_()
    assert "Tokens" in svg
    assert "Batch size in tokens" in svg
