"""Puts the probe's hooks into jax's private API. On a release that they do not fit, public measurements stand in."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .compile_hook import CompileHook
from .recorder import Recorder
from .run_hook import RunHook

EVENTS = {
    "jaxpr_trace_duration": "trace_time",
    "jaxpr_to_mlir_module_duration": "lower_time",
    "backend_compile_duration": "xla_time",
}


def install(recorder: Recorder, job: dict[str, Any], check_stop: Callable[[bool], None]) -> Hooks | None:
    import jax

    # A user's persistent cache would hide the slowdown.
    jax.config.update("jax_enable_compilation_cache", False)
    recorder.fallback.listen()
    try:
        hooks = Hooks(recorder, job, check_stop)
        hooks.install()
        return hooks
    except (ImportError, AttributeError) as error:
        recorder.unmeasured += ["run_time", "trace_time", "nan", "mismatch"]
        recorder.warnings.append(
            f"jax {jax.__version__} does not fit the probe ({error}): run_time is not measured, and trials cost more."
        )

        def on_duration(event: str, seconds: float, fun_name: str = "computation", **_: Any) -> None:
            if phase := EVENTS.get(event.rpartition("/")[2]):
                recorder.add_finished(phase, fun_name, seconds)

        jax.monitoring.register_event_duration_secs_listener(on_duration)
        return None


def await_all_arrays() -> None:
    """For the end of a program whose runs were not awaited one by one."""
    for array in sys.modules["jax"].live_arrays() if "jax" in sys.modules and _has_a_back_end() else ():
        with contextlib.suppress(Exception):  # an error that the program never read
            array.block_until_ready()


def _has_a_back_end() -> bool:
    return bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


def apply_variables(changed: dict[str, str]) -> None:
    """Gives `JAX_*` variables the effect that they would have had if jax were being imported now."""
    import jax

    for variable, text in changed.items():
        option = variable.lower()
        if option in jax.config.values:
            default = jax.config.values[option]
            truth = text.lower() in ("1", "true", "t", "yes", "y", "on")
            value = (
                truth if isinstance(default, bool) else type(default)(text) if type(default) in (int, float) else text
            )
            jax.config.update(option, value)


class Hooks:
    def __init__(self, recorder: Recorder, job: dict[str, Any], check_stop: Callable[[bool], None]) -> None:
        from jax._src import compilation_cache, compiler, dispatch, pjit, util, xla_bridge
        from jax._src.interpreters import partial_eval, pxla
        from jax._src.lib import xla_client

        self.recorder, self.job, self.check_stop = recorder, job, check_stop
        self.cache, self.compiler, self.dispatch = compilation_cache, compiler, dispatch
        self.pjit, self.pxla, self.bridge, self.partial_eval = pjit, pxla, xla_bridge, partial_eval
        # All are looked up before any is replaced, so that a misfit leaves jax as it was.
        self.log_elapsed_time = dispatch.log_elapsed_time
        self.lower = pxla.lower_sharding_computation
        self.executable_type, self.name_of = xla_client.LoadedExecutable, util.fun_name
        self.start_back_end, self.load_plugins = xla_bridge._init_backend, xla_bridge.discover_pjrt_plugins
        self.fastpath = pjit._get_fastpath_data
        self.dce_rules = partial_eval.dce_rules
        self.tracing = partial_eval.DynamicJaxprTrace
        self.process_primitive = self.tracing.process_primitive
        self.compiling = CompileHook(recorder, job, check_stop)
        self.running = RunHook(recorder, job, check_stop, self.compiling)
        self.originals: list[tuple[Any, str, Any]] = []

    def install(self) -> None:
        self.running.stopwatch.attach(self.executable_type)  # first, since it looks up what may not fit
        self._replace(self.dispatch, "log_elapsed_time", self.on_phase)
        self._see_traces_under_transformations()
        self._replace(self.bridge, "_init_backend", self.recorder.clock.paused()(self.start_back_end))
        self._replace(self.bridge, "discover_pjrt_plugins", self.recorder.clock.paused()(self.load_plugins))
        self._replace(self.compiler, "compile_or_get_cached", self.compiling.on_compile)
        if not self.job["plain"]:
            self._replace(
                self.pxla.ExecuteReplicated, "__call__", lambda executor, *args: self.running.on_execute(executor, args)
            )
        if self.job["lift"]:
            from .lift.capture import Capture

            self.recorder.capture = Capture(self.recorder, self.job)
            self._keep_recorded_calls_whole()
        if self.job["lift"] or self.recorder.investigation or self.recorder.watcher:
            self._replace(self.pxla, "lower_sharding_computation", self.on_lower)
        if self.recorder.investigation and hasattr(self.partial_eval, "TracebackScope"):
            # Newer releases cut each traceback at its trace, so a branch that `vmap` wrote out would lose its `cond`.
            # It stays so after `remove`, since twins are traced then.
            self.partial_eval.TracebackScope = contextlib.nullcontext
        if self.compiling.times_compiling:
            self._count_traced_operations()
        if (self.running.awaits_all or not self.job["calls"]) and not self.job["plain"]:
            self._see_repeated_calls()
        if self.compiling.can_cache:
            self._replace(self.cache, "is_cache_used", lambda backend: self.compiling.caching)
            self._replace(self.compiler, "_cache_write", self.recorder.clock.paused()(self.compiler._cache_write))

    def _replace(self, owner: Any, name: str, value: Any) -> None:
        self.originals.append((owner, name, getattr(owner, name)))
        setattr(owner, name, value)

    def remove(self) -> None:
        """So that experiments are timed as plain jax would run them."""
        for owner, name, original in reversed(self.originals):
            setattr(owner, name, original)

    def _see_traces_under_transformations(self) -> None:
        """From 0.10, jax times the trace of a jitted function only if no `grad`, `vmap` or the like is around it."""
        if not (trace := getattr(self.pjit, "_trace_for_jit", None)):
            return

        def timed_trace(function: Any, *args: Any, **kwargs: Any) -> Any:
            with self.recorder.phase("trace_time", str(self.name_of(function)), function):
                return trace(function, *args, **kwargs)

        self._replace(self.pjit, "_trace_for_jit", timed_trace)

    def _count_traced_operations(self) -> None:
        def process_primitive(*args: Any, **kwargs: Any) -> Any:
            if record := self.recorder.current:
                record.traced += 1
            return self.process_primitive(*args, **kwargs)

        self._replace(self.tracing, "process_primitive", process_primitive)

    def _see_repeated_calls(self) -> None:
        """After its first call, jax runs a computation from C++, out of the probe's sight."""
        needs_watching = self.running.needs_watching
        self._replace(
            self.pjit,
            "_get_fastpath_data",
            lambda *args, **kw: None if needs_watching() else self.fastpath(*args, **kw),
        )
        # Or jax would remember the refusal, though only a first call may have been slow.
        if (forgets := getattr(self.pjit, "_need_to_rebuild_with_fdo", None)) and not self.running.awaits_all:
            self._replace(
                self.pjit, "_need_to_rebuild_with_fdo", lambda profiler: needs_watching() or forgets(profiler)
            )
        self._replace(self.pxla.MeshExecutable, "create_cpp_call", lambda *args, **kwargs: None)
        # Until jax 0.8, `pmap` has a fast path of its own.
        if pmap_lib := getattr(sys.modules["jax._src.api"], "pmap_lib", None):
            cpp_pmap = pmap_lib.pmap

            def pmap(function: Any, cache_miss: Any, *args: Any, **kwargs: Any) -> Any:
                def missed(*operands: Any, **named: Any) -> Any:
                    outputs, fastpath = cache_miss(*operands, **named)
                    return outputs, None if needs_watching() else fastpath

                return cpp_pmap(function, missed, *args, **kwargs)

            self._replace(pmap_lib, "pmap", pmap)

    def on_phase(self, fmt: str, fun_name: str, event: str | None = None) -> Any:
        phase = EVENTS.get((event or "").rpartition("/")[2])
        logged = self.log_elapsed_time(fmt, fun_name=fun_name, event=event)
        if phase is None or self.recorder.is_standing_in:
            return logged
        function: Any = None
        if phase == "trace_time" and self.recorder.current is None:
            function = sys._getframe(1).f_locals.get("fun")
            function = function.f if type(function).__name__ == "WrappedFun" else function
        return self._both(logged, self.recorder.phase(phase, str(fun_name), function))

    @staticmethod
    @contextlib.contextmanager
    def _both(outer: Any, inner: Any) -> Iterator[None]:
        with outer, inner:
            yield

    def on_lower(self, jaxpr: Any, api: str, name: str, shardings: Any, *args: Any, **kwargs: Any) -> Any:
        recorder, record, donated = self.recorder, self.recorder.record_for(name), args[3]
        if recorder.investigation and not recorder.is_unseen:
            with recorder.clock.paused():
                options = dict(kwargs.get("compiler_options_kvs") or ())
                recorder.investigation.specimens.on_lower(record, jaxpr, donated, options, (shardings, args[0]))
        if recorder.watcher:
            record.jaxpr, record.donates = jaxpr, record.donates or any(donated)
            recorder.watcher.before("lowering", record)
        capture = None if recorder.is_unseen else recorder.capture
        if capture and capture.on_lower(record, jaxpr, donated, (shardings, args[0]), kwargs):
            self.check_stop(False)
        return self.lower(jaxpr, api, name, shardings, *args, **kwargs)

    def _keep_recorded_calls_whole(self) -> None:
        """Newer releases take out what is not used before they lower."""
        from .lift import transformations

        jit = getattr(self.pjit, "jit_p", None) or self.pjit.pjit_p
        prune = self.dce_rules[jit]

        def prune_unless_recorded(used: list[bool], *args: Any) -> Any:
            if any(used) and (eqn := args[-1]).params["name"] in transformations.RECORDED:
                return [True] * len(eqn.invars), eqn
            return prune(used, *args)

        self.dce_rules[jit] = prune_unless_recorded
