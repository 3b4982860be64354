"""Cost against the driving size."""

import itertools
import statistics
from typing import Any

from reducer.explain.lab import Lab
from reducer.program import knob
from reducer.program.edit import replace, text_with
from reducer.search.closing import Repro
from reducer.search.fit import fit
from reducer.search.runs import Run

POINTS = 5
# A step that is this many times steeper than all others is a cliff.
CLIFF = 3.0


def growth(lab: Lab, repro: Repro, base: Run) -> dict[str, Any] | None:
    scale, final, runs = repro.step.bar.scale, repro.confirmed.value, repro.confirmed.runs
    if scale is None or not final:
        return None
    points: dict[float, float] = {
        scale.value: base.reading.cost,
        final: statistics.median(run.reading.cost for run in runs),
    }
    if min(points.values()) <= 0:
        return None
    low, high, model = min(min(points), final / 4), max(points), fit(points)
    spread = [low * (high / low) ** (i / (POINTS - 1)) for i in range(POINTS - 1)]
    wanted = range(final - POINTS + 1, final) if model.steep else spread
    allowance = lab.seconds_left / 2
    for size in sorted({max(1, round(float(f"{n:.2g}") / scale.granule)) * scale.granule for n in wanted if n >= 1}):
        expected = base.trial.seconds * max(1.0, size / scale.value) ** max(1.0, model.exponent)
        expected = min(expected, runs[0].trial.seconds)
        is_new = all(abs(size / known - 1) > 0.08 for known in points)
        if is_new and expected < allowance and (run := lab.run(knob.turned(base.program, size), expected)):
            points[size] = run.reading.cost
            allowance -= run.trial.seconds
    table = sorted((size, cost) for size, cost in points.items() if cost > 0)
    if len(table) < 2:
        return None
    use = knob.uses(base.program)[0]
    spelled = text_with(use.enclosing("Call") or use.parent, [replace(use, "n")])
    return {"size": spelled, "points": [list(point) for point in table], **law(table)}


def law(table: list[tuple[float, float]]) -> dict[str, Any]:
    """The two sizes around a `cliff`, the `factor` for each step of an exponential, or the `exponent` of a power."""
    slopes = [fit(dict(pair)).exponent for pair in itertools.pairwise(table)]
    *others, steepest = sorted(slopes)
    if len(others) >= 2 and steepest > CLIFF * max(others[-1], 0.8):
        return {"cliff": [size for size, _ in table[slopes.index(steepest) :][:2]]}
    model = fit(dict(table))
    return {"factor": model.factor} if model.steep else {"exponent": model.exponent}
