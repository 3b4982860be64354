import compileall
import contextlib
import gc
import json
import os
import pickle
import sys
from dataclasses import asdict, replace
from importlib.metadata import version

import pytest
import shortcuts
from commands import Commands
from helpers import ROOT, bench_for, candidate
from servers import Servers

from reducer.claim.runs import Round
from reducer.editing import offers
from reducer.program import knob
from reducer.trials import scratch
from reducer.trials.environment import Side
from reducer.trials.local import LocalExecutor, Setup
from reducer.trials.trial import Job, Trial
from reducer.workflows import triaging
from reducer.workflows.options import clear_errors


@pytest.fixture(autouse=True)
def own_interpreter_and_no_settings(monkeypatch):
    for name in list(os.environ):
        if name in ("VIRTUAL_ENV", "CONDA_PREFIX") or name.startswith(("JAX_", "XLA_", "GITHUB_")):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def no_pass_raises():
    """The search survives one that does, so nothing else would show it."""
    offers.failures.clear()
    yield
    assert not offers.failures


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty working directory."""
    folder = tmp_path.resolve() / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(scope="session")
def warm_executor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("warm").resolve()
    executor = LocalExecutor(Setup({"b": Side(sys.executable)}, folder / "program.py", folder))
    yield executor
    executor.close()


@pytest.fixture
def run_trial(warm_executor, project):
    """Runs source as `program.py` of the project, in a fork of one server that all tests share."""
    base, memory_limit = warm_executor.setup, warm_executor.memory_limit

    def run(source, setup=None, **job):
        here = {"program": project / "program.py", "cwd": project, "mirror": scratch.plan([project])}
        warm_executor.setup = replace(base, **here | {"search_path": (project,)} | (setup or {}))
        return Trial.from_json(warm_executor.run(Job(source, **job)))

    yield run
    warm_executor.setup, warm_executor.memory_limit = base, memory_limit


@pytest.fixture(scope="session")
def servers():
    with contextlib.closing(Servers()) as shared:
        yield shared


@pytest.fixture
def forked_trials(servers, monkeypatch):
    """For a test of a whole command that is not about processes: every trial is a fork of a server that is warm."""
    shortcuts.fork_trials(monkeypatch, servers)


@pytest.fixture
def few_passes(monkeypatch):
    """For a reduction that is not about the search. The other passes have tests of their own, and only add trials."""
    shortcuts.keep_few_passes(monkeypatch)


@pytest.fixture(scope="session")
def quick_flags(warm_executor):
    """None, if this release of XLA does not know them."""
    source = f"import jax\njax.jit(abs).lower(1).compile({shortcuts.UNOPTIMISED})"
    job = Job(source, variables=(("XLA_FLAGS", shortcuts.UNOPTIMISED_FLAGS),))
    return "" if Trial.from_json(warm_executor.run(job)).error else shortcuts.UNOPTIMISED_FLAGS


@pytest.fixture
def quick_compiles(quick_flags, monkeypatch):
    """For a test that counts or compares, and is not about what XLA's code costs: trials do not optimise it."""
    shortcuts.add_xla_flags(monkeypatch, quick_flags)


@pytest.fixture
def quick_compiles_here(quick_flags, monkeypatch):
    """The same, for what is compiled in the tests' own process."""
    from jax._src import compiler

    def unoptimised(*args, env_options_overrides=None, **kwargs):
        overrides = shortcuts.UNOPTIMISED | (env_options_overrides or {})
        return options(*args, env_options_overrides=overrides, **kwargs)

    options = compiler.get_compile_options
    if quick_flags:
        monkeypatch.setattr(compiler, "get_compile_options", unoptimised)


@pytest.fixture
def triage_in_process(forked_trials, monkeypatch):
    """For a test of triage that is not about processes. A worker could not use the warm servers."""

    def in_this_process(work, deadline=None):
        with clear_errors():
            return pickle.loads(pickle.dumps(work()))

    monkeypatch.setattr(triaging, "in_own_process", in_this_process)


@pytest.fixture(scope="session")
def commands():
    with contextlib.closing(Commands()) as warm:
        yield warm


@pytest.fixture(scope="session")
def known_machine(tmp_path_factory):
    """A folder with made-up limits for an `Inquiry`. Measuring them takes seconds, and gives others each time."""
    from reducer.probe.costs.machine import Machine

    folder, key = tmp_path_factory.mktemp("machine"), f"cpu, {os.cpu_count()} cores, jaxlib {version('jaxlib')}"
    (folder / "limits.json").write_text(json.dumps({key: asdict(Machine(1e-11, 1e-10, 1e-5, 1e-4, 1e-3))}))
    return str(folder)


@pytest.fixture
def evidence_of(run_trial):
    def observe(program, lower=None, oracle="compiles>1", **job):
        def run(asked):
            return run_trial(asked.source, {"focus": oracle.partition(">")[0]}, observe=True, **job)

        bench = bench_for(oracle, run(Job(program.source)).measurement, run)
        programs = [program, *([knob.turned(program, lower)] if lower else [])]
        runs = [bench.run_b(each, Job(each.source)) for each in programs]
        assert [run.problem for run in runs] == [None] * len(runs)
        return bench.evidence(candidate(program), Round(*runs))

    return observe


def pytest_sessionstart(session):
    """A trial writes no bytecode, so each would compile the probe again."""
    if not hasattr(session.config, "workerinput"):
        for package in ("reducer", "oracles"):
            compileall.compile_dir(ROOT / package, quiet=2)


def pytest_collection_finish():
    """All that the tests import stays, and every full collection of garbage would walk through it."""
    gc.collect()
    gc.freeze()


# Parts of the ids of the longest tests, and of long ones that would otherwise come last.
LONGEST = (
    "killed_in_every_stage",
    "cli/test_timed.py",
    "nearly_all_are_confirmed",
    "a_slow_commit_fails",
    "search/test_quality.py",
    "survives_a_killed_worker",
    "trials/test_devices.py",
    "workflows/",
)


def pytest_collection_modifyitems(items):
    """The longest first, so that neither worker is left alone with one."""
    items.sort(key=lambda item: [part not in item.nodeid for part in LONGEST])
