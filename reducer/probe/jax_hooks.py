"""Everything that touches jax's private API. On a release that it does not fit, public measurements stand in."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import compile_cache, compiled, profiles, refs
from .recorder import Record, Recorder
from .stopwatch import QUICK_RUN, Stopwatch

SLOW_COMPILE = 1.0
# The profiler records every round of a compiled loop, so only short runs of one are profiled.
SHORT_RUN = 0.02
EVENTS = {
    "jaxpr_trace_duration": "trace_time",
    "jaxpr_to_mlir_module_duration": "lower_time",
    "backend_compile_duration": "xla_time",
}


def install(recorder: Recorder, job: dict[str, Any], check_stop: Callable[[bool], None]) -> Hooks | None:
    import jax

    # A user's persistent cache would hide the slowdown.
    jax.config.update("jax_enable_compilation_cache", False)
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
        self.compile_or_get_cached = compiler.compile_or_get_cached
        self.lower = pxla.lower_sharding_computation
        self.execute = pxla.ExecuteReplicated.__call__
        self.executable_type, self.name_of = xla_client.LoadedExecutable, util.fun_name
        self.start_back_end = xla_bridge._init_backend
        self.fastpath = pjit._get_fastpath_data
        self.dce_rules = partial_eval.dce_rules
        self.tracing = partial_eval.DynamicJaxprTrace
        self.process_primitive = self.tracing.process_primitive
        self.can_cache = hasattr(compilation_cache, "is_cache_used") and hasattr(compiler, "_cache_write")
        self.caching = False
        self.keeps_outputs = bool(job["custom_metrics"] or job["outputs"])
        self.awaits_all = job["await_every_run"] or bool(self.keeps_outputs or recorder.watcher) and not job["calls"]
        self.profiles_runs = job["focus"] in ("run_time", "wall_time") and not job["calls"]
        self.times_compiling = job["focus"] in (*EVENTS.values(), "compile_time", "wall_time") and not job["plain"]
        self.stopwatch, self.last_run = Stopwatch(recorder.clock), 0.0
        self.originals: list[tuple[Any, str, Any]] = []
        self.owners: dict[int, Record] = {}
        self.jaxprs: dict[int, Any] = {}

    def install(self) -> None:
        self.stopwatch.attach(self.executable_type)  # first, since it looks up what may not fit
        self._replace(self.dispatch, "log_elapsed_time", self.on_phase)
        self._see_traces_under_transformations()
        self._replace(self.bridge, "_init_backend", self.recorder.clock.paused()(self.start_back_end))
        self._replace(self.compiler, "compile_or_get_cached", self.on_compile)
        if not self.job["plain"]:
            self._replace(
                self.pxla.ExecuteReplicated, "__call__", lambda executor, *args: self.on_execute(executor, args)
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
        if self.times_compiling:
            self._count_traced_operations()
        if (self.awaits_all or not self.job["calls"]) and not self.job["plain"]:
            self._see_repeated_calls()
        if self.can_cache:
            self._replace(self.cache, "is_cache_used", lambda backend: self.caching)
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

        def needs_watching() -> bool:
            return self.awaits_all or self.last_run > QUICK_RUN

        self._replace(
            self.pjit,
            "_get_fastpath_data",
            lambda *args, **kw: None if needs_watching() else self.fastpath(*args, **kw),
        )
        # Or jax would remember the refusal, though only a first call may have been slow.
        if (forgets := getattr(self.pjit, "_need_to_rebuild_with_fdo", None)) and not self.awaits_all:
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

            pmap_lib.pmap = pmap

    def on_phase(self, fmt: str, fun_name: str, event: str | None = None) -> Any:
        phase = EVENTS.get((event or "").rpartition("/")[2])
        logged = self.log_elapsed_time(fmt, fun_name=fun_name, event=event)
        if phase is None:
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
                recorder.investigation.specimens.on_lower(record, jaxpr, donated, options)
        if recorder.watcher:
            record.jaxpr, record.donates = jaxpr, record.donates or any(donated)
            recorder.watcher.before("lowering", record)
        if recorder.capture and not recorder.is_unseen and recorder.capture.on_lower(record, jaxpr, donated, shardings):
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

    def on_compile(self, backend: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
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
            known = compile_cache.known_cost(cost_file) if cost_file and reuse else None
            # Storing large constants would take longer than compiling them.
            self.caching = reuse and self.can_cache and not record.facts["constant_bytes"]
            compile_cache.use(self.job["cache"] if self.caching else None)
        if known is None:
            self.check_stop(False)
            start, cpu_start, passes = clock.now(), clock.cpu(), dict[str, float]()
            telling = self.times_compiling and (not record.eager or "while" in record.inlined)
            with self._profiled(telling, lambda events: passes.update(profiles.by_pass(events))):
                executable = self.compile_or_get_cached(backend, module, *args, **kwargs)
            with clock.paused():
                seconds = clock.now() - start
                seconds -= self.recorder.load.crowding().lost(seconds, clock.cpu() - cpu_start)
                known = {
                    "seconds": seconds,
                    "passes": passes,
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
            record.executable = executable if self.job["hlo"] else None
            self.owners[id(executable)], self.jaxprs[id(executable)] = record, record.jaxpr
            compiled.read_executable(record, executable)
        return executable

    def _profiled(self, wanted: bool, read: Callable[[Any], None]) -> Any:
        return profiles.profiled(self.recorder.clock, _profiler_session, read) if wanted else contextlib.nullcontext()

    def on_execute(self, executor: Any, args: tuple[Any, ...]) -> Any:
        recorder = self.recorder
        recorder.forks.note_work()
        record = self.owners.get(id(executor.xla_executable)) or recorder.record_for(executor.name)
        if recorder.investigation and not recorder.is_unseen:
            record.missed_fast_path += not self.awaits_all and self.last_run <= QUICK_RUN
            with recorder.investigation.specimens.running(record, executor, args):
                return self._run(record, executor, args)
        is_first = record.captured and not record.captured.arguments
        if is_first and recorder.capture.on_first_run(record, _arguments(record.captured.jaxpr, executor, args)):
            self.check_stop(False)
        jaxpr = self.jaxprs.get(id(executor.xla_executable))
        if not (jaxpr and recorder.watcher) or recorder.is_unseen:
            return self._run(record, executor, args)
        recorder.watcher.before("running", record)
        outputs = self._run_watched(record, jaxpr, executor, args)
        self.check_stop(False)
        return outputs

    def _run_watched(self, record: Record, jaxpr: Any, executor: Any, args: tuple[Any, ...]) -> Any:
        """A watcher sees only arrays: those in Refs as donated arguments, and their new values as further results."""
        watcher = self.recorder.watcher
        if not (mutation := getattr(executor, "mut", None)):
            return watcher.run(
                record, jaxpr, _arguments(jaxpr, executor, args), lambda: self._run(record, executor, args)
            )
        with self.recorder.unseen():
            pure = refs.without_refs(jaxpr)
        record.donates = True
        arrays = list(map(refs.array_in, _arguments(pure, executor, args, mutation.in_mut)))
        outputs = watcher.run(
            record, pure, arrays, lambda: [*self._run(record, executor, args), *refs.written_by(executor, args)]
        )
        return outputs[: mutation.out_mut.count(None)]

    def _run(self, record: Record, executor: Any, args: tuple[Any, ...]) -> Any:
        recorder, clock = self.recorder, self.recorder.clock

        def read(events: Any) -> None:
            text = compiled.optimized_hlo(executor.xla_executable)
            record.operation_times.update(profiles.by_operation(events, text))

        with self._profiled(
            self.profiles_runs and _is_due_for_profile(record) and not _profiles_itself(executor), read
        ):
            recorder.busy += 1
            record.cpu_at_start = cpu_start = clock.cpu()
            record.running_since = start = clock.now()
            seconds = None
            try:
                outputs = self.execute(executor, *args)
                seconds = self.stopwatch.wait_for([*outputs, *refs.written_by(executor, args)], start, args)
            finally:
                elapsed = clock.now() - start
                self.last_run = elapsed if seconds is None else seconds
                record.run_cpu += (clock.cpu() - cpu_start) * (self.last_run / elapsed if elapsed > 0 else 0.0)
                record.running_since, record.run_time = None, record.run_time + self.last_run
                recorder.busy -= 1
        record.runs += 1
        recorder.executions += not recorder.is_unseen
        if self.keeps_outputs:
            recorder.last_outputs = outputs
        if recorder.executions == self.job["stop_after_executions"]:
            self.check_stop(False)
        return outputs


def _arguments(jaxpr: Any, executor: Any, args: tuple[Any, ...], closed_over: Sequence[Any] = ()) -> Sequence[Any]:
    return [args[i] for i in compiled.places_of_inputs(jaxpr, executor, args)]


def _note(record: Record, known: dict[str, Any]) -> None:
    record.pass_times.update(known["passes"])
    record.facts["control_flow"] = known["control_flow"]


def _is_due_for_profile(record: Record) -> bool:
    """The first run, and then every power of two if the runs take any time."""
    loops = "while" in record.inlined
    if not record.runs:
        return not (record.eager or loops)
    usual = record.run_time / record.runs
    return not record.runs & (record.runs - 1) and usual > QUICK_RUN and (usual < SHORT_RUN or not loops)


def _profiles_itself(executor: Any) -> bool:
    """With `JAX_ENABLE_PGLE`, jax opens a session around a run, and there can be only one at a time."""
    own = getattr(executor, "pgle_profiler", None)
    return own is not None and own.is_enabled() and not own.is_fdo_consumed()


def _profiler_session() -> Any:
    from jax._src.lib import _profiler

    options = _profiler.ProfileOptions()
    options.python_tracer_level, options.enable_hlo_proto = 0, False
    return _profiler.ProfilerSession(options)
