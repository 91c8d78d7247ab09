"""Fitting, forecasting and designing, on runs made from the Multi-Power Law as it is printed."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import lrplan as lp
from lrplan.forecast import Law, fit, multi_power

TRUTH = {"L0": 2.5, "A": 0.9, "alpha": 0.45, "B": 150, "C": 2, "beta": 0.6, "gamma": 0.6}
SAME = {"peak": 1e-3, "warmup": 200, "total": 5000}
COSINE, CONSTANT, WSD = lp.cosine(**SAME, floor="10%"), lp.constant(**SAME), lp.wsd(**SAME)
STEPS = np.arange(99, 5000, 50)
STORED = Path(__file__).parent.parent / "data" / "stored" / "law-v1.json"


def printed(schedule, steps, L0, A, alpha, B, C, beta, gamma):
    def loss(rates):
        since = np.cumsum(rates[::-1])[::-1]
        settled = 1 - (1 + C * rates[1:] ** -gamma * since[1:]) ** -beta
        return L0 + A * since[0] ** -alpha - B * np.sum((rates[:-1] - rates[1:]) * settled)

    return np.array([loss(schedule.values(step + 1)) for step in steps])


def run(schedule, steps=STEPS):
    return schedule, steps, printed(schedule, steps, **TRUTH)


RUNS = [run(s) for s in (COSINE, CONSTANT, WSD)]


@pytest.fixture(scope="module")
def law():
    return fit(RUNS)


@pytest.mark.filterwarnings("ignore:The rate rises again")
@pytest.mark.parametrize(
    "schedule",
    [
        COSINE,
        lp.wsd(**SAME, shape="1-sqrt"),
        lp.multistep(**SAME, at=[1000, 3949, 4000]),
        lp.step(**SAME, every=70, factor=0.95),
        lp.cosine(1e-3, floor="1%", total=600).repeat(8).warmup(200),
        lp.table(COSINE.values()),
    ],
    ids=lambda s: str(s)[:20],
)
def test_known_parameters_give_the_law_as_it_is_printed(schedule):
    known, steps = multi_power(**TRUTH, **SAME), STEPS[5:]
    expected = printed(schedule, steps, **TRUTH)
    np.testing.assert_allclose(known.predict(schedule, steps, exact=True).loss, expected, atol=1e-9)
    np.testing.assert_allclose(known.predict(schedule, steps).loss, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("name", "tolerance"), [("mpl", 1e-3), ("ensemble", 0.015)])
def test_a_fit_forecasts_a_longer_run_of_another_shape(name, tolerance):
    schedule, steps, losses = run(lp.linear(1e-3, warmup=200, total=10_000), STEPS[10:] * 2)
    f = fit(RUNS, law=name).predict(schedule, steps)
    np.testing.assert_allclose(f.loss, losses, rtol=0, atol=tolerance)
    assert np.mean((f.low < losses) & (losses < f.high)) > 0.9


def test_the_scale_of_the_rates_does_not_matter(law):
    scaled = fit([(s * 50, steps, losses) for s, steps, losses in RUNS])
    assert scaled.predict(WSD * 50).loss == pytest.approx(law.predict(WSD).loss, abs=1e-5)


def test_rows_may_come_as_lists_in_any_order(law):
    runs = ((str(s), steps[::-1].tolist(), losses[::-1].tolist()) for s, steps, losses in RUNS)
    assert fit(runs) == law


def test_a_loss_at_every_step_is_averaged(law):
    steps, rng = np.arange(5000), np.random.default_rng(0)
    dense = [(s, steps, np.interp(steps, n, y) + rng.normal(0, 0.02, 5000)) for s, n, y in RUNS]
    assert fit(dense).predict(WSD).loss == pytest.approx(RUNS[2][2][-1], abs=0.01)


def test_a_forecast_has_the_shape_and_order_of_its_steps(law):
    f = law.predict(WSD, [[4999, 2000], [2000, 3000]])
    assert f.loss.shape == f.low.shape == f.high.shape == (2, 2)
    assert f.loss[0, 1] == f.loss[1, 0] > f.loss[1, 1] > f.loss[0, 0]
    assert f"{law.predict(WSD).loss:.9f}" == f"{f.loss[0, 0]:.9f}"


def test_many_rows_give_what_few_do(law):
    many = law.predict(COSINE, np.arange(1000, 19_000))
    assert many.loss[::1000] == pytest.approx(law.predict(COSINE, range(1000, 19_000, 1000)).loss)


def test_the_band_widens_beyond_the_runs(law):
    f = law.predict(CONSTANT, [4000, 8000, 16_000])
    assert (np.diff(f.high - f.low) > 0).all()


@pytest.mark.parametrize(
    ("schedule", "steps", "words"),
    [
        (COSINE.repeat(2), None, "rises again"),
        (CONSTANT, 50_000, "horizon of 50,001 steps is 10.0 times the longest run"),
        (lp.cosine(1e-3, warmup=1500, total=5000), None, "warm-up lasts 1,500 steps"),
        (WSD, [0, 1, 4000], "first steps of a run"),
    ],
)
def test_a_forecast_says_why_its_band_is_wide(law, schedule, steps, words):
    with pytest.warns(UserWarning, match=words) as caught:
        f = law.predict(schedule, steps)
    assert f.notes == tuple(str(each.message) for each in caught)
    assert [each.filename for each in caught] == [__file__]
    usual = law.predict(WSD)
    assert 1.5 * (usual.high - usual.low) < np.max(f.high - f.low) < np.inf


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        (RUNS[:1], "One run is thin evidence"),
        ([*RUNS, run(lp.cosine(1e-3, total=2400).repeat(2).warmup(200))], "Run 4: The rate rises"),
        ([*RUNS, (WSD, STEPS, RUNS[2][2] + 0.3)], "fit is poor: it misses the runs by .* Run 4"),
    ],
)
def test_a_fit_warns_of_doubtful_runs(runs, words):
    with pytest.warns(UserWarning, match=words):
        assert fit(runs).notes


@pytest.mark.parametrize("name", ["ensemble", "mpl"])
@pytest.mark.parametrize(("level", "noise"), [(3, 0), (4, 0), (5, 0), (3, 0.001), (3, 0.02)])
def test_a_flat_loss_is_a_poor_fit_whatever_sign_the_noise_gives_it(name, level, noise):
    rng = np.random.default_rng(0)
    runs = [(s, STEPS, rng.normal(level, noise, len(STEPS))) for s in (COSINE, WSD)]
    with pytest.warns(UserWarning, match="fit is poor: .* no more than the noise"):
        assert fit(runs, name).notes


def test_a_decay_that_gains_next_to_nothing_is_a_poor_fit():
    runs = [(s, STEPS, printed(s, STEPS, **TRUTH | {"B": 0.1})) for s in (COSINE, WSD)]
    with pytest.warns(UserWarning, match="no more than the noise"):
        assert fit(runs, "mpl").notes


def changed(change):
    return [RUNS[0], (WSD, STEPS, change(RUNS[2][2]))]


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        (changed(lambda y: np.where(STEPS > 3000, np.nan, y)), "Run 2: The run diverged.* 3,049"),
        (changed(lambda y: np.where(STEPS > 4990, np.inf, y)), "diverged: its loss is inf"),
        (changed(lambda y: np.where(STEPS > 4000, 7, y)), "Run 2: The run diverged or overfits"),
        (changed(lambda y: y[::-1]), "diverged or overfits"),
        (changed(lambda y: y - 3), "stays above 0"),
        (changed(lambda y: y[1:]), "same length"),
        (changed(lambda y: ["a"] * len(y)), "not a list of numbers"),
        ([], "Too little data: there are no runs"),
        ([run(COSINE, STEPS[::10]), run(WSD, STEPS[::10])], "Too little data: 16 rows"),
        ([*RUNS, run(WSD, STEPS[:3] - 1)], "Run 4: Too little data"),
        ([(WSD, [], [])], "Too little data"),
        ([RUNS[1], run(WSD, STEPS[:60])], "Too little data: no run lowers its rate"),
        ([(WSD * 0, *RUNS[0][1:])], "rate is 0 throughout"),
        ([(WSD, STEPS + 0.5, RUNS[2][2])], "whole numbers"),
        ([(WSD, STEPS * 10**6, RUNS[2][2])], "limit of 10,000,000 steps"),
        ([(lp.cosine(1e-3), *RUNS[0][1:])], "needs the run's length"),
        ([*RUNS, run(COSINE * 0.9)], "runs peak at 9e-4 and 1e-3.* lrplan peak"),
        ([run(COSINE), run(COSINE * 2), run(CONSTANT * 4)], "At 4e-3: Too little data"),
        (RUNS * 34, "limit of 100"),
        (RUNS[0], "Give a list of runs"),
        (3, "not a list of runs"),
    ],
)
def test_runs_that_cannot_be_fitted_are_refused_by_name(runs, words):
    with pytest.raises(lp.ScheduleError, match=words):
        fit(runs)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda law: law.predict(lp.constant(1e-3)), "no total"),
        (lambda law: law.predict(WSD * 2), "peaks at 2e-3, the runs at 1e-3.* lrplan peak"),
        (lambda law: law.predict(WSD * 0.5), "peaks at 5e-4"),
        (lambda law: law.predict(WSD.replace(warmup=50)), "warmup=200"),
        (lambda law: law.predict("torch.ReduceLROnPlateau(lr=1e-3)", 99), "on a metric"),
        (lambda law: law.predict(WSD, []), "no steps"),
        (lambda law: law.predict(WSD, [-1]), "hold -1"),
        (lambda law: law.predict(lp.cyclic(1e-3, period=2), 4999), "turns 4,998 times"),
        (lambda law: law.design(250), "no room to decay"),
        (lambda law: law.design(10**9), "limit of 10,000,000"),
        (lambda law: fit(RUNS, "mlp"), "Did you mean 'mpl'"),
        (lambda law: multi_power(**TRUTH | {"gamma": 900}, **SAME), "gamma"),
        (lambda law: multi_power(**TRUTH | {"beta": 1e10}, **SAME), "beta=.* is far outside"),
    ],
)
def test_bad_arguments_are_refused(law, call, words):
    with pytest.raises(lp.ScheduleError, match=words):
        call(law)


@pytest.mark.parametrize("total", [300, 1234, 12_000, "15k"])
@pytest.mark.filterwarnings("ignore:The law does not describe")
def test_a_design_is_an_ordinary_schedule_with_the_runs_peak_and_warm_up(law, total):
    best = law.design(total=total)
    assert (best.total, best.peak) == (lp.Run(total).length, 1e-3)
    assert best.values(201) == pytest.approx(WSD.values(201))
    assert (np.diff(best.values()[200:]) <= 0).all()
    assert law.predict(best).loss < law.predict(lp.cosine(1e-3, warmup=200).over(total)).loss
    assert len(str(best)) < 120
    assert lp.parse(str(best)) == best
    assert lp.convert(best, "optax").exact


def test_runs_without_a_warm_up_give_a_design_without_one():
    best = fit([run(lp.linear(1e-3, total=5000)), run(lp.constant(1e-3))]).design(8000)
    assert best(0) == 1e-3 > 10 * best(7999)


def test_exactly_four_times_the_longest_run_has_no_note(law):
    assert law.predict(WSD.replace(total=20_000)).notes == ()


def test_a_far_design_warns(law):
    with pytest.warns(UserWarning, match="horizon"):
        law.design(10**6)


def test_a_law_is_saved_whole(law):
    assert Law.from_json(law.to_json()) == law == pickle.loads(pickle.dumps(law))


def test_a_known_law_of_a_very_long_run_can_be_pickled():
    known = multi_power(**TRUTH, **SAME | {"total": 10**9})
    assert pickle.loads(pickle.dumps(known)) == known


def test_a_law_of_version_1_gives_the_loss_that_it_gave_in_a_wider_band():
    f = Law.from_json(STORED.read_text()).predict(lp.wsd(0.01, warmup=100, total=3000), exact=True)
    assert f.loss == pytest.approx(1.1777128025, abs=1e-9)
    assert 1.13 < f.low < 1.143995567


def test_a_saved_law_with_a_trend_keeps_its_forecast_and_band():
    law = Law.from_json(STORED.with_name("law-v3.json").read_text())
    for each in (law, pickle.loads(pickle.dumps(law))):
        f = each.predict(lp.wsd(0.01, warmup=100, total=3000))
        # These are the numbers of the release that saved it.
        assert (f.low, f.loss, f.high) == pytest.approx(
            (1.141636472, 1.193646588, 1.245656704), abs=1e-8
        )


@pytest.mark.filterwarnings("ignore:One run")
@pytest.mark.parametrize(
    "schedules",
    [[WSD], [CONSTANT, WSD], [CONSTANT, COSINE], [CONSTANT, CONSTANT.replace(total=4000), WSD]],
    ids=["wsd", "constant and wsd", "constant and cosine", "two constants and wsd"],
)
def test_rows_without_a_decay_do_not_widen_the_band(schedules):
    runs = [run(s, STEPS[s.total > STEPS] - index) for index, s in enumerate(schedules)]
    longer = WSD.replace(total=10_000)
    f = fit(runs).predict(longer)
    constant, decayed = (printed(s, [9999], **TRUTH)[0] for s in (CONSTANT, longer))
    assert f.low < decayed < f.high
    assert f.high - f.loss < (constant - decayed) / 2


@pytest.mark.parametrize("name", ["law-v1.json", "law-v2.json", "law-v3.json"])
def test_every_damaged_field_of_a_saved_law_is_named(name):
    sound = json.loads(STORED.with_name(name).read_text())
    for bad in (None, [0], float("nan"), -1e99):
        for key in sound.keys() - {"format"}:
            with pytest.raises(lp.ScheduleError, match=f"damaged: {key}="):
                Law.from_json(json.dumps(sound | {key: bad}))
        for key in sound["members"][0]:
            with pytest.raises(lp.ScheduleError, match=f"damaged: {key}="):
                Law.from_json(json.dumps(sound | {"members": [sound["members"][0] | {key: bad}]}))
    with pytest.raises(lp.ScheduleError, match="Upgrade lrplan"):
        Law.from_json(json.dumps(sound | {"version": 4}))


def test_an_earlier_releases_law_of_mixed_peaks_opens_and_is_refused():
    saved = json.loads(STORED.read_text()) | {"notes": ["The runs peak at 1e-3 to 0.01."]}
    old_pickle = Law.__new__(Law)
    old_pickle.__setstate__(
        vars(law := Law.from_json(json.dumps(saved))) | {"notes": saved["notes"]}
    )
    for each in (law, Law.from_json(law.to_json()), old_pickle):
        for call in (lambda law: law.design(5000), lambda law: law.predict("wsd(0.01, total=9)")):
            with pytest.raises(lp.ScheduleError, match=r"several peaks.* lrplan peak"):
                call(each)


def test_three_peaks_inform_a_forecast_between_them():
    def at(factor, schedule):
        """The same curve, lifted by a parabola in the peak's logarithm."""
        return schedule * factor, STEPS, run(schedule)[2] + 0.05 * np.log(factor / 1.5) ** 2

    law = fit([at(factor, each) for factor in (4, 1, 0.25) for each in (COSINE, WSD)])
    assert Law.from_json(law.to_json()) == law
    for factor in (0.5, 2, 6):
        f, truth = law.predict(WSD * factor), at(factor, WSD)[2][-1]
        assert f.low < truth < f.high
        assert f.loss == pytest.approx(truth, abs=0.006)
    for call in (
        lambda: law.predict(WSD * 9),
        lambda: law.predict("wsd(total=9)"),
        lambda: law.design(5000),
    ):
        with pytest.raises(lp.ScheduleError, match="lrplan peak"):
            call()


def test_the_band_is_wider_for_a_shape_unlike_the_runs(law):
    like, unlike = (law.predict(s) for s in (WSD, lp.multistep(**SAME, at=[400], factor=0.05)))
    assert unlike._own_error > 1.3 * like._own_error


def test_the_tiny_models_forecast_is_within_5_percent_of_what_it_reached():
    law = fit(sorted(STORED.parents[3].glob("examples/logs/*.csv")))
    for text, reached in (("wsd(warmup=100)", 1.2063), ("cosine(warmup=100, floor=10%)", 1.2249)):
        f = law.predict(lp.parse(text).over(3000))
        assert f.loss == pytest.approx(reached, rel=0.05)
        assert f.high == pytest.approx(reached, rel=0.02)


def test_a_schedule_without_a_peak_is_forecast_at_the_runs_and_cannot_describe_a_run():
    law = multi_power(**TRUTH, **SAME)
    assert law.predict(WSD.replace(peak=None)).loss == law.predict(WSD).loss
    with pytest.raises(lp.ScheduleError, match="has no peak"):
        fit([(WSD.replace(peak=None), *RUNS[2][1:])])
