"""What the command says and does when it cannot give a tiny repro."""

import json

import pytest
from helpers import cli, write

from reducer import deadline
from reducer.trials import releases

pytestmark = pytest.mark.usefixtures("quick_compiles", "few_passes")

LOOP = "import itertools, os\nimport jax\nimport numpy as np\nf = jax.jit(lambda x: x * 2)\n"


def test_a_program_that_never_ends_gets_a_repro_that_does(project, forked_trials):
    write(project, {"m.py": LOOP + "for n in itertools.count(1):\n    f(np.ones(n))\n"})
    done = cli(project, "m.py", "--oracle", "compiles>2", "--no-explain", "--json")
    result = json.loads(done.stdout)
    assert "One run takes" in done.stderr and result["failed_passes"] == {}
    assert result["after"]["figure"] > 2 and "count(" not in (project / "m-repro" / "repro.py").read_text()
    assert (project / "m-repro" / "report.md").read_text().startswith(f"# {result['title']}\n")


KEPT = "# reduce: off\n" + "x = [1, 2, 3]\n" * 30 + "# reduce: on\n"
READS_A_VARIABLE = "for n in range(4):\n    f(np.ones(n * int(os.environ['JAX'])))  # reduce: keep\n"
WORDS = ["m.py", "--oracle", "compiles>2", "--no-explain"]


def test_a_repro_that_needs_a_variable_of_the_shell_is_not_confirmed_without_it(project, forked_trials, monkeypatch):
    write(project, {"m.py": LOOP + READS_A_VARIABLE})
    monkeypatch.setenv("JAX", "2")
    refused = cli(project, *WORDS, "--keep-names")
    assert refused.returncode == 3 and "--b JAX=VALUE" in refused.stderr


def test_a_report_gives_a_sides_variable_and_says_if_the_repro_is_much_of_the_program(project, forked_trials):
    write(project, {"m.py": LOOP + KEPT + READS_A_VARIABLE})
    done = cli(project, *WORDS, "--keep-names", "--b", "JAX=2")
    assert done.returncode == 0 and "Not safe to share" in done.stdout, done.stderr
    report = (project / "m-repro" / "report.md").read_text()
    assert "JAX=2 uv run" in report and "Not safe to share" in report
    assert json.loads((project / "m-repro" / "result.json").read_text())["much_of_the_program"]


def test_strict_withholds_a_repro_that_is_much_of_the_program(project, forked_trials):
    write(project, {"m.py": LOOP + KEPT + "for n in range(4):\n    f(np.ones(n))\n"})
    withheld = cli(project, *WORDS, "--strict")
    assert withheld.returncode == 3 and "much of the program" in withheld.stderr and not (project / "m-repro").exists()


def test_the_users_own_program_may_print_more_than_an_edited_one(run_trial):
    source = "for _ in range(270):\n    print('x' * 10**6)\nprint('done')"
    assert run_trial(source, {"focus": "compiles"}, original=True).measurement.stdout.endswith("done\n")


@pytest.mark.parametrize("command", ["check", "fix"])
def test_the_budget_bounds_the_building_of_an_environment(project, monkeypatch, command):
    def endless_install(*args):
        assert deadline.seconds_left() <= 500
        raise deadline.OutOfTime

    monkeypatch.setattr(releases, "build", endless_install)
    write(project, {"m.py": LOOP})
    done = cli(project, command, "m.py", "--a", "jax==0.4.31", "--budget", "500")
    assert done.returncode == 2 and "Give a larger --budget" in done.stderr, done.stderr
