"""Works out scalar arithmetic on literals, which inlining exposes and no person would leave in."""

from __future__ import annotations

import numpy as np

from .graph import Op, Value

_UFUNCS = {
    "add": np.add,
    "and": np.bitwise_and,
    "div": np.divide,
    "eq": np.equal,
    "ge": np.greater_equal,
    "gt": np.greater,
    "le": np.less_equal,
    "lt": np.less,
    "max": np.maximum,
    "min": np.minimum,
    "mul": np.multiply,
    "ne": np.not_equal,
    "neg": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "sub": np.subtract,
}
# The operand that leaves the other one as it is. Derivatives start from a factor of one.
_NEUTRAL = {"mul": 1, "and": True, "or": False}


def fold(op: Op) -> Value | None:
    """The value that the op's output is known to equal, if there is one."""
    if op.name == "select_n" and isinstance(op.inputs[0].literal, int):
        chosen = op.inputs[1:][op.inputs[0].literal :][:1]
        return chosen[0] if chosen and chosen[0].shape == op.output.shape else None
    if op.name not in _UFUNCS or (op.name == "div" and op.output.is_integer):
        return None
    if all(value.is_literal for value in op.inputs) and not op.output.shape:
        with np.errstate(all="ignore"):
            result = _UFUNCS[op.name](*(np.asarray(value.literal).astype(value.dtype) for value in op.inputs))
            return Value((), op.output.dtype, literal=np.asarray(result).astype(op.output.dtype).item())
    if op.name in _NEUTRAL and (op.name == "mul" or op.output.dtype == "bool"):
        for operand, other in (op.inputs, reversed(op.inputs)):
            if operand.literal == _NEUTRAL[op.name] and (other.shape, other.dtype) == (
                op.output.shape,
                op.output.dtype,
            ):
                return other
    return None
