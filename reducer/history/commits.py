"""Finds the first slow commit, also inside a branch that was merged."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from reducer.history.repository import Commit, Repository


class IsSlow(Protocol):
    def __call__(self, commit: Commit, surely: bool = False) -> bool | None:
        """None if it does not run. Asking `surely` may take more runs, which may change the answer for good."""


@dataclass(frozen=True)
class Stretch:
    """The slowdown lies after `good`, and no later than `bad`."""

    good: Commit
    between: tuple[Commit, ...]
    bad: Commit
    is_behind: bool = False
    """`bad` comes before `good`: nothing made it slow, but it lacks what made `good` fast."""


def first_slow(
    repository: Repository, good: Commit, bad: Commit, is_slow: IsSlow, on_narrowing: Callable[[Stretch], None]
) -> Stretch:
    """`good` is fast and `bad` is slow. All that is left between the two of the result does not run."""
    found = _along(repository, good, bad, is_slow, on_narrowing)
    for merged in map(repository.commit, found.bad.parents[1:] if not found.is_behind else ()):
        if is_slow(merged, surely=True):
            inside = first_slow(repository, found.good, merged, is_slow, lambda stretch: None)
            return found if inside.is_behind else inside
    return found


def _along(
    repository: Repository, good: Commit, bad: Commit, is_slow: IsSlow, on_narrowing: Callable[[Stretch], None]
) -> Stretch:
    own = repository.commits_after(good, bad)
    # Where the line to `bad` branches off from the history of `good`.
    fork = [repository.commit(parent) for parent in own[0].parents[:1] if parent != good.id] if own else [bad]
    line = [good, *fork, *own]
    while True:
        low, high, skipped = 0, len(line) - 1, set[int]()
        while True:
            found = Stretch(line[low], tuple(line[low + 1 : high]), line[high], is_behind=line[high] in fork)
            on_narrowing(found)
            if not (untried := [index for index in range(low + 1, high) if index not in skipped]):
                break
            middle = _farthest(untried, [low, high, *skipped])
            if (slow := is_slow(line[middle])) is None:
                skipped.add(middle)
            else:
                low, high = (low, middle) if slow else (middle, high)
        # One unlucky run would send the search to the wrong half. It then starts again with what it has learned.
        is_sure = found.bad == bad or is_slow(found.bad, surely=True)
        if is_sure and (found.good == good or is_slow(found.good, surely=True) is False):
            return found


def _farthest(untried: list[int], tried: list[int]) -> int:
    """The middle, unless that did not run: the neighbours of a broken commit are often broken too."""
    return max(untried, key=lambda index: min(abs(index - other) for other in tried))
