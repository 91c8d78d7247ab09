"""Errors and notes. Each carries its facts as fields, so that no code has to read a message."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

MistakeKind = Literal[
    "warmup-ignored",
    "no-effect",
    "misspelt",
    "flat-decay",
    "zero-rate",
    "suspect-value",
    "suspect-merge",
    "refused",
]
"""The rules of `check` that are found while a config is read or a curve is built."""


class Note(str):
    """A string that also has a `kind`, and perhaps the `key` of the option that it is about."""

    kind: str
    key: str

    def __new__(cls, message: str, kind: str = "", key: str = "") -> Note:
        note = super().__new__(cls, message)
        note.kind = kind
        note.key = key
        return note


def mistake(kind: MistakeKind, key: str, message: str) -> Note:
    """Make a note that `check` reports as a finding at an option, or at a config's dotted key."""
    return Note(message, kind, key)


def kind_of(note: str) -> str:
    """Return a note's kind, or an empty string for plain text."""
    return note.kind if isinstance(note, Note) else ""


class Argument(NamedTuple):
    """An argument that an error recommends. The command line prints its own flag in its place.

    `keys` is set only for the argument `overrides`, which takes a mapping.
    """

    name: str
    value: str = "..."
    keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        pairs = ", ".join(f"{key!r}: {self.value}" for key in self.keys)
        return f"{self.name}={{{pairs}}}" if pairs else f"{self.name}={self.value}"


def override(keys: str | Iterable[str], value: str = "...") -> Argument:
    """Name the override of one or several keys of a config, as a part of an error."""
    return Argument("overrides", value, (keys,) if isinstance(keys, str) else tuple(keys))


class ScheduleError(ValueError):
    """A schedule, config or saved state that cannot be used. The message names the fix.

    Attributes:
        kind: What went wrong, such as `"invalid"`, `"misspelt"`, `"refused"` or `"unreadable"`.
        key: The option or the config's key that it is about, or None.
        file: The file that it was found in, or None.
        line: The line in that file, or None.
        needs: The facts that are missing, such as `"total_steps"`.
    """

    __module__ = "lrplan"  # Tracebacks then show the name to catch it by.

    kind = "invalid"
    file: str | None = None
    line: int | None = None
    needs: tuple[str, ...] = ()

    def __init__(self, *parts: object, kind: str = "", key: str | None = None) -> None:
        """Join the parts of a message. If `suggest` found a near miss, the kind is "misspelt"."""
        super().__init__("".join(map(str, parts)))
        self.parts = parts
        self.key = key
        if self.kind in ("invalid", "refused"):
            self.kind = next((p.kind for p in parts if isinstance(p, Note)), kind or self.kind)

    def at(self, file: object, line: int | None = None) -> ScheduleError:
        """Record where the error was found, unless that is known already."""
        if self.file is None:
            self.file = str(file)
            self.line = line
        return self

    def message(self, word: Callable[[Argument], str] = str) -> str:
        """Return the cause and the fix, with each `Argument` as `word` writes it."""
        texts = (word(part) if isinstance(part, Argument) else str(part) for part in self.parts)
        return "".join(map(_shortened, texts))

    @property
    def place(self) -> str:
        """What goes before the message, such as "job.yaml:12: "."""
        line = "" if self.line is None else f":{self.line}"
        return "" if self.file is None else f"{self.file}{line}: "

    def __str__(self) -> str:
        return self.place + self.message()

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments than `args` holds, so unpickling must skip `__init__`.
        return Exception.__new__, (type(self), *self.args), vars(self)


class UnreadableError(ScheduleError):
    """A config that may be valid, but cannot be read without a value, a file or running code."""

    kind = "unreadable"


_HOW_TO_SUPPLY = {
    "total_steps": "the run's length: give total=... or call .over(steps)",
    "steps_per_epoch": "steps_per_epoch: call .over(Run(steps_per_epoch=...))",
    "batch_size": "batch_size: call .over(Run(batch_size=...))",
    "seq_len": "seq_len: call .over(Run(seq_len=...))",
    "start": "a first value: give the part one, or put it after another part in chain(...)",
    "chain": "a length above 0, or other parts beside it in chain(...)",
}


class UnresolvedError(ScheduleError):
    """The schedule is valid, but cannot be placed on steps until its `needs` are known."""

    kind = "unresolved"

    def __init__(self, *needs: str) -> None:
        wanted = ". It also needs ".join(_HOW_TO_SUPPLY[need] for need in needs)
        super().__init__(f"The schedule needs {wanted}.")
        self.needs = needs

    def final(self) -> ScheduleError:
        """Return the same error in a form that no enclosing schedule catches to try again."""
        error = ScheduleError(*self.parts, kind=self.kind)
        error.needs = self.needs
        return error


class GivenValue(NamedTuple):
    """The option and the value that an error starts with."""

    key: str
    shown: str

    def __str__(self) -> str:
        return f"{self.key}={self.shown} "


def bad_value(key: str, value: object, *problem: object) -> ScheduleError:
    """Make the error for one option, as in "warmup=-1 is negative. Use 0 or more."."""
    return ScheduleError(GivenValue(key, brief(value)), *problem, key=key)


def _shortened(text: str) -> str:
    """Leave out the middle of a part of a message that holds a huge name from the user's file."""
    return text if len(text) <= 3000 else f"{text[:1500]}...{text[-1500:]}"


def brief(value: object, width: int = 60) -> str:
    """Quote a user's value, cut short enough for a message."""
    huge = isinstance(value, int) and value.bit_length() > 1000  # repr refuses these
    text = "a huge number" if huge else repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def suggest(word: object, known: Iterable[str]) -> str:
    """Return a "misspelt" note that names the nearest known word, or else list all the words."""
    from difflib import get_close_matches

    names = list(known)
    by_lower = {name.lower(): name for name in names}
    if near := get_close_matches(str(word)[:100].lower(), by_lower, n=1):
        return Note(f"Did you mean {by_lower[near[0]]!r}?", "misspelt")
    return f"Choose from: {', '.join(names)}." if names else "There are none."


@contextmanager
def requires_extra(extra: str, package: str | None = None) -> Iterator[None]:
    """Name the extra to install if an import fails. `package` defaults to the extra's name."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != (package or extra):
            raise
        raise ModuleNotFoundError(
            f"This part of lrplan needs {package or extra}, which is not installed. Install it, "
            f'or install the extra lrplan[{extra}]: pip install ".[{extra}]" in a clone.',
            name=error.name,
        ) from None
