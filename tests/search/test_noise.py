import itertools
import math

import pytest
from helpers import compiled, door_for, measurement

from reducer.program.program import Program
from reducer.search.bar import Bar
from reducer.search.door import AUDIT, CONFIRMATION, STEP
from reducer.search.noise import Noise
from reducer.trials.trial import Trial


def judged(costs, proof=STEP):
    """Against a floor of 10."""
    costs = itertools.chain(costs, itertools.repeat(costs[-1]))
    door = door_for(
        "xla_time>0.1", measurement(compiled(xla=1)), lambda job: Trial(measurement(compiled(next(costs))), 1)
    )
    return door.test(Program("x\n"), Bar(least=10), proof)


@pytest.mark.parametrize("cost, runs", [(50, 1), (2, 1), (10.1, 3)])
def test_a_clear_case_costs_one_trial_and_a_close_one_more(cost, runs):
    assert len(judged([cost]).runs) == runs


@pytest.mark.parametrize("proof", [STEP, AUDIT, CONFIRMATION])
def test_higher_costs_never_fail_where_lower_ones_pass(proof):
    series = list(itertools.product([7, 9, 12, 20], repeat=3))
    passing = [costs for costs in series if judged(costs, proof).accepted]
    assert 0 < len(passing) < len(series)
    for low, high in itertools.product(passing, series):
        assert high in passing or any(ours > theirs for ours, theirs in zip(low, high, strict=True))


def test_an_audit_gives_the_timing_that_won_the_vote():
    outcome = judged([9, 14, 15], AUDIT)
    assert outcome.accepted and outcome.cost == 14


def test_one_spike_confirms_nothing():
    assert not judged([22, 9], CONFIRMATION).accepted


def test_noise_is_learned_from_repeats():
    steady, erratic = Noise(0.15), Noise(0.15)
    for _ in range(20):
        steady.learn([0.0, 0.02])
        erratic.learn([0.0, 0.8])
        erratic.learn([0.0, math.inf])
    assert steady.level < 0.07 and 0.5 < erratic.level < 0.6
