"""Searches in a row of versions, oldest first. One for which a test gives None cannot be tried, and is passed over."""

from collections.abc import Callable, Iterator

Test = Callable[[str], bool | None]


def narrow(versions: list[str], is_slow: Test) -> tuple[str, str]:
    """Two neighbours of which only the later is slow. The first version is fast, and the last slow."""
    while len(versions) > 2:
        middle = len(versions) // 2
        if (slow := is_slow(versions[middle])) is None:
            versions = versions[:middle] + versions[middle + 1 :]
        else:
            versions = versions[: middle + 1] if slow else versions[middle:]
    return versions[0], versions[1]


def rises(versions: list[str], is_slow: Test, is_a_rise: Callable[[str, str], bool]) -> Iterator[tuple[str, str]]:
    """Each shortest stretch over which the cost rises. It halves where `narrow` does, and so reuses its runs."""
    if not is_a_rise(versions[0], versions[-1]):
        return
    while len(versions) > 2 and is_slow(versions[middle := len(versions) // 2]) is None:
        versions = versions[:middle] + versions[middle + 1 :]
    halves = (versions[: middle + 1], versions[middle:]) if len(versions) > 2 else ()
    is_gradual = True
    for half in halves:
        for rise in rises(half, is_slow, is_a_rise):
            is_gradual = False
            yield rise
    if is_gradual:
        yield versions[0], versions[-1]


def look_back(versions: list[str], is_good: Test) -> str | None:
    """A good one: the last, or else the second last, the fourth last and so on, down to the first."""
    if not versions:
        return None
    positions = [*(len(versions) - 2**power for power in range((len(versions) - 1).bit_length())), 0]
    slow = len(versions)
    for position in positions:
        if good := is_good(versions[position]):
            return versions[position]
        slow = slow if good is None else position
    # The program may need a recent release, and a leap may have passed the good ones among those.
    broken = next((position for position in positions if position < slow), slow)
    while slow - broken > 1:
        middle = (slow + broken) // 2
        if good := is_good(versions[middle]):
            return versions[middle]
        broken, slow = (middle, slow) if good is None else (broken, middle)
    return None
