"""Runs a computation again with the clock stopped, to learn what the program's own run on an accelerator must not show.

That run cannot be profiled, since XLA gives up CUDA graphs while a profiler is open. And if it is the first, it also
loads the kernels, which in a small candidate could pass for the cost.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence
from typing import Any

# Beside a run of more seconds than this, loading its kernels does not matter.
SHORT_ENOUGH = 1.0
# XLA builds a CUDA graph in the first or the second run, so the third is warm.
RUNS_TO_WARM_UP = 2


def is_harmless(executor: Any, args: Sequence[Any]) -> bool:
    """After a run: it used up no argument, and did nothing but give its results."""
    has_effects = executor.has_host_callbacks or executor.ordered_effects or executor.has_unordered_effects
    was_donated = any(arg.is_deleted() for arg in args if hasattr(arg, "is_deleted"))
    return not (has_effects or was_donated or getattr(executor, "mut", None))


def seconds_of(run: Callable[[], Any]) -> float:
    """Endless if it fails, as when the device has no room for a second set of results."""
    import jax

    start = time.perf_counter()
    with contextlib.suppress(RuntimeError, ValueError):
        jax.block_until_ready(run())
        return time.perf_counter() - start
    return float("inf")


def warm_seconds(run: Callable[[], Any], first: float) -> float:
    return min(first, *(seconds_of(run) for _ in range(RUNS_TO_WARM_UP))) if first < SHORT_ENOUGH else first
