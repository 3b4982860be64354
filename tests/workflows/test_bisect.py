import sys
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import RECOMPILING, measurement, write
from packaging.version import Version

from oracles import Measurement
from reducer import deadline
from reducer.errors import ReduceError
from reducer.program.entry import Entry
from reducer.progress import Progress
from reducer.search.narrowing import narrow
from reducer.targets import compilers
from reducer.targets.limits import NoCompiler
from reducer.trials import releases
from reducer.trials.environment import Side
from reducer.trials.trial import Trial
from reducer.workflows import release_runs
from reducer.workflows.bisecting import bisect
from reducer.workflows.options import Options
from reducer.workflows.release_runs import ReleaseRuns


@pytest.mark.parametrize("first_bad", range(1, 9))
def test_narrowing_finds_the_first_slow_release(first_bad):
    assert narrow(list("012345678"), lambda v: int(v) >= first_bad) == (str(first_bad - 1), str(first_bad))


def test_releases_that_cannot_be_installed_or_run_are_skipped_and_named(project, monkeypatch, quick_compiles):
    package = "diffrax"

    def build(base, pins, imported, progress, nightly):
        """An interpreter that tells the program which release it stands for."""
        release = pins[0].removeprefix(f"{package}==0.4.")
        if release == "3":
            raise releases.CannotInstall("no wheel")
        python = project.parent / f"python{release}"
        python.write_text(f'#!/bin/sh\nRELEASE={release} exec "{sys.executable}" "$@"\n')
        python.chmod(0o755)
        return str(python)

    monkeypatch.setattr(releases, "build", build)
    monkeypatch.setattr(releases, "releases", lambda newest, package: (f"0.4.{n}" for n in range(5, -1, -1)))
    counted = "import os\nn = {'1': 1, '2': 1, '5': 8}[os.environ['RELEASE']]\n"
    write(project, {"m.py": counted + RECOMPILING.replace("range(8)", "range(n)")})
    found = bisect(Options("m.py", "b.compiles/a.compiles>3"), f"{package}==0.4.1", "0.4.5", Progress())
    assert (found["last_good"], found["first_bad"]) == ("0.4.2", "0.4.5")
    assert [row.get("skipped") or row["figure"] for row in found["tried"]] == [
        1,
        1,
        "it cannot be installed",
        "the program fails on it",
        8,
    ]


@pytest.fixture
def history(monkeypatch):
    """Bisects made-up releases 1.N, each with a run time, a list of those for its runs in turn, or a measurement."""

    def bisected(costs, oracle="", good="", bad="", nightlies=None, plugin=False, **options):
        def run(self, subject):
            found = everything[subject.version]
            asked.append(subject.version)
            if found in (deadline.OutOfTime, NoCompiler):
                raise found
            found = found[min(asked.count(subject.version), len(found)) - 1] if isinstance(found, list) else found
            if found is None or not isinstance(found, Measurement):
                found = measurement(run_time=found or 0.0, wall_time=60.0, compiles=1)
            return Trial(found, 1.0, error=None if everything[subject.version] else "AttributeError")

        def prepare(options, progress):
            version = options.b[0].partition("==")[2] if options.b else own.versions["jax"]
            assert not options.b or bool(options.nightly) == ("dev" in version)
            return Made(version, Entry("m.py", Path("m.py"), ""), {"b": Side(sys.executable)})

        def listed(versions, newest):
            return (v for v in sorted(versions, key=Version)[::-1] if not newest or Version(v) <= Version(newest))

        released, asked = {f"1.{number}": cost for number, cost in enumerate(costs)}, []
        everything = released | (nightlies or {})
        own = SimpleNamespace(versions={"jax": f"1.{len(costs) - 1}"}, providers=["jax_plugins"] * plugin)
        monkeypatch.setattr(ReleaseRuns, "own", own)
        monkeypatch.setattr(ReleaseRuns, "_run", run)
        monkeypatch.setattr(release_runs, "prepare", prepare)
        monkeypatch.setattr(releases, "releases", lambda newest, package: listed(released, newest))
        monkeypatch.setattr(releases, "nightlies", lambda index, newest, package: listed(nightlies, newest))
        options = Options("m.py", oracle, nightly="index" if nightlies else "", **options)
        return bisect(options, good, bad, Progress())

    return bisected


@dataclass(frozen=True)
class Made:
    version: str
    entry: Entry
    sides: dict
    oracle: object = None


def steps(found):
    return [(step["before"], step["after"]) for step in found["steps"]]


def on(platform, run_time):
    return replace(measurement(run_time=run_time, wall_time=60.0), platform=platform)


def test_both_of_two_regressions_are_reported_and_that_the_newest_release_has_cured_them(history):
    found = history([1, 1, 3, 3, 3, 3, 3, 24, 24, 24, 1.2], "run_time>10", "1.0", "1.9")
    assert (found["last_good"], found["first_bad"]) == ("1.6", "1.7")
    assert steps(found) == [("1.1", "1.2"), ("1.6", "1.7")]
    assert found["newest"] == [{"version": "1.10", "figure": 1.2, "slow": False}]
    assert "1.1 to 1.2: from 1 s to 3 s, 3.0x as much" in found["message"]
    assert found["message"].endswith("The newest release, jax 1.10, is no longer slow.")


