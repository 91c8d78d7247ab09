"""The text form of every recipe, part, method and dialect, with sound and awkward options."""

import json
from functools import cache

from cases import peers, recorded
from fuzz.mutate import awkward, spoil_data

import lrplan as lp
from lrplan.core._calls import BUILDERS, dialects

METHODS = ("warmup", "staircase", "clip", "repeat", "extend", "cooldown", "switch")
METHODS += ("scale", "new_stage")
_RUNS = [
    {"length": 1000},
    {"length": 1000, "steps_per_epoch": 100, "batch_size": 8, "seq_len": 16},
    {"length": "9 epochs", "dataset_size": 999, "batch_size": [[0, 4], [50, 8]], "seq_len": 16},
]
_SOUND = {
    **dict.fromkeys(("every", "length", "over", "period", "timescale", "blend"), (7, "3%", 100)),
    **dict.fromkeys(("t_warmup", "t_scale", "t_cooldown"), ("10ba", "0.1dur", "1ep")),
    **dict.fromkeys(("total", "total_steps", "t_max", "t_0", "epochs"), (50, 2000)),
    "at": (10, "50%", "1 epoch"),
    "warmup": (0, 10, "2%", "800 tokens"),
    "shape": ("linear", "cosine", "1-sqrt", "exponential", "1-square", "rex"),
    "mode": ("shift", "overlay", "mask", "min", "max"),
    "floor": (0, "10%"),
    "times": (1, 3),
    "grow": (1, 2, 1.5),
    "lr_drops": (3,),
    "points": ({0: 1, 10: 0.5, "90%": 0.1},),
    "values": ([1, 0.5, 0.25],),
    "learning_rate_schedule": ([0.3, 0.6],),
}


@cache
def kinds():
    dialects()  # It imports every library.
    return sorted(name for name, kind in BUILDERS.items() if kind.inputs == 0)


@cache
def _examples(name):
    return [case["params"] for case in _cases() if f"{case['dialect']}.{case['name']}" == name]


@cache
def _cases():
    return recorded() + peers()


def _sound(rng, name, key):
    if (name, key) == ("multistep", "at"):
        return [10, "50%"]
    default = BUILDERS[name].parameters.defaults.get(key)
    if "." in name and isinstance(default, bool):
        return not default
    if "." in name and default is not None:
        return json.loads(json.dumps(default, default=dict))
    return rng.choice(_SOUND.get(key, (0.1, 0.5, 1) if "." not in name else (0.1, 0.5, 1, 20)))


def options(rng, name, odds):
    """Start from a recorded case if there is one, and spoil it at the given odds."""
    parameters = BUILDERS[name].parameters
    chosen = dict(rng.choice(_examples(name) or [{}]))
    for key in parameters.named:
        needed = key not in parameters.defaults
        if key not in chosen and (not _examples(name) if needed else rng.random() < 0.25):
            chosen[key] = _sound(rng, name, key)
    return spoil_data(rng, chosen) if rng.random() < odds else chosen


def _arguments(options):
    return ", ".join(f"{json.dumps(key)}={json.dumps(value)}" for key, value in options.items())


def _expression(rng, depth, odds):
    action = rng.randrange(10) if depth else 0
    if action < 4:
        own = rng.random() < 0.3
        name = rng.choice([name for name in kinds() if ("." not in name) == own])
        return f"{name}({_arguments(options(rng, name, odds))})"
    inner = _expression(rng, depth - 1, odds / 2)
    if action == 4:
        return f"chain(({inner}).over(100), {_expression(rng, depth - 1, odds / 2)})"
    if action == 5:
        other = rng.choice([json.dumps(awkward(rng, 0)), _expression(rng, 0, odds / 2)])
        return f"({inner}) * {other}"
    name = rng.choice(METHODS)
    option = {"switch": "to", "new_stage": "stage"}.get(name)
    to = f"{option}={_expression(rng, 0, odds / 2)}, " if option else ""
    return f"({inner}){_over(rng, odds / 2)}.{name}({to}{_arguments(options(rng, name, odds))})"


def _over(rng, odds):
    run = rng.choice(_RUNS)
    run = spoil_data(rng, run) if rng.random() < odds / 3 else run
    return f".over(Run({_arguments(run)}))" if rng.random() < 0.8 else ""


def text(rng, odds=0.9):
    kinds()
    return f"({_expression(rng, rng.choice([0, 0, 1, 1, 2, 3]), odds)}){_over(rng, odds)}"


def schedule(rng):
    """Give a schedule that has values."""
    for _ in range(20):
        try:
            (s := lp.parse(text(rng, odds=0)).over(lp.Run(**_RUNS[1])))(0)
        except lp.ScheduleError:
            continue
        return s
    return lp.cosine(1, total=100)
