"""Compiles and runs one computation alone, and compares its results with another's."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

from ..load import Load
from .operations import Operation, opened, operations_of
from .rewriting import call_of, evaluate, with_equations
from .sites import Site
from .specimens import Kept, Specimen

# Runs are repeated for this many seconds, and the quickest counts.
TIMED_FOR, MOST_RUNS = 0.3, 20
# How far rounding may move a result, as a share of the element or, near zero, of the array's usual element.
ROUNDING = 2e-3
# Rounding can tip a comparison or a sign, which changes a few elements wholly.
TIPPED_SHARE = 1e-3


@dataclass(frozen=True)
class Form:
    """One way to write a computation, with the arguments to run it on."""

    jaxpr: Any
    arguments: Sequence[Kept] | None
    """None if the program only compiled it."""
    donated: Sequence[bool] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    shardings: tuple[Sequence[Any], Sequence[Any]] = ((), ())
    """Of the program's inputs and results. They do not apply to a twin that has other ones."""

    @classmethod
    def of(cls, specimen: Specimen) -> Form:
        arguments = list(map(specimen.argument, specimen.used)) if specimen.takes else None
        return cls(specimen.jaxpr, arguments, specimen.donated, specimen.options, specimen.shardings)

    def with_jaxpr(self, jaxpr: Any) -> Form:
        return replace(self, jaxpr=jaxpr)

    def jitted(self) -> Any:
        def alone(*arguments: Any) -> list[Any]:
            return jax.core.eval_jaxpr(opened(self.jaxpr), self.jaxpr.consts, *arguments)

        given, results = map(_over_devices, self.shardings, (self.jaxpr.in_avals, self.jaxpr.out_avals))
        sharded = {"in_shardings": tuple(given), "out_shardings": results} if any([*given, *results]) else {}
        return jax.jit(alone, donate_argnums=[i for i, is_donated in enumerate(self.donated) if is_donated], **sharded)

    def operands(self) -> list[Any]:
        if self.arguments is None:
            return [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in self.jaxpr.in_avals]
        return jax.block_until_ready([jax.device_put(make()) for make in self.arguments])

    def shortened(self, lengths: Mapping[int, int]) -> Form:
        """Each scan whose length is in `lengths` runs only that many of its rounds, and gives zeros for the rest."""

        def shorten(operation: Operation, eqn: Any) -> Any:
            if operation.primitive != "scan" or eqn.params["length"] not in lengths:
                return eqn
            function = functools.partial(_first_rounds, eqn, lengths[eqn.params["length"]])
            return call_of(function, eqn.invars, eqn.outvars).replace(source_info=eqn.source_info)

        return (
            self.with_jaxpr(with_equations(self.jaxpr, operations_of(self.jaxpr, Site(())), shorten))
            if lengths
            else self
        )


def _over_devices(shardings: Sequence[Any], avals: Sequence[Any]) -> list[Any]:
    """None for each that is left to XLA, or is on one device."""
    if len(shardings) != len(avals):
        return [None] * len(avals)
    return [sharding if len(getattr(sharding, "device_set", ())) > 1 else None for sharding in shardings]


def _first_rounds(scan: Any, rounds: int, *operands: Any) -> list[Any]:
    body, length = scan.params["jaxpr"], scan.params["length"]
    pairs = zip(operands, body.in_avals, strict=True)
    cut = [operand[:rounds] if np.ndim(operand) > aval.ndim else operand for operand, aval in pairs]
    results = evaluate(scan.replace(params={**scan.params, "length": rounds}), *cut)
    return [
        jax.numpy.pad(result, [(0, length - rounds)] + [(0, 0)] * aval.ndim) if result.ndim > aval.ndim else result
        for result, aval in zip(results, body.out_avals, strict=True)
    ]


class Compiled:
    def __init__(self, form: Form) -> None:
        self._form, self._operands = form, form.operands()
        load, cpu, start = Load(), time.process_time(), time.perf_counter()
        self.executable = form.jitted().lower(*self._operands).compile(dict(form.options) or None)
        seconds = time.perf_counter() - start
        self.compile_seconds = seconds - load.crowding().lost(seconds, time.process_time() - cpu)
        """As on a quiet machine, like the program's own figure."""
        self._results: list[Any] | None = None

    @property
    def memory(self) -> int:
        sizes = self.executable.memory_analysis()
        return sizes.temp_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes

    @property
    def results(self) -> list[Any]:
        if self._results is None:
            self.ready()()
        return self._results or []

    def ready(self, anew: bool = False) -> Callable[[], None]:
        """One run, with nothing left to prepare."""
        operands = self._form.operands() if anew or any(self._form.donated) else self._operands
        self._results = None

        def run() -> None:
            self._results = jax.block_until_ready(self.executable(*operands))

        return run

    def run_seconds(self) -> float:
        return quickest(self.ready)

    def seconds_for_other_arguments(self) -> float:
        """For those that its form has now."""
        seconds = quickest(lambda: self.ready(anew=True))
        self._results = None
        return seconds


def quickest(ready: Callable[[], Callable[[], Any]]) -> float:
    times, end = list[float](), time.perf_counter() + TIMED_FOR
    while not times or time.perf_counter() < end and len(times) < MOST_RUNS:
        run, start = ready(), time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def same_results(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    return len(ours) == len(theirs) and all(map(_same_array, map(on_host, ours), map(on_host, theirs)))


def on_host(value: Any) -> Any:
    is_key = jax.dtypes.issubdtype(getattr(value, "dtype", float), jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(value) if is_key else value)


def _same_array(ours: Any, theirs: Any) -> bool:
    if ours.shape != theirs.shape or not jax.dtypes.issubdtype(ours.dtype, np.inexact):
        return bool(np.array_equal(ours, theirs))
    rounding = max(ROUNDING, 4 * float(jax.dtypes.finfo(ours.dtype).eps))
    ours, theirs = (array.astype(np.result_type(np.float32, array.dtype)) for array in (ours, theirs))
    # The median, so that one huge element, such as a mask's, sets no tolerance for the rest.
    sizes = np.abs(ours[np.isfinite(ours) & (ours != 0)])
    usual = np.median(sizes) if sizes.size else 0.0
    differing = ~np.isclose(theirs, ours, rtol=rounding, atol=rounding * usual, equal_nan=True)
    return bool(differing.sum() <= TIPPED_SHARE * sizes.size)
