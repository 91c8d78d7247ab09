"""Score `best_peak` on published sweeps: python benchmarks/peak_regret.py [FOLDER].

Regret is the loss at the suggested rate over the sweep's lowest, in per-mille. It is interpolated
in the rate's logarithm, goes on rising beyond the sweep's ends, and is capped at 100. The sweeps
are of Wen et al. (Marin), Schaipp et al. (arXiv:2501.18965) and McLeish et al. (arXiv:2502.06857).
"""

import csv
import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from lrplan.forecast import PeakAdvice, best_peak
from lrplan.peak._scaling import published_rules

Sweep = list[dict[str, float]]
SIZE = ("params", "tokens", "batch_size", "seq_len")


def sweeps(folder: Path, name: str) -> dict[str, list[Sweep]]:
    """Give each group's sweeps, each in the order of its rates."""
    found: dict[str, dict[str, Sweep]] = defaultdict(lambda: defaultdict(list))
    for row in csv.DictReader((folder / name / "runs.csv").read_text().splitlines()):
        run = {key: float(row[key]) for key in (*SIZE, "lr", "loss")}
        found[row["group"]][str([run[key] for key in SIZE])].append(run)
    return {
        g: [sorted(s, key=lambda r: r["lr"]) for s in each.values()] for g, each in found.items()
    }


def best(sweep: Sweep) -> float:
    """Give the rate with the lowest loss."""
    return min(sweep, key=lambda run: np.nan_to_num(run["loss"], nan=np.inf))["lr"]


def regret(sweep: Sweep, rate: float) -> float:
    """Score a rate on a sweep."""
    losses = np.nan_to_num([run["loss"] for run in sweep], nan=1e3)
    excess = np.minimum(1e3 * (losses / losses.min() - 1), 100)
    x, at = np.log([run["lr"] for run in sweep]), math.log(rate)
    slopes = np.diff(excess) / np.diff(x)
    beyond = max(slopes[0] * min(at - x[0], 0), slopes[-1] * max(at - x[-1], 0), 0)
    return min(float(np.interp(at, x, excess)) + beyond, 100)


def scores(sweep: Sweep, advice: PeakAdvice, given: Sweep) -> dict[str, float]:
    """Score the advice, and reusing the best rate of the runs that it was given."""
    return {
        "lrplan": regret(sweep, advice.peak),
        "reuse": regret(sweep, best(given)),
        "inside": advice.low <= best(sweep) <= advice.high,
    }


def from_three_rates(folder: Path, name: str, bracketing: bool) -> Iterator[dict[str, float]]:
    """Advise from each three rates of a longer sweep, whose best is the middle one, or is not."""
    for sweep in (s for group in sweeps(folder, name).values() for s in group if len(s) > 3):
        for part in map(list, combinations(sweep, 3)):
            if (best(part) == part[1]["lr"]) == bracketing and regret(sweep, best(part)) < 100:
                yield scores(sweep, best_peak(part), part)


def scaling_up(folder: Path, name: str, only_one: bool = False) -> Iterator[dict[str, float]]:
    """Advise each of Marin's 300M sweeps from its 130M ones, or a long run from shorter ones."""
    key = "params" if name == "marin" else "tokens"
    for group in sweeps(folder, name).values():
        most = max(sweep[0][key] for sweep in group)
        small = [sweep for sweep in group if sweep[0][key] < most][: 1 if only_one else None]
        for sweep in (each for each in group if small and each[0][key] == most):
            size = {k: int(sweep[0][k]) for k in SIZE}
            near = min(small, key=lambda s: abs(math.log(s[0]["tokens"] / size["tokens"])))
            rules = published_rules(size["params"], size["tokens"])
            advice = best_peak([run for each in small for run in each], **size)
            yield scores(sweep, advice, near) | {n: regret(sweep, r) for n, (r, _) in rules.items()}


def means(rows: Iterator[dict[str, float]]) -> dict[str, float]:
    """Average each score, and count the cases."""
    found = list(rows)
    return {key: float(np.mean([row[key] for row in found])) for key in found[0]} | {
        "n": len(found)
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "shared" / "sweeps"
    for title, rows in {
        **{
            f"{name}, three rates, {kind}": from_three_rates(folder, name, kind == "bracketing")
            for name in ("marin", "schaipp", "gemstones")
            for kind in ("bracketing", "open")
        },
        "Marin, 130M to 300M": scaling_up(folder, "marin"),
        "the same, from one sweep": scaling_up(folder, "marin", only_one=True),
        "Schaipp, to 35,000 steps": scaling_up(folder, "schaipp"),
        "Schaipp, from one sweep": scaling_up(folder, "schaipp", only_one=True),
    }.items():
        print(f"{title:36}", *(f"{key} {value:.3g} " for key, value in means(rows).items()))
