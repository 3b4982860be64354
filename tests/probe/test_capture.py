"""Lifting from an unmodified program, in a trial."""

import textwrap

import pytest

from oracles.reading import Stop
from reducer.graph.model import Graph
from reducer.graph.remove import without
from reducer.graph.write import written

SHARDED = """
    import os
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
    import jax
    import jax.numpy as jnp
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
    try:
        from jax import shard_map
    except ImportError:
        from jax.experimental.shard_map import shard_map

    mesh = Mesh(np.array(jax.devices()), "payroll")

    def exchange(x):
        shifted = jax.lax.ppermute(x, "payroll", [(i, (i + 1) % 4) for i in range(4)])
        return shifted + jax.lax.psum(x, "payroll") * jax.lax.all_gather(x, "payroll").sum()

    @jax.jit
    def culprit(x):
        y = shard_map(exchange, mesh=mesh, in_specs=P("payroll"), out_specs=P("payroll"))(x)
        return jax.lax.with_sharding_constraint(y, NamedSharding(mesh, P()))

    culprit(jax.device_put(jnp.ones(8), NamedSharding(mesh, P("payroll"))))
"""
TWO_CALLS = """
    import jax
    from jax import grad
    jax.config.update("jax_enable_x64", True)

    culprit = lambda x: grad(jax.numpy.sin)(x)
    culprit.__name__ = "culprit"
    jax.jit(lambda x: -x)(1.0)
    jax.jit(culprit)(7.0)
    raise SystemExit("it went on after the culprit")
"""


def lifted(run_trial, source, line=-1, before_xla=False, **job):
    source = textwrap.dedent(source)
    stop = Stop(culprit="culprit", culprit_line=len(source.splitlines()) + 1 + line, before_xla=before_xla)
    trial = run_trial(source, lift=True, fresh=True, stop=stop, **job)
    assert not trial.error
    return written(without(Graph.from_json(trial.details["lifted"]["graphs"][0])))


@pytest.mark.parametrize("before_xla", [True, False])
def test_the_culprit_is_taken_with_its_settings_and_the_program_goes_no_further(run_trial, before_xla):
    program, origins = lifted(run_trial, TWO_CALLS, line=-2, before_xla=before_xla)
    assert "jax.jit(jax.grad(" in program.source and "'jax_enable_x64', True" in program.source
    assert [line for text, (_, line) in origins.items() if "sin" in text] == [6]
    assert not run_trial(program.source).error


def test_a_function_of_jax_that_is_called_eagerly_stays_that_call(run_trial):
    source = "from jax.numpy import ones, roll\nroll(ones(9), 2)\n"
    trial = run_trial(source, lift=True, fresh=True, stop=Stop(culprit="_roll_static", culprit_line=2))
    assert [op.text for op in without(Graph.from_json(trial.details["lifted"]["graphs"][0])).ops] == [
        "jnp.roll($0, 2)",
        "",
    ]


def test_shardings_and_collectives_are_lifted_with_neutral_names(run_trial):
    source = lifted(run_trial, SHARDED)[0].source
    assert "payroll" not in source and "device_put" in source and "with_sharding_constraint" in source
    trial = run_trial(source, fresh=True)
    assert not trial.error
    assert {"all_reduce", "all_gather", "collective_permute"} <= {
        name for computation in trial.measurement.computations for name in computation.operations
    }


def test_two_timed_callables_are_lifted_over_the_same_input(run_trial):
    source = "import jax\nx = jax.numpy.arange(5.0)\nslow, fast = jax.jit(lambda x: x**2), jax.jit(lambda x: x * x)\n"
    program, _ = lifted(run_trial, source + "fast(x)\nslow(x)\n", calls=("slow", "fast"))
    assert program.source.index("** 2") < program.source.index("a0 * a0")
    assert program.source.endswith("f0(a0)\nf1(a0)\n")
