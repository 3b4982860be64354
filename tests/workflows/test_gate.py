"""Triage fails closed, and nothing that it writes goes unchecked."""

import json
import os
import subprocess
import sys
import time
from functools import partial

import pytest
from helpers import RECOMPILING, cli, write

import reducer
from reducer.cli import main
from reducer.workflows import checking, isolation
from reducer.workflows.workspace import Workspace, digest

PACKAGE = {
    "mypkg/__init__.py": "def pad(n): return 16",
    "bench/train.py": "import jax, mypkg, numpy\nf = jax.jit(abs)\nfor n in range(1, 9): f(numpy.ones(mypkg.pad(n)))",
}


def with_a_regression(project):
    write(project, PACKAGE)
    for words in (["init"], ["add", "."], ["commit", "-m", "fast"]):
        subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], capture_output=True)
    write(project, {"mypkg/__init__.py": "def pad(n): return n"})


def interpreter_with(site):
    """The tests' own, with one more folder of installed packages."""
    write(site, {"python": f'#!/bin/sh\nPYTHONPATH={site} exec "{sys.executable}" "$@"\n'})
    (site / "python").chmod(0o755)
    return site / "python"


def test_a_commits_side_gets_that_commits_copy_of_an_editable_package(project, tmp_path):
    with_a_regression(project)
    finder = f"""
        import importlib.machinery as m, sys
        class Finder:
            def find_spec(name, path, target=None):
                return m.PathFinder.find_spec(name, ["{project}"]) if name == "mypkg" else None
        sys.meta_path.append(Finder)
    """
    origin = json.dumps({"url": project.as_uri(), "dir_info": {"editable": True}})
    info = {"mypkg-1.dist-info/METADATA": "Name: mypkg\nVersion: 1", "mypkg-1.dist-info/direct_url.json": origin}
    write(site := tmp_path / "site-packages", {"sitecustomize.py": finder, **info})
    result = reducer.check("bench/train.py", "b.compiles/a.compiles>2", a="git:HEAD", python=interpreter_with(site))
    assert result["before"]["figure"] == 8


def test_a_commits_side_that_imports_an_installed_copy_is_refused(project, tmp_path):
    with_a_regression(project)
    write(site := tmp_path / "site-packages", {"mypkg/__init__.py": "def pad(n): return n"})
    with pytest.raises(reducer.ReduceError, match="its mypkg is not that commit's"):
        reducer.check("bench/train.py", "b.compiles/a.compiles>2", a="git:HEAD", python=interpreter_with(site))


def test_a_program_that_hangs_is_an_error_and_leaves_time_for_the_next(project, commands):
    config = 'oracle = "compiles>5"\nprograms = [{path = "hang.py", budget = 1}, {path = "m.py", known = true}]'
    write(project, {"t.toml": config, "hang.py": "import time\ntime.sleep(1000)", "m.py": RECOMPILING})
    done = commands.run(project, "triage", "t.toml", "--json")
    assert [program["status"] for program in json.loads(done.stdout)["programs"]] == ["error", "known"]
    assert done.returncode == 2 and "stopped" in (project / "reduce-triage" / "junit.xml").read_text()


def test_two_lambdas_have_two_ids_and_an_id_of_format_1_still_matches(project, triage_in_process, quick_compiles):
    calls = "import lib, numpy as np\nfor n in range(1, 9):\n    lib.{}(np.ones(n))"
    stored = digest("compiles", "<lambda>", "lib.py")[:8]
    files = {"a.py": calls.format("pad"), "b.py": calls.format("norm")}
    files["lib.py"] = "import jax\npad = jax.jit(lambda x: x * 2)\nnorm = jax.jit(lambda x: x / x.sum())"
    write(project, files | {"t.toml": f'oracle = "compiles>4"\nknown = "{stored}"\nprograms = ["a.py", "b.py"]'})
    result = json.loads(cli(project, "triage", "t.toml", "--json").stdout)
    assert len(result["culprits"]) == 2 and {program["status"] for program in result["programs"]} == {"known"}


def test_what_a_traceback_says_is_listed_and_under_strict_is_not_written(project, triage_in_process):
    source = "import os\nraise ValueError('no login for Zorblax at /vault/keys ' + os.fsdecode(b'caf\\xe9'))"
    write(project, {"t.toml": 'oracle = "compiles>4"\ndeny = "login"\nprograms = ["m.py"]', "m.py": source})
    done = cli(project, "triage", "t.toml")
    assert done.returncode == 2
    assert all(text in done.stderr for text in ("a denied word: 'login'", "'zorblax'", "a path: '/vault/keys'"))
    assert cli(project, "triage", "t.toml", "--strict").returncode == 2
    assert not any("orblax" in path.read_text() for path in (project / "reduce-triage").iterdir())


def test_without_fork_the_work_still_has_a_process_of_its_own(project, monkeypatch):
    monkeypatch.setattr(isolation, "_can_fork", lambda: False)
    assert isolation.in_own_process(os.getpid) != os.getpid()


def test_work_that_outlasts_its_deadline_is_ended():
    with pytest.raises(isolation.Overtime):
        isolation.in_own_process(partial(time.sleep, 1000), deadline=time.monotonic())


def test_a_crash_of_the_tool_has_its_own_exit_code(monkeypatch):
    monkeypatch.setattr(checking, "check_program", lambda *args: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["reduce", "check", "m.py"])
    monkeypatch.setattr(main.signal, "signal", lambda *args: None)
    with pytest.raises(SystemExit) as stop:
        main.main()
    assert stop.value.code == 4


@pytest.mark.parametrize("before, after", [(None, "16"), ("0", "16"), ("0", None)])
def test_a_resumed_run_notices_a_variable_that_the_program_asked_for(project, run_trial, monkeypatch, before, after):
    def set_to(value):
        monkeypatch.setenv("PAD", value) if value else monkeypatch.delenv("PAD", raising=False)

    set_to(before)
    with Workspace.open("m") as workspace:
        workspace.resume({})
        workspace.depends_on([], run_trial("import os\nos.getenv('PAD')").details["asked_variables"])
        assert workspace.resume({}).startswith("Resuming")
        set_to(after)
        assert "variable PAD changed" in workspace.resume({})


def test_a_damaged_database_starts_afresh(project):
    with Workspace.open("m") as workspace:
        workspace.resume({})
        workspace.database.write_bytes(b"not a database" * 100)
        assert "damaged" in workspace.resume({}) and not workspace.database.exists()
