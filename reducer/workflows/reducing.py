"""`reduce PROGRAM`: measure, search, confirm, explain, and write the output folder."""

import json
import re
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oracles.builtin import Threshold, lead_of, renamed
from reducer.errors import ReduceError
from reducer.explain.explanation import Explanation, explain
from reducer.program.bundle import Bundle, bundle
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.report import folder, leaks, origins, result
from reducer.report.files import output_files
from reducer.search.pool import Threads
from reducer.search.reduction import Choices, NotReproduced, Reduction, Repro
from reducer.search.referee import Referee
from reducer.search.trail import Trail
from reducer.trials import environment
from reducer.trials.cluster import ClusterExecutor
from reducer.trials.local import LocalExecutor, default_width
from reducer.trials.runner import Runner
from reducer.workflows import versions
from reducer.workflows.baseline import Baseline
from reducer.workflows.checking import as_checked, local_runner, measured
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, prepare, with_side_b_checked_out
from reducer.workflows.workspace import Workspace, write_atomically

DEFAULT_BUDGET, DEFAULT_BUDGET_RUNS = 600.0, 30
# Edits that failed once get a second chance only this long: they seldom take it.
PATIENCE_RUNS, SHORTEST_RUN = 10, 10.0
EXPLAINING_SHARE = 0.22


@dataclass(frozen=True)
class Reduced:
    result: dict[str, Any]
    message: str = ""
    """Why there is no repro."""
    repro: str = ""
    out: Path | None = None
    origins: list[str] = field(default_factory=list)
    """For the user's eyes only, like `renames`."""
    renames: dict[str, str] = field(default_factory=dict)


class Interrupted(KeyboardInterrupt):
    """Its message says where the best so far is."""


def reduce_program(options: Options, progress: Progress) -> Reduced:
    started, _ = time.monotonic(), options.budget_seconds
    with with_side_b_checked_out(prepare(options, progress)) as subject:
        out = Path(options.out or f"{subject.entry.stem}-repro")
        folder.check_replaceable(out)
        with Workspace.open(subject.entry.stem, subject.entry.name, str(out)) as workspace:
            if message := workspace.resume(subject.identity):
                progress.note(message)
            try:
                with local_runner(subject, progress, workspace.database, workspace.compiles) as runner:
                    reduced = _Run(subject, workspace, runner, progress, started).to(out)
            except KeyboardInterrupt:
                kept = f"The best so far, not confirmed, is in {workspace.best}. " * bool(workspace.state.steps)
                raise Interrupted(f"Interrupted. {kept}The same command resumes.") from None
            except ReduceError:
                if not workspace.state.steps:
                    workspace.discard()  # what failed may work next time
                raise
            workspace.discard()
            return reduced


