"""`reduce check`: measure once."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oracles.gauges.base import LONG_ENOUGH
from reducer.progress import Progress
from reducer.report import diagnosis, result
from reducer.trials.local import LocalExecutor
from reducer.trials.runner import Runner
from reducer.workflows import baseline as first_runs
from reducer.workflows.baseline import Baseline
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, prepare, with_side_b_checked_out

BUSY = 0.2


@dataclass(frozen=True)
class Checked:
    result: dict[str, Any]
    message: str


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
    with with_side_b_checked_out(prepare(options, progress)) as subject, local_runner(subject, progress) as runner:
        baseline = measured(subject, runner, progress, least_seconds=0.0)
        return as_checked(subject, baseline, runner.trials)


def measured(subject: Subject, runner: Runner, progress: Progress, least_seconds: float = LONG_ENOUGH) -> Baseline:
    progress.stage("measuring")
    baseline = first_runs.measure(subject, runner, least_seconds)
    for warning in dict.fromkeys(warning for trial in baseline.trials for warning in trial.details.get("warnings", ())):
        progress.note(warning)
    if (lost := baseline.sides.b.metrics.get("share_waiting", 0.0)) > BUSY:
        progress.note(f"The machine is busy: {lost:.0%} of the run went to waiting for a core, and is not counted.")
    if baseline.oracle != subject.oracle:
        progress.note(f"Picked the oracle '{baseline.oracle}' from the first run.")
    return baseline


def as_checked(subject: Subject, baseline: Baseline, trials: int) -> Checked:
    oracle, sides = baseline.oracle, baseline.sides
    summary = result.of_check(oracle, sides, subject.entry, sum(trial.seconds for trial in baseline.trials), trials)
    message = diagnosis.verdict(subject.entry.name, oracle, sides, summary["computations"], baseline.timed_out)
    return Checked(summary | {"timed_out": baseline.timed_out}, message)
