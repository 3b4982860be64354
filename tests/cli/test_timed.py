"""Whole reductions by the clock. Each program is far over its oracle and its twin, so any machine will do."""

import json

import pytest
from helpers import cli, write

from reducer.passes import TIDYING, control_flow
from reducer.stages import reduction

ROBOTS = """
    import jax
    import jax.numpy as jnp

    def reset(floor):
        return jax.lax.fori_loop(0, 30_000, lambda _, x: jnp.minimum(x, jnp.roll(x, 1) + 1), floor)

    def advance(done, floor):
        return jax.lax.cond(done, reset, lambda old: old, floor * 2)

    print(jax.jit(jax.vmap(advance))(jnp.zeros(32, bool), jnp.ones((32, 512))).sum())
"""
LEDGER = """
    import jax
    import jax.numpy as jnp

    @jax.jit
    def statements(book, accounts):
        return jax.lax.scan(lambda book, i: (book.at[i].add(1), book[i]), book, accounts)

    @jax.jit
    def balances(book, accounts):
        return jax.lax.scan(lambda book, i: (book := book.at[i].add(1), book[i]), book, accounts)

    book, accounts = jnp.ones(400_000), jnp.arange(500)
    print(statements(book, accounts)[1].sum(), balances(book, accounts)[1].sum())
"""
PRODUCTS = """
    import jax
    import jax.numpy as jnp

    square, x = jax.jit(lambda x: x @ x), jnp.eye(512)
    for _ in range(80):
        x = square(x)
"""


@pytest.fixture(autouse=True)
def few_passes(monkeypatch):
    """The others have tests of their own, and here would only add a hundred trials."""
    monkeypatch.setattr(reduction, "PASSES", (*TIDYING, control_flow.unwrap_control_flow))


def reduced(project, source, oracle):
    write(project, {"model.py": source})
    done = cli(project, "model.py", "--oracle", oracle, "--no-explain")
    assert done.returncode == 0, done.stderr
    out = project / "model-repro"
    return json.loads((out / "result.json").read_text()), (out / "repro.py").read_text()


def test_a_run_time_is_reduced_to_its_mechanism_with_a_fast_twin(project, forked_trials):
    result, repro = reduced(project, ROBOTS, "run_time>0.02")
    assert result["finding"]["mechanism"] == "cond_under_vmap" and "vmap(" in repro and "cond(" in repro
    assert "lax.map(" in (project / "model-repro" / "fast.py").read_text() and "listener" not in repro


def test_a_pair_is_reduced_to_two_loops_of_which_one_copies(project, forked_trials):
    result, repro = reduced(project, LEDGER, "time(statements)/time(balances)>4")
    assert result["finding"]["mechanism"] == "read_before_update" and repro.count(".at[") == 2


def test_ordinary_work_gets_its_own_call_under_a_title_that_finds_nothing_abnormal(project, forked_trials):
    result, repro = reduced(project, PRODUCTS, "run_time>0.005")
    assert result["title"].startswith("Nothing abnormal") and " @ " in repro and not result["fast"]
