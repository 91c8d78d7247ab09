"""Generated logs that are coarsely rounded, that skipped updates, or that nothing fits."""

import random

import numpy as np
import pytest

import lrplan as lp
from lrplan.analysis._identify._fitting import FamilyFitter


def log_of(tmp_path, steps, rates, form=""):
    rows = zip(steps.tolist(), rates.tolist(), strict=True)
    (tmp_path / "log.csv").write_text("step,lr\n" + "".join(f"{n},{x:{form}}\n" for n, x in rows))
    return tmp_path / "log.csv"


def as_bfloat16(rates):
    fractions, exponents = np.frexp(rates)
    return np.ldexp(np.round(fractions * 256) / 256, exponents)


@pytest.mark.parametrize("seed", range(36))
def test_rounding_is_not_taken_for_stairs(seed, tmp_path):
    r = random.Random(seed)
    total = r.choice([5000, 117_000, r.randrange(2000, 10**6)])
    options = {"warmup": r.choice([0, total // 15]), "floor": r.choice([0, "1%", "10%"])}
    plan = r.choice([lp.cosine, lp.cosine, lp.linear])(
        r.choice([1.25e-4, 2e-4, 6e-4]), total=total, **options
    )
    end = int(total * r.choice([0.15, 0.2, 0.4, 1]))
    steps = np.arange(0, end, end // r.choice([100, 1000]) + 1)
    form = [".6f", ".1e", ""][seed % 3]
    rates = plan(steps) if form else as_bfloat16(plan(steps))
    found = lp.identify(log_of(tmp_path, steps, rates, form))
    assert found.family not in ("step", "multistep", "plateau", None)
    assert "staircase" not in str(found.schedule)
    last_digit = {".6f": 1e-6, ".1e": 1e-5, "": plan.peak / 128}[form]
    assert abs(found.schedule(steps) - plan(steps)).max() < 1.5 * last_digit


@pytest.mark.parametrize("form", [".6f", ".1e"])
@pytest.mark.parametrize(
    "plan", [lp.multistep(1e-4, at=[600, 800]), lp.step(8e-6, every=300, factor=0.5)], ids=str
)
def test_real_stairs_stay_stairs_when_printed_short(plan, form, tmp_path):
    steps = np.arange(0, 1200, 10)
    assert lp.identify(log_of(tmp_path, steps, plan(steps), form)).schedule == plan


@pytest.mark.parametrize("seed", range(18))
def test_updates_that_were_skipped_in_the_warm_up_are_counted(seed, tmp_path):
    r = random.Random(seed)
    total = r.randrange(600, 5000)
    warmup = r.choice([100, total // 10])
    recipe = [lp.linear, lp.cosine, lp.constant][seed % 3]
    plan = recipe(r.choice([2e-4, 1.5e-3]), warmup=warmup, total=total)
    every = r.choice([1, 5, 10])
    steps = np.arange(every, total * r.choice([0.6, 1]), every, dtype=int)
    skipped = sorted(r.sample(range(20, warmup - 10), r.randint(1, 3)))
    updates = steps - 1 - np.searchsorted(skipped, steps)
    found = lp.identify(log_of(tmp_path, steps, plan(updates)))
    assert found.schedule(np.arange(total)) == pytest.approx(plan.values(), rel=1e-12)
    assert f"falls {len(skipped)} step" in found.notes[-1]


@pytest.mark.parametrize("skipped", [[35], [2, 3, 4, 5, 35, 62]], ids=str)
@pytest.mark.parametrize(
    "text",
    [
        "wsd(1e-3, warmup=100, decay=300, total=1500)",
        "cosine(3.25e-4, warmup=100, floor=1e-6, total=1373)",
        "polynomial(1e-3, warmup=100, power=2, total=1500)",
    ],
)
def test_skips_in_the_warm_up_are_counted_before_any_decay(text, skipped, tmp_path):
    plan = lp.parse(text)
    steps = np.arange(10, plan.total, 10)
    rates = plan(steps - 1 - np.searchsorted(skipped, steps))
    found = lp.identify(log_of(tmp_path, steps, rates))
    assert found.schedule == plan
    assert f"falls {len(skipped)} step" in found.notes[0]


@pytest.mark.parametrize("count", [40, 20_000])
@pytest.mark.parametrize("kind", ["wobbling", "wobbling with jumps", "sigmoid"])
def test_the_search_is_bounded_when_nothing_fits(count, kind, tmp_path, monkeypatch):
    """Count trial curves, which take about 20 microseconds each, since timings vary."""
    trials, evaluate = [], FamilyFitter._gaps
    monkeypatch.setattr(FamilyFitter, "_gaps", lambda *args: trials.append(1) or evaluate(*args))
    steps = np.arange(count) * 10
    t = steps / steps[-1]
    rates = lp.cosine(1e-3, warmup=count, total=10 * count)(steps) * (1 + 0.02 * np.sin(9 * t))
    if kind == "wobbling with jumps":
        rates *= np.where(t > 0.5, 0.5, 1) * np.where(t > 0.8, 0.5, 1)
    elif kind == "sigmoid":
        rates = np.minimum(10 * t, 1) * 1e-3 / (1 + np.exp(12 * t - 6))
    assert lp.identify(log_of(tmp_path, steps, rates)).schedule is None
    assert len(trials) < 30_000
