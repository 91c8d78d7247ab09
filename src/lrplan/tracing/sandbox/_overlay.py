"""A sandbox made of namespaces, in which the job's writes succeed and are thrown away.

The job also gets a network and a list of processes of its own. So it cannot reach a tracker on
this machine, and a `pkill python` in its launch script cannot end a real run.
"""

from __future__ import annotations

import fcntl
import os
import signal
import socket
import struct
from pathlib import Path

from lrplan.tracing.sandbox._access import Access
from lrplan.tracing.sandbox._kernel import call, die_with_parent
from lrplan.tracing.sandbox._mirror import enter_mirror

_NEW_MOUNTS = 0x00020000
_NEW_IPC = 0x08000000
_NEW_USERS = 0x10000000
_NEW_PROCESSES = 0x20000000
_NEW_NETWORK = 0x40000000
_SET_INTERFACE_FLAGS = 0x8914
_INTERFACE_UP = 1


class Overlay:
    """Needs Linux 5.12, and either root or user namespaces."""

    name = "overlay"
    write_limit = (
        "Its writes go to an overlay in memory, and fail where that is full or the kernel cannot "
        "copy a folder."
    )
    network_limit = "It has no network apart from a loopback of its own."

    def __init__(self, access: Access, scratch: Path) -> None:
        self._access = access
        self._scratch = scratch

    def variables(self) -> dict[str, str]:
        if self._access.online:
            return {}
        return dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "lo")

    def enter(self) -> None:
        online = self._access.online
        real_folders = self._access.real_folders(create_caches=online)
        die_with_parent()
        privileged = _unshare(_NEW_MOUNTS | _NEW_IPC | _NEW_PROCESSES | _NEW_NETWORK * (not online))
        _continue_in_child()  # It is process 1 of the namespace, whose end kills all the others.
        die_with_parent()
        if not online:
            _raise_loopback()
        enter_mirror(self._scratch, real_folders, privileged=privileged, local_hostname=not online)
        _continue_in_child()  # Process 1 ignores signals and adopts orphans, which no job expects.


def _unshare(namespaces: int) -> bool:
    """Enter new namespaces, and return whether that worked without a user namespace.

    Root does without a user namespace, in which it could not read other users' files.
    """
    try:
        call("unshare", namespaces)
    except PermissionError:
        user = os.geteuid()
        group = os.getegid()
        call("unshare", namespaces | _NEW_USERS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        return False
    return True


def _continue_in_child() -> None:
    """Fork, and return in the child alone. The parent waits for it, and exits with its status."""
    child = os.fork()
    if not child:
        return
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A script's `kill 0` is meant for its own.
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # Popen waits until every copy of its pipe closes.
    while True:
        ended, status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(status)
            os._exit(128 - code if code < 0 else code)


def _raise_loopback() -> None:
    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _INTERFACE_UP))
