import json

from helpers import ROOT, cli, write

from oracles import Measurement, Sides, plugins
from oracles.parse import parse

EXAMPLES = ROOT / "docs" / "examples" / "plugins.py"


def test_the_nan_example_reduces_a_program(project, forked_trials, quick_compiles):
    source = "import jax.numpy as jnp\nx = jnp.arange(4.0)\nspare = jnp.cos(x)\nprint(spare)\ny = jnp.log(x - 2)\n"
    write(project, {"model.py": source})
    done = cli(project, "model.py", "--oracle", f"{EXAMPLES}:StillNaN", "--json", "--no-explain")
    assert json.loads(done.stdout)["oracle"] == "plugins.py:StillNaN"
    repro = (project / "model-repro" / "repro.py").read_text()
    assert "log" in repro and "cos" not in repro


def test_the_copy_example_tells_a_loop_that_copies_from_one_that_does_not(run_trial):
    oracle = parse(f"{EXAMPLES}:CopyInLoop")
    swap = "import jax, numpy as np\njax.lax.fori_loop(0, 9, lambda i, c: (c[1], c[0]), (np.ones(99), np.zeros(99)))"
    trials = [run_trial(source, {"focus": "run_time"}, hlo=True) for source in (swap, "import jax\njax.numpy.ones(9)")]
    assert [oracle.judge(Sides(trial.measurement)).holds for trial in trials] == [True, False]


def test_a_plugin_that_raises_stops_the_run_with_its_name_and_traceback(project, forked_trials):
    plugin = "from oracles import Oracle\nclass Bad(Oracle):\n    def judge(self, sides):\n        return 1 / 0\n"
    write(project, {"model.py": "print(1)", "mine.py": plugin})
    done = cli(project, "model.py", "--oracle", "mine.py:Bad")
    assert done.returncode == 2
    assert all(text in done.stderr for text in ("mine.py:Bad", "return 1 / 0", "ZeroDivisionError"))


def test_a_plugin_is_found_by_entry_point(project, monkeypatch):
    write(
        project,
        {
            "loud-1.dist-info/METADATA": "Name: loud\nVersion: 1\n",
            "loud-1.dist-info/entry_points.txt": "[jax_reduce.oracles]\nloud = loud:Loud\n",
            "loud.py": "from oracles import *\nclass Loud(Oracle):\n  judge = lambda _, s: Verdict('!' in s.b.stdout)",
        },
    )
    monkeypatch.syspath_prepend(project)
    plugins.installed.cache_clear()
    try:
        assert parse("loud").judge(Sides(Measurement(stdout="hi!"))).holds
    finally:
        plugins.installed.cache_clear()


def test_a_test_script_sees_the_candidate_under_the_programs_own_name(project, forked_trials):
    source = "a = 1\nb = a + 2\nprint(b)\nprint(divmod(1, 0))\n"
    write(project, {"model.py": source, "still.sh": "python model.py 2>&1 | grep -q ZeroDivision\n"})
    done = cli(project, "model.py", "--test", "still.sh", "--no-explain")
    assert done.returncode == 0, done.stderr
    assert (project / "model-repro" / "repro.py").read_text() == "divmod(1, 0)\n"
