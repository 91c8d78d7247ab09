"""Safe output: a user's text cannot control the terminal, and no file is left half written."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from lrplan._atomic import replacing
from lrplan.core import ScheduleError


def printable(text: str, width: int | None = None) -> str:
    """Escape control characters, which a terminal would obey, and cut the text to a width."""
    if width is not None and len(text) > width:
        text = text[: width - 3] + "..."
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def write_whole(path: Path, content: bytes) -> None:
    """Write a file that the user named, atomically.

    A link stays a link, and a file keeps its mode. A pipe or a device is simply written to.
    """
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return
        target = Path(os.path.realpath(path))
        with replacing(target) as file:
            if target.exists():  # Before the content, which may be private.
                shutil.copymode(target, file.name)
            file.write(content)
    except OSError as error:
        raise ScheduleError(f"Cannot write {path}: {error.strerror}.") from None
