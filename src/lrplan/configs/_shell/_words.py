"""Splitting a shell script into operators and words, with quotes removed and variables expanded.

The lexer is lenient, because launch commands are pasted from READMEs: it accepts a
`<placeholder>`, spaces after a line's backslash, and a script that stops halfway.

`tree-sitter-bash` 0.25 cannot replace it. With no sign of an error, it joins `A=1 B=2` to the
command on the next line, and misses the last variable of `$a/$b/$c.log`.
"""

from __future__ import annotations

import re
from typing import NamedTuple, Protocol

from lrplan.configs._shell._arithmetic import integer_arithmetic
from lrplan.configs._tree import Budget, check_depth
from lrplan.core import brief

HIDDEN = "\ue000"
"""The character that stands for text that cannot be known without running the script."""

_BLANKS = re.compile(r"(?:[ \t]|\\[ \t]*\n)*(?:#.*)?")
_BLANK_LINES = re.compile(r"(?:\s+|#.*)*")
_OPERATOR = re.compile(r"&&|\|\||;;|[\n;&|()]")
_REDIRECTION = re.compile(r"<<<|<<-?|<|[0-9&]?>>?&?")
_BEFORE_TARGET = re.compile(r"[ \t]*(?=[^\s\\-])")
"""The `>` that ends a `<placeholder>` has no target: a flag or a backslash comes next."""
_LITERAL = re.compile(r"""[^\s;&|()<>}"'\\$`]+|.""", re.DOTALL)
_SINGLE_QUOTED = re.compile(r"'([^']*)'?")
_VARIABLE = re.compile(r"\$([A-Za-z_]\w*|[0-9@*#?$!])")
_BRACED_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*|\d+|[@*])(?:\[[@*]\])?(?:\}|(:?[-=]))")
_BACKTICKS = re.compile(r"`(#)?[^`]*`?")
_NUMBER_VARIABLE = re.compile(r"\$\{(\w+)\}|\$?\b([A-Za-z_]\w*)")
_OWN_FOLDER = re.compile(
    r"""\$\( *(cd (?:-- )?"?\$\( *)?dirname (?:-- )?"""
    r""""?\$(?:0|\{0\}|\{?BASH_SOURCE(?:\[0\])?\}?)"? *\)"""
    r"""(?(1)"?[^()\n/]*(?:/dev/null[^()\n/]*)?pwd *\))"""
)
"""The idioms for the script's folder. Files are sought from there, so it is read as `.`."""
_CLOSING = {"(": ")", "{": "}", "[": "]"}
_ASSIGNED_IN_ARITHMETIC = re.compile(
    r"\b([A-Za-z_]\w*)(?:\[[^][]*\])?\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)"
    r"|(?:\+\+|--)\s*([A-Za-z_]\w*)"
)


class Char(NamedTuple):
    """A character of a script. It keeps its line through any number of variables.

    Attributes:
        line: Its line, or 0 if it is not written in the script.
        doubt: Why the program may not receive it, or "" if it certainly does.
        splits: Whether it separates two words, as a space in an unquoted variable does.
    """

    char: str
    line: int
    doubt: str = ""
    splits: bool = False


Text = list[Char]
SEPARATOR = Char(" ", 0, splits=True)


def spelt(text: Text) -> str:
    """Return the characters as a string."""
    return "".join(c.char for c in text)


def hidden(doubt: str) -> Text:
    """Stand in for text that is not known, with the reason."""
    return [Char(HIDDEN, 0, doubt)]


def with_lines(script: str) -> Text:
    """Return the characters of a script, each with its line."""
    lines = enumerate(script.split("\n"), 1)
    return [Char(char, number) for number, line in lines for char in line + "\n"]


def split_words(word: Text) -> list[Text]:
    """Split an expanded word at the spaces that its unquoted variables held."""
    words: list[Text] = [[]]
    for char in word:
        if char.splits:
            words.append([])
        else:
            words[-1].append(char)
    return [part for part in words if part] if word else [[]]


