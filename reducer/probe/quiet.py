"""A trial's figures so far, with the times as they would have been on a quiet machine."""

from __future__ import annotations

from collections.abc import Iterable

from .recorder import PHASES, Record, Recorder, Span, covered

# These hold runs of computations. A thread may spin while it awaits an accelerator, which looks like work.
WITH_RUNS = ("run_time", "wall_time")
# These hold compiles that an earlier trial measured, whose seconds are those of a quiet machine already.
WITH_CREDIT = ("xla_time", "compile_time", "wall_time")
PARTS = {"compile_time": PHASES, "wall_time": ("compile_time",)}


class Quiet:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._crowding = recorder, recorder.load.crowding()
        self._now, self._cpu_now = recorder.clock.now(), recorder.clock.cpu()

    def of(self, record: Record, metric: str) -> float:
        cpu = 0.0 if metric == "run_time" else self._cpu_in(record.spans, metric)
        if metric in WITH_RUNS:
            cpu += record.run_cpu + (0.0 if record.running_since is None else self._cpu_now - record.cpu_at_start)
        return self._less_waiting(metric, record.figure(metric, self._now), cpu, record.credited)

    def total(self, metric: str) -> float:
        recorder = self._recorder
        records = list(recorder.records.values())
        if metric == "run_time":
            return sum(self.of(record, metric) for record in records)
        cpu = self._cpu_now if metric == "wall_time" else self._cpu_in(recorder.spans, metric)
        figure = self._less_waiting(metric, recorder.figure(metric), cpu, sum(record.credited for record in records))
        # Each correction is an estimate, and must not leave a whole less than its part.
        return max([figure, *map(self.total, PARTS.get(metric, ()))])

    def _cpu_in(self, spans: Iterable[Span], metric: str) -> float:
        return covered([Span(span.phase, span.cpu_start, span.cpu_end) for span in list(spans)], metric, self._cpu_now)

    def _less_waiting(self, metric: str, figure: float, cpu: float, credited: float) -> float:
        if not metric.endswith("_time") or metric in WITH_RUNS and self._recorder.is_on_an_accelerator:
            return figure
        return figure - self._crowding.lost(figure - (credited if metric in WITH_CREDIT else 0.0), cpu)
