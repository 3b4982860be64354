import json
import os
import re
import signal
import sqlite3
from functools import partial
from pathlib import Path

import psutil
import pytest
from commands import signal_in_stage
from helpers import RECOMPILING, write
from shortcuts import add_xla_flags, fork_trials

from corpus.simulation import THRESHOLD, Simulation, World
from reducer import deadline
from reducer.errors import ReduceError
from reducer.program import knob
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.report import folder
from reducer.stages.reduction import Given
from reducer.stages.routes import search
from reducer.trials.runner import Runner
from reducer.trials.trial import Job
from reducer.workflows.checkpoint import state_from
from reducer.workflows.options import Options
from reducer.workflows.reducing import reduce_program
from reducer.workflows.workspace import Workspace

STAGES = (
    "measuring",
    "observing",
    "cutting on evidence",
    "reducing",
    "shrinking sizes",
    "polishing",
    "confirming",
    "explaining",
    "checking for leaks",
)
MODEL = RECOMPILING.replace("range(8)", "range(4)")


@pytest.fixture
def reduce_until(project, commands, quick_flags):
    """Runs the command, which gets the signal in that stage.

    Every process costs an import of jax, so only one stage has fresh trials to leave behind, and one has two servers.
    """

    def run(stage=None, number=signal.SIGKILL):
        patches = [partial(add_xla_flags, flags=quick_flags), partial(signal_in_stage, stage=stage, number=number)]
        patches += [] if stage == "confirming" else [fork_trials]
        words = ["model.py", "--oracle", "compiles>2", "--jobs", "2" if stage == "reducing" else "1"]
        return commands.run(project, *words, patches=patches, variables={"TEST_RUN": str(project)})

    return run


def left_behind(project):
    def is_ours(process):
        try:
            return process.environ().get("TEST_RUN") == str(project)
        except psutil.Error:
            return False

    return psutil.wait_procs(list(filter(is_ours, psutil.process_iter())), timeout=60)[1]


def finished_trials(project):
    (database,) = project.glob(".reduce/*/trials.sqlite")
    connection = sqlite3.connect(database)
    try:
        return dict(connection.execute("SELECT job, seconds FROM trials"))
    except sqlite3.OperationalError:
        return {}
    finally:
        connection.close()


def test_killed_in_every_stage_it_resumes_and_repeats_no_trial(project, reduce_until):
    write(project, {"model.py": MODEL})
    kept = {}
    for stage in STAGES:
        killed = reduce_until(stage)
        assert killed.returncode == -signal.SIGKILL, killed.stderr
        assert re.findall(r"\| ([a-z ]+) \|", killed.stderr)[-1] == stage
        assert ("Resuming" in killed.stderr) == (stage != STAGES[0]), killed.stderr
        assert left_behind(project) == []
        now = finished_trials(project)
        assert now and now.items() >= kept.items()
        kept = now
    done = reduce_until()
    assert "Resuming" in done.stderr and done.returncode == 0
    assert json.loads((project / "model-repro" / "result.json").read_text())["status"] == "confirmed"
    assert sorted(path.name for path in project.iterdir()) == [".reduce", "model-repro", "model.py"]
    assert (project / "model.py").read_text() == MODEL


def test_ctrl_c_keeps_the_best_so_far_and_a_changed_program_starts_afresh(project, reduce_until):
    write(project, {"model.py": MODEL})
    interrupted = reduce_until("reducing", signal.SIGINT)
    assert interrupted.returncode == 130 and left_behind(project) == []
    assert "jax.jit" in Path(re.search(r"is in (\S+best\.py)", interrupted.stderr)[1]).read_text()
    write(project, {"model.py": "raise KeyError\n" + MODEL})
    assert "The program changed" in reduce_until().stderr


def test_a_second_run_on_the_same_work_is_turned_away(project):
    with Workspace.open("m", "key"), pytest.raises(ReduceError, match="Another run"), Workspace.open("m", "key"):
        pass


def test_a_checkpoint_of_format_1_opens_whole(project):
    stored = (Path(__file__).parent / "checkpoint-format-1.json").read_text()
    with Workspace.open("m") as workspace:
        (workspace.folder / "checkpoint.json").write_text(stored)
        assert workspace.resume(json.loads(stored)["identity"]).startswith("Resuming")
        state, old = workspace.state, json.loads(stored)["state"]
        assert [knob.fixed(step.program).source for step in state.steps] == [s["program"][0] for s in old["steps"]]
        assert [list(step.edits) for step in state.steps] == [s["edits"] for s in old["steps"]]
        assert (vars(state.beliefs), workspace.seconds) == (old["beliefs"], 12.5)
        assert set(state.finished_stages) >= set(old["finished_stages"])
        assert (state.steps[-1].scale.value, state.steps[-1].scale.original) == (11, 688)
        workspace.save(state, workspace.seconds)
        assert workspace.resume(json.loads(stored)["identity"]).startswith("Resuming") and workspace.state == state


