"""From a script's commands to their flags, as keys with lines."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from lrplan.configs._files import DATA_FILES
from lrplan.configs._includes import Includes
from lrplan.configs._shell._script import commands_of
from lrplan.configs._shell._words import HIDDEN, Text, spelt
from lrplan.configs._tree import Tree, Unknown, option_name

_FLAG = re.compile(r"--[A-Za-z][\w.-]*(=|$)|-([A-Za-z]|c[npd])$")
_TAKES_VALUE = re.compile(
    r"(?!(no|use|overwrite|auto|group|disable|enable|override|reset|skip|is)_)(.*_)?"
    r"(dir|path|file|folder|prefix|name|id|addr|port|endpoint|backend|rank|node|nodes|nnodes|gpus"
    r"|size|length|len|layers|heads|workers|seed|steps|iters|samples|tokens|epochs?|updates?"
    r"|interval|limit|rate|lr|ratio|fraction|decay|style|type|strategy|config|dataset|split)"
    r"|save|load|data|model|report_to|lr_scheduler|sched"
)
"""Any other flag may be a switch, and an unknown word after it more flags."""
_SETTING = re.compile(r"\+{0,2}([a-z_][\w.@/]*|\w+\.[\w.]+)=")
"""A word that sets a key without dashes, as Hydra's and OmegaConf's do."""
_YACS_KEY = re.compile(r"[A-Z_]+(\.[A-Z_]+)+")
_OPENS_SETTINGS = ("cfg_options", "opts", "options", "overrides", "o", "multirun")
_HYDRA_FLAGS = {"cn": "config_name", "cp": "config_path", "cd": "config_dir"}
_CONFIG_FLAG = re.compile(r"config|cfg|recipe|args|hparams|^c$")
_CONFIG_FILE = re.compile(r"\.(ya?ml|json|toml)$|\bconfigs?/.*\.py$")
_NO_SCHEDULE = re.compile(r"fsdp|deepspeed|^ds_|data|token|output|^config_name$")


class FlagSyntax(NamedTuple):
    """What only a program's own parser knows about its flags, with underscores for dashes."""

    aliases: Mapping[str, str]
    """Short forms, and the abbreviations that argparse completes."""
    switches: Collection[str]
    """The flags that take no value."""
    lists: Collection[str]
    """The flags that take several numbers."""


class Flags(Tree):
    """A command's flags, with underscores for dashes, and its words such as `optim.lr=1e-3`."""

    def __init__(self, line: int = 0) -> None:
        super().__init__()
        self.line = line
        """The line of its first flag, or else of its first word."""
        self.program: list[str] = []
        """The words that belong to no flag."""
        self.unread: list[str] = []
        """Why some words, which may hold more flags, are not known."""
        self.cut_off: list[str] = []
        """The flags that follow a broken line continuation, and so never reach the program."""
        self.configs: list[str] = []
        """The files that it names which may hold more options."""

    @property
    def launch(self) -> str:
        """The words that belong to no flag, as one text."""
        return " ".join(self.program)


def read_commands(script: str, syntax: FlagSyntax, includes: Includes) -> Tree:
    """Return the flags of each command, under its number."""
    found: list[Flags] = []
    broken = False
    for words, continued in commands_of(script, includes):
        stray = bool(found and _FLAG.match(spelt(words[0])))
        if not stray:
            first = next((word for word in words if _FLAG.match(spelt(word))), words[0])
            found.append(Flags(first[0].line if first else 0))
            broken = continued
        if stray and broken:
            lost = Flags()
            _add(lost, words, syntax)
            for key in [key for key in lost if key not in found[-1]]:
                found[-1].put(key, None, lost.lines[key])
                found[-1].cut_off.append(key)
        else:  # With no backslashes at all, these are the lines of one pasted command.
            _add(found[-1], words, syntax)
    tree = Tree()
    tree.update({str(i): flags for i, flags in enumerate(found, 1)})
    return tree


