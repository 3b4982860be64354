"""Each part of a patch must still be needed once the others are there."""

from types import SimpleNamespace

import pytest
from helpers import measurement

from oracles import Sides
from oracles.parse import parse
from reducer.workflows.mending import Mender


class ByRule(Mender):
    """Each remedy helps, and the program is cured once it has the needed ones."""

    def __init__(self, needed):
        self.needed, self.written, self.texts, self.taken, self.refused = needed, (), (), [], []
        self.runs = SimpleNamespace(sides=lambda texts: True, shrinking=True)

    def _patches(self):
        return ((part, None) for part in "abc" if part not in self.texts)

    def _try(self, part, patch):
        self.texts += (part,)
        self.taken.append(part)
        return True

    def _deciding_run(self):
        return None

    def _is_cured(self, sides):
        return set(self.needed) <= set(self.texts)


@pytest.mark.parametrize("needed", ["a", "b", "c", "ac", "bc", "abc"])
def test_only_the_parts_that_the_cure_needs_are_offered(needed):
    mender = ByRule(needed)
    assert mender.mend() and "".join(mender.texts) == "".join(mender.taken) == needed


@pytest.mark.parametrize(
    "seconds, is_cured",
    [
        ([1.0], True),
        ([9.0], False),
        ([2.5, 2.6], True),
        ([2.5, 3.3, 2.4], True),
        ([2.9, 3.3, 3.2], False),
        ([4.0, 2.9, 2.9], True),
        ([2.5, None, 2.5], False),
    ],
)
def test_near_the_threshold_two_runs_of_three_decide(seconds, is_cured):
    mender = ByRule("")
    mender.oracle = parse("run_time>3")
    mender.runs.sides = lambda texts, number=0: seconds[number] and Sides(measurement(run_time=seconds[number]))
    assert Mender._is_cured(mender, Mender._deciding_run(mender)) == is_cured
