"""How much of a trial's time went to waiting for cores that other processes had. Linux alone tells."""

from __future__ import annotations

import contextlib
import glob
import os
from typing import NamedTuple


class Crowding(NamedTuple):
    share: float = 0.0
    """Of the time in which the program wanted a core, the part in which another process had it."""
    cores: int = 1

    def lost(self, seconds: float, cpu_seconds: float) -> float:
        """Of a stretch of time in which the program used that much CPU time.

        Only work waits for a core. Sleeping, or awaiting a device, takes as long on a quiet machine.
        """
        if not self.share:
            return 0.0
        wanted_a_core = min(seconds, cpu_seconds / (1 - self.share))
        return max(0.0, min(self.share * wanted_a_core, seconds - cpu_seconds / self.cores))


class Load:
    def __init__(self) -> None:
        self._busy, self._own, self._queue = _busy_seconds(), _own_seconds(), _run_queue_seconds()

    def crowding(self) -> Crowding:
        """Since it was made."""
        running, waiting = (now - before for now, before in zip(_run_queue_seconds(), self._queue, strict=True))
        busy = _busy_seconds() - self._busy
        if running <= 0 or waiting <= 0 or busy <= 0:
            return Crowding()
        # A program's threads also wait for each other, as they would on a quiet machine.
        of_others = max(0.0, 1 - (_own_seconds() - self._own) / busy)
        return Crowding(min(waiting / (running + waiting), of_others), len(_cores()))


def _own_seconds() -> float:
    return sum(os.times()[:4])


def _cores() -> set[int]:
    """Those that this process may use, if the system tells."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}


def _busy_seconds() -> float:
    names = {f"cpu{number}" for number in _cores()}
    try:
        with open("/proc/stat") as file:
            rows = [row for row in map(str.split, file) if row[0] in names]
    except OSError:
        return 0.0
    return sum(int(ticks) for row in rows for ticks in row[1:4]) / os.sysconf("SC_CLK_TCK")


def _run_queue_seconds() -> tuple[float, float]:
    """Running and waiting, summed over the threads."""
    running = waiting = 0
    for path in glob.glob("/proc/self/task/*/schedstat"):
        with contextlib.suppress(OSError, ValueError), open(path) as file:
            ran, waited, _ = map(int, file.read().split())
            running, waiting = running + ran, waiting + waited
    return running / 1e9, waiting / 1e9
