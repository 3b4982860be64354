"""The one sequential test, and the noise that it allows for."""

import math
import statistics
from collections.abc import Sequence
from enum import Enum

# The first guess at the noise counts as this many repeated measurements.
GUESS_WEIGHT = 4


class Decision(Enum):
    YES = "yes"
    NO = "no"
    AGAIN = "again"


def decide(log_margins: Sequence[float], noise: float, risk: float) -> Decision:
    """Measure again until the median is too far from the threshold to be luck. Noise mostly adds, so ties go low."""
    middle = statistics.median_low(log_margins)
    luck = statistics.NormalDist().inv_cdf(1 - risk) * noise / math.sqrt(len(log_margins))
    return Decision.YES if middle >= luck else Decision.NO if middle < -luck else Decision.AGAIN


class Noise:
    """The standard deviation of a margin's logarithm, pooled over all that was measured more than once."""

    def __init__(self, guess: float) -> None:
        self._alone: list[Sequence[float]] = []
        self._squares, self._count = GUESS_WEIGHT * guess**2, GUESS_WEIGHT

    def learn(self, log_margins: Sequence[float], alone: bool = False) -> None:
        self._alone += [log_margins] * alone
        if len(log_margins) > 1 and all(map(math.isfinite, log_margins)):
            self._squares += statistics.variance(log_margins) * (len(log_margins) - 1)
            self._count += len(log_margins) - 1

    def level_alone(self, log_margins: Sequence[float]) -> float:
        """For runs like these, which have the machine to themselves. Crowded trials give only the first guess."""
        own = Noise(self.level)
        for repeats in (*self._alone, log_margins):
            own.learn(repeats)
        return own.level

    @property
    def level(self) -> float:
        return math.sqrt(self._squares / self._count)
