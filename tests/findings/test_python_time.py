"""What the time in Python is put down to, from samples that are taken at a known place."""

import sys

import jax
import jax.numpy as jnp
import pytest

from reducer.probe.costs import python_time
from reducer.probe.costs.experiments import Lab
from reducer.probe.costs.messages import Mechanism
from reducer.probe.costs.sites import frames_from
from reducer.probe.ownership import is_users
from reducer.probe.recorder import Recorder


@jax.tree_util.register_pytree_node_class
class Prior:
    def __init__(self, x):
        self.x, self.modes = x, jnp.add(x, x)

    def tree_flatten(self):
        return (self.x,), None

    @classmethod
    def tree_unflatten(cls, _, leaves):
        return cls(*leaves)  # here


STRUCTURE = jax.tree_util.tree_structure(Prior(1.0))


def rebuilt(x):
    return STRUCTURE.unflatten([x])


def summed(x):
    return sum(x)  # here


def indexed(x):
    return [x[i] for i in range(5)]  # here


def awaited(x):
    return jax.block_until_ready(x)


@pytest.mark.parametrize(
    "program, mechanisms",
    [
        (rebuilt, [Mechanism.COSTLY_UNFLATTEN]),
        (summed, [Mechanism.EAGER_DISPATCH]),
        (indexed, [Mechanism.ELEMENT_BY_ELEMENT]),
        (awaited, []),
    ],
)
def test_time_in_python_is_told_by_the_frames_around_it(program, mechanisms):
    samples, x = python_time.Samples(Recorder(is_users)), jnp.ones(5)
    program(x)  # compiles
    sys.setprofile(
        lambda frame, event, _: samples.note(list(frames_from(frame)), 1.0, False) if event == "call" else None
    )
    try:
        program(x)
    finally:
        sys.setprofile(None)
    found = list(python_time.anomalies(samples, {}, Lab(0.0, tries_twins=False, may_call_the_program=False)))
    assert [anomaly.mechanism for anomaly in found] == mechanisms
    assert all(anomaly.place.text.endswith("# here") for anomaly in found)
