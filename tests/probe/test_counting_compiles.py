"""A repro's count of compiles reads a private method of jax, so it is tried on each release that the probe is."""

import subprocess
import sys

import pytest

from oracles import Sides
from oracles.parse import parse
from reducer.editing.presenting import present
from reducer.program.evidence import Evidence
from reducer.program.program import Program

pytestmark = pytest.mark.usefixtures("quick_compiles")


@pytest.mark.parametrize(
    "made, called, printed",
    [
        ("f = jax.jit(lambda x: x + 1)", "f(np.ones(i + 1))", "3 compiles\n"),
        ("@jax.jit\ndef f(x):\n    return x + 1", "f(np.ones(i + 1))", "3 compiles\n"),
        ("f = jax.jit(lambda x: x + 1)", "[f(np.ones(n + 1)) for n in range(3)]", "3 compiles\n"),
        ("f = jax.jit(lambda x: x + 1)", "f(jax.numpy.ones(i + 1))", ""),
        ("f = jax.jit(lambda x: x + 1)", "jax.vmap(f)(np.ones((2, i + 1)))", ""),
        ("f = jax.jit(lambda x: x + 1)", "f.lower(np.ones(i + 1)).compile()", ""),
        ("def run(x, f=jax.jit(abs)):\n    return f(x)", "run(np.ones(i + 1))", ""),
        ("x = 1.0", "jax.jit(lambda x: x + 1)(x)", ""),
    ],
)
def test_a_repro_prints_its_count_if_one_function_has_all_compiles_and_else_logs_them(run_trial, made, called, printed):
    program = Program(f"import jax\nimport numpy as np\n{made}\nfor i in range(3):\n    {called}\n")
    measured = run_trial(program.source).measurement
    evidence = Evidence(program, culprit=measured.culprit("compiles"))
    repro = present(program, oracle=parse("compiles>2"), evidence=evidence, sides=Sides(measured))
    assert ("jax_log_compiles" in repro) is not bool(printed)
    if printed:  # under plain Python, as its reader runs it: the probe keeps some calls out of that cache
        assert subprocess.run([sys.executable, "-c", repro], capture_output=True, text=True).stdout == printed
