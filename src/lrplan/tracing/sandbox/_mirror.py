"""Building a root folder that shows every real file, and keeps every change to itself.

An overlay covers one file system, and the kernel refuses a user one that would uncover what a mount
hides. So the new root repeats the folders that have mounts below them, and each other folder in
those gets an overlay. A socket cannot be reached through an overlay, which keeps the job from
daemons such as Docker's. Nothing of the real tree is left in reach, except as read-only.
"""

from __future__ import annotations

import os
import re
import socket
import stat
import struct
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from lrplan.tracing.sandbox._kernel import call

_NO_SUID_DEVICES_OR_PROGRAMS = 0xE
_BIND = 0x1000
_MOVE = 0x2000
_RECURSIVE = 0x4000
_PRIVATE = 0x40000
_AT_WORKING_FOLDER = -100
_AT_RECURSIVE = 0x8000
_READ_ONLY = 1

_ROOT = Path("/")
_SHARED_MEMORY = Path("/dev/shm")
_KERNEL_FOLDERS = (Path("/dev"), Path("/proc"), Path("/sys"))


def enter_mirror(
    scratch: Path, real_folders: list[Path], *, privileged: bool, local_hostname: bool
) -> None:
    """Make the mirror this process's root. The process must have a mount namespace of its own.

    Args:
        scratch: A folder to build the mirror in. It stays as it is, outside the namespace.
        real_folders: Folders in which writes are real.
        privileged: Whether the process is root outside a user namespace.
        local_hostname: Whether this machine's name should lead to the loopback, as ranks use it.
    """
    working_folder = Path.cwd()
    mount_points = _mount_points()
    _mount("none", _ROOT, flags=_RECURSIVE | _PRIVATE)
    memory = scratch / "memory"
    memory.mkdir()
    _mount("tmpfs", memory, "tmpfs", options=f"size={psutil.virtual_memory().available // 2}")

    mirror = _Mirror(memory, mount_points, privileged)
    mirror.add_kernel_folders()
    mirror.add(_ROOT)
    if not os.access(mirror.place_of(working_folder), os.X_OK):
        raise OSError(f"{working_folder} cannot be mirrored")
    if local_hostname:
        mirror.name_loopback_after_host()
    for folder in sorted(real_folders):
        mirror.place_of(folder).mkdir(parents=True, exist_ok=True)
        _mount(folder, mirror.place_of(folder), flags=_BIND | _RECURSIVE)

    os.chdir(mirror.root)
    _mount(".", _ROOT, flags=_MOVE)
    os.chroot(".")
    os.chdir(working_folder)


