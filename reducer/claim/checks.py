"""The checks that a candidate must pass. Each gives a margin for one round: 1 just passes, and 0 plainly fails."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from oracles import Computation
from oracles.builtin import parts_of
from oracles.gauges.base import REPEATED
from reducer.claim.candidate import SPARE, Candidate
from reducer.claim.claim import KEPT_OF_THE_GAP, Claim, gap_of
from reducer.claim.runs import Part, Round, Run
from reducer.claim.scale import Scale

# What a step keeps over a noisy threshold, so that the result can be confirmed.
LEAST_MARGIN = 1.2
# At full size, this share of the cost that the oracle asks for must be the culprit's own.
OWN_SHARE = 0.25
# Less code that takes this many times as long to compile has found a slowdown of its own.
SLOWER = 2.0
# A knob counts as moving at least this share of the work. With less, its slope would be mostly noise.
LEAST_MOVED = 0.25


class Margin(NamedTuple):
    times: float
    shortfall: str = ""
    """What is wrong, if it is under 1."""


PASSES = Margin(math.inf)
Measure = Callable[[Claim, Candidate, Round], Margin]


class Check(NamedTuple):
    measure: Measure
    needs: Part


def checks_for(claim: Claim, candidate: Candidate) -> Iterator[Check]:
    gauge = claim.gauge
    both_sides = Part.SIDE_A if gauge.oracle.needs.two_sides else Part.SIDE_B
    the_reading = both_sides if gauge.reads_both else Part.SIDE_B
    yield Check(is_slow_enough, Part.SIDE_B)
    yield Check(meets_the_oracle, both_sides)
    yield Check(keeps_the_culprit, the_reading)
    yield Check(does_not_slide, both_sides)
    if claim.has_a_contrast and not (candidate.final and candidate.final.is_only_sized):
        yield Check(keeps_the_gap, Part.STUDY if claim.sought else Part.SIDE_A)
    if claim.needs_hot_spots:
        yield Check(keeps_the_hot_spots, the_reading)
    if candidate.scale and candidate.program.knob:
        yield Check(follows_the_knob, Part.LOWER)
        if gauge.absolute and gauge.measures_compiling and candidate.has_the_same_size:
            yield Check(is_no_slower, Part.SIDE_B)


def is_slow_enough(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    """The culprit's cost can be measured, and would meet the oracle once the knob is turned up as far as it may."""
    least = floor(claim, candidate, candidate.scale, round.run)
    if not least or has_the_same_modules(candidate, round.run):
        return PASSES
    return Margin(round.run.reading.cost / least, "it is too fast")


