"""Another value of a call's own option, or a sibling of the call."""

from __future__ import annotations

import functools
import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from ..costs.bench import Form
from ..costs.messages import Mechanism
from ..costs.operations import Operation
from ..costs.rewriting import with_equations
from ..costs.sites import Call
from .retracing import TRANSFORMATIONS, StandIn, public_functions, retraced
from .twin import Suspect, Twin

# jax's names for an option that chooses how a result is computed, and not which.
WAYS = ("method", "algorithm", "implementation")
# A loop of at most so many rounds is unrolled whole, and a longer one by so many.
SHORT_LOOP, UNROLLED_BY = 32, 8


def _own_call(operation: Operation) -> list[Call]:
    calls = operation.site.calls
    return [Call(operation.call_name, calls[-1].caller, calls[-1].stack)] if calls else []


def other_value(suspect: Suspect) -> Iterator[Twin]:
    for call, made in suspect.costly_calls(_own_call):
        functions = [] if call.name in TRANSFORMATIONS else public_functions(call.name)
        for option, value in dict.fromkeys(choice for function in functions for choice in _choices(function)):
            build = functools.partial(retraced, suspect.specimen, call, functools.partial(_with_option, option, value))
            edit = f'`{option}="{value}"`'
            yield Twin(Mechanism.SLOW_FORM_OF_CALL, call.stack[0], made, edit, build, subject=call.name)


def _choices(function: Any) -> Iterator[tuple[str, str]]:
    """The values that its documentation quotes, but for the default."""
    for option in WAYS:
        if entry := re.search(rf"^( +){option}\b.*(\n+\1 .*)*", inspect.getdoc(function) or "", re.MULTILINE):
            parameter = inspect.signature(function).parameters.get(option)
            values = re.findall(r"""["'](\w+)["']""", entry[0]) if parameter else []
            yield from ((option, value) for value in values if parameter and value != parameter.default)


def _with_option(option: str, value: str, real: Any, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(real).bind(*args, **kwargs)
    given.arguments[option] = value
    return real(*given.args, **given.kwargs)


def _by_fft(real: Any, a: Any, b: Any, mode: str = "full") -> Any:
    return importlib.import_module("jax.scipy.signal").fftconvolve(a, b, mode)


def _by_cumulative_weights(real: Any, key: Any, logits: Any, axis: int = -1, shape: Any = None) -> Any:
    (count,) = jnp.shape(logits)
    return jax.random.choice(key, count, shape or (), p=jax.nn.softmax(logits))


# By the name of a call: its sibling, how to call that, and whether the results change.
SIBLINGS: dict[str, tuple[str, StandIn, bool]] = {
    "convolve": ("`jax.scipy.signal.fftconvolve`", _by_fft, False),
    "convolve2d": ("`jax.scipy.signal.fftconvolve`", _by_fft, False),
    "categorical": ("`jax.random.choice`", _by_cumulative_weights, True),
}


def sibling(suspect: Suspect) -> Iterator[Twin]:
    for call, made in suspect.costly_calls(_own_call):
        if call.name in SIBLINGS:
            edit, stand_in, changes = SIBLINGS[call.name]
            build = functools.partial(retraced, suspect.specimen, call, stand_in)
            mechanism = Mechanism.SLOW_FORM_OF_CALL
            yield Twin(mechanism, call.stack[0], made, edit, build, subject=call.name, changes_results=changes)


def sorted_indices(suspect: Suspect) -> Iterator[Twin]:
    for operation in suspect.operations:
        is_unpromised = operation.eqn.params.get("indices_are_sorted") is False
        if is_unpromised and operation.site.stack and suspect.is_costly([operation]):
            build = functools.partial(_with_parameters, suspect, [operation], indices_are_sorted=True)
            place, edit = operation.site.stack[0], "`indices_are_sorted=True`"
            yield Twin(Mechanism.SLOW_FORM_OF_CALL, place, [operation], edit, build, subject=operation.call_name)


def unroll(suspect: Suspect) -> Iterator[Twin]:
    """XLA optimises nothing across the rounds of a loop, and pays for each."""
    loops: dict[Any, list[Operation]] = {}
    for scan in suspect.with_primitive("scan"):
        loops.setdefault(scan.site.stack, []).append(scan)  # with its backward pass
    for stack, scans in loops.items():
        inside, length = [operation for scan in scans for operation in scan.subtree], scans[0].eqn.params["length"]
        if suspect.is_costly(inside) and scans[0].eqn.params["unroll"] == 1 and length > 1:
            by = length if length <= SHORT_LOOP else UNROLLED_BY
            build = functools.partial(_with_parameters, suspect, scans, unroll=by)
            yield Twin(
                Mechanism.ROLLED_LOOP, stack[0], inside, f"`unroll={by}`", build, None, scans[0].call_name, length
            )


def _with_parameters(suspect: Suspect, operations: list[Operation], **parameters: Any) -> Form:
    def change(operation: Operation, eqn: Any) -> Any:
        return eqn.replace(params=eqn.params | parameters) if operation in operations else eqn

    return suspect.form.with_jaxpr(with_equations(suspect.form.jaxpr, suspect.operations, change))
