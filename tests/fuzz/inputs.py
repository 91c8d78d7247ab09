"""Inputs for each target. A file is a pair of its name and its bytes."""

import ast
import copy
import json
import math
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import yaml
from cases import DATA
from fuzz import grammar, seeds
from fuzz.mutate import awkward, places, pump, saved, spoil_bytes, spoil_data, spoil_text

from lrplan.core import ON_CHANGE
from lrplan.libraries._index import targets

_REFERENCES = ("${KEY}", "${KEY}", "${.KEY}", "${KEY}${KEY}", "${${KEY}}", "${eval:KEY}")
_BOMBS = [
    ("[1, 1]", "[*@, *@]", 50),
    ("{a: 1}", "{a: *@, b: *@}", 50),
    ("{a: 1}", "{<<: [*@, *@]}", 50),
    ("[1]", "[*@]", 1500),
    ("x" * 100_000, "[*@, *@]", 15),
    ("x" * 100_000, "['${@}', '${@}']", 15),
]
_FACTS = ("--steps", "--steps-per-epoch", "--batch-size", "--seq-len")


def text(rng):
    written = grammar.text(rng)
    return spoil_text(rng, written) if rng.random() < 0.1 else written


def _document(rng, data):
    if rng.random() < 0.15:
        return spoil_text(rng, json.dumps(data))
    return json.dumps(spoil_data(rng, data))


def saved_schedule(rng):
    return saved(rng, _document(rng, json.loads(grammar.schedule(rng).to_json())))


def law(rng):
    data = json.loads((DATA / "stored" / "law-v1.json").read_text())
    data["members"] = data["members"][: rng.choice([1, 2])]
    return _document(rng, data)


def state(rng):
    """Give the `on_change` of the scheduler that loads, and a state: ours or torch's."""
    stored = json.loads((DATA / "stored" / "state-v1.json").read_text())
    inner, action = json.loads(stored["lrplan"]), rng.randrange(10)
    if action < 2:
        stock = {"last_epoch": 5, "base_lrs": [1.0, 0.5], "_last_lr": [0.9, 0.45]}
        return rng.choice(ON_CHANGE), spoil_data(rng, rng.choice([stock, {"_schedulers": [stock]}]))
    if action < 5:
        place = inner[rng.choice(["schedules", "began"])]
        name = rng.choice(["lr", "lr", "momentum", "lr[0]", "params", "nesterov", "beta3"])
        place[name] = json.loads(grammar.schedule(rng).to_json())["schedule"]
    if action == 5:
        inner |= spoil_data(rng, {k: v for k, v in inner.items() if k != "schedules"})
    spoilt = json.dumps(inner) if action in (2, 3, 5) else _document(rng, inner)
    return rng.choice(ON_CHANGE), stored | {"lrplan": spoilt}


def plateau_state(rng):
    return spoil_data(rng, {"scale": 0.5, "best": 1.0, "stalled": 1, "resting": 0})


@cache
def _tree(name):
    return yaml.safe_load(seeds.CONFIGS[name])


def config(rng):
    tree, action = _tree(rng.choice(list(seeds.CONFIGS))), rng.randrange(10)
    if action == 0:
        name, written = rng.choice([("c.yaml", seeds.ANCHORS), ("c.toml", seeds.TOML)])
        return name, saved(rng, spoil_text(rng, written))
    if action == 1:
        return "c.yaml", saved(rng, spoil_text(rng, yaml.safe_dump(tree)))
    tree = spoil_data(rng, tree, _REFERENCES)
    if action < 4:
        return "c.yaml", saved(rng, yaml.safe_dump(tree))
    return "c.json", saved(rng, json.dumps(tree, indent=1))


def bomb(rng):
    """Put a small value that stands for a huge or a deep one at any key of a config."""
    first, then, count = rng.choice(_BOMBS)
    lines = [
        f"z0: &z0 {first}",
        *(f"z{i + 1}: &z{i + 1} {then}".replace("@", f"z{i}") for i in range(count)),
    ]
    tree = json.loads(json.dumps(_tree(rng.choice(list(seeds.CONFIGS)))))
    (*path, key), _ = rng.choice(list(places(tree)))
    reduce(getitem, path, tree)[key] = "BOMB"
    last = f"*z{count}" if "*" in then else f"${{z{count}}}"
    return "c.yaml", "\n".join([*lines, yaml.safe_dump(tree).replace("BOMB", last)]).encode()


def long_config(rng):
    tree = _tree(rng.choice(list(seeds.CONFIGS)))
    forms = [yaml.safe_dump(tree), json.dumps(tree), seeds.TOML, grammar.text(rng, odds=0)]
    return "c", pump(rng, rng.choice([*forms, *rng.sample(seeds.SCRIPTS, 2)])).encode()


