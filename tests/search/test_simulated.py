"""The shipped search, driven by made-up measurements."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import candidate
from hypothesis import given, settings
from hypothesis import strategies as st

from corpus.simulation import RATIO, THRESHOLD, Simulation, World
from oracles import Measurement
from reducer.editing import presenting
from reducer.editing.offers import offers
from reducer.passes import PASSES
from reducer.program import knob
from reducer.program.apply import apply
from reducer.program.program import Program
from reducer.search.loop import DeltaDebugger
from reducer.search.text import TextSpace
from reducer.search.trail import last_holding
from reducer.stages.calibration import with_room_to_grow
from reducer.stages.reduction import Given
from reducer.stages.routes import search
from reducer.stages.scaling import Scaler
from reducer.trials.trial import Trial


def started(simulation):
    trail = simulation.reduction().trail
    assert trail.offer("first", candidate(simulation.world.source)).accepted
    return trail


def by_luck(trail, program, **fields):
    """The current step's ruling, as if it were on this program."""
    ruling = trail.ruling()
    return replace(ruling, candidate=replace(ruling.candidate, program=program, **fields), margin=1.0)


def calls_left(repro):
    return repro.confirmed.text.count("(i)")


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.integers(0, 10_000), st.sampled_from([1, 3]))
def test_every_step_is_smaller_and_no_single_edit_can_be_taken_from_the_last(seed, width):
    trail = started(Simulation(World.random(seed), width=width))
    assert DeltaDebugger(trail, TextSpace(trail, PASSES), trail.state.beliefs).run()
    sizes = [step.program.size for step in trail.state.steps]
    assert len(sizes) > 1
    assert all(later < earlier for earlier, later in zip(sizes, sizes[1:], strict=False))
    for offer in offers(trail.program, trail.evidence(), PASSES):
        edited = apply(trail.program, [offer.edit], trail.evidence().pins)
        if edited and edited.size < trail.program.size:
            assert not trail.bench.ruling_on(trail.candidate(edited)).accepted


def test_under_noise_no_repro_is_false_and_nearly_all_are_confirmed(monkeypatch):
    monkeypatch.setattr(presenting, "laid_out", lambda source: source)  # or ruff would be started for each candidate
    true_costs = []
    for seed in range(200):
        world = World.random(seed)
        if repro := Simulation(world, seed, noise=0.25).reduce():
            true_costs.append(world.true_cost(repro.confirmed.text))
            assert repro.confirmed.program.size.tokens < Program(world.source).size.tokens
    assert min(true_costs) > THRESHOLD
    assert len(true_costs) >= 196


@pytest.mark.parametrize(
    "kind, most_trials, most_runs",
    [("linear", 70, 12), ("steep", 70, 20), ("cliff", 200, 40), ("endless", 100, 16), ("decoy", 70, 20)],
)
def test_each_kind_of_cost_ends_true_and_small_within_its_limits(kind, most_trials, most_runs):
    for seed in range(5):
        world = World.random(seed, kind=kind)
        simulation = Simulation(world, seed, noise=0.25)
        repro = simulation.reduce()
        assert world.true_cost(repro.confirmed.text) > THRESHOLD
        assert "alpha" in repro.confirmed.text and calls_left(repro) <= 4
        assert len(simulation.trials) <= most_trials and simulation.now() <= most_runs * world.full_cost


def test_a_ratio_holds_with_a_slow_side_that_a_stopwatch_can_see():
    for seed in range(5):
        world = World.random(seed, kind="ratio")
        simulation = Simulation(world, seed, noise=0.25)
        repro = simulation.reduce()
        slow, fast = (world.true_cost(repro.confirmed.text, side) for side in "ba")
        assert slow / fast > RATIO and slow > 0.2
        assert calls_left(repro) <= 3 and len(simulation.trials) <= 130


def test_neither_a_rival_nor_another_phase_stands_in_for_the_cause():
    for seed in range(5):
        text = Simulation(World.random(seed, kind="decoy")).reduce().confirmed.text
        assert "culprit" in text and "beta" in text and "rival" not in text


def test_most_trials_are_made_at_a_small_scale():
    simulation = Simulation(World.random(1, filler=30))
    assert "alpha" in simulation.reduce().confirmed.text
    assert sum(trial.seconds > 5 for trial in simulation.trials.values()) <= 6 < len(simulation.trials) / 2


