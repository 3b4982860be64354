"""The runs by which `fix` judges the user's files, as they are and as patched."""

import functools
import math
import secrets
import time
from dataclasses import replace
from pathlib import Path

from oracles import Sides
from oracles.builtin import Script
from oracles.reading import Stop
from reducer.acceptance.harm import Run
from reducer.targets.shrinking import Shrinking, to_a_size_that_runs
from reducer.trials.companions import run_with_script
from reducer.trials.plain import as_plain
from reducer.trials.runner import Runner
from reducer.trials.trial import Job, Results, Trial
from reducer.workflows.baseline import Baseline
from reducer.workflows.subject import Subject
from reducer.workflows.users_files import Texts

# A patched program that takes this many times the original's time, and the seconds more, is stopped.
PATIENCE, SPARE_SECONDS = 2, 15
COMPILES_ONCE = "import jax\njax.jit(lambda x: x + 1)(1.0)\n"


class PatchRuns:
    """The runner keeps every trial, so asking for one again costs nothing."""

    def __init__(self, subject: Subject, baseline: Baseline, written: Texts, runner: Runner, folder: Path) -> None:
        self._entry, self._baseline, self._runner = subject.entry, baseline, runner
        self._results = Results(str(folder), secrets.randbits(64), float(int(time.time())), skewed=False)
        self._args = subject.args
        self.written = written

    @functools.cached_property
    def original(self) -> Trial:
        """The user's program, run to its end."""
        first = self._baseline.trials[0]
        return self._watched(self._job(self.written, 0, math.inf)) if first.stopped else first

    def watched(self, texts: Texts, number: int = 0) -> Trial:
        """As the oracle measures it."""
        return self.original if texts == self.written and not number else self._watched(self._job(texts, number))

    def sides(self, texts: Texts, number: int = 0) -> Sides | None:
        trial = self.watched(texts, number)
        if trial.error or trial.stopped or len(trial.measurement.calls) < len(self._baseline.oracle.needs.calls):
            return None
        return replace(self._baseline.sides, b=trial.measurement)

    def timed(self, texts: Texts, number: int) -> Run | None:
        plain = self._runner.run(replace(self._unwatched(texts, number), plain=True))
        watched = None if plain.error or plain.stopped else self.sides(texts, number)
        return Run(plain.measurement, watched.b) if watched else None

    def outcome(self, texts: Texts, number: int = 0, skewed: bool = False) -> Trial:
        job = replace(self._unwatched(texts, number), results=self._results._replace(skewed=skewed))
        if self.shrinking and self.shrinking.sizes:
            # At that size all of the program runs, and the user's own may have needed the whole limit.
            job = replace(self._shrunk(job, texts, self.shrinking), time_limit=PATIENCE * job.time_limit)
        return self._runner.run(job)

    @functools.cached_property
    def shrinking(self) -> Shrinking | None:
        """Under a target, what lets all of the program run on this machine. None if nothing does."""

        def run(shrinking: Shrinking) -> Trial:
            return self._runner.run(self._shrunk(self._unwatched(self.written, 0), self.written, shrinking))

        return to_a_size_that_runs(self.original, self.written.values(), self._args, run)

    def _shrunk(self, job: Job, texts: Texts, shrinking: Shrinking) -> Job:
        """A size may stand in a file that has no patch."""
        files = tuple((path, text) for path, text in texts.items() if path != str(self._entry.path))
        return shrinking.applied(replace(job, files=files))

    def stderr_with(self, xla_flag: str) -> str:
        """Of a program that does next to nothing."""
        trial = self._runner.run(Job(COMPILES_ONCE, fresh=True, variables=(("XLA_FLAGS", xla_flag),)))
        return trial.details["stderr"] + (trial.error or "")

    def _watched(self, job: Job) -> Trial:
        """With the times of plain `python`, like the baseline's, or watching would count against a patch."""
        oracle = self._baseline.oracle
        trial = run_with_script(self._runner.run, job, oracle, judged_later=True)
        if trial.error or isinstance(oracle, Script):
            return trial
        return as_plain(trial, job, oracle.needs.focus, self._runner.run)

    def _unwatched(self, texts: Texts, number: int) -> Job:
        """Timing a function calls it again and again, which the program itself does not."""
        return replace(self._job(texts, number), calls=(), diagnose=False, hlo=False)

    def _job(self, texts: Texts, number: int, seconds: float = 0.0) -> Job:
        main, first = str(self._entry.path), self._baseline.job
        return replace(
            first,
            source=texts.get(main, self._entry.source),
            files=tuple((path, text) for path, text in texts.items() if path != main and text != self.written[path]),
            stop=Stop(),
            repeat=first.repeat + number,
            time_limit=seconds or PATIENCE * self.original.seconds + SPARE_SECONDS,
        )
