"""Cost against the driving size."""

import math
import statistics
from typing import Any

from reducer.explain.lab import Lab
from reducer.program.edit import replace, text_with
from reducer.search.reduction import Repro
from reducer.search.referee import Outcome
from reducer.search.scaling import turnings

POINTS = 5
# A step that is this many times steeper than all others is a cliff.
CLIFF = 3.0


def growth(lab: Lab, repro: Repro, base: Outcome) -> dict[str, Any] | None:
    scale, final = repro.step.scale, repro.confirmed.value
    if scale is None or final is None:
        return None
    points = {scale.knob.value: base.cost, final: statistics.median(run.cost for run in repro.confirmed.runs)}
    low, high = min(min(points), final / 4), max(points)
    wanted = (
        range(final - 4, final)
        if scale.steep
        else [low * (high / low) ** (i / (POINTS - 1)) for i in range(POINTS - 1)]
    )
    allowance = lab.seconds_left / 2
    for size in sorted(
        {max(1, round(float(f"{size:.2g}") / scale.granule)) * scale.granule for size in wanted if size >= 1}
    ):
        expected = base.trial.seconds * max(1.0, size / scale.knob.value) ** max(1.0, scale.exponent)
        if (
            any(abs(size / known - 1) < 0.08 for known in points)
            or min(expected, repro.confirmed.runs[0].trial.seconds) > allowance
        ):
            continue
        outcomes = (
            lab.run(program, min(expected, repro.confirmed.runs[0].trial.seconds))
            for program in turnings(base.program, scale.knob, size)
        )
        if outcome := next(filter(None, outcomes), None):
            points[size] = outcome.cost
            allowance -= outcome.trial.seconds
    table = sorted((size, cost) for size, cost in points.items() if cost > 0)
    if len(table) < 2:
        return None
    place = scale.knob.places(base.program)[0]
    spelled = text_with(place.enclosing("Call") or place.parent, [replace(place, "n")])
    return {"size": spelled, "points": [list(point) for point in table], **fit(table, scale.steep)}


def fit(table: list[tuple[int, float]], steep: bool) -> dict[str, Any]:
    """`exponent` of a power law, `factor` for each step of an exponential, or the two sizes around a `cliff`."""
    sizes, log_costs = [float(size) for size, _ in table], [math.log(cost) for _, cost in table]
    if steep:
        return {"factor": math.exp(statistics.linear_regression(sizes, log_costs).slope)}
    log_sizes = list(map(math.log, sizes))
    slopes = [(log_costs[i + 1] - log_costs[i]) / (log_sizes[i + 1] - log_sizes[i]) for i in range(len(table) - 1)]
    *others, steepest = sorted(slopes)
    jump = slopes.index(steepest)
    if len(others) >= 2 and steepest > CLIFF * max(others[-1], 0.8):
        return {"cliff": [table[jump][0], table[jump + 1][0]]}
    return {"exponent": statistics.linear_regression(log_sizes, log_costs).slope}
