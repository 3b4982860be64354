"""Asks the questions, the most telling first, for as long as the allowance lasts."""

from dataclasses import dataclass, field, fields
from typing import Any

from reducer.explain import compiler, variants
from reducer.explain.growth import growth
from reducer.explain.lab import Lab
from reducer.search.closing import Repro
from reducer.search.door import Door, Outcome, Ruling
from reducer.trials.trial import Job


@dataclass(frozen=True)
class Explanation:
    figure: float | None = None
    """The repro's, at the size that the variants were measured at."""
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


def explain(door: Door, repro: Repro) -> Explanation:
    lab, step, gauge, scale = Lab(door.bench), repro.step, door.gauge, repro.step.bar.scale
    base = lab.run(step.program, repro.trial_seconds, Job("", observe=True, hlo=True, outputs=True))
    if base is None:
        return Explanation()
    texts = {"stablehlo.mlir": base.sides.b.stablehlo, "optimized_hlo.txt": base.sides.b.optimized_hlo}
    modules = {name: compiler.without_names(text) for name, text in texts.items() if text}
    size = scale.value if scale and scale.value != repro.confirmed.value else None
    if gauge.lead is None:
        return Explanation(measured_at=size, modules=modules)
    evidence, figure = door.evidence(Outcome(Ruling.ACCEPTED, base), step.bar), lab.figure(base)
    rewrites = variants.rewrites(lab, base, evidence)
    curve = growth(lab, repro, base)
    in_xla = gauge.focus in ("compile_time", "xla_time") and base.sides.b["xla_time"] > base.sides.b["compile_time"] / 3
    passes = compiler.costliest_passes(lab, base) if in_xla else []
    ingredients = variants.ingredients(lab, base, evidence)
    return Explanation(
        figure=figure,
        measured_at=size,
        changing_arguments=variants.changing_arguments(evidence) if gauge.focus == "compiles" else [],
        rewrites=rewrites,
        ingredients=ingredients,
        fast_twin=variants.nearest_fast_twin([*rewrites, *ingredients], figure),
        growth=curve,
        xla_passes=passes,
        modules=modules,
    )