class _Run:
    def __init__(
        self, subject: Subject, workspace: Workspace, runner: Runner, progress: Progress, started: float
    ) -> None:
        self.subject, self.workspace, self.runner, self.progress = subject, workspace, runner, progress
        self.options, self.started = subject.options, started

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
            baseline = baseline.against_threshold()
            self.progress.note(f"One file cannot hold both sides, so side B is reduced against '{baseline.oracle}'.")
        source = self._bundle(baseline)
        program = Program(source.source, frozenset(self.options.keep_imports), baseline.oracle.needs.calls)
        budget = self.options.budget_seconds or max(DEFAULT_BUDGET, DEFAULT_BUDGET_RUNS * baseline.seconds)
        reduction = self._reduction(baseline, program, budget)
        try:
            reduction.search(program)
        except NotReproduced as problem:
            return self._unconfirmed(baseline, source, f"Joined into one file and run again, {problem}")
        if reduction.trail.out_of_time:
            self.progress.note("The budget ended the search. The best so far is scaled up and confirmed.")
        repro = reduction.finish()
        if repro is None or repro.confirmed.program.size >= program.size and len(repro.history) == 1:
            return self._unconfirmed(baseline, source, reduction.problem)
        explanation = Explanation()
        if self.options.explain:
            self.progress.stage("explaining")
            allowance = min(EXPLAINING_SHARE * self.seconds, self.started + budget - time.monotonic())
            explanation = explain(reduction.trail.referee, repro, allowance)
        if self.options.versions:
            explanation = replace(
                explanation, versions=versions.try_others(subject, reduction.trail.referee, repro, self.progress)
            )
        return self._publish(out, baseline, source, repro, explanation)

    def _bundle(self, baseline: Baseline) -> Bundle:
        details, entry = baseline.trials[0].details, self.subject.entry
        modules = {name: Path(path) for name, path in details.get("modules", {}).items()}
        if not self.subject.sides["b"].git_ref:
            self.workspace.depends_on([*map(str, modules.values()), *details.get("reads", ())])
        args = self.subject.sides["b"].args
        return bundle(entry if args is None else replace(entry, args=args), modules, self.subject.settings)

    def _reduction(self, baseline: Baseline, program: Program, budget: float) -> Reduction:
        options, b, reads = self.options, baseline.sides.b, baseline.trials[0].details.get("reads", [])
        local = self.runner.executor
        assert isinstance(local, LocalExecutor)
        local.setup = self.subject.setup(baseline.oracle, self.workspace.compiles)
        peak = b.metrics.get("peak_memory", 0.0) if b.platform in ("", "cpu") else local.memory_limit
        local.width = options.jobs or default_width(peak, b.platform)
        local.memory_limit = min(local.memory_limit, 6 * peak + 2e9)
        is_endless = bool(baseline.trials[0].stopped) and not baseline.oracle.needs.calls
        referee = Referee(self.runner.run, baseline.oracle, baseline.sides, is_endless)
        if options.cluster:
            job = replace(
                referee.search_job(program, referee.full_size_bar(None, 3 * baseline.seconds + 20)),
                reuse_compiles=False,
            )
            self.runner.executor = ClusterExecutor(options.cluster, local, job, self.runner.run(job), reads)
        trail = Trail(
            referee,
            Threads(self.runner.executor.width),
            self.workspace.state,
            lambda state: self.workspace.save(state, self.seconds),
            self.progress,
        )
        trail.deadline = self.started + budget - min(_closing_seconds(baseline), 0.7 * budget)
        trail.patience = self.started + PATIENCE_RUNS * max(baseline.seconds, SHORTEST_RUN)
        data = [
            str(Path(path).relative_to(self.subject.cwd))
            for path in reads
            if Path(path).is_relative_to(self.subject.cwd)
        ]
        choices = Choices(
            options.grow, options.keep_names, frozenset(options.deny), tuple(data) if options.keep_data else ()
        )
        return Reduction(trail, choices, baseline.seconds)

    def _unconfirmed(self, baseline: Baseline, source: Bundle, problem: str) -> Reduced:
        summary = result.of_failure(
            "unconfirmed", baseline.oracle, baseline.sides, source.source, self.seconds, self.runner.trials
        )
        needs_data = baseline.trials[0].details.get("reads") and (
            "FileNotFound" in problem or problem.startswith("it reads")
        )
        advice = (
            "Only the real data will do. Give --keep-data to ship it with the repro."
            if needs_data and not self.options.keep_data
            else "Try a lower threshold, or a larger --budget."
        )
        best = f"\nThe best candidate, not confirmed, is in {self.workspace.best}." * bool(self.workspace.state.steps)
        last_line = problem.strip().rpartition("\n")[2] or "no edit kept the slowdown"
        return Reduced(summary, f"Nothing smaller could be confirmed: {last_line}.\n{advice}{best}")

    def _publish(
        self, out: Path, baseline: Baseline, source: Bundle, repro: Repro, explanation: Explanation
    ) -> Reduced:
        self.progress.stage("checking for leaks")
        options, subject, confirmed = self.options, self.subject, repro.confirmed
        oracle = renamed(baseline.oracle, dict(zip(baseline.oracle.needs.calls, confirmed.program.timed, strict=True)))
        used = [name for name in ("b", "a") if name == "b" or baseline.sides.a]
        sides = {
            name: (environment.inspect(subject.sides[name].python), subject.setup(oracle).sides[name].variables)
            for name in used
        }
        summary = result.of_repro(
            baseline.oracle, oracle, baseline.sides, source.source, repro, sides, self.workspace.state.notes
        )
        summary |= {
            "explanation": explanation.as_json(),
            "seconds": round(self.seconds, 1),
            "trials": self.runner.trials,
        }
        files = output_files(summary, confirmed.text, explanation)
        files |= {name: (subject.cwd / name).read_bytes() for name in confirmed.data}
        private = leaks.Private.of(
            [] if options.keep_names else [*source.texts, *subject.entry.args, subject.entry.stem], options.deny
        )
        found = leaks.find(files | {"result.json": json.dumps(summary, indent=2).encode()}, private, confirmed.data)
        summary["leaks"] = [{"file": leak.file, "line": leak.line, "kind": leak.kind} for leak in found]
        lines = origins.trace_back(source, repro.history, confirmed.text, repro.renames)
        write_atomically(self.workspace.folder / "origins.txt", "".join(f"{line}\n" for line in lines))
        write_atomically(self.workspace.folder / "renames.json", json.dumps(repro.renames, indent=2))
        listing = "".join(f"\n  {leak}" for leak in found)
        if found and options.strict:
            write_atomically(self.workspace.best, confirmed.text)
            message = (
                f"--strict: nothing was written, since private text could not be removed:{listing}\n"
                f"The repro is in {self.workspace.best}."
            )
            return Reduced(summary | {"status": "withheld"}, message)
        summary = folder.write(out, files, summary)
        message = f"Read these before you share the folder; they may be private:{listing}" if found else ""
        own_names = set(re.findall(r"\w+", source.source))
        renames = {old: new for old, new in repro.renames.items() if old in own_names}
        return Reduced(summary, message, confirmed.text, out, lines, renames)


def _closing_seconds(baseline: Baseline) -> float:
    """Kept back from the budget for polishing, scaling up and confirming."""
    lead = lead_of(baseline.oracle)
    timed = isinstance(lead, Threshold) and lead.metric.endswith("time")
    one_run = 1.8 * lead.threshold + 2 if lead and timed else min(baseline.seconds, 5.0) * len(baseline.trials)
    return 4 * one_run + 5
