import re
import signal
import subprocess
import time

import nbformat
import pytest
from helpers import COMMAND, cli, write

from reducer import deadline
from reducer.report import diffs
from reducer.workflows import mending
from reducer.workflows.patch_runs import PatchRuns

pytestmark = pytest.mark.usefixtures("quick_compiles")

LIBRARY = """\
import jax
from functools import partial

@partial(jax.jit, static_argnums=1)  # by the quarter
def scale(amount, haircut):
    return {}
"""
MAIN = "import lib\ntotal = 0.0\nfor quarter in range(8):\n    total += lib.scale(2.0, quarter)\nprint(total)\n"


def test_the_patch_applies_to_the_file_as_it_was_saved_and_cures_it(project, forked_trials):
    write(project, {"main.py": MAIN})
    (project / "lib.py").write_bytes(
        saved := LIBRARY.format("amount * haircut").replace("\n", "\r\n").encode("utf-8-sig")
    )
    done = cli(project, "fix", "main.py", "--oracle", "compiles>5")
    assert done.returncode == 0 and (project / "lib.py").read_bytes() == saved, done.stderr
    assert "main.py:4" in done.stderr and "8 times, for new static values of `haircut`" in done.stderr
    assert "the program's" in done.stderr
    subprocess.run(["git", "apply"], input=done.stdout.encode(), check=True)
    assert (project / "lib.py").read_bytes() == saved.replace(b"partial(jax.jit, static_argnums=1)", b"jax.jit")
    assert cli(project, "fix", "main.py", "--oracle", "compiles>5").returncode == 1


def test_a_rewrite_that_changes_the_results_is_not_offered(project, forked_trials):
    write(project, {"main.py": MAIN, "lib.py": LIBRARY.format("amount * ((haircut + 0.1) * 1e9 % 7)")})
    done = cli(project, "fix", "main.py", "--oracle", "compiles>5")
    assert done.returncode == 3 and done.stdout == ""
    assert "traced, not static: it changes stdout" in done.stderr
    assert "Advice for main.py:4" in done.stderr and re.search(r"from \d+ compiles to [1-3] compile", done.stderr)
    assert "\n    +@jax.jit  # by the quarter\n" in done.stderr


def test_a_notebook_is_patched_in_its_cell(project, forked_trials):
    cells = [LIBRARY.format("amount * haircut"), "%%time\n" + MAIN.replace("import lib\n", "").replace("lib.", "")]
    nbformat.write(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells))), project / "n.ipynb")
    saved, done = (project / "n.ipynb").read_text(), cli(project, "fix", "n.ipynb", "--oracle", "compiles>5")
    assert done.returncode == 0, done.stderr
    subprocess.run(["git", "apply"], input=done.stdout, text=True, check=True)
    assert (project / "n.ipynb").read_text() == saved.replace("partial(jax.jit, static_argnums=1)", "jax.jit")


@pytest.mark.parametrize(
    "run, said", [("sides", mending.TOO_LONG), ("outcome", mending.OUT_OF_BUDGET)], ids=["the first", "a later one"]
)
def test_a_budget_that_ends_in_a_run_is_named_and_no_patch_is_offered(project, forked_trials, monkeypatch, run, said):
    def outlasts_the_budget(*args):
        assert deadline.seconds_left() <= 500
        raise deadline.OutOfTime

    monkeypatch.setattr(PatchRuns, run, outlasts_the_budget)
    write(project, {"main.py": MAIN, "lib.py": LIBRARY.format("amount * haircut")})
    done = cli(project, "fix", "main.py", "--oracle", "compiles>5", "--budget", "500")
    assert (done.returncode, done.stdout) == (3, "") and said in done.stderr, done.stderr


TWO_CAUSES = """
    import jax
    from functools import partial
    @partial(jax.jit, static_argnums=0)
    def often(k):
        return k * 2.0
    @partial(jax.jit, static_argnums=0)
    def seldom(k):
        return k * 3.0
    print(sum(float(often(k)) for k in range(20)), sum(float(seldom(k)) for k in range(4)))
    """ + "".join(f"jax.jit(lambda: {k})()\n    " for k in range(12))


def test_a_small_gain_that_completes_the_cure_is_taken(project, forked_trials):
    write(project, {"main.py": TWO_CAUSES})
    done = cli(project, "fix", "main.py", "--oracle", "compiles>15")
    assert done.returncode == 0 and "from 36 compiles to 14 compiles" in done.stderr, done.stderr


def test_a_file_without_a_last_newline_is_patched_at_its_end(project):
    (project / "a b.py").write_bytes(b"x = 1\ny = 2")
    diff = diffs.unified(project / "a b.py", "x = 1\ny = 2\n", "x = 1\ny = 2\nz = 3\n", project)
    subprocess.run(["git", "apply"], input=diff, check=True)
    assert (project / "a b.py").read_text() == "x = 1\ny = 2\nz = 3\n"


@pytest.mark.parametrize("ends", [(b"\r", b"\r"), (b"\n", b"\r")])
def test_a_file_with_bare_carriage_returns_is_patched(project, ends):
    (project / "a.py").write_bytes(b"x = 1%by = 2%bz = 3\n" % ends)
    diff = diffs.unified(project / "a.py", "x = 1\ny = 2\nz = 3\n", "x = 0\ny = 2\nz = 3\n", project)
    subprocess.run(["git", "apply"], input=diff, check=True)
    assert (project / "a.py").read_bytes() == b"x = 0%by = 2%bz = 3\n" % ends


SLOW_TO_TRACE_ON_ANY_MACHINE = """
    import time, jax, jax.numpy as jnp
    weights = [jax.random.uniform(jax.random.key(0), (n, 8)) for n in (2, 3, 5)]
    @jax.jit
    def step(x):
        time.sleep(0.4)
        return jnp.sin(x)
    step(1.0)
"""


def test_check_names_the_line_inside_the_step_and_no_one_off_operation_as_a_recompile(project, forked_trials):
    write(project, {"m.py": SLOW_TO_TRACE_ON_ANY_MACHINE})
    printed = cli(project, "check", "m.py", "--oracle", "trace_time>1us").stdout
    assert "| time.sleep(0.4)" in printed and "is compiled" not in printed


def test_an_interrupted_check_shows_what_it_has(project, tmp_path):
    write(
        project,
        {"m.py": MAIN + f"open('{tmp_path}/seen', 'w')\nimport time\ntime.sleep(999)", "lib.py": LIBRARY.format("1")},
    )
    process = subprocess.Popen(
        [*COMMAND, "check", "m.py", "--allow-write", tmp_path],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (tmp_path / "seen").exists() and process.poll() is None:
        time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert "is compiled 8 times" in process.communicate()[0] and process.returncode == 130