class _Mirror:
    """The new root, while it is being built in a file system in memory."""

    def __init__(self, memory: Path, mount_points: list[Path], privileged: bool) -> None:
        self._memory = memory
        self._privileged = privileged
        self._above_mounts = {parent for point in mount_points for parent in point.parents}
        self._likely_outputs = _likely_outputs()
        self._known_paths = [*mount_points, *self._likely_outputs]
        self._layer_count = 0
        self.root = memory / "root"
        self.root.mkdir()
        _mount(self.root, self.root, flags=_BIND)  # Only a mount can be moved to "/".

    def place_of(self, path: Path) -> Path:
        """Return where a real path is in the mirror."""
        return self.root / path.relative_to(_ROOT)

    def add_kernel_folders(self) -> None:
        """Add the devices and the kernel's files. This fails if overlays do not work here."""
        devices, processes, system = _KERNEL_FOLDERS
        for folder in _KERNEL_FOLDERS:
            self.place_of(folder).mkdir()
        _bind_read_only(devices, self.place_of(devices))  # That does not stop writes to a device.
        _bind_read_only(system, self.place_of(system))
        _mount("proc", self.place_of(processes), "proc", _NO_SUID_DEVICES_OR_PROGRAMS)
        settings = self.place_of(processes / "sys")
        _bind_read_only(settings, settings)
        self._overlay(_SHARED_MEMORY.resolve())

    def add(self, path: Path) -> None:
        """Add a file or a folder. What cannot be added is missing from the mirror."""
        place = self.place_of(path)
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            place.symlink_to(path.readlink())
        elif stat.S_ISREG(mode):
            place.touch()
            _bind_read_only(path, place)
        elif path in self._above_mounts:
            place.mkdir(exist_ok=True)
            for child in self._children(path):
                with suppress(OSError):
                    self.add(child)
        elif stat.S_ISDIR(mode):
            place.mkdir()
            try:
                self._overlay(path)
            except OSError:  # Some file systems cannot be a layer.
                _bind_read_only(path, place)

    def name_loopback_after_host(self) -> None:
        """Put a first line into the mirror's /etc/hosts."""
        real = Path("/etc/hosts").resolve()
        with suppress(OSError):
            hosts = self._memory / "hosts"
            line = f"127.0.0.1 localhost {socket.gethostname()}\n"
            hosts.write_bytes(line.encode() + real.read_bytes())
            _bind_read_only(hosts, self.place_of(real))

    def _children(self, folder: Path) -> set[Path]:
        """List a folder. One that may be entered but not read still has the paths that we know."""
        depth = len(folder.parts) + 1
        known = {Path(*each.parts[:depth]) for each in self._known_paths if folder in each.parents}
        with suppress(PermissionError):
            known.update(folder.iterdir())
        return known - {*_KERNEL_FOLDERS}

    def _overlay(self, folder: Path) -> None:
        self._layer_count += 1
        changes = self._memory / f"changes{self._layer_count}"
        work = self._memory / f"work{self._layer_count}"
        work.mkdir()
        changes.mkdir()
        changes.chmod(folder.stat().st_mode | stat.S_IRWXU)
        # In a user namespace, the kernel cannot copy a folder of another owner or group into the
        # layer of changes, and so refuses every write below it. It need not copy one that is there.
        for output in self._likely_outputs:
            if output.is_relative_to(folder):
                (changes / output.relative_to(folder)).mkdir(parents=True, exist_ok=True)

        # Descriptors stand for the paths, which may hold the commas and colons of the options.
        handles = [os.open(each, os.O_PATH) for each in (folder, changes, work)]
        try:
            paths = (f"/proc/self/fd/{handle}" for handle in handles)
            layers = "lowerdir={},upperdir={},workdir={}".format(*paths)
            marks = "redirect_dir=on" if self._privileged else "userxattr"
            _mount("overlay", self.place_of(folder), "overlay", options=f"{layers},{marks}")
        finally:
            for handle in handles:
                os.close(handle)


def _likely_outputs() -> set[Path]:
    """Return the working, home and temporary folders, and those that the command line names."""
    named = [word.rpartition("=")[2] for word in sys.argv]
    folders = set()
    for text in (".", "~", tempfile.gettempdir(), *named):
        path = Path(os.path.realpath(os.path.expanduser(text)))  # noqa: PTH111 - Path raises
        folders.add(next(filter(os.path.isdir, (path, *path.parents))))
    return folders


def _mount_points() -> list[Path]:
    points = []
    for line in Path("/proc/self/mountinfo").read_bytes().splitlines():
        escaped = line.split(b" ")[4]
        name = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), escaped)
        points.append(Path(os.fsdecode(name)))
    return points


def _mount(
    source: str | Path, target: Path, kind: str = "", flags: int = 0, options: str = ""
) -> None:
    call("mount", os.fsencode(source), bytes(target), kind.encode(), flags, options.encode())


def _bind_read_only(source: Path, target: Path) -> None:
    _mount(source, target, flags=_BIND | _RECURSIVE)
    change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    try:
        call("mount_setattr", _AT_WORKING_FOLDER, bytes(target), _AT_RECURSIVE, change, len(change))
    except OSError as error:  # The real files are now in reach, so nothing may go on from here.
        raise RuntimeError(f"{source} cannot be made read-only: {error}") from None
