"""Which route goes first, and when the other gets its turn."""

import contextlib
import math

from oracles.gauges.base import Lifts
from reducer.program.program import Program
from reducer.program.size import TINY, count_tokens
from reducer.stages.reduction import ON_THE_GRAPH, Given, NotReproduced, Reduction

OTHER_ROUTE = "the other route"
# Of the time that is left: for a route that has the other still to come, and for closing the first of the two.
FIRST_ROUTE_SHARE, CLOSING_SHARE = 0.75, 0.5


def search(reduction: Reduction, given: Given) -> bool:
    """Goes on from wherever the trail's state has got to. Whether it came to its end within the budget."""
    trail, budget = reduction.trail, reduction.budget
    state, started = trail.state, budget.now()
    if state.steps and trail.step.lifted_from and ON_THE_GRAPH not in state.finished_stages:
        trail.clear()  # a graph is not stored, but its trials are
    reduction.resume()
    lifts_first = trail.gauge.lifts is Lifts.FIRST and not state.steps
    if lifts_first and reduction.start(given, lifting=True) and reduction.lifter.misses_a_loop:
        trail.clear()
        state.gave_way = True
    reduction.start(given, lifting=False)
    if OTHER_ROUTE not in state.finished_stages:
        with budget.share(FIRST_ROUTE_SHARE if state.gave_way else 1):
            reduction.go_on()
        if not state.steps:
            _go_on(reduction, given)
        if not budget.spent:
            _try_the_other(reduction, given, budget.now() - started)
        if not budget.spent:
            state.finished_stages.append(OTHER_ROUTE)
    _go_on(reduction, given)
    return reduction.is_done and OTHER_ROUTE in state.finished_stages


def _go_on(reduction: Reduction, given: Given) -> None:
    """By the source, if the trace has led nowhere."""
    if reduction.trail.state.steps:
        reduction.go_on()
    if not reduction.trail.state.steps:
        reduction.start(given, lifting=False)
        reduction.go_on()


def _try_the_other(reduction: Reduction, given: Given, spent: float) -> None:
    """Its repro stays if it is confirmed and smaller."""
    trail, budget, lifting = reduction.trail, reduction.budget, not reduction.trail.step.lifted_from
    if lifting and not _is_worth_lifting(reduction):
        return
    with budget.share(CLOSING_SHARE):
        ours = reduction.finish()
    # The source gets time in proportion to what is left to gain. It is never the quicker route.
    is_needed = lifting or ours is None or _is_larger_than_the_program(ours.confirmed.program, given)
    seconds = math.inf if is_needed else spent * (trail.program.size.tokens / TINY - 1)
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


def _is_larger_than_the_program(repro: Program, given: Given) -> bool:
    """Its main file is looked at first, since the whole must be put together."""
    tokens = repro.size.tokens
    return tokens > count_tokens(given.as_written) and tokens > next(iter(given.programs())).size.tokens


def _is_worth_lifting(reduction: Reduction) -> bool:
    program, trail = reduction.trail.program, reduction.trail
    if trail.state.gave_way:
        return bool(program.libraries) or program.size.tokens > 2 * TINY
    return bool(program.libraries) and trail.gauge.lifts is Lifts.LAST
