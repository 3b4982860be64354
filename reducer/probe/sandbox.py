"""Two independent fences around a trial: Landlock in the kernel, and an audit hook in Python.

They guard against accidents of editing, not against a hostile program. docs/safety.md says what each stops.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import glob
import os
import re
import shutil
import struct
import sys
from collections.abc import Callable, Sequence
from os.path import realpath  # the program gets another
from typing import Any, NamedTuple

from . import overlay, shared_memory

DEVICES = ("null", "zero", "full", "nvidia*", "dri", "kfd", "dxg", "accel*", "vfio")
# A TPU is /dev/accel0. The folder /dev/accel has other accelerators, such as a laptop's.
GPU, TPU = re.compile(r"/(nvidia\d+|kfd|dxg)$"), re.compile(r"/(accel\d+|vfio/\d+)$")
# libtpu opens this whatever TMPDIR is.
TPU_LOCK = "/tmp/libtpu_lockfile"
CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PR_SET_NO_NEW_PRIVS = 38
WRITE_FILE, REFER, TRUNCATE = 1 << 1, 1 << 13, 1 << 14
MAKE_AND_REMOVE = sum(1 << bit for bit in range(4, 13))
BIND_AND_CONNECT_TCP, SCOPE_SIGNAL = 0b11, 0b10

WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# Event: (position of a path, position of its dir_fd, whether the call follows a final symbolic link).
PATH_EVENTS: dict[str, list[tuple[int, int | None, bool]]] = {
    "os.remove": [(0, 1, False)],
    "os.rmdir": [(0, 1, False)],
    "os.mkdir": [(0, 2, False)],
    "os.rename": [(0, 2, False), (1, 3, False)],
    "os.link": [(0, 2, True), (1, 3, False)],
    "os.symlink": [(1, 2, False)],
    "os.truncate": [(0, None, True)],
    "os.chmod": [(0, 2, True)],
    "os.chown": [(0, 3, True)],
    "os.utime": [(0, 3, True)],
    "os.setxattr": [(0, None, True)],
    "os.removexattr": [(0, None, True)],
    "shutil.rmtree": [(0, None, True)],
}
ADDRESS_EVENTS = {"socket.connect", "socket.bind", "socket.sendto", "socket.sendmsg"}
LOOKUP_EVENTS = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"}


class Host(NamedTuple):
    devices: tuple[str, ...]
    """The paths of those that a program may need to write to."""
    landlock: int
    """The version of its ABI; 0 where there is none."""

    @classmethod
    def found(cls, dev: str = "/dev", landlock: int | None = None) -> Host:
        patterns = (*DEVICES, "vfio/[0-9]*")
        devices = sorted(path for pattern in patterns for path in glob.glob(os.path.join(dev, pattern)))
        return cls(tuple(devices), landlock_version() if landlock is None else landlock)

    def has(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self.devices))


class Rules(NamedTuple):
    writable: tuple[str, ...]
    existing_files: tuple[str, ...]
    """Native code may write to the files that are under these, and make none."""
    native_tcp: bool
    moves_by_copying: bool


def rules_for(host: Host, writable: Sequence[str], network: bool) -> Rules:
    has_gpu, has_tpu = host.has(GPU), host.has(TPU)
    return Rules(
        writable=(*writable, *host.devices, *[TPU_LOCK] * has_tpu),
        # CUDA names its threads through /proc/PID/task/*/comm, in each process that the trial starts.
        existing_files=("/proc",) * has_gpu,
        # NCCL and libtpu listen on TCP, even within one process.
        native_tcp=network or has_gpu or has_tpu,
        # The first Landlock refuses every rename across folders.
        moves_by_copying=host.landlock == 1,
    )


def landlock_version() -> int:
    """0 where there is no Landlock."""
    return max(0, ctypes.CDLL(None).syscall(CREATE_RULESET, None, 0, 1)) if sys.platform == "linux" else 0


def landlock(writable: Sequence[str], network: bool) -> None:
    """Binds this thread and all that it starts."""
    shared_memory.make_private(writable)
    host = Host.found()
    version, rules = host.landlock, rules_for(host, writable, network)
    if not version:
        return
    if TPU_LOCK in rules.writable:
        with contextlib.suppress(OSError), open(TPU_LOCK, "a"):
            pass  # a rule needs a file to name
    if rules.moves_by_copying:
        os.rename, os.replace = or_by_copying(os.rename), or_by_copying(os.replace)
    libc = ctypes.CDLL(None, use_errno=True)
    on_files = WRITE_FILE | (TRUNCATE if version >= 3 else 0)
    on_folders = on_files | MAKE_AND_REMOVE | (REFER if version >= 2 else 0)
    on_network = BIND_AND_CONNECT_TCP if version >= 4 and not rules.native_tcp else 0
    handled = struct.pack("QQQ", on_folders, on_network, SCOPE_SIGNAL if version >= 6 else 0)
    ruleset = libc.syscall(CREATE_RULESET, handled, len(handled), 0)
    rights = {shared_memory.FOLDER: on_folders} | dict.fromkeys(rules.existing_files, on_files)
    rights |= {path: on_folders if os.path.isdir(path) else on_files for path in rules.writable}
    for path in filter(os.path.exists, rights):
        target = os.open(path, getattr(os, "O_PATH", 0))
        libc.syscall(ADD_RULE, ruleset, 1, struct.pack("=Qi", rights[path], target), 0)
        os.close(target)
    if ruleset < 0 or libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or libc.syscall(RESTRICT_SELF, ruleset, 0):
        raise OSError(ctypes.get_errno(), "could not enter the Landlock sandbox")
    os.close(ruleset)


def or_by_copying(move: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(move)
    def moved(src: Any, dst: Any, **folders: Any) -> None:
        try:
            move(src, dst, **folders)
        except OSError as error:
            if error.errno != errno.EXDEV or folders:
                raise
            if os.path.isdir(src):
                shutil.copytree(src, dst, symlinks=True, dirs_exist_ok=True)
                shutil.rmtree(src)
            else:
                shutil.copy2(src, dst)
                os.remove(src)

    return moved


def _resolved(path: str, follow: bool) -> str:
    """With a separator at its end."""
    folder, name = os.path.split(path)
    plain_name = not follow and name not in ("", ".", "..")
    return (os.path.join(realpath(folder), name) if plain_name else realpath(path)) + os.sep


def audit(writable: Sequence[str], network: bool, on_read: Callable[[str], None], scratch: str = "") -> list[str]:
    """Binds Python code in this process and its forks. Links under `scratch` are copied when they are written to.

    Returns a list that fills with what it refuses, since the program may catch the error and fail later.
    """
    allowed = rules_for(Host.found(), writable, network).writable
    roots = tuple(realpath(root).rstrip(os.sep) + os.sep for root in allowed)
    session, refused = os.getsid(0), list[str]()

    def refuse(what: str) -> None:
        refused[:] = [*refused[-4:], f"reduce kept a trial from {what}"]
        raise PermissionError(refused[-1])

    def check_allowed(real: str) -> None:
        if not real.startswith(roots) and not is_own_shared_memory(real):
            refuse(f"writing to {real[:-1]}; lift that with --allow-write PATH")

    is_own_shared_memory = shared_memory.guard(lambda path: check_allowed(path + os.sep))

    def check_write(path: Any, dir_fd: int | None = None, follow: bool = True, truncates: bool = False) -> None:
        if isinstance(path, int):
            return
        path = os.fsdecode(path)
        if path in ("/dev/stdout", "/dev/stderr"):
            return
        if dir_fd is not None and dir_fd >= 0:
            path = os.path.join(f"/proc/self/fd/{dir_fd}" if sys.platform == "linux" else "", path)
        if scratch and not _resolved(path, follow).startswith(roots):
            overlay.make_own(path, scratch, last_too=follow, keep_content=not truncates)
        check_allowed(_resolved(path, follow))

    def hook(event: str, args: tuple[Any, ...]) -> None:
        if event == "open":
            if args[2] & WRITE_FLAGS:
                check_write(args[0], truncates=bool(args[2] & os.O_TRUNC))
            elif not isinstance(args[0], int):
                on_read(os.fsdecode(args[0]))
        elif event == "sqlite3.connect" and scratch:  # it writes from native code
            overlay.make_own(os.fsdecode(args[0]), scratch, last_too=True, keep_content=True)
        elif event in PATH_EVENTS:
            if event == "os.mkdir" and os.path.isdir(args[0]):
                return  # changes nothing, and `exist_ok` expects the usual error
            for position, dir_fd, follow in PATH_EVENTS[event]:
                check_write(args[position], None if dir_fd is None else args[dir_fd], follow)
        elif event in ("os.kill", "os.killpg"):
            if args[1] and args[0] and (args[0] < 0 or os.getsid(args[0]) != session):
                refuse("signalling a process that it did not start")
        elif not network and (event in LOOKUP_EVENTS or event in ADDRESS_EVENTS and not is_own_socket(args[1])):
            refuse("using the network; lift that with --allow-network")

    def is_own_socket(address: Any) -> bool:
        """Data loaders talk to their workers over Unix sockets."""
        if not isinstance(address, (str, bytes)):
            return address is None
        name = os.fsdecode(address)
        return name.startswith("\0") or realpath(name).startswith(roots)

    sys.addaudithook(hook)
    return refused
