"""What the loop knows of the thing that it reduces."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from reducer.claim.judge import Answer
from reducer.program.edit import Claims
from reducer.search.budget import Budget
from reducer.search.pool import Pool

# What is reduced: a `Program`, or the set of hunks that makes one.
P = TypeVar("P", bound=Hashable)
P_co = TypeVar("P_co", bound=Hashable, covariant=True)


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


class Space(Protocol[P]):
    """Source text, a graph or a set of hunks, as the trail's current step has it."""

    needs_evidence: bool
    """Its offers go by what the program's lines were seen to do."""

    def offers(self) -> Sequence[Offer]: ...

    def apply(self, batch: Sequence[Offer]) -> P | None:
        """None if they make no program."""

    def is_smaller(self, program: P) -> bool:
        """Than the current step, by a measure that cannot fall for ever."""


class Outcome(Protocol[P_co]):
    """What the loop reads of a ruling."""

    @property
    def program(self) -> P_co: ...

    @property
    def answer(self) -> Answer: ...

    @property
    def accepted(self) -> bool: ...

    @property
    def has_figures(self) -> bool: ...


class Steps(Protocol[P]):
    """What the loop needs of a trail: it tests programs, and keeps those that were accepted."""

    pool: Pool
    budget: Budget

    @property
    def revision(self) -> int:
        """Goes up whenever the current step changes."""

    def was_undone(self, program: P) -> bool: ...

    def test_of(self, program: P, **asked: Any) -> Callable[[], Outcome[P]]:
        """For a worker to call. `asked` are fields of a `Candidate`, for a trail that makes one."""

    def note(self, what: str, ruling: Any) -> None:
        """Gets what each test gave, on the loop's own thread."""

    def accept(self, ruling: Any, edits: tuple[str, ...]) -> None: ...

    def undo_luck(self) -> bool:
        """Whether the current step turned out to be lucky, and was undone."""
