"""What the command says and does when it cannot give a tiny repro."""

import json
import os
import time

from helpers import cli, write

LOOP = "import itertools, os\nimport jax\nimport numpy as np\nf = jax.jit(lambda x: x * 2)\n"


def test_a_program_that_never_ends_gets_a_repro_that_does(project):
    write(project, {"m.py": LOOP + "for n in itertools.count(1):\n    f(np.ones(n))\n"})
    done = cli(project, "m.py", "--oracle", "compiles>4", "--no-explain", "--json")
    result = json.loads(done.stdout)
    assert "One run takes" in done.stderr and result["failed_passes"] == {}
    assert int(result["prints"].removesuffix(" compiles\n")) > 4
    assert result["before"]["hot_spot"] == result["after"]["hot_spot"] == {"recompiling for new shapes": 1}
    assert "Hot spot of the repro: recompiling" in (project / "m-repro" / "report.md").read_text()


def test_a_repro_that_needs_a_variable_of_the_shell_is_not_confirmed_without_it(project):
    write(project, {"m.py": LOOP + "for n in range(9):\n    f(np.ones(n * int(os.environ['JAX'])))  # reduce: keep\n"})
    words = ["m.py", "--oracle", "compiles>4", "--no-explain", "--keep-names"]
    refused = cli(project, *words, env=os.environ | {"JAX": "2"})
    assert refused.returncode == 3 and "--b JAX=VALUE" in refused.stderr
    assert cli(project, *words, "--b", "JAX=2").returncode == 0
    assert "JAX=2 uv run" in (project / "m-repro" / "report.md").read_text()


def test_a_repro_that_is_much_of_the_program_is_called_so_and_strict_withholds_it(project):
    kept = "# reduce: off\n" + "x = [1, 2, 3]\n" * 30 + "# reduce: on\n"
    write(project, {"m.py": LOOP + kept + "for n in range(9):\n    f(np.ones(n))\n"})
    words = ["m.py", "--oracle", "compiles>4", "--no-explain"]
    withheld = cli(project, *words, "--strict")
    assert withheld.returncode == 3 and "much of the program" in withheld.stderr and not (project / "m-repro").exists()
    done = cli(project, *words, "--budget", "1s")
    assert "does not fit in that budget" in done.stderr and "Not safe to share" in done.stdout
    assert "Not safe to share" in (project / "m-repro" / "report.md").read_text()
    assert json.loads((project / "m-repro" / "result.json").read_text())["much_of_the_program"]


def test_the_users_own_program_may_print_more_than_an_edited_one(run_trial):
    source = "for _ in range(270):\n    print('x' * 10**6)\nprint('done')"
    assert run_trial(source, {"focus": "compiles"}, original=True).measurement.stdout.endswith("done\n")


def test_no_trial_outlasts_the_deadline_of_its_executor(run_trial, warm_executor, monkeypatch):
    monkeypatch.setattr(warm_executor, "deadline", time.monotonic())
    assert run_trial("import time\ntime.sleep(300)", time_limit=600).stopped == "time"
