"""Which route goes first, and when the other gets its turn."""

import contextlib
import math

from oracles.gauges.base import GROWTH, Lifts
from oracles.reading import MOST
from reducer.program.program import Program
from reducer.program.size import TINY
from reducer.search.reduction import ON_THE_GRAPH, Given, NotReproduced, Reduction

OTHER_ROUTE = "the other route"


def search(reduction: Reduction, given: Given) -> bool:
    """Goes on from wherever the trail's state has got to. Whether it came to its end within the budget."""
    trail, budget = reduction.trail, reduction.budget
    state, started = trail.state, budget.now()
    if state.steps and trail.step.lifted_from and ON_THE_GRAPH not in state.finished_stages:
        trail.clear()  # a graph is not stored, but its trials are
    lifts_first = trail.door.gauge.lifts is Lifts.FIRST and not state.steps
    if lifts_first and reduction.start(given, lifting=True) and reduction.lifter.misses_a_loop:
        trail.clear()
        state.gave_way = True
    reduction.start(given, lifting=False)
    if OTHER_ROUTE not in state.finished_stages:
        with budget.share(1 - 1 / GROWTH if state.gave_way else 1):
            reduction.go_on()
        if not state.steps:
            reduction.start(given, lifting=False)
            reduction.go_on()
        if not budget.spent:
            _try_the_other(reduction, given, budget.now() - started)
        if not budget.spent:
            state.finished_stages.append(OTHER_ROUTE)
    reduction.go_on()
    return reduction.is_done and OTHER_ROUTE in state.finished_stages


def _try_the_other(reduction: Reduction, given: Given, spent: float) -> None:
    """Its repro stays if it is confirmed and smaller."""
    trail, budget, lifting = reduction.trail, reduction.budget, not reduction.trail.step.lifted_from
    if lifting and not _is_worth_lifting(reduction):
        return
    with budget.share(MOST):
        ours = reduction.finish()
    # The source gets time in proportion to what is left to gain. It is never the quicker route.
    seconds = math.inf if lifting or ours is None else spent * (trail.program.size.tokens / TINY - 1)
    if seconds < spent or budget.spent:
        return
    other, reserve = reduction.for_the_other_route(), budget.reserve
    trail.progress.stage("lifting" if lifting else "editing the source")
    with budget.limit(seconds), contextlib.suppress(NotReproduced):
        if other.start(given, lifting):
            other.go_on()

    def is_better(program: Program) -> bool:
        return ours is None or program.size < ours.step.program.size

    theirs = other.finish() if other.trail.state.steps and is_better(other.trail.program) else None
    if theirs and is_better(theirs.step.program):
        reduction.take_over(other)
        return
    budget.reserve = reserve
    if lifting:
        why = other.trail.state.notes.get("kept_library", "its computation, written in plain JAX, stayed longer")
        trail.state.notes["kept_library"] = why


def _is_worth_lifting(reduction: Reduction) -> bool:
    program, trail = reduction.trail.program, reduction.trail
    if trail.state.gave_way:
        return bool(program.libraries) or MOST * program.size.tokens > TINY
    return bool(program.libraries) and trail.door.gauge.lifts is Lifts.LAST
