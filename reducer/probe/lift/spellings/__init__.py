"""The public call that stands for each op.

A spelling takes the op, then one operand for each input, then the name of a function for each block.
An op with one output is spelled as a plain value, and one with several as a sequence.
"""

from __future__ import annotations

from collections.abc import Callable

from ..graph import Op, Unliftable
from ..syntax import Expression, Operand
from . import devices, elementwise, indexing, linalg, random, reductions, shapes

SPELLINGS: dict[str, Callable[..., Expression | str]] = {
    "public": lambda op, *xs: op.params["text"].format(*xs),
    **devices.SPELLINGS,
    **elementwise.SPELLINGS,
    **indexing.SPELLINGS,
    **linalg.SPELLINGS,
    **random.SPELLINGS,
    **reductions.SPELLINGS,
    **shapes.SPELLINGS,
}


def spell_op(op: Op, operands: list[Operand], functions: list[str]) -> str:
    if op.name not in SPELLINGS:
        raise Unliftable(op.name)
    return str(SPELLINGS[op.name](op, *operands, *functions))
