"""Whole reductions by the clock. Each program is far over its oracle and its twin, so any machine will do."""

import json

import pytest
from helpers import cli, write

from reducer.stages import routes

pytestmark = pytest.mark.usefixtures("forked_trials", "few_passes")

ROBOTS = """
    import jax
    import jax.numpy as jnp

    def reset(floor):
        return jax.lax.fori_loop(0, 100_000, lambda _, x: jnp.minimum(x, jnp.roll(x, 1) + 1), floor)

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


@pytest.fixture
def one_route(monkeypatch):
    """These programs are shorter than their lifted repros, so the source route would do all the work again."""
    monkeypatch.setattr(routes, "_try_the_other", lambda reduction, given, spent: None)


def reduced(project, source, oracle):
    write(project, {"model.py": source})
    done = cli(project, "model.py", "--oracle", oracle, "--no-explain")
    assert done.returncode == 0, done.stderr
    out = project / "model-repro"
    return json.loads((out / "result.json").read_text()), (out / "repro.py").read_text()


def test_a_run_time_is_reduced_to_its_mechanism_with_a_fast_twin(project, one_route):
    result, repro = reduced(project, ROBOTS, "run_time>0.02")
    assert result["finding"]["mechanism"] == "cond_under_vmap" and "vmap(" in repro and "cond(" in repro
    assert "lax.map(" in (project / "model-repro" / "fast.py").read_text() and "listener" not in repro


def test_a_pair_is_reduced_to_two_loops_of_which_one_copies(project, one_route):
    result, repro = reduced(project, LEDGER, "time(statements)/time(balances)>4")
    assert result["finding"]["mechanism"] == "read_before_update" and repro.count(".at[") == 2


def test_ordinary_work_gets_its_own_call_under_a_title_that_finds_nothing_abnormal(project):
    result, repro = reduced(project, PRODUCTS, "run_time>0.005")
    assert result["title"].startswith("Nothing abnormal") and " @ " in repro and not result["fast"]
