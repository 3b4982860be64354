"""Reading a loop's carry after its update. While the old array is still to be read, XLA must update a copy."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp

from ..costs.bench import Form
from ..costs.machine import READ_A_PART, WRITE_A_PART
from ..costs.messages import Mechanism
from ..costs.operations import LOOPS, Operation, elements
from ..costs.rewriting import call_of, evaluate, replaced, with_bodies_replaced
from .twin import Suspect, Twin


def read_after_update(suspect: Suspect) -> Iterator[Twin]:
    for loop in suspect.with_primitive(*LOOPS):
        for update in (operation for operation in loop.children if operation.primitive.startswith(WRITE_A_PART)):
            carry = update.eqn.invars[0]
            reads = [each for each in loop.children if each.primitive in READ_A_PART and each.eqn.invars[0] is carry]
            if reads and carry in update.body.invars and suspect.is_costly(loop.subtree):
                build, edit = functools.partial(_edited, suspect, update, reads), "the read after the update"
                place, covers = reads[0].site.stack[0], list(loop.subtree)
                details: dict[str, Any] = {"count": elements(carry), "caveat": _caveat(update)}
                yield Twin(Mechanism.READ_BEFORE_UPDATE, place, covers, edit, build, **details)


def _caveat(update: Operation) -> str:
    """A scatter has one row of indices for each place that it writes."""
    is_many = update.primitive == "scatter-add" and math.prod(update.eqn.invars[1].aval.shape[:-1]) > 1
    return "it adds at several indices, and an index that is there twice would be read wrongly" if is_many else ""


def _edited(suspect: Suspect, update: Operation, reads: list[Operation]) -> Form:
    """The new array gives the same if another part was written, or if what was added is taken off again."""
    updated, added = update.eqn.outvars[0], update.eqn.invars[-1]

    def later(read: Any) -> Any:
        moved = read.replace(invars=[updated, *read.invars[1:]])
        if update.primitive != "scatter-add" or elements(added) != elements(read.outvars[0]):
            return moved

        def corrected(amount: Any, *operands: Any) -> list[Any]:
            return [evaluate(read, *operands)[0] - jnp.reshape(amount, read.outvars[0].aval.shape)]

        return call_of(corrected, [added, *moved.invars], read.outvars)

    eqns = [read.eqn for read in reads]
    edited = replaced(update.body, eqns, list(map(later, eqns)))
    return suspect.form.with_jaxpr(with_bodies_replaced(suspect.form.jaxpr, {update.body: edited}))
