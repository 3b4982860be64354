import itertools
import math
from dataclasses import replace

import pytest
from helpers import bench_for, candidate, compiled, measurement

from oracles import Sides
from reducer.claim.candidate import Final, Seen
from reducer.claim.noise import AUDIT, CONFIRMATION, STEP, Noise
from reducer.claim.scale import Scale
from reducer.trials.trial import Trial


def judged(costs, proof=STEP):
    """Against a floor of 10."""
    costs = itertools.chain(costs, itertools.repeat(costs[-1]))
    original = measurement(compiled(xla=1))
    bench = bench_for("xla_time>0.1", original, lambda job: Trial(measurement(compiled(next(costs))), 1))
    return bench.ruling_on(candidate(least_cost=10, proof=proof))


@pytest.mark.parametrize("cost, runs", [(50, 1), (2, 1), (10.1, 3)])
def test_a_clear_case_costs_one_trial_and_a_close_one_more(cost, runs):
    assert len(judged([cost]).rounds) == runs


@pytest.mark.parametrize("proof", [STEP, AUDIT, CONFIRMATION])
def test_higher_costs_never_fail_where_lower_ones_pass(proof):
    series = list(itertools.product([7, 9, 12, 20], repeat=3))
    passing = [costs for costs in series if judged(costs, proof).accepted]
    assert 0 < len(passing) < len(series)
    for low, high in itertools.product(passing, series):
        assert high in passing or any(ours > theirs for ours, theirs in zip(low, high, strict=True))


def test_an_audit_gives_the_timing_that_won_the_vote():
    outcome = judged([6, 14, 15], AUDIT)
    assert outcome.accepted and outcome.cost == 14


def test_one_spike_confirms_nothing():
    assert not judged([22, 9], CONFIRMATION).accepted


def test_noise_is_learned_from_repeats():
    steady, erratic = Noise.guessed(0.15), Noise.guessed(0.15)
    for _ in range(20):
        steady, erratic = steady.after([0.0, 0.02]), erratic.after([0.0, 0.8]).after([0.0, math.inf])
    assert steady.level < 0.07 and 0.5 < erratic.level < 0.6


def test_an_edit_that_leaves_the_module_as_it_was_is_not_at_the_mercy_of_noise():
    def outcome(fingerprint):
        trial = Trial(measurement(compiled(xla=9, fingerprint=fingerprint)), 1)
        bench = bench_for("xla_time>0.1", measurement(compiled(xla=50)), lambda job: trial)
        return bench.ruling_on(candidate(scale=Scale(1, 1, 1, limit=4, goal=50), seen=Seen(modules=("known",))))

    assert outcome("known").accepted and not outcome("other").accepted


def test_every_run_of_a_confirmation_has_both_sides():
    traced = iter([0.3, 0, 0, 0, 0, 0, 0])

    def run(job):
        share = next(traced) if job.side == "b" else 0
        return Trial(measurement(compiled(xla=(1 - share) * 9, trace=share * 9) if job.side == "b" else compiled(1)), 1)

    original = Sides(measurement(compiled(xla=4.5, trace=4.4)), measurement(compiled(1)))
    bench = bench_for("b.compile_time/a.compile_time>3", original, run)
    outcome = bench.ruling_on(candidate(proof=CONFIRMATION, final=Final("x\n")))
    assert outcome.accepted and len(outcome.rounds) > 1 and all(each.run.sides.a for each in outcome.rounds)


@pytest.mark.parametrize("spread_alone, runs", [(0.05, 2), (0.5, 7)])
def test_a_confirmation_goes_by_the_noise_of_runs_that_were_alone(spread_alone, runs):
    bench = bench_for("xla_time>10", measurement(compiled(20)), lambda job: Trial(measurement(compiled(13.3)), 1))
    for _ in range(20):
        bench.note("crowded", replace(judged([50]), repeats=(0.0, 0.5)))
        bench.note("alone", replace(judged([50], AUDIT), repeats=(0.0, spread_alone)))
    outcome = bench.ruling_on(candidate(proof=CONFIRMATION, final=Final("x\n")))
    assert outcome.accepted and len(outcome.rounds) == runs
