"""Has the first run study its costly computations, and makes findings of what comes back."""

import contextlib
import itertools
import json
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from oracles import Measurement
from oracles.builtin import CallRatio, lead_of
from oracles.choose import Undecided
from oracles.faults import Wrong
from oracles.gauges import gauge_for
from reducer.findings import comparing, compiler, listing, weighing
from reducer.findings.finding import Finding, of_a_leak, without_file
from reducer.findings.listing import Row
from reducer.probe.boot import PACKAGE
from reducer.probe.costs.messages import (
    WAITING,
    Anomaly,
    Basis,
    Contrast,
    Cost,
    Line,
    Mechanism,
    Study,
    allowance,
    hottest,
)
from reducer.program.entry import read_source
from reducer.program.place import PROGRAM_FILE
from reducer.progress import Progress
from reducer.trials import releases
from reducer.trials.runner import Runner
from reducer.trials.trial import Inquiry, Job, Stopped, Trial
from reducer.workflows.baseline import Baseline
from reducer.workflows.subject import Subject

log = logging.getLogger(__name__)

FLAGS_HELP_BYTES = 1 << 20
# By metric, the costs that are listed apart from the times.
TABLES = {"peak_memory": Cost.MEMORY, "memory_growth": Cost.MEMORY, "collective_bytes": Cost.COLLECTIVES}
CUT_SHORT = "Not every experiment could be made in the time that a check takes, so something abnormal may be unseen."


@dataclass(frozen=True)
class Diagnosis:
    findings: list[Finding] = field(default_factory=list)
    """Abnormal ones first, and the worst first."""
    lines: list[Row] = field(default_factory=list)
    functions: list[Row] = field(default_factory=list)
    """Under two sides."""

    @property
    def worst(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.is_abnormal), None)


def has_no_oracle(subject: Subject) -> bool:
    return subject.oracle == Undecided()


@contextlib.contextmanager
def inquiry_for(
    subject: Subject, suspects: tuple[str, ...] = (), extra_seconds: float = 0.0
) -> Iterator[Inquiry | None]:
    """None for a fault, whose watcher tells its line."""
    with TemporaryDirectory(prefix="reduce-") as folder:
        kept = releases.cache_folder().with_name("machine")
        try:
            kept.mkdir(parents=True, exist_ok=True)
        except OSError:  # a home that is read-only
            kept = Path(folder)
        inquiry = Inquiry(
            tries_twins="a" not in subject.sides,
            may_call_the_program=not (subject.options.allow_write or subject.options.allow_network),
            notable_bytes=weighing.LEAST_BYTES,
            folder=str(Path(folder).resolve()),
            machine_folder=str(kept),
            suspects=suspects,
            extra_seconds=extra_seconds,
        )
        yield None if isinstance(subject.oracle, Wrong) else inquiry


def diagnose(
    subject: Subject, baseline: Baseline, inquiry: Inquiry | None, runner: Runner, progress: Progress, end: float
) -> Diagnosis:
    if inquiry is None:
        return Diagnosis(_fault(subject, baseline))
    b, *a = (_studies(subject, trial) for trial in baseline.studied)
    reports = [trial.details.get("investigation", {}) for trial in baseline.studied]
    seconds_left = allowance(baseline.studied[0].seconds) + inquiry.extra_seconds - reports[0].get("seconds", 0.0)
    search = _CompilerSearch(runner, inquiry, baseline.sides.b, min(end, time.monotonic() + seconds_left))
    focus = None if has_no_oracle(subject) else baseline.oracle.needs.focus
    for study in sorted(b, key=lambda study: -study.cost):
        if study.exported and weighing.could_lead(study, b, baseline.sides.b, focus):
            progress.stage(f"trying XLA's passes and options on {study.function}")
            study.anomalies = search.anomalies(study) or study.anomalies
    found = _weighed(subject, baseline, a[0] if a else None, b, focus)
    if not found.worst and not (search.is_complete and all(each.get("is_complete", True) for each in reports)):
        progress.note(CUT_SHORT)
    return found


def _weighed(
    subject: Subject, baseline: Baseline, a: list[Study] | None, b: list[Study], focus: str | None
) -> Diagnosis:
    sides, lead = baseline.sides, lead_of(baseline.oracle)
    findings = comparing.under(lead, a or [], b, sides, focus)
    if isinstance(lead, CallRatio):
        b = comparing.of_the_slow_one(b, lead)
    elif focus == "memory_growth" and baseline.verdict.holds:
        in_caches = [each for each in findings if each.mechanism is Mechanism.KEPT_BY_CACHE]
        findings = in_caches + _leak(subject, baseline)

    def listed(studies: list[Study]) -> list[Study]:
        """Bytes and seconds cannot share a table, so it has the kind of the first finding."""
        shown = TABLES.get(findings[0].metric if findings else focus or "")
        return [study for study in studies if TABLES.get(study.kind.value) == shown]

    if a is None:
        return Diagnosis(findings, listing.by_line(None, listed(b)))
    return Diagnosis(findings, listing.by_line(listed(a), listed(b)), listing.by_function(listed(a), listed(b)))


