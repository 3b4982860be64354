"""`reduce PROGRAM`: measure, search, confirm, explain, and write the output folder."""

import contextlib
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from oracles.builtin import SideRatio, lead_of
from reducer import deadline
from reducer.claim.candidate import Candidate, Seen, Step
from reducer.editing import offers
from reducer.errors import ReduceError
from reducer.explain.explanation import Explanation, explain
from reducer.probe.target.messages import ROOM_TO_RUN
from reducer.progress import Progress
from reducer.report import causes, folder, result
from reducer.search.bench import Bench
from reducer.search.budget import Budget
from reducer.search.jobs import job_for
from reducer.search.pool import Threads
from reducer.search.trail import Trail
from reducer.stages.closing import Choices, Repro
from reducer.stages.reduction import TOO_LATE, NotAbnormal, NotInTime, NotReproduced, Reduction
from reducer.stages.routes import search
from reducer.stages.splitting import split
from reducer.stages.twin import with_its_finding, with_its_twin
from reducer.trials.cluster import ClusterExecutor
from reducer.trials.local import LocalExecutor, default_width, room_on_the_device
from reducer.trials.runner import Runner
from reducer.trials.trial import Inquiry
from reducer.workflows import versions
from reducer.workflows.baseline import Baseline
from reducer.workflows.checking import FIRST_RUN, as_checked, diagnosed, local_runner, measured
from reducer.workflows.fixing import has_a_patch
from reducer.workflows.forms import Forms, Task
from reducer.workflows.investigating import Diagnosis, has_no_oracle, inquiry_for
from reducer.workflows.options import Options
from reducer.workflows.publishing import Publisher, Reduced
from reducer.workflows.schedule import EXPLAINING_SHARE, SHORTEST_RUN, Schedule, duration, start_up
from reducer.workflows.sources import Sources
from reducer.workflows.subject import Subject, prepare
from reducer.workflows.workspace import Workspace, write_atomically

# Edits that failed once get a second chance only this long: they seldom take it.
PATIENCE_RUNS = 10
# Of a given budget. A first run that took it all would leave nothing to reduce with.
FIRST_RUN_SHARE = 0.5
# A check leaves out experiments to answer quickly. A reduction that missed a twin would follow the wrong finding.
MORE_EXPERIMENTS_SECONDS = 15.0
GO_ON = "The same command with a larger --budget goes on from here."
NO_ROOM = (
    "--jobs {jobs} is taken as {room}: the {platform} has no room for more processes. "
    "Several can share a GPU with XLA_PYTHON_CLIENT_PREALLOCATE=false."
)
NOT_AS_ONE = (
    "No repro could be made: the sides' two forms do not differ in the same way once they are written in plain JAX, "
    "and side B has no finding of its own that explains the difference."
)


class Interrupted(KeyboardInterrupt):
    """Its message says where the best so far is."""


class _Outcome(NamedTuple):
    """A confirmed repro, and what it was confirmed by."""

    task: Task
    bench: Bench
    repro: Repro
    timed_out: bool
    explanation: Explanation | None = None


def reduce_program(options: Options, progress: Progress) -> Reduced:
    started = time.monotonic()
    try:
        with deadline.within(options.countdown()):
            return _reduce(options, progress, started)
    except deadline.OutOfTime:
        seconds = round(time.monotonic() - started, 1)
        summary = {"format": result.FORMAT, "status": "unconfirmed", "oracle": options.oracle, "seconds": seconds}
        ended = f"The budget of {duration(options.budget_seconds or seconds)} ended before the search could begin."
        return Reduced(summary | {"trials": 0, "timed_out": True}, f"{ended} Give a larger --budget.", unfinished=True)


