"""Measures one program of `reduce triage` and rules on it. "ok" means that all of it was seen, and is fine."""

import math
import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from oracles import Computation, Oracle
from oracles.builtin import CallRatio, Comparison, SideRatio, Threshold, all_of, parts_of
from oracles.choose import Undecided
from oracles.faults import MakesNan, Mismatch, Wrong
from oracles.gauges import gauge_for
from oracles.gauges.base import TIMING_NOISE, first_stop
from oracles.measurement import Fault
from oracles.parse import parse
from oracles.plugins import Plugin
from oracles.reading import Stop
from reducer.errors import ReduceError
from reducer.gate import unseen
from reducer.gate.figures import Figures, Function, typical
from reducer.gate.rulings import Judge, Ruling, ids, is_side_ratio
from reducer.gate.stored import STORE_AGAIN, Stored
from reducer.progress import Progress
from reducer.report import result, triage_report
from reducer.report.triage_report import Finding
from reducer.trials.trial import Job, Stopped
from reducer.workflows import baseline as first_runs
from reducer.workflows import bases
from reducer.workflows.baseline import Baseline
from reducer.workflows.checking import local_runner
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, check_target, prepare
from reducer.workflows.triage_config import Entry

# Measures everything, and holds for no program.
ONLY_MEASURE = Threshold("run_time", 1e9)
MOST_ROUNDS = 3
# The first run of a program may find the disk's cache cold, so no time is stored, or called slow, from one run.
LEAST_ROUNDS = 2
# A figure within this factor of its limit may be on either side by luck.
IN_DOUBT = math.exp(2 * TIMING_NOISE)
NOT_FOLLOWED = "another function costs more or comes first, and a reduction would follow that one"


@dataclass(frozen=True)
class Allowance:
    seconds: float
    """For its runs. Building an environment comes on top."""
    deadline: float
    """Of the whole command, by `time.monotonic`."""

    def end_from_now(self) -> float:
        return min(self.deadline, time.monotonic() + self.seconds)

    @property
    def was_too_little(self) -> str:
        return (
            f"It was stopped after its share of the budget, {self.seconds:.0f} s, and so was not judged. "
            "Mend the hang, or give it a `budget` of its own."
        )


def check(entry: Entry, label: str, baseline: Mapping[str, Stored] | None, allowance: Allowance) -> Finding:
    stored, base = _stored_for(entry, baseline), bases.commit_in(entry.options.a)
    entry = replace(entry, options=replace(entry.options, a=bases.side_a(replace(entry.options, oracle=entry.oracle))))
    with _subject(entry, stored is not None).checked_out("b") as subject:
        oracle = parse(entry.oracle) if stored else subject.oracle
        gate = Gate(entry, subject, oracle, stored, base)
        subject = replace(subject, oracle=to_measure(oracle, stored is not None))
        end, job = allowance.end_from_now(), Job("", time_limit=0.0)
        with local_runner(subject, Progress()) as runner:
            rounds = [first_runs.measure_once(subject, runner, job, gate.stop, end)]
            while gate.is_in_doubt(rounds) and rounds[-1].fits_before(end):
                again = first_runs.measure_once(subject, runner, replace(job, repeat=len(rounds)), gate.stop, end)
                if not again.is_complete:
                    break
                rounds.append(again)
        return gate.finding(label, rounds, allowance)


def figures_to_store(entry: Entry, allowance: Allowance) -> Figures | str:
    """Or why there are none, in words that have nothing of the user's."""
    with (
        _subject(entry, is_one_side=True).checked_out("b") as subject,
        local_runner(subject, Progress()) as runner,
    ):
        end, rounds = allowance.end_from_now(), list[Baseline]()
        while len(rounds) < LEAST_ROUNDS and (not rounds or rounds[-1].fits_before(end)):
            job = Job("", time_limit=0.0, repeat=len(rounds))
            rounds.append(first_runs.measure_once(subject, runner, job, Stop(), end))
    first = rounds[0].trials[0]
    if first.stopped:
        return f"It was stopped after its share of the budget, {allowance.seconds:.0f} s. Give it a larger `budget`."
    problem = unseen.unmeasured(Undecided(two_sides=True), first)
    if ratios := [part for part in parts_of(parse(entry.oracle)) if is_side_ratio(part)]:
        problem = problem or unseen.unseen_work(all_of(ratios), first, entry.allows_children)
    return problem or typical([Figures.of(each.trials[0]) for each in rounds if each.is_complete])


def _subject(entry: Entry, is_one_side: bool) -> Subject:
    options = replace(entry.options, oracle=entry.oracle)
    if not is_one_side:
        return prepare(options, Progress())
    check_target(options)
    return replace(prepare(replace(options, oracle="", a=()), Progress()), oracle=ONLY_MEASURE)


def to_measure(oracle: Oracle, is_one_side: bool) -> Oracle:
    """An oracle that makes the probe collect what this one is judged by."""
    parts = parts_of(oracle)
    if is_one_side:  # measured as the stored figures were
        return all_of([ONLY_MEASURE, *(part for part in parts if not is_side_ratio(part))])
    # A function's wall time has its run time in it, and a quick run is seen only where that is asked for.
    if any(is_side_ratio(part) and part.needs.focus == "wall_time" for part in parts):
        return all_of([*parts, ONLY_MEASURE])
    return oracle


