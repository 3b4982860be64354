"""The one function that accepts candidates: those of cuts, edits, lifting, scaling, polish and confirmation alike."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from reducer.claim import checks
from reducer.claim.candidate import Candidate
from reducer.claim.checks import Check, Margin, Measure
from reducer.claim.claim import Claim
from reducer.claim.noise import STEP, Decision, Noise, log_of, prove
from reducer.claim.runs import Part, Round, Run
from reducer.program.program import Program


class Answer(Enum):
    ACCEPTED = "accepted"
    TOO_FAST = "too fast"
    ANOTHER_BUG = "another bug"
    BROKE = "broke"
    LATE = "late"


class Need(NamedTuple):
    """One more trial: this part of the round with this number."""

    round: int
    part: Part


@dataclass(frozen=True)
class Ruling:
    answer: Answer
    candidate: Candidate
    rounds: tuple[Round, ...]
    reason: str = ""
    """Why it was not accepted."""
    failed: tuple[Measure, ...] = ()
    """The checks that it did not pass."""
    margin: float = 0.0
    """In its closest check."""
    repeats: tuple[float, ...] = ()
    """The logarithms of one check's margins in each round, which tell of the noise."""

    @property
    def accepted(self) -> bool:
        return self.answer is Answer.ACCEPTED

    @property
    def has_figures(self) -> bool:
        return self.answer not in (Answer.BROKE, Answer.LATE)

    @property
    def program(self) -> Program:
        return self.candidate.program

    @property
    def middle(self) -> Round:
        """By its cost, among the rounds with the most trials."""
        most = max(sum(map(round.has, Part)) for round in self.rounds)
        full = [round for round in self.rounds if sum(map(round.has, Part)) == most]
        return sorted(full, key=lambda round: round.run.reading.cost)[(len(full) - 1) // 2]

    @property
    def run(self) -> Run:
        return self.middle.run

    @property
    def cost(self) -> float:
        return checks.cost_of(self.candidate, self.middle)


class _Standing(NamedTuple):
    """How one check has gone so far."""

    check: Check
    margins: list[Margin]
    logs: list[float]
    decision: Decision


def judge(claim: Claim, candidate: Candidate, rounds: Sequence[Round], noise: Noise) -> Ruling | Need:
    """Refuses as soon as one check fails, and accepts once all have passed, each by the candidate's proof."""
    for round in rounds:
        if run := round.failed:
            return Ruling(Answer.LATE if run.is_late else Answer.BROKE, candidate, tuple(rounds), run.problem or "")
    standings = [_standing(check, claim, candidate, rounds, noise) for check in checks.checks_for(claim, candidate)]
    failed = [each for each in standings if each.decision is Decision.NO]
    in_doubt = [each for each in standings if each.decision is Decision.AGAIN]
    if in_doubt and not failed:
        return min(_next_trial(each.check, rounds) for each in in_doubt)
    closest = min(statistics.median_low(each.margins) for each in failed[:1] or standings if each.margins)
    repeats = tuple(min((each.logs for each in standings if len(each.logs) == len(rounds)), key=sum, default=()))
    if not failed:
        return Ruling(Answer.ACCEPTED, candidate, tuple(rounds), margin=closest.times, repeats=repeats)
    reason = min(failed[0].margins).shortfall + (
        f", with {candidate.spare:.1f}x to spare" if closest.times >= 1 else ""
    )
    measures = tuple(each.check.measure for each in failed)
    answer = Answer.TOO_FAST if measures[0] in (checks.is_slow_enough, checks.meets_the_oracle) else Answer.ANOTHER_BUG
    return Ruling(answer, candidate, tuple(rounds), reason, measures, closest.times, repeats)


def _standing(check: Check, claim: Claim, candidate: Candidate, rounds: Sequence[Round], noise: Noise) -> _Standing:
    margins = [check.measure(claim, candidate, round) for round in rounds if round.has(check.needs)]
    logs = [log_of(margin.times / (candidate.spare if noise.level else 1.0)) for margin in margins]
    proof = candidate.proof
    if candidate.final and check.measure is checks.meets_the_oracle:
        noise = noise.after(logs)  # these runs had the machine to themselves, as a reader's will
    elif candidate.final and proof.least_runs > 1:
        proof = STEP  # only the oracle is worth many runs at full size
    return _Standing(check, margins, logs, prove(logs, noise.level, proof) if logs else Decision.AGAIN)


def _next_trial(check: Check, rounds: Sequence[Round]) -> Need:
    lacking = (number for number, round in enumerate(rounds) if not round.has(check.needs))
    number = next(lacking, None)
    return Need(len(rounds), Part.SIDE_B) if number is None else Need(number, check.needs)
