"""Choosing the files that `check` reads in a folder, from their names and words alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lrplan.configs import DATA_FILES, PYTHON_FILES, read_text
from lrplan.core import ScheduleError
from lrplan.sources import SHELL_FILES

# A search is fast if each alternative starts with a letter, so word boundaries are checked last.
_MAY_HOLD_A_RATE = re.compile(
    r"learning.rate|warmup|lr_sched|lr\b(?<!\wlr)|_base_\b|optim(?<!\woptim)(izer)?\b|trainer\b|lrplan"
)
_SETS_A_RATE = re.compile(
    r"""(?m)^[^#\n]*(learning.rate|(?<![a-z])b?lr)([-_.][\w.-]*)?[ =:]+["'[]?(\.?\d|\$)"""
)
_MAY_TRAIN = re.compile(r"optim|train|sched|learning.rate|\.fit\(")
_NOT_ENTERED = ("node_modules", "site-packages", "__pycache__")


def files_in(root: str) -> Iterator[str]:
    """List the files under a folder that may be configs or scripts."""
    suffixes = (*DATA_FILES, *SHELL_FILES, *PYTHON_FILES)
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_ENTERED)
        paths = (Path(folder, name) for name in sorted(files) if name.lower().endswith(suffixes))
        yield from (str(path) for path in paths if path.is_file())


def is_script(source: str) -> bool:
    """Return whether a file is Python, a notebook or a shell script, as opposed to a config."""
    return source.lower().endswith((*PYTHON_FILES, *SHELL_FILES))


def is_worth_reading(source: str) -> bool:
    """Return whether a file in a folder may hold a job's schedule, without parsing it."""
    if source.lower().endswith(".json") and _is_large(source):
        return mentions_a_rate(source)
    if not source.lower().endswith(PYTHON_FILES):
        return True  # A config may inherit all that it says about the rate.
    is_test = re.search(r"(^|[/\\])(test_[^/\\]*|[^/\\]*_test\.py|conftest\.py)$", source)
    return not is_test and mentions_a_rate(source)


def _is_large(source: str) -> bool:
    """Return whether a file has the size of data, such as a vocabulary, rather than of a config."""
    with suppress(OSError):
        return Path(source).stat().st_size > 2**16
    return False


def mentions_a_rate(source: str) -> bool:
    """Return whether a file has a word such as "lr", "warmup" or "optimizer"."""
    return _contains(source, _MAY_HOLD_A_RATE)


def is_about_training(source: str) -> bool:
    """Return whether a file that cannot be parsed seems to be about training, and not data."""
    if source.lower().endswith(PYTHON_FILES):
        return _contains(source, _MAY_TRAIN)
    return not source.endswith(".json") or mentions_a_rate(source)


def launches_with_a_rate(source: str) -> bool:
    """Return whether a file is a shell script that sets a rate, as in `--lr 3e-4` or `LR=$1`."""
    return source.lower().endswith(SHELL_FILES) and _contains(source, _SETS_A_RATE)


def _contains(source: str, pattern: re.Pattern[str]) -> bool:
    """Search a file in lower case, which is several times faster than `re.IGNORECASE`."""
    with suppress(ScheduleError):
        return bool(pattern.search(read_text(Path(source)).lower()))
    return False
