"""In any loop, `Scheduler` applies the rates of torch's equivalent, or refuses at the start."""

import os
from collections import Counter

from generated_loops import compare
from pytest import approx

SAMPLES = int(os.environ.get("LRPLAN_SAMPLES", 300))


def test_generated_loops():
    outcomes = Counter()
    for seed in range(SAMPLES):
        theirs, ours, followed = compare(seed)
        # Two rates that agree to six digits count as the same.
        assert ours == [approx(moves, rel=3e-6) for moves in theirs], f"seed {seed}"
        outcomes[", ".join(sorted(followed)) or "agreed at once"] += 1
    print(outcomes)
    assert outcomes["agreed at once"] > SAMPLES / 2