def test_a_step_accepted_by_luck_is_undone_with_its_note_and_never_taken_again():
    trail = started(Simulation(World.random(3)))
    honest = trail.program
    lucky = Program(honest.source.replace("    jax.alpha(i)\n", ""))
    trail.accept(by_luck(trail, lucky))
    trail.state.steps[-1] = replace(trail.step, lifted_from="flax")
    assert trail.undo_luck()
    assert (trail.program, trail.step.lifted_from) == (honest, "") and lucky.source in trail.state.beliefs


@pytest.mark.parametrize("may_grow", [True, False])
def test_a_size_at_which_one_run_misses_the_oracle_is_only_the_last_resort(may_grow):
    class TwoSpeeds(Simulation):
        def run(self, job):
            trial = super().run(job)
            if not (job.alone and job.repeat == 1):
                return trial
            lucky = replace(self.world, full_cost=0.6 * self.world.full_cost)
            return Simulation(lucky).run(job)

    world = replace(World.random(0), shares=dict.fromkeys(World.random(0).shares, 0.01), full_cost=1.55 * THRESHOLD)
    runs = TwoSpeeds(world).reduce(may_grow=may_grow).confirmed.runs
    assert all(world.oracle.judge(run.sides).holds for run in runs) == may_grow


def test_searching_back_confirms_no_failed_candidate_twice():
    class Flattering(World):
        def true_cost(self, source, side="b"):
            capped = "jax.gamma(" not in source  # without it, the cost stops growing
            return min(super().true_cost(source), 3 if capped else math.inf)

    world = Flattering(**vars(World.random(6)))
    reduction, closed = Simulation(world).reduction(), []
    close = reduction.closer.close
    reduction.closer.close = lambda length: closed.append(reduction.trail.program) or close(length)
    search(reduction, Given.of(Program(world.source)))
    assert world.true_cost(reduction.finish().confirmed.text) > THRESHOLD
    assert 1 < len(closed) == len(set(closed))


@pytest.mark.parametrize("runs", [9, 12, 20])
def test_the_budget_bounds_the_whole_reduction_and_there_is_still_a_repro(runs):
    for seed in range(4):
        world = World.random(seed, filler=40, kind="cliff")
        simulation = Simulation(world, seed, noise=0.1)
        repro = simulation.reduce(budget=runs * world.full_cost)
        assert simulation.now() <= runs * world.full_cost + 1
        assert world.true_cost(repro.confirmed.text) > THRESHOLD


def test_a_larger_budget_goes_on_from_what_was_found():
    world = World.random(0, filler=40, kind="cliff")
    simulation = Simulation(world)
    first = simulation.reduction(budget=9 * world.full_cost)
    assert not search(first, Given.of(Program(world.source)))
    early, steps = first.finish(), list(first.trail.state.steps)
    second = simulation.reduction(state=first.trail.state)
    assert search(second, Given.of(Program(world.source)))
    assert second.trail.state.steps[: len(steps)] == steps
    assert calls_left(second.finish()) < calls_left(early)


def test_a_long_search_has_a_confirmed_repro_before_it_ends():
    world = World.random(1, filler=60, kind="ratio")
    reduction, found = Simulation(world, 1, noise=0.25).reduction(), []
    reduction.on_repro = found.append
    search(reduction, Given.of(Program(world.source)))
    (early,) = found
    assert world.true_cost(early.confirmed.text) > RATIO * world.true_cost(early.confirmed.text, "a")
    assert calls_left(reduction.finish()) < calls_left(early)


@pytest.mark.parametrize("line, is_confirmed_again", [("jax.ones(9)", False), ("jax.ones(2)", True), ("jax.f", True)])
def test_a_step_that_is_only_spelled_shorter_is_not_confirmed_again(line, is_confirmed_again):
    world = World.random(0)
    reduction = Simulation(world).reduction()
    assert reduction.trail.offer("first", candidate(f"{world.source}jax.zeros(9)\n")).accepted
    early = reduction.finish()
    assert reduction.trail.offer("shorter", candidate(f"{world.source}{line}\n")).accepted
    assert (reduction.finish() is not early) == is_confirmed_again


