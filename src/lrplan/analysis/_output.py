"""Writing a file whole, or not at all."""

from __future__ import annotations

from pathlib import Path

from lrplan.core._errors import ScheduleError


def write_whole(path: Path, content: bytes) -> None:
    """Write a draft beside the file, then put it in the file's place."""
    draft = path.parent / f".{path.name}.part"
    try:
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ScheduleError(f"Cannot write {path}: {error.strerror}.") from None
