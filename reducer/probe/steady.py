"""Makes two runs of a program read the same clock and draw the same chance.

Timings, dates and unseeded numbers then come out alike, so nothing has to be left out when the runs are compared.
"""

from __future__ import annotations

import ctypes
import datetime
import gc
import os
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

# Seconds from one reading to the next. A loop that runs for a given time must still end soon.
TICK, SKEWED_TICK = 1 / 64, 1 / 37
# Changes every part of a date.
SKEW = 400 * 86_400 + 3_727
COUNTERS = ("time", "perf_counter", "monotonic", "process_time", "thread_time")
# They wait for the real clock, or measure by it.
KEEP_REAL_TIME = frozenset(
    "threading queue selectors socket ssl subprocess asyncio multiprocessing concurrent sched jax jaxlib".split()
) | {__name__.partition(".")[0]}


class SteadyClock:
    """It moves only when it is read, or slept on. Each package and thread has its own, so none disturbs another."""

    def __init__(self, start: float, skewed: bool) -> None:
        self._start, self._tick = (start + SKEW, SKEWED_TICK) if skewed else (start, TICK)
        self._elapsed: Counter[tuple[str, str]] = Counter()
        self._slept: Counter[str] = Counter()

    @property
    def was_read(self) -> bool:
        return bool(self._elapsed)

    def install(self) -> None:
        for name in COUNTERS:
            self._replace(name, lambda real, now: now)
            self._replace(f"{name}_ns", lambda real, now: round(now * 1e9))
        for name in ("localtime", "gmtime", "ctime"):
            self._replace(name, lambda real, now: real(now))
        localtime, sleep = time.localtime, time.sleep
        self._replace("asctime", lambda real, now: real(localtime(now)))
        self._replace("strftime", lambda real, now, form: real(form, localtime(now)), arguments=1)

        def sleeping(seconds: float) -> None:
            sleep(seconds)
            if _package_of(sys._getframe(1)) not in KEEP_REAL_TIME:
                self._slept[threading.current_thread().name] += seconds  # type: ignore[assignment]

        time.sleep = _Builtin(sleeping)
        # A subclass in its place would break `isinstance` and pickles, so the built-in type itself is changed.
        members = gc.get_referents(vars(datetime.datetime))[0]
        members["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(time.time(), tz))
        members["utcnow"] = classmethod(lambda cls: cls.now(datetime.timezone.utc).replace(tzinfo=None))
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(datetime.datetime))

    def _replace(self, name: str, steady: Callable[..., Any], arguments: int = 0) -> None:
        """With more than so many arguments, the function is given its time and reads no clock."""
        real = getattr(time, name)

        def read(*args: Any) -> Any:
            package = _package_of(sys._getframe(1))
            if package in KEEP_REAL_TIME or any(arg is not None for arg in args[arguments:]):
                return real(*args)
            thread = threading.current_thread().name
            self._elapsed[package, thread] += 1
            now = self._start + self._elapsed[package, thread] * self._tick + self._slept[thread]
            return steady(real, now, *args[:arguments])

        setattr(time, name, _Builtin(read))


class _Builtin(staticmethod):
    """Like the function that it replaces, it takes no `self` when a class keeps it, as `logging.Formatter` does."""


def _package_of(frame: Any) -> str:
    while frame.f_back and frame.f_globals is globals():
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def seed_chance(seed: int) -> None:
    """Whatever asks the system for entropy gets it from `seed`. A child process still gets its own."""
    source, pid, urandom, seed_of = random.Random(seed), os.getpid(), os.urandom, random.Random.seed

    def steady_bytes(count: int) -> bytes:
        return source.randbytes(count) if os.getpid() == pid else urandom(count)

    def steady_seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        seed_of(self, steady_bytes(16) if a is None else a, version)

    os.urandom = random._urandom = steady_bytes  # type: ignore[attr-defined]
    random.Random.seed = steady_seed  # type: ignore[method-assign]
    random.seed = random._inst.seed
    random.seed()
