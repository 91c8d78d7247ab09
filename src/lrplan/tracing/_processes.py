"""Looking at the processes of a previewed job from outside, and ending them."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from pathlib import Path

import psutil

from lrplan.tracing._job import VARIABLE

_SECONDS_TO_FREE_A_DEVICE = 30


def lacks_the_probe(process: psutil.Process, folder: Path) -> bool:
    """Return whether the first process below this one to load torch has no probe.

    Those that it starts, such as a compiler's workers, do not train. Only Linux shows the answer.
    """
    with suppress(OSError, psutil.Error):
        mapped_files = Path(f"/proc/{process.pid}/maps").read_bytes()
        if b"libtorch_python" in mapped_files:
            return bytes(Path(folder.parent.name, folder.name)) not in mapped_files
        return any(lacks_the_probe(child, folder) for child in process.children())
    return False


def kill_all(job: psutil.Process, folder: Path) -> None:
    """Kill a job's processes. All are halted first, so that none can react to another's end."""
    processes = {job}
    for each in psutil.process_iter():  # A daemon has left the tree, but kept our variable.
        with suppress(psutil.Error):
            if json.dumps(str(folder)) in each.environ().get(VARIABLE, ""):
                processes.add(each)

    halted: set[psutil.Process] = set()
    while waiting := processes - halted:
        halted |= waiting
        for each in waiting:
            with suppress(psutil.Error):
                each.suspend()
                processes.update(each.children())
    for each in processes:
        with suppress(psutil.Error):
            if _cleans_up_after_others(each):
                each.resume()
            else:
                each.kill()

    deadline = time.monotonic() + _SECONDS_TO_FREE_A_DEVICE
    for each in processes:
        with suppress(psutil.Error):
            while each.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)


def _cleans_up_after_others(process: psutil.Process) -> bool:
    """Detect Python's tracker, which frees the job's shared memory and then ends by itself."""
    last_word = "".join(process.cmdline()[-1:])
    return last_word.startswith("from multiprocessing.resource_tracker import main")
