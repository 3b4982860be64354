"""Each candidate here meets the oracle the cheap way, and is refused. The honest one beside it is not."""

import math
from dataclasses import replace

import pytest
from helpers import bench_for, candidate, compiled, measurement

from oracles import Call, Computation, Sides
from oracles.parse import parse
from reducer.claim.candidate import Final, Seen
from reducer.claim.judge import Answer
from reducer.claim.noise import CONFIRMATION
from reducer.claim.scale import Scale
from reducer.program.place import PROGRAM_FILE, Place
from reducer.program.program import Program
from reducer.search.jobs import job_for
from reducer.stages.calibration import has_a_firm_knob, with_room_to_grow
from reducer.trials.trial import Trial


def judged(oracle, original, measured, **options):
    sides = measured if isinstance(measured, Sides) else Sides(measured)
    bench = bench_for(oracle, original, lambda job: Trial(getattr(sides, job.side), 1))
    return bench.ruling_on(candidate(Program("x\n", timed=parse(oracle).needs.calls), **options))


def refusal(oracle, original, honest, cheap):
    assert parse(oracle).judge(cheap if isinstance(cheap, Sides) else Sides(cheap)).holds
    for options in ({}, {"proof": CONFIRMATION, "final": Final("x\n")}):
        assert judged(oracle, original, honest, **options).accepted
        assert not (outcome := judged(oracle, original, cheap, **options)).accepted
    return outcome.reason


UNROLLED = compiled(xla=50, inlined={"add": 9000, "case": 500}, control_flow={"case": 500}, pass_times={"cse": 30})
UNROLLED = replace(UNROLLED, derivatives=0.7)


@pytest.mark.parametrize(
    "change, reason",
    [
        ({"constant_bytes": 10**10}, "many operations"),
        ({"xla_time": 1, "trace_time": 49}, "XLA"),
        ({"compiles": 500, "recompiled_for": "new shapes"}, "again and again"),
        ({"inlined": {"add": 9000}, "control_flow": {}}, "unrolled branches"),
        ({"control_flow": {"case": 0}}, "unrolled branches"),
        ({"derivatives": 0.0}, "differentiation"),
        ({"pass_times": {"algsimp": 40}}, "`cse`"),
    ],
)
def test_compile_time_keeps_its_hot_spot(change, reason):
    original = measurement(UNROLLED)
    assert reason in refusal("compile_time>30", original, original, measurement(replace(UNROLLED, **change)))


def test_branches_that_were_each_written_out_are_no_hot_spot_but_may_stand_for_unrolled_ones():
    written_out = measurement(replace(UNROLLED, control_flow_sites={"case": 400}))
    without = measurement(replace(UNROLLED, inlined={"add": 9000}, control_flow={}))
    assert judged("compile_time>30", written_out, without).accepted
    assert judged(
        "compile_time>30", measurement(replace(UNROLLED, control_flow_sites={"case": 2})), written_out
    ).accepted


