"""Safe output: a user's text cannot control the terminal, and no file is left half written."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from lrplan.core import ScheduleError


def printable(text: str, width: int | None = None) -> str:
    """Escape control characters, which a terminal would obey, and cut the text to a width."""
    if width is not None and len(text) > width:
        text = text[: width - 3] + "..."
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def write_whole(path: Path, content: bytes) -> None:
    """Write a file atomically: to a draft beside it, which then takes its place.

    A link stays a link, and a file keeps its mode. A pipe or a device is simply written to.
    """
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{target.name[:100]}.{os.getpid()}.part")
        try:
            with draft.open("xb") as file:
                if target.exists():  # Before the content, which may be private.
                    shutil.copymode(target, draft)
                file.write(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ScheduleError(f"Cannot write {path}: {error.strerror}.") from None
