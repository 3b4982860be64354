"""Where the search's tests run side by side."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Protocol, TypeVar

T = TypeVar("T")


class Pool(Protocol):
    """It also tells the time, so that a simulation can stand in for both."""

    width: int

    def submit(self, task: Callable[[], T]) -> Future[T]: ...

    def next_done(self, futures: Collection[Future[T]]) -> Future[T]: ...

    def now(self) -> float: ...


class Threads:
    def __init__(self, width: int) -> None:
        self.width = width
        self._threads = ThreadPoolExecutor(width)

    def submit(self, task: Callable[[], T]) -> Future[T]:
        return self._threads.submit(task)

    def next_done(self, futures: Collection[Future[T]]) -> Future[T]:
        return next(iter(wait(futures, return_when=FIRST_COMPLETED).done))

    def now(self) -> float:
        return time.monotonic()


class InTurn:
    """Runs each test at once, on the caller's thread, so that its deadline and Ctrl-C reach the test."""

    width = 1

    def submit(self, task: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(task())
        return future

    def next_done(self, futures: Collection[Future[T]]) -> Future[T]:
        return next(iter(futures))

    def now(self) -> float:
        return time.monotonic()
