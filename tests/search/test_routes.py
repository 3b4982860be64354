"""The choice between the routes, with a simulated program whose trace is a given text."""

import math
from dataclasses import make_dataclass, replace
from types import SimpleNamespace

import pytest
from helpers import bench_for, compiled, measurement

from corpus.simulation import Simulation, World
from reducer.claim.candidate import Candidate, Step
from reducer.claim.judge import Answer, Ruling
from reducer.graph.model import Knob
from reducer.program.program import Program
from reducer.search.bench import OUT_OF_TIME
from reducer.stages.lifting import Lifter
from reducer.stages.reduction import Given
from reducer.stages.routes import search
from reducer.trials.trial import Job, Trial


def reduced(monkeypatch, world, padding, misses_a_loop=False, budget=1e6):
    """The trace is the program itself, with so many tokens that no edit may remove."""
    lifts = []

    def lift(lifter, original, start, scale):
        lifts.append(lifter.trail.budget.now())
        kept = f"print({', '.join(['1'] * padding)})  # reduce: keep\n" * bool(padding)
        if not lifter.trail.offer(
            "lifted", Candidate(Program(world.source + kept), replace(start, lifted_from="trace"), scale)
        ).accepted:
            return "it is too fast"
        return ""

    monkeypatch.setattr(Lifter, "lift", lift)
    monkeypatch.setattr(Lifter, "misses_a_loop", misses_a_loop)
    reduction = Simulation(world).reduction(budget)
    is_done = search(reduction, Given.of(Program(world.source), Job(world.source)))
    return reduction.finish(), is_done, lifts


@pytest.mark.parametrize("padding, is_lifted", [(0, True), (400, False)])
def test_the_source_route_competes_with_a_long_trace_and_the_search_then_counts_as_done(
    monkeypatch, padding, is_lifted
):
    repro, is_done, _ = reduced(monkeypatch, World.random(0, filler=10), padding)
    assert is_done and bool(repro.step.lifted_from) == is_lifted and repro.step.program.size.tokens < 100


def test_a_trace_that_misses_the_programs_loop_gives_way(monkeypatch):
    repro, is_done, lifts = reduced(monkeypatch, World.random(0, filler=10), 0, misses_a_loop=True)
    assert is_done and not repro.step.lifted_from and len(lifts) == 1


def test_a_trace_that_counts_on_growth_and_has_no_knob_gives_way_at_once(monkeypatch):
    def lift(lifter, original, start, scale):
        assert lifter.trail.offer(
            "lifted", Candidate(Program(weaker), replace(start, lifted_from="trace"), scale)
        ).accepted
        return ""

    weaker = "import jax\njax.alpha(i)\njax.traced(i)\n"
    world = World("import jax\njax.alpha(i)\njax.beta(i)\n", {"jax.alpha": 0.01, "jax.beta": 0.4}, size=1, full_cost=50)
    monkeypatch.setattr(Lifter, "lift", lift)
    reduction, stages = Simulation(world).reduction(), []
    reduction.trail.progress.stage = stages.append
    assert search(reduction, Given.of(Program(world.source), Job(world.source)))
    assert stages[:3] == ["lifting", "reducing the graph", "observing"]
    assert "beta" in reduction.finish().confirmed.text


@pytest.mark.parametrize("reason, tries", [(OUT_OF_TIME, 2), ("TypeError", 5)])
def test_lifting_gives_up_on_forms_that_never_end_but_not_on_those_that_fail_at_once(reason, tries):
    offered = []

    def offer(kind, candidate):
        offered.append(candidate)
        return Ruling(Answer.BROKE, candidate, (), reason)

    Lifter._first_that_holds(SimpleNamespace(trail=SimpleNamespace(offer=offer)), range(5))
    assert len(offered) == tries


def test_the_start_at_a_finding_passes_over_a_number_that_one_lucky_timing_made_a_knob(monkeypatch):
    lucky, taken = iter([0.8]), []

    def run(job):
        n = int(job.source.split()[2])
        return Trial(measurement(compiled(run_time=next(lucky, 0.5) if n <= 2 else n / 200)), 1)

    bench = bench_for("run_time>4", measurement(compiled(run_time=10)), run)
    monkeypatch.setattr("reducer.stages.lifting.knobs", lambda _: [Knob(n, {}, {n: "n"}) for n in (2, 100)])
    lifter = SimpleNamespace(
        trail=SimpleNamespace(bench=bench, claim=bench.claim, accept=taken.append),
        graphs=SimpleNamespace(program=lambda part: Program(f"n = {part.knob.value}\nf(n)\n", knob="n")),
    )
    assert Lifter._start_with_a_knob(lifter, make_dataclass("Part", ["knob"])(None), Step(Program("f(1)\n")))
    assert [ruling.candidate.scale.value for ruling in taken] == [100]


def test_a_shortcut_is_tried_once_also_if_the_program_was_accepted_twice_near_its_threshold(monkeypatch):
    tried, world = [], World.random(0, filler=10)
    monkeypatch.setattr("reducer.stages.reduction.SPARE", math.inf)
    monkeypatch.setattr(
        "reducer.stages.reduction.take_a_shortcut", lambda trail, _: tried.append(len(trail.state.steps))
    )
    search(Simulation(world).reduction(), Given.of(Program(world.source)))
    assert tried == [2]
