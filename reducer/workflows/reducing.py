"""`reduce PROGRAM`: measure, search, confirm, explain, and write the output folder."""

import re
import time
from dataclasses import replace
from pathlib import Path

from oracles.faults import Mismatch
from oracles.gauges import Gauge, gauge_for
from oracles.gauges.base import ROOM
from reducer.editing import offers
from reducer.errors import ReduceError
from reducer.explain.explanation import Explanation, explain
from reducer.progress import Progress
from reducer.report import causes, folder, result
from reducer.search.bar import Bar
from reducer.search.budget import Budget
from reducer.search.closing import FRESH_RUNS, Choices
from reducer.search.door import Door
from reducer.search.pool import Threads
from reducer.search.reduction import NotReproduced, Reduction
from reducer.search.routes import search
from reducer.search.runs import Bench
from reducer.search.trail import Trail
from reducer.trials.cluster import ClusterExecutor
from reducer.trials.local import LocalExecutor, default_width
from reducer.trials.runner import Runner
from reducer.workflows import versions
from reducer.workflows.baseline import Baseline
from reducer.workflows.checking import as_checked, local_runner, measured
from reducer.workflows.options import Options
from reducer.workflows.publishing import Publisher, Reduced
from reducer.workflows.sources import Sources
from reducer.workflows.subject import Subject, prepare, with_side_b_checked_out
from reducer.workflows.workspace import Workspace, write_atomically

DEFAULT_BUDGET, DEFAULT_BUDGET_RUNS = 600.0, 30
# Edits that failed once get a second chance only this long: they seldom take it.
PATIENCE_RUNS, SHORTEST_RUN = 10, 10.0
# Explaining may take this share of the time spent before it, and half of that share of the budget is kept for it.
EXPLAINING_SHARE = 0.2
WRITING_SECONDS = 3.0
# What reductions of the corpus take, in runs of the program.
USUAL_RUNS = (5, 20)


class Interrupted(KeyboardInterrupt):
    """Its message says where the best so far is."""


def reduce_program(options: Options, progress: Progress) -> Reduced:
    started, _ = time.monotonic(), options.budget_seconds
    with with_side_b_checked_out(prepare(options, progress)) as subject:
        out = Path(options.out or f"{subject.entry.stem}-repro")
        folder.check_replaceable(out)
        with Workspace.open(subject.entry.stem, subject.entry.name, str(out)) as workspace:
            if message := workspace.resume(subject.identity, subject.entry.written_in):
                progress.note(message)
            try:
                with local_runner(subject, progress, workspace.database, workspace.compiles) as runner:
                    reduced = _Run(subject, workspace, runner, progress, started).to(out)
            except KeyboardInterrupt:
                kept = f"The best so far, not confirmed, is in {workspace.best}. " * bool(workspace.state.steps)
                if workspace.confirmed.exists():
                    kept += f"An earlier one, confirmed, is in {workspace.confirmed}. "
                raise Interrupted(f"Interrupted. {kept}The same command resumes.") from None
            except ReduceError:
                if not workspace.state.steps:
                    workspace.discard()  # what failed may work next time
                raise
            if not reduced.unfinished:
                workspace.discard()
            return reduced


