"""What this machine has to give to trials: its free memory, and its GPU's driver."""

import contextlib
import functools
import math
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

ROOT = Path("/")
NVIDIA_VERSION = "sys/module/nvidia/version"
# For each version of cgroups: its mount, the files with its limit and its use, and the part of that which it can drop.
CGROUPS_2 = ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file")
CGROUPS_1 = ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
START_CUDA = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"


def free_memory(root: Path = ROOT) -> float:
    """psutil knows only the whole machine's, and not the limit of a container or a batch job."""
    return min([psutil.virtual_memory().available, *_room_in_cgroups(root)])


def _room_in_cgroups(root: Path) -> Iterator[float]:
    """In this process's own, and in each one above it. A container may see only its own, at the top."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            mount, *files = CGROUPS_1 if controllers else CGROUPS_2
            own = Path(path.lstrip("/"))
            yield from (_room(root / mount / group, *files) for group in (own, *own.parents))


def _room(group: Path, limit_file: str, use_file: str, droppable: str) -> float:
    limit, use = _text(group / limit_file), _text(group / use_file)
    if not (limit.isdecimal() and use.isdecimal()):
        return math.inf
    statistics = dict(map(str.split, _text(group / "memory.stat").splitlines()))
    return max(0, int(limit) - int(use) + int(statistics.get(droppable, 0)))


def nvidia_driver(root: Path = ROOT) -> str:
    """Its version. Empty if it is not loaded."""
    return _text(root / NVIDIA_VERSION)


@functools.cache
def make_the_gpus_files(root: Path = ROOT) -> None:
    """CUDA makes them at its first start since boot, through a setuid helper, which the sandbox would disarm."""
    if nvidia_driver(root) and not (root / "dev/nvidia-uvm").exists():
        subprocess.run([sys.executable, "-c", START_CUDA], stdin=subprocess.DEVNULL, capture_output=True)


def _text(file: Path) -> str:
    with contextlib.suppress(OSError):
        return file.read_text().strip()
    return ""
