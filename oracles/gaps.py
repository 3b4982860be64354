"""How far apart two results are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from oracles.measurement import Sample


@dataclass(frozen=True)
class Gap:
    size: float = 0.0
    """The largest difference, as a share of the largest element."""
    tolerance: float = 0.0
    kind: str = "in floats"
    left: float = 0.0
    right: float = 0.0
    """The two elements that differ most."""

    @property
    def is_mismatch(self) -> bool:
        return self.size > self.tolerance

    @property
    def rank(self) -> tuple[bool, float]:
        return self.is_mismatch, self.size


def widest(left: Sequence[Sample], right: Sequence[Sample], tolerance: float | None = None) -> Gap:
    """Without a tolerance, floats must agree in half of the coarser type's digits, and whole numbers exactly."""
    if [tuple(sample.shape) for sample in left] != [tuple(sample.shape) for sample in right]:
        return Gap(math.inf, kind="in shape")
    gaps = (_between(ours, theirs, tolerance) for ours, theirs in zip(left, right, strict=True))
    return max(gaps, key=lambda gap: gap.rank, default=Gap())


def _between(ours: Sample, theirs: Sample, tolerance: float | None) -> Gap:
    epsilon = max(ours.epsilon, theirs.epsilon)
    tolerance = math.sqrt(epsilon) if tolerance is None else tolerance
    pairs = [(x, y) for x, y in zip(ours.values, theirs.values, strict=False) if x != y and repr(x) != repr(y)]
    if odd := [pair for pair in pairs if not all(map(math.isfinite, pair))]:
        return Gap(math.inf, tolerance, "in where they are finite", *odd[0])
    x, y = max(pairs, key=lambda pair: abs(pair[0] - pair[1]), default=(0.0, 0.0))
    size = abs(x - y) / largest([ours, theirs]) if pairs else 0.0
    return Gap(size, tolerance, "in floats" if epsilon else "in whole numbers", x, y)


def largest(samples: Sequence[Sample]) -> float:
    return max((abs(x) for sample in samples for x in sample.values if math.isfinite(x)), default=0.0)