@pytest.mark.parametrize("others, work", [(0, 400), (10, 800), (90, 1200)])
def test_a_repro_may_do_the_work_of_the_others_only_as_far_as_they_were_needed(others, work):
    rest = [compiled(xla=5) for _ in range(others // 5)]
    original = measurement(compiled(xla=10, inlined={"add": 100}), *rest)
    assert with_room_to_grow(bench_for("compile_time>20", original, None).claim, counted=True).limit == work


@pytest.mark.parametrize("name, lasting", [("f", "f"), ("g", ""), ("_body_fn", "_body_fn"), ("<lambda>", "")])
def test_a_trial_waits_for_the_culprit_by_name_unless_the_edit_may_have_changed_that(name, lasting):
    place = Place.of(replace(compiled(), name=name), [])
    assert place.lasting_name("f(g(sampler.run()))\n", "f(sampler.run())\n") == lasting


def test_the_lines_of_rivals_are_followed_through_an_edit():
    culprit, rival, beside = (replace(compiled(), stack=((PROGRAM_FILE, line),)) for line in (3, 2, 3))
    place = Place.of(culprit, [culprit, rival, beside])
    assert place.rival_lines("x = 1\nwarm_up()\nf(g())\n", "warm_up()\nf(g())\n") == (1,)


@pytest.mark.parametrize("oracle", ["compiles>10", "compile_time>3", "wall_time>3"])
def test_recompiles_may_not_become_those_of_jaxs_own_operations(oracle):
    original = measurement(compiled(xla=9, compiles=15, recompiled_for="new static values"))
    assert refusal(oracle, original, original, measurement(*(compiled(xla=0.1, eager=True) for _ in range(90))))
    assert "jax's own" in refusal(oracle, original, original, measurement(compiled(xla=9, compiles=15, eager=True)))


def test_another_slow_function_does_not_become_the_culprit_once_it_is_a_lambda():
    def at(line, computation, **changes):
        return replace(computation, stack=((PROGRAM_FILE, line),), **changes)

    before = "def train(x):\n    return x @ x\nf(1)\njax.jit(train)(2)\n"
    culprit, rival = at(3, compiled(xla=50)), at(4, compiled(xla=45), name="train")
    seen = Seen(Place.of(culprit, [culprit, rival]))

    def outcome(source, *computations):
        bench = bench_for(
            "compile_time>30", measurement(culprit, rival), lambda job: Trial(measurement(*computations), 1)
        )
        return bench.ruling_on(candidate(source, before=before, seen=seen))

    inlined, as_lambda = "f(1)\njax.jit(lambda x: x @ x)(2)\n", at(2, rival, name="<lambda>")
    assert not outcome(inlined, at(1, compiled(xla=0.1)), as_lambda).accepted
    renamed = before.replace("f(1)", "x = 1\njax.jit(lambda: 1)(x)")
    assert outcome(renamed, at(4, culprit, name="<lambda>"), at(5, rival)).accepted


@pytest.mark.parametrize(
    "cost_at, work, accepted",
    [(lambda n: n / 20, 100, True), (lambda n: n / 20, 1000, False), (lambda n: 0.5, 100, False)],
    ids=["a tenth of the work", "a tenth of the intensity", "only overhead"],
)
def test_growth_may_pay_for_less_work_but_not_for_a_weaker_cost(cost_at, work, accepted):
    def run(job):
        n = int(job.source.split()[2])
        return Trial(measurement(compiled(xla=cost_at(n), inlined={"add": work * n})), 1)

    bench = bench_for("compile_time>30", measurement(compiled(xla=50, inlined={"add": 100_000})), run)
    scale = Scale(value=9, lower=3, original=100, limit=400_000, goal=50, counted=True)
    assert bench.ruling_on(candidate(Program("n = 9\nf(n)\n", knob="n"), scale)).accepted == accepted


@pytest.mark.parametrize("oracle", ["run_time>1", "wall_time>1"])
@pytest.mark.parametrize("operation", ["fusion", "copy for a result"])
def test_run_time_stays_in_the_same_kind_of_operation(oracle, operation):
    original, cheap = (
        measurement(compiled(run_time=2, operation_times={name: 1})) for name in ("copy for scatter", operation)
    )
    assert "copy for scatter" in refusal(oracle, original, original, cheap)


def test_run_time_may_not_pick_up_a_compile_for_every_call():
    original = measurement(compiled(run_time=2))
    rewrapped = measurement(compiled(run_time=2, compiles=600, recompiled_for="a new function"))
    assert "again and again" in refusal("run_time>1", original, original, rewrapped)


@pytest.mark.parametrize("name", ["", "numpy.array", "jax.tanh"])
def test_time_in_python_stays_in_the_same_function(name):
    original, cheap = (
        replace(measurement(wall_time=5), python=[Computation(inside, python_time=5)]) for inside in ("jax.array", name)
    )
    assert refusal("wall_time>2", original, original, cheap)


def sides(b, a):
    return Sides(measurement(compiled(run_time=b)), measurement(compiled(run_time=a)))


def test_sides_may_not_sink_into_the_noise():
    assert "too fast" in refusal("b.run_time/a.run_time>3", sides(5, 0.5), sides(0.1, 0.01), sides(1e-4, 1e-5))


def test_side_a_may_not_crash():
    def run(job):
        return Trial(sides(5, 0).b, 1) if job.side == "b" else Trial(sides(0, 0).b, 1, error="AttributeError")

    outcome = bench_for("b.run_time/a.run_time>3", sides(5, 0.5), run).ruling_on(candidate())
    assert outcome.answer is Answer.BROKE and "side A" in outcome.reason


FAST = Call(0.01, 0, inputs=[[3, 1, 2, 3]], outputs=[[2, 5, 6]], operations={"convolution": 4}, input_bytes=12)


def calls(**changed):
    return measurement(calls={"f": replace(FAST, time=0.1), "g": replace(FAST, **changed)})


@pytest.mark.parametrize(
    "gutted, reason",
    [
        ({"outputs": [[2, 1, 2]]}, "agree"),
        ({"inputs": [[1, 1]]}, "input in common"),
        ({"operations": {}}, "both or neither"),
        ({"input_bytes": 0}, "uses its inputs"),
        ({"jitted": True}, "not jitted"),
    ],
)
def test_the_fast_variant_may_not_be_gutted(gutted, reason):
    assert reason in refusal("time(f)/time(g)>4", calls(), calls(), calls(time=0.001, **gutted))


@pytest.mark.parametrize("huge", [{"output_bytes": 2 * 10**9}, {"input_bytes": 4 * 10**9, "temp_bytes": 10**9}])
def test_working_space_may_not_become_one_huge_array(huge):
    original = measurement(Computation("f", temp_bytes=2 * 10**9, input_bytes=10**6))
    assert "working space" in refusal("peak_memory>900MB", original, original, measurement(Computation("f", **huge)))


@pytest.mark.parametrize("cached", [1e9, 0])
def test_memory_that_grows_over_steps_may_not_become_one_huge_array(cached):
    original = measurement(Computation("f", output_bytes=10**7), peak_memory=1.2e9, cached_memory=cached)
    assert refusal("peak_memory>900MB", original, original, measurement(Computation("f", output_bytes=12 * 10**8)))


def test_what_jaxs_caches_keep_may_not_become_what_the_program_keeps():
    original, cheap = (measurement(peak_memory=1.2e9, cached_memory=cached) for cached in (1e9, 1e6))
    assert refusal("peak_memory>900MB", original, original, cheap)


@pytest.mark.parametrize("cost, accepted", [(1.2, True), (3.0, False)])
def test_less_code_may_not_cost_more_at_the_same_size(cost, accepted):
    def run(job):
        return Trial(measurement(compiled(xla=cost * int(job.source.split()[2]) / 4)), 1)

    bench, program = bench_for("compile_time>1", measurement(compiled(xla=9)), run), Program("n = 4\nf(n)\n", knob="n")
    outcome = bench.ruling_on(candidate(program, Scale(4, 1, 40), seen=Seen(cost=1.0)))
    assert outcome.accepted == accepted and (accepted or "more than before" in outcome.reason)


def test_a_threshold_under_jaxs_own_memory_still_asks_for_some_cost():
    original = measurement(Computation("f", temp_bytes=10**9), peak_memory=1.2e9, idle_memory=2e8)
    assert bench_for("peak_memory>100MB", original, None).gauge.cost_for(1.5) > 0


@pytest.mark.parametrize("ceiling, accepted", [(math.inf, True), (12, False)])
def test_no_step_counts_on_growth_that_the_knob_cannot_give(ceiling, accepted):
    def run(job):
        n = int(job.source.split()[2])
        return Trial(measurement(compiled(xla=n / 20, inlined={"add": 100 * n})), 1)

    bench = bench_for("compile_time>30", measurement(compiled(xla=50, inlined={"add": 100_000})), run)
    scale = Scale(value=9, lower=3, original=10, limit=400_000, goal=50, counted=True, ceiling=ceiling)
    assert bench.ruling_on(candidate(Program("n = 9\nf(n)\n", knob="n"), scale)).accepted == accepted


@pytest.mark.parametrize(
    "fixed_cost, ceiling, is_firm",
    [(0.1, math.inf, True), (0.7, math.inf, False), (0.0, 1500, True), (0.0, 1100, False)],
)
def test_a_first_knob_must_drive_most_of_the_cost_and_reach_the_goal_with_room(fixed_cost, ceiling, is_firm):
    def run(job):
        return Trial(measurement(compiled(run_time=fixed_cost + int(job.source.split()[2]) / 200)), 1)

    bench = bench_for("run_time>4", measurement(compiled(run_time=10)), run)
    scale = Scale(value=100, lower=25, original=100, goal=5, ceiling=ceiling)
    ruling = bench.ruling_on(candidate(Program("n = 100\nf(n)\n", knob="n"), scale))
    assert ruling.accepted and has_a_firm_knob(bench.claim, ruling) == is_firm


def in_python(seconds, wall_time, name="flax.apply"):
    return replace(measurement(wall_time=wall_time), python=[Computation(name, python_time=seconds)])


@pytest.mark.parametrize(
    "in_apply, set_up, cost, culprit",
    [(12, 0.4, 0.45, "flax.apply"), (12, 0, 0.3, "flax.apply"), (3, 0.4, 0.7, "flax.init")],
)
def test_setting_up_does_not_outweigh_the_hot_function_at_a_small_size(in_apply, set_up, cost, culprit):
    def with_seconds(*seconds):
        names = ("flax.init", "flax.apply", "flax.split")
        lines = [Computation(name, python_time=own) for name, own in zip(names, seconds, strict=True)]
        return replace(measurement(wall_time=sum(seconds)), python=lines)

    gauge = bench_for("wall_time>8", with_seconds(3, in_apply, 3), None).gauge
    assert gauge.cause.cost == pytest.approx(in_apply + 6)
    reading = gauge.read(Sides(with_seconds(set_up, 0.3, 0)))
    assert (reading.cost, reading.culprit.name) == (pytest.approx(cost), culprit)


@pytest.mark.parametrize("seconds, limit", [(4, 12), (0.1, 4)])
def test_python_with_a_fair_part_of_the_wall_time_may_grow_until_it_meets_the_oracle_alone(seconds, limit):
    assert with_room_to_grow(bench_for("wall_time>8", in_python(seconds, wall_time=16), None).claim).limit == limit


@pytest.mark.parametrize("name, is_watched", [("flax.apply", True), ("", False)])
def test_a_small_trial_gathers_evidence_unless_that_adds_to_the_cost(name, is_watched):
    bench = bench_for("wall_time>8", in_python(12, wall_time=16, name=name), None)
    assert job_for(bench.claim, candidate(scale=Scale(9, 3, 100))).observe == is_watched
    assert not job_for(bench.claim, candidate()).observe


@pytest.mark.parametrize("runs, limit", [(1, 4), (2, 8), (50, 4)])
def test_a_trace_that_is_called_once_may_do_the_work_of_both_calls(runs, limit):
    claim = bench_for("run_time>5", measurement(compiled(run_time=10, runs=runs)), None).claim
    assert with_room_to_grow(claim, calls=claim.gauge.calls_per_trace).limit == limit


@pytest.mark.parametrize("bytes_per_round, accepted", [(0, True), (4, True), (10**6, False)])
def test_run_time_may_not_become_the_filling_of_ever_more_memory(bytes_per_round, accepted):
    def run(job):
        rounds = int(job.source.split()[2])
        buffers = {"input_bytes": 10**6, "output_bytes": rounds * bytes_per_round}
        return Trial(measurement(compiled(run_time=rounds / 1000, **buffers)), 1)

    bench = bench_for("run_time>5", measurement(compiled(run_time=10, input_bytes=10**7)), run)
    scale = Scale(value=100, lower=25, original=10_000, limit=40_000, goal=10)
    assert bench.ruling_on(candidate(Program("n = 100\nf(n)\n", knob="n"), scale)).accepted == accepted


def test_a_trial_of_dear_recompiles_is_not_stopped_before_it_is_seen_to_recompile():
    original = measurement(compiled(xla=24, compiles=12, recompiled_for="a new function"))
    assert (
        job_for(bench_for("compile_time>12", original, None).claim, candidate(scale=Scale(4, 1, 12))).stop.met >= 3 * 2
    )