def test_a_size_that_breaks_on_the_way_up_bounds_all_that_follows():
    broke = 0
    for seed in range(8):
        world = World.random(seed, kind="deep")
        simulation, least_broken = Simulation(world), math.inf
        assert world.true_cost(simulation.reduce().confirmed.text) > THRESHOLD
        for job, trial in simulation.trials.items():
            if "fresh=True" in job:
                assert world.rounds(job) < least_broken
                least_broken = world.rounds(job) if trial.error else least_broken
        broke += least_broken < math.inf
    assert broke


def test_a_ceiling_outlasts_the_step_that_met_it():
    world = World.random(0)
    reduction = Simulation(world).reduction()
    search(reduction, Given.of(Program(world.source)))
    trail, ceiling = reduction.trail, 3 * world.size
    assert reduction.scaler.stay_below(ceiling)
    trail.rewind(len(trail.state.steps) - 1)
    assert trail.step.scale.ceiling == ceiling
    assert not reduction.scaler.stay_below(ceiling)


@pytest.mark.parametrize("may_grow, limit", [(True, 4), (False, 1)])
def test_the_work_grows_only_as_far_as_allowed(may_grow, limit):
    for seed in range(8):
        world = World.random(seed)
        assert world.rounds(Simulation(world).reduce(may_grow=may_grow).confirmed.text) <= limit * world.size


@pytest.mark.parametrize("last_good", range(12))
def test_searching_back_finds_the_latest_step_that_holds(last_good):
    assert last_holding(11, lambda index: index <= last_good) == last_good


def test_a_modest_budget_goes_to_reducing_and_not_to_a_reserve():
    world = World.random(0)
    assert calls_left(Simulation(world).reduce(budget=7 * world.full_cost)) <= 3


def test_without_a_knob_no_step_counts_on_growth():
    source = "import jax\njax.alpha(i)\njax.beta(i)\njax.gamma(i)\njax.e(i)\n"
    world = World(source, {"jax.alpha": 0.01, "jax.beta": 0.7, "jax.gamma": 0.7}, size=1, full_cost=40)
    reduction = Simulation(world).reduction()
    search(reduction, Given.of(Program(source)))
    assert (
        world.true_cost(reduction.trail.program.source) > THRESHOLD and "jax.e(" not in reduction.trail.program.source
    )


def test_edits_that_held_by_luck_do_not_ride_along_in_later_batches():
    trail = started(Simulation(World.random(3)))
    (fatal,) = [
        offer
        for offer in offers(trail.program, trail.evidence(), PASSES)
        if offer.edit.kind == "statement" and offer.key.split("\0")[2] == "jax.alpha(i)"
    ]
    lucky = apply(trail.program, [fatal.edit])
    trail.state.beliefs.accepted([fatal])
    trail.accept(by_luck(trail, lucky), edits=(fatal.key, "another"))
    assert trail.undo_luck() and not trail.state.beliefs.merged([fatal], trail.state.revision, busy=())


def test_four_workers_take_under_half_the_time_of_one():
    def minutes(width):
        simulation = Simulation(World.random(0, filler=60, kind="cliff"), width=width)
        assert calls_left(simulation.reduce()) <= 3
        return simulation.now()

    assert 2 * minutes(4) < minutes(1)


def test_a_bold_batch_that_cannot_be_applied_gives_way_to_a_smaller_one(monkeypatch):
    def apply_few(program, edits, pinned):
        sizes.append(len(edits))
        assert len(sizes) < 5000
        return apply(program, edits, pinned) if len(edits) < 10 else None

    sizes = []
    monkeypatch.setattr("reducer.search.text.apply", apply_few)
    assert calls_left(Simulation(World.random(0, filler=30), width=16).reduce()) <= 3 and max(sizes) >= 10


def test_a_size_that_is_killed_for_its_memory_ends_no_confirmation():
    class Killed(Simulation):
        def run(self, job):
            is_too_large = job.fresh and self.world.rounds(job.source) > self.world.size / 4
            return Trial(Measurement(), 1, error="it used too much memory") if is_too_large else super().run(job)

    for seed in range(5):
        assert Killed(World.random(seed)).reduce() is None


