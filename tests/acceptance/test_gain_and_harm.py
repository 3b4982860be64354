"""A patch must help by itself, and make nothing else slower."""

import pytest
from helpers import measurement

from oracles import Call, Computation, Sides
from oracles.parse import parse
from reducer.acceptance.gain import no_gain
from reducer.acceptance.harm import Run, harm


@pytest.mark.parametrize(
    "before, after, problem",
    [
        ([9.0], [1.0], ""),
        ([4.0, 4.2], [2.0, 2.1], ""),
        ([3.1], [2.9], "it does not clearly help"),
        ([4.0, 2.9], [2.8, 2.8], "its gain is within the noise"),
    ],
)
def test_a_gain_in_time_must_stand_clear_of_the_noise(before, after, problem):
    old, new = ([Sides(measurement(run_time=seconds)) for seconds in runs] for runs in (before, after))
    assert no_gain(parse("run_time>3"), old.__getitem__, new.__getitem__) == problem


def calls(slow, fast):
    return {"slow": Call(slow, 0.0), "fast": Call(fast, 0.0)}


def test_a_ratio_that_falls_by_its_fast_side_is_no_gain():
    old, new = (Sides(measurement(calls=calls(1.0, fast))) for fast in (0.01, 1.0))
    assert "fast one slower" in no_gain(parse("time(slow)/time(fast)>9"), lambda _: old, lambda _: new)


def run(whole=10.0, compiling=8.0, step=0.001, fast=0.001):
    watched = measurement(Computation("step", run_time=step, runs=1), calls=calls(1.0, fast))
    return Run(measurement(wall_time=whole, compile_time=compiling), watched)


@pytest.mark.parametrize(
    "after, slower",
    [
        ([run(whole=20.0, compiling=18.0)] * 3, "the whole program's time"),
        ([run(whole=7.0, compiling=1.0)] * 3, "the time outside compiling"),
        ([run(step=0.1)] * 3, "the time of `step`, in a run 10 times as long,"),
        ([run(fast=0.002)] * 3, "the time of `fast`"),
        ([run(whole=20.0), run(whole=3.0, compiling=1.0)], ""),
    ],
)
def test_what_stays_slower_when_it_is_measured_again_is_harm(after, slower):
    assert harm(lambda _: run(), after.__getitem__).partition(" goes from")[0] == slower


@pytest.mark.parametrize("rest, problem", [(40, ""), (47, "it does not clearly help")])
@pytest.mark.parametrize("metric", ["run_time", "compiles"])
def test_a_clear_gain_of_the_findings_function_counts_beside_honest_work_unless_it_only_moved(metric, rest, problem):
    old, new = (
        Sides(measurement(Computation("step", **{metric: step}), Computation("rest", **{metric: other})))
        for step, other in ((10, 40), (2, rest))
    )
    assert no_gain(parse(f"{metric}>30"), lambda _: old, lambda _: new, "step") == problem
