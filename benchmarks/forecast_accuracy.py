"""Score forecasts on real loss curves: python benchmarks/forecast_accuracy.py [FOLDER].

The 25M and 400M curves are those of Luo et al. (arXiv:2503.12811), and the 124M curves those of
Schaipp and Hägele (arXiv:2501.18965). The 3M-code curves are lrplan's own.
"""

import json
import sys
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np

import lrplan as lp
from lrplan.forecast import Law, fit
from lrplan.forecast._ranking import rank

SETS = ("25M", "400M", "124M/peak-0.0001", "124M/peak-0.001")
CODE = "3M-code"
SHORTER = ("25M", "400M", "124M/peak-0.001")
"""These sets also have runs of about half the length to fit on."""
WSD_RUNS = {
    "25M": ("wsd_20000_24000", "wsdld_20000_24000"),
    "400M": ("wsd_20000_24000", "wsdld_20000_24000"),
    "124M/peak-0.0001": ("linear0.1_50000", "linear0.2_50000", "linear0.4_50000", "sqrt0.2_50000"),
    "124M/peak-0.001": ("linear0.1_50000", "linear0.2_50000", "linear0.4_50000", "sqrt0.2_50000"),
    CODE: ("wsd20_16000", "wsd20_16000_seed1", "wsd50_16000", "sqrt40_16000"),
}
"""Each set's longest WSD runs that decay over at most half of their steps."""
_NAMES = ("L0", "A", "alpha", "B", "C", "beta", "gamma")
_VALUES = {
    "25M": (3.04045406, 0.52468604, 0.50786857, 363.78751622, 2.06560812, 0.58279013, 0.64142257),
    "400M": (2.37474466, 0.65421216, 0.42878731, 523.42464371, 2.02462735, 0.59350493, 0.63472457),
}
PUBLISHED = {size: dict(zip(_NAMES, values, strict=True)) for size, values in _VALUES.items()}
Runs = dict[str, tuple[lp.Schedule, np.ndarray, np.ndarray]]


def luo(shape: str, peak: float, end: float, warmup: int, total: int, **more: int) -> lp.Schedule:
    """Build a schedule of Luo et al., whose warm-up reaches the peak one step early."""
    stable = lp.constant(peak, warmup=warmup - 1, total=more["decay_start"] or total)
    if shape == "constant":
        return stable
    rest = total - more["decay_start"]
    if shape == "two_stage":
        return lp.chain(stable, lp.constant(end, total=rest))
    return lp.chain(stable, lp.ramp(peak, end, over=rest, shape=shape.removeprefix("wsd_")))


def schaipp(name: str, peak: float) -> lp.Schedule:
    """Build a schedule of Schaipp and Hägele from its file's name, such as linear0.2_25000."""
    shape, total = name.split("_")[0], int(name.split("_")[1])
    if shape.startswith("cos"):
        rise = lp.ramp(peak / 100, peak, over=299, shape="cosine")
        fall = lp.ramp(to=peak * int(shape[3:]) / 100, over=total - 300, shape="cosine")
        return lp.chain(rise, fall, lp.hold(over=1))
    same = {"warmup": 300, "start": "1%", "total": total}
    if shape == "const":
        return lp.constant(peak, **same)
    kind, share = ("1-sqrt", shape[4:]) if shape.startswith("sqrt") else ("linear", shape[6:])
    return lp.wsd(peak, decay=int(float(share) * total), shape=kind, **same)


