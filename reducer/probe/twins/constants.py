"""Passing a large array as an argument. One that the function closes over is a constant, on which XLA computes."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax

from ..costs.messages import Mechanism
from ..costs.operations import elements, is_literal, opened, size_in_bytes
from ..costs.rewriting import evaluate_all
from .twin import Suspect, Twin

LARGE_CONSTANT = 100_000


def as_arguments(suspect: Suspect) -> Iterator[Twin]:
    form, body = suspect.form, opened(suspect.form.jaxpr)
    values = {id(var): value for var, value in zip(body.constvars, form.jaxpr.consts, strict=True)}
    read = {id(atom): atom for eqn in body.eqns for atom in eqn.invars if is_literal(atom) or id(atom) in values}
    large = {key: atom for key, atom in read.items() if elements(atom) >= LARGE_CONSTANT}
    readers = [
        each for each in suspect.operations if each.site.stack and not large.keys().isdisjoint(map(id, each.eqn.invars))
    ]
    if not readers:
        return
    arrays = [atom.val if is_literal(atom) else values[key] for key, atom in large.items()]

    def taking_them(*operands: Any) -> list[Any]:
        known = dict(zip((*body.constvars, *body.invars), (*form.jaxpr.consts, *operands), strict=False))
        given = dict(zip(large, operands[len(body.invars) :], strict=True))
        for eqn in body.eqns:
            names = [object() if id(atom) in given else atom for atom in eqn.invars]
            known |= {name: given[id(atom)] for name, atom in zip(names, eqn.invars, strict=True) if name is not atom}
            evaluate_all([eqn.replace(invars=names)], known)
        return [atom.val if is_literal(atom) else known[atom] for atom in body.outvars]

    def build() -> Any:
        jaxpr = jax.make_jaxpr(taking_them)(*form.jaxpr.in_avals, *(atom.aval for atom in large.values()))
        more = [functools.partial(jax.numpy.asarray, array) for array in arrays]
        return replace(form, jaxpr=jaxpr, arguments=None if form.arguments is None else [*form.arguments, *more])

    # What can be computed from constants alone is what XLA works out while it compiles.
    foldable = [each for each in readers if all(is_literal(atom) or id(atom) in values for atom in each.eqn.invars)]
    reader = max(foldable or readers, key=lambda each: size_in_bytes(each.eqn.invars))
    size, edit = size_in_bytes(large.values()), "that array as an argument"
    yield Twin(Mechanism.LARGE_CONSTANT, reader.site.stack[0], [reader], edit, build, None, reader.call_name, size)
