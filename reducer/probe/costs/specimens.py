"""Keeps each computation that the program makes, with its arguments, to be studied alone afterwards."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from ..compiled import places_of_inputs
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
    shardings: tuple[Sequence[Any], Sequence[Any]] = ((), ())
    """Of its inputs and of its results."""
    is_run: bool = True
    """Not so if it was too large to run in place of a target's device."""
    executor: Any = None
    takes: list[list[Kept]] = field(default_factory=list)
    """All that the executor was given in up to two calls. The first of them is the one that experiments use."""
    used: list[int] = field(default_factory=list)
    """For each input of the jaxpr, its place among those arguments."""
    identities: list[int] = field(default_factory=list)
    runs: int = 0
    seconds: float = 0.0
    next_take: int = 0
    """Its arguments are kept again once it has run this many times."""

    @property
    def one_run(self) -> float:
        return self.seconds / max(1, self.runs)

    def argument(self, place: int) -> Kept:
        return lambda: self.takes[0][place]()

    @contextlib.contextmanager
    def with_the_other_call(self) -> Iterator[None]:
        self.takes.reverse()
        try:
            yield
        finally:
            self.takes.reverse()


class Specimens:
    """Of a function that is compiled more than once, it keeps the latest form and the one that has run longest."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.changes: dict[int, cache_keys.Changes] = defaultdict(cache_keys.Changes)
        self.timed: dict[int, str] = {}
        """The oracle's timed callable that first used a record."""
        self._kept: dict[int, list[Specimen]] = defaultdict(list)
        self._traced: dict[int, PythonCall] = {}
        self._vault = Vault()
        recorder.on_trace.append(self._on_trace)

    def of(self, record: Record) -> Specimen | None:
        return max(self._kept[id(record)], key=lambda specimen: specimen.seconds, default=None)

    def _on_trace(self, record: Record, function: Any) -> None:
        # jax makes a function of its own for each eager operation's parameters, so those keys tell nothing.
        if not record.eager:
            with contextlib.suppress(Exception):  # arguments are the program's objects, and may raise anything
                call = cache_keys.call_in_flight(sys._getframe())
                self._traced[id(record)] = python_call(call)
                self.changes[id(record)].note_call(call)

    def on_lower(
        self, record: Record, jaxpr: Any, donated: Sequence[bool], options: dict[str, Any], shardings: Any
    ) -> None:
        self.changes[id(record)].note_lowering(jaxpr, record.eager)
        self.timed.setdefault(id(record), self._recorder.timed)
        call = self._traced.pop(id(record), None)
        latest = Specimen(jaxpr, donated, options, site_of(sys._getframe()), call, shardings)
        self._kept[id(record)] = [*filter(None, [self.of(record)]), latest]

    @contextlib.contextmanager
    def running(self, record: Record, executor: Any, args: Sequence[Any]) -> Iterator[None]:
        """Arguments are taken before the run, which may use them up, and now and then again: early calls mislead."""
        self.timed[id(record)] = self.timed.get(id(record)) or self._recorder.timed
        specimen, before = self._specimen_for(record, executor, args), record.run_time
        is_worth_it = not record.eager or "while" in record.inlined or record.run_time > COSTLY_EAGER
        if specimen and (stand_in := self._recorder.stand_in):
            specimen.is_run = stand_in.runs(executor, args)
        if specimen and specimen.is_run and specimen.runs >= specimen.next_take and is_worth_it:
            specimen.next_take = 3 * specimen.runs + 1
            with self._recorder.unseen(), contextlib.suppress(Exception):  # such as a Ref, or a full disk
                specimen.takes = [list(map(self._vault.keep, args)), *specimen.takes[:1]]
        yield
        if specimen:
            specimen.runs, specimen.seconds = specimen.runs + 1, specimen.seconds + record.run_time - before

    def _specimen_for(self, record: Record, executor: Any, args: Sequence[Any]) -> Specimen | None:
        kept = self._kept[id(record)]
        if known := next((specimen for specimen in kept if specimen.executor is executor), None):
            return known
        if not kept or (latest := kept[-1]).executor:
            return None
        used = places_of_inputs(len(latest.jaxpr.in_avals), executor, args)
        if [getattr(args[i], "shape", ()) for i in used] != [
            getattr(aval, "shape", ()) for aval in latest.jaxpr.in_avals
        ]:
            return None
        latest.executor, latest.used, latest.identities = executor, used, list(map(id, args))
        return latest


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
        self._known = weakref.WeakValueDictionary[int, Any]()
        """By the identity of the original, so that weights that every call is given are stored once."""

    def keep(self, value: Any) -> Kept:
        if not isinstance(value, (jax.Array, np.ndarray)):
            return lambda: value
        if isinstance(value, np.ndarray):
            return self._copy(value)
        kept = self._known.get(id(value))
        if kept is None or kept.original() is not value:
            kept = self._known[id(value)] = self._on_device(value)
            kept.original = weakref.ref(value)
        return kept

    def _on_device(self, array: Any) -> Any:
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            data, kind = self._on_device(jax.random.key_data(array)), jax.random.key_impl(array)
            return lambda: jax.random.wrap_key_data(data(), impl=kind)
        # Shard by shard, since gathering them would make a whole copy.
        shards = [(self._copy(np.asarray(shard.data)), shard.device) for shard in array.addressable_shards]
        shape, sharding = array.shape, array.sharding

        def restored() -> Any:
            # On a CPU, `device_put` may share the host's memory, and then nothing can be donated.
            parts = [jax.device_put(on_host(), device).copy() for on_host, device in shards]
            return jax.make_array_from_single_device_arrays(shape, sharding, parts)

        return restored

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

        def loaded() -> Any:
            return np.fromfile(path, dtype).reshape(shape)

        weakref.finalize(loaded, self._release, path, array.nbytes)
        return loaded

    def _release(self, path: str, size: int) -> None:
        os.remove(path)
        self._room += size