def _studies(subject: Subject, trial: Trial) -> list[Study]:
    for line in trial.details.get("investigation", {}).get("log", ()):
        log.debug("%s", line)
    studies = weighing.fitted(trial.studies, trial.measurement)
    # A test is run by a few lines of the tool's own, which stand in the program's place.
    return [without_file(study, str(subject.entry.path)) for study in studies] if subject.entry.is_test else studies


def hides_run_time(baseline: Baseline, found: Diagnosis) -> bool:
    """Unless run time is asked for, a quick compiled call is not seen, and its time counts as that of its line."""
    callers = {each.stack[-1][1] for each in baseline.sides.b.computations if each.stack and not each.eager}
    waiting = sum(
        row.cost
        for row in found.lines
        if row.metric == "wall_time" and (row.line.number in callers and not row.inside or row.inside.endswith(WAITING))
    )
    return waiting > max(weighing.LEAST_SECONDS, baseline.sides.b["wall_time"] / 2)


def _stack(subject: Subject, frames: Sequence[tuple[str, int]]) -> tuple[Line, ...]:
    """From a computation's, which has the outermost first."""

    def line(file: str, number: int) -> Line:
        path = subject.entry.path if file == PROGRAM_FILE else Path(file)
        source = subject.entry.source if file == PROGRAM_FILE else read_source(path) if path.is_file() else ""
        return Line(str(path), number, "".join(source.split("\n")[number - 1 : number]).rstrip())

    return tuple(line(*frame) for frame in reversed(frames))


def _fault(subject: Subject, baseline: Baseline) -> list[Finding]:
    oracle, culprit = baseline.oracle, gauge_for(baseline.oracle, baseline.sides).cause.culprit
    assert isinstance(oracle, Wrong)
    if not (baseline.verdict.holds and culprit.stack):
        return []
    stack, what = _stack(subject, culprit.stack), oracle.headline(baseline.sides)
    return [Finding(stack[0], stack, (), Mechanism.FAULT, oracle.needs.focus, 0.0, 0.0, None, culprit.name, what)]


def _leak(subject: Subject, baseline: Baseline) -> list[Finding]:
    loop = baseline.sides.b.culprit("memory_growth")
    return list(filter(None, [of_a_leak(loop.memory_growth, _stack(subject, loop.stack))]))


class _CompilerSearch:
    """Each try is a trial of the computation alone, since many settings make XLA abort."""

    def __init__(self, runner: Runner, inquiry: Inquiry, measured: Measurement, end: float) -> None:
        self._runner, self._inquiry, self._platform, self._end = runner, inquiry, measured.platform, end
        self._is_run = not measured.target
        self._repeats, self.is_complete = itertools.count(), True

    def anomalies(self, study: Study) -> list[Anomaly]:
        try:
            found = compiler.search(self._groups(study), study.kind, lambda options: self._measure(study, options))
        except TimeoutError:
            self.is_complete = False
            return []
        if found is None or (spot := hottest(study.spots)) is None:
            return []
        setting, share_left = found
        expected, options = study.cost - study.in_xla * (1 - share_left), tuple(compiler.turned_off([setting]).items())
        contrast = Contrast(Basis.COMPILER, expected, str(setting), options=options, is_compared=self._is_run)
        return [Anomaly(Mechanism.COMPILER_SETTING, spot.stack[0], replace(spot, cost=study.cost), contrast)]

    def _groups(self, study: Study) -> Iterator[list[compiler.Setting]]:
        """A slow pass is its own first suspect. After that, an option changes less than a pass does."""
        passes = list(map(compiler.Setting, study.passes))
        if study.kind is Cost.COMPILING:
            yield [each for each in passes if study.passes[each.name] > compiler.LEFT_WITHOUT * study.in_xla]
        if study.kind is Cost.COMPILING and self._platform != "cpu":
            yield from ([compiler.Setting(name)] for name in compiler.shaping_passes(study.passes))
        options = compiler.options_in(self._run("print_flags()").measurement.stdout, self._platform)
        accepted = self._run(f"print_accepted({compiler.turned_off(options)!r})").measurement.stdout.split()
        yield [option for option in options if option.name in accepted]
        yield passes

    def _measure(self, study: Study, options: dict[str, Any]) -> compiler.Figures | None:
        trial = self._run(f"measure({study.exported!r}, {options!r})", "costs" if self._is_run else "target")
        log.debug("%.100s: %s", options, (trial.error or trial.measurement.stdout).splitlines()[-1])
        return None if trial.error else compiler.Figures(**json.loads(trial.measurement.stdout.splitlines()[-1]))

    def _run(self, call: str, package: str = "costs") -> Trial:
        source = f"import importlib, jax\nimportlib.import_module('{PACKAGE}.{package}.alone').{call}\n"
        left = self._end - time.monotonic()
        job = Job(source, alone=True, plain=True, writable=(self._inquiry.folder,), output_limit=FLAGS_HELP_BYTES)
        # So that measuring again is not answered from the trials that are stored.
        job = replace(job, repeat=next(self._repeats), time_limit=left)
        if left <= 0 or (trial := self._runner.run(job)).stopped is Stopped.TIME:
            raise TimeoutError
        return trial