def test_a_number_that_other_code_hid_is_looked_at_again_before_growth_is_given_up():
    class Hidden(World):
        def true_cost(self, source, side="b"):
            return self.full_cost if "jax.hides(" in source else super().true_cost(source)

    plain = World.random(0)
    world = Hidden(**vars(plain) | {"source": plain.source + "jax.hides(1)\n" * 40})
    reduction = Simulation(world).reduction()
    trail, room = reduction.trail, with_room_to_grow(reduction.trail.claim)
    assert trail.offer("first", candidate(world.source, room)).accepted
    reduction.scaler.find_knob()
    assert not trail.program.knob and trail.offer("cut", trail.candidate(Program(plain.source))).accepted
    assert reduction._insist_on_a_knob() and trail.program.knob


def test_a_stopped_loop_with_fewer_rounds_than_the_program_made_is_not_credited_with_its_whole_cost():
    world = replace(World.random(0, kind="endless"), size=700, full_cost=70)
    trail = Simulation(world).reduction().trail
    assert trail.offer("first", candidate(world.source.replace(str(10**9), "700"))).run.trial.stopped
    Scaler(trail).find_knob()
    assert trail.program.knob and trail.step.scale.exponent < 1.01


@pytest.mark.parametrize("kind", ["linear", "endless"])
def test_a_cost_that_bends_upwards_is_confirmed_near_the_threshold_though_larger_sizes_were_stopped(kind):
    simulation = Simulation(World.random(0, kind=kind))
    reduction = simulation.reduction()
    search(reduction, Given.of(Program(simulation.world.source)))
    bend = simulation.world.size / 10

    class Bent(World):
        def true_cost(self, source, side="b"):
            return super().true_cost(source, side) * max(1, self.rounds(source) / bend) ** 2

    simulation.world = Bent(**vars(simulation.world))
    assert THRESHOLD < simulation.world.true_cost(reduction.finish().confirmed.text) < 3 * THRESHOLD


def test_a_wrong_guess_at_the_knob_is_stopped_once_it_has_cost_too_much():
    plain = World.random(0, kind="endless")
    source = plain.source.replace(str(10**9), "800").replace("jax.alpha(i)", "jax.alpha(range(0, 5000))")
    simulation = Simulation(replace(plain, source=source, size=800, full_cost=40), width=4)
    trail = started(simulation)
    known = set(simulation.trials)
    Scaler(trail).find_knob()
    wrong = [
        trial for job, trial in simulation.trials.items() if job not in known and simulation.world.rounds(job) == 800
    ]
    assert trail.program.knob and wrong and all(trial.seconds < 20 for trial in wrong)


@pytest.mark.parametrize("values, chosen", [((3, 900), 900), ((3,), 3)])
def test_a_graphs_knob_that_cannot_make_trials_quick_is_taken_only_if_no_other_can(values, chosen):
    class TwoSizes(World):
        def rounds(self, source):
            return math.prod(map(int, re.findall(r"= (\d+)", source)))

    def guess(value):
        program = Program(f"n = {value}\nother = {2700 // value}\n{plain.source}", knob="n")
        return SimpleNamespace(value=value, name="", applied=lambda _: program)

    plain = World.random(0, filler=0)
    trail = started(Simulation(TwoSizes(f"calls = 3\nsize = 900\n{plain.source}", plain.shares, 2700, 60.0)))
    Scaler(trail, lambda _: list(map(guess, values))).find_knob()
    assert trail.step.scale.original == chosen


def test_undoing_a_second_knob_brings_back_the_first():
    trail = started(Simulation(World.random(3)))
    Scaler(trail).find_knob()
    first = trail.program
    assert trail.offer("fixing the knob", trail.candidate(knob.fixed(first))).accepted
    lucky = Program("n = 2\nimport jax\njax.one(n)\n", knob="n")
    trail.accept(by_luck(trail, lucky))
    assert trail.undo_luck()
    assert trail.program == first


def test_a_resumed_step_that_is_another_bug_is_undone():
    world = World.random(0, kind="decoy")
    reduction = Simulation(world).reduction()
    trail = reduction.trail
    assert reduction.start(Given.of(Program(world.source)), lifting=False)
    only_traces = Program(world.source.replace("    jax.beta(i)\n", ""))
    world.shares["jax.beta"] = 1.0
    resumed = Simulation(world).reduction(
        state=replace(trail.state, steps=[trail.step, replace(trail.step, program=only_traces)])
    )
    resumed.resume()
    assert resumed.trail.program.source == world.source
