"""Measures, in a candidate of a reduction, the contrast that is known from the user's program.

That is far less work than to find one. It needs no profile, and only the twin runs, which is the quick one of the two.
Results are compared only in the repro that is handed over.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from ..twins import CATALOGUE
from ..twins.twin import Suspect, Twin
from .bench import Compiled, same_results
from .experiments import Lab, original_results, spot_of
from .machine import without_a_limit
from .messages import Anomaly, Basis, Contrast, Cost, Mechanism, Sought, Study
from .operations import Operation

# The shares here are estimates, and a kind of operation with no limit may take many times what is estimated for it.
MAY_BE_COSTLY = 0.05


class AnyPart(Suspect):
    """Every edit is worth a try, since its shares are only estimates."""

    def is_costly(self, operations: Iterable[Operation]) -> bool:
        return any(True for _ in operations)


def by_twin(sought: Sought, suspect: Suspect, cost: float, lab: Lab) -> list[Anomaly]:
    """`cost` is the part of the function's cost that a twin may change. The first twin that halves it will do."""
    suspect, found = AnyPart(suspect.specimen, suspect.form, suspect.operations, suspect.shares), list[Anomaly]()
    for twin in sorted(_twins(sought, suspect, lab), key=lambda twin: twin.edit != sought.edit):
        try:
            share_left = _share_left(sought.kind, suspect, cost, compiled := Compiled(twin.build()))
            differs = twin.changes_results or sought.compares_results and _has_other_results(suspect, compiled)
        except Exception:  # the edit does not fit this candidate
            lab.note_failure(twin.edit)
            continue
        contrast = Contrast(Basis.TWIN, cost * share_left, twin.edit, twin.at or twin.place, differs)
        contrast = replace(contrast, is_compared=sought.is_compared)
        if sought.options:
            contrast = replace(contrast, basis=Basis.COMPILER, at=None, options=sought.options)
        spot = spot_of(suspect, twin.covers, cost, twin.place)
        found.append(Anomaly(twin.mechanism, twin.place, spot, contrast, twin.subject, twin.count))
        if 2 * share_left <= 1:
            break
    return found


def by_limit(sought: Sought, study: Study, suspect: Suspect) -> list[Anomaly]:
    """However near to the machine's limit it is. The claim says how far it must be.

    A sort, say, is far from that limit even when all is well. So the claim is told of such operations.
    """
    spot, costliest = spot_of(suspect, suspect.operations, study.cost), suspect.costliest(suspect.operations)
    unknown = tuple(
        kind
        for kind in without_a_limit(suspect.operations)
        if suspect.share_of(each for each in suspect.operations if each.primitive.startswith(kind)) >= MAY_BE_COSTLY
    )
    contrast = Contrast(Basis.LIMIT, study.limit)
    return [Anomaly(sought.mechanism, spot.stack[0], spot, contrast, costliest.call_name, examples=unknown)]


def _twins(sought: Sought, suspect: Suspect, lab: Lab) -> Iterator[Twin]:
    if sought.options:
        place = spot_of(suspect, suspect.operations, 0.0).stack[0]
        build = functools.partial(replace, suspect.form, options={**suspect.form.options, **dict(sought.options)})
        yield Twin(Mechanism.COMPILER_SETTING, place, suspect.operations, sought.edit, build)
    yield from (
        twin for twin in lab.twins(CATALOGUE.get(sought.kind, ()), suspect) if twin.mechanism is sought.mechanism
    )


def _share_left(kind: Cost, suspect: Suspect, cost: float, twin: Compiled) -> float:
    if kind is Cost.RUNNING:
        # A first run is slower than later ones, so like is compared with like.
        seconds = _timed(twin.ready()) if suspect.specimen.runs == 1 else twin.run_seconds()
        return seconds / suspect.specimen.one_run
    return (twin.memory if kind is Cost.MEMORY else twin.compile_seconds) / cost


def _has_other_results(suspect: Suspect, twin: Compiled) -> bool:
    return bool(suspect.specimen.takes) and not same_results(original_results(suspect), twin.results)


def _timed(run: Callable[[], None]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start
