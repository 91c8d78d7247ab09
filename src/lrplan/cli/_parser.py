"""A parser whose errors read like all others: one line, with the cause and the way out."""

from __future__ import annotations

import argparse
import difflib
from collections.abc import Iterable
from typing import Any, NoReturn

from lrplan.core import brief, suggest
from lrplan.render import printable

BAD_INPUT = 2


class Parser(argparse.ArgumentParser):
    """The parser of the program, and of each command."""

    def __init__(self, **options: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **options
        )

    def error(self, message: str) -> NoReturn:
        """Print the cause and exit. argparse would print the usage too, which buries the cause."""
        cause = printable(message[0].upper() + message[1:]).rstrip(".")
        stop = "" if cause.endswith("?") else "."
        self.exit(BAD_INPUT, f"lrplan: {cause}{stop} See {self.prog} --help.\n")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse unknown arguments in each command's parser, which can suggest its own flags."""
        found, extra = super().parse_known_args(args, namespace)
        if flags := [word.partition("=")[0] for word in extra if word.startswith("-")]:
            self.error(f"There is no flag {brief(flags[0])}.{self._nearest(flags[0])}")
        if extra:
            self.error(
                f"{brief(extra[0])} is one argument too many. "
                "Put the text form in quotes, and sources next to each other."
            )
        return found, extra

    def _nearest(self, flag: str) -> str:
        near = difflib.get_close_matches(flag, self._option_string_actions, 1, 0.75)
        return f" Did you mean {near[0]}?" if near else ""

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        choices: Iterable[str] | None = action.choices
        if choices is not None and value not in choices:
            what = action.option_strings[0] if action.option_strings else "The command"
            self.error(f"{what} {brief(value)} is not known. {suggest(value, choices)}")
