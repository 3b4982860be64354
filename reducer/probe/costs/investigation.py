"""Once the program has ended, studies what cost most. All that needs no experiment is written down first."""

from __future__ import annotations

import _thread
import contextlib
import dataclasses
import functools
import json
import math
import os
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from .. import compile_cache
from ..memory import held_by_caches
from ..ownership import is_users
from ..quiet import Quiet
from ..recorder import Record, Recorder
from ..twins.twin import Suspect
from . import alone, buffers, compiling, python_time, running, seeking
from .bench import Form
from .experiments import Lab
from .machine import Machine, this_machine
from .messages import QUICK, Anomaly, Basis, Contrast, Cost, Line, Mechanism, Sought, Spot, Study, allowance
from .operations import Operation, operations_of, spots_of
from .sites import line_at
from .specimens import Specimen, Specimens

# What needs no experiment is given this long, even if the trial's time is up.
LEAST_SECONDS = 2.0
LOOK_EVERY = 0.1
# Under more waiting for a core than this, the machine's limits are not kept for later runs.
BUSY = 0.1
# For each kind of cost, so many functions are divided by line, and those with this share of it are experimented on.
STUDIED, SUSPECT_SHARE = 4, 0.1
# Below these, no finding could matter.
NEGLIGIBLE_SECONDS, NEGLIGIBLE_BYTES = 0.05, 10e6
# jax compiles each of its own operations for each shape, so setting up a model compiles many, a few times each.
RECOMPILED, RECOMPILED_EAGERLY = 3, 10
# After its first few calls, a quick function is no longer seen unless it misses the fast path.
MANY_CALLS = 100
KINDS = {
    "wall_time": tuple(Cost),
    "run_time": (Cost.RUNNING,),
    "compiles": (Cost.RECOMPILING,),
    "peak_memory": (Cost.MEMORY,),
    "memory_growth": (Cost.MEMORY,),
    **dict.fromkeys(("compile_time", "trace_time", "lower_time", "xla_time"), (Cost.COMPILING, Cost.RECOMPILING)),
}

Step = Callable[[], None]


class Costly(NamedTuple):
    study: Study
    record: Record
    specimen: Specimen
    operations: list[Operation]
    share: float
    """Of all functions' cost of that kind."""


