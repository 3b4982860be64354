import json
import subprocess
import sys

import pytest
from helpers import cli, write

pytestmark = pytest.mark.usefixtures("quick_compiles")

PROGRAM = """
    import jax
    import jax.numpy as jnp

    def quetzal_loss(weights):
        return jnp.linalg.norm(weights - 4471.0)

    gradient = jax.grad(quetzal_loss)(jnp.full(3, 4471.0))
    assert jnp.isfinite(gradient).all(), "zanzibar diverged"
"""


def test_a_nan_ends_as_an_anonymous_repro_that_prints_it(project, forked_trials):
    write(project, {"fit.py": PROGRAM})
    assert cli(project, "fit.py", "--oracle", "nan", "--strict").returncode == 0
    out = project / "fit-repro"
    shared = "".join(file.read_text() for file in out.iterdir())
    assert not any(word in shared for word in ("quetzal", "4471", "zanzibar"))
    assert (
        "Without `grad`: it is gone" in shared and json.loads((out / "result.json").read_text())["after"]["lines"] <= 4
    )
    assert "nan" in subprocess.run([sys.executable, out / "repro.py"], capture_output=True, text=True).stdout


def test_a_program_that_fails_is_told_of_the_error_oracle_and_triage_names_its_line(project, triage_in_process):
    config = 'strict = false\nprograms = [{path = "fit.py", oracle = "error"}]'
    write(project, {"fit.py": "import jax\nx = 1\njax.lax.sin(x)\n", "triage.toml": config})
    assert "--oracle error" in cli(project, "check", "fit.py", "--oracle", "compiles>3").stderr
    triaged = cli(project, "triage", "triage.toml")
    assert triaged.returncode == 1 and "error holds" in triaged.stdout and "TypeError (fit.py:3)" in triaged.stdout


def test_what_the_sandbox_refuses_is_not_taken_for_the_bug(project, forked_trials, tmp_path):
    write(project, {"fit.py": f"import jax\nopen({str(tmp_path / 'elsewhere.txt')!r}, 'w')\n"})
    checked = cli(project, "check", "fit.py", "--oracle", "error")
    assert checked.returncode == 2 and "--allow-write" in checked.stderr
