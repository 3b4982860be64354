"""Holds a program's figures against their limits, and tells how much of an excess is that of known culprits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from reducer.gate.figures import Figures, Function
from reducer.gate.matching import Pair, match

# What `ratio` compares, when it names no metric.
COMPARED = ("run_time", "compile_time", "compiles", "peak_memory", "wall_time")
# Under `ratio`, a time that is less than this, or than this share of the wall time, cannot be why a program is slow.
NEGLIGIBLE_SECONDS, NEGLIGIBLE_SHARE = 0.1, 0.05
# A time that the oracle names is compared down to what the scheduler can add to any.
JITTER_SECONDS = 0.02
# A function is notable once it has gained more than this. There are many, and one of them is always unlucky.
NOTABLE_SECONDS, NOTABLE_BYTES, NOTABLE_COMPILES = 0.25, 30e6, 3
# jax's own operations are compiled for each shape that the code around them has, so their counts move with any edit.
NOTABLE_EAGER_COMPILES = 15
# A function adds up to this multiple of its own figure to the program's: Python around it; inputs and their copies.
WITH_OVERHEAD = {"wall_time": 1.3, "peak_memory": 3.0}

IsKnown = Callable[[Function, str], bool]


@dataclass(frozen=True)
class Excess:
    """One figure and its limit. It need not be over it."""

    metric: str
    figure: float
    before: float
    limit: float
    without_known: float
    """The figure, had the known culprits cost no more than before."""
    culprit: Function
    """What adds most to it; a known one only if the rest is within the limit."""
    is_total: bool

    @property
    def is_over(self) -> bool:
        return self.figure > self.limit

    @property
    def fails(self) -> bool:
        return self.without_known > self.limit

    @property
    def ratio(self) -> float:
        return self.figure / max(self.before, 1e-7)


class Limits:
    def __init__(self, now: Figures, before: Figures, program: str, is_known: IsKnown) -> None:
        """For a threshold, `before` is a program that does nothing."""
        self._now, self._before, self._is_known = now, before, is_known
        self._pairs = match(now.functions, before.functions)
        self._rest = Function(program)
        """Stands for what no compiled function accounts for, such as the time in Python."""

    def under_any_ratio(self, ratio: float) -> Iterator[Excess]:
        least_seconds = max(NEGLIGIBLE_SECONDS, NEGLIGIBLE_SHARE * self._now.totals["wall_time"])
        for metric in COMPARED:
            if metric in self._now.told:
                yield from self.under_ratio(metric, ratio, least_seconds)

    def under_ratio(self, metric: str, ratio: float, least_seconds: float = JITTER_SECONDS) -> Iterator[Excess]:
        """The total, and then each function that both sides have."""
        least = least_seconds if metric.endswith("_time") else 0.5  # of a compile, or a byte
        yield self.total(metric, max(ratio * self._before.totals[metric], least))
        for pair in self._pairs:
            if pair.before is not None:
                now, before = pair.now[metric], pair.before[metric]
                limit = max(ratio * before, before + _notable(pair.function, metric)) + pair.inherited[metric]
                yield Excess(metric, now, before, limit, now - self._accepted(pair, metric), pair.function, False)

    def total(self, metric: str, limit: float) -> Excess:
        figure, before, overhead = self._now.totals[metric], self._before.totals[metric], WITH_OVERHEAD.get(metric, 1.0)
        combined = max if metric == "peak_memory" else sum
        added = {pair.function: overhead * pair.rise(metric) for pair in self._pairs}
        added[self._rest] = max(0.0, figure - before - combined([0.0, *added.values()]))
        accepted = {pair.function: overhead * self._accepted(pair, metric) for pair in self._pairs}
        accepted_rest = added[self._rest] if self._is_known(self._rest, metric) else 0.0
        unknown = {function: added[function] - share for function, share in accepted.items()}
        # The allowance for a known culprit's overhead must not cover what another function is seen to cost.
        seen = combined([0.0, *unknown.values()]) / overhead
        without_known = figure - combined([0.0, *accepted.values()]) - accepted_rest
        without_known = min(figure, max(without_known, before + seen))
        unknown[self._rest] = added[self._rest] - accepted_rest
        blamed = unknown if without_known > limit else added
        return Excess(metric, figure, before, limit, without_known, max(blamed, key=blamed.__getitem__), True)

    def _accepted(self, pair: Pair, metric: str) -> float:
        """The part of a function's rise that is known."""
        if self._is_known(pair.function, metric):
            return pair.rise(metric)
        phases = ("compile_time", "run_time") if metric == "wall_time" else ()
        return min(pair.rise(metric), sum(pair.rise(phase) for phase in phases if self._is_known(pair.function, phase)))


def _notable(function: Function, metric: str) -> float:
    if metric == "compiles":
        return NOTABLE_EAGER_COMPILES if function.eager else NOTABLE_COMPILES
    return NOTABLE_BYTES if metric == "peak_memory" else NOTABLE_SECONDS


def worst(excesses: Sequence[Excess]) -> Excess:
    """The one to report. A total comes before a function, since the oracle then holds as it was written."""
    if over := [excess for excess in excesses if excess.is_over]:
        return max(over, key=lambda excess: (excess.fails, excess.is_total, excess.ratio))
    return max(excesses, key=lambda excess: (excess.is_total, excess.figure / excess.limit))
