"""Compares the calls of two callables, until it has a pair that differs."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from ..costs.operations import bodies
from ..lift.capture import Captured
from ..recorder import Recorder
from ..values import describe
from .samples import as_numpy, epsilon, flat, is_array, sampled, scale
from .watcher import Watcher

# How many calls of the one are kept, for the other to be made with the same inputs.
WAITING = 16


@dataclass(frozen=True)
class _Call:
    function: Any
    leaves: list[Any]
    tree: Any
    outputs: list[Any]
    culprit: dict[str, Any]

    @property
    def arrays(self) -> list[Any]:
        return list(filter(is_array, self.leaves))

    @functools.cached_property
    def checksums(self) -> tuple[str, set[str]]:
        """Of all its inputs as one, which is the same for a list and its stack, and of each."""
        inputs = as_numpy(self.leaves)
        return _checksum(inputs), {_checksum([array]) for array in inputs}

    def shares_its_inputs(self, other: _Call) -> bool:
        """One may take more, as when the other closes over its weights."""
        (whole, ours), (other_whole, theirs) = self.checksums, other.checksums
        return whole == other_whole or bool(ours and theirs) and (ours <= theirs or theirs <= ours)

    def again(self, *arrays: Any) -> Any:
        remaining = iter(arrays)
        leaves = [next(remaining) if is_array(leaf) else leaf for leaf in self.leaves]
        args, kwargs = jax.tree_util.tree_unflatten(self.tree, leaves)
        return self.function(*args, **kwargs)


class Pairs(Watcher):
    def __init__(self, recorder: Recorder, job: dict[str, Any], on_found: Callable[[], None]) -> None:
        super().__init__(recorder, job)
        self._on_found = on_found
        self._calls: dict[str, deque[_Call]] = {name: deque(maxlen=WAITING) for name in job["calls"]}
        self._results: list[dict[str, Any]] = []
        self._excess = -1.0

    def call(self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._found:
            return function(*args, **kwargs)
        leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
        with self.recorder.unseen():
            leaves = [leaf.copy() if is_array(leaf) else leaf for leaf in leaves]  # it may be donated
        outputs = function(*args, **kwargs)
        with self.recorder.unseen():
            call = _Call(function, leaves, tree, as_numpy(outputs), self.here(name))
            self._calls[name].append(call)
            others = (other for key, calls in self._calls.items() if key != name for other in reversed(calls))
            if other := next(filter(call.shares_its_inputs, others), None):
                self._compare([call, other] if name == self.job["calls"][0] else [other, call])
        if self._found:
            self._on_found()
        return outputs

    def _compare(self, pair: list[_Call]) -> None:
        excess, positions = _excess(pair[0].outputs, pair[1].outputs, self.job["tolerance"])
        if excess > self._excess:
            self._excess = excess
            self._results = [self._result(call, positions) for call in pair]

    @property
    def _found(self) -> bool:
        return self._excess > 1

    def _result(self, call: _Call, positions: list[list[int]]) -> dict[str, Any]:
        inputs, control, jaxpr = as_numpy(call.leaves), [], None
        if self._found:
            with contextlib.suppress(Exception):  # it may be NumPy's, or need its values
                jaxpr = jax.make_jaxpr(call.again)(*call.arrays)
            with contextlib.suppress(Exception):
                control = as_numpy(call.again(*map(_ordinary, call.arrays)))
        if jaxpr and self.recorder.capture:
            captured = Captured(jaxpr, arguments=list(map(describe, call.arrays)), is_compared=True)
            self.recorder.capture.functions[call.culprit["name"]] = captured
        operations = Counter(_operations(jaxpr) if jaxpr else ())
        return {
            "culprit": call.culprit | {"operations": operations, "fingerprint": _checksum([*call.outputs, *control])},
            "inputs": sampled(inputs),
            "outputs": sampled(call.outputs, positions),
            "control": sampled(control),
        }

    def explains(self, error: BaseException) -> bool:
        return self._found and self.is_a_check(error)

    def report(self) -> dict[str, Any]:
        return {"compared": self._results}


def _checksum(arrays: list[Any]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _excess(left: list[Any], right: list[Any], tolerance: float | None) -> tuple[float, list[list[int]]]:
    """How many times the tolerance they differ by, and where each array differs most. The tool judges the samples."""
    if [array.shape for array in left] != [array.shape for array in right]:
        return math.inf, []
    excess, positions = 0.0, list[list[int]]()
    for ours, theirs in zip(left, right, strict=True):
        x, y = (flat(array.astype(np.result_type(ours, theirs, float))) for array in (ours, theirs))
        with np.errstate(all="ignore"):
            sizes = np.maximum(np.maximum(np.abs(x), np.abs(y)), max(scale(ours), scale(theirs)))
            gaps = np.nan_to_num(np.abs(x - y) / sizes, nan=np.inf)
            gaps[(x == y) | np.isnan(x) & np.isnan(y)] = 0.0
            allowed = tolerance or math.sqrt(max(epsilon(ours), epsilon(theirs)))
            excess = max(excess, gaps.max() / allowed if gaps.any() else 0.0)
        positions.append([gaps.argmax()] if ours.size else [])
    return float(excess), positions


def _ordinary(array: Any) -> Any:
    """Positive, of middling size and all different: what few faults need. Indices only change places."""
    if not jax.dtypes.issubdtype(array.dtype, np.floating):
        return jax.numpy.roll(array, 1) if isinstance(array, jax.Array) else np.roll(array, 1)
    drawn = np.random.default_rng(0).uniform(0.25, 0.75, array.shape).astype(array.dtype)
    return jax.numpy.asarray(drawn) if isinstance(array, jax.Array) else drawn


def _operations(jaxpr: Any) -> Iterator[str]:
    """Each with its literals, so that an edit to one of those shows too."""
    for eqn in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        inner = list(bodies(eqn))
        yield from (name for body in inner for name in _operations(body))
        if not inner and eqn.primitive.name != "convert_element_type":
            literals = [str(atom.val) for atom in eqn.invars if hasattr(atom, "val") and not atom.aval.shape]
            yield " ".join([eqn.primitive.name, *literals])
