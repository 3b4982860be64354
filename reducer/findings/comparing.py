"""Findings under a ratio. The oracle has its own contrast, and the finding is what differs most from that."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from oracles import Measurement, Sides
from oracles.builtin import CallRatio, Comparison, SideRatio
from reducer.findings.finding import Finding, of_anomaly, scaled
from reducer.findings.weighing import LEAST_SHARE, of_one_side, whole_of
from reducer.probe.costs.messages import Anomaly, Basis, Contrast, Cost, Line, Mechanism, Spot, Study, hottest

# Below this ratio, two timings may differ by noise alone.
LEAST_RATIO = 1.4
# An anomaly is the reason for a difference if mending it would save this share of that.
EXPLAINS = 0.4


@dataclass(frozen=True)
class Function:
    """One kind of cost of one function, on both sides, from all the lines that call it."""

    a: list[Study]
    b: list[Study]

    @property
    def costs(self) -> tuple[float, float]:
        return sum(study.cost for study in self.a), sum(study.cost for study in self.b)

    @property
    def difference(self) -> float:
        return self.costs[1] - self.costs[0]

    @property
    def beyond_noise(self) -> float:
        """So that a large function that wavers does not outrank a small one that has become many times as slow."""
        return self.costs[1] - LEAST_RATIO * self.costs[0]


def matched(a: Sequence[Study], b: Sequence[Study]) -> list[Function]:
    """By name, since another commit has its functions on other lines. The one that grew most comes first."""
    functions: dict[tuple[str, str], Function] = defaultdict(lambda: Function([], []))
    for side, studies in (("a", a), ("b", b)):
        recompiled = {(study.function, study.stack) for study in studies if study.kind is Cost.RECOMPILING}
        for study in studies:
            if (
                study.kind is Cost.RECOMPILING
                or (study.function, study.stack) not in recompiled
                or not _compiles(study)
            ):
                getattr(functions["compiling" if _compiles(study) else study.kind, study.function], side).append(study)
    return sorted(functions.values(), key=lambda function: -function.beyond_noise)


def _compiles(study: Study) -> bool:
    return study.kind in (Cost.COMPILING, Cost.TRACING, Cost.RECOMPILING)


def as_on_side_b(a: Sequence[Study], b: Sequence[Study]) -> list[Spot]:
    """Side A's spots, with each line under the number that it has on side B. Lines are matched by their text."""
    lines = {_identity(line): line for study in b for spot in study.spots for line in spot.stack}
    exact = {line for study in b for spot in study.spots for line in spot.stack}
    return [
        replace(spot, stack=tuple(line if line in exact else lines.get(_identity(line), line) for line in spot.stack))
        for study in a
        for spot in study.spots
    ]


def _identity(line: Line) -> tuple[str, str]:
    return os.path.basename(line.file), line.text.strip()


def of_two_sides(a: Sequence[Study], b: Sequence[Study], measurement: Measurement, metric: str) -> list[Finding]:
    found = []
    for function in matched(a, b):
        if function.beyond_noise <= 0:
            continue
        study = max(function.b, key=lambda study: study.cost)
        whole = whole_of(study.kind, measurement, metric)
        if function.difference >= LEAST_SHARE * (measurement[metric] if metric == "wall_time" else whole):
            found += [of_anomaly(anomaly, study, whole) for anomaly in _difference(function)]
    return found


def _difference(function: Function) -> list[Anomaly]:
    old = {anomaly.mechanism for study in function.a for anomaly in study.anomalies}
    anomalies = [anomaly for study in function.b for anomaly in study.anomalies if anomaly.mechanism not in old]
    ours, theirs = [spot for study in function.b for spot in study.spots], as_on_side_b(function.a, function.b)
    # A profile cannot be set against an estimate, line by line.
    is_comparable = len({study.is_estimate for study in (*function.a, *function.b)}) == 1
    spot = hottest([*ours, *(replace(spot, cost=-spot.cost) for spot in theirs if is_comparable)])
    if spot is None:
        return []
    before, now = function.costs
    spot, contrast = replace(spot, cost=now), Contrast(Basis.SIDE, before)
    if reason := _reason(anomalies, function.difference):
        return [replace(reason, spot=replace(reason.spot, cost=now), contrast=contrast)]
    return [Anomaly(Mechanism.DIFFERS, spot.stack[0], spot, contrast)]


def _reason(anomalies: Sequence[Anomaly], difference: float) -> Anomaly | None:
    gaps = {anomaly: anomaly.spot.cost - anomaly.contrast.expected for anomaly in anomalies if anomaly.contrast}
    best = max(gaps, key=gaps.__getitem__, default=None)
    return best if best and gaps[best] >= EXPLAINS * difference else None


def under(
    lead: Comparison | None, a: Sequence[Study], b: Sequence[Study], sides: Sides, focus: str | None
) -> list[Finding]:
    """The findings under an oracle with this comparison, whose metric is `focus`."""
    if isinstance(lead, CallRatio):
        return of_a_pair(b, sides, lead)
    differences = of_two_sides(a, b, sides.b, lead.metric) if isinstance(lead, SideRatio) else []
    return differences or of_one_side(b, sides.b, focus)


def against_the_oracles_own(finding: Finding, sides: Sides, lead: Comparison | None) -> Finding:
    """Side A, or the fast one of a pair, is the contrast of a finding that has no better."""
    if isinstance(lead, SideRatio) and sides.a:
        return replace(finding, contrast=Contrast(Basis.SIDE, sides.a[lead.metric]))
    if isinstance(lead, CallRatio) and finding.mechanism is Mechanism.DIFFERS:
        return replace(finding, contrast=Contrast(Basis.SIDE, lead.of(lead.fast, sides), lead.fast))
    return finding


def of_the_slow_one(studies: Sequence[Study], oracle: CallRatio) -> list[Study]:
    kind = Cost.RUNNING if oracle.metric == "time" else Cost.COMPILING
    return [study for study in studies if study.timed == oracle.slow and study.kind is kind and study.stack]


def of_a_pair(studies: Sequence[Study], sides: Sides, oracle: CallRatio) -> list[Finding]:
    slow, fast, own = oracle.of(oracle.slow, sides), oracle.of(oracle.fast, sides), of_the_slow_one(studies, oracle)
    if not own or slow < LEAST_RATIO * fast:
        return []
    study = max(own, key=lambda study: study.cost)
    # The study is of the program's own call, and the oracle's figure of later ones, which may be quicker.
    study = scaled(study, slow / study.cost) if study.cost > slow else study
    if reason := _reason(study.anomalies, min(study.cost, slow - fast)):
        return [of_anomaly(reason, study, slow)]
    is_compiled_code = sum(each.cost for each in own) >= EXPLAINS * (slow - fast)
    spot = is_compiled_code and hottest(study.spots) or Spot(study.stack, slow)
    contrast = Contrast(Basis.SIDE, fast, oracle.fast)
    return [of_anomaly(Anomaly(Mechanism.DIFFERS, spot.stack[0], replace(spot, cost=slow), contrast), study, slow)]
