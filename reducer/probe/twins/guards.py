"""`cond` around dear work whose result is mostly thrown away, and around a callback in a loop."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ..costs.bench import Form
from ..costs.messages import Mechanism
from ..costs.operations import Operation, elements, is_literal
from ..costs.rewriting import boundary, call_of, evaluate_all, replaced, variables, with_bodies_replaced
from .twin import Suspect, Twin

# Where `jnp.where(predicate, x, y)` has the operand that it takes if the predicate is true, and if it is false.
OPERANDS = {True: 1, False: 2}


def cond_for_where(suspect: Suspect) -> Iterator[Twin]:
    """`where` computes both of its values. With one predicate for all elements, one of them is not needed."""
    by_predicate: dict[Any, list[Operation]] = defaultdict(list)
    for where in suspect.with_primitive("jit"):
        if where.eqn.params["name"] == "_where" and not is_literal(predicate := where.eqn.invars[0]):
            by_predicate[predicate, where.parent] += [where] if elements(predicate) == 1 else []
    for (predicate, parent), wheres in filter(lambda item: item[1], by_predicate.items()):
        siblings = [operation for operation in suspect.operations if operation.parent is parent]
        for taken_if, position in OPERANDS.items():
            needless = _only_for(wheres, position, siblings)
            covers = [inner for operation in needless for inner in operation.subtree]
            if suspect.is_costly(covers):
                build = functools.partial(_guarded, suspect, needless, predicate, taken_if)
                yield Twin(
                    Mechanism.DISCARDED_WORK, wheres[0].site.stack[0], covers, "`lax.cond`", build, None, "where"
                )


def _only_for(wheres: Sequence[Operation], position: int, siblings: Sequence[Operation]) -> list[Operation]:
    """The operations that nothing needs but that operand of these."""
    wanted, needed, found = set[Any](), set(variables(wheres[0].body.outvars)), list[Operation]()
    for operation in reversed(siblings):
        operands, results = operation.eqn.invars, operation.eqn.outvars
        if operation in wheres:
            wanted.update(variables(operands[position : position + 1]))
            needed.update(variables(operands[:position] + operands[position + 1 :]))
        elif needed.isdisjoint(results) and not wanted.isdisjoint(results) and not operation.eqn.effects:
            wanted.update(variables(operands))
            found.append(operation)
        else:
            needed.update(variables(operands))
    return found[::-1]


def _guarded(suspect: Suspect, operations: Sequence[Operation], predicate: Any, taken_if: bool) -> Form:
    body, eqns = operations[0].body, [operation.eqn for operation in operations]
    inputs, outputs = boundary(body, eqns)

    def guarded(is_true: Any, *operands: Any) -> Any:
        def compute() -> list[Any]:
            return list(map(evaluate_all(eqns, dict(zip(inputs, operands, strict=True))).get, outputs))

        def skip() -> list[Any]:
            return [jnp.zeros(var.aval.shape, var.aval.dtype) for var in outputs]

        return jax.lax.cond(jnp.reshape(is_true, ()).astype(bool) == taken_if, compute, skip)

    edited = replaced(body, eqns, [call_of(guarded, [predicate, *inputs], outputs)])
    return suspect.form.with_jaxpr(with_bodies_replaced(suspect.form.jaxpr, {body: edited}))


def rarer_callback(suspect: Suspect) -> Iterator[Twin]:
    """Only the user knows in which rounds it is needed, so this measures the loop with it in none."""
    for operation in suspect.operations:
        is_for_its_effect = "callback" in operation.primitive or operation.primitive == "debug_print"
        if is_for_its_effect and not operation.eqn.outvars and operation.loops and suspect.is_costly([operation]):
            build, edit = functools.partial(_without, suspect, operation), "no callback at all"
            place, name = operation.site.stack[0], operation.call_name
            yield Twin(Mechanism.CALLBACK_IN_LOOP, place, [operation], edit, build, None, name, operation.rounds, True)


def _without(suspect: Suspect, operation: Operation) -> Form:
    edited = replaced(operation.body, [operation.eqn], [])
    return suspect.form.with_jaxpr(with_bodies_replaced(suspect.form.jaxpr, {operation.body: edited}))
