"""Asks what the repro's finding leaves open, for as long as the allowance lasts."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

from oracles import Measurement
from reducer.claim.runs import Run
from reducer.explain import compiler, variants
from reducer.explain.growth import growth
from reducer.explain.lab import Lab
from reducer.explain.passes import shaping_pass
from reducer.probe.costs.messages import Mechanism
from reducer.program import knob
from reducer.search.bench import Bench
from reducer.stages.closing import Repro
from reducer.trials.trial import Job

STABLEHLO, OPTIMIZED, OPTIMIZED_ON_A = "stablehlo.mlir", "optimized_hlo.txt", "optimized_hlo_a.txt"
# A variant without the cause is clearly fast if no more than this share of the figure is overhead.
MOST_OVERHEAD = variants.FAST / 2
# To get there, the knob is turned up at most so many times over, and only if so many trials then fit in the time.
MOST_ENLARGED, ROOM_FOR_VARIANTS = 4, 6
# A value of the knob under this may be a depth, where twice as much can cost a thousand times as much.
LARGEST_DEPTH = 16
# Of the time that is left, so that growth gets the rest.
INGREDIENTS_SHARE = 0.5


@dataclass(frozen=True)
class Explanation:
    figure: float | None = None
    """The repro's, at the size that the variants were measured at."""
    cost: float | None = None
    """Its culprit's, or its slow side's, at that size."""
    measured_at: int | None = None
    """That size, if it is not the repro's own."""
    changing_arguments: list[dict[str, Any]] = field(default_factory=list)
    ingredients: list[dict[str, Any]] = field(default_factory=list)
    growth: dict[str, Any] | None = None
    xla_passes: list[dict[str, Any]] = field(default_factory=list)
    fast_without_pass: dict[str, Any] | None = None
    modules_compared: dict[str, Any] | None = None
    versions: list[dict[str, Any]] = field(default_factory=list)
    modules: dict[str, str] = field(default_factory=dict)
    """Text by file name."""

    def as_json(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "modules" and getattr(self, f.name)}


def explain(bench: Bench, repro: Repro) -> Explanation:
    lab, finding = Lab(bench, repro.step), repro.finding
    gauge, may_watch = lab.gauge, not lab.gauge.minds_watching
    slow_pass = finding and finding.xla_pass
    known = Explanation(xla_passes=[{"pass": slow_pass[0], "seconds": round(slow_pass[1], 4)}] if slow_pass else [])
    job = Job("", observe=may_watch, hlo=True)
    if (base := lab.run(repro.step.program, repro.trial_seconds, job)) is None:
        return known
    lacks_a_reason = finding is None or finding.mechanism is Mechanism.DIFFERS
    if gauge.follows_a_culprit and lacks_a_reason:
        base = _where_the_cause_dominates(lab, repro, base, job)
    size = knob.value_of(base.program)
    known = _with_modules(replace(known, measured_at=None if size == repro.confirmed.value else size), lab, base)
    if not gauge.follows_a_culprit:
        return known
    if gauge.lead is None:
        return replace(known, figure=lab.figure(base), ingredients=variants.ingredients(lab, base, lab.evidence(base)))
    names_a_pass = slow_pass or finding and finding.mechanism is Mechanism.COMPILER_SETTING
    counts_compiles = gauge.focus == "compiles"  # a count only grows with its loop
    with lab.share_of_time(INGREDIENTS_SHARE):
        ingredients = variants.ingredients(lab, base, lab.evidence(base)) if lacks_a_reason else []
    return replace(
        known,
        figure=lab.figure(base),
        cost=lab.cost(base),
        changing_arguments=variants.changing_arguments(lab.evidence(base)) if counts_compiles else [],
        ingredients=ingredients,
        fast_without_pass=None if names_a_pass else shaping_pass(lab, base),
        growth=None if counts_compiles else growth(lab, repro, base),
    )


def _where_the_cause_dominates(lab: Lab, repro: Repro, base: Run, job: Job) -> Run:
    """The repro at the search's size, or larger if a variant without the cause would not count as fast there."""
    program, scale = base.program, lab.scale
    if not (scale and program.knob and lab.gauge.absolute):
        return base
    may_be_a_depth = scale.value < LARGEST_DEPTH and scale.exponent > 1
    if may_be_a_depth or (lower := lab.run(knob.turned(program, scale.lower), base.trial.seconds)) is None:
        return base
    following = (lab.figure(base) - lab.figure(lower)) * scale.value / (scale.value - scale.lower)
    overhead = lab.figure(base) - following
    if following <= 0 or overhead < MOST_OVERHEAD * lab.figure(base):
        return base
    times = min(math.ceil(overhead / MOST_OVERHEAD / following), MOST_ENLARGED, repro.confirmed.value // scale.value)
    if times <= 1 or ROOM_FOR_VARIANTS * times * base.trial.seconds > lab.seconds_left:
        return base
    return lab.run(knob.turned(program, scale.value * times), base.trial.seconds * times, job) or base


def _with_modules(explanation: Explanation, lab: Lab, base: Run) -> Explanation:
    """A fault has them only where two sides may compile it differently."""
    b = base.sides.b
    a = lab.modules_on_side_a(base) if b.optimized_hlo else None
    is_a_fault = lab.gauge.follows_a_culprit and lab.gauge.lead is None
    if is_a_fault and a is None:
        return explanation
    return with_modules(explanation, b, a)


def with_modules(explanation: Explanation, b: Measurement, a: Measurement | None) -> Explanation:
    texts = {STABLEHLO: b.stablehlo, OPTIMIZED: b.optimized_hlo, OPTIMIZED_ON_A: a.optimized_hlo if a else ""}
    modules = {name: compiler.without_names(text) for name, text in texts.items() if text}
    compared = compiler.compared(modules[OPTIMIZED_ON_A], modules[OPTIMIZED]) if OPTIMIZED_ON_A in modules else None
    return replace(explanation, modules=modules, modules_compared=compared)
