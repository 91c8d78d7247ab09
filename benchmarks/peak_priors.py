"""Choose the constants of `best_peak`, and score that choice on data that it has not seen.

Usage: python benchmarks/peak_priors.py [FOLDER]. It takes about a minute.

Each data set in turn is left out. The candidate with the lowest `cost` on the other sets then
answers the questions of the one left out, and the tables score those answers. Fine-tuning has one
data set, so a family of models is left out in its place. The candidate with the lowest cost on all
the data is the one to ship.
"""

import math
import sys
from collections.abc import Callable
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from peak_cases import FOLDER, SETS, Case, Sweep, other_sizes, three_rates
from peak_regret import Answer, by_split, print_table, score

from lrplan.peak._scaling import PRIORS, Normal, Prior, at_unknown_length, scaled_rate
from lrplan.peak._target import size_of
from lrplan.peak._trials import Scale
from lrplan.peak._valley import RULES, Valley, ValleyRules, fit_valley

VALLEY_CANDIDATES = {
    "confidence": (0.8, 0.9, 0.95),
    "roughness": (0.1, 0.2),
    "skew_weights": ((1, 2, 3, 3, 2, 1), (2, 3, 3, 2, 1, 0.5)),
    "margin": (0.1, 0.15),
}
PRETRAINING_CANDIDATES = {
    "params": (Normal(-0.35, 0.25), Normal(-0.45, 0.25), Normal(-0.55, 0.25)),
    "tokens": tuple(Normal(*each) for each in product((0.1, 0, -0.1), (0.15, 0.3))),
    "lowering": (0.25, 0.5, 0.75),
    "confidence_to_lower": (0.6, 0.75),
    "margin": (0.15, 0.3, 0.45),
}
FINETUNING_CANDIDATES = {
    "params": (Normal(-0.08, 0.1), Normal(-0.16, 0.1), Normal(-0.24, 0.1)),
    "lowering": (0.25, 0.5, 0.75),
    "confidence_to_lower": (0.6, 0.75),
    "margin": (0.15, 0.3, 0.45),
}


def cost(answers: list[Answer]) -> float:
    """Return the mean cost over the splits. Losing to reuse, or covering under 85%, costs most."""
    costs = []
    for found in map(score, by_split(answers).values()):
        ratio = np.mean(
            [(found.advised[c] + 1) / (found.reused[c] + 1) for c in ("cubic", "pchip")]
        )
        missed = max(ratio - 1, 0) + max(0.85 - found.inside, 0)
        costs.append(ratio + 10 * missed + 0.1 * math.log(found.width))
    return float(np.mean(costs))


@cache
def valley_of(sweep: Sweep, rules: ValleyRules = RULES) -> Valley:
    """Fit one sweep."""
    return fit_valley(list(sweep.losses), list(sweep.losses.values()), rules=rules)


def from_one_sweep(case: Case, rules: ValleyRules) -> Answer:
    """Answer a question about the given sweep itself."""
    valley = valley_of(case.given[0], rules)
    return Answer(case, *map(math.exp, (valley.best, valley.low, valley.high)))


def carried_over(case: Case, prior: Prior) -> Answer:
    """Answer a question about another size."""
    sizes = [size_of(Scale(**sweep.size)) for sweep in case.given]
    valleys = [valley_of(sweep) for sweep in case.given]
    estimate = scaled_rate(sizes, valleys, size_of(Scale(**case.target.size)), prior)
    return Answer(case, *map(math.exp, estimate))


def as_pretraining(case: Case, prior: Prior) -> Answer:
    """Answer a question about another size as `best_peak` does when the kind is pre-training."""
    return carried_over(case, prior if "tokens" in case.target.size else at_unknown_length(prior))


def data_set(case: Case) -> list[str]:
    """Return the part of the data that a case draws on."""
    return [case.dataset]


def families(case: Case) -> list[str]:
    """Return the families of models that a case draws on, with the target's first."""
    return [sweep.family for sweep in (case.target, *case.given)]


def leave_one_out(
    title: str,
    cases: list[Case],
    answer: Callable[..., Answer],
    shipped: ValleyRules | Prior,
    candidates: dict[str, tuple],
    parts: Callable[[Case], list[str]],
) -> None:
    """Print the held-out table, and what is chosen without each part and with all of them."""
    answers = {}
    for values in product(*candidates.values()):
        constants = shipped._replace(**dict(zip(candidates, values, strict=True)))
        answers[constants] = [answer(case, constants) for case in cases]

    def chosen_without(part: str | None) -> ValleyRules | Prior:
        return min(
            answers, key=lambda c: cost([a for a in answers[c] if part not in parts(a.case)])
        )

    choices = {part: chosen_without(part) for part in sorted({parts(case)[0] for case in cases})}
    print_table(title, (answer(case, choices[parts(case)[0]]) for case in cases))
    print()
    described = {f"Without {part}": constants for part, constants in choices.items()}
    described |= {"With all": chosen_without(None), "Shipped": shipped}
    for label, constants in described.items():
        print(f"{label}:", ", ".join(f"{key}={getattr(constants, key)}" for key in candidates))


def main(folder: Path) -> None:
    """Run the three searches."""
    cases = [case for name in SETS for case in three_rates(folder, name)]
    leave_one_out("One sweep", cases, from_one_sweep, RULES, VALLEY_CANDIDATES, data_set)
    cases = [case for name in SETS for case in other_sizes(folder, name)]
    prior = PRIORS["pretraining"]
    leave_one_out("Pre-training", cases, as_pretraining, prior, PRETRAINING_CANDIDATES, data_set)
    cases = list(other_sizes(folder, "lora"))
    prior = PRIORS["finetuning"]
    leave_one_out("Fine-tuning", cases, carried_over, prior, FINETUNING_CANDIDATES, families)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else FOLDER)
