"""`checkpoint` for a differentiated loop, which otherwise keeps the intermediate values of every round."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from ..costs.messages import Mechanism
from ..costs.operations import Operation
from ..costs.sites import Call
from .retracing import retraced
from .twin import Suspect, Twin


def checkpoint_a_loop(suspect: Suspect) -> Iterator[Twin]:
    for call, made in suspect.costly_calls(_differentiated_loops):
        rounds = max(operation.eqn.params.get("length", 0) for operation in made)
        # `fori_loop` and `map` call `scan`.
        scan = Call("scan", call.caller, call.stack)
        for edit, stand_in in (
            (f"`jax.checkpoint` around stretches of {math.isqrt(rounds)} rounds", _by_stretches),
            ("`jax.checkpoint` around its body", _by_rounds),
        ):
            build = functools.partial(retraced, suspect.specimen, scan, stand_in)
            yield Twin(Mechanism.LOOP_RESIDUALS, call.stack[0], made, edit, build, None, call.name, rounds)


def _differentiated_loops(operation: Operation) -> Iterator[Call]:
    is_differentiated = False
    for call in operation.site.calls:
        is_differentiated |= call.name in ("grad", "vjp", "jacrev", "hessian")
        if is_differentiated and call.name in ("scan", "fori_loop", "map"):
            yield call


def _by_rounds(scan: Any, f: Any, *args: Any, **kwargs: Any) -> Any:
    return scan(jax.checkpoint(f), *args, **kwargs)


def _by_stretches(scan: Any, f: Any, init: Any, xs: Any = None, length: int | None = None, unroll: Any = 1) -> Any:
    """It keeps the carry of each stretch, and the rounds of one: twice the square root of what it kept."""
    each = jax.tree_util.tree_map
    length = length or len(jax.tree_util.tree_leaves(xs)[0])
    rounds = math.isqrt(length)
    whole = length - length % rounds
    stretches = each(lambda x: x[:whole].reshape(-1, rounds, *x.shape[1:]), xs)
    carry, ys = scan(jax.checkpoint(lambda carry, xs: scan(f, carry, xs, rounds)), init, stretches, whole // rounds)
    carry, rest = scan(f, carry, each(lambda x: x[whole:], xs), length - whole)
    return carry, each(lambda y, last: jnp.concatenate([y.reshape(whole, *y.shape[2:]), last]), ys, rest)
