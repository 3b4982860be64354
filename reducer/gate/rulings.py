"""What each part of an oracle says of a program's runs."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from oracles import Oracle, Sides
from oracles.builtin import Comparison, SideRatio, Threshold
from oracles.choose import LEAST_RATIO, Undecided, round_down
from oracles.measurement import METRICS
from oracles.units import show
from reducer.gate.figures import NO_COST, Figures, Function
from reducer.gate.limits import Excess, Limits, worst
from reducer.gate.unseen import is_any_ratio
from reducer.workflows.workspace import digest

# One cause shows in several metrics, and which of them `ratio` names varies. So there, an id for one accepts all.
SAME_CAUSE = {
    "compiles": ("compiles", "compile_time", "wall_time"),
    "compile_time": ("compiles", "compile_time", "wall_time"),
    "run_time": ("run_time", "wall_time"),
}


@dataclass(frozen=True)
class Ruling:
    oracle: Oracle
    """The part as it was applied, with nothing left undecided."""
    holds: bool
    is_known: bool
    figure: float | None
    metric: str | None
    culprit: Function
    margin: float
    """How many times over its limit the nearest figure is that another run could change; 0 if there is none."""
    detail: str = ""
    to_reduce: Oracle | None = None
    """None if a reduction would follow another function than the culprit."""
    is_total: bool = True
    """Otherwise the figure is the culprit's alone."""

    @property
    def unit(self) -> str:
        return self.oracle.unit if isinstance(self.oracle, Comparison) else ""


def ids(metric: str | None, function: Function) -> tuple[str, str]:
    """Without the line, so that they outlive edits around it. The second is of format 1, as users stored it."""
    parts = (metric, function.name, function.defined_in)
    return digest(*parts, function.distinction)[:8], digest(*parts)[:8]


def is_side_ratio(part: Oracle) -> bool:
    return is_any_ratio(part) or isinstance(getattr(part, "template", part), SideRatio)


@dataclass(frozen=True)
class Judge:
    program: str
    known: Collection[str]
    sides: Sides
    """Of the typical round."""
    now: Figures
    before: Figures | None = None
    is_stored: bool = False
    """There is no side A to reduce with, so a ratio is stated as the threshold that it comes to."""
    unmeasured: Collection[str] = ()
    found: Function | None = None
    """The culprit of an oracle that is not about a metric."""
    has_two_forms: bool = False
    """The sides differ in their code, so a reduction can take one function from each and keep the ratio."""

    def rule(self, part: Oracle) -> Ruling:
        if is_side_ratio(part):
            return self._on_a_ratio(part)
        part = part.decide(self.sides) if isinstance(part, Undecided) else part
        if isinstance(part, Threshold) and part.metric in METRICS:
            idle = Figures({**NO_COST, "peak_memory": self.sides.b["idle_memory"]})
            excess = Limits(self.now, idle, self.program, self._is_known).total(part.metric, part.threshold)
            return self._ruling([excess], excess, part, excess.figure, part)
        verdict, culprit = part.judge(self.sides), self.found or Function(self.program)
        metric = part.metric if isinstance(part, Comparison) else None
        margin = verdict.margin if verdict.noisy else 0.0
        is_known = self._is_known(culprit, metric)
        return Ruling(part, verdict.holds, is_known, verdict.figure, metric, culprit, margin, to_reduce=part)

    def _on_a_ratio(self, part: Oracle) -> Ruling:
        assert self.before is not None
        ratio = getattr(part, "threshold", None) or LEAST_RATIO
        if is_any_ratio(part):
            excesses = list(Limits(self.now, self.before, self.program, self._has_a_known_cause).under_any_ratio(ratio))
        else:
            excesses = list(
                Limits(self.now, self.before, self.program, self._is_known).under_ratio(part.needs.focus, ratio)
            )
        excess = worst([each for each in excesses if each.metric not in self.unmeasured] or excesses)
        metric, as_ratio = excess.metric, SideRatio(excess.metric, ratio)
        if not excess.is_total:
            idle = self.sides.b["idle_memory"] if metric == "peak_memory" else 0.0
            between = Threshold(metric, round_down(idle + (excess.before + excess.figure) / 2))
            detail = f" in one function, from {show(excess.before, metric)} to {show(excess.figure, metric)}"
            return self._ruling(
                excesses, excess, as_ratio, excess.ratio, as_ratio if self.has_two_forms else between, detail
            )
        if self.is_stored:
            limit = Threshold(metric, float(f"{excess.limit:.3g}"))
            return self._ruling(excesses, excess, limit, excess.figure, limit)
        detail = ", of figures too small to tell" if excess.ratio > ratio and not excess.is_over else ""
        return self._ruling(excesses, excess, as_ratio, excess.ratio, as_ratio, detail)

    def _ruling(
        self,
        excesses: Sequence[Excess],
        shown: Excess,
        oracle: Oracle,
        figure: float,
        to_reduce: Oracle,
        detail: str = "",
    ) -> Ruling:
        metric, functions = shown.metric, self.now.functions
        holds = shown.is_over and metric not in self.unmeasured
        is_exact = shown.fails and metric == "compiles"
        margin = max((each.without_known / each.limit for each in excesses if each.metric != "compiles"), default=0.0)
        # A reduction follows the costliest function, or the Python that outweighs it.
        costliest = max((costs[metric] for costs in functions.values()), default=0.0)
        is_followed = functions.get(shown.culprit, {metric: math.inf})[metric] >= costliest
        is_followed |= isinstance(to_reduce, SideRatio) and not self.known
        return Ruling(
            oracle,
            holds,
            is_known=not shown.fails,
            figure=figure,
            metric=metric,
            culprit=shown.culprit,
            margin=0.0 if is_exact else margin,
            detail=detail,
            to_reduce=to_reduce if is_followed else None,
            is_total=shown.is_total,
        )

    def _is_known(self, function: Function, metric: str | None) -> bool:
        return any(each in self.known for each in ids(metric, function))

    def _has_a_known_cause(self, function: Function, metric: str) -> bool:
        return any(self._is_known(function, other) for other in SAME_CAUSE.get(metric, (metric,)))
