"""The calls to Linux that Python's `os` lacks."""

from __future__ import annotations

import ctypes
import os
import signal

_LIBC = ctypes.CDLL(None, use_errno=True)

# Calls as new as these have the same number on every architecture.
_NUMBERS = {
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
_PR_SET_PDEATHSIG = 1


def call(name: str, *arguments: int | bytes | None) -> int:
    """Make a system call, and raise `OSError` if it fails. A structure is passed as its bytes."""
    values = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    if name in _NUMBERS:
        result: int = _LIBC.syscall(ctypes.c_long(_NUMBERS[name]), *values)
    else:
        result = getattr(_LIBC, name)(*values)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def die_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, even by SIGKILL."""
    call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
