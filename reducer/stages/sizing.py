"""Which value of the knob gives a cost, from the runs so far."""

import math
from dataclasses import replace

from reducer.claim.fit import fit
from reducer.claim.judge import Ruling
from reducer.claim.runs import Run
from reducer.claim.scale import Scale
from reducer.program import knob

# How many times over one turn may lower a value: far enough to show, and not so far that only overhead is left.
# A value under this may be a depth, where twice as much can cost a thousand times as much.
DEEPEST_TURN = 16
# Two figures tell a slope only if one is this many times the other.
APART = 1.5
# A figure follows the knob if it grows at least with this power of it.
FOLLOWS = 0.5
# The cost at a step's size, over that at its second size.
LOWER = 4.0


def with_its_slope(scale: Scale, ruling: Ruling) -> Scale:
    """Edits change how a cost grows with the knob. Overhead hides some of that, so the exponent is only raised."""
    lower = ruling.middle.lower
    if not (lower and lower.reading.cost > 0 < ruling.run.reading.cost):
        return scale
    slope = fit({scale.lower: lower.reading.cost, scale.value: ruling.run.reading.cost}).exponent
    return replace(scale, exponent=max(scale.exponent, slope))


class Sizer:
    def __init__(self, scale: Scale) -> None:
        self.scale = scale
        self.works: dict[float, float] = {}
        self.costs: dict[int, float] = {}
        self.too_large = math.inf

    @classmethod
    def around(cls, scale: Scale, ruling: Ruling) -> "Sizer":
        sizer = cls(scale if scale.counted else with_its_slope(scale, ruling))
        sizer.add(ruling.run, ruling.cost or None)
        if ruling.middle.lower:
            sizer.add(ruling.middle.lower, 0.0)
        return sizer

    def add(self, run: Run, cost: float | None = None) -> None:
        """`cost` stands in for the run's own. With 0, only its work is taken."""
        value = knob.value_of(run.program)
        self.works[value] = self.scale.work(run.reading, value)
        if (cost := run.reading.cost if cost is None else cost) > 0:
            self.costs[value] = cost

    def forget_above(self, value: int) -> None:
        self.costs = {known: cost for known, cost in self.costs.items() if known <= value}

    @property
    def has_stalled(self) -> bool:
        """The work has ceased to follow the knob, as when a loop runs out of something else first."""
        top = {value: self.works[value] for value in sorted(self.works)[-2:]}
        return len(top) > 1 and max(top) > APART * min(top) and fit(top).exponent < FOLLOWS

    def value_for(self, cost: float) -> float:
        """From the nearest run. The scale's exponent serves until a second run, far enough from it, gives one."""
        nearest, *others = sorted(self.costs, key=lambda value: abs(math.log(self.costs[value] / cost)))
        exponent, ratio = self.scale.exponent, cost / self.costs[nearest]
        least_gap = math.log(APART) / exponent
        apart = [value for value in others if abs(math.log(self.works[value] / self.works[nearest])) > least_gap]
        if across := [value for value in others if (self.costs[value] > cost) == (ratio > 1)] or apart:
            points = {self.works[value]: self.costs[value] for value in (nearest, across[0])}
            exponent = max(1.0, fit(points).exponent) if len(points) > 1 else exponent
        value = self.value_with(min(self.scale.limit, self.works[nearest] * ratio ** (1 / exponent)))
        largest = max(self.works)
        safe = max(2 * largest, self.scale.original) if largest < DEEPEST_TURN else math.inf
        # Below this, most of the work would be the part that the knob does not move.
        line = fit(self.works)
        least = max(min(self.works) / DEEPEST_TURN, line.cost / line.slope - line.size if line.slope > 0 else 0)
        return max(min(least, largest), min(value, safe, (largest + self.too_large) / 2))

    def value_with(self, work: float) -> float:
        if not self.scale.counted:
            return work
        nearest = sorted(self.works, key=lambda value: abs(math.log(self.works[value] / work)))[:2]
        return fit({value: self.works[value] for value in nearest}).size_for(work)

    def on_grid(self, value: float, least: int = 1) -> int:
        """The nearest that the program can take, within the limit on its work; `least` granules or more."""
        granule, limit = self.scale.granule, self.scale.limit
        most = math.floor(self.value_with(limit) / granule) if math.isfinite(limit) else math.inf
        return granule * int(max(least, min(round(min(value, self.scale.ceiling) / granule), most)))

    def rounded_up(self, value: float) -> int:
        """The next number with two digits that count, or the last one within the limit."""
        unit = math.lcm(max(1, 10 ** (math.floor(math.log10(value)) - 1)), self.scale.granule)
        within = self.on_grid(math.ceil(value / unit) * unit)
        return within // unit * unit or within

    def below(self, value: int) -> int:
        """The second size for a value: one with about a quarter of its cost."""
        nearest = sorted(self.works, key=lambda known: abs(math.log(known / value)))[:2]
        work = max(1.0, fit({known: self.works[known] for known in nearest}).cost_at(value))
        wanted = max(value / DEEPEST_TURN, self.value_with(work / LOWER ** (1 / self.scale.exponent)))
        return min(value - self.scale.granule, self.on_grid(wanted))