def long_log(rng):
    return "log.txt", pump(rng, rng.choice(seeds.LOGS)).encode()


def script(rng):
    return rng.choice(["run.sh", "run"]), saved(rng, spoil_text(rng, rng.choice(seeds.SCRIPTS)))


def log(rng):
    if rng.random() < 0.15:
        return "log.json", saved(rng, json.dumps(spoil_data(rng, rng.choice(seeds.JSON_LOGS))))
    return "log.txt", saved(rng, spoil_text(rng, rng.choice(seeds.LOGS)))


def events(rng):
    def spoil(event):
        tensor, action = event.summary.value[0].tensor, rng.randrange(30)
        if action == 0:
            event.step = rng.choice([-1, 0, 2**53, 2**63 - 1, -(2**63)])
        elif action == 1:
            tensor.dtype = rng.randrange(30)
        elif action == 2:
            tensor.tensor_shape.dim.add(size=rng.choice([-1, 0, 1, 2, 10**9, 2**62]))
        elif action == 3:
            tensor.tensor_content = rng.randbytes(rng.randrange(9))
        elif action == 4:
            event.summary.value[1].simple_value = rng.choice([math.nan, math.inf, -1, 3e38])
        elif action == 5:
            rng.choice(event.summary.value).tag = rng.choice(["", "step", "epoch", "epoch_lr"])

    data = seeds.events(spoil)
    return "events.out.tfevents.1", spoil_bytes(rng, data) if rng.random() < 0.5 else data


def files_of(corpus):
    return sorted(path for path in corpus.glob("*/*/**/*") if path.is_file())


def real(rng, paths):
    """Spoil one of other people's files. The result is never stored."""
    path = rng.choice(paths)
    data = path.read_bytes()[:20_000]
    if "tfevents" in path.name:
        return path.name, spoil_bytes(rng, data)
    return path.name, saved(rng, spoil_text(rng, data.decode(errors="replace")))


def command(rng):
    """Give a command line, in which FILE stands for the file that comes with it."""
    name = rng.choice(["show", "show", "check", "check", "identify", "diff", "convert"])
    kinds = [log, log, events] if name == "identify" else [config, config, script, log, None, None]
    make = rng.choice(kinds)
    file = make(rng) if make else ("s.txt", saved(rng, text(rng)))
    argv = [name, "FILE"]
    if name == "diff":
        argv.insert(rng.choice([1, 2]), "linear(0.1, warmup=5, total=40)")
    if name == "convert":
        argv += ["--to", rng.choice([*targets(), "python"])]
    for flag in _FACTS if name != "identify" else ():
        if rng.random() < 0.2:
            argv.append(f"{flag}={rng.choice([10, 10, 1000, awkward(rng, 0)])}")
    return argv + ["--json"] * (rng.random() < 0.6), file


def python(rng):
    """Swap a few of a script's expressions or statements for others, or spoil its text."""
    text = rng.choice(seeds.PYTHON)
    if rng.random() < 0.2:
        return "job.py", saved(rng, spoil_text(rng, text))
    tree, donor = ast.parse(text), list(ast.walk(ast.parse(rng.choice(seeds.PYTHON))))
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice([ast.expr, ast.expr, ast.stmt])
        places = [node for node in ast.walk(tree) if isinstance(node, kind)] or [ast.Pass()]
        new = copy.deepcopy(rng.choice([node for node in donor if isinstance(node, kind)]))
        if kind is ast.expr and rng.random() < 0.5:
            new = ast.parse(rng.choice(_AWKWARD_PYTHON), mode="eval").body
        old = rng.choice(places)
        vars(old).clear()
        old.__class__ = type(new)
        vars(old).update(vars(new))
    return "job.py", saved(rng, ast.unparse(tree))


_AWKWARD_PYTHON = [
    *[
        "0",
        "-1",
        "1e308",
        "1e-320",
        "10**40",
        "0.5",
        "None",
        "True",
        "[]",
        "{}",
        "[[1]]",
        "...",
        "b'a'",
        "1j",
        "x",
        "x.y",
        "x()",
    ],
    "''",
]


def case(rng):
    """Spoil one of the small cases, which cover most trainers."""
    lines = (Path(__file__).parents[1] / "data/cases/configs.jsonl").read_text("utf-8").splitlines()
    chosen = json.loads(rng.choice(lines))
    name, text = chosen["source"], chosen["files"][chosen["source"]]
    if name.endswith((".yaml", ".yml")) and " !" not in text:  # PyYAML refuses a trainer's tags.
        return name, saved(rng, yaml.safe_dump(spoil_data(rng, yaml.safe_load(text), _REFERENCES)))
    return name, saved(rng, spoil_text(rng, text))
