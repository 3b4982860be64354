"""Which of a program's anomalies matter, and in what order. One that would save little is ordinary work."""

from collections.abc import Sequence
from dataclasses import replace

from oracles import Measurement
from oracles.builtin import Threshold
from oracles.choose import NOTABLE, measurable, round_down
from oracles.measurement import IN_BYTES
from reducer.findings.finding import Finding, as_ordinary_work, of_anomaly, scaled
from reducer.probe.costs.messages import Anomaly, Basis, Contrast, Cost, Mechanism, Spot, Study

# A gap matters from this share of the program's time or memory, or of the metric that the oracle names.
LEAST_SHARE = 0.1
# Where no oracle says what is slow, it must also be this large.
LEAST_SECONDS, LEAST_BYTES = 0.5, 200e6
MOST_ORDINARY = 3
# A picked threshold lies this far down the gap, so that the program meets it and the mended program does not.
DOWN_THE_GAP = 0.6


def whole_of(kind: Cost, measurement: Measurement, focus: str) -> float:
    """What a study's cost is a part of."""
    if kind in (Cost.COMPILING, Cost.RECOMPILING):
        return measurement[focus if focus in ("trace_time", "lower_time", "xla_time") else "compile_time"]
    return measurement[kind.value]


def fitted(studies: Sequence[Study], measurement: Measurement) -> list[Study]:
    """Watching slows a program, and the measurement is of plain `python`. No part may be more than its whole."""
    most = {
        Cost.RUNNING: measurement["run_time"],
        Cost.COMPILING: measurement["compile_time"],
        Cost.PYTHON: max(0.0, measurement["wall_time"] - measurement["compile_time"]),
    }

    def factor(kind: Cost) -> float:
        costs = [max([each.cost, *(a.spot.cost for a in each.anomalies)]) for each in studies if each.kind is kind]
        return most[kind] / sum(costs) if sum(costs) > most[kind] else 1.0

    factors = {kind: factor(kind) for kind in most}
    return [scaled(study, factors.get(study.kind, 1.0)) for study in studies]


def of_one_side(studies: Sequence[Study], measurement: Measurement, focus: str | None) -> list[Finding]:
    """`focus` is the oracle's metric, if there is an oracle. Abnormal findings come first, the largest gap leading."""
    abnormal, ordinary = list[Finding](), list[Finding]()
    for study in studies:
        whole = whole_of(study.kind, measurement, focus or "")
        found = [of_anomaly(anomaly, study, whole) for anomaly in study.anomalies]
        abnormal += (mattering := [finding for finding in found if _matters(finding, measurement, focus)])
        if not mattering and (work := as_ordinary_work(study, whole)):
            ordinary.append(replace(work, count=found[0].count) if study.kind is Cost.RECOMPILING else work)
    abnormal.sort(key=lambda finding: -_weight(finding, finding.gap, measurement, focus))
    ordinary.sort(key=lambda finding: -_weight(finding, finding.cost, measurement, focus))
    if focus not in IN_BYTES:
        ordinary = [each for each in ordinary if each.metric not in IN_BYTES]
    ordinary = _of_other_lines(ordinary, abnormal)
    notable = [each for each in ordinary if _weight(each, each.cost, measurement, focus) >= LEAST_SHARE]
    return abnormal + (notable[:MOST_ORDINARY] if notable or abnormal else ordinary[:1])


def _of_other_lines(ordinary: Sequence[Finding], abnormal: Sequence[Finding]) -> list[Finding]:
    """A line may run several computations. It is called ordinary once, and not if it has just been called abnormal."""
    first = {each.place: each for each in reversed([*abnormal, *ordinary])}
    return [each for each in ordinary if first[each.place] is each]


def could_lead(study: Study, studies: Sequence[Study], measurement: Measurement, focus: str | None) -> bool:
    """Whether it would be the worst finding, if it turned out that it should cost nothing."""
    spot = Spot(study.stack, study.cost)
    anomaly = Anomaly(Mechanism.COMPILER_SETTING, study.stack[0], spot, Contrast(Basis.COMPILER, 0.0))
    supposed = [replace(each, anomalies=[anomaly]) if each is study else each for each in studies]
    return any(finding.contrast is anomaly.contrast for finding in of_one_side(supposed, measurement, focus)[:1])


def _weight(finding: Finding, amount: float, measurement: Measurement, focus: str | None) -> float:
    if finding.metric == "peak_memory":
        return amount / max(measurement["peak_memory"] - measurement["idle_memory"], finding.cost, 1)
    if finding.metric == "collective_bytes":
        return amount / max(finding.whole, 1)
    if focus == "compiles":
        return finding.count / max(1, measurement["compiles"])
    return amount / max(finding.whole if focus not in (None, "wall_time") else measurement["wall_time"], 1e-9)


def _matters(finding: Finding, measurement: Measurement, focus: str | None) -> bool:
    if finding.metric == "compiles":  # an exact count, which grows with the length of a real run
        is_large = focus == "compiles" or finding.count >= NOTABLE["compiles"]
    elif focus is None or focus == "wall_time":
        is_large = finding.gap >= (LEAST_BYTES if finding.metric in IN_BYTES else LEAST_SECONDS)
        is_large &= focus is None or finding.metric not in IN_BYTES
    else:
        is_large = finding.gap >= measurable(finding.metric)
    return is_large and _weight(finding, finding.gap, measurement, focus) >= LEAST_SHARE


def oracle_for(finding: Finding, measurement: Measurement) -> Threshold:
    """One that holds because of the finding."""
    whole = measurement[finding.metric]
    if finding.metric == "compiles":
        return Threshold("compiles", round_down(whole - int(DOWN_THE_GAP * finding.count)))
    gap = min(finding.gap, whole - measurement["idle_memory"] if finding.metric == "peak_memory" else whole)
    return Threshold(finding.metric, round_down(whole - DOWN_THE_GAP * gap))
