"""A Jacobian takes one pass for each of its rows (`jacrev`) or columns (`jacfwd`), however little of it is read."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from ..costs.messages import Mechanism
from ..costs.operations import Operation
from ..costs.sites import Call
from .retracing import retraced
from .twin import Suspect, Twin

OTHER_MODE = {"jacrev": "jacfwd", "jacfwd": "jacrev"}


def _jacobians(operation: Operation) -> list[Call]:
    return operation.site.calls_of(*OTHER_MODE)


def other_mode(suspect: Suspect) -> Iterator[Twin]:
    for call, made in suspect.costly_calls(_jacobians):
        other = OTHER_MODE[call.name]
        build = functools.partial(retraced, suspect.specimen, call, functools.partial(_instead, other))
        yield Twin(Mechanism.JACOBIAN_MODE, call.stack[0], made, f"`jax.{other}`", build, subject=call.name)


def _instead(name: str, real: Any, *args: Any, **kwargs: Any) -> Any:
    return getattr(jax, name).__wrapped__(*args, **kwargs)


def jvp_for_a_diagonal(suspect: Suspect) -> Iterator[Twin]:
    """If each result depends on its own input alone, one `jvp` with ones gives the whole diagonal."""
    for call, made in suspect.costly_calls(_jacobians):
        build = functools.partial(retraced, suspect.specimen, call, _diagonal)
        yield Twin(Mechanism.JACOBIAN_DIAGONAL, call.stack[0], made, "one `jax.jvp`", build, subject=call.name)


def _diagonal(real: Any, fun: Any, argnums: int = 0) -> Any:
    def jacobian(*args: Any) -> Any:
        x = args[argnums]
        slopes = jax.jvp(lambda x: fun(*args[:argnums], x, *args[argnums + 1 :]), (x,), (jnp.ones_like(x),))[1]
        return jnp.diag(slopes.ravel()).reshape(slopes.shape + x.shape)

    return jacobian
