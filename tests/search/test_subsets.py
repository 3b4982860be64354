import itertools

import pytest

from reducer.search.subsets import Subsets


def reduced(count, is_slow, **hints):
    """The hunks that are left, and how many sets were run."""
    seen = set()

    def counted(kept, surely=False):
        seen.add(kept)
        return is_slow(kept)

    subsets = Subsets(range(count), counted, **hints)
    subsets.reduce()
    return subsets.kept, len(seen)


def test_any_two_of_twelve_are_found_beside_one_that_needs_another_to_run():
    """Bisecting 30 commits takes 7 runs, which leaves 23 of 30."""
    for first, second in itertools.combinations(range(12), 2):
        for broken, needed in itertools.permutations(sorted({0, 4, 7, 11} - {first, second}), 2):

            def is_slow(kept, guilty=(first, second), broken=broken, needed=needed):
                return None if broken in kept and needed not in kept else kept.issuperset(guilty)

            kept, runs = reduced(12, is_slow)
            assert kept == [first, second] and runs <= 23


@pytest.mark.parametrize("guilty", range(6))
def test_harmless_hunks_that_run_only_together_go_together(guilty):
    pair = {(guilty + 1) % 6, (guilty + 4) % 6}
    assert reduced(6, lambda kept: None if len(kept & pair) == 1 else guilty in kept)[0] == [guilty]


def test_one_hunk_in_a_thousand_takes_few_runs_and_fewer_if_most_are_idle():
    kept, runs = reduced(1000, lambda kept: 617 in kept)
    assert kept == [617] and runs < 30
    kept, runs = reduced(1000, lambda kept: 617 in kept, idle=set(range(1000)) - {3, 617})
    assert kept == [617] and runs <= 4


def test_a_wrong_hint_costs_only_runs():
    assert reduced(8, lambda kept: 2 in kept, idle={1, 2, 3}, tied=[frozenset({2, 5, 6})])[0] == [2]


def test_a_set_that_was_slow_by_luck_is_undone():
    lucky = []

    def is_slow(kept, surely=False):
        if 5 not in kept and not lucky:
            lucky.append(kept)
        return 5 in kept or not surely and kept in lucky

    subsets = Subsets(range(10), is_slow)
    subsets.reduce()
    assert lucky and subsets.kept == [5]