def meets_the_oracle(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    """Each part of it, but for a threshold on the cost while the knob has that turned down."""
    gauge, margins = claim.gauge, [PASSES]
    for part in parts_of(gauge.oracle):
        if not (part is gauge.lead and gauge.absolute and candidate.scale):
            verdict = part.judge(round.run.sides)
            # A program that barely meets the oracle cannot be asked for more than it has.
            asked = 1.0 if candidate.final else max(1.0, min(LEAST_MARGIN, part.judge(gauge.original).margin ** 0.5))
            times = verdict.margin / asked if verdict.noisy else math.inf if verdict.holds else 0.0
            margins.append(Margin(times, f"`{part}` does not hold"))
    return min(margins)


def keeps_the_culprit(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    """The cost is still that of the same kind of computation, on the same kind of device."""
    gauge, now = claim.gauge, round.run.reading.culprit
    if gauge.original.b.platform and round.run.sides.b.platform not in ("", gauge.original.b.platform):
        return Margin(0.0, "it runs on another kind of device")
    if candidate.culprit_lines and not (now.stack and now.stack[-1][1] in candidate.culprit_lines):
        return Margin(0.0, "it comes from another line")
    if gauge.lead and gauge.has_one_culprit:
        if _is_jaxs_own(now) and not _is_jaxs_own(gauge.cause.culprit):
            return Margin(0.0, "the cost is that of one of jax's own operations")
        if (now.compiles >= REPEATED) != (gauge.cause.culprit.compiles >= REPEATED):
            return Margin(0.0, "only one of it and the program compiles again and again")
    return PASSES


def _is_jaxs_own(computation: Computation) -> bool:
    """Such as those that make the inputs, which may stand on the culprit's very line."""
    return computation.eager and "while" not in computation.inlined


def does_not_slide(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    """A fault or a plugin has no gap, and says itself what would be another bug."""
    gauge, run = claim.gauge, round.run
    why = gauge.oracle.slide(gauge.original, run.sides)
    why = why or gauge.drift(candidate.before.seen.marks, run.reading.marks, candidate.is_one_edit)
    return Margin(0.0, why) if why else PASSES


def keeps_the_gap(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    """What showed that the program's cost is abnormal must show the same of the candidate's.

    Once honest work is gone and the gap has widened, it may not close again. The repro is given the same leeway
    against its steps as they have against the program, since a gap is not quite the same at every size.
    """
    least = claim.least_gap(1.0) ** KEPT_OF_THE_GAP if candidate.final else claim.least_gap(candidate.before.seen.gap)
    if candidate.is_turned_down:
        least *= SPARE  # or the search would go on at a size at which noise refuses every edit
    found = gap(claim, candidate, round)
    if not found:
        return Margin(0.0, "it no longer has the program's anomaly")
    return Margin(found / least, f"it costs only {found:.1f} times what it should, and not {least:.1f}")


def gap(claim: Claim, candidate: Candidate, round: Round) -> float:
    """How many times as much the culprit costs as it should. 0 if it shows no such contrast."""
    if not claim.sought:
        return claim.gap_between(round.run.sides, candidate.at_place)
    if not (round.studied and (found := claim.anomaly_in(round.studied.trial.studies))):
        return 0.0
    culprit, function = round.studied.reading.culprit, found[1].function
    return gap_of(*found) if function in ("", culprit.name) or not culprit.compiles else 0.0


def keeps_the_hot_spots(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    """Where no contrast tells one cost from another, whatever had most of the program's must keep a fair share."""
    kept = round.run.reading.keeps(claim.gauge.cause)
    lost = (Margin(times, f"it lost what the program has: {name}") for name, times in kept.items() if times < 1)
    return min(lost, key=lambda margin: margin.times, default=PASSES)


def follows_the_knob(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    """Turning the knob down makes it fast, so that overhead cannot stand in for the cost."""
    run, lower, scale = round.run, round.lower, candidate.scale
    assert lower and scale
    if has_the_same_modules(candidate, run, lower):
        return PASSES
    highest = claim.gauge.highest_size({scale.lower: lower.reading, scale.value: run.reading}, claim.spare_bytes)
    scale = replace(scale, ceiling=min(scale.ceiling, highest))
    scale = scale.within_reach(scale.work(lower.reading, scale.lower), scale.work(run.reading, scale.value))
    moved = _share_moved(scale, run, lower)
    # A difference is far noisier than its terms, so the margin is that of all the cost, over the least that would do.
    least = lower.reading.cost + floor(claim, candidate, scale, run) * moved
    return Margin(run.reading.cost / least if moved and least else 0.0, "its cost does not follow the size")


def is_no_slower(claim: Claim, candidate: Candidate, round: Round) -> Margin:
    cost, most = round.run.reading.cost, SLOWER * candidate.before.seen.cost
    return Margin(most / cost, "it costs more than before") if cost > most else PASSES


def floor(claim: Claim, candidate: Candidate, scale: Scale | None, run: Run) -> float:
    gauge, least = claim.gauge, max(candidate.least_cost, claim.least_cost)
    if scale:
        return max(least, scale.floor(run.reading))
    return max(least, OWN_SHARE * min(gauge.cause.cost, gauge.cost_for(1.0))) if gauge.absolute else least


def has_the_same_modules(candidate: Candidate, *runs: Run) -> bool:
    """As the step before. It then has the same cost, whatever the noise says."""
    known = candidate.before.seen.modules[: len(runs)]
    may_count = candidate.has_the_same_size and not (candidate.least_cost or candidate.proof.is_afresh)
    return may_count and all(known) and tuple(run.reading.module for run in runs) == known


def cost_of(candidate: Candidate, round: Round) -> float:
    """The culprit's. At two sizes it is only the part that follows the knob, by the slope between them."""
    cost, lower, scale = round.run.reading.cost, round.lower, candidate.scale
    if not (lower and scale):
        return cost
    moved = _share_moved(scale, round.run, lower)
    return min(cost, max(0.0, cost - lower.reading.cost) / moved) if moved else 0.0


def _share_moved(scale: Scale, run: Run, lower: Run) -> float:
    """Of the work, between the two sizes."""
    share = 1 - scale.work(lower.reading, scale.lower) / scale.work(run.reading, scale.value)
    return max(share, LEAST_MOVED) if share > 0 else 0.0
