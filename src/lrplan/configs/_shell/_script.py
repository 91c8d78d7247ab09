"""Listing the commands that a shell script would run, by following its variables.

Nothing is run and no condition is evaluated. Every branch is read, and a variable whose value
depends on a branch, or on a command's output, becomes unknown.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Literal, NamedTuple

from lrplan.configs._includes import Includes
from lrplan.configs._shell._words import (
    SEPARATOR,
    Char,
    Lexer,
    Text,
    hidden,
    spelt,
    split_words,
    with_lines,
)
from lrplan.configs._tree import Budget, check_depth

_NAME = re.compile(r"[A-Za-z_]\w*")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\[[^][\s]*\])?(\+?)=(\()?")
_FUNCTION = re.compile(r"(?:function +([\w:-]+)(?: *\(\))?|([\w:-]+) *\(\))\s*(?=[{(])")
_STARTS_BLOCK = ("if", "for", "while", "until", "select", "case", "{")
_ENDS_BLOCK = ("fi", "done", "esac", "}")
_NO_COMMAND = ("if", "then", "elif", "else", "while", "until", "do", "{", "!", "time", "builtin")
_DECLARES = ("export", "local", "declare", "readonly", "typeset")
_COMPUTES_VARIABLES = ("let", "read", "mapfile", "readarray", "getopts", "select")
_PRINTS_OR_TESTS = ("echo", "printf", "[", "[[", "test", ":", "((")
_SUCCEEDS = ("", "cd", "mkdir", "source", ".", "conda", "module", "set", *_DECLARES)
"""After these and after a bare assignment, `&&` is taken to be no condition."""
_SHELLS = ("bash", "sh", "zsh", "sbatch")

_BlockKind = Literal["branch", "subshell", "&&", "||"]


class Command(NamedTuple):
    """A command's expanded words, and whether it has a line that ends in a backslash."""

    words: list[Text]
    continued: bool


def commands_of(script: str, includes: Includes) -> list[Command]:
    """List a script's commands in order, from all of its branches."""
    Budget("Reading the script").spend(len(script))  # Each character is about to become an object.
    reader = _ScriptReader(includes)
    reader.read(with_lines(script))
    return [command for command in reader.commands if command]


class _Block(NamedTuple):
    """Commands whose assignments may not last, and the earlier values of those variables."""

    kind: _BlockKind
    before: dict[str, Text | None]


class _Variables:
    """A script's variables, and the blocks that are open."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._values: dict[str, Text | None] = {}
        self.blocks: list[_Block] = []
        self._untracked: set[str] = set()
        """The variables that stay unknown whatever is assigned to them."""

    def get(self, name: str) -> Text | None:
        return _unknown(name) if name in self._untracked else self._values.get(name)

    def assign(self, name: str, value: Text | None) -> None:
        self._budget.spend(1 + len(value or ()))
        if self.blocks:
            self.blocks[-1].before.setdefault(name, self._values.get(name))
        self._values[name] = value

    def forget(self, name: str) -> None:
        self.assign(name, _unknown(name))

    def declare(self, assigned: Mapping[str, Text], arguments: list[str]) -> None:
        """Apply the assignments of `export`, `declare` or the like, or of a line of its own."""
        # Options such as -i (integer) and -n (reference) change what later assignments do.
        if any(word.startswith("-") and word.strip("-agprx") for word in arguments):
            mentioned = [*assigned, *map(spelt, assigned.values())]
            mentioned += [word for word in arguments if not word.startswith("-")]
            self._untracked.update(_NAME.findall(" ".join(mentioned)))
        for name, value in assigned.items():
            self.assign(name, value)

    @contextmanager
    def temporarily(self, values: Mapping[str, Text]) -> Iterator[None]:
        """Set some variables, and restore them afterwards."""
        before = {name: self._values.get(name) for name in values}
        for name, value in values.items():
            self.assign(name, value)
        yield
        for name, old in before.items():
            self.assign(name, old)

    @property
    def innermost(self) -> _BlockKind | None:
        return self.blocks[-1].kind if self.blocks else None

    def open_block(self, kind: _BlockKind = "branch") -> None:
        self.blocks.append(_Block(kind, {}))
        check_depth(len(self.blocks))

    def close_block(self) -> None:
        """Undo a subshell's assignments. Those of any other block may or may not have happened."""
        if not self.blocks:
            return
        block = self.blocks.pop()
        for name, before in block.before.items():
            after = self._values.get(name)
            self._values[name] = before
            if block.kind != "subshell" and after != before:
                self.assign(name, _either(name, before or [], after or []))

    def next_branch(self) -> None:
        self.close_block()
        self.open_block()


