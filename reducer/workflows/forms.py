"""Sides that are two forms of the program, as two commits are, made into one program that a search can edit."""

import contextlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from oracles import Computation, Oracle
from oracles.builtin import CallRatio, SideRatio, Threshold, parts_of
from oracles.choose import Undecided, round_down
from oracles.faults import Mismatch
from oracles.gauges import Gauge
from oracles.gauges.base import Lifts
from oracles.reading import Stop
from reducer.claim.claim import AMPLE_GAP, KEPT_OF_THE_GAP, Claim
from reducer.errors import ReduceError
from reducer.findings import weighing
from reducer.findings.comparing import EXPLAINS
from reducer.findings.finding import Finding
from reducer.graph.forms import Raw, joined
from reducer.graph.model import Graph
from reducer.graph.write import written
from reducer.probe.costs.messages import Basis
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.stages.lifting import whole_forms
from reducer.stages.reduction import Given
from reducer.trials.local import LocalExecutor, Setup
from reducer.trials.runner import Runner
from reducer.trials.trial import Inquiry
from reducer.workflows import baseline as first_runs
from reducer.workflows.baseline import Baseline
from reducer.workflows.checking import FIRST_RUN, diagnosed
from reducer.workflows.subject import Subject

log = logging.getLogger(__name__)

# As a graph's two functions are written: side B's form, and side A's.
PAIR = ("f0", "f1")


@dataclass(frozen=True)
class Task:
    """What a search reduces."""

    subject: Subject
    baseline: Baseline
    finding: Finding | None
    given: Given
    pair_of: "Task | None" = None
    """If it is a pair that was written from two forms: those. A cost's oracle is the one for the two files."""

    @property
    def claim(self) -> Claim:
        baseline = self.baseline
        is_endless = bool(baseline.trials[0].stopped) and not baseline.oracle.needs.calls
        return Claim.of(baseline.oracle, baseline.sides, self.finding, is_endless, self.subject.options.grow)

    def setup(self, compile_cache: Path | None) -> Setup:
        """For its candidates."""
        return self.baseline.for_candidates(self.subject.setup(self.baseline.oracle, compile_cache))


