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
    def closing(self) -> Iterator[None]:
        """Lets a stage use the reserve."""
        was_closing, self._closing = self._closing, True
        try:
            yield
        finally:
            self._closing = was_closing
