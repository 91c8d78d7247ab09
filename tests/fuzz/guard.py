"""Turning a hang or a runaway allocation into an exception. The caps are far above normal use."""

import signal
import sys
from contextlib import contextmanager
from pathlib import Path


class Hang(BaseException):
    """Not an `Exception`, so that the code under test cannot swallow it."""


@contextmanager
def capped(seconds=60, memory=2**30):
    """Allow so much processor time, and so many more bytes. Only Linux enforces it."""
    if sys.platform != "linux":
        yield
        return
    import resource

    def bark(*_):
        raise Hang(f"Still running after {seconds} s of processor time.")

    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    limit = held + memory if soft == resource.RLIM_INFINITY else min(soft, held + memory)
    handler = signal.signal(signal.SIGPROF, bark)
    resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
        signal.signal(signal.SIGPROF, handler)
