"""What a gauge reads off a measurement, and the one comparison that says whether two readings are the same bug."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from oracles.measurement import Computation

# A part with more than this share of a cost has most of it, and is its hot spot.
MOST = 0.5
# A hot spot must keep this much of its share.
KEPT_OF_A_HOT_SPOT = 0.5

AtPlace = Callable[[Computation], bool]
Shares = Mapping[str, float]


@dataclass(frozen=True)
class Stop:
    """When a trial may end before its program does, by the figure of the oracle's metric."""

    met: float | None = None
    grace: float | None = None
    """Seconds that it may go on once the figure has passed `met`, or the timed callables are measured."""
    enough: float | None = None
    """It ends at once at this figure, even in the middle of a compile."""
    culprit_only: bool = False
    """The figure is that of the costliest computation, or of the one named `culprit`."""
    culprit: str = ""
    culprit_line: int = 0
    rival_lines: tuple[int, ...] = ()
    """What is called from these is not the culprit, however much it costs."""
    rivals_cost: float = math.inf
    """It also ends once the others have cost this much, since the culprit is then over or gone."""
    executions: int = 0
    before_xla: bool = False
    """It ends once `culprit` is lowered, when its work is known and not yet paid for."""


@dataclass(frozen=True)
class Reading:
    cost: float = 0.0
    """The culprit's part of the metric."""
    culprit: Computation = Computation("")
    work: float = 0.0
    """An exact figure that the cost should follow; 0 if the gauge has none."""
    breakdowns: Mapping[str, Shares] = field(default_factory=dict)
    """Ways to divide the cost, each into named parts. One that could not be measured is left out."""
    module: str = ""
    """Equal for readings that must have the same cost; empty where that cannot be known."""
    marks: Mapping[str, Any] = field(default_factory=dict)
    """What the gauge compares with the step before, as JSON."""
    rivals: Sequence[Computation] | None = None
    """What might be taken for the culprit, if that is not the run's other computations."""

    def rivals_among(self, computations: Sequence[Computation]) -> Sequence[Computation]:
        return computations if self.rivals is None else self.rivals

    @property
    def hot_spots(self) -> dict[str, float]:
        return {part: share for parts in self.breakdowns.values() for part, share in parts.items() if share > MOST}

    def keeps(self, original: "Reading") -> dict[str, float]:
        """For each hot spot of the original, how many times over this has the share that it must."""
        return {
            part: self.breakdowns[way].get(part, 0.0) / (KEPT_OF_A_HOT_SPOT * share)
            for way, parts in original.breakdowns.items()
            for part, share in parts.items()
            if share > MOST and way in self.breakdowns
        }


def shares(parts: Mapping[str, float], whole: float | None = None) -> dict[str, float]:
    whole = sum(parts.values()) if whole is None else whole
    return {name: min(1.0, part / whole) for name, part in parts.items()} if whole > 0 else {}


def facts(stated: Mapping[str, bool]) -> dict[str, Shares]:
    """What is simply so or not, as breakdowns with one part each."""
    return {fact: {fact: float(is_so)} for fact, is_so in stated.items()}
