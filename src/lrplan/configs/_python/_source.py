"""From the text of a Python file or a notebook to its statements."""

from __future__ import annotations

import ast
import json
import re
import warnings
from collections.abc import Callable
from pathlib import Path

from lrplan.configs._tree import MAX_WORK, MalformedError
from lrplan.core import ScheduleError, UnreadableError

_MAGIC = re.compile(r"^([ \t]*)(?:\w+ *= *)?[!%](?:.*\\\n)*.*", re.MULTILINE)
"""A line for IPython, with its continuations."""


def parse_python(text: str, path: Path | None) -> tuple[list[ast.stmt], str]:
    """Return a file's statements, and the commands that it shows, each on its own line number.

    Those are in a module's docstring, or after `!` in a notebook.
    """
    if path and path.suffix.lower() == ".ipynb":
        return _notebook(text)
    statements = _statements(text, 0)
    match statements:
        case [ast.Expr(ast.Constant(str())) as docstring, *_]:
            lines = text.split("\n")[docstring.lineno - 1 : docstring.end_lineno]
            shown = re.sub(r"\"{3}|'{3}|`{3}\w*", "", "\n".join(lines))
            commands = _only(lambda line: " --" in line, shown)
            return statements, "\n" * (docstring.lineno - 1) + commands
    return statements, ""


def _only(is_command: Callable[[str], bool], text: str) -> str:
    """Blank the lines that belong to no command. An apostrophe in one would open a quote."""
    lines = re.split(r"(?<!\\)\n", text)  # A backslash continues a line.
    return "\n".join(line if is_command(line) else "\n" * line.count("\n") for line in lines)


def _statements(text: str, offset: int) -> list[ast.stmt]:
    if len(text) > MAX_WORK:  # The parser takes a hundred times as much memory.
        raise UnreadableError(f"The file is over the limit of {MAX_WORK:,} characters of Python.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Such as those about a backslash in a string.
            module = ast.parse(text)
    except SyntaxError as error:
        line = (error.lineno or 1) + offset
        cause = f"This Python cannot be parsed: {error.msg[:200]}, at line {line}."
        raise MalformedError(cause, line=line) from None
    except (ValueError, RecursionError, MemoryError):
        raise MalformedError("This Python cannot be parsed, or is nested too deeply.") from None
    return (ast.increment_lineno(module, offset) if offset else module).body


def _notebook(text: str) -> tuple[list[ast.stmt], str]:
    try:
        cells = [(cell["cell_type"], "".join(cell["source"])) for cell in json.loads(text)["cells"]]
    except (ValueError, RecursionError, LookupError, TypeError):
        raise MalformedError("This is no notebook: it has no list of cells.") from None
    if sum(len(source) for kind, source in cells if kind == "code") > MAX_WORK:
        raise UnreadableError(f"The notebook is over the limit of {MAX_WORK:,} characters of code.")
    # Jupyter saves each line of a cell on a line of its own, after the key "source".
    starts = [i for i, line in enumerate(text.split("\n"), 1) if re.match(r'\s*"source": \[', line)]
    statements: list[ast.stmt] = []
    commands = ""
    line = 0
    for i, (kind, source) in enumerate(cells):
        first = max(line, starts[i]) if len(starts) == len(cells) else line
        if kind != "code":
            continue
        shell = _only(lambda line: line.lstrip(" \t")[:1] == "!", source)
        commands += "\n" * (first - line) + re.sub(r"(?m)^[ \t]*!", "", shell) + "\n"
        line = first + source.count("\n") + 1
        code = _MAGIC.sub(lambda m: m[1] + "pass" + "\n" * m[0].count("\n"), source)
        for attempt in (source, code):  # A line may start with the operator %.
            try:
                statements += _statements(attempt, first)
                break
            except ScheduleError:
                if attempt is code and not source.lstrip().startswith("%%") and "lr" in source:
                    raise
    return statements, commands
