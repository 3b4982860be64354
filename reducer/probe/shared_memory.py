"""Keeps trials from what the user has in /dev/shm, where semaphores and shared memory must still be made.

Landlock can only open a folder as a whole. So where the system allows it, a trial gets a /dev/shm of its own, in which
the user's entries are mounted read-only.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
import stat
import struct
import sys
from collections.abc import Callable, Sequence
from os.path import realpath  # the program gets another
from typing import Any

FOLDER = realpath("/dev/shm")
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_SLAVE = 1, 1 << 5, 1 << 12, 1 << 14, 1 << 19
# nosuid, nodev and noexec. `statvfs` and `mount` give them the same bits, and a remount must repeat them.
LOCKED_FLAGS = 0b1110
CAPABILITIES_VERSION = 0x20080522
# With this set, a process may enter a user namespace, but can neither use it nor leave it.
RESTRICTED = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"
# The files behind `multiprocessing.Array` and its kin.
HEAP_PREFIX = "pym-"

_is_private = False


def make_private(writable: Sequence[str]) -> None:
    """If the system allows it. Call it before Landlock, which forbids mounting, and before any thread starts."""
    global _is_private
    if _is_private:
        _remove_leftovers()
        return
    allowed = [realpath(path) for path in writable]
    if sys.platform != "linux" or not os.path.isdir(FOLDER) or any(_is_under(FOLDER, path) for path in allowed):
        return
    with contextlib.suppress(OSError):
        _enter_mount_namespace()
        _replace_folder([path for path in allowed if _is_under(path, FOLDER) and os.path.exists(path)])
        _is_private = True
    if os.geteuid():  # a user namespace grants capabilities, which the program would not have under `python`
        ctypes.CDLL(None).capset(struct.pack("Ii", CAPABILITIES_VERSION, 0), bytes(24))


def guard(check_write: Callable[[str], None]) -> Callable[[str], bool]:
    """Makes `SharedMemory` call `check_write` with the path of a segment that was there before the trial.

    Returns a test of whether Python code may write to a resolved path, as one of the trial's own in /dev/shm.
    """
    users = frozenset(_entries())

    def checked(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(name: str, *args: Any, **options: Any) -> Any:
            # Attaching opens a segment for writing, and Python removes what was attached when the process ends.
            only_creates = args and args[0] & os.O_EXCL
            if name.lstrip("/") in users and not only_creates:
                check_write(os.path.join(FOLDER, name.lstrip("/")))
            return function(name, *args, **options)

        return call

    with contextlib.suppress(ImportError):
        import _posixshmem

        for name in ("shm_open", "shm_unlink"):
            setattr(_posixshmem, name, checked(getattr(_posixshmem, name)))

    def is_own(path: str) -> bool:
        entry = path.removeprefix(FOLDER + os.sep).partition(os.sep)[0]
        # In the real folder, any other file would outlast the trial, and the next one would take it for the user's.
        return bool(entry) and entry not in users and (_is_private or entry.startswith(HEAP_PREFIX))

    return is_own


def _enter_mount_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        _system_call("unshare", CLONE_NEWNS)
    except PermissionError:
        # In a user namespace, root could no longer read other users' files.
        if user == 0 or _is_restricted():
            raise
        _system_call("unshare", CLONE_NEWNS | CLONE_NEWUSER)
        for name, text in {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    _mount("none", "/", MS_REC | MS_SLAVE)  # nothing that is mounted from here on reaches other processes


def _is_restricted() -> bool:
    with contextlib.suppress(OSError), open(RESTRICTED) as file:
        return file.read().strip() == "1"
    return False


def _replace_folder(writable: list[str]) -> None:
    locked, cwd = os.statvfs(FOLDER).f_flag & LOCKED_FLAGS, os.getcwd()
    real = os.open(FOLDER, os.O_RDONLY)
    hidden = f"/proc/self/fd/{real}"
    try:
        _mount("tmpfs", FOLDER, locked, b"tmpfs")
        for name in os.listdir(real):
            source, target = os.path.join(hidden, name), os.path.join(FOLDER, name)
            with contextlib.suppress(OSError):  # other programs' entries come and go
                _show_read_only(source, target, locked)
        for path in writable:
            _mount(os.path.join(hidden, os.path.relpath(path, FOLDER)), path, MS_BIND)
    finally:
        os.close(real)
    os.chdir(cwd)  # it may be in the folder that is now hidden


def _show_read_only(source: str, target: str, locked: int) -> None:
    mode = os.lstat(source).st_mode
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
        return
    if stat.S_ISDIR(mode):
        os.mkdir(target)
    else:
        os.mknod(target)
    _mount(source, target, MS_BIND)
    _mount("none", target, MS_BIND | MS_REMOUNT | MS_RDONLY | locked)


def _remove_leftovers() -> None:
    """The forks of a server share its folder. What is mounted there is the user's, and the rest an earlier trial's."""
    for name in _entries():
        path = os.path.join(FOLDER, name)
        if os.path.islink(path) or os.stat(path).st_dev != os.stat(FOLDER).st_dev:
            continue
        if os.path.isdir(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            os.unlink(path)


def _entries() -> list[str]:
    with contextlib.suppress(OSError):
        return os.listdir(FOLDER)
    return []


def _is_under(path: str, folder: str) -> bool:
    return os.path.commonpath([path, folder]) == folder


def _mount(source: str, target: str, flags: int, kind: bytes | None = None) -> None:
    _system_call("mount", os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None)


def _system_call(name: str, *args: Any) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*args):
        raise OSError(ctypes.get_errno(), f"{name} failed")
