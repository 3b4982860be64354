"""Whether a tree is slow, from as few runs as the noise allows."""

import logging
import math
import statistics
from collections import defaultdict
from collections.abc import Callable

from oracles import Verdict
from oracles.gauges.base import TIMING_NOISE
from reducer.claim.noise import STEP, Decision, decide, log_of
from reducer.errors import ReduceError
from reducer.search.trail import BEYOND_LUCK

log = logging.getLogger(__name__)

# Two timings that differ by less than this factor may be of the same program.
SAME = math.exp(2 * TIMING_NOISE)


class Verdicts:
    def __init__(self, measure: Callable[[str, int], Verdict]) -> None:
        """`measure` takes a tree and the number of its run, and raises `ReduceError` if it does not run."""
        self._measure, self._bar = measure, 1.0
        self._of: dict[str, list[Verdict]] = defaultdict(list)
        self.problems: dict[str, str] = {}
        """Why each tree that was skipped does not run."""

    def is_slow(self, tree: str, surely: bool = False) -> bool | None:
        """None if it does not run. `surely` trusts no single timing that a stall of the machine could explain."""
        verdicts = self._of[tree]
        while tree not in self.problems and self._is_in_doubt(verdicts, surely):
            try:
                verdicts.append(self._measure(tree, len(verdicts)))
                log.debug("tree %.10s: %s", tree, verdicts[-1])
            except ReduceError as error:
                log.debug("tree %.10s is skipped: %s", tree, error)
                self.problems[tree] = str(error)
        return self.known(tree)

    def known(self, tree: str) -> bool | None:
        """From the runs so far."""
        if tree in self.problems or not self._of[tree]:
            return None
        verdict = self.typical(tree)
        return verdict.margin > self._bar if verdict.noisy else verdict.holds

    def typical(self, tree: str) -> Verdict:
        """Noise mostly adds, so of two it is the lower."""
        verdicts = sorted(self._of[tree], key=lambda verdict: verdict.margin)
        return verdicts[(len(verdicts) - 1) // 2]

    def keep_clear_of(self, good: str, bad: str) -> None:
        """Moves the bar away from the two ends. Near either, luck would say on which side of it their like falls."""
        low, high = self.typical(good).margin * SAME, self.typical(bad).margin / SAME
        self._bar = min(max(1.0, low), high) if low < high else statistics.geometric_mean([low, high])

    def rise(self, fast: str, slow: str) -> float:
        """How many times as costly the one is. Without noise, any step over the bar is a clear one."""
        before, after = self.typical(fast), self.typical(slow)
        return after.margin / before.margin if after.noisy and before.margin > 0 else math.inf

    def _is_in_doubt(self, verdicts: list[Verdict], surely: bool) -> bool:
        if not verdicts:
            return True
        if not verdicts[0].noisy or len(verdicts) >= STEP.most_runs:
            return False
        logs = [log_of(verdict.margin / self._bar) for verdict in verdicts]
        if surely and len(logs) == 1 and abs(logs[0]) < math.log(BEYOND_LUCK):
            return True
        return decide(logs, TIMING_NOISE, STEP.risk) is Decision.AGAIN
