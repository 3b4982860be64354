"""Each remedy, on a program that has its cause: the patch keeps the comments and the results, and removes the cause."""

import textwrap

import pytest

from oracles import Sides
from oracles.gauges import gauge_for
from oracles.parse import parse
from reducer import remedies
from reducer.acceptance.agreement import Agreement
from reducer.program.place import PROGRAM_FILE
from reducer.remedies.case import Case
from reducer.remedies.file import File
from reducer.trials.trial import Results

HEADER = "import jax  # why\nimport jax.numpy as jnp\n"


def compiled_once(measurement):
    return max(c.compiles for c in measurement.computations if not c.eager) == 1


CASES = {
    "closed over": (
        "table = jnp.arange(5000.0)\n@jax.jit\ndef f(x, k=2):\n    return table.sum() * x * k\ny = f(2.0)",
        "compile_time",
        "f = functools.partial(f, table=table)",
        lambda m: not any(c.constant_bytes for c in m.computations),
    ),
    "closed over by a lambda": (
        "table = jnp.arange(5000.0)\ny = jax.jit(lambda: table.sum())()",
        "compile_time",
        "lambda table:",
        lambda m: not any(c.constant_bytes for c in m.computations),
    ),
    "static": (
        "x = jnp.ones(3)\nf = jax.jit(lambda x, n, k: x[:n] * k, static_argnums=(1, 2))\n"
        "for i in range(5):\n    y = f(x, 2, i)",
        "compiles",
        "static_argnums=(1,)",
        compiled_once,
    ),
    "a new lambda": (
        "for i in range(5):\n    y = jax.jit(lambda x: x + 1)(i)",
        "compiles",
        "jitted = jax.jit(",
        compiled_once,
    ),
    "a new function": (
        "for i in range(5):\n    @jax.jit\n    def f(x):\n        return x + 1\n    y = f(i)",
        "compiles",
        "\n@jax.jit\ndef f(x):",
        compiled_once,
    ),
    "a copy": (
        "@jax.jit\ndef f(i, x):\n    return x.at[i].set(1)\nx = jnp.zeros(10**6)\nfor i in range(9):\n    x = f(i, x)",
        "run_time",
        "donate_argnums=1",
        lambda m: not any("copy" in name for c in m.computations for name in c.operation_times),
    ),
    "a list": ("y = jnp.array([[0.5] * 300] * 400)", "wall_time", "jnp.array(np.asarray(", None),
    "eager": (
        "def f(x):\n    return jnp.vectorize(jnp.sin)(x)\nfor i in range(900):\n    y = f(jnp.ones(2))",
        "wall_time",
        "@jax.jit\ndef f",
        compiled_once,
    ),
    "a branch": (
        "y = jax.jit(lambda x: jax.lax.cond(x > 0, lambda x: x + 1, jnp.sin, x))(2.0)",
        "compile_time",
        "jnp.where(x > 0, x + 1, jnp.sin(x))",
        lambda m: not any("case" in c.inlined for c in m.computations),
    ),
    "a loop": (
        "y = jax.jit(lambda x: jax.lax.fori_loop(0, 8, lambda i, x: x + i, x))(2.0)",
        "compile_time",
        "x, unroll=16)",
        lambda m: not any("while" in c.inlined for c in m.computations),
    ),
    "layers": (
        "def f(x, ws):\n    for w in ws:\n        x = jnp.sin(x * w)\n    return x\ny = jax.jit(f)(2.0, [1.0] * 40)",
        "compile_time",
        "jax.lax.scan(",
        lambda m: all(c.inlined.get("sine", 0) < 2 for c in m.computations),
    ),
}


@pytest.mark.parametrize("source, focus, written, is_cured", CASES.values(), ids=CASES)
def test_a_remedy_removes_its_cause_and_keeps_the_results(run_trial, project, source, focus, written, is_cured):
    (folder := project.parent / "results").mkdir()

    def run(text):
        setup = {"focus": focus, "await_every_run": focus == "run_time"}
        return run_trial(text, setup, diagnose=True, results=Results(str(folder), 0, 1.7e9, skewed=False))

    before = run(source := HEADER + textwrap.dedent(source) + "\n")
    measured = before.measurement
    if focus == "wall_time":
        culprit = max(measured.python, key=lambda line: line.python_time)
    else:
        culprit = gauge_for(parse(f"{focus}>1"), Sides(measured)).cause.culprit
        culprit = culprit if not culprit.eager else next(c for c in measured.computations if not c.eager)
    case = Case({PROGRAM_FILE: File(str(project / "program.py"), source)}, measured, culprit, focus)
    patch = next(patch for remedy in (*remedies.SAFE, *remedies.FOR_REPROS) for patch in remedy(case))
    after = run(patch.text)
    assert written in patch.text and "# why" in patch.text and not after.error, patch.text
    assert Agreement(folder, lambda *_: before).difference(after) == "" and not patch.objection
    assert is_cured is None or is_cured(after.measurement), "only a clock could tell of the others"
