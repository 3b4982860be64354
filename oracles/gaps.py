"""How far apart two results are, element by element."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oracles.measurement import Sample


@dataclass(frozen=True)
class Gap:
    size: float = 0.0
    """The largest difference between two elements, as a share of their size, or of an ordinary element's."""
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


def are_compared_in_full(left: Sequence[Sample], right: Sequence[Sample]) -> bool:
    """Of arrays of the same shapes. One whose sample has all of it has no checksum."""
    pairs = zip(left, right, strict=True)
    return all(ours.checksum == theirs.checksum or ours.whole and theirs.whole for ours, theirs in pairs)


def _between(ours: Sample, theirs: Sample, tolerance: float | None) -> Gap:
    epsilon = max(ours.epsilon, theirs.epsilon)
    tolerance = math.sqrt(epsilon) if tolerance is None else tolerance
    kind = "in floats" if epsilon else "in whole numbers"
    x, y = _differing_elements(ours, theirs)
    if not x.size:
        return Gap(0.0, tolerance, kind)
    if (odd := np.flatnonzero(~(np.isfinite(x) & np.isfinite(y)))).size:
        return Gap(math.inf, tolerance, "in where they are finite", float(x[odd[0]]), float(y[odd[0]]))
    sizes = np.maximum(np.maximum(np.abs(x), np.abs(y)), max(ours.scale, theirs.scale))
    gaps = np.abs(x - y) / sizes
    worst = gaps.argmax()
    return Gap(float(gaps[worst]), tolerance, kind, float(x[worst]), float(y[worst]))


def _differing_elements(ours: Sample, theirs: Sample) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    in_full = ours.whole and theirs.whole and ours.checksum != theirs.checksum
    x, y = (_decoded(sample.whole) if in_full else np.array(sample.values) for sample in (ours, theirs))
    x, y = x[: y.size], y[: x.size]  # one may be complex
    differ = (x != y) & ~(np.isnan(x) & np.isnan(y))
    return x[differ].astype(float), y[differ].astype(float)


def _decoded(whole: str) -> NDArray[np.float64]:
    dtype, _, text = whole.partition(":")
    return np.frombuffer(base64.b64decode(text), dtype)


def largest(samples: Sequence[Sample]) -> float:
    return max((abs(x) for sample in samples for x in sample.values if math.isfinite(x)), default=0.0)
