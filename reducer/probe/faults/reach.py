"""Which elements of a primitive's operands each element of its results depends on."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .marks import Kind, Marked, are

# Those that only move elements, with the positions of the operands that are moved. The others are indices.
MOVES = {
    **dict.fromkeys("broadcast_in_dim concatenate pad reshape rev slice split squeeze".split(), slice(None)),
    **dict.fromkeys("stack tile transpose unstack".split(), slice(None)),
    "dynamic_slice": slice(1),
    "gather": slice(1),
    "dynamic_update_slice": slice(2),
    "scatter": slice(0, 3, 2),
}
COPIES = {"convert_element_type", "copy", "name", "reduce_precision", "sharding_constraint", "stop_gradient"}
ELEMENTWISE = COPIES | set(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh bessel_i0e bessel_i1e cbrt ceil clamp complex conj cos
    cosh digamma div eq eq_to erf erf_inv erfc exp exp2 expm1 floor ge gt igamma igammac imag integer_pow is_finite le
    le_to lgamma log log1p logistic lt lt_to max min mul ne neg nextafter not or polygamma pow real rem round rsqrt
    shift_left shift_right_arithmetic shift_right_logical sign sin sinh sqrt square sub tan tanh xor""".split()
)
REDUCTIONS = {f"reduce_{name}" for name in ("sum", "prod", "max", "min", "and", "or")}
# An operand that decides the result by itself, whatever finite value the other has.
DECISIVE = {"mul": 0, "and": False, "or": True}


def carried(eqn: Any, operands: Sequence[Marked], results: Sequence[Any]) -> list[Any]:
    """For each element of each result, the highest code among those that it depends on."""
    found = _carried(eqn, operands, results) if any(operand.codes is not None for operand in operands) else [0]
    found = found * len(results) if len(found) == 1 else found
    return [np.broadcast_to(codes, np.shape(result)) for codes, result in zip(found, results, strict=True)]


def _carried(eqn: Any, operands: Sequence[Marked], results: Sequence[Any]) -> list[Any]:
    name, first = eqn.primitive.name, operands[0].all_codes
    if name in MOVES:
        return _moved(eqn, operands)
    if name in ("device_put", "optimization_barrier"):
        return [operand.all_codes for operand in operands]
    if name == "select_n":
        return [_selected(operands[0], operands[1:])]
    if name in DECISIVE:
        left, right = operands
        return [np.maximum(_unless_decided(left, right, name), _unless_decided(right, left, name))]
    if name in ELEMENTWISE or name == "bitcast_convert_type" and first.shape == np.shape(results[0]):
        return [functools.reduce(np.maximum, (operand.all_codes for operand in operands))]
    if name in REDUCTIONS:
        return [first.max(tuple(eqn.params["axes"]), initial=0)]
    if name in ("argmax", "argmin"):
        # An infinity that loses plays no part. A NaN always wins.
        (axis,) = eqn.params["axes"]
        winners = np.take_along_axis(first, np.expand_dims(np.asarray(results[0]), axis), axis).squeeze(axis)
        return [np.maximum(winners, np.where(are(first, Kind.HIDDEN, Kind.TESTED), first, 0).max(axis))]
    if name == "dot_general":
        return [_contracted(eqn.params["dimension_numbers"], first, operands[1].all_codes)]
    return [highest(operands)]


def highest(arrays: Sequence[Marked]) -> int:
    return max((int(array.codes.max()) for array in arrays if array.codes is not None), default=0)


def _moved(eqn: Any, operands: Sequence[Marked]) -> list[Any]:
    """The primitive itself moves the codes."""
    name = eqn.primitive.name
    moving = range(len(operands))[MOVES[name]]
    arguments = [operand.all_codes if i in moving else operand.value for i, operand in enumerate(operands)]
    moved = eqn.primitive.bind(*arguments, **eqn.params | ({"fill_value": 0} if name == "gather" else {}))
    of_indices: Any = highest([operand for i, operand in enumerate(operands) if i not in moving])
    if name == "gather" and of_indices:
        of_indices = np.expand_dims(operands[1].codes.max(-1), eqn.params["dimension_numbers"].offset_dims)
    return [np.maximum(np.asarray(each), of_indices) for each in (moved if eqn.primitive.multiple_results else [moved])]


def _selected(which: Marked, cases: Sequence[Marked]) -> Any:
    position = np.asarray(which.value).astype(int)
    chosen = np.select([position == i for i in range(len(cases))], [case.all_codes for case in cases])
    if which.codes is None:
        return chosen
    return np.maximum(chosen, np.where(differ(cases), which.codes, 0))


def differ(cases: Sequence[Marked]) -> Any:
    return functools.reduce(np.logical_or, (np.asarray(case.value != cases[0].value) for case in cases))


def _unless_decided(operand: Marked, other: Marked, name: str) -> Any:
    value, codes = np.asarray(other.value), operand.all_codes
    is_sound = (other.all_codes == 0) | are(other.all_codes, Kind.MASKED_ZERO)
    is_decided = is_sound & (value == DECISIVE[name]) & (name == "mul" or value.dtype == bool)
    return np.where(is_decided & are(codes, Kind.HIDDEN, Kind.TESTED), 0, codes)


def _contracted(dimensions: Any, left: Any, right: Any) -> Any:
    """A product has the batch's axes, then the left's own, then the right's."""

    def own_axes(codes: Any, contracted: Sequence[int], batch: Sequence[int]) -> Any:
        own = [axis for axis in range(codes.ndim) if axis not in (*contracted, *batch)]
        ordered = codes.transpose(*batch, *own, *contracted)
        return np.asarray(ordered.max(tuple(range(len(batch) + len(own), codes.ndim)), initial=0))

    contracted, batches = dimensions
    left, right = map(own_axes, (left, right), contracted, batches)
    batch = len(batches[0])
    widened = left.reshape(left.shape + (1,) * (right.ndim - batch))
    return np.maximum(widened, np.expand_dims(right, tuple(range(batch, left.ndim))))
