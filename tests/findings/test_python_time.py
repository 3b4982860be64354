"""What the time in Python is put down to, from samples that are taken at a known place."""

import math
import os
import sys
import sysconfig
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest

from reducer.probe.costs import python_time
from reducer.probe.costs.experiments import Lab
from reducer.probe.costs.messages import Mechanism
from reducer.probe.costs.sites import frames_from
from reducer.probe.ownership import is_users
from reducer.probe.recorder import Recorder
from reducer.probe.sampler import Sampler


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


def test_a_sample_counts_as_python_though_a_run_begins_while_it_is_noted():
    recorder = Recorder(is_users)
    samples = SimpleNamespace(note=lambda *_: setattr(recorder, "busy", 1))
    recorder.investigation, sampler = SimpleNamespace(samples=samples), Sampler(recorder)
    sampler._sample(sys._getframe())
    assert [line["stack"][-1][0] for line in sampler.report(1.0)] == [__file__]


@pytest.mark.parametrize(
    "body, mechanism", [("jitted(x)", Mechanism.LIBRARY_OVERHEAD), ("x + x", Mechanism.EAGER_DISPATCH)]
)
def test_a_librarys_python_around_a_jitted_call_is_told_from_its_operations_outside_jit(body, mechanism, monkeypatch):
    library, samples, x = {"jitted": jax.jit(abs)}, python_time.Samples(Recorder(is_users)), jnp.ones(5)
    file = os.path.join(sysconfig.get_path("purelib"), "wrapping", "core.py")
    exec(compile(f"def walk(): pass\ndef call(x):\n    walk(), walk()\n    return {body}", file, "exec"), library)
    library["call"](x), library["call"](x)  # compiles, and takes the fast path
    monkeypatch.setattr(samples.calls, "seen", {library["call"].__code__: None})
    monkeypatch.setattr(samples.calls, "jit_of", lambda *_: lambda: 0.1)
    sys.setprofile(
        lambda frame, event, _: samples.note(list(frames_from(frame)), 1.0, False) if event == "call" else None
    )
    try:
        library["call"](x)
    finally:
        sys.setprofile(None)
    (found,) = python_time.anomalies(samples, {}, Lab(math.inf, tries_twins=True, may_call_the_program=True))
    assert (found.mechanism, found.subject) == (
        mechanism,
        "wrapping" if mechanism is Mechanism.LIBRARY_OVERHEAD else "",
    )