@dataclass(frozen=True)
class Gate:
    entry: Entry
    subject: Subject
    oracle: Oracle
    stored: Stored | None
    base: str = ""
    """The `git:REF` that a regression is bisected from."""

    @property
    def stop(self) -> Stop:
        """A run ends early only where the rest of it could not change the finding."""
        accepts_some = self.entry.known or self.entry.known_ids
        is_settled_early = self._times_first_calls or isinstance(self.oracle, Threshold) and not accepts_some
        return first_stop(self.oracle) if is_settled_early else Stop()

    @property
    def _times_first_calls(self) -> bool:
        return isinstance(self.oracle, CallRatio) and self.oracle.metric == "time"

    def is_in_doubt(self, rounds: Sequence[Baseline]) -> bool:
        if len(rounds) >= MOST_ROUNDS or not rounds[-1].is_complete:
            return False
        margins = [ruling.margin for ruling in self._rulings(rounds)]
        return any(m > 1 / IN_DOUBT and (m < IN_DOUBT or len(rounds) < LEAST_ROUNDS) for m in margins)

    def finding(self, label: str, rounds: Sequence[Baseline], allowance: Allowance) -> Finding:
        rulings, first = self._rulings(rounds), rounds[0]
        lead = _lead(rulings)
        holds = all(ruling.holds for ruling in rulings)
        is_slow = holds and not lead.is_known and not self.entry.known
        problem = self._incomparable(first, allowance)
        if not (problem or is_slow):
            problem = self._unseen(rounds, rulings, allowance)
        if problem:
            return Finding(label, "error", problem, round(first.seconds, 1))
        strict = self.entry.options.strict
        message = "; ".join(
            triage_report.verdict(str(r.oracle), r.holds, r.figure, r.unit, strict) + r.detail for r in rulings
        )
        if self.stored and self.stored.is_inflated:
            message += f". The baseline is of format 1, so only totals were compared. {STORE_AGAIN}"
        seconds = round(sum(trial.seconds for trial in first.trials), 1)
        finding = Finding(label, "ok", message, seconds, lead.figure, lead.unit)
        if not holds:
            return finding
        is_past_a_known_nan = self._past_known_nans(first) is not first
        options = self._to_reduce(rulings) if is_slow and not is_past_a_known_nan else None
        return replace(
            finding,
            status="slow" if is_slow else "known",
            culprit=ids(lead.metric, lead.culprit)[0],
            where="" if strict else self._where(lead.culprit),
            options=options,
            is_fault=isinstance(self.oracle, Wrong),
            to_bisect=self._to_bisect(rulings) if is_slow and self.base and not is_past_a_known_nan else None,
            problem=NOT_FOLLOWED if is_slow and options is None else "",
        )

    def _rulings(self, rounds: Sequence[Baseline], before: Figures | None = None) -> list[Ruling]:
        middle = sorted(rounds, key=self._margin)[(len(rounds) - 1) // 2]
        middle = self._past_known_nans(self._past_known_mismatches(middle))
        now, *side_a = (typical([Figures.of(each.trials[i]) for each in rounds]) for i in range(len(middle.trials)))
        judge = Judge(
            self.entry.name,
            self.entry.known_ids,
            middle.sides,
            now,
            before or (self.stored.figures if self.stored else next(iter(side_a), None)),
            is_stored=self.stored is not None,
            unmeasured={metric for trial in middle.trials for metric in trial.details.get("unmeasured", ())},
            found=self._culprit(middle),
            has_two_forms=self.subject.has_two_forms,
        )
        return [judge.rule(part) for part in parts_of(self.oracle)]

    def _past_known_mismatches(self, round_: Baseline) -> Baseline:
        """`mismatch` names the first result that differs. If that is known, a later one may not be."""
        if not isinstance(self.oracle, Mismatch) or self.oracle.calls:
            return round_
        b = round_.sides.b
        others = replace(b, results=[each for each in b.results if not self._is_known(each.culprit)])
        without = replace(round_, sides=replace(round_.sides, b=others))
        return without if without.verdict.holds else round_

    def _past_known_nans(self, round_: Baseline) -> Baseline:
        """`nan` names the gravest origin. If that is known, another may not be."""
        b = round_.sides.b
        if not (isinstance(self.oracle, MakesNan) and b.fault and self._is_known(b.fault.culprit)):
            return round_
        others = (Computation(**raw) for raw in round_.trials[0].details.get("other_origins", ()))
        if not (new := next((other for other in others if not self._is_known(other)), None)):
            return round_
        return replace(round_, sides=replace(round_.sides, b=replace(b, fault=Fault(new.name, new))))

    def _is_known(self, culprit: Computation) -> bool:
        file = culprit.defined_in and os.path.relpath(culprit.defined_in)
        return not set(self.entry.known_ids).isdisjoint(ids(None, Function(culprit.name, file, culprit.distinction)))

    def _margin(self, round_: Baseline) -> float:
        """Of the parts that are judged on one round, and not on the figures of all."""
        parts = [part for part in parts_of(self.oracle) if not is_side_ratio(part)]
        return min((part.judge(round_.sides).margin for part in parts), default=0.0)

    def _culprit(self, round_: Baseline) -> Function | None:
        found = result.of_check(gauge_for(round_.oracle, round_.sides), self.subject.entry, 0.0, 0)["computations"]
        if not found:
            return None
        first = found[0]
        return Function(
            first["name"], first["defined_in"], first["distinction"], called_at=(first["file"], first["line"])
        )

    def _where(self, culprit: Function) -> str:
        file, line = culprit.called_at
        if not file:
            return "outside its compiled functions"
        return "{} ({}:{})".format(culprit.name, *self.subject.entry.place(file, line))

    def _incomparable(self, first: Baseline, allowance: Allowance) -> str:
        """Why not even a figure over its limit would say anything."""
        if any(side_a.stopped is Stopped.TIME for side_a in first.trials[1:]):
            return allowance.was_too_little
        was, now = self.stored.figures.device if self.stored else "", Figures.of(first.trials[0]).device
        if was and now and was != now:
            return f"The baseline was measured on {was}, and this run on {now}. Use the same device. Or: {STORE_AGAIN}"
        return ""

    def _unseen(self, rounds: Sequence[Baseline], rulings: Sequence[Ruling], allowance: Allowance) -> str:
        """Why a program may be slow, or slow in a new way, though that was not found."""
        first, b = rounds[0], rounds[0].trials[0]
        if first.timed_out:
            return allowance.was_too_little
        has_a_known_fault = isinstance(self.oracle, Wrong) and rulings[0].holds
        if has_a_known_fault and (b.stopped or b.details.get("ends_with", "a crash")) and not self.entry.known:
            return (
                "The run ended at a known culprit, so the rest of the program was not checked. "
                "Mend that, or accept the whole program with `known = true`."
            )
        if b.stopped and not has_a_known_fault and not self._times_first_calls:
            return "It seemed to meet its oracle, and was stopped before its end, but then did not. Run it again."
        problems = [
            unseen.unseen_work(self.oracle, b, self.entry.allows_children),
            *(unseen.unmeasured(self.oracle, trial) for trial in first.trials),
            *(unseen.no_figure(r.oracle, first.sides) for r in rulings if not r.holds and not is_side_ratio(r.oracle)),
        ]
        if self.stored and self.stored.is_inflated and not self.entry.known:
            at_worst = self._rulings(rounds, self.stored.at_least)
            if all(ruling.holds for ruling in at_worst) and not _lead(at_worst).is_known:
                problems.append(
                    "The baseline is of format 1, whose times the probe inflated by enough to hide a slowdown here. "
                    + STORE_AGAIN
                )
        return next(filter(None, problems), "")

    def _to_bisect(self, rulings: Sequence[Ruling]) -> Options:
        """A ratio that was only just over its limit may be under it in the next runs, so that limit is lowered."""
        oracle, lead = self.entry.oracle, _lead(rulings)
        if len(rulings) == 1 and isinstance(lead.oracle, SideRatio) and lead.figure:
            halfway = round(math.sqrt(lead.figure), 2)
            oracle = str(replace(lead.oracle, threshold=min(lead.oracle.threshold, halfway)))
        return replace(self.entry.options, oracle=oracle, a=(self.base,))

    def _to_reduce(self, rulings: Sequence[Ruling]) -> Options | None:
        if _lead(rulings).to_reduce is None:
            return None
        parts = [ruling.to_reduce or ruling.oracle for ruling in rulings]
        written = re.split(r"\s+and\s+", self.entry.oracle.strip(), maxsplit=len(parts) - 1)
        # A plugin knows its name, but not the file that it came from.
        texts = [written[i] if isinstance(part, Plugin) else str(part) for i, part in enumerate(parts)]
        side_a = self.entry.options.a if all_of(parts).needs.two_sides else ()
        in_one_function = self.subject.has_two_forms and not all(ruling.is_total for ruling in rulings)
        return replace(self.entry.options, oracle=" and ".join(texts), a=side_a, in_one_function=in_one_function)


def _lead(rulings: Sequence[Ruling]) -> Ruling:
    """The one whose figure is shown, and whose culprit is named."""
    return next((ruling for ruling in rulings if isinstance(ruling.oracle, Comparison)), rulings[0])


def _stored_for(entry: Entry, baseline: Mapping[str, Stored] | None) -> Stored | None:
    """What stands in for side A, if the program needs one and has none."""
    compared = [part for part in parts_of(parse(entry.oracle)) if part.needs.two_sides]
    if baseline is None or entry.options.a or not compared:
        return None
    if not all(map(is_side_ratio, compared)):
        raise ReduceError("A baseline has only figures, and this oracle needs a run of side A. Give it an `a`.")
    if entry.name not in baseline:
        raise ReduceError(f"The baseline does not have this program. {STORE_AGAIN}")
    return baseline[entry.name]
