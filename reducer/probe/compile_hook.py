"""Stands in for jax's call of XLA: reads the module, and times its compile or credits a cost that is known."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import compile_cache, compiled, profiles
from .recorder import Record, Recorder

SLOW_COMPILE = 1.0
COMPILING_METRICS = ("trace_time", "lower_time", "xla_time", "compile_time", "wall_time")


class CompileHook:
    def __init__(self, recorder: Recorder, job: dict[str, Any], check_stop: Callable[[bool], None]) -> None:
        from jax._src import compilation_cache, compiler

        self.recorder, self.job, self.check_stop = recorder, job, check_stop
        self.compile_or_get_cached = compiler.compile_or_get_cached
        self.can_cache = hasattr(compilation_cache, "is_cache_used") and hasattr(compiler, "_cache_write")
        self.caching = False
        self.times_compiling = job["focus"] in COMPILING_METRICS and not job["plain"]
        # Both go by the `id` of an executable.
        self.owners: dict[int, Record] = {}
        self.jaxprs: dict[int, Any] = {}

    def on_compile(self, backend: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        if self.recorder.is_standing_in:
            return self.compile_or_get_cached(backend, module, *args, **kwargs)
        clock = self.recorder.clock
        record = self.recorder.current or self.recorder.record_for("computation")
        if self.recorder.watcher:
            self.recorder.watcher.before("compiling", record)
        with clock.paused():
            # A program on an accelerator may well compile something for the CPU too.
            if getattr(self.recorder.device, "platform", "cpu") == "cpu":
                self.recorder.device = backend.local_devices()[0]
            compiled.read_module(record, module, self.job["observe"] or self.times_compiling, self.recorder.is_users)
            cost_file = compile_cache.cost_file(
                self.job["cache"], record.facts["fingerprint"], (*args, *kwargs.values())
            )
            reuse = bool(cost_file) and (self.job["reuse_compiles"] or self.job["reuse_eager"] and record.eager)
            # A device's peak includes the buffers of autotuning, which a module from the cache would be spared.
            if self.recorder.is_on_an_accelerator and "peak_memory" in self.job["metrics_read"]:
                reuse = False
            known = compile_cache.known_cost(cost_file) if cost_file and reuse else None
            # Storing large constants would take longer than compiling them.
            self.caching = reuse and self.can_cache and not record.facts["constant_bytes"]
            compile_cache.use(self.job["cache"] if self.caching else None)
        if known is None:
            self.check_stop(False)
            start, cpu_start, passes = clock.now(), clock.cpu(), dict[str, float]()
            telling = self.times_compiling and (not record.eager or "while" in record.inlined)
            with profiles.profiled_if(telling, clock, lambda events: passes.update(profiles.by_pass(events))):
                executable = self.compile_or_get_cached(backend, module, *args, **kwargs)
            with clock.paused():
                elapsed = clock.now() - start
                seconds = elapsed - self.recorder.load.crowding().lost(elapsed, clock.cpu() - cpu_start)
                known = {
                    "seconds": seconds,
                    # Without the waiting for a core, like the whole of which they are shares.
                    "passes": {name: time * seconds / elapsed for name, time in passes.items()},
                    "control_flow": compiled.control_flow(record, executable),
                }
                _note(record, known)
                if cost_file:
                    compile_cache.store_cost(cost_file, known)
        else:
            _note(record, known)
            record.credited += known["seconds"]
            clock.advance(known["seconds"])
            self.check_stop(known["seconds"] > SLOW_COMPILE)
            with clock.paused():
                executable = self.compile_or_get_cached(backend, module, *args, **kwargs)
        with clock.paused():
            record.executable = executable if self.job["hlo"] or self.job["target"] else None
            self.owners[id(executable)], self.jaxprs[id(executable)] = record, record.jaxpr
            compiled.read_executable(record, executable)
        return executable


def _note(record: Record, known: dict[str, Any]) -> None:
    record.pass_times.update(known["passes"])
    record.facts["control_flow"] = known["control_flow"]
