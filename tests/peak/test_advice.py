"""The statistics of the advice, on made-up sweeps with known answers and on published sweeps."""

import math

import peak_cases
import peak_regret
import pytest

import lrplan as lp
from lrplan.forecast import best_peak


def sweep(best, rates=None, curvature=0.008, **more):
    """Return runs on a parabola in the rate's logarithm, by default at five rates around `best`."""
    rates = rates or [best * 2**power for power in range(-2, 3)]
    return [
        {"name": f"at {lr:g}", "lr": lr, "loss": 3 + 3 * curvature * math.log(lr / best) ** 2}
        | more
        for lr in rates
    ]


def width(advice):
    return advice.high / advice.low


def test_the_best_rate_tried_is_kept_exactly_where_no_move_is_justified():
    assert best_peak(sweep(3.16228e-4)).peak == 3.16228e-4
    assert best_peak(sweep(3e-3, rates=(1e-3, 4e-3))).peak == 4e-3
    assert best_peak(sweep(3e-3, rates=(1e-3,))).peak == 1e-3


def test_the_advice_moves_towards_a_bottom_between_two_rates():
    peak = best_peak(sweep(1.7e-3, rates=(1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2))).peak
    assert peak == pytest.approx(1.7e-3, rel=0.2)


@pytest.mark.parametrize(
    ("rates", "edge"), [((1e-4, 2e-4, 4e-4), 4e-4), ((0.02, 0.04, 0.08), 0.02)]
)
def test_the_advice_stays_among_the_rates_tried(rates, edge):
    assert best_peak(sweep(3e-3, rates)).peak == edge


def test_one_lucky_seed_does_not_choose_the_rate_but_is_the_best_run():
    losses = {1e-3: (3.1, 3.1), 2e-3: (3.0, 3.0), 4e-3: (2.99, 3.21)}
    runs = [
        {"name": f"{lr} {seed}", "lr": lr, "loss": loss, "seed": seed}
        for lr, pair in losses.items()
        for seed, loss in enumerate(pair)
    ]
    advice = best_peak(runs)
    assert advice.peak == pytest.approx(2e-3, rel=0.25)
    assert advice.best_run == "0.004 0"


def test_the_interval_grows_with_the_spacing_of_the_rates():
    widths = [width(best_peak(sweep(1e-3, (1e-3 / gap, 1e-3, 1e-3 * gap)))) for gap in (2, 4, 10)]
    assert widths[0] < widths[1] < widths[2] < 10**2


@pytest.mark.parametrize("curvature", [0.002, 0.02, 0.2])
def test_rates_a_decade_apart_mostly_hold_the_bottom_of_a_flat_or_steep_valley(curvature):
    inside = 0
    for twentieths in range(-10, 10):
        best = 1e-3 * 10 ** (twentieths / 20)
        advice = best_peak(sweep(best, (1e-4, 1e-3, 1e-2), curvature))
        inside += advice.low < best < advice.high
    assert inside >= 17


def test_the_best_run_is_that_of_the_sweep_nearest_to_the_target():
    runs = sweep(4e-3, params=1e7, tokens=1e9) + sweep(2e-3, params=1e8, tokens=1e9)
    assert best_peak(runs, params=1e9).best_run == "at 0.002"
    assert best_peak(runs, params=5e6).best_run == "at 0.004"
    assert best_peak(params=1e9, tokens=2e10).best_run is None
    assert best_peak([{"lr": 1e-3, "loss": math.nan}]).best_run is None


@pytest.mark.parametrize("tokens", [1e9, 175e9])
def test_under_mup_the_rate_does_not_move_with_the_size(tokens):
    advice = best_peak(sweep(8e-3, params=4e7, tokens=1e9), params=7e9, tokens=tokens, kind="mup")
    assert advice.peak == pytest.approx(8e-3, rel=0.05)
    assert advice.low < 8e-3 < advice.high


def test_the_interval_under_mup_follows_sweeps_that_do_move_with_the_length():
    runs = [
        run
        for power in range(3)
        for run in sweep(8e-3 / 2**power, params=4e7, tokens=1e9 * 4**power)
    ]
    advice = best_peak(runs, params=7e9, tokens=256e9, kind="mup")
    assert advice.low < 5e-4 < advice.high < 4e-3


@pytest.mark.parametrize(("kind", "exponent"), [("pretraining", -0.45), ("finetuning", -0.16)])
def test_each_kind_lowers_the_rate_for_a_larger_model_by_its_own_exponent(kind, exponent):
    advice = best_peak(sweep(1e-3, params=1e9, tokens=2e10), params=3e10, kind=kind)
    expected = 1e-3 * 30**exponent
    assert expected / 2 < advice.peak < expected < advice.high
    assert ("Step Law" in " ".join(advice.notes)) == (kind == "pretraining")


def test_a_longer_run_keeps_the_best_rate_of_one_sweep():
    advice = best_peak(sweep(2e-3, params=1e8, tokens=2e9), tokens=12e9)
    assert advice.peak == 2e-3
    assert "is kept" in " ".join(advice.notes)


@pytest.mark.parametrize(
    ("kind", "rates"),
    [("finetuning", ("1e-4", "3e-4", "1e-3")), ("mup", ("2e-3", "8e-3", "3.2e-2"))],
)
def test_without_runs_other_kinds_are_refused_with_a_sweep_to_start_from(kind, rates):
    with pytest.raises(lp.ScheduleError, match="{}, {} and {}".format(*rates)):
        best_peak(params=7e9, tokens=1e8, kind=kind)
    best = float(rates[1])
    advice = best_peak(sweep(best, [float(lr) for lr in rates]), kind=kind)
    assert advice.peak == best


def scores(cases, kind=None):
    answers = peak_regret.by_split(peak_regret.ask(case, kind) for case in cases)
    return {split: peak_regret.score(each) for (_, split), each in answers.items()}


def assert_as_good_as_reuse(found, slack):
    for curve in ("cubic", "pchip"):
        assert found.advised[curve] <= slack * found.reused[curve] + 0.01


@pytest.mark.parametrize(
    ("dataset", "slack", "inside", "widest"),
    [
        ("marin", 1, 0.85, 11),
        ("schaipp", 1, 0.85, 5),
        ("gemstones", 1.03, 0.85, 15),
        ("lora", 1, 0.85, 11),
        ("vision", 1.02, 0.82, 120),
        ("code", 1, 0.85, 8),
    ],
)
def test_three_published_rates(dataset, slack, inside, widest, sweeps):
    for found in scores(peak_cases.three_rates(sweeps, dataset)).values():
        assert_as_good_as_reuse(found, slack)
        assert found.inside >= inside
        assert found.width < widest


@pytest.mark.parametrize("dataset", ["marin", "schaipp", "lora", "code"])
def test_published_sweeps_carried_to_another_size(dataset, sweeps):
    found = scores(peak_cases.other_sizes(sweeps, dataset))
    assert len(found) >= 2
    for split, each in found.items():
        assert_as_good_as_reuse(each, 0.7 if split.startswith("larger") else 1)
        assert each.inside >= 0.85
        assert each.width < 12


def test_published_lora_sweeps_carried_to_a_larger_model(sweeps):
    for found in scores(peak_cases.other_sizes(sweeps, "lora"), "finetuning").values():
        assert max(found.advised.values()) <= 2.7
        assert found.inside >= 0.85
