"""The time that is left."""

import contextlib
import math
from collections.abc import Callable, Iterator


class Budget:
    def __init__(self, now: Callable[[], float], end: float = math.inf) -> None:
        self.now, self.end = now, end
        self.reserve = 0.0
        """Kept back for making a repro of the best candidate."""
        self._closing = False

    @property
    def left(self) -> float:
        return self.end - self.now() - (0.0 if self._closing else self.reserve)

    @property
    def spent(self) -> bool:
        return self.left <= 0

    @contextlib.contextmanager
    def share(self, share: float) -> Iterator[None]:
        """Lets a stage have this much of what is left."""
        end = self.end
        if math.isfinite(end):
            self.end -= (1 - share) * max(0.0, self.left)
        try:
            yield
        finally:
            self.end = end

    @contextlib.contextmanager
    def closing(self) -> Iterator[None]:
        """Lets a stage use the reserve."""
        was_closing, self._closing = self._closing, True
        try:
            yield
        finally:
            self._closing = was_closing