def test_a_checkpoint_of_format_2_opens_whole_and_its_search_goes_on(project):
    stored = (Path(__file__).parent / "checkpoint-format-2.json").read_text()
    with Workspace.open("m") as workspace:
        (workspace.folder / "checkpoint.json").write_text(stored)
        assert workspace.resume({"program": "p"}).startswith("Resuming")
        state, old = workspace.state, json.loads(stored)["state"]
        assert [step.program.source for step in state.steps] == [step["program"][0] for step in old["steps"]]
        assert state.steps[-1].scale.goal == old["steps"][-1]["bar"]["scale"]["goal"]
        assert state.steps[-1].seen.seconds == old["steps"][-1]["bar"]["seconds"]
        assert vars(state.beliefs) == old["beliefs"]
        workspace.save(state, workspace.seconds)
        assert workspace.resume({"program": "p"}).startswith("Resuming") and workspace.state == state
    world, steps = World.random(0, filler=2), list(state.steps)
    reduction = Simulation(world).reduction(state=state)
    search(reduction, Given.of(Program(world.source)))
    assert state.steps[: len(steps)] == steps and world.true_cost(reduction.finish().confirmed.text) > THRESHOLD


def test_a_search_goes_on_from_a_checkpoint_of_format_1():
    stored = json.loads((Path(__file__).parent / "checkpoint-format-1.json").read_text())
    source = stored["state"]["steps"][0]["program"][0]
    world = World(source, {"jax.alpha": 0.01, "jax.beta": 0.2}, 688, 70.0)
    reduction = Simulation(world).reduction(state=state_from(stored["state"], 1))
    search(reduction, Given.of(Program(source)))
    text = reduction.finish().confirmed.text
    assert world.true_cost(text) > THRESHOLD and "gamma" not in text


def test_a_trial_that_ran_out_of_time_is_run_again_when_it_is_given_longer():
    class Sleeper:
        def run(self, job):
            limits.append(job.time_limit)
            return {"seconds": min(job.time_limit, 5), "stopped": "time" if job.time_limit < 5 else None}

    limits, runner = [], Runner(Sleeper(), None, Progress())
    assert [runner.run(Job("", time_limit=limit)).stopped for limit in (2, 1, 9, 3)] == ["time", "time", None, None]
    assert limits == [2, 9]


def test_a_full_disk_leaves_the_last_checkpoint_and_the_last_output_whole(project, monkeypatch):
    def half_written(path, data, **_):
        path.touch()
        raise OSError(28, "No space left on device")

    folder.write(project / "out", {"repro.py": b"old"}, {})
    with Workspace.open("m") as workspace:
        workspace.resume({})
        with monkeypatch.context() as patch:
            patch.setattr(Path, "write_text", half_written)
            patch.setattr(Path, "write_bytes", half_written)
            for attempt in (
                lambda: workspace.save(workspace.state, 9),
                lambda: folder.write(project / "out", {"repro.py": b"new"}, {}),
            ):
                with pytest.raises(OSError):
                    attempt()
        assert workspace.resume({}).startswith("Resuming")
    assert (project / "out" / "repro.py").read_bytes() == b"old"
    assert sorted(path.name for path in project.iterdir()) == [".reduce", "out"]


def test_an_output_folder_is_replaced_only_while_it_is_as_the_tool_left_it(project):
    for text in (b"first", b"second"):
        folder.write(project / "out", {"repro.py": text}, {})
    (project / "out" / "repro.py").write_text("my edit")
    with pytest.raises(ReduceError, match="holds repro.py"):
        folder.write(project / "out", {"repro.py": b"third"}, {})


def test_the_deadline_shortens_a_trial_and_what_it_cut_off_is_no_result():
    class Sleeper:
        def run(self, job):
            return {"seconds": min(job.time_limit, 5), "stopped": "time" if job.time_limit < 5 else None}

    runner = Runner(Sleeper(), None, Progress())
    with deadline.within(lambda: 3.0):
        assert runner.run(Job("", time_limit=2)).stopped == "time"
        with pytest.raises(deadline.OutOfTime):
            runner.run(Job(""))
    assert runner.run(Job("")).stopped is None


def test_a_budget_that_is_too_small_is_not_stretched_and_is_named(project):
    write(project, {"model.py": RECOMPILING})
    reduced = reduce_program(Options("model.py", "compiles>5", budget="0.001"), Progress())
    assert (reduced.result["status"], reduced.result["timed_out"]) == ("unconfirmed", True)
    assert "The budget of" in reduced.message and not (project / "model-repro").exists()


@pytest.mark.parametrize("is_of_an_older_release", [True, False])
def test_a_test_that_is_now_another_script_resumes_only_if_the_tool_made_the_change(project, is_of_an_older_release):
    write(project, {"test_it.py": ""})
    os.utime("test_it.py", (0, 0))
    with Workspace.open("m") as workspace:
        workspace.resume({"program": "before"})
        if is_of_an_older_release:
            stored = json.loads((checkpoint := workspace.folder / "checkpoint.json").read_text())
            checkpoint.write_text(json.dumps({key: value for key, value in stored.items() if key != "translation"}))
        message = workspace.resume({"program": "after"}, project / "test_it.py")
    assert message.startswith("Resuming") == is_of_an_older_release