class _Function(NamedTuple):
    """A function's body, and the indices of the commands that were listed at its definition."""

    body: Text
    listed: range


class _ScriptReader:
    """Reads commands in order, applies those that set variables, and lists the others."""

    def __init__(self, includes: Includes) -> None:
        self._includes = includes
        self.commands: list[Command | None] = []
        self._budget = Budget("Expanding the script")
        self._variables = _Variables(self._budget)
        self._functions: dict[str, _Function] = {}
        self._depth = 0

    def read(self, text: Text) -> None:
        """Read a script, a function's body or the text of an `eval`."""
        self._read_commands(Lexer(text, self._variables, self._budget))

    def _read_commands(self, lexer: Lexer, *, one_block: bool = False) -> None:
        """Read to the end of the text, or only to the end of the block that comes next."""
        self._depth += 1
        check_depth(self._depth)
        outer_blocks = len(self._variables.blocks)
        while True:
            command, assigned, operator = self._next_command(lexer)
            program = spelt(command.words[0]) if command.words else "" if assigned else None
            if len(command.words) > 1 or operator not in (")", "|"):  # Else a pattern of `case`.
                self._apply(command, assigned)
            if operator == "\n" and program in _SHELLS:
                for body in lexer.here_documents:
                    self._read_in_subshell(body, assigned)
            if operator == "\n" and program == "read" and lexer.here_documents:
                self._read_document(command.words, lexer)
            self._follow_operator(operator, program)
            if not operator or (one_block and len(self._variables.blocks) <= outer_blocks):
                break
        self._depth -= 1

    def _read_document(self, words: list[Text], lexer: Lexer) -> None:
        """Follow `read -r -d '' NAME <<EOF`, which puts a whole here-document in a variable."""
        options = [spelt(word) for word in words[1:-1]]
        if options in (["-r", "-d", ""], ["-d", "", "-r"], ["-rd", ""]):
            body = lexer.here_documents[0]
            if not lexer.quoted_delimiter:
                body = Lexer(body, self._variables, self._budget).document()
            self._variables.assign(spelt(words[-1]), body)

    def _source(self, name: Text) -> None:
        """Follow `source FILE`, for a file of the project. Its text gets this command's line."""
        if not spelt(name).startswith(("/", "~")) and (path := self._includes.locate(spelt(name))):
            text = self._includes.text(path) + "\n"
            self._budget.spend(len(text))
            self.read([Char(char, name[-1].line) for char in text])

    def _next_command(self, lexer: Lexer) -> tuple[Command, dict[str, Text], str]:
        """Read a command's words, its assignments, and the operator that ends it."""
        words: list[Text] = []
        assigned: dict[str, Text] = {}  # These take effect after the command's words are expanded.
        may_assign = True
        lexer.continued = False
        while True:
            self._budget.spend_on_token()
            operator = lexer.operator()
            if operator == "((":
                words.append([Char("(", 0)] * 2)
            elif operator is not None:
                return Command(words, lexer.continued), assigned, operator
            elif may_assign and (match := lexer.take(_ASSIGNMENT)):
                # In `A=1 B=$A`, B sees the new A. In `export A=1 B=$A`, it sees the old one.
                with self._variables.temporarily({} if words else assigned):
                    value = self._assigned_value(lexer, match, assigned)
                assigned[match[1]] = value
            elif words:
                words += split_words(lexer.word())
            elif function := lexer.take(_FUNCTION):
                self._define(function[1] or function[2], lexer)
                return Command([], False), {}, ";"
            elif not self._follow_keyword(spelt(word := lexer.word())):
                words = split_words(word)
                may_assign = not words or spelt(words[0]) in (*_DECLARES, "env")

    def _assigned_value(self, lexer: Lexer, start: re.Match[str], earlier: dict[str, Text]) -> Text:
        """Read the value after `NAME=`, `NAME+=`, `NAME[0]=` or `NAME=(`."""
        name, index, appends, is_array = start.groups()
        value = lexer.array() if is_array else [c._replace(splits=False) for c in lexer.word()]
        if appends:
            value = earlier.get(name, self._variables.get(name) or []) + value
            self._budget.spend(len(value))
        return _unknown(name) if index else value

    def _follow_operator(self, operator: str, program: str | None) -> None:
        """Open or close blocks at the operator that follows a program."""
        variables = self._variables
        same_condition = operator in ("|", "(") or operator == variables.innermost == "&&"
        if variables.innermost in ("&&", "||") and not same_condition:
            variables.close_block()
        if operator == "||":
            variables.open_block("||")
        elif operator == "&&" and program not in _SUCCEEDS and variables.innermost != "&&":
            variables.open_block("&&")
        elif operator == ";;":
            variables.next_branch()
        elif operator == "(":
            variables.open_block("subshell")
        elif operator == ")" and variables.innermost == "subshell":
            variables.close_block()

    def _follow_keyword(self, word: str) -> bool:
        """Open or close a block at a keyword. Return whether the word is only a keyword."""
        if word in _STARTS_BLOCK:
            self._variables.open_block()
        elif word in _ENDS_BLOCK:
            self._variables.close_block()
        elif word in ("else", "elif"):
            self._variables.next_branch()
        return word in _NO_COMMAND or word in _ENDS_BLOCK

    def _apply(self, command: Command, assigned: dict[str, Text]) -> None:
        """Apply a builtin to the variables, read a nested script, or list any other command."""
        words = command.words
        program, *arguments = [spelt(word) for word in words] or ["export"]
        if program in _DECLARES:
            self._variables.declare(assigned, arguments)
        elif self._set_by_builtin(program, arguments, words):
            return
        elif program in ("source", ".") and arguments:
            self._source(words[1])
        elif program == "eval":
            with self._variables.temporarily(assigned):
                self.read([char for word in words[1:] for char in (*word, Char(" ", 0))])
        elif program in _PRINTS_OR_TESTS:
            return
        elif script := _inline_script(words):
            self._read_in_subshell(script, assigned)
        else:
            self.commands.append(command)
            if program in self._functions:
                self._call(program, len(arguments), assigned)

    def _set_by_builtin(self, program: str, arguments: list[str], words: list[Text]) -> bool:
        """Apply a builtin that sets the variables it names. Return whether the program is one."""
        variables = self._variables
        text = " ".join(arguments)
        if program == "for" and len(arguments) == 3 and ".." not in arguments[2]:
            variables.assign(arguments[0], words[3])  # A loop over a single value.
        elif program == "for" and arguments:
            variables.forget(arguments[0])
        elif program in _COMPUTES_VARIABLES or (program == "printf" and text.startswith("-v")):
            for name in _NAME.findall(text.removeprefix("-v")):
                variables.forget(name)
        elif program == "unset":
            for argument in [] if "-f" in arguments else arguments:
                name, has_index, _ = argument.partition("[")
                variables.assign(name, _unknown(name) if has_index else None)
        else:
            return False
        return True

    def _define(self, name: str, lexer: Lexer) -> None:
        """Read a function where it is defined, since a call such as `$1` may go unseen."""
        start = lexer.position
        first = len(self.commands)
        self._read_commands(lexer, one_block=True)
        body = lexer.text[start : lexer.position]
        self._functions[name] = _Function(body, range(first, len(self.commands)))

    def _call(self, name: str, argument_count: int, assigned: dict[str, Text]) -> None:
        """Read a function again with the variables as they are now, and drop the first reading."""
        self._budget.spend(50)  # Starting a lexer takes longer than a short body suggests.
        body, listed = self._functions.pop(name)  # A recursive call is then not followed.
        for index in listed:
            self.commands[index] = None
        arguments = {
            str(n): hidden(f"${n} is a function's argument, which is never looked up")
            for n in range(1, argument_count + 1)
        }
        with self._variables.temporarily(assigned | arguments):
            self.read(body)
        self._functions[name] = _Function(body, range(0))

    def _read_in_subshell(self, text: Text, environment: dict[str, Text]) -> None:
        outer_blocks = len(self._variables.blocks)
        self._variables.open_block("subshell")
        for name, value in environment.items():
            self._variables.assign(name, value)
        self.read(text)
        while len(self._variables.blocks) > outer_blocks:
            self._variables.close_block()


def _unknown(name: str) -> Text:
    return hidden(f"${name} changes as the script runs, which is never evaluated")


def _inline_script(words: list[Text]) -> Text | None:
    """Find the argument of `bash -c` or `sbatch --wrap`, if it holds flags."""
    for flag, word in pairwise(words):
        if spelt(flag) in ("-c", "-lc", "--wrap") and " --" in spelt(word):
            return word
    return None


def _either(name: str, before: Text, after: Text) -> Text:
    """Join a variable's values before and after a branch. Only flags that both have are certain."""
    old, new = spelt(before), spelt(after)
    if old == new:
        return before
    doubt = f"${name} depends on a condition, which is never evaluated"

    def doubtful(text: Text) -> Text:
        return [c._replace(doubt=c.doubt or doubt) for c in text]

    if "--" in old and (start := new.find(old)) >= 0:
        return doubtful(after[:start]) + before + doubtful(after[start + len(old) :])
    if "--" in old + new:
        return doubtful([*before, SEPARATOR, *after])
    return hidden(doubt)
