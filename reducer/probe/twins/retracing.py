"""Traces the program's jitted function again, with one of its calls of jax answered by another function.

An edit of `vmap`, a Jacobian or a call's option cannot be made in the jaxpr, which has only what came of them.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax

from ..costs.bench import Form
from ..costs.sites import Call, frames_from, is_jaxs
from ..costs.specimens import Kept, Specimen

# A program applies these long before its function is traced, as in `step = jax.vmap(f)`, so they are wrapped early.
TRANSFORMATIONS = ("vmap", "jacrev", "jacfwd", "hessian")

StandIn = Callable[..., Any]
"""Takes the real function, and then its arguments."""


@dataclass
class Substitution:
    call: Call
    stand_in: StandIn
    is_outermost: bool
    """It is applied by `jit` itself, as in `jit(vmap(f))`, so that no line of the traced function calls it."""
    was_used: bool = False
    is_running: bool = False

    def applies(self, name: str) -> bool:
        if name != self.call.name or self.is_running:
            return False
        inside = itertools.takewhile(lambda frame: frame.f_code is not retraced.__code__, frames_from(sys._getframe()))
        caller = next((frame for frame in inside if not is_jaxs(frame.f_code.co_filename)), None)
        return (caller.f_code, caller.f_lasti) == self.call.caller if caller else self.is_outermost

    @contextlib.contextmanager
    def running(self) -> Iterator[StandIn]:
        """A stand-in may well call the function that it stands for."""
        self.was_used = self.is_running = True
        try:
            yield self.stand_in
        finally:
            self.is_running = False


_active: list[Substitution] = []


def wrap_transformations() -> None:
    for name in TRANSFORMATIONS:
        setattr(jax, name, _wrapped(name, getattr(jax, name)))
    jax.jacobian = jax.jacrev


def _wrapped(name: str, real: Any) -> Any:
    @functools.wraps(real)
    def transformation(fun: Any, *options: Any, **named: Any) -> Any:
        transformed = real(fun, *options, **named)

        def applied(*args: Any, **kwargs: Any) -> Any:
            if _active and _active[0].applies(name):
                with _active[0].running() as stand_in:
                    edited = stand_in(real, fun, *options, **named)
                return edited(*args, **kwargs)
            return transformed(*args, **kwargs)

        # By this name a traceback tells which transformation it passed.
        applied.__code__ = applied.__code__.replace(co_name=name)
        return functools.wraps(transformed)(applied)

    transformation.__module__ = "jax"  # where `pickle` looks for it
    return transformation


def public_functions(name: str) -> list[Any]:
    """jax's functions of that name, in the modules that the program has imported."""
    modules = [module for title, module in list(sys.modules.items()) if title.startswith("jax") and "._" not in title]
    found = {id(value): value for module in modules if callable(value := getattr(module, "__dict__", {}).get(name))}
    return list(found.values())


@contextlib.contextmanager
def _substituted(substitution: Substitution) -> Iterator[None]:
    name = substitution.call.name

    def intercepting(real: Any) -> Any:
        def function(*args: Any, **kwargs: Any) -> Any:
            if not substitution.applies(name):
                return real(*args, **kwargs)
            with substitution.running() as stand_in:
                return stand_in(real, *args, **kwargs)

        return function

    # Under whatever name any module has imported it.
    reals = [] if name in TRANSFORMATIONS else public_functions(name)
    interceptors = {id(real): intercepting(real) for real in reals}
    namespaces = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    bound = [(names, key, old) for names in namespaces for key, old in list(names.items()) if id(old) in interceptors]
    _active[:] = [substitution]
    for names, key, old in bound:
        names[key] = interceptors[id(old)]
    try:
        yield
    finally:
        _active.clear()
        for names, key, old in bound:
            names[key] = old


def retraced(specimen: Specimen, call: Call, stand_in: StandIn) -> Form:
    python, substitution = specimen.call, Substitution(call, stand_in, call.caller in specimen.site.outside_jax[:1])
    if python is None or specimen.is_run and not specimen.takes:
        raise LookupError("the function or its arguments are not known")

    def flat(*leaves: Any) -> Any:
        args, kwargs = python.rebuild(leaves)
        return python.function(*args, **kwargs)

    jax.clear_caches()  # or the functions inside it would not be traced again
    with _substituted(substitution):
        jaxpr = jax.make_jaxpr(flat)(*python.leaves)
    if not substitution.was_used:
        raise LookupError("the call was not made again")
    places = _places(specimen)
    used_up = {place for place, is_donated in zip(specimen.used, specimen.donated, strict=True) if is_donated}
    donated = [place in used_up for place in places]
    if not specimen.is_run:  # then its twin is only compiled too
        return Form(jaxpr, None, donated, specimen.options, specimen.shardings)
    arguments = [
        _zeros(aval) if place is None else specimen.argument(place)
        for place, aval in zip(places, python.leaves, strict=True)
    ]
    return Form(jaxpr, arguments, donated, specimen.options)


def _places(specimen: Specimen) -> list[int | None]:
    """Of each traced argument among those that the executor took. jax leaves out some that are not used."""
    assert specimen.call
    if len(specimen.call.leaves) == len(specimen.identities):
        return list(range(len(specimen.identities)))
    places = {identity: place for place, identity in enumerate(specimen.identities)}
    return [places.get(identity) for identity in specimen.call.identities]


def _zeros(aval: Any) -> Kept:
    return lambda: jax.numpy.zeros(aval.shape, aval.dtype)
