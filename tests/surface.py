"""The public surface, one promise a line. `python tests/surface.py` records what is new.

Python's names are read from the source, so a module needs no framework to be covered.
"""

import argparse
import ast
import contextlib
import functools
import inspect
import io
import json
from pathlib import Path
from unittest.mock import patch

import lrplan as lp
from lrplan.analysis._rules import RULES
from lrplan.cli import main
from lrplan.core import _lazy
from lrplan.core._calls import KINDS

RECORD = Path(__file__).parent / "data" / "promises.txt"
SOURCE = Path(lp.__file__).parent
EXAMPLES = Path(__file__).parent.parent / "examples"

# Classes that users meet without importing or constructing them.
UNNAMED = {
    "lrplan.adapters.jax.schedule()": ("lrplan.adapters._jax_plateau", "PlateauSchedule"),
    "lrplan.adapters.jax.schedule().init()": ("lrplan.adapters._jax_plateau", "PlateauState"),
    "lrplan.adapters.fairseq.options": ("lrplan.adapters.fairseq", "_Config"),
}
# JSON objects whose keys are steps, paths or another library's options.
OPEN_KEYS = ("at", "needs", "params")


def promises():
    return {*python_names(), *text_form(), *command_line(), *json_keys()}


def recorded():
    return set(RECORD.read_text().splitlines())


def broken(old, new):
    """List the promises that are gone, and the demands that old callers cannot meet."""
    kept = new | {line.partition("=")[0] for line in new}  # A parameter may gain a default.
    gone = [f"gone: {line}" for line in old - kept if " requires " not in line]
    demands = (line for line in new - old if " requires " in line)
    return sorted(gone + [f"new: {d}" for d in demands if d.partition(" requires ")[0] in old])


def record(path, new):
    """Add to a record, unless it has been broken."""
    old = set(path.read_text().splitlines())
    if breaks := broken(old, new):
        raise SystemExit("\n".join(["Nothing was recorded. Mend these first:", *breaks]))
    path.write_text("".join(f"{line}\n" for line in sorted(old | new)))
    return sorted(new - old)


def python_names():
    files = [*SOURCE.glob("adapters/[!_]*.py"), *SOURCE.glob("compat/[!_]*.py")]
    for module in (
        "lrplan",
        "lrplan.forecast",
        *(f"lrplan.{f.parent.name}.{f.stem}" for f in files),
    ):
        yield module
        for name in ast.literal_eval(_find(module, "__all__")[1].value):
            yield from _describe(f"{module}.{name}", *_find(module, name))
    for label, place in UNNAMED.items():
        lines = _describe(label, *_find(*place))  # Nor do users call them.
        yield from (
            line for line in lines if not line.startswith((f"{label} takes", f"{label} req"))
        )


@functools.cache
def _scope(module):
    path = SOURCE.joinpath(*module.split(".")[1:])
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return _bindings(ast.parse(path.read_text(encoding="utf-8")).body)


def _bindings(body):
    names = {}
    for node in body:
        match node:
            case ast.FunctionDef(name) | ast.ClassDef(name):
                names[name] = node
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                names[name] = node
            case ast.ImportFrom():
                names |= {alias.asname or alias.name: node for alias in node.names}
            case ast.If() | ast.With():
                names |= _bindings(getattr(node, "orelse", [])) | _bindings(node.body)
    return names


def _find(module, name):
    """Follow our own imports to a definition."""
    node = _scope(module).get(name)
    if isinstance(node, ast.ImportFrom) and node.module.startswith("lrplan"):
        (original,) = (alias.name for alias in node.names if name == (alias.asname or alias.name))
        return _find(node.module, original)
    return module, node


def _describe(label, module, node):
    if node:
        yield label
    if isinstance(node, ast.FunctionDef):
        yield from _function(label, module, node, skip="recipe" in _decorators(node))
    elif isinstance(node, ast.ClassDef):
        yield from _class(label, module, node)


def _decorators(node):
    return {ast.unparse(decorator).partition("(")[0] for decorator in node.decorator_list}


def _lineage(module, node):
    """Give a class after those of its bases that are ours."""
    for base in reversed(node.bases):
        home, parent = _find(module, ast.unparse(base))
        if isinstance(parent, ast.ClassDef):
            yield from _lineage(home, parent)
    yield module, node


def _class(label, module, node):
    members = {}
    for home, each in _lineage(module, node):
        for base in map(ast.unparse, each.bases):
            if not isinstance(_find(home, base)[1], ast.ClassDef):
                yield f"{label} is a {base}"
        for inner in ast.walk(each):
            match inner:
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    members.setdefault(name, (home, inner))
        members |= {name: (home, member) for name, member in _bindings(each.body).items()}
    for name, (home, member) in members.items():
        method = isinstance(member, ast.FunctionDef)
        if name == "__init__":
            yield from _function(label, home, member, skip=True)
        elif name.startswith("_") and name not in ("__call__", "__mul__", "__rmul__", "__len__"):
            continue
        elif method and not _decorators(member) & {"property", "cached_property"}:
            yield f"{label}.{name}"
            bound = "staticmethod" not in _decorators(member)
            yield from _function(f"{label}.{name}", home, member, skip=bound)
        else:
            yield f"{label}.{name} is an attribute"
    fields = [field for field in node.body if isinstance(field, ast.AnnAssign)]
    if "__init__" not in members and not any(field.target.id[0] == "_" for field in fields):
        for position, field in enumerate(fields):
            yield from _parameter(label, field.target.id, _default(module, field.value), position)


