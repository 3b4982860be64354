"""What "slow" means between two commits. It is fixed from their runs, and then judges every tree in between."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from oracles import Oracle, Sides, Verdict
from oracles.builtin import SideRatio, Threshold, lead_of
from oracles.choose import LEAST_RATIO, Undecided, decided, round_down
from oracles.faults import Wrong
from oracles.measurement import METRICS
from reducer.errors import ReduceError
from reducer.gate.figures import NO_COST, Figures, Function, typical
from reducer.gate.limits import IsKnown, Limits, worst
from reducer.gate.matching import match
from reducer.gate.rulings import is_side_ratio
from reducer.trials.trial import Trial


class Yardstick(Protocol):
    @property
    def oracle(self) -> Oracle:
        """With nothing left undecided."""

    @property
    def unit(self) -> str:
        """Of its figures. Empty for a fault or a plugin."""

    @property
    def function(self) -> Function | None:
        """Whose figures they are, if not the whole program's."""

    def verdict(self, trial: Trial) -> Verdict:
        """Raises `ReduceError` for a run that shows neither this bug nor its absence."""


def between(oracle: Oracle, good: Sequence[Trial], bad: Sequence[Trial], program: str, is_known: IsKnown) -> Yardstick:
    """What the oracle leaves open is chosen so that it tells the two apart best."""
    if isinstance(oracle, Undecided) and isinstance(oracle.template, Threshold) and oracle.template.metric in METRICS:
        oracle = Undecided(SideRatio(oracle.template.metric, 1.0))
    if not is_side_ratio(oracle):
        ends = Sides(bad[0].measurement, good[0].measurement)
        return ByOracle(decided(oracle, ends), ends)
    before, after = (typical(list(map(Figures.of, trials))) for trials in (good, bad))
    limits, given = Limits(after, before, program, is_known), getattr(oracle, "threshold", None)
    if isinstance(oracle, Undecided) and oracle.template is None:
        excesses = list(limits.under_any_ratio(given or LEAST_RATIO))
    else:
        excesses = list(limits.under_ratio(oracle.needs.focus, given or LEAST_RATIO))
    unmeasured = {metric for trial in (*good, *bad) for metric in trial.details.get("unmeasured", ())}
    excess = worst([each for each in excesses if each.metric not in unmeasured] or excesses)
    ratio = given or max(LEAST_RATIO, round_down(math.sqrt(excess.ratio)))
    function, limit = None if excess.is_total else excess.culprit, max(excess.limit, ratio * excess.before)
    return ByRise(SideRatio(excess.metric, ratio), function, limit, before, after, program, is_known)


@dataclass(frozen=True)
class ByRise:
    """A ratio, as triage reads it: of a total, or of the one function that a total would hide."""

    oracle: SideRatio
    function: Function | None
    limit: float
    good: Figures
    bad: Figures
    program: str
    is_known: IsKnown

    @property
    def unit(self) -> str:
        return self.oracle.metric

    def verdict(self, trial: Trial) -> Verdict:
        metric, figures = self.oracle.metric, Figures.of(trial)
        if self.function is None:
            figure = Limits(figures, self.good, self.program, self.is_known).total(metric, self.limit).without_known
        else:
            pair = next(each for each in match(self.bad.functions, figures.functions) if each.function == self.function)
            figure = (pair.before or NO_COST)[metric]
        return Verdict.above(figure, self.limit, noisy=metric != "compiles")


@dataclass(frozen=True)
class ByOracle:
    """Where it needs two sides, the good commit is side A."""

    oracle: Oracle
    ends: Sides
    function = None

    @property
    def unit(self) -> str:
        return lead.unit if (lead := lead_of(self.oracle)) else ""

    def verdict(self, trial: Trial) -> Verdict:
        oracle, sides = self.oracle, Sides(trial.measurement, self.ends.a)
        if isinstance(oracle, Wrong) and (unfit := oracle.unfit(sides)):
            raise ReduceError(f"It {unfit}")
        verdict = oracle.judge(sides)
        if (verdict.holds or sides.b.fault) and (other := oracle.slide(self.ends, sides)):
            raise ReduceError(f"It has another bug than the bad commit: {other}")
        return verdict
