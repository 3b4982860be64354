"""What this machine does at best, and what a jaxpr would cost at that pace."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import jax
import jax.numpy as jnp
import jaxlib

from .bench import Compiled, Form, quickest
from .operations import Operation, elements, size_in_bytes

# They read or write a part of an array, which is all that counts.
READ_A_PART = ("gather", "dynamic_slice", "slice")
WRITE_A_PART = ("dynamic_update_slice", "scatter")
FREE = ("reshape", "squeeze", "broadcast_in_dim", "iota", "stop_gradient", "copy", "name")
# XLA hands these to a library, or back to the program.
FOREIGN = (
    *("cholesky", "lu", "qr", "geqrf", "householder", "svd", "eig", "schur", "triangular_solve", "tridiagonal"),
    *("hessenberg", "fft", "ffi_call", "pallas_call", "pure_callback", "io_callback", "debug_"),
)
# Random numbers and special functions: many instructions for each element, and for some a loop.
FOR_EACH_ELEMENT = (
    *("random_", "threefry", "rng_", "igamma", "lgamma", "digamma", "polygamma", "zeta", "bessel", "regularized"),
    *("erf", "sin", "cos", "tan", "asin", "acos", "atan", "pow", "log", "exp", "cbrt", "rem"),
)
# Work that flops and bytes do not describe, so that its time can only be guessed: see `Machine.weight`.
INTRICATE = (
    *FOREIGN,
    *("sort", "top_k", "approx_top_k", "cum", "scatter", "gather", "select_and", "reduce_window", "arg"),
    *FOR_EACH_ELEMENT,
)
INTRICATE_WEIGHT = 8
# So many times the machine's limit is abnormal by itself.
FAR_FROM_LIMIT = 25.0
# Even on no data an operation takes time: about so many of them as long as a call from Python.
OPERATIONS_PER_CALL = 100


@dataclass(frozen=True)
class Machine:
    seconds_per_flop: float
    seconds_per_byte: float
    seconds_per_call: float
    """Of a jitted function that does nothing."""
    seconds_to_trace: float
    """One operation."""
    seconds_to_compile: float
    """One operation of an ordinary function."""

    def running(self, operation: Operation) -> float:
        """One round of it, and nothing for what is inside it."""
        if operation.children or operation.primitive in FREE:
            return 0.0
        work = max(flops(operation) * self.seconds_per_flop, bytes_moved(operation) * self.seconds_per_byte)
        return work + self.seconds_per_call / OPERATIONS_PER_CALL

    def weight(self, operation: Operation) -> float:
        """A guess at its time, by which operations that XLA fused share theirs."""
        return self.running(operation) * (INTRICATE_WEIGHT if operation.primitive.startswith(INTRICATE) else 1)


def flops(operation: Operation) -> float:
    eqn = operation.eqn
    if operation.primitive == "dot_general":
        contracted = eqn.params["dimension_numbers"][0][0]
        return 2.0 * elements(eqn.outvars[0]) * math.prod(eqn.invars[0].aval.shape[axis] for axis in contracted)
    if operation.primitive == "conv_general_dilated":
        kernel = eqn.invars[1]
        features = kernel.aval.shape[eqn.params["dimension_numbers"].rhs_spec[0]]
        return 2.0 * elements(eqn.outvars[0]) * elements(kernel) / max(1, features)
    return 0.0


def bytes_moved(operation: Operation) -> int:
    eqn = operation.eqn
    if operation.primitive.startswith(WRITE_A_PART):
        return 2 * size_in_bytes(eqn.invars[1:])
    return size_in_bytes([*(eqn.outvars if operation.primitive in READ_A_PART else eqn.invars), *eqn.outvars])


def has_a_limit(operation: Operation) -> bool:
    is_known = not operation.primitive.startswith(INTRICATE)
    return is_known and all(loop.primitive == "scan" for loop in operation.loops)


def without_a_limit(operations: Iterable[Operation]) -> tuple[str, ...]:
    """The kinds of work among them that flops and bytes do not describe."""
    return tuple(sorted({kind for each in operations for kind in INTRICATE if each.primitive.startswith(kind)}))


def this_machine(kept_in: str, lasting: str, is_quiet: bool, is_a_target: bool) -> Machine:
    """Measured once for each kind of device and release. It is kept in `lasting` if nothing else was running."""
    device = jax.devices()[0].device_kind + (" as a target" if is_a_target else "")
    key, known = f"{device}, {os.cpu_count()} cores, jaxlib {jaxlib.__version__}", {}
    for folder in (kept_in, lasting):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(_file_in(folder)) as stored:
            return Machine(**(known := json.load(stored))[key])
    machine = _measured(runs_on_the_cpu=is_a_target or jax.default_backend() == "cpu")
    with contextlib.suppress(OSError, TypeError), open(_file_in(lasting if is_quiet else kept_in), "w") as stored:
        json.dump({**known, key: asdict(machine)}, stored, indent=1)
    return machine


def _file_in(folder: str) -> str:
    return os.path.join(folder, "limits.json")


def _measured(runs_on_the_cpu: bool) -> Machine:
    def seconds(function: object, *arguments: object) -> float:
        jitted = jax.jit(function)
        jitted(*arguments).block_until_ready()
        return quickest(lambda: lambda: jitted(*arguments).block_until_ready())

    def ordinary(x: jax.Array) -> jax.Array:
        for _ in range(8):
            x = jnp.tanh(x @ x.T + 1.0)
            x = jnp.concatenate([x - x.mean(0), x[:1] / x.max()])
        return x

    side = 512 if runs_on_the_cpu else 4096
    square, long, small = jnp.ones((side, side)), jnp.ones(16 * side * side), jnp.ones((4, 4))
    per_flop = seconds(lambda x: x @ x, square) / (2 * side**3)
    per_byte, per_call = seconds(lambda x: x + 1, long) / (2 * long.nbytes), seconds(lambda x: x + 1, small)
    start = time.perf_counter()
    count = len((jaxpr := jax.make_jaxpr(ordinary)(small)).eqns)
    traced, compiled = time.perf_counter(), Compiled(Form(jaxpr, None))
    return Machine(per_flop, per_byte, per_call, (traced - start) / count, compiled.compile_seconds / count)
