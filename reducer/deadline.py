"""When work must end. Code that may take long asks here, so that no deadline has to be handed down to it.

The few steps that every analysis is made of (parsing, walking a tree, making an edit) call `check`, so a new pass
needs nothing. Trials and installs take their time limit from `seconds_left`.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_seconds_left: ContextVar[Callable[[], float]] = ContextVar("seconds_left", default=lambda: math.inf)


class OutOfTime(Exception):
    """Whoever set the deadline catches it, and goes on with what it had."""


@contextlib.contextmanager
def within(seconds_left: Callable[[], float]) -> Iterator[None]:
    """Holds for this thread, in place of any outer deadline."""
    token = _seconds_left.set(seconds_left)
    try:
        yield
    finally:
        _seconds_left.reset(token)


def lifted() -> contextlib.AbstractContextManager[None]:
    """For work that must be finished, or that sets deadlines of its own."""
    return within(lambda: math.inf)


def seconds_left() -> float:
    """Infinite if there is no deadline."""
    return _seconds_left.get()()


def check(needed: float = 0.0) -> None:
    """Work that cannot be interrupted gives the seconds that it needs, and is not begun if they are not left."""
    if seconds_left() < needed:
        raise OutOfTime