def test_a_cost_that_creeps_up_is_not_blamed_on_one_release(history):
    found = history([1, 1.2, 1.44, 1.7, 2], "run_time>1.1", "1.0")
    assert steps(found) == [("1.0", "1.4")] and "little by little" in found["message"]


def test_one_stall_of_the_machine_makes_no_release_slow_and_no_step(history):
    found = history([1, 1, 1, 1, [9, 1], 1, 1, 9, 9], "ratio>3", "1.0")
    assert found["first_bad"] == "1.7" and steps(found) == [("1.6", "1.7")]


def test_times_too_short_to_measure_make_no_step(history):
    assert steps(history([0.001, 0.02, 0.02, 5], "run_time>1", "1.0")) == [("1.2", "1.3")]


@pytest.mark.parametrize("oracle", ["", "ratio>3", "run_time>4", "run_time"])
@pytest.mark.parametrize("earliest", [[1] * 12, [None] * 10 + [1, 1]])
def test_a_good_release_is_found_also_where_the_program_needs_a_recent_one(history, oracle, earliest):
    found = history([*earliest, *[9] * 6], oracle)
    assert (found["status"], found["last_good"], found["first_bad"]) == ("found", "1.11", "1.12")


def test_with_no_good_release_it_says_how_far_it_looked(history):
    found = history([None, 9, 9, 9, 9, 9])
    assert (found["status"], found["first_bad"]) == ("not_slow", None) and "back to jax 1.1," in found["message"]


def test_nightly_builds_narrow_it_down_to_a_day(history):
    nightlies = {f"1.2.dev{day}": 1 if day < 6 else 9 for day in range(9)} | {"1.1.dev1": None, "1.4.dev1": 1}
    found = history([1, 1, 9, 9], "run_time>4", "1.0", nightlies=nightlies)
    assert (found["last_good"], found["first_bad"]) == ("1.2.dev5", "1.2.dev6") == steps(found)[0]
    assert [(row["version"], row["slow"]) for row in found["newest"]] == [("1.3", True), ("1.4.dev1", False)]


def test_a_release_that_fell_back_to_the_cpu_is_neither_the_first_slow_one_nor_a_cure(history):
    costs = [on("gpu", 1), on("gpu", 1), on("cpu", 50), on("gpu", 1), on("gpu", 9), on("cpu", 0.5)]
    found = history(costs[:5], "run_time>4", "1.0")
    assert found["first_bad"] == "1.4"
    assert {"version": "1.2", "skipped": "it ran on the CPU, and not on the GPU"} in found["tried"]
    assert "1.5, could not be tried: it ran on the CPU" in history(costs, "run_time>4", "1.0", "1.4")["message"]


def test_both_ends_may_not_run_on_the_cpu_if_the_users_own_release_has_the_gpu(history):
    with pytest.raises(ReduceError, match="With jax 1.1, it ran on the CPU, and not on the GPU"):
        history([on("cpu", 1), on("cpu", 9), on("gpu", 1)], "run_time>4", "1.0", "1.1", plugin=True)


def test_when_the_budget_ends_it_says_so_and_how_to_go_on(history):
    late = deadline.OutOfTime
    found = history([1, late, late, late, 1, late, late, late, 9], "run_time>4", "1.0", budget="10m")
    assert (found["status"], found["timed_out"], found["first_bad"]) == ("unconfirmed", True, None)
    assert "budget of 10m" in found["message"] and len(found["tried"]) == 3
    assert found["message"].endswith("--good jax==1.4 --bad jax==1.8 --oracle 'run_time>4'")


def test_a_budget_that_ends_after_the_release_was_found_does_not_lose_it(history):
    found = history([1, 9, deadline.OutOfTime], "run_time>4", "1.0", "1.1", budget="10m")
    assert (found["status"], found["timed_out"], found["first_bad"], found["newest"]) == ("found", True, "1.1", [])


def test_an_install_ends_at_the_deadline():
    with deadline.within(lambda: 0.0), pytest.raises(deadline.OutOfTime):
        releases._run([sys.executable, "-c", "import time; time.sleep(600)"])


def test_under_a_target_only_releases_that_have_its_compiler_are_tried(history, monkeypatch):
    monkeypatch.setattr(compilers, "OLDEST_RELEASE", Version("1.2"))
    slow = measurement(compiles=9)
    found = history([measurement(compiles=1), slow, slow, NoCompiler, slow], "compiles>5", target="h100")
    assert {row["version"]: row.get("skipped") for row in found["tried"]} == {
        "1.2": None,
        "1.3": "it has no working compiler for the target",
    }


@pytest.mark.parametrize("good, bad", [("main", ""), ("main", "HEAD"), ("v99.1", ""), ("HEAD~3", "")])
def test_a_bare_git_ref_is_told_its_prefix(tmp_path, good, bad):
    write(tmp_path, {"m.py": RECOMPILING})
    with pytest.raises(ReduceError, match="put git: before it"):
        bisect(Options(str(tmp_path / "m.py")), good, bad, Progress())
