"""`reduce check`: run the program, and say which line has the cost, why, and whether that is abnormal."""

import contextlib
import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from oracles.gauges import gauge_for
from oracles.gauges.base import LONG_ENOUGH
from reducer import deadline
from reducer.errors import ReduceError
from reducer.findings import weighing
from reducer.findings.sentences import Wording
from reducer.probe.costs.messages import Line
from reducer.progress import Progress
from reducer.report import diagnosis, result
from reducer.targets import limits
from reducer.trials import environment
from reducer.trials.local import LocalExecutor
from reducer.trials.runner import Runner
from reducer.trials.trial import Job
from reducer.workflows import baseline as first_runs
from reducer.workflows import investigating
from reducer.workflows.baseline import Baseline
from reducer.workflows.investigating import Diagnosis
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, prepare

BUSY = 0.2
FIRST_RUN = Job("", time_limit=LONG_ENOUGH)
# A first run that gets only what the budget has left, however little that is.
WITHIN_BUDGET = Job("", time_limit=0.0)


@dataclass(frozen=True)
class Checked:
    result: dict[str, Any]
    message: str
    diagnosis: Diagnosis
    wording: Wording
    interrupted: bool = False


@contextlib.contextmanager
def local_runner(
    subject: Subject, progress: Progress, database: Path | None = None, compiles: Path | None = None
) -> Iterator[Runner]:
    runner = Runner(LocalExecutor(subject.setup(subject.oracle, compiles)), database, progress)
    try:
        yield runner
    finally:
        runner.close()


def check_program(options: Options, progress: Progress) -> Checked:
    started = time.monotonic()
    prepared = prepared_in_time(options, progress)
    with prepared.checked_out("b") as subject, local_runner(subject, progress) as runner:
        with _cut_short_by_ctrl_c(runner) as interrupts:
            baseline, found = diagnosed(subject, runner, progress, WITHIN_BUDGET, started)
        return replace(as_checked(subject, baseline, found, runner.trials), interrupted=bool(interrupts))


def prepared_in_time(options: Options, progress: Progress) -> Subject:
    """The first runs are left outside the deadline: they keep to the budget themselves, and tell what they saw."""
    try:
        with deadline.within(options.countdown()):
            return prepare(options, progress)
    except deadline.OutOfTime:
        raise ReduceError(
            "The budget ended while the program and its environments were made ready. Give a larger --budget."
        ) from None


@contextlib.contextmanager
def _cut_short_by_ctrl_c(runner: Runner) -> Iterator[list[int]]:
    """The first one ends the trial, which still tells what it saw. A second ends the command."""
    interrupts: list[int] = []

    def on_interrupt(number: int, frame: object) -> None:
        interrupts.append(number)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        cast(LocalExecutor, runner.executor).cut_short()

    is_ours = threading.current_thread() is threading.main_thread()
    if not (is_ours and signal.getsignal(signal.SIGINT) is signal.default_int_handler):
        yield interrupts
        return
    signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def measured(
    subject: Subject, runner: Runner, progress: Progress, like: Job = FIRST_RUN, started: float | None = None
) -> Baseline:
    progress.stage("measuring")
    baseline = first_runs.measure(subject, runner, like, started)
    for warning in dict.fromkeys(warning for trial in baseline.trials for warning in trial.details.get("warnings", ())):
        progress.note(warning)
    for sentence in limits.left_out(baseline.trials[0], subject.entry.place):
        progress.note(sentence)
    if (lost := baseline.sides.b.metrics.get("share_waiting", 0.0)) > BUSY:
        progress.note(f"The machine is busy: {lost:.0%} of the run went to waiting for a core, and is not counted.")
    if baseline.oracle != subject.oracle and not investigating.has_no_oracle(subject):
        progress.note(f"Picked the oracle '{baseline.oracle}' from the first run.")
    return baseline


def diagnosed(
    subject: Subject,
    runner: Runner,
    progress: Progress,
    like: Job = FIRST_RUN,
    started: float | None = None,
) -> tuple[Baseline, Diagnosis]:
    """With no oracle, the worst abnormal finding picks one, so findings are then made whatever the options say."""
    if not (subject.options.explain or investigating.has_no_oracle(subject)):
        return measured(subject, runner, progress, like, started), Diagnosis()
    end = (started or time.monotonic()) + (subject.options.budget_seconds or math.inf)
    with contextlib.nullcontext(like.inquiry) if like.inquiry else investigating.inquiry_for(subject) as inquiry:
        baseline = measured(subject, runner, progress, replace(like, inquiry=inquiry), started)
        found = investigating.diagnose(subject, baseline, inquiry, runner, progress, end)
        if investigating.has_no_oracle(subject) and not found.worst and investigating.hides_run_time(baseline, found):
            with _seeing_every_run(runner):
                again = measured(subject, runner, progress, replace(like, inquiry=inquiry, repeat=-1), started)
            if (closer := investigating.diagnose(subject, again, inquiry, runner, progress, end)).worst:
                baseline, found = again, closer
    if not investigating.has_no_oracle(subject):
        return baseline, found
    if found.worst is None:
        return replace(baseline, is_healthy=True), found
    oracle = weighing.oracle_for(found.worst, baseline.sides.b)
    progress.note(f"Picked the oracle '{oracle}' from the worst finding.")
    return replace(baseline, oracle=oracle), found


@contextlib.contextmanager
def _seeing_every_run(runner: Runner) -> Iterator[None]:
    executor = cast(LocalExecutor, runner.executor)
    before, executor.setup = executor.setup, replace(executor.setup, focus="run_time", await_every_run=True)
    try:
        yield
    finally:
        executor.setup = before


def as_checked(subject: Subject, baseline: Baseline, found: Diagnosis, trials: int) -> Checked:
    oracle, sides, name = baseline.oracle, baseline.sides, subject.entry.name
    seconds, wording = sum(trial.seconds for trial in baseline.trials), wording_for(subject)
    summary = result.of_check(gauge_for(oracle, sides), subject.entry, seconds, trials) | {
        "status": "slow" if baseline.verdict.holds else "not_slow",
        "timed_out": baseline.timed_out,
        "findings": [diagnosis.finding_as_json(finding, wording) for finding in found.findings],
        "diagnosis": {
            "lines": diagnosis.rows_as_json(found.lines, wording),
            "functions": diagnosis.rows_as_json(found.functions, wording),
        },
    }
    if sides.b.target:
        summary |= {"target": sides.b.target, "not_run": limits.not_run(baseline.trials[0], subject.entry.place)}
    say = diagnosis.nothing_abnormal if baseline.is_healthy else diagnosis.verdict
    return Checked(summary, say(name, oracle, sides, baseline.seconds if baseline.timed_out else None), found, wording)


def wording_for(subject: Subject) -> Wording:
    def place(line: Line) -> str:
        file, number = subject.entry.place(line.file, line.number)
        if subject.export:  # a commit's files go by their names in the working tree
            repository, folder = subject.export
            file = os.path.relpath(os.path.abspath(file).replace(str(folder), str(repository), 1))
        return f"{file}:{number}"

    return Wording(place, "".join(changed_packages(subject)[:1]))


def changed_packages(subject: Subject) -> list[str]:
    """Those of which side A has another release, the ones that the user pinned first."""
    if "a" not in subject.sides:
        return []
    a, b = (environment.inspect(subject.sides[name].python).versions for name in "ab")
    changed = [name for name in a if name in b and a[name] != b[name]]
    return sorted(changed, key=lambda name: not any(spec.startswith(f"{name}==") for spec in subject.options.a))
