"""Lifting from an unmodified program, in a trial."""

import re
import textwrap

import jax
import pytest

from oracles.reading import Stop
from reducer.graph.model import Graph
from reducer.graph.remove import without
from reducer.graph.write import written

pytestmark = pytest.mark.usefixtures("quick_compiles")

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


ON_A_MESH = """
import os
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
"""
MANY_AXES = """
mesh = Mesh(np.array(jax.devices()[:4]).reshape(1, 2, 1, 1, 1, 1, 1, 2, 1), [f"payroll{i}" for i in range(9)])
def culprit(x):
    return jax.lax.with_sharding_constraint(x @ x, NamedSharding(mesh, P(P.UNCONSTRAINED, "payroll1"))) + 1
x = jax.device_put(jnp.ones((8, 8)), NamedSharding(mesh, P("payroll7")))
jax.jit(culprit, out_shardings=NamedSharding(mesh, P()))(x)
"""
EXPLICIT = """
jax.set_mesh(jax.make_mesh((4, 2), ("payroll", "bonus"), (jax.sharding.AxisType.Explicit,) * 2))
def culprit(x, w, i):
    y = jnp.matmul(x, w, out_sharding=P("payroll", None)) + jnp.ones((8, 8), out_sharding=P("payroll", None))
    return jax.sharding.reshard(y, P(None, "bonus")).at[i].get(out_sharding=P(None, "bonus"))
x, w = jax.device_put((jnp.ones((8, 8)),) * 2, (P("payroll", "bonus"), P("bonus", None)))
jax.jit(culprit)(x, w, np.arange(4))
"""
PARTLY_MANUAL = """
mesh = Mesh(np.array(jax.devices()).reshape(4, 2), ("payroll", "bonus"))
def pairs(x):
    return jax.lax.psum(x, "payroll", axis_index_groups=[[0, 1], [2, 3]])
def culprit(x):
    specs = {"in_specs": P("payroll"), "out_specs": P("payroll")}
    return jax.shard_map(pairs, mesh=mesh, axis_names={"payroll"}, check_vma=False, **specs)(x)
jax.jit(culprit)(jax.device_put(jnp.ones((8, 8)), NamedSharding(mesh, P("payroll", "bonus"))))
"""
has_explicit_axes = pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="this jax spells it otherwise")


def lifted(run_trial, source, line=-1, before_xla=False, fresh=True, **job):
    source = textwrap.dedent(source)
    stop = Stop(culprit="culprit", culprit_line=len(source.splitlines()) + 1 + line, before_xla=before_xla)
    trial = run_trial(source, lift=True, fresh=fresh, stop=stop, **job)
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


@pytest.mark.parametrize(
    "program, parts",
    [
        (MANY_AXES, ["[:4]).reshape(1, 2, 1, 1, 1, 1, 1, 2, 1)", 'P("b")', 'P(P.UNCONSTRAINED, "y")', "P())"]),
        pytest.param(EXPLICIT, ['P("x", None)', 'P(None, "y")'], marks=has_explicit_axes),
        pytest.param(PARTLY_MANUAL, ['axis_names={"x"}', "groups=((0, 1), (2, 3))"], marks=has_explicit_axes),
    ],
    ids=["many axes over some devices", "explicit axes", "some axes manual"],
)
def test_a_sharded_computation_is_lifted_with_the_same_communication(run_trial, program, parts):
    def collectives(source, name):
        hlo = run_trial(source, {"focus": "compile_time"}, hlo=True, stop=Stop(culprit=name)).measurement.optimized_hlo
        return sorted(re.findall(r"= (\w+\[[\d,]*\])\S* (all-\w+|all-to-all|collective-permute)\(", hlo))

    source = lifted(run_trial, ON_A_MESH + program, fresh=False)[0].source
    short = source.replace("jax.sharding.PartitionSpec", "P")
    assert [part for part in parts if part not in short] == [] and "payroll" not in source, source
    assert collectives(source, "f0") == collectives(ON_A_MESH + program, "culprit") != []


@pytest.mark.skipif(not hasattr(jax, "new_ref"), reason="this jax has no Refs")
@pytest.mark.parametrize("call", ["jax.jit(culprit)(ref)", "jax.jit(culprit)()"])
def test_a_ref_becomes_a_donated_argument_and_a_result(run_trial, call):
    start = "import jax\nref = jax.new_ref(jax.numpy.ones(3))\n"
    source = lifted(run_trial, f"{start}def culprit(r=ref):\n    r[...] = -r[...]\n{call}", fresh=False)[0].source
    assert "donate_argnums=0" in source and "= -a0" in source and not run_trial(source).error
