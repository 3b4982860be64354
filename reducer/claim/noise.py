"""The one sequential test, and the noise that it allows for."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

# The first guess at the noise counts as this many repeated measurements.
GUESS_WEIGHT = 4


@dataclass(frozen=True)
class Proof:
    """How sure a judgement must be."""

    risk: float
    least_runs: int
    most_runs: int
    presumed: bool = False
    """It holds unless it is shown not to."""
    is_afresh: bool = False
    """No earlier trial counts, and none runs beside these."""


# A wrong step is undone later, so it may be cheap. A wrong repro is handed over.
STEP = Proof(risk=0.15, least_runs=1, most_runs=3)
HARMLESS = replace(STEP, presumed=True)
AUDIT = replace(HARMLESS, is_afresh=True)
ONE_RUN = Proof(risk=0.5, least_runs=1, most_runs=1)
CONFIRMATION = Proof(risk=0.002, least_runs=2, most_runs=7)


class Decision(Enum):
    YES = "yes"
    NO = "no"
    AGAIN = "again"


def decide(log_margins: Sequence[float], noise: float, risk: float) -> Decision:
    """Measure again until the median is too far from the threshold to be luck. Noise mostly adds, so ties go low."""
    middle = statistics.median_low(log_margins)
    luck = statistics.NormalDist().inv_cdf(1 - risk) * noise / math.sqrt(len(log_margins))
    return Decision.YES if middle >= luck else Decision.NO if middle < -luck else Decision.AGAIN


def prove(logs: Sequence[float], noise: float, proof: Proof) -> Decision:
    """As `decide`, within the proof's fewest and most runs."""
    decision, may_go_on = decide(logs, noise, proof.risk), len(logs) < proof.most_runs
    if decision is Decision.YES and len(logs) >= proof.least_runs:
        return decision
    if decision is Decision.NO:
        # What is presumed to hold is not refuted by one run, nor by two that disagree.
        is_unanimous = len(logs) > 1 and max(logs) < 0 or logs[-1] == -math.inf or not noise
        return Decision.AGAIN if proof.presumed and may_go_on and not is_unanimous else decision
    if len(logs) > proof.least_runs > 1 and min(logs) < 0:
        # Then only the median can still prove it, and more runs like these might not.
        may_go_on &= decide([statistics.median_low(logs)] * proof.most_runs, noise, proof.risk) is Decision.YES
    if may_go_on:
        return Decision.AGAIN
    # So many runs that all hold are no luck either.
    decisive = min(logs) if proof.least_runs > 1 else statistics.median_low(logs)
    return Decision.YES if proof.presumed or decisive >= 0 else Decision.NO


def log_of(margin: float) -> float:
    return math.log(margin) if margin > 0 else -math.inf


@dataclass(frozen=True)
class Noise:
    """The standard deviation of a margin's logarithm, pooled over all that was measured more than once."""

    squares: float
    count: int = GUESS_WEIGHT

    @classmethod
    def guessed(cls, level: float) -> "Noise":
        return cls(GUESS_WEIGHT * level**2)

    def after(self, log_margins: Sequence[float]) -> "Noise":
        if len(log_margins) < 2 or not all(map(math.isfinite, log_margins)):
            return self
        freedom = len(log_margins) - 1
        return Noise(self.squares + freedom * statistics.variance(log_margins), self.count + freedom)

    @property
    def level(self) -> float:
        return math.sqrt(self.squares / self.count)
