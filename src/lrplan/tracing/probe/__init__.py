"""The part of `lrplan trace` that runs inside the job.

It uses the standard library of Python 3.8 and relative imports only. It imports no framework, and
waits for the job to import torch. It reports to the command through files in one folder.
"""

from __future__ import annotations

import json
from functools import partial
from typing import Any, NamedTuple

from ._patching import after_import


class Settings(NamedTuple):
    """What the command asks for.

    Attributes:
        folder: Where the probe and the command leave files for each other.
        out: The file to record in. Without one, the job is previewed.
        wait: For how many seconds a previewed loop may run after its first updates.
        steps: The length of the run in updates, if the user has stated it.
    """

    folder: str
    out: str | None = None
    wait: float = 0
    steps: int | None = None


def start(encoded: str) -> None:
    """Prepare a new interpreter of the job."""
    settings = Settings(**json.loads(encoded))
    if settings.out:
        after_import("torch", partial(_record, settings))
    else:
        from ._preview import Preview

        Preview(settings).begin()


def _record(settings: Settings, torch: Any) -> None:
    from ._recorder import Recorder

    Recorder(settings).watch(torch)