@dataclass(frozen=True)
class Forms:
    task: Task
    runner: Runner
    inquiry: Inquiry | None
    progress: Progress

    def as_one_program(self) -> Task | None:
        """None if no one program shows what sets the two forms apart."""
        a, b = (self.task.subject.sides[name] for name in "ab")
        # Then the difference may not be in the code at all, and side B's runs in both environments.
        by_environment = self.task if (a.python, a.variables) != (b.python, b.variables) else None
        return self._as_a_pair() or self._by_its_own_contrast() or by_environment

    @property
    def advice(self) -> str:
        """For when there is none."""
        if self._ratio is None:
            return "Put both forms in one program, and compare them with 'mismatch(f, g)' or 'time(f)/time(g)'."
        alone = self.task.baseline.against_threshold().oracle
        return f"`reduce check` names the line. To reduce side B's cost as ordinary work, drop --a and give '{alone}'."

    @property
    def _ratio(self) -> SideRatio | None:
        return next((part for part in parts_of(self.task.baseline.oracle) if isinstance(part, SideRatio)), None)

    def _as_a_pair(self) -> Task | None:
        task, ratio, gauge = self.task, self._ratio, self.task.claim.gauge
        if task.given.original is None or gauge.lifts is not Lifts.FIRST or not (other := _counterpart(gauge)):
            return None
        if isinstance(mismatch := task.baseline.oracle, Mismatch):
            oracle: Oracle = replace(mismatch, calls=PAIR, are_two_forms=True)
        elif ratio and gauge.focus.endswith("_time"):
            oracle = CallRatio("compile_time" if gauge.measures_compiling else "time", ratio.threshold, *PAIR)
            task = replace(task, baseline=replace(task.baseline, oracle=replace(ratio, metric=gauge.focus)))
        else:
            return None
        self.progress.stage("lifting both sides")
        ours, theirs = self._lifted("b", gauge.cause.culprit), self._lifted("a", other)
        # Each has its transformations as calls, and then, if that differs, written out.
        for position in (0, -1)[: max(len(ours), len(theirs))] if ours and theirs else ():
            graph = joined(ours[position], theirs[position], compared=isinstance(oracle, Mismatch))
            if pair := self._first_that_holds(graph, oracle):
                self.progress.note(f"Both forms are written as a pair, and reduced under '{pair.baseline.oracle}'.")
                return replace(pair, pair_of=task)
        return None

    def _lifted(self, side: str, culprit: Computation) -> list[Raw]:
        stop = Stop(culprit=culprit.name, culprit_line=culprit.stack[-1][1] if culprit.stack else 0)
        job = replace(self.task.baseline.job, side=side, lift=True, hlo=False, reuse_compiles=True, stop=stop)
        if side == "b":
            trial = self.runner.run(job)
        else:
            with first_runs.on_side_a(self.task.subject) as (subject, executor):
                trial = self.runner.run(replace(job, source=subject.entry.source), executor)
        lifted = trial.details.get("lifted", {})
        log.debug("side %s, %s: %s", side, culprit.name, trial.error or lifted.get("problem", "lifted"))
        return lifted.get("graphs", [])

    def _first_that_holds(self, graph: Raw, oracle: Oracle) -> Task | None:
        if graph["compared"] and graph["unspelled"]:
            return None  # the inputs that stand for those operations could be all that differs
        programs = (written(form)[0] for form in whole_forms(Graph.from_json(graph), values_matter=graph["compared"]))
        for program in dict.fromkeys(programs):
            try:
                baseline, findings = self._measured(subject := self._subject_of(program, oracle))
            except ReduceError as error:
                log.debug("the pair fails: %s", error)
                continue
            log.debug("the pair gives %s:\n%s", baseline.verdict, program.source)
            if baseline.verdict.holds:
                given = Given.of(program)._replace(original={"graphs": [graph]})
                return Task(subject, _with_most_of_its_gap(baseline), next(iter(findings), None), given)
        return None

    def _subject_of(self, program: Program, oracle: Oracle) -> Subject:
        subject = self.task.subject
        entry = replace(subject.entry, source=program.source, args=(), package="", written_in=None, cell_starts=())
        return replace(subject, entry=entry, oracle=oracle, sides={"b": replace(subject.sides["b"], args=None)})

    def _by_its_own_contrast(self) -> Task | None:
        """For a cost that no trace shows. It needs a finding of side B alone that explains the difference."""
        if (ratio := self._ratio) is None:
            return None
        subject = self.task.subject
        subject = replace(subject, oracle=Undecided(Threshold(ratio.metric, 1.0)), sides={"b": subject.sides["b"]})
        self.progress.stage("looking for the reason on side B")
        baseline, findings = self._measured(subject)
        if (finding := next((each for each in findings if self._explains(each, ratio.metric)), None)) is None:
            return None
        baseline = replace(baseline, oracle=weighing.oracle_for(finding, baseline.sides.b))
        self.progress.note(
            f"Side B has a finding that explains the difference. It is reduced under '{baseline.oracle}'."
        )
        return Task(subject, baseline, finding, self.task.given)

    def _explains(self, finding: Finding, metric: str) -> bool:
        """An anomaly that side A has too is in another function, or would save less than the sides differ by."""
        sides, differing = self.task.baseline.sides, self.task.finding
        assert sides.a
        is_known = differing and differing.contrast and differing.contrast.basis is Basis.SIDE
        if not finding.contrast or differing and is_known and differing.function != finding.function:
            return False
        saved = finding.count if metric == "compiles" else finding.gap
        is_alike = ("memory" in metric) == ("memory" in finding.metric)
        return is_alike and saved >= EXPLAINS * (sides.b[metric] - sides.a[metric])

    def _measured(self, subject: Subject) -> tuple[Baseline, list[Finding]]:
        """With twins, which two sides do not try."""
        like = replace(FIRST_RUN, inquiry=self.inquiry and replace(self.inquiry, tries_twins=True))
        with _set_up_for(self.runner, subject):
            baseline, found = diagnosed(subject, self.runner, Progress(), like)
        return baseline, found.findings


@contextlib.contextmanager
def _set_up_for(runner: Runner, subject: Subject) -> Iterator[None]:
    executor = cast(LocalExecutor, runner.executor)
    before = executor.setup
    executor.setup = subject.setup(subject.oracle, before.compile_cache)
    try:
        yield
    finally:
        executor.setup = before


def _counterpart(gauge: Gauge) -> Computation | None:
    """What side A computes in place of the culprit: a function of its name, or else one that side B does not have."""
    oracle, sides, culprit = gauge.oracle, gauge.original, gauge.cause.culprit
    if isinstance(oracle, Mismatch):
        return found.theirs.culprit if (found := oracle.difference(sides)) else None
    assert sides.a
    names = {each.name for each in sides.b.computations}
    namesakes = [each for each in sides.a.computations if each.name == culprit.name]
    others = namesakes or [each for each in sides.a.computations if each.name not in names and not each.eager]
    return max(others, key=lambda each: (each.distinction == culprit.distinction, each[gauge.focus]), default=None)


def _with_most_of_its_gap(baseline: Baseline) -> Baseline:
    """Under two releases, a step keeps this much of the gap between the sides. So it does here."""
    if not isinstance(oracle := baseline.oracle, CallRatio):
        return baseline
    kept = round_down(min(AMPLE_GAP, oracle.figure(baseline.sides) ** KEPT_OF_THE_GAP))
    return replace(baseline, oracle=replace(oracle, threshold=max(oracle.threshold, kept)))
