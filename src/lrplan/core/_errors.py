"""The one exception that users see, and helpers for wording it."""

from __future__ import annotations

from collections.abc import Iterable


class ScheduleError(ValueError):
    """A schedule, config or saved state that cannot be used. The message names the fix."""

    __module__ = "lrplan"  # Tracebacks then show the name to catch it by.


class UnreadableError(ScheduleError):
    """A config that may well be sound. It needs a value, another file, or code to be run."""


_REMEDIES = {
    "total_steps": "the run's length: give total=... or call .over(steps)",
    "steps_per_epoch": "steps_per_epoch: call .over(Run(steps_per_epoch=...))",
    "batch_size": "batch_size: call .over(Run(batch_size=...))",
    "seq_len": "seq_len: call .over(Run(seq_len=...))",
    "start": "a first value: give the part one, or put it after another part in chain(...)",
}


class UnresolvedError(ScheduleError):
    """The schedule is sound, but cannot be placed on steps until `needs` are known."""

    def __init__(self, *needs: str) -> None:
        super().__init__(*needs)
        self.needs = needs

    def __str__(self) -> str:
        return (
            "The schedule needs "
            + ". It also needs ".join(map(_REMEDIES.__getitem__, self.needs))
            + "."
        )


def brief(value: object, width: int = 60) -> str:
    """Quote a user's value, cut short enough for a message."""
    huge = isinstance(value, int) and value.bit_length() > 1000  # repr refuses these
    text = "a huge number" if huge else repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def suggest(word: object, known: Iterable[str]) -> str:
    """Name the nearest known word, or else list them."""
    from difflib import get_close_matches

    names = list(known)
    by_lower = {name.lower(): name for name in names}
    if near := get_close_matches(str(word)[:100].lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    return f"Choose from: {', '.join(names)}." if names else "There are none."