class Investigation:
    """Made as the program imports jax, so that it sees every computation."""

    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        self._recorder, self._job, self._asked = recorder, job, job["inquiry"]
        self.specimens, self.samples = Specimens(recorder), python_time.Samples(recorder)
        self._sought = self._asked["sought"] and _sought(**self._asked["sought"])
        self._studies: list[Study] = []
        self._experiments: list[tuple[float, Step]] = []
        """Each with the seconds that are at stake. Those for memory and for Python's time come first, being quick."""
        self._focus = job["focus"] if job["focus"] != "wall_time" else "compile_time"
        # A program that is stopped must not run on beside the experiments. Its thread then waits here for good.
        with contextlib.suppress(ValueError):  # jax is first imported in another thread
            signal.signal(signal.SIGURG, lambda *_: threading.Event().wait())

    def run(self, elapsed: float, was_stopped: bool, metrics: dict[str, float], end: Callable[[], Any]) -> None:
        """`metrics` are the program's, which ran for `elapsed` seconds. Calls `end` if its own time is up."""
        if threading.current_thread() is not threading.main_thread():
            _thread.interrupt_main(signal.SIGURG)
        _silence()
        compile_cache.use(None)  # a twin that was loaded would seem quick to compile
        wanted = allowance(elapsed) + self._asked["extra_seconds"]
        allowed = min(self._job["time_limit"] - elapsed, QUICK if was_stopped else math.inf, wanted)
        self._elapsed, self._metrics, self._quiet = elapsed, metrics, Quiet(self._recorder)
        self._started, self._saving = time.monotonic(), threading.Lock()
        allowances = self._asked["tries_twins"], self._asked["may_call_the_program"]
        self._lab = Lab(self._started + allowed, *allowances, knows_the_anomaly=bool(self._sought))
        threading.Thread(target=self._end_in_time, args=(max(allowed, LEAST_SECONDS), end), daemon=True).start()
        is_a_timed_pair = self._job["calls"] and self._job["focus"] == "wall_time"
        kinds = KINDS.get("run_time" if is_a_timed_pair else self._job["focus"], ())
        if self._sought:
            kinds = (Cost.COMPILING if self._sought.kind is Cost.TRACING else self._sought.kind,)
        dividers = {
            Cost.MEMORY: self._memory,
            Cost.RECOMPILING: self._recompiling,
            Cost.PYTHON: self._python,
            Cost.RUNNING: self._running,
            Cost.COMPILING: self._compiling,
        }
        for kind, divide in dividers.items():
            if kind in kinds:
                self._surviving(kind.value, divide)
        for _, experiment in sorted(self._experiments, key=lambda pair: -pair[0]):
            self._surviving("an experiment", experiment)
        self._save(is_done=True)

    def _surviving(self, what: str, step: Step) -> None:
        try:
            step()
        except Exception:  # the probe meets many releases of jax, and the other studies still count
            self._lab.note_failure(what)
            self._lab.is_complete = False
        self._save()

    def _end_in_time(self, seconds: float, end: Callable[[], Any]) -> None:
        """The first Ctrl-C ends the program, or the investigation if that has begun."""
        was_interrupted = os.path.exists(stop_file := self._job["stop_file"])
        while time.monotonic() < self._started + seconds and (was_interrupted or not os.path.exists(stop_file)):
            time.sleep(LOOK_EVERY)
        try:
            self._save()
        finally:
            end()

    def _save(self, is_done: bool = False) -> None:
        """Whole or not at all, since an experiment may crash the process."""
        found = {
            "studies": list(map(dataclasses.asdict, self._studies)),
            "log": self._lab.log,
            "program_seconds": self._elapsed,
            "seconds": time.monotonic() - self._started,
            "is_complete": is_done and self._lab.is_complete,
        }
        with self._saving:
            with open(f"{self._job['studies_file']}.new", "w") as file:
                json.dump(found, file)
            os.replace(file.name, self._job["studies_file"])

    @functools.cached_property
    def _machine(self) -> Machine:
        is_quiet = self._metrics["share_waiting"] < BUSY
        return this_machine(self._asked["folder"], self._asked["machine_folder"], is_quiet)

    def _study(self, kind: Cost, record: Record, cost: float) -> Study:
        stack = tuple(line_at(file, line) for file, line in reversed(record.stack))
        study = Study(kind, record.name, stack, cost, [Spot(stack, cost, ("jit",))])
        study.timed = self.specimens.timed.get(id(record), "")
        if record.file and not record.eager and not is_users(record.file) and record.module != "__main__":
            study.library = record.module.partition(".")[0]
        self._studies.append(study)
        return study

    def _costliest(
        self, kind: Cost, cost_of: Callable[[Record], float], negligible: float = NEGLIGIBLE_SECONDS
    ) -> Iterator[Costly]:
        """Notes every function's cost, and yields those that are worth dividing by line."""
        records = [record for record in self._recorder.records.values() if record.stack]
        if self._job["calls"]:
            records, negligible = [record for record in records if self.specimens.timed.get(id(record))], 0.0
        if self._asked["suspects"]:
            records, negligible = [record for record in records if record.name in self._asked["suspects"]], 0.0
        if self._sought:
            records, negligible = self._the_one_sought(records, cost_of), self._sought.least_cost
        costs = {id(record): cost_of(record) for record in records}
        for rank, record in enumerate(sorted(records, key=lambda record: -costs[id(record)])):
            study, specimen = self._study(kind, record, costs[id(record)]), self.specimens.of(record)
            if rank < STUDIED and study.cost > negligible and specimen:
                operations = operations_of(specimen.jaxpr, specimen.site)
                yield Costly(study, record, specimen, operations, study.cost / sum(costs.values()))

    def _the_one_sought(self, records: list[Record], cost_of: Callable[[Record], float]) -> list[Record]:
        named = [record for record in records if record.name == self._sought.function]
        of_the_slow_one = [
            record for record in records if self.specimens.timed.get(id(record)) in self._job["calls"][:1]
        ]
        return sorted(of_the_slow_one or named or records, key=cost_of)[-1:]

    def _seek(self, costly: Costly, shares: Mapping[Operation, float], cost: float) -> bool:
        """Whether the sought contrast is one that is measured directly. Others are found as in the program."""
        study, sought = costly.study, self._sought
        suspect = Suspect(costly.specimen, Form.of(costly.specimen), costly.operations, shares)
        if sought and sought.basis in (Basis.TWIN, Basis.COMPILER):
            study.anomalies = seeking.by_twin(sought, suspect, cost, self._lab)
        elif sought and sought.mechanism in (Mechanism.FAR_FROM_LIMIT, Mechanism.DIFFERS):
            study.anomalies = seeking.by_limit(sought, study, suspect)
        else:
            return False
        return True

    def _is_suspect(self, seconds: float, share: float) -> bool:
        """With no oracle to say what matters, it must also be a real part of the program's time."""
        is_asked_for = self._job["focus"] != "wall_time" or bool(self._job["calls"] or self._sought)
        return share >= SUSPECT_SHARE and (is_asked_for or seconds >= SUSPECT_SHARE * self._metrics["wall_time"])

    def _running(self) -> None:
        def cost_of(record: Record) -> float:
            """The figure of a timed pair is that of one call."""
            return self._quiet.of(record, "run_time") / (max(1, record.runs) if self._job["calls"] else 1)

        for costly in self._costliest(Cost.RUNNING, cost_of):
            study, shares = costly.study, running.estimated_shares(costly.operations, self._machine)
            study.spots, study.is_estimate = spots_of(shares, study.cost), True
            study.limit = running.limit_of(study, costly.specimen, costly.operations, self._machine)
            if self._seek(costly, shares, study.cost):
                return
            is_compared = bool(self._job["calls"]) or not self._lab.tries_twins
            if costly.specimen.takes and (is_compared or self._is_suspect(study.cost, costly.share)):
                self._experiments.append((study.cost, functools.partial(self._look_into_running, costly)))

    def _look_into_running(self, costly: Costly) -> None:
        study, record, lab = costly.study, costly.record, self._lab
        if not lab.has_time(self._quiet.of(record, "xla_time") / max(1, record.compiles)):
            return
        if study.timed not in ("", *self._job["calls"][:1]):  # the fast one of a pair
            lab = dataclasses.replace(lab, tries_twins=False)
        suspect = running.study_run_time(study, costly.specimen, costly.operations, self._machine, lab)
        if lab.tries_twins and (self._asked["suspects"] or running.is_off_the_limit(suspect, self._machine)):
            self._export(costly, study.cost)

    def _export(self, costly: Costly, in_xla: float) -> None:
        """For a search of the compiler's settings, unless the program's own code explains the cost."""
        study = costly.study
        study.passes = dict(costly.record.pass_times.most_common())
        is_explained = any(each.contrast and each.contrast.basis is not Basis.LIMIT for each in study.anomalies)
        if costly.specimen.takes and not is_explained:
            path = os.path.join(self._asked["folder"], f"computation-{id(study)}")
            try:
                alone.save(Form.of(costly.specimen), path)
            except Exception:  # jax exports no callbacks, for one
                self._lab.note_failure("exporting")
            else:
                study.exported, study.in_xla = path, in_xla

    def _compiling(self) -> None:
        """Of a function that is compiled over and over, one compile."""
        kind, tracing = Cost.TRACING if self._focus == "trace_time" else Cost.COMPILING, self.samples.of("tracing")

        def once(record: Record, metric: str) -> float:
            return self._quiet.of(record, metric) / (record.compiles if self._is_recompiled(record) else 1)

        for costly in self._costliest(kind, lambda record: once(record, self._focus)):
            study = costly.study
            traced = once(costly.record, "trace_time") if self._focus in ("trace_time", "compile_time") else 0.0
            own = {site: time for site, time in tracing.items() if site.stack[-len(study.stack) :] == study.stack}
            phases = compiling.Phases(traced, study.cost - traced, python_time.spots_of(own) if traced else [])
            suspect = compiling.divide(study, costly.specimen, costly.operations, phases)
            study.passes = dict(costly.record.pass_times.most_common()) if kind is Cost.COMPILING else {}
            if not self._seek(costly, suspect.shares, phases.compiling) and self._is_suspect(study.cost, costly.share):
                experiment = functools.partial(self._look_into_compiling, costly, suspect, phases)
                self._experiments.append((study.cost, experiment))

    def _look_into_compiling(self, costly: Costly, suspect: Suspect, phases: compiling.Phases) -> None:
        compiling.find_anomalies(costly.study, suspect, phases, self._machine, self._lab)
        if self._lab.tries_twins and (self._asked["suspects"] or compiling.is_unusual(suspect, phases, self._machine)):
            self._export(costly, phases.compiling)

    def _is_recompiled(self, record: Record) -> bool:
        return record.compiles >= (RECOMPILED_EAGERLY if record.eager else RECOMPILED)

    def _recompiled(self) -> list[list[Record]]:
        """One line may compile several of jax's own operations for each new shape."""
        groups: dict[Any, list[Record]] = defaultdict(list)
        for record in self._recorder.records.values():
            is_asked_for = self._job["focus"] == "compiles" and record.compiles >= RECOMPILED
            if record.stack and (is_asked_for or self._is_recompiled(record)) and self._changes(record):
                groups[record.stack[-1] if record.eager else id(record)].append(record)
        return [sorted(group, key=lambda record: -record.compiles) for group in groups.values()]

    def _changes(self, record: Record) -> Any:
        return getattr(self.specimens.changes.get(id(record)), "counts", None)

    def _recompiling(self) -> None:
        metric = "compile_time" if self._focus == "compiles" else self._focus
        for group in self._recompiled():
            study = self._study(Cost.RECOMPILING, group[0], sum(self._quiet.of(record, metric) for record in group))
            change, count = self._changes(group[0]).most_common(1)[0][0], group[0].compiles
            contrast = Contrast(Basis.BLOW_UP, study.cost / count)
            details = (change.subject, count, change.examples)
            study.anomalies = [Anomaly(change.mechanism, study.stack[0], study.spots[0], contrast, *details)]

    def _python(self) -> None:
        spots = python_time.spots_of(self.samples.of("python"))
        self._studies.append(study := Study(Cost.PYTHON, "", (), sum(spot.cost for spot in spots), spots))

        def look_into_it() -> None:
            study.anomalies += python_time.anomalies(self.samples, self._misses(), self._lab)

        if self._is_suspect(study.cost, 1.0):
            self._experiments.append((math.inf, look_into_it))

    def _misses(self) -> dict[Line, float]:
        return {
            line_at(*record.stack[-1]): record.runs * self._machine.seconds_per_call
            for record in self._recorder.records.values()
            if record.stack and not record.eager and record.missed_fast_path >= MANY_CALLS
        }

    def _memory(self) -> None:
        def cost_of(record: Record) -> float:
            return self._quiet.of(record, "peak_memory")

        if not self._sought or self._sought.mechanism is Mechanism.KEPT_BY_CACHE:
            self._note_what_caches_keep()
        notable = NEGLIGIBLE_BYTES if self._job["focus"] != "wall_time" else self._asked["notable_bytes"]
        for costly in self._costliest(Cost.MEMORY, cost_of, notable):
            if not self._seek(costly, running.estimated_shares(costly.operations, self._machine), costly.study.cost):
                arguments = (costly.study, costly.specimen, costly.operations, self._machine, self._lab)
                self._experiments.append((math.inf, functools.partial(buffers.study_memory, *arguments)))

    def _note_what_caches_keep(self) -> None:
        """jax keeps what it compiled, and with that its static arguments and constants."""
        record = max((group[0] for group in self._recompiled()), key=lambda each: not each.eager, default=None)
        if record and (held := self._metrics.get("cached_memory") or held_by_caches(self._recorder.device)):
            study, change = self._study(Cost.MEMORY, record, held), self._changes(record).most_common(1)[0][0]
            contrast, details = Contrast(Basis.BLOW_UP, held / record.compiles), (change.subject, record.compiles)
            study.anomalies = [Anomaly(Mechanism.KEPT_BY_CACHE, study.stack[0], study.spots[0], contrast, *details)]


def _sought(kind: str, mechanism: str, basis: str, options: list[list[Any]], **plain: Any) -> Sought:
    pairs = tuple((name, value) for name, value in options)
    return Sought(Cost(kind), Mechanism(mechanism), Basis(basis), options=pairs, **plain)


def _silence() -> None:
    """What the program's functions print when they are called again is not the program's output."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
