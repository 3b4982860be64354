"""What is asked of a candidate's trials: what to collect, what to reuse, and when they may stop."""

import math
from dataclasses import replace

from oracles.gauges.base import ROOM, first_stop
from oracles.reading import Stop
from reducer.claim.candidate import Candidate
from reducer.claim.claim import Claim
from reducer.claim.noise import STEP
from reducer.probe.costs.messages import Basis
from reducer.trials.trial import Inquiry, Job

# A size that is tried for the repro is stopped at this many times the cost that was aimed at.
OVERSHOOT = 2.0
# In a program that does not end, the culprit is over or gone once the rest has cost this many times the original.
RIVALS = 2.0


def job_for(claim: Claim, candidate: Candidate, round: int = 0) -> Job:
    """The first round reuses what it can. A later one is measured afresh."""
    gauge, scale, before, final = claim.gauge, candidate.scale, candidate.before.seen, candidate.final
    repeat = round + STEP.most_runs if candidate.proof.is_afresh else round
    job = Job(
        candidate.text,
        calls=candidate.program.timed,
        hlo=gauge.oracle.needs.hlo,
        repeat=repeat,
        time_limit=before.seconds,
        exclusive=bool(final) or candidate.proof.is_afresh,
    )
    if final:
        stop = _final_stop(claim, candidate, round)
        return replace(job, fresh=True, alone=final.is_alone, data=final.data, stop=stop)
    minds_watching = gauge.watching_adds_to_cost if scale and gauge.absolute else gauge.minds_watching
    return replace(
        job,
        observe=candidate.is_watched and not repeat and not minds_watching,
        reuse_compiles=not (repeat and gauge.measures_compiling or gauge.oracle.needs.hlo),
        reuse_eager=bool(scale) and gauge.has_one_culprit and not gauge.cause.culprit.eager,
        stop=at_the_culprit(claim, candidate, gauge.stop(_cost_to_show(claim, candidate), before.finishes)),
    )


def with_the_study(claim: Claim, candidate: Candidate, job: Job, inquiry: Inquiry) -> Job:
    assert claim.sought
    sought = replace(claim.sought, function=_culprits_name(candidate), least_cost=claim.least_cost / 2)
    sought = replace(sought, compares_results=bool(candidate.final))
    return replace(job, inquiry=replace(inquiry, sought=sought, tries_twins=sought.basis is Basis.TWIN))


def at_the_culprit(claim: Claim, candidate: Candidate, stop: Stop) -> Stop:
    """A costly computation that comes before the culprit must not end the trial."""
    gauge, place = claim.gauge, candidate.before.seen.place
    if not (stop.culprit_only and place):
        return stop
    return replace(
        stop,
        culprit=_culprits_name(candidate),
        rival_lines=place.rival_lines(candidate.before.program.source, candidate.text),
        rivals_cost=RIVALS * gauge.original.b[gauge.focus] if gauge.endless else math.inf,
    )


def _culprits_name(candidate: Candidate) -> str:
    place = candidate.before.seen.place
    return place.lasting_name(candidate.before.program.source, candidate.text) if place else ""


def _cost_to_show(claim: Claim, candidate: Candidate) -> float:
    scale, gauge = candidate.scale, claim.gauge
    if not scale:
        return gauge.cost_for(1.0) if gauge.absolute else claim.least_cost
    return claim.least_cost if candidate.program.knob else max(claim.least_cost, scale.goal / gauge.growth)


def _final_stop(claim: Claim, candidate: Candidate, round: int) -> Stop:
    gauge = claim.gauge
    if gauge.endless and not candidate.before.seen.finishes:
        return first_stop(gauge.oracle)
    if round or not candidate.program.knob:
        return Stop()
    return at_the_culprit(claim, candidate, gauge.stop_at(gauge.cost_for(OVERSHOOT * ROOM)))
