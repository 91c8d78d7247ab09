"""Score `best_peak` on published sweeps: python benchmarks/peak_regret.py [FOLDER].

These sweeps chose the constants, so the figures are in-sample. `peak_priors.py` gives the held-out
ones. `peak_cases.py` defines the questions and the regret.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from peak_cases import CURVES, FOLDER, SETS, Case, other_sizes, three_rates

from lrplan.forecast import best_peak
from lrplan.peak._scaling import published_rules


class Answer(NamedTuple):
    """The rate that was advised for a case, and the interval around it."""

    case: Case
    peak: float
    low: float
    high: float


class Score(NamedTuple):
    """The mean regrets on each curve, and the interval's coverage and median `high / low`."""

    cases: int
    advised: dict[str, float]
    reused: dict[str, float]
    inside: float
    width: float


def ask(case: Case, kind: str | None = None) -> Answer:
    """Put a case to `best_peak`."""
    rows = [row for sweep in case.given for row in sweep.rows()]
    advice = best_peak(rows, kind=kind, **case.target.size)
    return Answer(case, advice.peak, advice.low, advice.high)


def score(answers: list[Answer]) -> Score:
    """Score answers, and reusing the best rate of the nearest given sweep."""

    def regrets(rates: list[float]) -> dict[str, float]:
        pairs = [(each.case.target, rate) for each, rate in zip(answers, rates, strict=True)]
        return {c: float(np.mean([sweep.regret(lr, c) for sweep, lr in pairs])) for c in CURVES}

    # An end of the interval may be a rate that was tried, up to rounding.
    inside = [a.low * 0.999 <= a.case.target.best <= a.high * 1.001 for a in answers]
    return Score(
        cases=len(answers),
        advised=regrets([each.peak for each in answers]),
        reused=regrets([each.case.reused for each in answers]),
        inside=float(np.mean(inside)),
        width=float(np.median([each.high / each.low for each in answers])),
    )


def by_split(answers: Iterable[Answer]) -> dict[tuple[str, str], list[Answer]]:
    """Group answers by their data set and split."""
    groups = defaultdict(list)
    for answer in answers:
        groups[answer.case.dataset, answer.case.split].append(answer)
    return dict(sorted(groups.items()))


def step_law_regret(answers: list[Answer]) -> float:
    """Return Step Law's mean regret on the cubic, or NaN if the targets state no tokens."""
    targets = [each.case.target for each in answers]
    if "tokens" not in targets[0].size:
        return math.nan
    rules = [published_rules(each.size["params"], each.size["tokens"]) for each in targets]
    pairs = zip(targets, rules, strict=True)
    return float(np.mean([sweep.regret(rule["Step Law"][0], "cubic") for sweep, rule in pairs]))


def print_table(title: str, answers: Iterable[Answer]) -> None:
    """Print a Markdown table, with the advice's regret before that of reuse in each cell."""
    print(f"\n{title}\n")
    print("| Set | Given | Cases | Cubic | PCHIP | Linear | Step Law | Inside | Width |")
    print("|---" * 9 + "|")
    for (dataset, split), group in by_split(answers).items():
        found = score(group)
        regrets = " | ".join(f"{found.advised[c]:.2f} / {found.reused[c]:.2f}" for c in CURVES)
        step_law = f"{step_law_regret(group):.2f}".replace("nan", "")
        interval = f"{found.inside:.0%} | {found.width:.1f}"
        print(f"| {dataset} | {split} | {found.cases} | {regrets} | {step_law} | {interval} |")


def main(folder: Path) -> None:
    """Print the tables."""
    print_table("One sweep", (ask(case) for name in SETS for case in three_rates(folder, name)))
    carried = (ask(case) for name in SETS for case in other_sizes(folder, name))
    print_table("Another size, with no kind given", carried)
    print_table("Fine-tuning", (ask(case, "finetuning") for case in other_sizes(folder, "lora")))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else FOLDER)
