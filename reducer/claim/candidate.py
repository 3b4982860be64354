"""A candidate, and the accepted step that it is compared with."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from oracles.gauges.base import anywhere
from oracles.reading import AtPlace
from reducer.claim.noise import STEP, Proof
from reducer.claim.scale import Scale
from reducer.program.place import Place
from reducer.program.program import Program

# A step that is well over its bar asks this much more of its edits. Else the search would end so near to the bar
# that noise refuses even harmless ones.
SPARE = 1.3


@dataclass(frozen=True)
class Seen:
    """What a step's trials showed."""

    place: Place | None = None
    """Where its culprit is called."""
    modules: tuple[str, ...] = ()
    """Its culprit's at each size, if they alone decide the cost."""
    marks: Mapping[str, Any] = field(default_factory=dict)
    """What a gauge compares from step to step."""
    cost: float = math.inf
    """Infinite if its trial was stopped before all of that was paid."""
    gap: float = 1.0
    """The widest that any step has had."""
    margin: float = 1.0
    """By which it passed its closest check."""
    seconds: float = math.inf
    """That a trial of an edit may take."""
    finishes: bool = False
    """It is known to end."""


@dataclass(frozen=True)
class Step:
    program: Program
    scale: Scale | None = None
    """Without one, the oracle itself must hold."""
    seen: Seen = Seen()
    edits: tuple[str, ...] = ()
    """The keys of those that led to it."""
    lifted_from: str = ""
    """Not empty if it descends from a trace."""

    def with_no_place(self) -> "Step":
        """For a candidate that has none of its lines, and so no culprit or rival to follow."""
        return replace(self, seen=replace(self.seen, place=None))


@dataclass(frozen=True)
class Final:
    """What is handed over, and so runs in a fresh process, in place of a candidate's own source."""

    text: str
    is_alone: bool = True
    """In an empty folder, but for the files in `data`."""
    data: tuple[str, ...] = ()
    is_only_sized: bool = False
    """It is run to see whether its size is right, and is spared the study that its confirmation will make."""
    text_a: str = ""
    """What side A runs, if that is another file."""


@dataclass(frozen=True)
class Candidate:
    program: Program
    before: Step
    """That it was made from."""
    scale: Scale | None
    proof: Proof = STEP
    is_one_edit: bool = False
    least_cost: float = 0.0
    """That must stay, beyond what the claim asks."""
    culprit_lines: frozenset[int] = frozenset()
    """Those that were written for the culprit, if it was lifted and they are known."""
    is_watched: bool = True
    """Its first trial gathers the evidence for the next edits."""
    final: Final | None = None

    @property
    def text(self) -> str:
        return self.final.text if self.final else self.program.source

    @property
    def text_a(self) -> str:
        return self.final and self.final.text_a or self.text

    @property
    def at_place(self) -> AtPlace:
        """Tells its culprit from other computations."""
        place = self.before.seen.place
        return place.after_edit(self.before.program.source, self.text) if place else anywhere

    @property
    def has_the_same_size(self) -> bool:
        """Only then do its figures compare with those of the step before."""
        return self.scale == self.before.scale and not self.final

    @property
    def is_turned_down(self) -> bool:
        now, before = self.scale, self.before.scale
        return now is not None and now.value < (before.value if before and before.value > 1 else now.original)

    @property
    def spare(self) -> float:
        """The margin that it must have in each check that noise can move."""
        if self.proof.presumed or not self.has_the_same_size:
            return 1.0
        return max(1.0, min(SPARE, self.before.seen.margin / SPARE))
