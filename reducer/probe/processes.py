"""Finds, weighs and kills the descendants of this process, without psutil, which the user may not have."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36


class Forks:
    """Tells whether a fork of this process did JAX work. Those that only load data have jax too, and do none."""

    def __init__(self) -> None:
        self._pid, self._shared = os.getpid(), mmap.mmap(-1, 1)

    def note_work(self) -> None:
        if os.getpid() != self._pid:
            self._shared[0] = 1

    @property
    def did_work(self) -> bool:
        return bool(self._shared[0])


def adopt_orphans() -> None:
    """Makes daemonised grandchildren ours, so that they can be found and killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def _table() -> Iterator[tuple[int, int, int]]:
    """Every process as (pid, parent, resident bytes)."""
    if sys.platform != "linux":
        with subprocess.Popen(["ps", "-Ao", "pid=,ppid=,rss="], stdout=subprocess.PIPE, text=True) as ps:
            rows = [tuple(map(int, line.split())) for line in ps.communicate()[0].splitlines()]
        yield from ((pid, parent, kilobytes * 1024) for pid, parent, kilobytes in rows if pid != ps.pid)
        return
    page = os.sysconf("SC_PAGE_SIZE")
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            yield int(name), int(fields[1]), int(fields[21]) * page


def descendants() -> dict[int, int]:
    """Resident bytes by pid."""
    table = list(_table())
    found: dict[int, int] = {}
    parents = {os.getpid()}
    while children := {pid: resident for pid, parent, resident in table if parent in parents}:
        found.update(children)
        parents = set(children)
    return found


def has_jax(pid: int) -> bool:
    """Where the system does not tell, any process may. A trial's forks do not count, since `Forks` knows better."""
    probe = os.fsencode(os.path.dirname(__file__))
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as command:
        return probe not in command.read() and b"jaxlib" in Path(f"/proc/{pid}/maps").read_bytes()
    return sys.platform != "linux"


def kill_descendants() -> None:
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        for pid in descendants():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(-1, 0)
