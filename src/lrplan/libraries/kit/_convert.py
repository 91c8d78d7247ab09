"""Declaring a target of `convert`, and writing its code: Python, or flags for a shell."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from lrplan.core import format_number
from lrplan.libraries.kit._features import CurveFeatures

Proposal = tuple[str, dict[str, Any]]
"""The name of one of the library's schedulers, and its options."""

TINY = 1e-12
"""A share of the peak that stands for 0 where a library refuses that."""
_LINE_WIDTH = 76


class FunctionCall(NamedTuple):
    """A scheduler that wraps a Python function: `imports` go above that, and `code` below."""

    name: str
    imports: str
    code: str


@dataclass(frozen=True)
class Target:
    """A library that `convert` can write for. It needs a dialect of the library's name.

    Attributes:
        proposals: Yields every scheduler that might give a curve, the plainest first. It need
            not judge them: `convert` builds each one, and compares the curves.
        code: Writes a proposal as text to paste.
        rates: The options that are rates, if its schedulers work on an optimizer that has a
            rate already. A relative schedule is then written in terms of that rate.
        lacks: The options that lrplan's version of a scheduler takes, and the library's does not.
        config: Writes a proposal as the keys of its trainer's config, for a run of so many steps.
            Without a rate, that key is left out.
        from_function: Writes the library's scheduler for a function `schedule(step)`, given its
            peak, or None for a relative schedule. It is used when no proposal is exact.
        function_note: What a user must know to train on the plain function of the target `python`
            in this library. It is shown when no proposal is exact.
    """

    proposals: Callable[[CurveFeatures], Iterator[Proposal]]
    code: Callable[[str, dict[str, Any]], str]
    rates: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()
    config: Callable[[str, dict[str, Any], int | None], dict[str, Any]] | None = None
    from_function: Callable[[float | None], FunctionCall] | None = None
    function_note: str = ""


class Code(str):
    """Python code that lrplan wrote. Any other string is quoted when it is written out."""


def propose(name: str, /, **params: Any) -> Proposal:
    """Make a proposal, without the options that are None."""
    return name, {key: value for key, value in params.items() if value is not None}


def nested_scheduler(name: str, /, **params: Any) -> dict[str, Any]:
    """Describe a scheduler that is an option of another, as in a SequentialLR."""
    return {"name": name, "params": propose(name, **params)[1]}


def plain_data(value: Any) -> Any:
    """Turn normalised options into dicts and lists."""
    if isinstance(value, Mapping):
        return {key: plain_data(item) for key, item in value.items()}
    return [plain_data(item) for item in value] if isinstance(value, tuple) else value


def python_literal(value: Any) -> str:
    """Write data as Python."""
    if isinstance(value, dict):
        return _enclosed(
            "{", [f"{python_literal(k)}: {python_literal(v)}" for k, v in value.items()], "}"
        )
    if isinstance(value, list):
        return _enclosed("[", [*map(python_literal, value)], "]")
    if isinstance(value, float):
        return repr(value) if value.is_integer() else format_number(value)
    return value if isinstance(value, Code) else ascii(value)


def python_call(function: str, /, *args: Any, **keywords: Any) -> Code:
    """Write a call of a function as Python."""
    options = [
        f"{key}={python_literal(value)}"
        if key.isidentifier()
        else f"**{python_literal({key: value})}"
        for key, value in keywords.items()
    ]
    return Code(_enclosed(f"{function}(", [*map(python_literal, args), *options], ")"))


def _enclosed(opening: str, items: list[str], closing: str) -> str:
    line = opening + ", ".join(items) + closing
    if len(line) <= _LINE_WIDTH and "\n" not in line:
        return line
    return (
        opening + "".join(f"\n{item},".replace("\n", "\n    ") for item in items) + f"\n{closing}"
    )


def set_rate_code(lr: float | None) -> str:
    """Write the lines that set an optimizer's base rate."""
    if lr is None:
        return ""
    return f'for group in optimizer.param_groups:\n    group["lr"] = {python_literal(lr)}\n'


def scheduler_code(module: str, name: str, params: Mapping[str, Any]) -> str:
    """Write the lines that import a scheduler and build it for `optimizer`."""
    options = {key: value for key, value in params.items() if key != "lr"}
    return (
        f"from {module} import {name}\n\n{set_rate_code(params['lr'])}"
        f"scheduler = {python_call(name, Code('optimizer'), **options)}\n"
    )


def shell_flags(options: Mapping[str, Any]) -> str:
    """Write options as command-line flags, one on each line. False leaves a flag out."""
    flags = [_flag(key, value) for key, value in options.items() if value is not False]
    return " \\\n".join(flags) + "\n"


def _flag(key: str, value: Any) -> str:
    flag = "--" + key.replace("_", "-")
    if value is True:
        return flag
    if not isinstance(value, str):
        value = ",".join(map(python_literal, value if isinstance(value, list) else [value]))
    return f"{flag} {shlex.quote(value)}"
