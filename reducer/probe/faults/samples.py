"""Arrays as the tool gets them, to compare with others."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

# Elements that are kept of one run's inputs or outputs, and of each array at the least.
ELEMENTS, LEAST_ELEMENTS = 1024, 16
# Elements that are so many times larger than the next smaller one are of another sort, such as a mask's.
LEAP = 100


def as_numpy(tree: Any) -> list[Any]:
    """Copies of its numbers and arrays."""
    leaves = [leaf for leaf in jax.tree_util.tree_leaves(tree) if is_array(leaf) or _is_number(leaf)]
    return [np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf) for leaf in leaves]


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) or isinstance(leaf, (np.ndarray, np.generic)) and leaf.dtype.kind not in "OSU"


def _is_number(leaf: Any) -> bool:
    return type(leaf) in (int, float, complex, bool)


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def epsilon(array: Any) -> float:
    return float(jax.numpy.finfo(array.dtype).eps) if jax.dtypes.issubdtype(array.dtype, np.inexact) else 0.0


def flat(array: Any) -> Any:
    """As real numbers."""
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    return np.concatenate([part.ravel().astype(float) for part in parts])


def scale(array: Any) -> float:
    """The size of an ordinary element. What is left where such elements cancel is only as exact as they are."""
    values = array.ravel()[:: array.size // ELEMENTS | 1]
    sizes = np.unique(np.abs(flat(values)))
    sizes = sizes[np.isfinite(sizes)]
    # Most elements may be such remainders, as in an identity matrix that was computed.
    least = epsilon(array) ** 0.25 * min(1.0, sizes.max(initial=0.0))
    if not (sizes := sizes[sizes > least]).size:
        return least
    leaps = np.flatnonzero(sizes[1:] > LEAP * sizes[:-1])
    ordinary = sizes[: leaps[0] + 1] if leaps.size else sizes
    return float(ordinary[(ordinary.size - 1) // 2])


def sampled(arrays: list[Any], also: Sequence[Sequence[int]] = ()) -> list[dict[str, Any]]:
    """Evenly spread elements, the extremes, and for each array those at the positions in `also`."""
    count, samples = max(LEAST_ELEMENTS, ELEMENTS // max(1, len(arrays))), []
    for number, array in enumerate(arrays):
        values = flat(array)
        spread = np.linspace(0, values.size - 1, min(values.size, count)).astype(int)
        picked = values.take([*spread, *(also and also[number])], mode="wrap").tolist()
        extremes = [values.min().item(), values.max().item()] if values.size > count else []
        sample = {"shape": array.shape, "epsilon": epsilon(array), "scale": scale(array), "values": picked + extremes}
        samples.append(sample | {"checksum": hashlib.sha256(values).hexdigest()[:16] if extremes else ""})
    return samples


def whole(array: Any) -> str:
    """All elements, in the order of `flat`."""
    values = flat(array)
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    values = narrow if np.array_equal(narrow, values, equal_nan=True) else values
    return f"{values.dtype.str}:{base64.b64encode(values).decode()}"
