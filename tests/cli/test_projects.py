"""Whole commands on projects as people have them."""

import json
import re
import sys

import pytest
from helpers import cli, write
from shortcuts import fork_trials

import reducer

pytestmark = pytest.mark.usefixtures("quick_compiles")

LOOP = "import jax\nimport numpy as np\nf = jax.jit(lambda x: x * 2)\nfor n in range(1, 5):\n    f(np.ones(n))\n"
TESTS = {
    "conftest.py": "import jax, pytest\n@pytest.fixture(name='step')\ndef step():\n    yield jax.jit(lambda x: x * 2)",
    "tests/conftest.py": "import pytest\n@pytest.fixture\ndef first():\n    return 1",
    "tests/test_it.py": """
        import numpy as np, pytest
        @pytest.mark.parametrize("shape", [(1,), (2, 2)])
        class TestIt:
            @classmethod
            def setup_class(cls):
                cls.steps = 5
            def test_step(self, step, shape, first):
                for n in range(first, self.steps):
                    step(np.ones((n, *shape)))
            @pytest.mark.skip
            def test_skipped(self, shape):
                pass
    """,
}


def test_a_test_is_run_by_pytest_and_its_repro_does_without(project, servers, monkeypatch):
    fork_trials(monkeypatch, servers, keeps_first_runs=True)
    write(project, TESTS)
    result = reducer.reduce("tests/test_it.py::TestIt::test_step[shape1]", "compiles>2", explain=False)
    assert result["status"] == "confirmed" and result["after"]["lines"] <= 10
    assert "pytest" not in (project / "test_it-repro" / "repro.py").read_text()


@pytest.mark.parametrize("name, message", [("test_skipped", "did not run"), ("test_stp", "not found")])
def test_a_test_that_does_not_run_is_not_called_fast(project, forked_trials, name, message):
    write(project, TESTS)
    with pytest.raises(reducer.ReduceError, match=message):
        reducer.check(f"tests/test_it.py::TestIt::{name}", "compiles>2")


def test_a_join_that_changes_the_program_is_refused_until_what_stood_in_its_way_is_gone(project, forked_trials):
    write(
        project,
        {
            "zoo.py": "import sys\ndef mlp(x): return x * 2\ndef get(name): return vars(sys.modules[__name__])[name]",
            "main.py": "import zoo\n" + LOOP.replace("lambda x: x * 2", "zoo.get('mlp')"),
        },
    )
    result = reducer.reduce("main.py", "compiles>2", explain=False)
    assert result["status"] == "confirmed" and result["after"]["lines"] <= 10 and not result["failed_passes"]


def test_a_linked_script_finds_its_modules_and_may_end_by_os_exit(project, forked_trials):
    write(project, {"real/lib.py": LOOP, "real/main.py": "import lib, os\nos._exit(0)"})
    (project / "train.py").symlink_to("real/main.py")
    assert reducer.check("train.py", "compiles>2")["status"] == "slow"


def test_work_in_a_child_process_is_said_not_to_be_measured(project, forked_trials):
    child = LOOP + "import time\ntime.sleep(0.5)"
    write(project, {"child.py": child, "main.py": "import os, sys\nos.system(sys.executable + ' child.py')"})
    assert "child processes" in cli(project, "check", "main.py", "--oracle", "compiles>2").stderr


LEAKING = """
    import jax
    import jax.numpy as jnp

    weights = [jnp.ones((500, 500)) * i for i in range(6)]
    step = jax.jit(lambda x, i: x + i)
    history, x = [], jnp.ones((1000, 2000))
    for i in range(20):
        x = step(x, i)
        history.append(x)
        print(i, x.sum())
"""


def test_a_leak_is_measured_by_the_round_and_reduced(project, forked_trials, few_passes):
    write(project, {"leak.py": LEAKING, "sound.py": LEAKING.replace("history.append(x)", "history = [x]")})
    done = cli(project, "leak.py", "--oracle", "memory_growth>4MB", "--no-explain", "--json")
    result = json.loads(done.stdout)
    assert result["before"]["figure"] == pytest.approx(8e6, rel=0.1) and result["status"] == "confirmed"
    assert "append" in (project / "leak-repro" / "repro.py").read_text() and result["after"]["lines"] <= 10
    assert reducer.check("sound.py", "memory_growth>4MB")["status"] == "not_slow"


def test_a_test_passes_whatever_the_shell_tells_pytest_and_may_use_its_cache(project, monkeypatch):
    write(project, {"test_it.py": f"{LOOP}def test_it(cache):\n    cache.set('seen', 1)\n"})
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-qq --color=yes")
    assert reducer.check("test_it.py::test_it", "compiles>2")["status"] == "slow"


def test_a_threshold_that_counts_other_compiles_too_does_not_keep_them_in_the_repro(project, forked_trials):
    others = "".join(f"jax.jit(lambda x: x - {number})(1.0)\n" for number in range(4))
    write(project, {"train.py": LOOP.replace("range(1, 5)", "range(1, 6)") + others})
    done = cli(project, "train.py", "--oracle", "compiles>8", "--no-explain")
    repro = (project / "train-repro" / "repro.py").read_text()
    assert repro.count("jax.jit") == 1 and "A size grew" in done.stdout
    assert set(re.findall(r"^ +\d+  (\S+)$", done.stdout, re.MULTILINE)) == {"train.py:5"}


def test_a_missing_module_names_the_interpreter_that_lacks_it(project, forked_trials):
    write(project, {"train.py": "import jax, not_installed_here"})
    with pytest.raises(reducer.ReduceError, match=f"It ran in {re.escape(sys.executable)}.*--python"):
        reducer.check("train.py", "compiles>2")
