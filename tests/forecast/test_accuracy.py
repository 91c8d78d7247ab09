"""Forecasts against published loss curves, and the published figures for them."""

import functools
import json

import numpy as np
import pytest
from forecast_accuracy import (
    CODE,
    PUBLISHED,
    SETS,
    SHORTER,
    WSD_RUNS,
    score,
    split,
    split_one,
    verdicts,
)

import lrplan as lp
from lrplan.cli import main
from lrplan.forecast import fit, multi_power

FIGURES = {"25M": (0.00376, 0.00465), "400M": (0.00484, 0.00730)}


@functools.cache
def fitted(curves, name):
    train, test = split(curves, name)
    return fit(train.values()), test


@pytest.mark.parametrize("name", SETS)
def test_the_rebuilt_schedules_give_the_logged_rates(curves, name):
    for stem, (schedule, steps, _) in split(curves, name)[1].items():
        rates = np.loadtxt(curves / name / f"{stem}.csv", delimiter=",", skiprows=1)[:, 1]
        np.testing.assert_allclose(schedule(steps), rates, atol=1e-5 * schedule.peak)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("size", FIGURES)
def test_the_published_parameters_give_the_published_errors(curves, size, exact):
    law = multi_power(**PUBLISHED[size], peak=3e-4, warmup=2160, total=24_000)
    found = score(law, split(curves, size)[1], exact=exact)
    assert (found["MAE"], found["RMSE"]) == pytest.approx(FIGURES[size], abs=1e-5)


@pytest.mark.parametrize(("size", "converged"), [("25M", 0.00464), ("400M", 0.00603)])
def test_the_baseline_is_the_published_law_fitted_to_convergence(curves, size, converged):
    train, test = split(curves, size)
    assert score(fit(train.values(), "mpl"), test)["MAE"] == pytest.approx(converged, abs=1e-4)


@pytest.mark.parametrize("name", SETS)
def test_one_default_is_accurate_with_an_honest_band(curves, name):
    found = score(*fitted(curves, name))
    assert found["MAE"] <= (0.0022 if name in FIGURES else 0.003)
    assert found["RMSE"] < FIGURES.get(name, (0, 0.004))[1]
    assert found["covered"] >= 0.9
    assert found["half-width"] <= 0.015


@pytest.mark.filterwarnings("ignore:The rate rises again")
def test_at_four_times_the_length_the_error_is_half_of_the_multi_power_laws(curves):
    train, test = split(curves, CODE)
    found = score(fit(train.values()), test)
    baseline = score(fit(train.values(), "mpl"), test)
    assert found["MAE"] <= baseline["MAE"] / 2
    assert found["covered"] >= 0.9
    assert found["half-width"] <= 0.05
    assert baseline["covered"] >= 0.8


@pytest.mark.filterwarnings("ignore:The rate rises again", "ignore:One run")
@pytest.mark.parametrize("name", WSD_RUNS)
def test_one_long_wsd_run_gives_a_narrow_band_that_holds(curves, name):
    train, test = split_one(curves, name, WSD_RUNS[name][0])
    found = score(fit(train.values()), test)
    assert found["half-width"] <= 0.03
    assert found["covered"] >= 0.9


@pytest.mark.filterwarnings("ignore:The horizon")
@pytest.mark.parametrize("name", SHORTER)
def test_the_band_holds_from_shorter_runs_too(curves, name):
    train, test = split(curves, name, shorter=True)
    found = score(fit(train.values()), test)
    assert found["covered"] >= 0.9


@pytest.mark.parametrize("name", SETS)
def test_runs_that_are_told_apart_ended_in_that_order(curves, name):
    pairs, apart, right = verdicts(*fitted(curves, name))
    assert apart >= pairs / 3
    assert right >= 0.9 * apart


@pytest.mark.parametrize("name", SETS)
def test_bins_are_within_1e_4_of_the_exact_sum(curves, name):
    law, test = fitted(curves, name)
    for schedule, steps, _ in test.values():
        binned, exact = (law.predict(schedule, steps[::-30], exact=e).loss for e in (False, True))
        np.testing.assert_allclose(binned, exact, rtol=0, atol=1e-4)


def test_noise_and_spikes_in_the_runs_move_the_forecast_little(curves):
    (train, test), rng = split(curves, "25M"), np.random.default_rng(0)
    noisy = [(s, n, y + rng.normal(0, 0.03, len(y))) for s, n, y in train.values()]
    assert score(fit(noisy), test)["MAE"] < 0.006
    spiked = [(s, n, y + 0.1 * (np.arange(len(y)) % 40 == 20)) for s, n, y in train.values()]
    assert score(fit(spiked), test)["MAE"] < 0.0025


@pytest.mark.parametrize("name", SETS)
def test_the_design_beats_every_usual_schedule_under_its_law(curves, name):
    law, _ = fitted(curves, name)
    best = law.design(total=48_000)
    same = {"peak": law.peak, "warmup": law.warmup, "start": best(0), "total": 48_000}
    usual = [lp.cosine(**same), lp.linear(**same)] + [
        lp.wsd(**same, decay=f"{share}%", shape=shape, floor="1%")
        for share in (5, 10, 20, 30, 50, 80)
        for shape in ("linear", "1-sqrt", "cosine", "exponential")
    ]
    assert law.predict(best).loss < min(law.predict(s).loss for s in usual) + 2e-4


def test_logs_that_begin_after_the_warm_up_need_their_schedules(curves, capsys):
    train, test = split(curves, "400M")
    paths = [curves / "400M" / f"{name}.csv" for name in train]
    schedule, _, losses = test["wsdld_20000_24000"]
    assert main(["forecast", str(schedule), "--runs", *map(str, paths)]) == 2
    assert "begins at step 2,160, so it does not show the warm-up" in capsys.readouterr().err

    stated = [f"{path}={run[0]}" for path, run in zip(paths, train.values(), strict=True)]
    assert main(["forecast", "--json", str(schedule), "--runs", *stated]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["forecasts"][0]["low"] < losses[-1] < found["forecasts"][0]["high"]
    assert found["notes"] == []
