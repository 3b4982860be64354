"""The command, end to end, on programs that are slow by an exact measure."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from helpers import COMMAND, RECOMPILING, cli, write

import reducer


@pytest.fixture(scope="module")
def reduced(tmp_path_factory):
    """One reduction of a small project, typed without quotes."""
    folder = tmp_path_factory.mktemp("with space").resolve()
    main = "import json, sys\nfrom lib import pricing\nfor quarter in range(json.load(open(sys.argv[1]))['n']):\n"
    main += "    open('log.txt', 'a').write(str(pricing.scale_ledger(2.0, quarter)))\n"
    files = {"model.py": main, "lib/pricing.py": RECOMPILING.partition("for quarter")[0], "sizes.json": '{"n": 9}'}
    write(folder, files)
    # With an import to keep, the repro is cut from the program's own lines, and not written from its finding.
    line = f"{shlex.join(COMMAND)} model.py --keep-import numpy --oracle compiles>5 -- sizes.json"
    clean = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    done = subprocess.run(
        line, shell=True, cwd=folder, capture_output=True, text=True, env=clean | {"JAX_PLATFORMS": "cpu"}
    )
    assert done.returncode == 0, done.stderr
    return folder, done.stderr, files


pytestmark = pytest.mark.xdist_group("reduce")


def test_the_threshold_that_the_shell_took_is_recovered(reduced):
    folder, printed, _ = reduced
    assert "The shell took '>5'" in printed and not (folder / "5").exists()
    assert json.loads((folder / "model-repro" / "result.json").read_text())["oracle"] == "compiles>5"


def test_the_repro_is_tiny_and_prints_its_figure_alone_in_an_empty_folder(reduced, tmp_path):
    repro = (reduced[0] / "model-repro" / "repro.py").read_text()
    printed = subprocess.run([sys.executable, "-c", repro], cwd=tmp_path, capture_output=True, text=True).stdout
    assert printed.endswith(" compiles\n") and int(printed.split()[0]) > 5
    assert "static_argnums" in repro and "JAX_PLATFORMS" not in repro
    assert len(list(filter(None, repro.splitlines()))) <= 11


def test_the_users_files_are_as_they_were(reduced):
    folder, _, files = reduced
    paths = [path for path in folder.rglob("*") if path.is_file() and not {".reduce", "model-repro"} & set(path.parts)]
    assert {str(path.relative_to(folder)): path.read_text() for path in paths} == files
    assert (folder / ".reduce" / ".gitignore").read_text() == "*\n"


def test_the_output_is_anonymous_and_only_the_terminal_leads_back(reduced):
    folder, printed, _ = reduced
    shared = b"".join(path.read_bytes() for path in (folder / "model-repro").iterdir()).lower()
    assert not any(
        word.encode() in shared for word in ("zanzibar", "quetzal", "ledger", "haircut", "pricing", str(folder))
    )
    assert "lib/pricing.py:" in printed and "was scale_ledger" in printed
    assert json.loads((folder / "model-repro" / "result.json").read_text())["leaks"] == []


def test_the_report_has_the_repro_its_measurement_and_how_to_run_it(reduced):
    out = reduced[0] / "model-repro"
    report = (out / "report.md").read_text()
    assert (out / "repro.py").read_text() in report
    assert all(text in report for text in ("`compiles>5` holds", "--with jax==", "### System info"))


@pytest.mark.parametrize(
    "words, code, text",
    [
        (["missing.py"], 2, "There is no file missing.py"),
        (["ok.py", "--oracle", "compile_tim>3"], 2, "Did you mean compile_time?"),
        (["ok.py", "--budget", "soon"], 2, "no value for --budget"),
        (["ok.py", "--oracle", "ratio>3"], 2, "--a jax==0.4.31"),
        (["ok.py", "--a", "nonsense"], 2, "Cannot read the side"),
        (["ok.py", "--python", "/bin/sh"], 2, "not a working Python"),
        (["ok.py", "--out", "mine"], 2, "mine holds notes.txt"),
        (["fails.py"], 2, "raise KeyError('boom')"),
        (["ok.py", "--oracle", "compiles>99"], 1, "Without --oracle, it looks for"),
        (["check", "ok.py", "--oracle", "time(f)/time(g)>2"], 2, "never calls f"),
    ],
)
def test_bad_input_gets_its_exit_code_and_advice(project, forked_trials, quick_compiles, words, code, text):
    write(project, {"ok.py": RECOMPILING, "fails.py": "raise KeyError('boom')", "mine/notes.txt": "keep"})
    done = cli(project, *words)
    assert (done.returncode, text in done.stderr) == (code, True), done.stderr
    assert "reducer/" not in done.stderr
    assert (project / "mine" / "notes.txt").read_text() == "keep"


def test_an_interpreter_without_jax_is_named(project, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    write(project, {"ok.py": "pass"})
    monkeypatch.setenv("VIRTUAL_ENV", str(project / "bare"))
    done = cli(project, "ok.py")
    assert done.returncode == 2 and "bare/bin/python has no jax" in done.stderr


def test_check_shows_the_costliest_computations_with_their_lines(project, forked_trials, quick_compiles):
    write(project, {"pkg/__init__.py": "", "pkg/train.py": RECOMPILING})
    done = cli(project, "check", "-m", "pkg.train", "--oracle", "compiles>5")
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("scale_ledger", "pkg/train.py:16", "8 times, for new static values"))


def test_the_api_compares_sides_and_raises_on_bad_input(project, forked_trials, quick_compiles):
    write(project, {"m.py": RECOMPILING.replace("range(8)", "range(int(__import__('os').environ.get('N', 8)))")})
    result = reducer.check("m.py", "b.compiles/a.compiles>3", a="N=2")
    assert (result["status"], result["before"]["figure"]) == ("slow", 4)
    with pytest.raises(reducer.ReduceError, match="no file"):
        reducer.reduce("missing.py")


def test_the_tools_own_process_never_imports_jax():
    check = (
        "import sys, reducer.cli.main, reducer.report.public_words as w; w.public_words(); print('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check], capture_output=True, text=True).stdout == "False\n"
