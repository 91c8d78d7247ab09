"""Notes that point at a mistake, which `check` reports under their rule's id."""

from __future__ import annotations

from typing import Literal

Rule = Literal["warmup-ignored", "no-effect", "misspelt", "flat-decay", "suspect-merge", "refused"]


class Flaw(str):
    """A note about an option, or about a dotted key of a config. It names the fix."""

    rule: Rule
    option: str


def flaw(rule: Rule, option: str, message: str) -> Flaw:
    """Make a note that passes for plain text wherever notes go."""
    note = Flaw(message)
    note.rule, note.option = rule, option
    return note
