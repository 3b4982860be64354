"""From a program's run to its findings, where the figures are exact."""

import json
import textwrap

import msgspec
import pytest
from helpers import cli, write

from reducer.probe.costs.messages import Basis, Cost, Mechanism, Study
from reducer.trials.trial import Inquiry

HEADER = "import dataclasses, functools, time\nimport jax\nimport jax.numpy as jnp\nimport numpy as np\n"


@pytest.fixture
def anomalies_of(run_trial, tmp_path, known_machine):
    def investigate(source, focus):
        inquiry = Inquiry(True, True, 0, str(tmp_path), known_machine)
        trial = run_trial(HEADER + textwrap.dedent(source), {"focus": focus}, inquiry=inquiry)
        assert trial.error is None
        studies = msgspec.convert(trial.details["investigation"]["studies"], list[Study])
        return {
            (study.kind, anomaly.place.text.rpartition("# ")[2]): anomaly
            for study in studies
            for anomaly in study.anomalies
        }

    return investigate


def test_a_recompile_names_the_part_of_the_cache_key_that_changed(anomalies_of):
    source = """
    @dataclasses.dataclass(frozen=True)
    class Options:
        name: str
        rate: float

    apply = jax.jit(lambda fn, x: fn(x), static_argnums=0)
    scale = jax.jit(lambda x, options: x * options.rate, static_argnames="options")
    total = jax.jit(lambda batch: sum(batch.values()))
    first = jax.jit(lambda batch: batch["ids"][0])
    for i in range(1, 4):
        apply(lambda r: r + 1, 1.0)  # lambda
        scale(1.0, options=Options("a", i / 4))  # field
        total({f"k{i}": 1.0})  # keys
        first({"ids": np.ones(i, "int32")})  # shape
        jax.jit(lambda x: x - 1)(1.0)  # function
        jnp.ones((i, 2))  # eager
    """
    found = {name: (a.mechanism, a.subject, a.examples) for (_, name), a in anomalies_of(source, "compiles").items()}
    assert found == {
        "lambda": (Mechanism.NEW_STATIC_VALUE, "fn", ("a new lambda object",)),
        "field": (Mechanism.NEW_STATIC_VALUE, "options", ("0.25", "0.5")),
        "keys": (Mechanism.NEW_STRUCTURE, "batch", ("{'k1': *}", "{'k2': *}")),
        "shape": (Mechanism.NEW_SHAPE, "batch['ids']", ("int32[1]", "int32[2]")),
        "function": (Mechanism.NEW_FUNCTION, "", ()),
        "eager": (Mechanism.NEW_SHAPE, "", ("float32[1, 2]", "float32[2, 2]")),
    }


def test_memory_is_put_on_the_loop_whose_checkpoint_saves_it_also_if_arguments_were_donated(anomalies_of):
    source = """
    def loss(w, unused, pushes):
        return jax.lax.scan(lambda y, push: (jnp.tanh(y * w + push), y[0, 0]), w, pushes)[1].sum()  # loop

    step = jax.jit(jax.grad(loss), donate_argnums=0)
    step(jnp.full((150, 150), 0.5), 3.0, np.linspace(0, 1, 200, dtype="float32"))
    """
    anomaly = anomalies_of(source, "peak_memory")[Cost.MEMORY, "loop"]
    assert (anomaly.mechanism, anomaly.count, anomaly.contrast.basis) == (Mechanism.LOOP_RESIDUALS, 200, Basis.TWIN)
    assert anomaly.contrast.expected < anomaly.spot.cost / 4


def test_random_draws_are_no_blow_up_but_all_pairs_of_them_are(anomalies_of):
    source = """
    draws = jax.jit(lambda key: jnp.sort(jax.random.normal(key, (4_000_000,)))[7])  # draws
    pairs = jax.jit(lambda x: jnp.sort(x[:, None] - x)[0, 0])  # pairs
    draws.lower(jax.random.key(0)).compile()
    pairs.lower(np.ones(2000, "float32")).compile()
    """
    assert {name: found.mechanism for (_, name), found in anomalies_of(source, "peak_memory").items()} == {
        "pairs": Mechanism.LARGE_INTERMEDIATE
    }


def test_with_no_oracle_the_worst_finding_picks_one_and_without_a_finding_no_report_is_written(
    project, forked_trials, quick_compiles
):
    loop = "f = jax.jit(lambda x: x + 1)\nfor n in range(1, 30):\n    f(np.ones({}))\n"
    write(project, {"ragged.py": HEADER + loop.format("n"), "even.py": HEADER + loop.format(1)})
    result = json.loads(cli(project, "check", "ragged.py", "--json").stdout)
    worst = result["findings"][0]
    assert (result["status"], result["oracle"]) == ("slow", "compiles>12")
    assert (worst["place"], worst["stack"], worst["abnormal"]) == ("ragged.py:7", ["ragged.py:7"], True)
    assert "compiled 29 times, for new shapes or types of `x`" in worst["says"]
    healthy = cli(project, "even.py")
    assert healthy.returncode == 1 and "Nothing abnormal was found in even.py" in healthy.stdout
    assert "JAX" not in healthy.stdout and not (project / "even-repro").exists()


def test_no_explain_gives_the_verdict_alone(project, forked_trials):
    write(project, {"m.py": HEADER + "for n in range(1, 6):\n    jax.jit(jnp.sin)(np.ones(n))\n"})
    result = json.loads(cli(project, "check", "m.py", "--oracle", "compiles>3", "--no-explain", "--json").stdout)
    assert (result["status"], result["findings"]) == ("slow", [])


def test_a_function_that_another_side_shows_to_be_slow_is_studied_alone_and_kept_for_the_compiler_search(
    run_trial, tmp_path, known_machine
):
    source = """
    def product(x):
        return x @ x

    def doubled(x):
        return x * 2

    jax.jit(product)(jax.jit(doubled)(jnp.eye(64)))
    """
    inquiry = Inquiry(True, True, 0, str(tmp_path), known_machine, suspects=("product",))
    setup = {"focus": "run_time", "await_every_run": True}
    trial = run_trial(HEADER + textwrap.dedent(source), setup, inquiry=inquiry)
    (study,) = trial.studies
    assert study.function == "product" and study.exported, trial.details["investigation"]["log"]
