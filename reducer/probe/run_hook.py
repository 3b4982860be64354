"""Stands in for jax's run of an executable: awaits and times it, and shows it to whatever watches."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import compiled, profiles, refs, replay
from .compile_hook import CompileHook
from .recorder import Record, Recorder
from .stopwatch import QUICK_RUN, Stopwatch

# The profiler records every round of a compiled loop, so only short runs of one are profiled.
SHORT_RUN = 0.02


class RunHook:
    def __init__(
        self, recorder: Recorder, job: dict[str, Any], check_stop: Callable[[bool], None], compiling: CompileHook
    ) -> None:
        from jax._src.interpreters import pxla

        self.recorder, self.job, self.check_stop, self.compiling = recorder, job, check_stop, compiling
        self.execute = pxla.ExecuteReplicated.__call__
        self.keeps_outputs = bool(job["custom_metrics"])
        self.awaits_all = job["await_every_run"] or bool(self.keeps_outputs or recorder.watcher) and not job["calls"]
        self.profiles_runs = job["focus"] in ("run_time", "wall_time") and not (job["calls"] or job["target"])
        self.stopwatch, self.last_run = Stopwatch(recorder.clock), 0.0
        self._compiles_seen: dict[int, int] = {}
        """For the `id` of a record: how often it had been compiled when it last ran."""

    def needs_watching(self) -> bool:
        """Whether the computation that has just run must be kept off jax's fast path."""
        return self.awaits_all or self.last_run > QUICK_RUN

    def on_execute(self, executor: Any, args: tuple[Any, ...]) -> Any:
        recorder = self.recorder
        recorder.forks.note_work()
        record = self.compiling.owners.get(id(executor.xla_executable)) or recorder.record_for(executor.name)
        if recorder.investigation and not recorder.is_unseen:
            record.missed_fast_path += not self.needs_watching()
            with recorder.investigation.specimens.running(record, executor, args):
                return self._run(record, executor, args)
        is_first = record.captured and not record.captured.arguments
        if is_first and recorder.capture.on_first_run(record, _arguments(record.captured.jaxpr, executor, args)):
            self.check_stop(False)
        jaxpr = self.compiling.jaxprs.get(id(executor.xla_executable))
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
        is_due = self.profiles_runs and _is_due_for_profile(record) and not _profiles_itself(executor)
        with self._profiled_if(is_due and recorder.is_on_cpu, record, executor):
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
        if not recorder.is_on_cpu and self.profiles_runs and not _profiles_itself(executor):
            self._replay(record, executor, args, is_due)
        record.runs += 1
        recorder.executions += not recorder.is_unseen
        if self.keeps_outputs:
            recorder.last_outputs = outputs
        if recorder.executions == self.job["stop_after_executions"]:
            self.check_stop(False)
        return outputs

    def _profiled_if(self, wanted: bool, record: Record, executor: Any) -> Any:
        def read(events: list[profiles.Event]) -> None:
            seconds = profiles.by_instruction(events, self.recorder.is_on_cpu)
            text = compiled.optimized_hlo(executor.xla_executable)
            record.operation_times.update(profiles.by_operation(seconds, text))

        return profiles.profiled_if(wanted, self.recorder.clock, read)

    def _replay(self, record: Record, executor: Any, args: tuple[Any, ...], is_due_for_profile: bool) -> None:
        """Takes loading the kernels out of a first run's time, and profiles. `replay` says why in further runs."""
        is_cold = self.job["await_every_run"] and self._compiles_seen.get(id(record)) != record.compiles
        self._compiles_seen[id(record)] = record.compiles
        if not (is_cold or is_due_for_profile) or "peak_memory" in self.job["metrics_read"]:
            return
        with self.recorder.clock.paused():
            if not replay.is_harmless(executor, args):
                return
            run = functools.partial(self.execute, executor, *args)
            if is_cold:
                record.run_time -= self.last_run - replay.warm_seconds(run, self.last_run)
            if is_due_for_profile:
                with self._profiled_if(True, record, executor):
                    replay.seconds_of(run)


def _arguments(jaxpr: Any, executor: Any, args: tuple[Any, ...], closed_over: Sequence[Any] = ()) -> Sequence[Any]:
    """`closed_over` are the Refs that the jaxpr takes last, and the executor keeps itself."""
    places = compiled.places_of_inputs(len(jaxpr.in_avals) - len(closed_over), executor, args)
    return [*(args[i] for i in places), *closed_over]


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
