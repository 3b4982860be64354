"""`scan` for a Python loop that was unrolled as it was traced, and another for its backward pass."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..costs.bench import Form
from ..costs.messages import Mechanism
from ..costs.operations import Operation, is_literal
from ..costs.repetition import Repetition, is_backward, outermost
from ..costs.rewriting import boundary, call_of, evaluate, evaluate_all, exchanged, variables, with_bodies_replaced
from .twin import Suspect, Twin


def scan_for_a_loop(suspect: Suspect, loop: Repetition) -> Twin:
    def build() -> Form:
        passes: dict[Any, list[Operation]] = defaultdict(list)
        for operation in outermost(loop.operations):
            passes[operation.parent, is_backward(operation)].append(operation)
        by_body: dict[Any, list[list[list[Any]]]] = defaultdict(list)
        for operations in passes.values():
            by_body[operations[0].body] += filter(None, [_like_rounds(operations, loop.count)])
        new_bodies = {body: _rolled(body, loops) for body, loops in by_body.items() if loops}
        if not new_bodies:
            raise ValueError("its rounds are not alike")
        return suspect.form.with_jaxpr(with_bodies_replaced(suspect.form.jaxpr, new_bodies))

    return Twin(Mechanism.UNROLLED_LOOP, loop.place, loop.operations, "`lax.scan`", build, count=loop.count)


def scan_for_rounds_at_once(suspect: Suspect) -> Iterator[Twin]:
    """XLA may order an unrolled loop so that the buffers of all its rounds are alive together. A `scan` has one."""
    for loop in suspect.repetitions:
        if loop.mechanism is Mechanism.UNROLLED_LOOP and suspect.is_costly(loop.operations):
            yield replace(scan_for_a_loop(suspect, loop), mechanism=Mechanism.ROUNDS_AT_ONCE)


def _like_rounds(operations: Sequence[Operation], count: int) -> list[list[Any]]:
    """The longest stretch of rounds with the same operations on the same types. The first and last often differ."""
    keys = [(each.site, each.primitive, *(atom.aval.str_short() for atom in each.eqn.outvars)) for each in operations]
    times = Counter(keys)
    anchor = next((key for key in keys if count - 1 <= times[key] <= count), None)
    edges = [*(i for i, key in enumerate(keys) if key == anchor), len(keys)]
    rounds = [slice(*pair) for pair in itertools.pairwise(edges)]
    longest = max((list(group) for _, group in itertools.groupby(rounds, keys.__getitem__)), key=len, default=[])
    return [[each.eqn for each in operations[part]] for part in longest] if 2 * len(longest) > count else []


def _rolled(body: Any, loops: Sequence[list[list[Any]]]) -> Any:
    steps = list(body.eqns)
    for rounds in loops:
        steps = exchanged(steps, itertools.chain(*rounds), [_Scan(body, rounds)])
    inputs, outputs = boundary(body, body.eqns)

    def rolled(*operands: Any) -> list[Any]:
        values, rows = dict(zip(inputs, operands, strict=True)), _Rows()
        for step in steps:
            step.run(values, rows) if isinstance(step, _Scan) else evaluate_all([step], values)
        return [values[var] for var in outputs]

    return body.replace(eqns=[call_of(rolled, inputs, outputs)])


class _Rows(dict[Any, tuple[Any, int]]):
    """For a variable that a scan stacked: the stack, and its row. A later scan takes whole stretches of those."""

    def stacked(self, atoms: Sequence[Any], values: dict[Any, Any]) -> Any:
        if all(map(is_literal, atoms)):
            return np.array([atom.val for atom in atoms], atoms[0].aval.dtype)
        parts = []
        for _, group in itertools.groupby(atoms, lambda atom: id(self[atom][0]) if self._has(atom) else None):
            stretch = list(group)
            if self._has(stretch[0]):
                parts.append(self[stretch[0]][0][np.array([self[atom][1] for atom in stretch])])
            else:
                parts.append(jnp.stack([_value(atom, values) for atom in stretch]))
        return jnp.concatenate(parts)

    def _has(self, atom: Any) -> bool:
        return not is_literal(atom) and atom in self


class _Scan:
    """Stands among a jaxpr's equations for those of some rounds."""

    def __init__(self, body: Any, rounds: list[list[Any]]) -> None:
        self._rounds = rounds
        self.invars, self.outvars = boundary(body, list(itertools.chain(*rounds)))
        # Of each variable that a round makes: that round, and the first round's variable at the same place.
        self._made = {
            var: (number, model)
            for number, eqns in enumerate(rounds)
            for eqn, first in zip(eqns, rounds[0], strict=True)
            for var, model in zip(eqn.outvars, first.outvars, strict=True)
        }

    def _operands(self) -> Iterator[tuple[tuple[int, int], list[Any]]]:
        """The place of each in a round, and what it is in every round."""
        for i, eqns in enumerate(zip(*self._rounds, strict=True)):
            for j, atoms in enumerate(zip(*(eqn.invars for eqn in eqns), strict=True)):
                yield (i, j), list(atoms)

    def run(self, values: dict[Any, Any], rows: _Rows) -> None:
        carried, initial, xs = {}, {}, {}
        for place, atoms in self._operands():
            origins = [None if is_literal(atom) else self._made.get(atom) for atom in atoms]
            if not any(origins):
                if any(atom is not atoms[0] for atom in atoms):
                    xs[place] = rows.stacked(atoms, values)
            elif origins[-1] and origins == [None, *((i, origins[-1][1]) for i in range(len(atoms) - 1))]:
                carried[place], initial[place] = origins[-1][1], _value(atoms[0], values)
            elif origins != [(i, atoms[0]) for i in range(len(atoms))]:
                raise ValueError("a round reads from further back than the one before it")
        starts = {
            i: np.array(list(map(_start, eqns)))
            for i, eqns in enumerate(zip(*self._rounds, strict=True))
            if eqns[0].primitive.name in ("slice", "pad") and eqns[0].params != eqns[-1].params
        }
        collected = list(dict.fromkeys(self._made[var][1] for var in self.outvars))

        def one_round(carry: dict[Any, Any], item: Any) -> Any:
            given, own = carry | item[0], {var: values[var] for var in variables(self.invars)}
            for i, eqn in enumerate(self._rounds[0]):
                operands = [given[i, j] if (i, j) in given else _value(atom, own) for j, atom in enumerate(eqn.invars)]
                results = [_at(item[1][i], eqn, *operands)] if i in starts else evaluate(eqn, *operands)
                own.update(zip(eqn.outvars, results, strict=True))
            return {place: own[var] for place, var in carried.items()}, [own[var] for var in collected]

        ys = jax.lax.scan(one_round, initial, (xs, starts), len(self._rounds))[1]
        stacks = dict(zip(collected, ys, strict=True))
        for var in self.outvars:
            number, model = self._made[var]
            rows[var], values[var] = (stacks[model], number), jax.lax.index_in_dim(stacks[model], number, 0, False)


def _start(eqn: Any) -> Sequence[int]:
    """Of `x[i]`, which is a `slice`, or of its derivative, a `pad`."""
    return eqn.params.get("start_indices") or [before for before, _, _ in eqn.params["padding_config"]]


def _at(start: Any, eqn: Any, operand: Any, fill: Any = None) -> Any:
    """That equation's result for a start that is traced."""
    shape = eqn.outvars[0].aval.shape
    if fill is None:
        return jax.lax.dynamic_slice(operand, start, shape)
    return jax.lax.dynamic_update_slice(jnp.full(shape, fill, operand.dtype), operand, start)


def _value(atom: Any, values: dict[Any, Any]) -> Any:
    return atom.val if is_literal(atom) else values[atom]
