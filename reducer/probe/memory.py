"""How much memory a trial took, and who holds on to it."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import resource
import sys
from typing import Any


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def device_statistics(device: Any) -> dict[str, int] | None:
    """Of the fullest device of its kind. None where devices share the process's memory, or keep no count."""
    if device is None or device.platform == "cpu":
        return None
    found = [statistics for other in device.client.local_devices() if (statistics := other.memory_stats())]
    return {name: max(each[name] for each in found) for name in ("bytes_in_use", "peak_bytes_in_use") if found} or None


def held_by_caches(device: Any) -> int:
    """The bytes that come free when jax forgets what it has compiled."""
    import jax

    before = in_use(device)
    jax.clear_caches()
    return max(0, before - in_use(device))


def in_arrays() -> int:
    """Once those that are still being computed are there."""
    arrays = sys.modules["jax"].live_arrays() if "jax" in sys.modules else []
    return sum(array.block_until_ready().nbytes for array in arrays)


def in_use(device: Any) -> int:
    gc.collect()
    arrays = in_arrays()
    if statistics := device_statistics(device):
        return statistics["bytes_in_use"]
    if device is not None and device.platform != "cpu":
        return arrays
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return arrays
