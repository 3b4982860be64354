"""Asks the questions, the most telling first, for as long as the allowance lasts."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from oracles.gauges.base import GROWTH
from oracles.reading import MOST
from reducer.explain import compiler, variants
from reducer.explain.growth import growth
from reducer.explain.lab import Lab
from reducer.program import knob
from reducer.search.closing import Repro
from reducer.search.door import Door, Outcome, Ruling
from reducer.search.runs import Run
from reducer.search.sizing import DEEPEST_TURN
from reducer.trials.trial import Job

# A larger size is taken only if so many trials of it fit in the time.
ROOM_FOR_VARIANTS = 6


@dataclass(frozen=True)
class Explanation:
    figure: float | None = None
    """The repro's, at the size that the variants were measured at."""
    cost: float | None = None
    """Its culprit's, or its slow side's, at that size."""
    measured_at: int | None = None
    """That size, if it is not the repro's own."""
    changing_arguments: list[dict[str, Any]] = field(default_factory=list)
    rewrites: list[dict[str, Any]] = field(default_factory=list)
    ingredients: list[dict[str, Any]] = field(default_factory=list)
    fast_twin: dict[str, Any] | None = None
    growth: dict[str, Any] | None = None
    xla_passes: list[dict[str, Any]] = field(default_factory=list)
    versions: list[dict[str, Any]] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)
    """Text by file name."""

    def as_json(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "modules" and getattr(self, f.name)}


def _where_the_cause_dominates(lab: Lab, repro: Repro) -> Run | None:
    """The repro at the search's size, or larger if a variant without the cause would not count as fast there."""
    program, scale = repro.step.program, repro.step.bar.scale
    may_watch = not lab.gauge.minds_watching
    job = Job("", observe=may_watch, hlo=True, outputs=may_watch, diagnose=True)
    base = lab.run(program, repro.trial_seconds, job)
    if not (base and scale and program.knob and lab.gauge.absolute):
        return base
    lower = lab.run(knob.turned(program, scale.lower), base.trial.seconds)
    rise = lab.figure(base) - lab.figure(lower) if lower else 0.0
    following = rise * scale.value / (scale.value - scale.lower)
    overhead = lab.figure(base) - following
    if (
        rise <= 0
        or overhead < variants.FAST * MOST * lab.figure(base)
        or scale.value < DEEPEST_TURN
        and scale.exponent > 1
    ):
        return base
    times = min(
        math.ceil(overhead / variants.FAST / MOST / following), int(GROWTH), repro.confirmed.value // scale.value
    )
    is_affordable = times > 1 and ROOM_FOR_VARIANTS * times * base.trial.seconds < lab.seconds_left
    return is_affordable and lab.run(knob.turned(program, scale.value * times), base.trial.seconds * times, job) or base


def explain(door: Door, repro: Repro) -> Explanation:
    lab, step, gauge = Lab(door.bench), repro.step, door.gauge
    if (base := _where_the_cause_dominates(lab, repro)) is None:
        return Explanation()
    texts = {"stablehlo.mlir": base.sides.b.stablehlo, "optimized_hlo.txt": base.sides.b.optimized_hlo}
    modules = {name: compiler.without_names(text) for name, text in texts.items() if text}
    size = value if (value := knob.value_of(base.program)) != repro.confirmed.value else None
    if not gauge.follows_a_culprit:
        return Explanation(measured_at=size, modules=modules)
    evidence, figure = door.evidence(Outcome(Ruling.ACCEPTED, base), step.bar), lab.figure(base)
    if gauge.lead is None:
        return Explanation(figure, ingredients=variants.ingredients(lab, base, evidence))
    rewrites = variants.rewrites(lab, base)
    with lab.bench.budget.share(MOST):
        ingredients = variants.ingredients(lab, base, evidence)
    curve = growth(lab, repro, base)
    in_xla = gauge.focus in ("compile_time", "xla_time") and base.sides.b["xla_time"] > base.sides.b["compile_time"] / 3
    passes = compiler.costliest_passes(lab, base) if in_xla else []
    return Explanation(
        figure=figure,
        cost=base.reading.cost,
        measured_at=size,
        changing_arguments=variants.changing_arguments(evidence) if gauge.focus == "compiles" else [],
        rewrites=rewrites,
        ingredients=ingredients,
        fast_twin=variants.nearest_fast_twin(rewrites),
        growth=curve,
        xla_passes=passes,
        modules=modules,
    )
