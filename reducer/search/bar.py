"""What a candidate must show. docs/oracles.md has the rule in words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from oracles.reading import Reading, Shares
from reducer.program.place import Place
from reducer.search.fit import fit


@dataclass(frozen=True)
class Scale:
    """The search works at a small value of the knob, and projects each cost to the most work that is allowed."""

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
    give: float = 1.0
    """By how much the goal may still be lowered, for a step that misses it when it is measured again."""

    def work(self, reading: Reading, value: float) -> float:
        return max(1.0, reading.work) if self.counted else value

    def within_reach(self, lower_work: float, work: float) -> "Scale":
        """For a program with this work at the two sizes: its limit is no more than the knob can give it."""
        if math.isinf(self.ceiling) or lower_work >= work:
            return self
        reach = fit({self.lower: lower_work, self.value: work}).cost_at(self.ceiling)
        return replace(self, limit=min(self.limit, reach))

    def projected(self, cost: float, work: float) -> float:
        bend = max(work, min(self.limit, self.measured))
        return cost * (bend / work) ** self.exponent * self.limit / bend


@dataclass(frozen=True)
class Bar:
    scale: Scale | None = None
    """Without one, the oracle itself must hold."""
    place: Place | None = None
    source: str = ""
    """Of the program that `place` is in."""
    module: str = ""
    lower_module: str = ""
    """Those of its culprit at the two sizes, if they alone decide its cost."""
    seconds: float = math.inf
    """That a trial may take."""
    finishes: bool = False
    """The program is known to end."""
    spare: float = 1.0
    """What is kept in hand, so that noise does not refuse the edits after this one."""
    watched: bool = True
    """Its first trial gathers the evidence for the next edits."""
    sheds_overhead: bool = False
    """The steps after it will cut what does not follow the knob."""
    least: float = 0.0
    """A cost that must stay, beyond what the rule asks."""
    breakdowns: Mapping[str, Shares] = field(default_factory=dict)
    """Of the part of the trace that was taken for the whole. Its hot spots stay, as the program's do."""
    marks: Mapping[str, Any] = field(default_factory=dict)
    """Of the step's reading."""
    by_one_edit: bool = False
    """The candidate is made by a single one."""
    doubtful_below: float = 0.0
    """A margin. A candidate that has lost so much of the step's may owe the rest to luck."""
    most: float = math.inf
    """Less code that costs more than this, at the same size, has found a slowdown of its own."""
