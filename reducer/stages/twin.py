"""The finding as the repro itself shows it, and the one edit that makes the repro fast."""

import itertools
import logging
import statistics
from dataclasses import replace

from oracles.builtin import CallRatio
from oracles.gauges.base import first_stop
from reducer.claim.noise import CONFIRMATION, Decision, log_of, prove
from reducer.claim.runs import Run
from reducer.editing.presenting import formatted
from reducer.findings import comparing, weighing
from reducer.findings.finding import Finding, of_a_leak, of_anomaly
from reducer.probe.costs.messages import Line, Mechanism
from reducer.remedies import for_a_repro
from reducer.remedies.neutral import with_neutral_names
from reducer.search.bench import Bench
from reducer.search.trail import EXTRA_SECONDS
from reducer.stages.closing import Fast, Repro
from reducer.stages.confirming import Confirmed
from reducer.trials.trial import Job

log = logging.getLogger(__name__)

# A twin must be this many times as fast as the repro. So many edits are tried.
LEAST_GAIN, EDITS = 2.0, 3


def with_its_finding(bench: Bench, repro: Repro) -> Repro:
    finding = _finding_in(bench, repro.confirmed) if bench.gauge.lead else None
    # A study that misses the program's anomaly does not show that the repro is ordinary work.
    was_abnormal = bench.claim.finding and bench.claim.finding.is_abnormal
    return replace(repro, finding=None if finding and was_abnormal and not finding.is_abnormal else finding)


def with_its_twin(bench: Bench, repro: Repro) -> Repro:
    if repro.fast or not repro.finding:
        return repro
    return replace(repro, fast=_fast_twin(bench, repro.confirmed, repro.finding))


def _finding_in(bench: Bench, confirmed: Confirmed) -> Finding | None:
    """The confirmation has studied it if the claim has a mechanism. Otherwise it is studied now."""
    claim, lead, sides = bench.claim, bench.gauge.lead, confirmed.runs[0].sides
    if confirmed.studied and (found := claim.anomaly_in(confirmed.studied.trial.studies)):
        finding = of_anomaly(*found, weighing.whole_of(found[1].kind, sides.b, bench.gauge.focus))
        return _in_its_own_names(comparing.against_the_oracles_own(finding, sides, lead), bench, confirmed)
    if claim.finding and claim.finding.mechanism is Mechanism.GROWING_LOOP:
        loop = sides.b.culprit(bench.gauge.focus)
        return of_a_leak(loop.memory_growth, tuple(Line(*frame) for frame in reversed(loop.stack)))
    # Where the sides are two files, a twin may tell why they differ.
    inquiry = bench.inquiry and replace(bench.inquiry, tries_twins=bool(confirmed.text_a))
    texts = {"b": confirmed.text} | ({"a": confirmed.text_a or confirmed.text} if sides.a else {})
    jobs = (replace(_job(bench, confirmed, text), side=side, inquiry=inquiry) for side, text in texts.items())
    b, *a = (bench.attempt(job).studies for job in jobs)
    if isinstance(lead, CallRatio):  # the repro has other names for the two
        names = dict(zip(confirmed.program.timed, bench.gauge.oracle.needs.calls, strict=True))
        b = [replace(study, timed=names.get(study.timed, "")) for study in b]
    findings = comparing.under(
        lead, a[0] if a else [], weighing.fitted(b, sides.b), sides, bench.gauge.oracle.needs.focus
    )
    return _in_its_own_names(findings[0], bench, confirmed) if findings else None


def _in_its_own_names(finding: Finding, bench: Bench, confirmed: Confirmed) -> Finding:
    """The contrast of a pair names the fast one, as the user's oracle does."""
    names = dict(zip(bench.gauge.oracle.needs.calls, confirmed.program.timed, strict=True))
    if not (finding.contrast and finding.contrast.edit in names):
        return finding
    return replace(finding, contrast=replace(finding.contrast, edit=names[finding.contrast.edit]))


def _fast_twin(bench: Bench, confirmed: Confirmed, finding: Finding) -> Fast | None:
    """Confirmed as the repro was: by runs in fresh processes, alone in an empty folder."""
    slow, first = statistics.median(_figure(bench, run) for run in confirmed.runs), confirmed.runs[0]
    for patch in itertools.islice(for_a_repro(confirmed.text, finding, first.sides.b, first.reading.culprit), EDITS):
        job = _job(bench, confirmed, formatted(with_neutral_names(patch.text, confirmed.text)))
        runs, decision = list[Run](), Decision.AGAIN
        while decision is Decision.AGAIN:
            runs.append(run := bench.run_b(confirmed.program, replace(job, repeat=len(runs))))
            gains = [0.0] if run.problem else [slow / max(_figure(bench, each), 1e-9) for each in runs]
            decision = prove([log_of(gain / LEAST_GAIN) for gain in gains], bench.gauge.noise, CONFIRMATION)
        log.debug("%s: %.3g times as fast %s\n%s", patch.advice, gains[-1], run.problem or "", job.source)
        if decision is Decision.YES:
            differs = patch.changes_results or bool(finding.contrast and finding.contrast.changes_results)
            return Fast(job.source, patch.advice, tuple(runs), differs)
    return None


def _figure(bench: Bench, run: Run) -> float:
    """Of the whole file, so that an edit cannot merely move the cost."""
    lead = bench.gauge.lead
    assert lead
    if isinstance(lead, CallRatio):
        return lead.of(lead.slow, run.sides)
    return run.sides.b[lead.metric] - bench.gauge.idle(run.sides.b)


def _job(bench: Bench, confirmed: Confirmed, text: str) -> Job:
    seconds = 2 * max(run.trial.seconds for run in confirmed.runs) + EXTRA_SECONDS
    job = Job(text, fresh=True, alone=True, data=confirmed.data, calls=confirmed.program.timed, time_limit=seconds)
    return replace(job, stop=first_stop(bench.gauge.oracle)) if confirmed.runs[0].trial.stopped else job