def _reduce(options: Options, progress: Progress, started: float) -> Reduced:
    with prepare(options, progress).checked_out("b") as subject:
        out = Path(options.out or f"{subject.entry.stem}-repro")
        folder.check_replaceable(out)
        with Workspace.open(subject.entry.stem, subject.entry.name, str(out)) as workspace:
            if message := workspace.resume(subject.identity, subject.entry.written_in):
                progress.note(message)
            if workspace.state.steps:
                progress.improved(workspace.state.steps[-1].program.source, "")
            try:
                with (
                    local_runner(subject, progress, workspace.database, workspace.compiles) as runner,
                    inquiry_for(subject, extra_seconds=MORE_EXPERIMENTS_SECONDS) as inquiry,
                ):
                    reduced = _Run(subject, workspace, runner, inquiry, progress, started).to(out)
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
        self,
        subject: Subject,
        workspace: Workspace,
        runner: Runner,
        inquiry: Inquiry | None,
        progress: Progress,
        started: float,
    ) -> None:
        self.subject, self.workspace, self.runner, self.progress = subject, workspace, runner, progress
        self.options, self.inquiry, self.started = subject.options, inquiry, started
        self._failures_before = offers.failures.copy()

    @property
    def seconds(self) -> float:
        """With those of the runs that this one resumes."""
        return self.workspace.seconds + time.monotonic() - self.started

    def to(self, out: Path) -> Reduced:
        subject = self.subject
        baseline, found = self._measured()
        if not (baseline.verdict.holds or self.options.in_one_function and not baseline.timed_out):
            if baseline.timed_out and self.options.budget:
                return self._stopped_too_soon(baseline)
            checked = as_checked(subject, baseline, found, self.runner.trials)
            if baseline.is_healthy:
                return Reduced(checked.result, "", checked=checked)
            return Reduced(checked.result, checked.message)
        self._depend_on_files(baseline)
        source = Sources(subject, baseline, self.runner)
        task = Task(subject, baseline, next(iter(found.findings), None), source.given)
        if subject.has_two_forms:
            forms = Forms(replace(task, subject=self._for_first_runs), self.runner, self.inquiry, self.progress)
            if (as_one := forms.as_one_program()) is None:
                return self._without_repro(baseline, source, f"{NOT_AS_ONE}\n{forms.advice}", timed_out=False)
            task = as_one
        schedule = Schedule.announced(self.options, self.started, task.baseline, task.claim.gauge, self.progress)
        own, end = task.pair_of or task, self.started + schedule.seconds
        self.progress.following(causes.in_short(own.claim.gauge, subject.entry, own.finding), end)
        self._prepare_trials(task)
        # From here on each stage has its own deadline, so that running out of time never loses what was found.
        with deadline.lifted():
            try:
                return self._search_and_publish(task, source, out, schedule)
            except NotAbnormal:
                if subject.has_two_forms and not task.pair_of:  # it would have no gap left to keep
                    return self._without_repro(baseline, source, f"{NOT_AS_ONE}\n{forms.advice}", timed_out=False)
                self.progress.note("The finding did not show in a second run, so the cost is taken for ordinary work.")
                return self._search_and_publish(replace(task, finding=None), source, out, schedule)

    def _search_and_publish(self, task: Task, source: Sources, out: Path, schedule: Schedule) -> Reduced:
        claim, baseline = task.claim, task.baseline
        budget = Budget(time.monotonic, schedule.end_of_searching)
        ended = f"The budget of {duration(schedule.seconds)} ended"
        bench = Bench(self.runner.run, claim, budget, self.inquiry)
        reduction = self._reduction(baseline, bench)
        try:
            is_done = search(reduction, task.given)
        except NotInTime:
            return self._too_late(baseline, source, f"{ended} before the program had run as one file.")
        except NotReproduced as problem:
            if isinstance(problem, NotAbnormal) and claim.finding:
                raise
            return self._unconfirmed(baseline, source, f"Written as one file and run again, {problem}")
        budget.end = schedule.end_of_explaining  # a repro matters more than its explanation
        repro, budget.reserve = reduction.finish(), 0.0
        timed_out = not is_done or budget.spent
        if repro is None and (budget.spent or reduction.refusal is TOO_LATE):
            return self._too_late(baseline, source, f"{ended} before a repro was confirmed.")
        if timed_out:
            self.progress.note(f"{ended} the search. {GO_ON}")
        if repro is None:
            return self._unconfirmed(baseline, source, reduction.refusal.reason, timed_out)
        outcome = _Outcome(task, bench, repro, timed_out)
        if not task.pair_of:
            return self._publish(outcome, source, out, schedule)
        with self._as_its_two_forms(outcome) as outcome:
            return self._publish(outcome, source, out, schedule)

    @contextlib.contextmanager
    def _as_its_two_forms(self, outcome: _Outcome) -> Iterator[_Outcome]:
        """A timed pair becomes two files, if those meet the oracle of the sides. Otherwise it stays in one."""
        task, budget, notes = outcome.task, outcome.bench.budget, self.workspace.state.notes
        assert task.pair_of
        pair = replace(outcome.repro, step=replace(outcome.repro.step, lifted_from="trace"))  # by either route
        # The pair ran in side B's environment, and so do both files.
        subject = replace(task.subject, sides=dict.fromkeys("ba", task.subject.sides["b"]))
        files, two = replace(task, subject=subject, baseline=task.pair_of.baseline, finding=task.pair_of.finding), None
        with contextlib.closing(LocalExecutor(files.setup(None))) as executor:
            if isinstance(files.baseline.oracle, SideRatio):
                self.progress.stage("confirming the two forms as two files")
                bench = Bench(partial(self.runner.run, executor=executor), files.claim, budget, self.inquiry)
                with budget.bounding_analysis():
                    two = split(bench, pair)
            notes["side_a"] = "fast.py" if two else pair.confirmed.program.timed[1]
            if two:
                yield _Outcome(files, two.bench, two.repro, outcome.timed_out, two.explanation)
            else:
                yield outcome._replace(repro=pair)

    def _publish(self, outcome: _Outcome, source: Sources, out: Path, schedule: Schedule) -> Reduced:
        task, bench, repro, timed_out, explanation = outcome
        self.progress.stage("writing its fast twin")
        with bench.budget.bounding_analysis():
            repro = with_its_finding(bench, repro)
            repro = with_its_twin(bench, repro)
        explanation = explanation or self._explained(bench, repro)
        if self.options.versions:
            bench.budget.end = schedule.end_of_versions
            explanation = replace(explanation, versions=self._versions(task, bench, repro))
        self.progress.stage("checking for leaks")
        failed = dict(offers.failures - self._failures_before)
        effort = {"seconds": round(self.seconds, 1), "trials": self.runner.trials, "failed_passes": failed}
        publisher = Publisher(replace(self.subject, sides=task.subject.sides), source, self.workspace, task.claim.gauge)
        published = publisher.publish(out, repro, explanation, effort | {"timed_out": timed_out})
        with bench.budget.bounding_analysis():
            if task.finding and not task.pair_of and has_a_patch(self.subject, task.baseline, task.finding):
                published = replace(published, has_a_patch=True)
        return replace(published, unfinished=timed_out)

    @property
    def _for_first_runs(self) -> Subject:
        """The findings are the claim, so they are made whatever `--no-explain` says."""
        options = replace(self.options, explain=True)
        if options.budget_seconds:
            options = replace(options, budget=f"{FIRST_RUN_SHARE * options.budget_seconds:f}")
        return replace(self.subject, options=options)

    def _measured(self) -> tuple[Baseline, Diagnosis]:
        subject = self._for_first_runs
        if has_no_oracle(subject) or lead_of(subject.oracle):
            return diagnosed(subject, self.runner, self.progress, replace(FIRST_RUN, inquiry=self.inquiry))
        return measured(subject, self.runner, self.progress), Diagnosis()

    def _explained(self, bench: Bench, repro: Repro) -> Explanation:
        if self.options.explain:
            self.progress.stage("explaining")
            with (
                bench.budget.limit(max(EXPLAINING_SHARE * self.seconds, SHORTEST_RUN)),
                bench.budget.bounding_analysis(),
            ):
                return explain(bench, repro)
        return Explanation()

    def _versions(self, task: Task, bench: Bench, repro: Repro) -> list[dict[str, Any]]:
        setup = task.setup(None)
        with deadline.within(lambda: bench.budget.left):
            return versions.try_others(setup, bench, repro, self.progress)

    def _depend_on_files(self, baseline: Baseline) -> None:
        details = baseline.trials[0].details
        if not self.subject.sides["b"].git_ref:
            files = [*details.get("modules", {}).values(), *details.get("reads", ())]
            self.workspace.depends_on(
                files, [*details.get("asked_variables", ()), *details.get("device_variables", ())]
            )

    def _prepare_trials(self, task: Task) -> None:
        baseline = task.baseline
        options, b, reads = self.options, baseline.sides.b, baseline.trials[0].details.get("reads", [])
        local = self.runner.executor
        assert isinstance(local, LocalExecutor)
        local.setup = task.setup(self.workspace.compiles)
        peak = b.metrics.get("peak_memory", 0.0) if b.platform in ("", "cpu") else local.memory_limit
        platform = "cpu" if b.target else b.platform  # Where the trials run.
        local.width = options.jobs or default_width(ROOM_TO_RUN if b.target else peak, platform)
        room = room_on_the_device(platform, baseline.trials[0].details.get("device_variables", {}))
        if options.jobs > room:
            local.width = int(room)
            self.progress.note(NO_ROOM.format(jobs=options.jobs, room=room, platform=b.platform.upper()))
        local.memory_limit = min(local.memory_limit, 6 * peak + 2e9)
        if options.cluster:
            program = next(iter(task.given.programs()))
            whole = Candidate(program, Step(program, seen=Seen(seconds=3 * baseline.seconds + 20)), None)
            job = replace(job_for(task.claim, whole), reuse_compiles=False)
            self.runner.executor = ClusterExecutor(options.cluster, local, job, self.runner.run(job), reads)

    def _reduction(self, baseline: Baseline, bench: Bench) -> Reduction:
        options, reads = self.options, baseline.trials[0].details.get("reads", [])
        trail = Trail(
            bench,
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
        choices = Choices(options.keep_names, frozenset(options.deny), tuple(data) if options.keep_data else ())
        reduction = Reduction(trail, choices, baseline.seconds, start_up(baseline))
        reduction.patience = self.started + PATIENCE_RUNS * max(baseline.seconds, SHORTEST_RUN)
        reduction.on_repro = lambda repro: write_atomically(self.workspace.confirmed, repro.confirmed.text)
        return reduction

    def _stopped_too_soon(self, baseline: Baseline) -> Reduced:
        message = (
            f"The first run had not met '{baseline.oracle}' when it was stopped after {duration(baseline.seconds)}. "
            "It may take half of the budget, so give a larger --budget."
        )
        return self._without_repro(baseline, Sources(self.subject, baseline, self.runner), message, timed_out=True)

    def _too_late(self, baseline: Baseline, source: Sources, message: str) -> Reduced:
        return self._without_repro(baseline, source, f"{message}\n{GO_ON}", timed_out=True)

    def _unconfirmed(self, baseline: Baseline, source: Sources, problem: str, timed_out: bool = False) -> Reduced:
        needs_data = baseline.trials[0].details.get("reads") and (
            "FileNotFound" in problem or problem.startswith("it reads")
        )
        advice = "Try a lower threshold, or a larger --budget."
        if variable := re.fullmatch(r"it reads \$(.+)", problem):
            advice = f"If its value may be shared, give it as --b {variable[1]}=VALUE, and the report will too."
        elif needs_data and not self.options.keep_data:
            advice = "Only the real data will do. Give --keep-data to ship it with the repro."
        last_line = problem.strip().rpartition("\n")[2] or "no edit kept the slowdown"
        return self._without_repro(baseline, source, f"No repro could be confirmed: {last_line}.\n{advice}", timed_out)

    def _without_repro(self, baseline: Baseline, source: Sources, message: str, timed_out: bool) -> Reduced:
        summary = result.of_failure(
            "unconfirmed", baseline.oracle, baseline.sides, source.whole, self.seconds, self.runner.trials
        )
        if self.workspace.state.steps:
            message += f"\nThe best candidate, not confirmed, is in {self.workspace.best}."
        if self.workspace.confirmed.exists():
            message += f"\nAn earlier run confirmed a larger one, in {self.workspace.confirmed}."
        return Reduced(summary | {"timed_out": timed_out}, message, unfinished=timed_out)
