"""The shipped search, driven by made-up measurements."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpus.simulation import ORACLE, Simulation, World
from reducer.passes import PASSES
from reducer.passes.offers import offers
from reducer.program.apply import apply
from reducer.program.program import Program
from reducer.search.delta import DeltaDebugger
from reducer.search.trail import Step, last_holding


def started(simulation):
    trail = simulation.reduction().trail
    program, bar = Program(simulation.world.source), trail.referee.full_size_bar(None, 600)
    trail.push(Step(program, bar), trail.referee.test(program, bar))
    return trail


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([1, 3]))
def test_every_step_is_smaller_and_no_single_edit_can_be_taken_from_the_last(seed, width):
    trail = started(Simulation(World.random(seed), width=width))
    assert DeltaDebugger(trail, PASSES).run()
    sizes = [step.program.size for step in trail.state.steps]
    assert len(sizes) > 1
    assert all(later < earlier for earlier, later in zip(sizes, sizes[1:], strict=False))
    for offer in offers(trail.program, trail.evidence, PASSES):
        candidate = apply(trail.program, [offer.edit], trail.evidence.pins)
        if candidate and candidate.size < trail.program.size:
            assert not trail.referee.test(candidate, trail.step.bar).passes


def test_under_noise_no_repro_is_false_and_nearly_all_are_confirmed():
    true_costs = []
    for seed in range(200):
        world = World.random(seed)
        if repro := Simulation(world, seed, noise=0.25).reduce():
            true_costs.append(world.true_cost(repro.confirmed.text))
            assert repro.confirmed.program.size.tokens < Program(world.source).size.tokens
    assert min(true_costs) > ORACLE.threshold
    assert len(true_costs) >= 190


def test_most_trials_are_made_at_a_small_scale():
    simulation = Simulation(World.random(1, filler=30))
    repro = simulation.reduce()
    assert "alpha" in repro.confirmed.text
    assert sum(trial.seconds > 5 for trial in simulation.trials.values()) <= 6 < len(simulation.trials) / 2


def test_a_slowdown_behind_a_cliff_is_reduced_at_full_size():
    world = World.random(2, cliff=True)
    repro = Simulation(world).reduce()
    assert world.true_cost(repro.confirmed.text) > ORACLE.threshold
    assert repro.confirmed.text.count("jax.") <= 3


def test_a_step_accepted_by_luck_is_undone():
    trail = started(Simulation(World.random(3)))
    honest = trail.program
    lucky = Program(honest.source.replace("    jax.alpha(i)\n", ""))
    trail.accept(replace(trail.outcome, program=lucky))
    assert trail.undo_luck()
    assert trail.program == honest


def test_a_clear_case_costs_one_trial_and_a_close_one_more():
    simulation = Simulation(World.random(4))
    trail = started(simulation)
    cost = simulation.world.true_cost(trail.program.source)
    small = Program(trail.program.source.replace(str(simulation.world.size), "5"))
    small_cost = cost * 5 / simulation.world.size
    counts = []
    for floor in (small_cost / 5, small_cost * 5, small_cost):
        before = len(simulation.trials)
        trail.referee.test(small, replace(trail.step.bar, floor=floor))
        counts.append(len(simulation.trials) - before)
    assert counts == [1, 1, 3]


def test_when_the_budget_ends_the_best_so_far_is_still_scaled_up_and_confirmed():
    simulation = Simulation(World.random(5, filler=30))
    reduction = simulation.reduction()
    reduction.trail._save = lambda state: state.steps[-1].scale and setattr(reduction.trail, "deadline", 0)
    reduction.search(Program(simulation.world.source))
    assert reduction.trail.program.source.count("jax.") > 20
    assert simulation.world.true_cost(reduction.finish().confirmed.text) > ORACLE.threshold


@pytest.mark.parametrize("may_grow, limit", [(True, 4), (False, 1)])
def test_the_driving_size_grows_only_as_far_as_allowed(may_grow, limit):
    for seed in range(8):
        simulation = Simulation(World.random(seed))
        reduction = simulation.reduction()
        reduction = type(reduction)(reduction.trail, replace(reduction.choices, may_grow=may_grow), 60)
        reduction.search(Program(simulation.world.source))
        assert reduction.finish().confirmed.value <= limit * simulation.world.size


@pytest.mark.parametrize("last_good", range(12))
def test_searching_back_finds_the_latest_step_that_holds(last_good):
    assert last_holding(11, lambda index: index <= last_good) == last_good
