"""Sides that are two commits, or two sets of arguments."""

import json
import subprocess

import pytest
from helpers import RECOMPILING, cli, measurement, write

from oracles import Sides
from oracles.faults import Mismatch
from oracles.gauges import gauge_for
from reducer.workflows.forms import PAIR

pytestmark = pytest.mark.usefixtures("forked_trials", "quick_compiles", "few_passes")

SCORING = """
import jax
import jax.numpy as jnp
import numpy as np

@jax.jit
def score_walrus(weights, batch):
    hidden = jnp.tanh(batch @ weights)
    spread = {spread}
    return jnp.exp(-spread).sum()

batch = np.linspace(0.1, 2.0, 12, dtype="f").reshape(3, 4)
print(score_walrus(np.eye(4, dtype="f"), batch))
"""


def commit(project, source):
    write(project, {"model.py": source})
    for words in (["init"], ["add", "model.py"], ["commit", "-m", "change"]):
        subprocess.run(
            ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True, capture_output=True
        )


def reduced(project, oracle, side="git:HEAD"):
    done = cli(project, "model.py", "--a", side, "--oracle", oracle, "--json", "--no-explain")
    return done, json.loads(done.stdout)


def test_a_mismatch_between_two_commits_is_reduced_to_what_they_changed(project):
    commit(project, SCORING.format(spread="hidden.max(0)"))
    write(project, {"model.py": "# Every line has moved.\n" + SCORING.format(spread="hidden.min(0)")})
    done, result = reduced(project, "mismatch")
    assert done.returncode == 0, done.stderr
    repro = (project / "model-repro" / "repro.py").read_text()
    assert "min(" in repro and "max(" in repro and not any(word in repro for word in ("tanh", "exp", "@", "walrus"))
    assert result["oracle"] == "mismatch(left, right)" and result["notes"]["side_a"] == "right"


def test_the_old_form_may_not_lose_what_sets_it_apart_even_if_its_result_stays():
    gauge = gauge_for(Mismatch(PAIR, are_two_forms=True), Sides(measurement()))
    before = {"results": [1, 2], "operations": [{"cos": 1, "add": 1}, {"sin": 1, "add": 1}]}
    assert not gauge.drift(before, before | {"operations": [{"cos": 1}, {"sin": 1}]}, by_one_edit=True)
    assert gauge.drift(before, before | {"operations": [{"cos": 1}, {}]}, by_one_edit=True)


def test_recompiles_keep_the_finding_of_side_b_as_their_claim(project):
    write(
        project,
        {
            "model.py": "import sys\n"
            + RECOMPILING.replace("(2.0, quarter)", "(2.0, quarter * ('--one' not in sys.argv))")
        },
    )
    done, result = reduced(project, "b.compiles/a.compiles>3", "args:--one")
    assert done.returncode == 0, done.stderr
    assert result["finding"]["abnormal"] and "new static value" in result["title"]


def test_more_honest_work_is_not_passed_off_as_a_repro_of_the_difference(project):
    calls = [f"jnp.{name}(1.0)\n" for name in ("sin", "cos", "tan", "exp", "log", "tanh", "sqrt", "cbrt")]
    commit(project, "import jax.numpy as jnp\n" + calls[0])
    write(project, {"model.py": "import jax.numpy as jnp\n" + "".join(calls)})
    done, result = reduced(project, "b.compiles/a.compiles>3")
    assert (done.returncode, result["status"]) == (3, "unconfirmed")
    assert "drop --a and give 'compiles>" in done.stderr and not (project / "model-repro").exists()
