"""What a job may really use from inside a sandbox."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CACHES = ("huggingface", "torch", "torch_extensions", "uv")
"""Folders in `~/.cache`. It is not opened whole, because some trainers keep checkpoints there."""

_MOVED_CACHES = {
    "HF_HOME": ("hub", "datasets", "modules", "xet"),
    "HF_HUB_CACHE": (".",),
    "HF_DATASETS_CACHE": (".",),
    "TORCH_HOME": ("hub",),
}
"""Variables that move a cache, and its folders. A home is often a whole disk, with outputs too."""


class Access(NamedTuple):
    """The exceptions to a sandbox's rules.

    Attributes:
        writable: Folders in which writes are real. They are absolute, and free of links.
        online: Whether the job may use the network.
    """

    writable: tuple[Path, ...]
    online: bool

    def real_folders(self, *, create_caches: bool) -> list[Path]:
        """Return the writable folders and the download caches."""
        caches = [folder for folder in _caches() if not holds_own_files(folder)]
        if create_caches:
            for folder in caches:
                with suppress(OSError):
                    folder.mkdir(parents=True, exist_ok=True)
        return [*filter(os.path.isdir, caches), *self.writable]


def holds_own_files(folder: Path) -> bool:
    """Return whether a folder contains the working or the home folder, and so is not a cache."""
    return any(own.resolve().is_relative_to(folder) for own in (Path.cwd(), Path.home()))


def _caches() -> list[Path]:
    root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    folders = [root / name for name in _CACHES]
    for variable, names in _MOVED_CACHES.items():
        if moved := os.environ.get(variable):
            folders += [Path(moved, name) for name in names]
    return [folder.expanduser().resolve() for folder in folders]
