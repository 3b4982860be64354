"""Keeps each computation that the program makes, with one set of its arguments, to be studied alone afterwards."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ..recorder import Record, Recorder
from . import cache_keys
from .sites import Site, site_of

# Larger arrays wait on disk, so that keeping them adds nothing to the program's peak memory.
IN_MEMORY_BYTES = 1 << 16
MOST_KEPT_BYTES = 4 << 30
# One of jax's own operations is kept only once it has run for this many seconds in all.
COSTLY_EAGER = 0.1

Kept = Callable[[], Any]
"""Makes a new copy of an argument."""


@dataclass
class PythonCall:
    """The jitted function and what it was given, so that it can be traced again."""

    function: Callable[..., Any]
    rebuild: Callable[[Sequence[Any]], tuple[Any, Any]]
    """From the traced arguments, flat, to `args` and `kwargs` with the static ones among them."""
    leaves: list[Any]
    """Each traced argument as its shape and type."""
    identities: list[int]


@dataclass
class Specimen:
    jaxpr: Any
    donated: Sequence[bool]
    options: dict[str, Any]
    """The program's own, for the compiler."""
    site: Site
    call: PythonCall | None
    executor: Any = None
    arguments: list[Kept] | None = None
    """All that the executor takes. None until it has run."""
    used: list[int] = field(default_factory=list)
    """For each input of the jaxpr that is used, its place among `arguments`."""
    identities: list[int] = field(default_factory=list)
    takes: int = 0


class Specimens:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.by_record: dict[int, Specimen] = {}
        self.changes: dict[int, cache_keys.Changes] = {}
        self.timed: dict[int, str] = {}
        """The oracle's timed callable in which a record was first lowered."""
        self._eager: dict[int, Specimen] = {}
        self._traced: dict[int, PythonCall] = {}
        self._vault = Vault()
        recorder.on_trace.append(self._on_trace)

    def _on_trace(self, record: Record, function: Any) -> None:
        # Arguments are the program's objects, whose methods may raise anything.
        with contextlib.suppress(Exception):
            call = cache_keys.call_in_flight(sys._getframe())
            self.changes.setdefault(id(record), cache_keys.Changes()).note_call(call, record.eager)
            if not record.eager and id(record) not in self.by_record:
                self._traced[id(record)] = python_call(call)

    def on_lower(self, record: Record, jaxpr: Any, donated: Sequence[bool], options: dict[str, Any]) -> None:
        self.changes.setdefault(id(record), cache_keys.Changes()).note_lowering(jaxpr, record.eager)
        self.timed.setdefault(id(record), self._recorder.timed)
        if id(record) not in self.by_record:
            specimen = Specimen(jaxpr, donated, options, site_of(sys._getframe()), self._traced.pop(id(record), None))
            # An eager operation's first shape need not be its costly one, unless it is a whole loop.
            if record.eager and not any(eqn.primitive.name in ("scan", "while") for eqn in jaxpr.eqns):
                self._eager[id(record)] = specimen
            else:
                self.by_record[id(record)] = specimen

    def on_run(self, record: Record, executor: Any, args: Sequence[Any]) -> None:
        """Before the run, which may use up donated arguments. A first call is often special: a second replaces it."""
        specimen = self.by_record.get(id(record))
        self.timed[id(record)] = self.timed.get(id(record)) or self._recorder.timed
        if specimen is None and record.run_time > COSTLY_EAGER:
            specimen = self._eager.get(id(record))
        if specimen is None or specimen.takes > 1 or specimen.executor not in (None, executor):
            return
        with self._recorder.unseen(), contextlib.suppress(Exception):
            specimen.takes += 1
            count = len(specimen.jaxpr.in_avals)
            # Newer releases put the constants first, and their jaxpr has only the arguments that are used.
            used = [i for i in range(len(args)) if len(args) == count or i in executor.kept_var_idx]
            used = used[len(used) - count :]
            if [np.shape(args[i]) for i in used] == [aval.shape for aval in specimen.jaxpr.in_avals]:
                specimen.arguments = list(map(self._vault.keep, args))
                specimen.executor, specimen.used = executor, used
                specimen.identities = specimen.identities or list(map(id, args))
                self.by_record[id(record)] = specimen


def python_call(call: cache_keys.JitCall) -> PythonCall:
    """It holds none of the call's arrays."""
    leaves, structure = jax.tree_util.tree_flatten(list(call.traced.values()))
    names, static, order, count = list(call.traced), call.static, call.order, call.positional

    def rebuild(leaves: Sequence[Any]) -> tuple[Any, Any]:
        given = static | dict(zip(names, structure.unflatten(leaves), strict=True))
        return [given[name] for name in order[:count]], {name: given[name] for name in order[count:]}

    return PythonCall(call.function, rebuild, list(map(jax.api_util.shaped_abstractify, leaves)), list(map(id, leaves)))


class Vault:
    """Copies of arrays, which outlive their donation and do not keep the originals alive."""

    def __init__(self) -> None:
        self._room = MOST_KEPT_BYTES
        self._known: dict[int, tuple[Any, Kept]] = {}

    def keep(self, value: Any) -> Kept:
        if not isinstance(value, (jax.Array, np.ndarray)):
            return lambda: value
        if isinstance(value, np.ndarray):
            return self._copy(value)
        original, kept = self._known.get(id(value), (lambda: None, None))
        if kept is None or original() is not value:
            kept = self._on_device(value)
            self._known[id(value)] = weakref.ref(value), kept
        return kept

    def _on_device(self, array: Any) -> Kept:
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            data, kind = self._on_device(jax.random.key_data(array)), jax.random.key_impl(array)
            return lambda: jax.random.wrap_key_data(data(), impl=kind)
        on_host, sharding = self._copy(np.asarray(array)), array.sharding
        # On a CPU, `device_put` may share the host's memory, and then nothing can be donated.
        return lambda: jax.device_put(on_host(), sharding).copy()

    def _copy(self, array: Any) -> Kept:
        if array.nbytes < IN_MEMORY_BYTES:
            return array.copy().copy
        if array.nbytes > self._room:
            raise MemoryError("no room is left for arguments")
        self._room -= array.nbytes
        descriptor, path = tempfile.mkstemp(prefix="argument-")
        with os.fdopen(descriptor, "wb") as file:
            array.tofile(file)
        shape, dtype = array.shape, array.dtype
        return lambda: np.fromfile(path, dtype).reshape(shape)