def split(folder: Path, name: str, shorter: bool = False) -> tuple[Runs, Runs]:
    """Return a set's runs to fit on, and those to forecast."""
    tables = {
        p.stem: np.loadtxt(p, delimiter=",", skiprows=1) for p in (folder / name).glob("*.csv")
    }
    rows = {stem: (t[:, 0].astype(int), t[:, 2]) for stem, t in sorted(tables.items())}
    if name == CODE:
        texts = json.loads((folder / name / "schedules.json").read_text())
        runs = {stem: (lp.parse(texts[stem]), *rows[stem]) for stem in rows}
        train = {stem: run for stem, run in runs.items() if stem.endswith("_4000")}
        return train, {stem: _since(run, 1000) for stem, run in runs.items() if stem not in train}
    if "124M" not in name:
        spec = json.loads((folder / "schedules.json").read_text())
        runs = {stem: (luo(**spec["curves"][stem]), *rows[stem]) for stem in rows}
        train = {n: _until(runs[n], 12_000 if shorter else np.inf) for n in spec["train"]}
        return train, {n: runs[n] for n in spec["test"]}
    test = {stem: (schaipp(stem, float(name.partition("-")[2])), *rows[stem]) for stem in rows}
    length = 15_000 if shorter else 25_000
    train = {stem: test.pop(stem) for stem in (f"cos10_{length}", f"linear0.2_{length}")}
    return train | {"const": _until(test["const_50000"], length)}, test


def split_one(folder: Path, name: str, stem: str) -> tuple[Runs, Runs]:
    """Return one run to fit on, and the set's other test runs to forecast."""
    _, test = split(folder, name)
    schedule, steps, losses = test.pop(stem)
    if "124M" in name:  # The file holds only the decay, which branched off the constant run.
        _, stable_steps, stable_losses = _until(test["const_50000"], steps[0])
        steps = np.concatenate([stable_steps, steps])
        losses = np.concatenate([stable_losses, losses])
    return {stem: (schedule, steps, losses)}, test


def _since(run: tuple, start: float) -> tuple:
    schedule, steps, losses = run
    return schedule, steps[steps >= start], losses[steps >= start]


def _until(run: tuple, end: float) -> tuple:
    schedule, steps, losses = run
    return schedule, steps[steps < end], losses[steps < end]


def score(law: Law, runs: Runs, *, exact: bool = False) -> dict[str, float]:
    """Return each measure's mean over the curves."""

    def measures(schedule: lp.Schedule, steps: np.ndarray, losses: np.ndarray) -> list[float]:
        f = law.predict(schedule, steps, exact=exact)
        errors, inside = f.loss - losses, (f.low <= losses) & (losses <= f.high)
        half = (f.high - f.low) / 2
        rmse = np.sqrt(np.mean(errors**2))
        return [np.abs(errors).mean(), rmse, inside.mean(), half.mean(), half[-1]]

    means = np.mean([measures(*run) for run in runs.values()], axis=0)
    names = "MAE", "RMSE", "covered", "half-width", "last half-width"
    return dict(zip(names, means.tolist(), strict=True))


def verdicts(law: Law, runs: Runs) -> tuple[int, int, int]:
    """Count the pairs of equally long runs, those told apart, and those in the right order."""
    ranked = rank(law, {name: run[0] for name, run in runs.items()})
    pairs = [
        (j not in a.ties, runs[a.name][2][-1] < runs[b.name][2][-1])
        for (_, a), (j, b) in combinations(enumerate(ranked), 2)
        if a.schedule.total == b.schedule.total
    ]
    return len(pairs), sum(apart for apart, _ in pairs), sum(all(pair) for pair in pairs)


def report(title: str, train: Runs, test: Runs, name: str = "ensemble") -> None:
    """Fit a law, and print a line of its scores."""
    law = fit(train.values(), name)
    figures = "  ".join(f"{key} {value:.5f}" for key, value in score(law, test).items())
    print(f"{title:34}{name:10}{figures}  pairs, apart, right {verdicts(law, test)}")


def main(folder: Path) -> None:
    """Score fits on three runs, on three shorter runs, and on one WSD run."""
    warnings.filterwarnings("ignore", "The horizon|The rate rises again|One run")
    for name in (*SETS, CODE):
        for law in ("ensemble", "mpl"):
            report(name, *split(folder, name), law)
    for name in SHORTER:
        report(f"{name} shorter", *split(folder, name, shorter=True))
    for name, stems in WSD_RUNS.items():
        for stem in stems:
            report(f"{name} {stem}", *split_one(folder, name, stem))


if __name__ == "__main__":
    default = Path(__file__).parent.parent.parent / "shared" / "loss-curves"
    main(Path(sys.argv[1]) if sys.argv[1:] else default)
