"""The public call that stands for each op.

A spelling takes the op, then one operand for each input, then the name of a function for each block.
An op with one output is spelled as a plain value, and one with several as a sequence.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from jax import lax

from ..graph import Op, Unliftable
from ..syntax import Expression, Operand, call
from . import control, elementwise, indexing, linalg, random, reductions, shapes

_SPELLINGS: dict[str, Callable[..., Expression | str]] = {
    **control.SPELLINGS,
    **elementwise.SPELLINGS,
    **indexing.SPELLINGS,
    **linalg.SPELLINGS,
    **random.SPELLINGS,
    **reductions.SPELLINGS,
    **shapes.SPELLINGS,
}


def has_spelling(name: str, params: dict[str, Any]) -> bool:
    # The special functions, and many that are yet to come, are in `lax` under the name of their primitive.
    is_plain_function = hasattr(lax, name) and hasattr(lax, f"{name}_p")
    return name in _SPELLINGS or (is_plain_function and all(param is None for param in params.values()))


def spell_op(op: Op, operands: list[Operand], functions: list[str]) -> Expression:
    if not has_spelling(op.name, op.params):
        raise Unliftable(op.name)
    if op.name not in _SPELLINGS:
        return Expression(call(f"lax.{op.name}", *operands))
    spelled = _SPELLINGS[op.name](op, *operands, *functions)
    return Expression(spelled) if isinstance(spelled, str) else spelled
