"""Samples what each computation takes and gives, for the sides to be compared by."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..recorder import Record, Recorder
from .watcher import Watcher

# Elements that are kept of one run's inputs or outputs, and of each array at the least.
ELEMENTS, LEAST_ELEMENTS = 1024, 16
MOST_RESULTS = 500


class Results(Watcher):
    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        super().__init__(recorder, job)
        self._turns: Counter[tuple[str, str]] = Counter()
        self._results: list[dict[str, Any]] = []

    def run(self, record: Record, jaxpr: Any, arguments: Sequence[Any], execute: Callable[[], Any]) -> Any:
        here: dict[str, Any] = self.here(record.name) | {"eager": record.eager}
        turn = self._turns[key := (record.name, here["distinction"])]
        self._turns[key] += 1
        # The first, and then every power of two.
        if turn & (turn - 1) or record.eager and len(self._results) >= MOST_RESULTS:
            return execute()
        with self.recorder.unseen():
            inputs = sampled(as_numpy([*getattr(jaxpr, "consts", ()), *arguments]))
        outputs = execute()
        with self.recorder.unseen():
            self._results.append(
                {"culprit": here, "turn": turn, "inputs": inputs, "outputs": sampled(as_numpy(outputs))}
            )
        return outputs

    def explains(self, error: BaseException) -> bool:
        return isinstance(error, (AssertionError, SystemExit))

    def report(self) -> dict[str, Any]:
        return {"compared": self._results}


def as_numpy(tree: Any) -> list[Any]:
    """Copies of its numbers and arrays."""
    leaves = [leaf for leaf in jax.tree_util.tree_leaves(tree) if is_array(leaf) or type(leaf) in (int, float, bool)]
    return [np.array(jax.random.key_data(leaf) if _is_key(leaf) else leaf) for leaf in leaves]


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array) or isinstance(leaf, (np.ndarray, np.generic)) and leaf.dtype.kind not in "OSU"


def _is_key(leaf: Any) -> bool:
    return hasattr(leaf, "dtype") and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def epsilon(array: Any) -> float:
    return float(jax.numpy.finfo(array.dtype).eps) if jax.dtypes.issubdtype(array.dtype, np.inexact) else 0.0


def flat(array: Any) -> Any:
    """As real numbers."""
    parts = (array.real, array.imag) if array.dtype.kind == "c" else (array,)
    return np.concatenate([part.ravel().astype(float) for part in parts])


def sampled(arrays: list[Any], also: Sequence[Sequence[int]] = ()) -> list[dict[str, Any]]:
    """Evenly spread elements, the extremes, and for each array those at the positions in `also`."""
    count, samples = max(LEAST_ELEMENTS, ELEMENTS // max(1, len(arrays))), []
    for number, array in enumerate(arrays):
        values = flat(array)
        positions = [*np.linspace(0, values.size - 1, min(values.size, count)).astype(int), *(also and also[number])]
        extremes = [values.min().item(), values.max().item()] if values.size > count else []
        samples.append(
            {"shape": array.shape, "epsilon": epsilon(array), "values": [*values[positions].tolist(), *extremes]}
        )
    return samples
