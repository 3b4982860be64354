"""The claim: what was found in the user's program, and so what every step of a reduction must keep."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from oracles import Oracle, Sides
from oracles.builtin import CallRatio, SideRatio
from oracles.gauges import Gauge, Pointer, gauge_for
from oracles.reading import AtPlace
from oracles.units import times
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import LEAST_COPIES, WAITING, Anomaly, Basis, Cost, Mechanism, Sought, Study

# A candidate keeps this power of the gap: of 8 times what it should cost, 4.
KEPT_OF_THE_GAP = 2 / 3
# So many times makes a convincing repro, and no candidate is asked for more.
AMPLE_GAP = 4.0
# Where the gap only says what share of the cost is needless, as with a loop's copies, half of the cost is enough.
AMPLE_SHARE = 2.0
# Under this share of the working cost, a figure says more about the machine than about the program.
MEASURABLE = 0.25
# Filling this much memory takes too little time to pass for the bug. Where a twin rules that out, any laptop has more.
HARMLESS_BYTES, AFFORDABLE_BYTES = 2e8, 1e9
# These have no contrast that a study of one trial could measure.
NOT_STUDIED = (Mechanism.ORDINARY, Mechanism.DIFFERS, Mechanism.FAULT, Mechanism.GROWING_LOOP)
# These are about one call of jax, and another call would be another bug.
OF_ONE_CALL = (
    Mechanism.SLOW_FORM_OF_CALL,
    Mechanism.HIDDEN_WORK,
    Mechanism.EXPANDED_CALL,
    Mechanism.SLOW_KERNEL,
    Mechanism.SLOW_TO_CONVERGE,
)
# Very different operations show these, so the mechanism does not say which are the costly ones.
OF_ANY_OPERATION = (Mechanism.FAR_FROM_LIMIT, Mechanism.DIFFERS, Mechanism.ROLLED_LOOP, Mechanism.COMPILER_SETTING)
TO_THE_LIMIT = (Mechanism.FAR_FROM_LIMIT, Mechanism.DIFFERS)


@dataclass(frozen=True)
class Claim:
    gauge: Gauge
    """Reads the oracle's cost, and the computation that has it, off a trial."""
    finding: Finding | None = None
    may_grow: bool = True
    """A repro may be larger than the program was, in the size that drives the cost."""

    @classmethod
    def of(
        cls, oracle: Oracle, original: Sides, finding: Finding | None, endless: bool = False, may_grow: bool = True
    ) -> "Claim":
        """`endless` says that the program was stopped before its end."""
        pointer = None
        if finding and finding.contrast:
            metric = "cached_memory" if finding.mechanism is Mechanism.KEPT_BY_CACHE else finding.metric
            pointer = Pointer(metric, finding.function, frozenset(line.number for line in finding.stack))
        return cls(gauge_for(oracle, original, endless, pointer), finding, may_grow)

    @functools.cached_property
    def sought(self) -> Sought | None:
        """What each candidate is studied for. None for ordinary work and faults, and where side A is the contrast."""
        finding = self.finding
        if finding is None or finding.contrast is None or isinstance(self.gauge.lead, SideRatio):
            return None
        kind, contrast = Cost(finding.metric) if finding.metric in list(Cost) else None, finding.contrast
        if finding.mechanism is Mechanism.DIFFERS and isinstance(self.gauge.lead, CallRatio) and finding.limit:
            # The fast one alone is too weak a contrast: it is outdone by any function that does more work.
            return Sought(Cost.RUNNING, finding.mechanism, Basis.LIMIT)
        if kind is None or finding.mechanism in NOT_STUDIED:
            return None
        # Counting a loop's copies shows as much as to compile its `scan` would, in far less time.
        basis = Basis.BLOW_UP if finding.mechanism is Mechanism.UNROLLED_LOOP else contrast.basis
        return Sought(kind, finding.mechanism, basis, contrast.edit, contrast.options, is_compared=contrast.is_compared)

    @property
    def has_a_contrast(self) -> bool:
        return bool(self.sought) or isinstance(self.gauge.lead, SideRatio)

    @functools.cached_property
    def gap(self) -> float:
        """The program's own."""
        finding = self.finding
        if not (finding and self.sought):
            return self.gap_between(self.gauge.original, self.gauge.at_the_culprit)
        if finding.mechanism is Mechanism.UNROLLED_LOOP and finding.count < LEAST_COPIES:
            return 1.0  # only its twin showed a gap, and by a count of copies the program itself might fall short
        if finding.mechanism in TO_THE_LIMIT:
            return times(finding.function_cost, finding.limit)
        whole = finding.whole if self.sought.kind is Cost.PYTHON else max(finding.function_cost, finding.cost)
        return times(whole, whole - finding.gap)

    @property
    def gap_of_its_lines(self) -> float:
        """Without the rest of their function. Only a twin tells that."""
        finding = self.finding
        has_a_twin = finding and finding.contrast and self.sought and self.sought.basis is Basis.TWIN
        return min(AMPLE_GAP, times(finding.cost, finding.cost - finding.gap)) if finding and has_a_twin else 1.0

    def least_gap(self, widest: float) -> float:
        """`widest` is the widest that a step has had."""
        sought = self.sought
        is_a_share = sought and (
            sought.basis is Basis.BLOW_UP or sought.kind is Cost.PYTHON or sought.mechanism is Mechanism.COPY_IN_LOOP
        )
        return min(AMPLE_SHARE if is_a_share else AMPLE_GAP, max(self.gap, widest) ** KEPT_OF_THE_GAP)

    def gap_between(self, sides: Sides, at_place: AtPlace) -> float:
        """The culprit's cost on side B over its cost on side A."""
        if sides.a is None:
            return 1.0
        return times(*(self.gauge.read(Sides(side), at_place).cost for side in (sides.b, sides.a)))

    def anomaly_in(self, studies: Sequence[Study]) -> tuple[Anomaly, Study] | None:
        """The one with the claim's mechanism, or of several the one with the widest gap."""
        found = [
            (anomaly, study)
            for study in studies
            for anomaly in study.anomalies
            if self.sought and anomaly.mechanism is self.sought.mechanism and self._is_of_the_same_work(anomaly)
        ]
        return max(found, key=lambda pair: gap_of(*pair), default=None)

    def _is_of_the_same_work(self, anomaly: Anomaly) -> bool:
        """A candidate must not be far from the limit by a new kind of operation that has no limit, such as a sort."""
        finding = self.finding
        assert finding
        if anomaly.mechanism is Mechanism.FAR_FROM_LIMIT:
            return set(anomaly.examples) <= set(finding.examples)
        if anomaly.mechanism is Mechanism.SLOW_KERNEL and anomaly.examples != finding.examples:
            return False
        return anomaly.mechanism not in OF_ONE_CALL or anomaly.subject == finding.subject

    @property
    def needs_hot_spots(self) -> bool:
        """Ordinary work has no other mark. Nor does a gap tell enough of a compile time, where any long loop has one,
        or of a pair, whose two functions must go on doing the same."""
        sought, gauge = self.sought, self.gauge
        return not sought or sought.mechanism in OF_ANY_OPERATION or gauge.measures_compiling or not gauge.absolute

    @property
    def may_grow_freely(self) -> bool:
        """A ratio or a measured twin tells the bug at any size, so growth may make up for any cost that is cut."""
        has_a_twin = self.sought and self.sought.basis is Basis.TWIN and not self.needs_hot_spots
        return self.may_grow and bool(has_a_twin or not self.gauge.absolute)

    @property
    def spare_bytes(self) -> float:
        """That a repro's buffers may grow to, however small the program's were."""
        return AFFORDABLE_BYTES if self.may_grow_freely else HARMLESS_BYTES

    @property
    def working_cost(self) -> float:
        """Where the knob is turned to: quick to measure, and clear of the noise."""
        return min(self.gauge.clear, self.gauge.cause.cost)

    @property
    def least_cost(self) -> float:
        return MEASURABLE * self.working_cost


def gap_of(anomaly: Anomaly, study: Study) -> float:
    """How many times as much its whole function costs as it should, so that honest work beside it narrows the gap."""
    waiting = sum(
        spot.cost
        for spot in study.spots
        if study.kind is Cost.PYTHON and spot.path[-1:] and spot.path[-1].endswith(WAITING)
    )
    whole = max(study.cost - waiting, anomaly.spot.cost)
    return times(whole, whole - anomaly.spot.cost + anomaly.contrast.expected) if anomaly.contrast else 1.0
