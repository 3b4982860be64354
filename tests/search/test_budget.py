"""The budget bounds the tool's own work too. The clock is simulated."""

import pytest
from helpers import candidate

from corpus.simulation import THRESHOLD, Simulation, World
from reducer import deadline
from reducer.program.program import Program
from reducer.program.size import count_lines
from reducer.search.budget import OVERTIME
from reducer.stages import reduction as stages
from reducer.stages.reduction import TOO_LATE, Given, NotInTime
from reducer.stages.routes import search


def endless_analysis(simulation):
    def analyse(*_):
        for _ in range(10_000):
            simulation._clock += 1
            deadline.check()
        pytest.fail("the deadline never came")

    return analyse


def started(runs, kind="linear"):
    world = World.random(0, kind=kind)
    simulation = Simulation(world)
    return simulation, simulation.reduction(runs * world.full_cost), Given.of(Program(world.source))


def test_a_pass_that_would_never_end_is_cut_off_and_what_was_found_is_still_confirmed(monkeypatch):
    simulation, reduction, given = started(runs=12)
    monkeypatch.setattr(stages, "PASSES", [endless_analysis(simulation)])
    assert not search(reduction, given)
    assert "reducing" not in reduction.trail.state.finished_stages
    assert simulation.world.true_cost(reduction.finish().confirmed.text) > THRESHOLD
    assert simulation.now() <= 12 * simulation.world.full_cost


def test_a_program_that_takes_too_long_to_load_is_not_called_fast():
    simulation, reduction, given = started(runs=3)
    with pytest.raises(NotInTime):
        search(reduction, given._replace(programs=endless_analysis(simulation)))
    assert simulation.now() <= 3 * simulation.world.full_cost + OVERTIME + 1


def test_closing_that_outlasts_the_budget_is_refused_in_its_name():
    simulation, reduction, given = started(runs=12)
    search(reduction, given)
    reduction.closer.close, reduction.repro, reduction._confirmed = endless_analysis(simulation), None, None
    assert reduction.finish() is None and reduction.refusal is TOO_LATE
    assert simulation.now() <= 12 * simulation.world.full_cost + OVERTIME + 1


def test_a_budget_too_small_to_confirm_anything_goes_to_the_search():
    simulation, reduction, given = started(runs=2.6)
    search(reduction, given)
    assert len(reduction.trail.state.steps) > 1 and simulation.now() <= 2.6 * simulation.world.full_cost + 1


def test_the_candidate_that_is_shown_is_the_one_that_is_saved_also_after_going_back():
    simulation, reduction, _ = started(runs=100)
    trail, shown, saved = reduction.trail, [], []
    trail.progress.improved = lambda source, figure: shown.append(source)
    trail.on_change = lambda trail: saved.append(trail.program.source)
    source = simulation.world.source
    assert trail.offer("first", candidate(source + "x = 1\n")).accepted
    assert trail.offer("second", trail.candidate(Program(source))).accepted
    trail.rewind(1)
    assert shown == saved and count_lines(shown[-1]) == count_lines(source) + 1
