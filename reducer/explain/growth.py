"""Cost against the driving size."""

import itertools
import statistics
from collections.abc import Callable
from typing import Any

from reducer.claim.fit import fit
from reducer.claim.runs import Run
from reducer.explain.lab import Lab
from reducer.program import knob
from reducer.program.edit import replace, text_with
from reducer.program.program import Program
from reducer.stages.closing import Repro

POINTS = 5
# All sizes together may take so long. The law is seldom worth more.
MOST_SECONDS = 4.0
# A step that is this many times steeper than all others is a cliff.
CLIFF = 3.0
LEAST_POINTS = 4
# A law fits if it misses no point by more than this factor.
FIT = 1.2


def growth(lab: Lab, repro: Repro, base: Run) -> dict[str, Any] | None:
    scale, final, runs = lab.scale, repro.confirmed.value, repro.confirmed.runs
    if scale is None or not final:
        return None
    points: dict[float, float] = {
        (start := knob.value_of(base.program)): lab.cost(base),
        final: statistics.median(map(lab.cost, runs)),
    }
    if min(points.values()) <= 0:
        return None
    low, high, model = min(min(points), final / 4), max(points), fit(points)
    spread = [low * (high / low) ** (i / (POINTS - 1)) for i in range(POINTS - 1)]
    wanted = range(final - POINTS + 1, final) if model.steep else spread
    allowance = min(lab.seconds_left, MOST_SECONDS)
    for size in sorted({max(1, round(float(f"{n:.2g}") / scale.granule)) * scale.granule for n in wanted if n >= 1}):
        expected = base.trial.seconds * max(1.0, size / start) ** max(1.0, model.exponent)
        expected = min(expected, runs[0].trial.seconds)
        is_new = all(abs(size / known - 1) > 0.08 for known in points)
        if is_new and expected < allowance and (run := lab.run(knob.turned(base.program, size), expected)):
            points[size] = lab.cost(run)
            allowance -= run.trial.seconds
    table = sorted((size, cost) for size, cost in points.items() if cost > 0)
    if len(table) < 2:
        return None
    return {"size": _where_it_is_a_size(base.program), "points": [list(point) for point in table], **law(table)}


def _where_it_is_a_size(program: Program) -> str:
    """The call that it is given to, rather than an index that happens to be the same number."""
    uses = knob.uses(program)
    use = next((use for use in uses if not use.enclosing("Subscript")), uses[0])
    argument = use.enclosing("Arg")
    around = argument.parent if argument and use.parent.kind in ("Arg", "Tuple") else use.parent
    return text_with(around, [replace(use, "n")])


def law(table: list[tuple[float, float]]) -> dict[str, Any]:
    """The simplest that fits, if there are sizes enough.

    A `cliff` between two sizes; a line on top of an `overhead`; the `exponent` of a power, or the `factor` for each
    step of an exponential; or a `bend` at a size, with the `exponents` on its two sides.
    """
    if len(table) < LEAST_POINTS or table[-1][1] < FIT**2 * table[0][1]:
        return {}
    slopes = [fit(dict(pair)).exponent for pair in itertools.pairwise(table)]
    *others, steepest = sorted(slopes)
    (below_at, low), (above_at, high) = table[slopes.index(steepest) :][:2]
    if steepest > CLIFF * max(others[-1], 0.8) and high > 2 * low:
        return {"cliff": [below_at, above_at]}
    model, (sizes, costs) = fit(dict(table)), zip(*table, strict=True)
    slope, overhead = statistics.linear_regression(sizes, costs)
    if model.exponent < 1 / FIT and slope > 0 < overhead and _fits(table, lambda size: overhead + slope * size):
        return {"exponent": 1.0, "overhead": overhead}
    if model.steep and _fits(table, lambda size: model.factor ** (size - model.size)):
        return {"factor": model.factor}
    if _is_a_power(table):
        return {"exponent": model.exponent}
    # Any two points lie on a power, so each side needs three.
    for middle in range(2, len(table) - 2) if not model.steep else ():
        below, above = table[: middle + 1], table[middle:]
        first, then = (fit(dict(part)).exponent for part in (below, above))
        # Two noisy halves may each fit where the whole does not, and yet have one slope.
        is_steeper = (sizes[-1] / sizes[middle]) ** (then - first) > FIT**2
        if _is_a_power(below) and _is_a_power(above) and first > 0 and is_steeper:
            return {"bend": sizes[middle], "exponents": [first, then]}
    return {}


def _is_a_power(table: list[tuple[float, float]]) -> bool:
    exponent = fit(dict(table)).exponent
    return _fits(table, lambda size: size**exponent)


def _fits(table: list[tuple[float, float]], shape: Callable[[float], float]) -> bool:
    """Times the best constant."""
    ratios = [cost / shape(size) for size, cost in table]
    return max(ratios) / min(ratios) < FIT**2
