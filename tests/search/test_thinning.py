"""A lifted loop whose operations each take a made-up time."""

import re
from dataclasses import replace

import jax.numpy as jnp
import pytest
from helpers import compiled, door_for, measurement
from lifting import graph_of

from reducer.graph.write import written
from reducer.progress import Progress
from reducer.search.bar import Bar
from reducer.search.calibration import with_room_to_grow
from reducer.search.lifting import Lifter
from reducer.search.pool import Threads
from reducer.search.trail import State, Trail
from reducer.trials.trial import Trial

NAMES = "sin cos tan tanh sinh cosh exp log log1p expm1 sqrt arcsin arccos arctan arcsinh arccosh arctanh".split()
ROUNDS = 5000


def chain(x):
    for name in NAMES:
        for axis in (0, 1):
            x = jnp.cumsum(getattr(jnp, name)(x), axis)
    return x


def reduced(seconds_of):
    def cost(source):
        rounds = re.search(r"range\((\d+)\)", source) or re.search(r"n = (\d+)", source)
        return int(rounds[1]) * sum(map(seconds_of, re.findall(r"(?:jnp|lax)\.(\w+)\(", source)))

    def measured(source):
        return measurement(compiled(run_time=cost(source), runs=ROUNDS))

    graph = replace(graph_of(chain, jnp.ones((30, 40))), calls=ROUNDS)
    original = measured(written(graph)[0].source)
    door = door_for(f"run_time>{original['run_time'] / 2}", original, lambda job: Trial(measured(job.source), 1))
    lifter = Lifter(trail := Trail(door, Threads(1), State(), lambda trail: None, Progress()), may_grow=True)
    assert trail.offer("lifted", lifter.graphs.program(graph), Bar(with_room_to_grow(door.gauge))).accepted
    lifter.scaler.find_knob()
    lifter.reduce()
    return trail


def test_a_cost_that_is_spread_over_many_operations_ends_as_more_rounds_of_a_few():
    trail = reduced(lambda name: 1e-4 * (name != "ones"))
    assert trail.program.source.count("jnp.") < len(NAMES) and trail.step.bar.scale.limit > 4 * ROUNDS


@pytest.mark.parametrize("dear", ["tan", "arctan"])
def test_an_operation_with_most_of_the_cost_stays(dear):
    assert f".{dear}(" in reduced(lambda name: 1e-2 if name == dear else 1e-4 * (name != "ones")).program.source
