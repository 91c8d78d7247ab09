"""What a job may really use from inside a sandbox."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_CACHES = {
    "HF_HOME": ("huggingface", ["hub", "datasets", "modules", "xet"]),
    "HF_HUB_CACHE": ("huggingface/hub", ["."]),
    "HF_DATASETS_CACHE": ("huggingface/datasets", ["."]),
    "TORCH_HOME": ("torch", ["hub"]),
    "TORCH_EXTENSIONS_DIR": ("torch_extensions", ["."]),
    "UV_CACHE_DIR": ("uv", ["."]),
}
"""Maps each cache's variable to its default place in `~/.cache`, and to its folders of downloads.

Only those folders are writable. Their parents hold tokens, settings and some trainers' checkpoints.
"""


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
    folders = []
    for variable, (default, names) in _CACHES.items():
        home = Path(os.environ.get(variable) or root / default).expanduser()
        folders += [(home / name).resolve() for name in names]
    return list(dict.fromkeys(folders))
