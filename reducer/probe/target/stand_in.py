"""Has the target's compiler compile each computation, and the CPU run it if that is small enough."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import jax
import numpy as np
from jax._src import compiler, dispatch, pjit
from jax._src.interpreters import pxla
from jax._src.lib import xla_client

from .. import refs
from ..costs.machine import bytes_moved, flops
from ..costs.operations import operations_of
from ..costs.sites import Site
from ..recorder import Recorder
from . import alone
from .compiler import Compiler, Request, Unavailable
from .decisions import decides
from .disguise import Disguise
from .executable import TargetExecutable
from .messages import ROOM_TO_RUN, Target
from .placeholders import Placeholders

# One call with more work than this would keep a laptop's CPU for many seconds.
MOST_FLOPS, MOST_BYTES_MOVED = 2e11, 5e10
# Only before a computation of this size is it worth adding up all the arrays that are alive.
SIZEABLE_BYTES = 1e7
# These ask for a number that is about to choose a branch, a count of rounds or an item.
DECIDING_METHODS = ("__bool__", "__index__")


class StandIn:
    def __init__(self, target: Target, recorder: Recorder, finish: Callable[..., NoReturn]) -> None:
        """`finish` ends the trial, with an error if it is given one."""
        self._recorder, self._finish = recorder, finish
        self.compiler, self.placeholders = Compiler(target), Placeholders()
        self.disguise = Disguise(self.compiler, self._starting, lambda: self._peak_bytes)
        self._peak_bytes = 0
        self._not_run: dict[str, dict[str, Any]] = {}
        self._needed: dict[str, Any] | None = None
        self._problem = ""
        self._lower, self._compile = pxla.lower_sharding_computation, compiler.compile_or_get_cached
        self._execute, self._put = pxla.ExecuteReplicated.__call__, dispatch._device_put_impl
        self._value = xla_client.ArrayImpl._value

    def install(self) -> None:
        """For good, so that the experiments after the program's end are for the target too."""
        self.disguise.put_on()
        pxla.lower_sharding_computation = self._on_lower
        compiler.compile_or_get_cached = self._on_compile
        pxla.ExecuteReplicated.__call__ = lambda executor, *args: self._on_execute(executor, args)
        dispatch._device_put_impl = self._on_put
        xla_client.ArrayImpl._value = property(lambda array: self._on_read(array))
        # jax's fast paths call a real executable from C++.
        pjit._get_fastpath_data = pxla.MeshExecutable.create_cpp_call = lambda *args, **kwargs: None

    def report(self) -> dict[str, Any]:
        return {"not_run": list(self._not_run.values()), "needed": self._needed, "problem": self._problem}

    def save(self, executable: TargetExecutable, path: str) -> None:
        alone.save(self.compiler.target, executable.request, path)

    @contextlib.contextmanager
    def _starting(self) -> Iterator[None]:
        try:
            with self._recorder.clock.paused():
                yield
        except Unavailable as error:
            self._problem = str(error)
            self._finish(f"the target's compiler does not start: {error}")

    def _on_lower(self, jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
        lowered = self._lower(jaxpr, *args, **kwargs)
        compile_for_the_target = lowered.compile

        def compile_for_the_cpu() -> Any:
            return self._lower(jaxpr, *args, **kwargs | {"compiler_options_kvs": ()}).compile()

        @functools.wraps(compile_for_the_target)
        def compile(*options: Any, **named: Any) -> Any:
            compiled = compile_for_the_target(*options, **named)
            if isinstance(executable := compiled.xla_executable, TargetExecutable):
                executable.jaxpr, executable.compile_for_the_cpu = jaxpr, compile_for_the_cpu
            return compiled

        lowered.compile = compile
        return lowered

    def _on_compile(self, backend: Any, module: Any, devices: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if backend is not self.disguise.client or self.disguise.is_off:
            return self._compile(backend, module, devices, options, *args, **kwargs)
        request = Request.of(module, options, devices.flat)
        output = self.compiler.compile_or_load(request)
        self._peak_bytes = max(self._peak_bytes, output.peak_bytes)
        return TargetExecutable(request, output, list(devices.flat))

    def _on_execute(self, executor: Any, args: Sequence[Any]) -> Any:
        if not isinstance(executable := executor.xla_executable, TargetExecutable):
            return self._execute(executor, *args)
        with self._recorder.clock.paused(), self.disguise.taken_off():
            if origin := self._obstacle(executor, args):
                return self._placeholders_for(executor, _inputs(executor, args), origin)
            outputs = jax.block_until_ready(self._execute(executable.on_the_cpu, *args))
        return outputs if len(executable.devices) == 1 else _as_the_target_shards_them(outputs, executor)

    def runs(self, executor: Any, args: Sequence[Any]) -> bool:
        """Whether this call will give real results."""
        with self._recorder.clock.paused(), self.disguise.taken_off():
            return not (isinstance(executor.xla_executable, TargetExecutable) and self._obstacle(executor, args))

    def _obstacle(self, executor: Any, args: Sequence[Any]) -> str:
        """The name of the function that cannot be run: this one, or one whose result it is given."""
        given = (*_inputs(executor, args), *executor.xla_executable.jaxpr.consts)
        return next(filter(None, map(self.placeholders.origin_of, given)), "") or self._refused(executor)

    def _refused(self, executor: Any) -> str:
        """Its function's name, if it cannot be run."""
        executable = executor.xla_executable
        if not (executable.on_the_cpu or executable.why_not_run):
            executable.why_not_run = _too_large(executable) or _prepared(executable)
        why = executable.why_not_run or self._no_room_left(executable)
        if not why:
            return ""
        record = self._recorder.record_for(executor.name)
        place = record.stack[-1] if record.stack else ("", 0)
        about = {"function": record.name, "place": place, "why": why, "dimensions": record.facts.get("dimensions", [])}
        self._not_run.setdefault(record.name, about)
        return record.name

    def _no_room_left(self, executable: TargetExecutable) -> str:
        needed = executable.output.sizes.output_size_in_bytes * len(executable.devices)
        if needed < SIZEABLE_BYTES:
            return ""
        alive = sum(array.nbytes for array in jax.live_arrays() if not self.placeholders.origin_of(array))
        return f"the program's arrays hold {alive / 1e9:.3g} GB already" if alive + needed > ROOM_TO_RUN else ""

    def _placeholders_for(self, executor: Any, inputs: Sequence[Any], origin: str) -> list[Any]:
        handler = executor.out_handler
        types = zip(handler.out_avals, handler.out_shardings, strict=True)
        outputs = handler([self.placeholders.shards(origin, *pair) for pair in types])
        written_to = executor.mut.out_mut if executor.mut else [None] * len(outputs)
        for place, output in zip(written_to, outputs, strict=True):
            if place is not None:
                refs.array_in(inputs[place])._replace_with(output)
        return [output for place, output in zip(written_to, outputs, strict=True) if place is None]

    def _on_put(self, value: Any, *, device: Any, **kwargs: Any) -> Any:
        """A copy of a placeholder would be real memory, and pass for a result."""
        if not (origin := self.placeholders.origin_of(value)):
            return self._put(value, device=device, **kwargs)
        if isinstance(device, jax.Device):
            device = jax.sharding.SingleDeviceSharding(device)
        if not isinstance(sharding := getattr(device, "sharding", device), jax.sharding.Sharding):
            return value
        aval = kwargs.get("aval") or value.aval
        return pxla.global_aval_to_result_handler(aval, sharding, True)(
            self.placeholders.shards(origin, aval, sharding)
        )

    def _on_read(self, array: Any) -> Any:
        if not (origin := self.placeholders.origin_of(array)):
            return self._value.__get__(array)
        frames = self._recorder.users_frames()
        place = (frames[0].f_code.co_filename, frames[0].f_lineno) if frames else None
        if place and not self._needed and (sys._getframe(2).f_code.co_name in DECIDING_METHODS or decides(*place)):
            self._needed = {"function": origin, "place": place}
            self._finish()
        return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _inputs(executor: Any, args: Sequence[Any]) -> list[Any]:
    kept = [arg for i, arg in enumerate(args) if i in executor.kept_var_idx]
    return [*kept, *(executor.mut.in_mut if executor.mut else ())]


def _too_large(executable: TargetExecutable) -> str:
    if (size := executable.output.peak_bytes * len(executable.devices)) > ROOM_TO_RUN:
        return f"it needs {size / 1e9:.3g} GB"
    operations = [each for each in operations_of(executable.jaxpr, Site(())) if not each.children]
    if (work := sum(flops(each) * each.rounds for each in operations)) > MOST_FLOPS:
        return f"one call is {work:.1e} flops"
    if (moved := sum(bytes_moved(each) * each.rounds for each in operations)) > MOST_BYTES_MOVED:
        return f"one call moves {moved / 1e9:.0f} GB"
    return ""


def _prepared(executable: TargetExecutable) -> str:
    """Compiles it for the CPU. Returns why it cannot run there after all."""
    assert executable.compile_for_the_cpu
    try:
        compiled = executable.compile_for_the_cpu()
    except Exception:  # such as a kernel that is written for the target
        return "it cannot be compiled for a CPU"
    size = compiled.xla_executable.get_compiled_memory_stats().temp_size_in_bytes * len(executable.devices)
    if size > ROOM_TO_RUN:
        return f"on a CPU it needs {size / 1e9:.3g} GB"
    executable.on_the_cpu = compiled.unsafe_call
    return ""


def _as_the_target_shards_them(outputs: list[Any], executor: Any) -> list[Any]:
    """Where the program leaves a sharding open, the two compilers may choose differently."""
    if executor.mut:
        return outputs
    return [
        output
        if not isinstance(output, jax.Array) or output.sharding.is_equivalent_to(sharding, output.ndim)
        else jax.device_put(output, sharding)
        for output, sharding in zip(outputs, executor.out_handler.out_shardings, strict=True)
    ]
