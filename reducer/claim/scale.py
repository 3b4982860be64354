"""The search works at a small value of the knob, and projects each cost to the most work that a repro may do."""

import math
from dataclasses import dataclass, replace

from oracles.reading import Reading
from reducer.claim.fit import fit


@dataclass(frozen=True)
class Scale:
    value: int
    lower: int
    """The second value at which each step is run, to tell the cost that follows the knob from overhead."""
    original: float
    """Its value in the user's program."""
    limit: float = math.inf
    """The most work that a repro may do."""
    goal: float = 0.0
    """The cost that it must have by then."""
    exponent: float = 1.0
    """Of cost against work."""
    measured: float = math.inf
    """The most work that the exponent is known to hold for. Beyond it, as beyond a cliff, growth counts as linear."""
    counted: bool = False
    """Work is the gauge's exact figure. Where there is none, it is the knob's value."""
    granule: int = 1
    """The knob's values must be multiples of this."""
    ceiling: float = math.inf
    """The program fails at a value above this, as a depth may run out of data to split."""

    def work(self, reading: Reading, value: float) -> float:
        return max(1.0, reading.work) if self.counted else value

    def within_reach(self, lower_work: float, work: float) -> "Scale":
        """For a program with this work at the two sizes: its limit is no more than the knob can give it."""
        if math.isinf(self.ceiling) or lower_work >= work:
            return self
        reach = fit({self.lower: lower_work, self.value: work}).cost_at(self.ceiling)
        return replace(self, limit=min(self.limit, reach))

    def projected(self, cost: float, work: float) -> float:
        """What a cost at this much work comes to at the limit."""
        if math.isinf(self.limit):
            return math.inf
        bend = max(work, min(self.limit, self.measured))
        return cost * (bend / work) ** self.exponent * self.limit / bend

    def floor(self, reading: Reading) -> float:
        """The least cost at this size that would reach the goal within the limit."""
        return self.goal / self.projected(1.0, self.work(reading, self.value))
