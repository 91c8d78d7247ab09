"""Following a script's assignments, to list the commands that it would run."""

from __future__ import annotations

import re
from typing import NamedTuple

from lrplan.readers._lined import check_depth
from lrplan.readers._shell._words import HIDDEN, Char, Scanner, Text, Variables, lined, spelt, split

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(\()?")
_FUNCTION = re.compile(r"function +[\w:-]+")
_DECLARES = ("export", "local", "declare", "readonly", "typeset", "env")
_OPENS, _CLOSES = ("if", "for", "while", "until", "case", "{"), ("fi", "done", "esac", "}")
_SKIPPED = ("if", "then", "elif", "else", "do", "{", "!", "time", *_CLOSES)
_SILENT = ("echo", "printf", "[", "[[", "test", ":")
_SHELLS = ("bash", "sh", "zsh", "sbatch")


class Command(NamedTuple):
    """A command's words, and whether backslashes join its lines."""

    words: list[Text]
    continued: bool


def commands_of(script: str) -> list[Command]:
    """List a script's commands. What a branch, loop or function assigns is in doubt after it."""
    reader = _Reader()
    reader.read(lined(script), 0)
    return reader.commands


class _Reader:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self._variables = Variables()
        self._blocks: list[dict[str, Text | None]] = []
        """For each open block, the values that its variables had before it."""

    def read(self, text: Text, depth: int) -> None:
        check_depth(10 * depth)
        scanner = Scanner(self._variables.spend(text), self._variables)
        words: list[Text] = []
        marker, guarded = None, False
        while True:
            operator = scanner.operator()
            if operator is None:
                self._word(scanner, words)
            elif "<" in operator or ">" in operator:
                target = scanner.target()
                marker = target if operator in ("<<", "<<-") else marker
            else:
                if marker and operator == "\n":
                    body, marker = scanner.lines_until(marker), None
                    if words and spelt(words[0]) in _SHELLS:
                        self.read(body, depth + 1)
                if len(words) > 1 or operator not in (")", "|"):  # Else it is a pattern of a case.
                    self._run(Command(words, scanner.continued), depth)
                if guarded:
                    self._close()
                if operator == ";;":
                    self._close(reopen=True)
                guarded = operator in ("&&", "||") and bool(words) and spelt(words[0]) in _SILENT
                if guarded:
                    self._open()
                if not operator:
                    return
                words, scanner.continued = [], False

    def _word(self, scanner: Scanner, words: list[Text]) -> None:
        may_assign = not words or spelt(words[0]) in _DECLARES
        if may_assign and (match := scanner.take(_ASSIGNMENT)):
            before = self._variables.get(match[1], []) if match[2] else []
            value = (
                _array(scanner) if match[3] else [c._replace(splits=False) for c in scanner.word()]
            )
            self._assign(match[1], before + value)
            return
        if not words and scanner.take(_FUNCTION):
            return
        word = scanner.word()
        keyword = "" if words else spelt(word)
        if keyword in _OPENS:
            self._open()
        elif keyword in (*_CLOSES, "else", "elif"):
            self._close(reopen=keyword not in _CLOSES)
        if keyword not in _SKIPPED:
            words += split(word)

    def _run(self, command: Command, depth: int) -> None:
        words = command.words
        names = [spelt(word) for word in words]
        if not words or names[0] in _SILENT:
            return
        if names[0] in ("for", "read"):
            for name in names[1:2] if names[0] == "for" else names[1:]:
                doubt = f"${name} changes as the script runs"
                one = names[0] == "for" and len(words) == 4 and ".." not in names[3]
                self._assign(name, words[3] if one else [Char(HIDDEN, words[0][0].line, doubt)])
        elif names[0] == "eval":
            self.read([c for word in words[1:] for c in (*word, Char(" ", 0))], depth + 1)
        elif inner := [i for i, name in enumerate(names[1:], 1) if _is_script(names[i - 1], name)]:
            self.read(words[inner[0]], depth + 1)
        else:
            self.commands.append(command)

    def _assign(self, name: str, value: Text) -> None:
        if self._blocks:
            self._blocks[-1].setdefault(name, self._variables.get(name))
        self._variables[name] = self._variables.spend(value)

    def _open(self) -> None:
        self._blocks.append({})
        check_depth(len(self._blocks))

    def _close(self, reopen: bool = False) -> None:
        if not self._blocks:
            return
        for name, before in self._blocks.pop().items():
            after = self._variables[name]
            if self._blocks:
                self._blocks[-1].setdefault(name, before)
            self._variables[name] = self._variables.spend(_either(name, before or [], after))
        if reopen:
            self._open()


def _array(scanner: Scanner) -> Text:
    items: Text = []
    while (operator := scanner.operator()) not in (")", ""):
        if operator is None:
            items += [Char(" ", 0, splits=True), *scanner.word()]
    return items


def _is_script(flag: str, word: str) -> bool:
    """Tell the argument of `bash -c` or `sbatch --wrap` from other values."""
    return flag in ("-c", "-lc", "--wrap") and " --" in word


def _either(name: str, before: Text, after: Text) -> Text:
    """Join a variable's values before and after a branch. Only flags that both have are sure."""
    old, new = spelt(before), spelt(after)
    if old == new:
        return before
    doubt = f"${name} depends on a condition, which is never evaluated"

    def doubtful(text: Text) -> Text:
        return [c._replace(doubt=c.doubt or doubt) for c in text]

    if "--" in old and (at := new.find(old)) >= 0:
        return doubtful(after[:at]) + before + doubtful(after[at + len(old) :])
    if "--" in old + new:
        return doubtful([*before, Char(" ", 0, splits=True), *after])
    return [Char(HIDDEN, (after or before)[0].line, doubt)]
