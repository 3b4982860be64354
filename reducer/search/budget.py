"""The time that is left."""

import contextlib
import math
from collections.abc import Callable, Iterator

from reducer import deadline

# The seconds that an analysis may run over. A quick one is never cut off, and loses no trial that was paid for.
OVERTIME = 1.0


class Budget:
    def __init__(self, now: Callable[[], float], end: float = math.inf) -> None:
        self.now, self.end = now, end
        self.reserve = 0.0
        """Kept back for making a repro of the best candidate."""
        self._closing = False

    @property
    def left(self) -> float:
        return self._left_until(self.end)

    def _left_until(self, end: float) -> float:
        return end - self.now() - (0.0 if self._closing else self.reserve)

    @property
    def spent(self) -> bool:
        return self.left <= 0

    def share(self, share: float) -> contextlib.AbstractContextManager[None]:
        """Lets a stage have this much of what is left."""
        return self.limit(share * max(0.0, self.left))

    @contextlib.contextmanager
    def limit(self, seconds: float) -> Iterator[None]:
        end = self.end
        if seconds < self.left:
            self.end = self.now() + seconds + (0.0 if self._closing else self.reserve)
        try:
            yield
        finally:
            self.end = end

    @contextlib.contextmanager
    def bounding_analysis(self) -> Iterator[None]:
        """The block is left where it stands if its analysis outlasts the budget. A share in it bounds only trials."""
        end = self.end
        with contextlib.suppress(deadline.OutOfTime), deadline.within(lambda: self._left_until(end) + OVERTIME):
            yield

    @contextlib.contextmanager
    def closing(self) -> Iterator[None]:
        """Lets a stage use the reserve."""
        was_closing, self._closing = self._closing, True
        try:
            yield
        finally:
            self._closing = was_closing
