"""Writing a file so that a reader, or a crash, finds either the old content or all of the new."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a new file beside `path`, which replaces it if the block ends without an error.

    If `path` is a link, the link itself is replaced. The umask applies to `mode`, as in `os.open`.
    """
    # The draft begins like the file, so that a pattern which ignores one ignores the other.
    draft = path.with_name(f"{path.name[:50]}.{os.urandom(8).hex()}.part")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
