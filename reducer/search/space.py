"""What the loop knows of the thing that it reduces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from reducer.program.edit import Claims
from reducer.program.program import Program


@dataclass(frozen=True)
class Offer:
    edit: Any
    """Only its space knows what this is."""
    key: str
    """The same for the same edit in a later program."""
    kind: str
    odds: float
    """A first guess at the chance that it is accepted, if it takes away nothing essential."""
    gain: float
    """An estimate of how much smaller the program gets, with all that dies."""
    stakes: Mapping[str, float]
    """What the program would lose altogether, each with the prior chance that it is essential."""
    spans: Sequence[tuple[int, int]]
    """What it changes. Edits can be made together if these do not overlap."""
    is_alone: bool = False
    """It is never tried in a batch with others."""

    def takes_its_place(self, taken: Claims) -> bool:
        """Adds its spans to those that are taken, unless it collides with them."""
        if is_free := not any(taken.overlaps(*span) for span in self.spans):
            taken.add(self.spans)
        return is_free

    def does_much_the_same(self, other: "Offer") -> bool:
        is_as_large = other.gain / 2 < self.gain < 2 * other.gain
        return is_as_large and not self.takes_its_place(Claims(other.spans))


class Space(Protocol):
    """Source text or a graph, as the trail's current step has it."""

    needs_evidence: bool
    """Its offers go by what the program's lines were seen to do."""

    def offers(self) -> Sequence[Offer]: ...

    def apply(self, batch: Sequence[Offer]) -> Program | None:
        """None if they make no program."""

    def is_smaller(self, program: Program) -> bool:
        """Than the current step, by a measure that cannot fall for ever."""
