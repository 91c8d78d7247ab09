"""The questions that the benchmarks of the peak ask of published sweeps, and how they are scored.

Regret is how far the loss at a rate lies above the lowest loss of the whole sweep, in per-mille,
and is capped at 100. It is read from three curves through the runs, in the rate's logarithm. The
lowest point of `pchip` and of `linear` is always a rate that was tried, which favours reusing one.
`cubic` is a natural spline through the runs that did not diverge, and may dip between them.

The sweeps are those of Wen et al. (`marin`), Schaipp et al. (`schaipp`, arXiv:2501.18965), McLeish
et al. (`gemstones`, arXiv:2502.06857), Thinking Machines Lab's tinker-cookbook (`lora`), Schaipp's
step-back (`vision`), and this project's own small language models (`code`).
"""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline, PchipInterpolator

FOLDER = Path(__file__).parents[2] / "shared" / "sweeps"
SETS = ("marin", "schaipp", "gemstones", "lora", "vision", "code")
SIZE = ("params", "tokens", "batch_size", "seq_len")
CURVES = ("cubic", "pchip", "linear")
CAP = 100


class Sweep:
    """Runs that differ only in their rate. Sweeps of one `recipe` differ only in their size."""

    def __init__(
        self, recipe: str, family: str, size: dict[str, int], losses: dict[float, float]
    ) -> None:
        self.recipe = recipe
        self.family = family
        self.size = size
        self.losses = dict(sorted(losses.items()))
        self.best = min(self.losses, key=self.losses.__getitem__)

    def only(self, rates: tuple[float, ...]) -> "Sweep":
        """Return the sweep as it would be if only these rates had been tried."""
        return Sweep(self.recipe, self.family, self.size, {lr: self.losses[lr] for lr in rates})

    def rows(self) -> list[dict[str, float]]:
        """Return the runs as `best_peak` takes them."""
        return [{"lr": lr, "loss": loss, **self.size} for lr, loss in self.losses.items()]

    def regret(self, rate: float, curve: str) -> float:
        """Score a rate. Beyond the sweep's ends the regret goes on rising, and never falls."""
        x, excess = self._curves[curve]
        left, right = self._end_slopes
        at = math.log(rate)
        beyond = max(left * min(at - x[0], 0), right * max(at - x[-1], 0), 0)
        return min(float(np.interp(at, x, excess)) + beyond, CAP)

    @cached_property
    def _end_slopes(self) -> tuple[float, float]:
        x, excess = self._curves["linear"]
        slopes = np.diff(excess) / np.diff(x)
        return slopes[0], slopes[-1]

    @cached_property
    def _curves(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        x = np.log(list(self.losses))
        excess = 1e3 * (np.array(list(self.losses.values())) / self.losses[self.best] - 1)
        capped = np.minimum(excess, CAP)
        grid = np.union1d(x, np.linspace(x[0], x[-1], 400))
        cubic = np.interp(grid, x, capped)
        held = excess < 4 * CAP  # A spline through a run that diverged would swing far below 0.
        if held.sum() > 2:
            between = (grid >= x[held][0]) & (grid <= x[held][-1])
            cubic[between] = CubicSpline(x[held], excess[held], bc_type="natural")(grid[between])
        return {
            "cubic": (grid, cubic - cubic.min()),
            "pchip": (grid, np.maximum(PchipInterpolator(x, capped)(grid), 0)),
            "linear": (x, capped),
        }


class Case(NamedTuple):
    """A question: from the `given` sweeps, advise a rate for the `target`."""

    dataset: str
    split: str
    given: list[Sweep]
    target: Sweep

    @property
    def reused(self) -> float:
        """The best rate of the given sweep whose size is nearest to the target's."""

        def distance(sweep: Sweep) -> float:
            return math.hypot(*(math.log(n / self.target.size[k]) for k, n in sweep.size.items()))

        return min(self.given, key=distance).best


def read_sweeps(folder: Path, dataset: str) -> list[Sweep]:
    """Read one data set. A LoRA recipe is a rank, and its family is the maker of the model."""
    found: dict[tuple, dict[float, float]] = defaultdict(dict)
    for row in csv.DictReader((folder / dataset / "runs.csv").read_text().splitlines()):
        size = tuple((key, int(float(row[key]))) for key in SIZE if row[key] != "nan")
        group = row["weight_decay"] if dataset == "code" else row["group"]
        loss = float(row["loss"])
        found[group, size][float(row["lr"])] = math.inf if math.isnan(loss) else loss
    return [
        Sweep(group.split()[-1], group.split("/")[0], dict(size), losses)
        for (group, size), losses in found.items()
    ]


def three_rates(folder: Path, dataset: str) -> Iterator[Case]:
    """Ask for a sweep's best rate from each three of its rates, unless all three are useless."""
    for sweep in read_sweeps(folder, dataset):
        if len(sweep.losses) <= 3:
            continue
        for rates in combinations(sweep.losses, 3):
            part = sweep.only(rates)
            if sweep.regret(part.best, "linear") < CAP:
                split = "three that bracket" if part.best == rates[1] else "three that do not"
                yield Case(dataset, split, [part], sweep)


def other_sizes(folder: Path, dataset: str) -> Iterator[Case]:
    """Ask for a larger model and for a longer run, from all smaller sweeps and from each one."""
    sweeps = [s for s in read_sweeps(folder, dataset) if "params" in s.size and len(s.losses) > 1]
    growth = 3 if dataset == "lora" else 2
    for target in sweeps:
        peers = [each for each in sweeps if each.recipe == target.recipe]
        params = target.size["params"]
        tokens = target.size.get("tokens", 0)
        same_model = [each for each in peers if each.size["params"] == params]
        splits = {
            "larger model": [each for each in peers if growth * each.size["params"] <= params],
            "longer run": [each for each in same_model if each.size.get("tokens", 0) < tokens],
        }
        for split, smaller in splits.items():
            if smaller:
                yield Case(dataset, f"{split}, from all", smaller, target)
            for sweep in smaller:
                yield Case(dataset, f"{split}, from one", [sweep], target)
