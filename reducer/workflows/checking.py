"""`reduce check`: measure once."""

import contextlib
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from oracles.gauges import gauge_for
from oracles.gauges.base import LONG_ENOUGH
from reducer.progress import Progress
from reducer.report import causes, diagnosis, result
from reducer.trials import environment
from reducer.trials.local import LocalExecutor
from reducer.trials.runner import Runner
from reducer.trials.trial import Job
from reducer.workflows import baseline as first_runs
from reducer.workflows.baseline import Baseline
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, prepare, with_side_b_checked_out

BUSY = 0.2
FIRST_RUN = Job("", time_limit=LONG_ENOUGH)


@dataclass(frozen=True)
class Checked:
    result: dict[str, Any]
    message: str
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
    with with_side_b_checked_out(prepare(options, progress)) as subject, local_runner(subject, progress) as runner:
        with _cut_short_by_ctrl_c(runner) as interrupts:
            baseline = measured(subject, runner, progress, Job("", diagnose=True, time_limit=0.0), started)
        return replace(as_checked(subject, baseline, runner.trials), interrupted=bool(interrupts))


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
    if (lost := baseline.sides.b.metrics.get("share_waiting", 0.0)) > BUSY:
        progress.note(f"The machine is busy: {lost:.0%} of the run went to waiting for a core, and is not counted.")
    if baseline.oracle != subject.oracle:
        progress.note(f"Picked the oracle '{baseline.oracle}' from the first run.")
    return baseline


def as_checked(subject: Subject, baseline: Baseline, trials: int) -> Checked:
    oracle, sides = baseline.oracle, baseline.sides
    gauge = gauge_for(oracle, sides)
    summary = result.of_check(gauge, subject.entry, sum(trial.seconds for trial in baseline.trials), trials)
    message = diagnosis.verdict(subject.entry.name, oracle, sides, summary["computations"], baseline.timed_out)
    diagnosed = causes.diagnose(gauge, subject.entry, changed_packages(subject))
    return Checked(summary | {"timed_out": baseline.timed_out, "diagnosis": diagnosed}, message)


def changed_packages(subject: Subject) -> list[str]:
    """Those of which side A has another release, the ones that the user pinned first."""
    if "a" not in subject.sides:
        return []
    a, b = (environment.inspect(subject.sides[name].python).versions for name in "ab")
    changed = [name for name in a if name in b and a[name] != b[name]]
    return sorted(changed, key=lambda name: not any(spec.startswith(f"{name}==") for spec in subject.options.a))