class Lookup(Protocol):
    """What the lexer needs of a script's variables."""

    def get(self, name: str) -> Text | None:
        """Return a variable's value, or None if it is not set."""

    def assign(self, name: str, value: Text | None) -> None:
        """Set a variable."""

    def forget(self, name: str) -> None:
        """Make a variable's value unknown."""


class Lexer:
    """Reads one operator or word at a time, so that each word sees the assignments before it.

    Attributes:
        position: The index of the next character.
        continued: Whether a backslash has joined two lines since this was last reset.
        here_documents: The bodies of the here-documents that the previous line opened.
        quoted_delimiter: Whether the last one's delimiter is in quotes, so that it is not expanded.
    """

    def __init__(self, text: Text, variables: Lookup, budget: Budget) -> None:
        budget.spend(len(text))
        self.text = text
        self._script = spelt(text)
        self._variables = variables
        self._budget = budget
        self.position = 0
        self.continued = False
        self.here_documents: list[Text] = []
        self.quoted_delimiter = False
        self._delimiters: list[str] = []  # Of the here-documents that start after this line.

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Move past a pattern if it comes next."""
        if match := pattern.match(self._script, self.position):
            self.position = match.end()
        return match

    def operator(self, depth: int = 0) -> str | None:
        """Read the next operator, passing over comments and redirections.

        Return None if a word is next, "" at the end, and "((" for a whole arithmetic expression.
        """
        self._skip_blanks()
        while redirection := self.take(_REDIRECTION):
            if self.take(_BEFORE_TARGET):
                target = spelt(self.word(depth=depth))
                self._delimiters += [target] if redirection[0] in ("<<", "<<-") else []
                self.quoted_delimiter = self._script[self.position - 1] in "'\""
            self._skip_blanks()
        if self._skip_arithmetic():
            return "(("
        if not (match := self.take(_OPERATOR)):
            return "" if self.position >= len(self._script) else None
        if match[0] == "\n":
            self.here_documents = [self._lines_until(end) for end in self._delimiters]
            self._delimiters = []
        elif match[0] in ("&&", "||", "|") and not self._delimiters:
            self.take(_BLANK_LINES)
        return match[0]

    def array(self) -> Text:
        """Read an array's items and its closing bracket. Even in quotes they stay separate."""
        items: Text = []
        while (operator := self.operator()) not in (")", ""):
            if operator is None:
                items += [SEPARATOR, *self.word()]
        return items

    def word(self, ends: str = " \t\n;&|()<>", depth: int = 0) -> Text:
        """Read and expand one word, up to an unquoted character of `ends`. It is not split yet."""
        check_depth(depth)
        word: Text = []
        quoted = False
        while self.position < len(self._script):
            start = self.position
            char = self._script[start]
            if char in ends and not quoted:
                break
            if char == '"':
                quoted = not quoted
                self.position += 1
            elif not quoted and (match := self.take(_SINGLE_QUOTED)):
                word += self.text[match.start(1) : match.end(1)]
            elif char == "\\":
                word += self._escaped(quoted)
            elif char in "$`":
                value = self._expansion(depth)
                word += value if quoted else map(_splitting_if_blank, value)
            else:
                self.take(_LITERAL)
                word += self.text[start : self.position]
        return word

    def document(self) -> Text:
        """Read the rest as the body of a here-document, where quotes are plain characters."""
        body: Text = []
        while self.position < len(self._script):
            if (char := self._script[self.position]) in "$`\\":
                body += self._escaped(quoted=True) if char == "\\" else self._expansion(0)
            else:
                body.append(self.text[self.position])
                self.position += 1
        return body

    def _escaped(self, quoted: bool) -> Text:
        """Read a backslash and the character after it."""
        pair = self.text[self.position : self.position + 2]
        self.position += 2
        if spelt(pair) == "\\\n":
            self.continued = True
            return []
        if spelt(pair) == "\\ " and not quoted:  # Continued lines that were pasted as one line.
            self.position -= 1
            return []
        return pair if quoted and spelt(pair[1:]) not in '"\\$`' else pair[1:]

    def _expansion(self, depth: int) -> Text:
        """Read what starts with `$` or a backtick. A command's output has no known value."""
        start = self.position
        if match := self.take(_VARIABLE):
            return self._variable(match[1], None, depth)
        if match := self.take(_BRACED_VARIABLE):
            return self._variable(match[1], match[2], depth)
        if match := self.take(_BACKTICKS):
            if match[1]:  # The idiom for a comment between continued lines.
                return []
        elif self.take(_OWN_FOLDER):
            return [Char(".", 0)]
        elif self._script.startswith("$(", start):
            self._skip_substitution(depth + 1)
            if (number := self._arithmetic(self._script[start : self.position])) is not None:
                return [Char(digit, self.text[start].line) for digit in str(number)]
        elif self._script.startswith(("${", "$["), start):
            self._skip_brackets()
            if self._script[start + 1] == "[":
                self._forget_assigned_since(start)
        else:
            self.position += 1
            return [self.text[start]]
        written = brief(self._script[start : self.position])
        return hidden(f"{written} needs evaluating, which is never done")

    def _arithmetic(self, written: str) -> int | None:
        """Work out `$((...))`, if it has only whole numbers and variables that hold one."""

        def value(match: re.Match[str]) -> str:
            text = self._variables.get(match[1] or match[2]) or hidden("unset")
            is_number = not any(c.doubt for c in text) and re.fullmatch(r"-?\d+", spelt(text))
            return spelt(text) if is_number else "?"

        inner = re.fullmatch(r"\$\((\(.{1,500}\))\)", written, re.DOTALL)
        return integer_arithmetic(_NUMBER_VARIABLE.sub(value, inner[1])) if inner else None

    def _variable(self, name: str, operator: str | None, depth: int) -> Text:
        """Look up a variable. After an operator such as `:-` or `:=`, read its default too."""
        value = self._variables.get(name)
        if operator:
            default = self.word("}", depth + 1)
            self.position += 1
            if value is None or (not value and ":" in operator):
                value = default
                if "=" in operator:
                    self._variables.assign(name, default)
        if value is None:
            return hidden(f"${name} is not set in the script")
        self._budget.spend(len(value))
        return value

    def _skip_blanks(self) -> None:
        blanks = self.take(_BLANKS)
        self.continued |= bool(blanks and "\n" in blanks[0])

    def _lines_until(self, delimiter: str) -> Text:
        """Read the body of a here-document, and the line that ends it."""
        start = self.position
        while self.position < len(self._script):
            end = self.position
            self.position = self._script.find("\n", end) + 1 or len(self._script)
            if self._script[end : self.position].strip() == delimiter:
                return self.text[start:end]
        return self.text[start:]

    def _skip_arithmetic(self) -> bool:
        """Move past `((...))` if it comes next, and return whether it did."""
        start = self.position
        if not self._script.startswith("((", start):
            return False
        self._skip_brackets()
        if self._script.endswith("))", start, self.position):
            self._forget_assigned_since(start)
            return True
        self._budget.spend(self.position - start)  # These are two subshells, to be read again.
        self.position = start
        return False

    def _skip_substitution(self, depth: int) -> None:
        """Move past `$(...)`. It is read word by word, since quotes in it may hold brackets."""
        self.position += 1
        unclosed = 0
        while (operator := self.operator(depth)) != "":
            if operator is None:
                self.word(depth=depth)
            unclosed += (operator == "(") - (operator == ")")
            if not unclosed:
                break

    def _skip_brackets(self) -> None:
        """Move from the start of `((`, `${` or `$[` to just after its closing bracket."""
        opening = self._script[self.position + 1]
        unclosed = 0
        while self.position < len(self._script):
            char = self._script[self.position]
            self.position += 1
            unclosed += (char == opening) - (char == _CLOSING[opening])
            if char == _CLOSING[opening] and not unclosed:
                break

    def _forget_assigned_since(self, start: int) -> None:
        """Make unknown the variables that the arithmetic just read assigns, as `i++` does."""
        for before, after in _ASSIGNED_IN_ARITHMETIC.findall(self._script, start, self.position):
            self._variables.forget(before or after)


def _splitting_if_blank(char: Char) -> Char:
    return char._replace(splits=True) if char.char.isspace() else char
