"""What an idiom is given, and what it gives."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from ..costs.bench import Form
from ..costs.messages import Line, Mechanism
from ..costs.operations import Operation
from ..costs.repetition import Repetition, repetitions
from ..costs.sites import Call
from ..costs.specimens import Specimen

# An edit is worth a try if the operations that it changes have this share of the computation's cost.
WORTH_A_TRY = 0.25


@dataclass(frozen=True)
class Suspect:
    """A costly computation."""

    specimen: Specimen
    form: Form
    operations: list[Operation]
    shares: Mapping[Operation, float]
    """Of the cost. They add up to 1."""

    @functools.cached_property
    def repetitions(self) -> list[Repetition]:
        return repetitions(self.operations, self.specimen.site)

    def share_of(self, operations: Iterable[Operation]) -> float:
        return sum(self.shares.get(operation, 0.0) for operation in set(operations))

    def is_costly(self, operations: Iterable[Operation]) -> bool:
        return self.share_of(operations) >= WORTH_A_TRY

    def costliest(self, operations: Iterable[Operation]) -> Operation:
        return max(operations, key=lambda operation: self.shares.get(operation, 0.0))

    def with_primitive(self, *names: str) -> list[Operation]:
        return [operation for operation in self.operations if operation.primitive in names and operation.site.stack]

    def costly_calls(self, calls_of: Callable[[Operation], Iterable[Call]]) -> Iterator[tuple[Call, list[Operation]]]:
        """Each with all the operations that it made. A line is one call, by whatever way it was reached."""
        groups, first = defaultdict[object, list[Operation]](list), dict[object, Call]()
        for operation in self.operations:
            for call in calls_of(operation):
                groups[call.name, call.caller].append(operation)
                first.setdefault((call.name, call.caller), call)
        return ((first[key], made) for key, made in groups.items() if self.is_costly(made))


@dataclass(frozen=True)
class Twin:
    mechanism: Mechanism
    place: Line
    """The line to look at."""
    covers: list[Operation]
    """Those whose cost it may save."""
    edit: str
    """What the user would write."""
    build: Callable[[], Form]
    """It may raise anything, if the edit does not fit after all."""
    at: Line | None = None
    """Where they would write it, if not at `place`."""
    subject: str = ""
    count: int = 0
    changes_results: bool = False
    """It is known to, and is only advice."""
    caveat: str = ""
    """Why it may give other results for other data than were measured."""


Idiom = Callable[[Suspect], Iterator[Twin]]
