"""Find a schedule that shows each fault that `plant_faults.py` left unnoticed.

    python tests/witness.py survivors.txt

The sound and the faulty code build the same random schedules. Their lengths are small, so that
boundaries often coincide. The shortest one that comes out differently is the test to write.
"""

import argparse
import json
import random
import re
import warnings
from collections import Counter
from functools import partial
from pathlib import Path

from edges import LENGTHS, small
from fuzz.grammar import METHODS, kinds, options
from plant_faults import faults_in, forked, listed_in, live_functions, plant, trace

import lrplan as lp
from lrplan.core._calls import KINDS

STEPS = 60
RUNS = (
    "{}",
    "Run({}, steps_per_epoch=4, batch_size=2, seq_len=2)",
    "Run({}, steps_per_epoch=1, batch_size=2, seq_len=2)",
    "Run({}, dataset_size=21, batch_size=[[0, 2], [3, 5]], seq_len=2)",
    "Run(steps_per_epoch=3)",
)


def call(rng, name, *first):
    chosen = small(rng, options(rng, name, odds=0))
    for key, default in KINDS[name].parameters.defaults.items():
        if default is None and rng.random() < 0.05:
            chosen[key] = rng.choice(LENGTHS)
    return f"{name}({', '.join([*first, *(f'{k}={json.dumps(v)}' for k, v in chosen.items())])})"


def placed(rng, text):
    run = rng.choice(RUNS).format(rng.choice([1, 2, 3, 5, 8, 12, 20, 40]))
    return f"({text}).over({run})" if rng.random() < 0.7 else text


def mostly_sound(rng, draw):
    """Draw again after most refusals, which would otherwise crowd out the rest."""
    for _ in range(12):
        text = draw()
        if rng.random() < 0.08 or outcome(text)[0] != "refused":
            break
    return text


def plain(rng, names):
    name = rng.choice(names)
    return mostly_sound(rng, lambda: placed(rng, call(rng, name)))


def built_on(rng, inner, other):
    name = rng.choice([*METHODS, "chain", "*"])
    joined = {"chain": f"chain({inner}, {other})", "*": f"{inner} * {other}"}.get(name)
    to = [f"to={other}"] * (name == "switch")
    return mostly_sound(rng, lambda: placed(rng, joined or f"({inner}).{call(rng, name, *to)}"))


def texts(count):
    rng, made = random.Random(0), set()
    own, dialects = ([name for name in kinds() if ("." in name) == dot] for dot in (False, True))
    while len(made) < count:
        made |= {text := plain(rng, own), *(plain(rng, dialects) for _ in range(4))}
        for _ in range(3):
            made.add(text := built_on(rng, text, plain(rng, own)))
    return sorted(made, key=lambda text: (len(text), text))


def outcome(text):
    """Give what a run would get, and what its user would read."""
    try:
        s = lp.parse(text)
        rates = [*s.values(STEPS), s(STEPS // 7), s.peak]
        phases = [(phase.name, phase.start) for phase in s.phases]
        return ([f"{rate + 0.0:.9g}" for rate in rates], s.total), (s.notes, phases)
    except lp.ScheduleError as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", repr(error)


def search(fault, functions, cases):
    plant(fault, functions)
    found = "same", ""
    for text, sound in cases:
        result, words = outcome(text)
        if result != sound[0]:
            return "result", text
        if words != sound[1] and not found[1]:
            found = "words", text
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("survivors", type=Path, help="the output of plant_faults.py")
    parser.add_argument("--schedules", type=int, default=40_000, help="how many to draw")
    parser.add_argument("--each", type=int, default=1500, help="how many to try on one fault")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    listed, tally = args.survivors.read_text(), Counter()
    pool = forked(partial(texts, args.schedules), 3600)  # Here, caches would keep sound results.
    paths = sorted(map(Path, set(re.findall(r" (\S+\.py):\d", listed))))
    faults = listed_in(listed, (fault for path in paths for fault in faults_in(path)))
    functions = live_functions()
    sound, reach = forked(partial(trace, outcome, pool, faults), 3600)
    for fault in faults:
        near = sorted(fault.reached_by(reach))
        cases = [(pool[i], sound[i]) for i in near[:: 1 + len(near) // args.each]]
        job = partial(search, fault, functions, cases)
        change, text = (forked(job, 60) or ("hang", "")) if cases else ("unreached", "")
        tally[change] += 1
        print(change, fault.label, *[f"\n    {text}"] * bool(text), flush=True)
    print(*(f"{n} {change}" for change, n in tally.items()), sep=", ")


if __name__ == "__main__":
    main()