class _Run:
    def __init__(
        self, subject: Subject, workspace: Workspace, runner: Runner, progress: Progress, started: float
    ) -> None:
        self.subject, self.workspace, self.runner, self.progress = subject, workspace, runner, progress
        self.options, self.started = subject.options, started
        self._failures_before = offers.failures.copy()

    @property
    def seconds(self) -> float:
        """With those of the runs that this one resumes."""
        return self.workspace.seconds + time.monotonic() - self.started

    def to(self, out: Path) -> Reduced:
        subject = self.subject
        baseline = measured(subject, self.runner, self.progress)
        if not baseline.verdict.holds:
            checked = as_checked(subject, baseline, self.runner.trials)
            return Reduced(checked.result, checked.message)
        if "a" in subject.sides and any(side.has_own_program for side in subject.sides.values()):
            if isinstance(baseline.oracle, Mismatch):
                raise ReduceError(
                    "The sides' results differ, but one file cannot hold two commits or two sets of arguments. "
                    "`reduce check` names the line. To reduce, put both forms in one program and give 'mismatch(f, g)'."
                )
            baseline = baseline.against_threshold()
            self.progress.note(f"One file cannot hold both sides, so side B is reduced against '{baseline.oracle}'.")
        self._depend_on_files(baseline)
        source, endless = Sources(subject, baseline, self.runner), bool(baseline.trials[0].stopped)
        gauge = gauge_for(baseline.oracle, baseline.sides, endless and not baseline.oracle.needs.calls)
        end = self._plan(baseline, gauge)
        self.progress.following(causes.in_short(gauge, subject.entry), end)
        kept_back = WRITING_SECONDS + self.options.explain * EXPLAINING_SHARE / 2 * (end - self.started)
        reduction = self._reduction(baseline, source, gauge, Budget(time.monotonic, end - kept_back))
        try:
            cut_short = not search(reduction, source.given)
        except NotReproduced as problem:
            return self._unconfirmed(baseline, source, f"Written as one file and run again, {problem}")
        if cut_short:
            self.progress.note("The budget ended the search. The same command with a larger one goes on from here.")
        repro, door = reduction.finish(), reduction.trail.door
        unfinished = cut_short or door.budget.end < time.monotonic()
        if repro is None:
            return replace(self._unconfirmed(baseline, source, reduction.refusal.reason), unfinished=unfinished)
        explanation, door.budget.reserve = Explanation(), 0.0
        door.budget.end = min(
            end - WRITING_SECONDS, time.monotonic() + max(EXPLAINING_SHARE * self.seconds, SHORTEST_RUN)
        )
        if self.options.explain:
            self.progress.stage("explaining")
            explanation = explain(door, repro)
        if self.options.versions:
            setup = baseline.for_candidates(subject.setup(baseline.oracle))
            explanation = replace(explanation, versions=versions.try_others(setup, door.bench, repro, self.progress))
        self.progress.stage("checking for leaks")
        failed = dict(offers.failures - self._failures_before)
        effort = {"seconds": round(self.seconds, 1), "trials": self.runner.trials, "failed_passes": failed}
        published = Publisher(subject, source, self.workspace, gauge).publish(out, repro, explanation, effort)
        return replace(published, unfinished=unfinished)

    def _plan(self, baseline: Baseline, gauge: Gauge) -> float:
        """Says what to expect, and returns the time at which all must be done."""
        one_run = sum(trial.seconds for trial in baseline.trials)
        budget = self.options.budget_seconds or max(DEFAULT_BUDGET, DEFAULT_BUDGET_RUNS * one_run)
        low, high = (min(budget, runs * max(one_run, SHORTEST_RUN)) for runs in USUAL_RUNS)
        self.progress.note(
            f"One run takes {_duration(one_run)}, and a trial under a second if a size can be turned down. "
            f"Expect {_duration(low)} to {_duration(high)}; the budget is {_duration(budget)}."
        )
        final_run = (
            min(one_run, gauge.seconds_for(gauge.cost_for(ROOM)) + _start_up(baseline)) if gauge.lead else one_run
        )
        least = time.monotonic() - self.started + 2 * one_run + FRESH_RUNS * final_run + WRITING_SECONDS
        if least > budget:
            self.progress.note(
                f"Confirming a repro alone does not fit in that budget, so this will take about {_duration(least)} "
                "and reduce little. Give a larger --budget."
            )
        return self.started + (least * (1 + EXPLAINING_SHARE) if least > budget else budget)

    def _depend_on_files(self, baseline: Baseline) -> None:
        details = baseline.trials[0].details
        if not self.subject.sides["b"].git_ref:
            files = [*details.get("modules", {}).values(), *details.get("reads", ())]
            self.workspace.depends_on(
                files, [*details.get("asked_variables", ()), *details.get("device_variables", ())]
            )

    def _reduction(self, baseline: Baseline, source: Sources, gauge: Gauge, budget: Budget) -> Reduction:
        options, b, reads = self.options, baseline.sides.b, baseline.trials[0].details.get("reads", [])
        local = self.runner.executor
        assert isinstance(local, LocalExecutor)
        local.setup = baseline.for_candidates(self.subject.setup(baseline.oracle, self.workspace.compiles))
        peak = b.metrics.get("peak_memory", 0.0) if b.platform in ("", "cpu") else local.memory_limit
        local.width = options.jobs or default_width(peak, b.platform)
        local.memory_limit = min(local.memory_limit, 6 * peak + 2e9)
        door = Door(Bench(self.runner.run, gauge, budget))
        if options.cluster:
            program = next(source.programs())
            job = replace(door.job(program, Bar(seconds=3 * baseline.seconds + 20)), reuse_compiles=False)
            self.runner.executor = ClusterExecutor(options.cluster, local, job, self.runner.run(job), reads)
        trail = Trail(
            door,
            Threads(self.runner.executor.width),
            self.workspace.state,
            lambda trail: self.workspace.save(trail.state, self.seconds),
            self.progress,
        )
        data = [
            str(Path(path).relative_to(self.subject.cwd))
            for path in reads
            if Path(path).is_relative_to(self.subject.cwd)
        ]
        choices = Choices(
            options.grow, options.keep_names, frozenset(options.deny), tuple(data) if options.keep_data else ()
        )
        reduction = Reduction(trail, choices, baseline.seconds, _start_up(baseline))
        reduction.patience = self.started + PATIENCE_RUNS * max(baseline.seconds, SHORTEST_RUN)
        reduction.on_repro = lambda repro: write_atomically(self.workspace.confirmed, repro.confirmed.text)
        return reduction

    def _unconfirmed(self, baseline: Baseline, source: Sources, problem: str) -> Reduced:
        summary = result.of_failure(
            "unconfirmed", baseline.oracle, baseline.sides, source.whole, self.seconds, self.runner.trials
        )
        needs_data = baseline.trials[0].details.get("reads") and (
            "FileNotFound" in problem or problem.startswith("it reads")
        )
        advice = "Try a lower threshold, or a larger --budget."
        if variable := re.fullmatch(r"it reads \$(.+)", problem):
            advice = f"If its value may be shared, give it as --b {variable[1]}=VALUE, and the report will too."
        elif needs_data and not self.options.keep_data:
            advice = "Only the real data will do. Give --keep-data to ship it with the repro."
        best = f"\nThe best candidate, not confirmed, is in {self.workspace.best}." * bool(self.workspace.state.steps)
        if self.workspace.confirmed.exists():
            best += f"\nAn earlier run confirmed a larger one, in {self.workspace.confirmed}."
        last_line = problem.strip().rpartition("\n")[2] or "no edit kept the slowdown"
        return Reduced(summary, f"No repro could be confirmed: {last_line}.\n{advice}{best}")


def _start_up(baseline: Baseline) -> float:
    trial = baseline.trials[0]
    return max(0.0, trial.seconds - trial.measurement["wall_time"])


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