def _function(label, module, node, *, skip):
    args = node.args
    positional = [*args.posonlyargs, *args.args]
    defaults = [None] * (len(positional) - len(args.defaults)) + args.defaults
    for position, (arg, default) in enumerate([*zip(positional, defaults, strict=True)][skip:]):
        name = f"#{position}" if arg in args.posonlyargs else arg.arg
        yield from _parameter(label, name, _default(module, default), position)
    for arg, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
        yield from _parameter(label, arg.arg, _default(module, default))
    yield from [f"{label} takes more values"] if args.vararg else []
    yield from [f"{label} takes more keywords"] if args.kwarg else []


def _default(module, node):
    match node:
        case ast.Name(name) if isinstance((found := _find(module, name))[1], ast.Assign):
            return _default(found[0], found[1].value)
        case ast.Call(ast.Name("field"), _, keywords):
            return _default(module, next((k.value for k in keywords if "default" in k.arg), None))
        case ast.Call(ast.Name("_option"), [value, _]):
            return _default(module, value)
    return node and ast.unparse(node)


def _parameter(label, name, default, position=None):
    yield f"{label} takes {name}" + ("" if default is None else f"={default}")
    if default is None:
        yield f"{label} requires {name}"
    if position is not None:
        yield f"{label} takes {name} at position {position}"


def text_form():
    """Cover every name that a text or a saved schedule can hold, and so every dialect."""
    for library in _lazy.dialects():
        _lazy.load_dialect(library)
    for name, kind in KINDS.items():
        yield (label := f"{'dialect' if '.' in name else 'text'} {name}")
        options = kind.parameters
        yield from [f"{label} takes more keywords"] if options.open_ended else []
        for option in options.named:
            default = repr(options.defaults[option]) if option in options.defaults else None
            place = options.positional.index(option) if option in options.positional else None
            yield from _parameter(label, option, default, place)
            for word in _words(options._accept[option]):
                yield f"{label} accepts {word!r} for {option}"


def _words(accept):
    held = inspect.getclosurevars(accept).nonlocals if inspect.isfunction(accept) else {}
    return _words(held["required"]) if "required" in held else held.get("choices", ())


def command_line():
    add = argparse.ArgumentParser.add_subparsers
    with (
        patch.object(argparse.ArgumentParser, "add_subparsers", autospec=True) as spy,
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.suppress(SystemExit),
    ):
        spy.side_effect = add
        main(["--help"])
    yield from _command("command lrplan", spy.call_args.args[0])
    yield from (f"rule {name}" for name in RULES)


def _command(label, parser):
    yield label
    positional = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from _command(f"{label} {name}", inner)
            continue
        for name in action.option_strings or [f"#{positional.index(action)}"]:
            yield f"{label} takes {name} " + ("alone" if action.nargs == 0 else "with a value")
            if action.nargs in ("+", "*"):
                yield f"{label} takes {name} with several values"
            if isinstance(action, argparse._AppendAction):
                yield f"{label} takes {name} repeatedly"
            if action.default and action.default != argparse.SUPPRESS:
                yield f"{label} takes {name}={action.default}"
            if action.required and action.nargs != "*":
                yield f"{label} requires {name}"
            yield from (f"{label} accepts {word!r} for {name}" for word in action.choices or ())


def json_keys():
    config, log = EXAMPLES / "fairseq.yaml", EXAMPLES / "logs" / "wsd.csv"
    plan, law = "wsd(0.01, warmup=100)", RECORD.parent / "stored" / "law-v1.json"
    runs = {
        "show": [config, "--at=0"],
        "show (no length)": [plan],
        "check": ["cosine(1, floor=100%)"],
        "diff": [plan, "cosine(0.01)", "--steps=1500"],
        "diff (log)": [plan, log, "--steps=1500"],
        "convert": [plan, "--to=optax", "--steps=1500"],
        "identify": [log],
        "forecast": [plan, "--steps=1500", "--law", law],
        "design": ["--steps=1500", "--law", law],
    }
    for label, args in runs.items():
        with contextlib.redirect_stdout(io.StringIO()) as out:
            main([label.split()[0], "--json", *map(str, args)])
        yield from (f"json {label} has {path}" for path in _paths(json.loads(out.getvalue())))


def _paths(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _paths(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from [] if key in OPEN_KEYS else _paths(item, f"{path}.{key}")


if __name__ == "__main__":
    print(*record(RECORD, promises()) or ["Nothing is new."], sep="\n")
