"""How much of a trial's time went to waiting for cores that other processes had. Linux alone tells."""

from __future__ import annotations

import contextlib
import glob
import os
import time


class Load:
    def __init__(self) -> None:
        self._started, self._busy, self._own = time.monotonic(), _busy_seconds(), _own_seconds()

    def share_lost(self) -> float:
        """Of the time since it was made."""
        running, waiting = _run_queue_seconds()
        busy = _busy_seconds() - self._busy
        if not running or busy <= 0:
            return 0.0
        # A program's threads also wait for each other, as they would on a quiet machine.
        of_others = max(0.0, 1 - (_own_seconds() - self._own) / busy)
        awake = min(1.0, (running + waiting) / (time.monotonic() - self._started))
        return awake * min(waiting / (running + waiting), of_others)


def _own_seconds() -> float:
    return sum(os.times()[:4])


def _busy_seconds() -> float:
    """Of the cores that this process may use."""
    try:
        cores = {f"cpu{number}" for number in os.sched_getaffinity(0)}
        with open("/proc/stat") as file:
            rows = [row for row in map(str.split, file) if row[0] in cores]
    except (OSError, AttributeError):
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
