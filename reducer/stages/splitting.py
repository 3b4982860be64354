"""A timed pair that was made of two forms of a program is split again: into the repro, and `fast.py`."""

import re
from dataclasses import replace
from typing import NamedTuple

from oracles import Sides
from oracles.gauges.calls import agree
from reducer.claim.candidate import Candidate, Final, Seen, Step
from reducer.claim.claim import Claim
from reducer.claim.judge import Answer, Ruling
from reducer.claim.noise import CONFIRMATION
from reducer.claim.runs import Round, Run
from reducer.editing import presenting
from reducer.explain.explanation import Explanation, with_modules
from reducer.program import knob
from reducer.program.apply import apply
from reducer.program.edit import Edit, delete
from reducer.program.program import Program
from reducer.search.bench import Bench
from reducer.search.trail import EXTRA_SECONDS, SLOWER_TRIAL
from reducer.stages.closing import Fast, Repro
from reducer.stages.confirming import Confirmed
from reducer.trials.trial import Job

AS_ON_SIDE_A = "compute it as side A does"
# A whole file also makes its inputs, which narrows its ratio. So it may take a size of so many times the pair's.
ENLARGED = (1, 2, 4)


class TwoFiles(NamedTuple):
    bench: Bench
    """That confirmed them."""
    repro: Repro
    explanation: Explanation


def split(bench: Bench, pair: Repro) -> TwoFiles | None:
    """`bench` has the program's claim, under a ratio of the sides. None if the two files do not meet that."""
    whole = pair.confirmed.program
    seconds = SLOWER_TRIAL * (max(run.trial.seconds for run in pair.confirmed.runs) + EXTRA_SECONDS)
    for times in ENLARGED if whole.knob and bench.claim.may_grow else ENLARGED[:1]:
        program = knob.turned(whole, times * pair.confirmed.value) if whole.knob else whole
        slow, fast = (_only(program, name) for name in program.timed)
        if not (slow and fast):
            return None
        runs = [_observed(bench, form, times * seconds) for form in (slow, fast)]
        if any(run.problem for run in runs):
            return None
        # The pair's claim has kept the bug. What is left to show is the oracle, of the very bytes of both files.
        own = bench.with_claim(Claim.of(bench.gauge.oracle, Sides(runs[0].sides.b, runs[1].sides.b), None))
        text, text_a = (_presented(own, run) for run in runs)
        candidate = Candidate(slow, _step(slow, times * seconds), None, CONFIRMATION, final=Final(text, text_a=text_a))
        ruling = own.test(f"as two files at {knob.value_of(program)}", candidate)
        if ruling.accepted:
            modules = with_modules(Explanation(), runs[0].sides.b, runs[1].sides.b)
            return TwoFiles(own, _as_two_files(pair, program, fast, ruling), modules)
        if ruling.answer is not Answer.TOO_FAST:
            return None
    return None


def _only(pair: Program, kept: str) -> Program | None:
    """Without the other's call, and all that only that needs. Both forms get one name, so that their diff is short."""
    (other,) = set(pair.timed) - {kept}
    variable = pair.tree.module.scope.variables.get(other)
    calls = {use.statement for use in variable.uses if use.scope.parent is None} if variable else set()
    form = apply(replace(pair, timed=()), [Edit.of("split", 1.0, *map(delete, calls))])
    if form is None or other in form.tree.names or kept not in form.tree.names:
        return None
    return form.with_source(re.sub(rf"(?<![\w.]){kept}\b", "f" if "f" not in form.tree.names else kept, form.source))


def _step(program: Program, seconds: float) -> Step:
    return Step(program, seen=Seen(seconds=seconds, finishes=True))


def _observed(bench: Bench, form: Program, seconds: float) -> Run:
    return bench.run_b(form, Job(form.source, observe=True, hlo=True, time_limit=seconds))


def _presented(bench: Bench, run: Run) -> str:
    evidence = bench.evidence(Candidate(run.program, Step(run.program), None), Round(run))
    return presenting.present(run.program, oracle=bench.gauge.oracle, evidence=evidence, sides=bench.gauge.original)


def _as_two_files(pair: Repro, program: Program, fast: Program, ruling: Ruling) -> Repro:
    final, runs = ruling.candidate.final, tuple(round.run for round in ruling.rounds if round.run.sides.a)
    assert final
    on_a = tuple(Run(fast, run.trial, Sides(run.sides.a)) for run in runs if run.sides.a)
    ours, theirs = (call.outputs for call in pair.confirmed.runs[0].sides.b.calls.values())
    return replace(
        pair,
        confirmed=Confirmed(final.text, replace(program, timed=()), runs, text_a=final.text_a),
        fast=Fast(final.text_a, AS_ON_SIDE_A, on_a, changes_results=not agree(ours, theirs)),
    )
