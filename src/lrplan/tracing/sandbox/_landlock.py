"""A sandbox that needs no privilege, as in Docker: Landlock makes the job's writes fail.

Landlock does not cover a file's mode, owner or times, and before Linux 6.7 no part of the network.
A seccomp filter closes those gaps in the same way on every kernel.
"""

from __future__ import annotations

import ctypes
import errno
import os
import socket
import struct
from pathlib import Path

from lrplan.tracing.sandbox._access import Access, holds_own_files
from lrplan.tracing.sandbox._kernel import call, die_with_parent

_WRITE_FILE = 1 << 1
_REMOVE_FILE = 1 << 5
_MAKE_FILE = 1 << 8
_REMOVE_OR_MAKE_ANYTHING = 0b111111111 << 4
_MOVE_BETWEEN_FOLDERS = 1 << 13
_TRUNCATE = 1 << 14
_CONNECT_TO_SOCKET = 1 << 16
_RIGHTS_BY_VERSION = {
    1: _WRITE_FILE | _REMOVE_OR_MAKE_ANYTHING,
    2: _MOVE_BETWEEN_FOLDERS,
    3: _TRUNCATE,
    9: _CONNECT_TO_SOCKET,
}
_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11
_FIRST_VERSION_WITH_SCOPES = 6
_ASK_FOR_VERSION = 1
_RULE_FOR_A_PATH = 1
_PR_SET_NO_NEW_PRIVS = 38

_SHARED_MEMORY = Path("/dev/shm")
_METADATA_CALLS = (
    *("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
)
_NEWER_METADATA_CALLS = (452, 463, 466)
"""fchmodat2, setxattrat and removexattrat, which libseccomp may not know by name."""


class Landlock:
    """Needs Linux 5.13 and libseccomp."""

    name = "Landlock"
    write_limit = "It cannot write outside its temporary folder, which TMPDIR names."
    network_limit = "It has no network, not even the loopback over which ranks meet."

    def __init__(self, access: Access, scratch: Path) -> None:
        self._access = access
        self._temporary = scratch / "tmp"

    def variables(self) -> dict[str, str]:
        return {"TMPDIR": str(self._temporary), "TRITON_CACHE_DIR": str(self._temporary / "triton")}

    def enter(self) -> None:
        version = call("landlock_create_ruleset", None, 0, _ASK_FOR_VERSION)
        self._temporary.mkdir()
        folders = [self._temporary, *self._access.real_folders(create_caches=True)]
        die_with_parent()
        call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _filter_calls(self._access.online)
        _restrict_writes(folders, version)


def _restrict_writes(folders: list[Path], version: int) -> None:
    restricted = sum(rights for since, rights in _RIGHTS_BY_VERSION.items() if since <= version)
    scopes = _SIGNALS_AND_ABSTRACT_SOCKETS if version >= _FIRST_VERSION_WITH_SCOPES else 0
    description = struct.pack("3Q", restricted, 0, scopes)
    rules = call("landlock_create_ruleset", description, len(description), 0)

    allowed = dict.fromkeys(_devices(), _WRITE_FILE)
    allowed[Path("/proc")] = _WRITE_FILE | _TRUNCATE  # CUDA names its threads there.
    if _SHARED_MEMORY.is_dir() and not holds_own_files(_SHARED_MEMORY):  # For locks and workers.
        allowed[_SHARED_MEMORY] = _WRITE_FILE | _TRUNCATE | _MAKE_FILE | _REMOVE_FILE
    allowed |= dict.fromkeys(folders, restricted)
    for path, rights in allowed.items():
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights & restricted, handle)
        call("landlock_add_rule", rules, _RULE_FOR_A_PATH, rule, 0)
        os.close(handle)
    call("landlock_restrict_self", rules, 0)


def _devices() -> list[Path]:
    """List the character devices, and the folders of /dev, apart from that of shared memory."""
    entries = [each for each in Path("/dev").iterdir() if not each.is_symlink()]
    usable = [each for each in entries if each.is_char_device() or each.is_dir()]
    return [each for each in usable if each != _SHARED_MEMORY]


class _Comparison(ctypes.Structure):
    """libseccomp's test of one argument of a call."""

    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("unused", ctypes.c_uint64),
    )


class _CallFilter:
    """A seccomp filter that allows every call but those which it answers itself."""

    _ALLOW = 0x7FFF0000
    _RETURN_ERRNO = 0x00050000
    _EQUALS = 4

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libseccomp.so.2")
        self._library.seccomp_init.restype = ctypes.c_void_p
        self._filter = ctypes.c_void_p(self._library.seccomp_init(self._ALLOW))

    def answer(self, system_call: str | int, error: int, first_argument: int | None = None) -> None:
        """Leave a call out, and return an error for it. With an error of 0, it seems to succeed."""
        if isinstance(system_call, str):
            system_call = self._library.seccomp_syscall_resolve_name(system_call.encode())
        test = _Comparison(0, self._EQUALS, first_argument or 0, 0)
        tests = int(first_argument is not None), ctypes.byref(test)
        self._run("seccomp_rule_add_array", self._RETURN_ERRNO | error, system_call, *tests)

    def load(self) -> None:
        """Apply the filter to this process, and to all that it starts."""
        self._run("seccomp_load")

    def _run(self, function: str, *arguments: object) -> None:
        if result := getattr(self._library, function)(self._filter, *arguments):
            raise OSError(-result, f"{function}: {os.strerror(-result)}")


def _filter_calls(online: bool) -> None:
    calls = _CallFilter()
    # A filter cannot see paths, and copying a file into the temporary folder must not fail.
    for each in (*_METADATA_CALLS, *_NEWER_METADATA_CALLS):
        calls.answer(each, 0)
    calls.answer("truncate", errno.EACCES)  # Landlock covers it only from Linux 6.2.
    calls.answer("io_uring_setup", errno.ENOSYS)  # It would make calls that no filter sees.
    if not online:
        for family in (socket.AF_INET, socket.AF_INET6, socket.AF_PACKET):
            calls.answer("socket", errno.ENETDOWN, family)
    calls.load()