def _add(flags: Flags, words: list[Text], syntax: FlagSyntax) -> None:
    """Add a command's words to its flags. Each flag takes its value from the words after it."""
    groups: list[list[Text]] = [[]]
    for word in words:
        if _FLAG.match(spelt(word)):
            groups.append([])
        groups[-1].append(word)
    _add_loose(flags, groups[0])
    for flag, *values in groups[1:]:
        name, equals, _ = spelt(flag).partition("=")
        key = option_name(name)
        key = syntax.aliases.get(key) or _HYDRA_FLAGS.get(key, key)
        if key == "m" and values and _SETTING.match(spelt(values[0])):
            key = "multirun"
        values = [flag[len(name) + 1 :], *values] if equals else values
        taken = 0 if (key in syntax.switches or key in _OPENS_SETTINGS) and not equals else 1
        if key in syntax.lists:
            taken = max(1, len([*takewhile(lambda word: spelt(word)[:1].isdigit(), values)]))
        if key in ("m", "module") and not equals:  # As in `python -m package.train`.
            flags.program += map(spelt, values[:1])
        flags.put(key, _value(flag, values[:taken], key in syntax.lists), flag[0].line)
        if not equals and not _TAKES_VALUE.fullmatch(key):
            flags.unread += _unknown(values[:taken])
        flags.configs += [_shown(word) for word in values[:taken] if _is_config(key, spelt(word))]
        _add_loose(flags, values[taken:])


def _add_loose(flags: Flags, words: list[Text]) -> None:
    """Add words that belong to no flag: settings such as `a.b=1`, and the program itself."""
    for word, after in pairwise([*words, []]):
        if setting := _SETTING.match(spelt(word)):
            value = _value(word, [word[setting.end() :]], listed=False)
            flags.put(setting[1], None if value == "null" else value, word[0].line)
            if setting[1] in ("cfg", "config") and spelt(word).endswith(DATA_FILES):
                flags.configs.append(_shown(word[setting.end() :]))
        elif removed := re.fullmatch(r"~([\w.]+)(=.*)?", spelt(word)):
            flags.put(removed[1], None, word[0].line)
        elif _YACS_KEY.fullmatch(spelt(word)) and after:
            flags.put(spelt(word), _value(word, [after], listed=False), word[0].line)
    words = [word for word in words if not _SETTING.match(spelt(word))]
    flags.program += map(spelt, words)
    flags.unread += _unknown(words)
    flags.configs += [_shown(word) for word in words if _CONFIG_FILE.search(spelt(word))]


def _unknown(words: list[Text]) -> list[str]:
    """List why some words are wholly unknown. One such as `$DIR/train.py` can hold no flags."""
    return [c.doubt for word in words if not spelt(word).strip(HIDDEN) for c in word]


def _shown(word: Text) -> str:
    """Spell a word with the names of its unknown variables."""
    return "".join(
        c.char if c.char != HIDDEN else c.doubt.split()[0] if c.doubt[:1] == "$" else "$(...)"
        for c in word
    )


def _is_config(key: str, value: str) -> bool:
    if key in ("config", "cfg", "config_file", "recipe"):
        return True
    if _NO_SCHEDULE.search(key):
        return False
    suffixes = (*DATA_FILES, ".py") if _CONFIG_FLAG.search(key) else (".yaml", ".yml", ".toml")
    return value.endswith(suffixes)


def _value(flag: Text, values: list[Text], listed: bool) -> Any:
    if doubt := next((c.doubt for word in (flag, *values) for c in word if c.doubt), None):
        return Unknown(doubt)
    items = [_unquoted(spelt(word).strip()) for word in values]
    return items if listed else items[0] if items else True


def _unquoted(text: str) -> str | None:
    """Drop the quotes that a variable holds for the shell that it is passed on to."""
    text = text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
    return None if text in ("", "None") else text
