"""How the commands treat a target, with made-up measurements and no trial."""

import sys
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import pytest
from helpers import cli, compiled, measurement, write

from oracles import Sides
from oracles.choose import decided
from oracles.parse import parse
from reducer.errors import ReduceError
from reducer.gate.figures import Figures
from reducer.gate.limits import Limits
from reducer.progress import Progress
from reducer.report import targets
from reducer.targets import compilers
from reducer.targets.parsing import parse_target
from reducer.trials import cluster, host, releases
from reducer.trials.environment import Side
from reducer.trials.local import LocalExecutor, Setup
from reducer.trials.plain import as_plain
from reducer.trials.trial import Job, Trial
from reducer.workflows.options import Options
from reducer.workflows.subject import prepare

H100 = Setup({"b": Side(sys.executable, target=parse_target("h100"))}, Path("/m.py"), Path("/"))


def for_a_target(xla, **metrics):
    return replace(measurement(compiled(xla), **metrics), platform="gpu", target="h100")


def test_the_gpu_of_this_machine_is_not_started(monkeypatch):
    monkeypatch.setattr(host, "make_the_gpus_files", lambda: pytest.fail("CUDA was started"))
    LocalExecutor(H100).close()


def test_no_second_run_is_spent_on_its_wall_time():
    trial = Trial(for_a_target(1.0, wall_time=9.0, executions=10_000), 9.0)
    assert as_plain(trial, Job(""), "wall_time", lambda job: pytest.fail("it ran again")) is trial


@pytest.mark.parametrize("words", [["fix"], [], ["bisect", "--good=jax==0.9.0"], ["bisect", "--good=git:HEAD"]])
def test_run_time_is_refused_before_anything_is_installed(project, monkeypatch, words):
    monkeypatch.setattr(releases, "_run", lambda *_, **__: pytest.fail("uv was run"))
    write(project, {"m.py": "import jax"})
    done = cli(project, *words, "m.py", "--target=h100", "--oracle=run_time>1")
    assert done.returncode == 2 and "run_time needs the device" in done.stderr


def test_a_metric_that_is_left_open_is_one_that_the_compiler_tells():
    b, a = for_a_target(2.0, run_time=9.0, wall_time=30.0), for_a_target(1.0, run_time=1.0, wall_time=3.0)
    assert decided(parse("ratio"), Sides(b, a)).metric == decided(parse(""), Sides(b)).metric == "compile_time"
    limits = Limits(Figures.of(Trial(b, 0.0)), Figures.of(Trial(a, 0.0)), "m.py", lambda *_: False)
    assert {excess.metric for excess in limits.under_any_ratio(1.5) if excess.is_over} == {"compile_time"}


def test_a_release_that_is_too_old_is_refused_before_it_is_installed(project, monkeypatch):
    monkeypatch.setattr(releases, "build", lambda *_: pytest.fail("it was installed"))
    write(project, {"m.py": "import jax"})
    with pytest.raises(ReduceError, match="and newer, and this is 0.4.31"):
        prepare(Options("m.py", b=("jax==0.4.31",), target="h100"), Progress())


def test_a_nightly_build_gets_its_compiler_from_the_same_index(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compilers, "PLUGINS", {"cuda": ("some-plugin",)})
    monkeypatch.setattr(releases, "run_uv", lambda *words: commands.append(words) or Path(words[6]).mkdir(parents=True))
    compilers.equipped(Side(sys.executable), parse_target("h100"), Progress(), nightly=str(tmp_path))
    assert f"--find-links={tmp_path}" in commands[0]


def test_a_worker_of_a_cluster_compiles_for_the_target_too(monkeypatch):
    monkeypatch.setattr(compilers, "PLUGINS", {"cuda": ("jax",)})
    shipped = Side("/elsewhere/python", target=replace(parse_target("h100"), packages="/elsewhere"))
    assert cluster.side_here(shipped, version("jax"), set()) == H100.sides["b"]


def test_the_report_measures_two_forms_each_in_its_own_file():
    sides = dict.fromkeys("ba", {"packages": {"jax": "0.10.2"}, "variables": {}})
    summary = {"oracle": "ratio>2", "metric": "xla_time", "environment": {"target": "l4", "sides": sides}}
    assert targets.how_to_measure(summary, ["repro.py", "fast.py"])[1].splitlines() == [
        f"reduce check {file} --target l4 --oracle xla_time --b jax==0.10.2" for file in ("repro.py", "fast.py")
    ]
