"""Finds the rounds of a Python loop among a block's operations: the same sites and types, again and again."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from reducer.graph.model import Kind, Op

NUMBER = re.compile(r"(?<![\w.$])-?\d+(?:\.\d*)?(?:e[-+]?\d+)?(?![\w.])")
# Fewer operations than this are shorter to write out than as a loop.
LEAST_SAVED = 6


@dataclass(frozen=True)
class Repeats:
    starts: Sequence[int]
    """Of the rounds that are alike. Others, a little different, may stand between them."""
    period: int

    @property
    def span(self) -> range:
        return range(self.starts[0], self.starts[-1] + self.period)

    @property
    def count(self) -> int:
        return round(len(self.span) / self.period)

    @property
    def pair(self) -> tuple[int, int]:
        """Two neighbours from the middle, since the first and last rounds often differ from the rest."""
        pairs = [(a, b) for a, b in itertools.pairwise(self.starts) if b - a == self.period]
        return pairs[len(pairs) // 2]


def likeness(op: Op) -> Hashable:
    if op.kind is Kind.SINK:
        return op.key
    types = tuple(value.type for value in (*op.inputs, *op.outputs))
    inside = tuple((*(Kind.SINK if o.kind is Kind.SINK else likeness(o) for o in b.ops), None) for b in op.blocks)
    return hash((op.site, op.kind, op.length, NUMBER.sub("#", op.text), types, inside))


def best_repeats(keys: Sequence[Hashable]) -> Repeats | None:
    """Those that cover most. Any operation that recurs may begin a round."""
    positions: dict[Hashable, list[int]] = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    found, seen = [], set()
    for starts in positions.values():
        gaps = tuple(b - a for a, b in itertools.pairwise(starts))
        if gaps and gaps not in seen:
            seen.add(gaps)
            period = Counter(gaps).most_common(1)[0][0]
            rounds = [tuple(keys[start : start + period]) for start in starts]
            usual = Counter(rounds).most_common(1)[0][0]
            found += _runs([s for s, ops in zip(starts, rounds, strict=True) if ops == usual], period)
    worthwhile = [r for r in found if (len(r.starts) - 1) * r.period >= LEAST_SAVED]
    if not worthwhile:
        return None
    best = max(worthwhile, key=lambda r: (len(r.starts) * r.period, -r.period))
    # The same rounds, cut at another operation, may cover a little more. The loop's own cut comes first.
    return next(r for r in worthwhile if r.period == best.period and r.count >= best.count - 1)


def _runs(starts: list[int], period: int) -> list[Repeats]:
    """All of them as one, if they are most of what they span. Or else each unbroken run."""
    runs: list[list[int]] = []
    for start in starts:
        if runs and start - runs[-1][-1] == period:
            runs[-1].append(start)
        elif not runs or start - runs[-1][-1] > period:
            runs.append([start])
    whole = Repeats([start for run in runs for start in run], period)
    runs = [run for run in runs if len(run) > 1]
    return [whole] if runs and 2 * len(whole.starts) > whole.count else [Repeats(run, period) for run in runs]
