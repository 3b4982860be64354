"""Each candidate here meets the oracle the cheap way, and is refused. The honest one beside it is not."""

from dataclasses import replace

import pytest
from helpers import compiled, measurement

from oracles import Call, Computation, Sides
from oracles.parse import parse
from reducer.program.program import Program
from reducer.search.referee import Bar, Referee
from reducer.search.sliding import judge_at_scale
from reducer.trials.trial import Trial


def refusal(text, original, honest, cheap):
    oracle = parse(text)
    assert oracle.judge(honest).holds and oracle.slide(original, honest) is None
    assert oracle.judge(cheap).holds
    return oracle.slide(original, cheap)


@pytest.mark.parametrize(
    "cheap, reason",
    [
        (compiled(xla=90, constant_bytes=10**8), "new large constant"),
        (compiled(xla=1, trace=60), "no longer xla_time"),
        (compiled(xla=60, compiles=500), "recompiling"),
    ],
)
def test_compile_time_keeps_its_cause(cheap, reason):
    original, honest = Sides(measurement(compiled(xla=50))), Sides(measurement(compiled(xla=40)))
    assert reason in refusal("compile_time>30", original, honest, Sides(measurement(cheap)))


def test_folding_a_constant_may_not_become_embedding_it():
    folded, embedded = (
        Sides(measurement(compiled(xla=9, constant_bytes=10**8, folds_constants=f))) for f in (True, False)
    )
    assert "embedding" in refusal("compile_time>3", folded, folded, embedded)


def test_another_slow_computation_does_not_stand_in_for_the_culprit():
    culprit, other = compiled(xla=50), replace(compiled(xla=40), name="train")
    original = Sides(measurement(culprit, other))
    assert parse("compile_time>30").cost(Sides(measurement(other)), original) == 0
    assert parse("compile_time>30").cost(Sides(measurement(replace(culprit, name="renamed"))), original) == 50


def test_compile_time_keeps_a_fifth_of_its_cost_however_low_the_threshold():
    referee = Referee(None, parse("compile_time>2"), Sides(measurement(compiled(xla=50))))
    bar = referee.full_size_bar(None, 60)
    margins = [referee.margin(Sides(measurement(compiled(xla=cost))), bar) for cost in (9, 11)]
    assert margins[0] < 1 < margins[1]


def sides(b, a):
    return Sides(measurement(compiled(run_time=b)), measurement(compiled(run_time=a)))


def test_sides_may_not_sink_into_the_noise():
    assert "noise" in refusal("b.run_time/a.run_time>3", sides(5, 0.5), sides(0.1, 0.01), sides(1e-4, 1e-5))


def test_side_a_may_not_crash():
    def run(job):
        return Trial(sides(5, 0).b, 1) if job.side == "b" else Trial(sides(0, 0).b, 1, error="AttributeError")

    outcome = Referee(run, parse("b.run_time/a.run_time>3"), sides(5, 0.5)).test(Program("x\n"), Bar())
    assert not outcome.passes and "side A" in outcome.problem


FAST = Call(0.01, 0, inputs=[[3, 1, 2, 3]], outputs=[[2, 5, 6]], operations={"convolution": 4}, input_bytes=12)


def calls(**changed):
    return Sides(measurement(calls={"f": replace(FAST, time=0.1), "g": replace(FAST, **changed)}))


@pytest.mark.parametrize(
    "gutted, reason",
    [
        ({"outputs": [[2, 1, 2]]}, "agreed"),
        ({"inputs": [[1, 1]]}, "same inputs"),
        ({"operations": {}}, "only one of the two"),
        ({"input_bytes": 0}, "ignores its inputs"),
    ],
)
def test_the_fast_variant_may_not_be_gutted(gutted, reason):
    assert reason in refusal("time(f)/time(g)>4", calls(), calls(), calls(time=0.001, **gutted))


def test_compiles_must_be_of_one_function_for_the_same_reason():
    original = Sides(measurement(compiled(compiles=15, recompiled_for="new static values")))
    many = Sides(measurement(*(compiled(eager=True) for _ in range(90))))
    rewrapped = Sides(measurement(compiled(compiles=15, recompiled_for="a new function")))
    assert "no function" in refusal("compiles>10", original, original, many)
    assert "a new function" in refusal("compiles>10", original, original, rewrapped)


@pytest.mark.parametrize("huge", [{"output_bytes": 2 * 10**9}, {"input_bytes": 10**9, "temp_bytes": 10**9}])
def test_memory_may_not_become_one_huge_array(huge):
    original = Sides(measurement(Computation("f", temp_bytes=2 * 10**9, input_bytes=10**6)))
    assert "the memory is" in refusal(
        "peak_memory>900MB", original, original, Sides(measurement(Computation("f", **huge)))
    )


@pytest.mark.parametrize("cost, problem", [(45, None), (20, "much of the cost went with its last reduce")])
def test_an_operation_may_go_only_if_the_cost_stays(cost, problem):
    def run(job):
        with_it = job.source == "before"
        return Trial(measurement(compiled(xla=50 if with_it else cost, operations={"reduce": 1} if with_it else {})), 1)

    referee = Referee(run, parse("compile_time>5"), Sides(measurement(compiled(xla=50))))
    incumbent = referee.test(Program("before"), Bar())
    assert judge_at_scale(referee, Program("after"), Bar(), incumbent, None).problem == problem


def test_an_unrolled_branch_may_not_become_any_long_loop_by_small_steps():
    def run(job):
        return Trial(measurement(compiled(xla=14, operations={"case": 500} if job.source == "before" else {})), 1)

    referee = Referee(run, parse("compile_time>5"), Sides(measurement(compiled(xla=50, operations={"case": 500}))))
    incumbent = referee.test(Program("before"), Bar())
    assert "last case" in judge_at_scale(referee, Program("after"), Bar(), incumbent, None).problem
