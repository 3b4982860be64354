"""How the commands treat a target, with made-up measurements and no trial."""

import sys
from dataclasses import replace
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
