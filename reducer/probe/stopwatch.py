"""Times one run of a computation, without the Python that jax goes through only because the run is watched."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

from .recorder import Clock

# Seeing a call costs some 100 us, which would bend the time of one that is quicker than this.
QUICK_RUN = 5e-4


class Stopwatch(threading.local):
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._launched = self._returned = 0.0

    def attach(self, executable_type: Any) -> None:
        """Notes when XLA is given a run, and when it returns. The work may go on after that."""
        launch = executable_type.execute_sharded

        def timed_launch(*args: Any, **kwargs: Any) -> Any:
            launched = self._clock.now()
            results = launch(*args, **kwargs)
            self._launched, self._returned = launched, self._clock.now()
            return results

        executable_type.execute_sharded = timed_launch

    def wait_for(self, arrays: Sequence[Any], called: float, args: Sequence[Any]) -> float:
        """Returns the seconds of the run that gives these arrays, for which jax was called at that time."""
        pending = [array for array in arrays if hasattr(array, "block_until_ready")]  # a token has none
        waiting_since = self._clock.now()
        for array in pending:
            array.block_until_ready()
        ready = self._clock.now()
        if ready - called < QUICK_RUN:
            return self._returned - self._launched + ready - waiting_since
        copies_to_the_device = any(type(arg).__name__ == "ndarray" for arg in args)
        return ready - (called if copies_to_the_device else max(called, self._launched))
