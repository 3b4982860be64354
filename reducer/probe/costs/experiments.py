"""Tries twins, and says which one is a contrast: the same results, for at most half of what its operations cost."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..twins.twin import Idiom, Suspect, Twin
from .bench import Compiled, Form, same_results
from .messages import Anomaly, Basis, Contrast, Line, Mechanism, Spot, hottest
from .operations import Operation, spots_of

# Of the cost of the operations that a twin changes, it must save this share.
LEAST_SAVING = 0.5
# And of the whole computation's cost, which is all that can be measured, more than noise could.
BEYOND_NOISE = 0.25
# What some operations must have of a cost to be the reason for it, where no twin shows that.
MOST_OF_THE_COST = 0.5


@dataclass
class Lab:
    """What all experiments of an investigation share."""

    end: float
    tries_twins: bool
    may_call_the_program: bool
    """Its functions may be called again, since the sandbox keeps whatever they do from the user's files."""
    knows_the_anomaly: bool = False
    log: list[str] = field(default_factory=list)
    """What was tried, and how it went."""
    is_complete: bool = True
    """Nothing was left out for lack of time, or failed as a whole."""

    def least(self, abnormal: float) -> float:
        """Of a candidate, half as much is asked as of the program, or noise would hide a narrow finding."""
        return abnormal / 2 if self.knows_the_anomaly else abnormal

    def best_of(self, *reasons: list[Anomaly]) -> list[Anomaly]:
        """The first that fits. A candidate keeps all, since the claim's may not come first at its size."""
        return sum(reasons, []) if self.knows_the_anomaly else next(filter(None, reasons), [])

    def has_time(self, seconds: float) -> bool:
        fits = time.monotonic() + seconds < self.end
        self.is_complete &= fits
        return fits

    def twins(self, idioms: Iterable[Idiom], suspect: Suspect) -> list[Twin]:
        found = list[Twin]()
        for idiom in idioms:
            try:
                found += idiom(suspect)
            except Exception:  # a jaxpr that it did not foresee
                self.note_failure(idiom.__name__)
        return found

    def note_failure(self, what: str) -> None:
        self.log.append(f"{what}: {traceback.format_exc(limit=-3)[-1000:]}")


@dataclass(frozen=True)
class Experiment:
    """How to measure one kind of cost of a suspect's twins."""

    lab: Lab
    suspect: Suspect
    cost: float
    """In the program."""
    seconds: float
    """That one try may take."""
    share_left: Callable[[Compiled], float]
    """A twin's cost over the suspect's."""
    results: Callable[[], Sequence[Any]]
    """The suspect's."""
    prepare: Callable[[Form], Form] = lambda form: form

    def contrasts(self, twins: Iterable[Twin]) -> Iterator[Anomaly]:
        """Once a twin explains a cost, others for the same operations are not tried."""
        explained = set[Operation]()
        for twin in twins:
            is_new = self.suspect.share_of(set(twin.covers) - explained) >= self.suspect.share_of(twin.covers) / 2
            if is_new and self.lab.tries_twins and self.lab.has_time(self.seconds) and (anomaly := self._try(twin)):
                explained.update(twin.covers)
                yield anomaly

    def _try(self, twin: Twin) -> Anomaly | None:
        title, share = f"{twin.edit} at line {twin.place.number}", self.suspect.share_of(twin.covers)
        try:
            compiled = Compiled(self.prepare(twin.build()))
            saved = 1 - self.share_left(compiled)
            helps = saved >= max(BEYOND_NOISE, LEAST_SAVING * share)
            is_comparable = self.suspect.specimen.is_run and not twin.changes_results
            agrees = helps and (not is_comparable or same_results(self.results(), compiled.results))
        except Exception:  # the edit does not fit, or the program's function cannot be traced again
            self.lab.note_failure(title)
            return None
        self.lab.log.append(f"{title}: saves {saved:.0%}" + (", with other results" if helps and not agrees else ""))
        if not agrees:
            return None
        # What it saves was these operations' cost, whatever their shares said.
        cost = self.cost * max(share, saved)
        expected, at = cost - self.cost * saved, twin.at or twin.place
        contrast = Contrast(Basis.TWIN, expected, twin.edit, at, twin.changes_results, twin.caveat)
        contrast = replace(contrast, is_compared=self.suspect.specimen.is_run)
        spot = spot_of(self.suspect, twin.covers, cost, twin.place)
        return Anomaly(twin.mechanism, twin.place, spot, contrast, twin.subject, twin.count)


def spot_of(suspect: Suspect, operations: Iterable[Operation], cost: float, through: Line | None = None) -> Spot:
    """The costliest stack among these, with the cost of them all."""
    weights = {operation: suspect.shares.get(operation, 0.0) or 1e-12 for operation in operations}
    spots = spots_of(weights, cost)
    top = next((spot for spot in spots if through in spot.stack), spots[0]) if through else hottest(spots) or spots[0]
    return Spot(top.stack, cost, top.path)


def anomaly_of(
    mechanism: Mechanism,
    suspect: Suspect,
    operations: Iterable[Operation],
    cost: float,
    contrast: Contrast,
    **details: Any,
) -> list[Anomaly]:
    """At the line where their cost lies. Empty if no line of the user's leads to them."""
    spot = spot_of(suspect, operations, cost)
    return [Anomaly(mechanism, spot.stack[0], spot, contrast, **details)] if spot.stack else []


def original_results(suspect: Suspect) -> list[Any]:
    """From the program's own executable, so that a slow compile is not paid for again."""
    specimen = suspect.specimen
    if not specimen.takes:
        raise LookupError("the program never ran it")
    return list(specimen.executor(*(make() for make in specimen.takes[0])))
