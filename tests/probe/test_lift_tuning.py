"""Lifting keeps what an accelerator's user tunes, or says that it could not."""

import contextlib
import re

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from lifting import exported, graph_of, inputs, run, source_of

from reducer.probe.lift import losses

pytestmark = pytest.mark.usefixtures("quick_compiles_here")

POLICIES = jax.checkpoint_policies
X = inputs()[0]


def needs(owner, name):
    return pytest.mark.skipif(not hasattr(owner, name), reason=f"this jax has no {name}")


@contextlib.contextmanager
def turned_on(option):
    if option not in jax.config.values:
        pytest.skip(f"this jax has no {option}")
    before = jax.config.values[option]
    jax.config.update(option, True)
    try:
        yield
    finally:
        jax.config.update(option, before)


def module_of(function, *arguments):
    """Its operations with their attributes and types, in any order."""
    text = jax.jit(function).lower(*arguments).as_text()
    return sorted(re.sub(r"%[\w#]+", "%", line) for line in re.findall(r"stablehlo\..*", text))


def lifted_module(function, *arguments):
    source, namespace = source_of(graph_of(function, *arguments)), {}
    exec(source.rpartition("\nf0(")[0], namespace)
    return module_of(namespace["f0"], *arguments)


def ragged(x):
    small = x.astype("bfloat16")
    return lax.ragged_dot(small, small[None], jnp.full(1, 4), "highest", preferred_element_type=jnp.float32)


def through_the_host(x):
    return jax.device_put(jax.device_put(x, jax.memory.Space.Host), jax.memory.Space.Device) * x


@pytest.mark.parametrize(
    "function, text",
    [
        pytest.param(
            lambda x: jnp.matmul(x, x, precision=lax.DotAlgorithmPreset.BF16_BF16_F32_X3),
            "precision=lax.DotAlgorithmPreset.BF16_BF16_F32_X3",
            marks=needs(lax, "DotAlgorithmPreset"),
        ),
        pytest.param(
            lambda x: lax.dot(x, x, precision=lax.DotAlgorithm(jnp.bfloat16, jnp.bfloat16, jnp.float32, 1, 1, 6)),
            "precision=lax.DotAlgorithm(jnp.bfloat16, jnp.bfloat16, jnp.float32, 1, 1, 6, False)",
            marks=needs(lax, "DotAlgorithm"),
        ),
        pytest.param(ragged, "preferred_element_type=jnp.float32", marks=needs(lax, "ragged_dot_general")),
        pytest.param(
            lambda x: lax.exp(lax.tanh(x, accuracy=lax.AccuracyMode.HIGHEST), accuracy=lax.Tolerance(ulps=2)),
            "lax.tanh(a0, accuracy=lax.AccuracyMode.HIGHEST)\n    v1 = lax.exp(v0, accuracy=lax.Tolerance(ulps=2))",
            marks=needs(lax, "Tolerance"),
        ),
        pytest.param(through_the_host, "jax.memory.Space.Host", marks=needs(jax, "memory")),
    ],
    ids=["preset", "algorithm", "ragged", "accuracy", "host"],
)
def test_an_option_of_an_operation_is_kept(function, text):
    source = source_of(graph_of(function, X))
    assert text in source, source
    namespace = {}
    exec(source.rpartition("\nf0(")[0], namespace)
    traced = [jax.make_jaxpr(each)(X) for each in (function, namespace["f0"])]
    options = [re.findall(r"(?:precision|devices)=.*", str(each).replace(" preferred", "\n")) for each in traced]
    assert options[0] == options[1]


def gradient_under(policy):
    def layer(x):
        y = checkpoint_name(jnp.sin(x @ x), "payroll")
        return jnp.cos(checkpoint_name(jnp.tanh(y), "bonus"))

    return lambda x: jax.grad(lambda x: jax.checkpoint(layer, policy=policy)(x).sum())(x)


OFFLOADING = {"offload_src": "device", "offload_dst": "pinned_host"}


@pytest.mark.parametrize(
    "policy, text",
    [
        (POLICIES.dots_saveable, "dots_saveable"),
        (lambda primitive, *_, **__: primitive.name == "dot_general", "dots_saveable"),
        (POLICIES.save_any_names_but_these("payroll"), 'save_only_these_names("a")'),
        (POLICIES.save_from_both_policies(POLICIES.dots_saveable, POLICIES.save_only_these_names("bonus")), "both"),
        pytest.param(POLICIES.offload_dot_with_no_batch_dims(**OFFLOADING), "offload_dot", marks=needs(jax, "memory")),
        pytest.param(
            POLICIES.save_and_offload_only_these_names(
                names_which_can_be_saved=["bonus"], names_which_can_be_offloaded=["payroll"], **OFFLOADING
            ),
            'saved=["a"], names_which_can_be_offloaded=["b"]',
            marks=needs(jax, "memory"),
        ),
    ],
    ids=["public", "its own", "names", "both", "offloaded products", "offloaded names"],
)
def test_a_checkpoint_keeps_its_policy_under_neutral_names(policy, text):
    source = source_of(graph_of(function := gradient_under(policy), X))
    assert text in source and "jax.grad" in source and not re.search("payroll|bonus", source)
    assert lifted_module(function, X) == module_of(function, X)


@needs(lax, "optimization_barrier")
def test_a_checkpoint_in_a_derivative_that_is_written_out_still_recomputes():
    assert "lax.optimization_barrier(" in source_of(graph_of(gradient_under(None), X, keeps_calls=False))


@pytest.mark.parametrize(
    "function, lost",
    [
        (jnp.sin, []),
        (gradient_under(lambda primitive, *_, **__: primitive.name == "tanh"), [losses.POLICY]),
        (lambda x: jax.pure_callback(abs, x, x), [losses.CALLBACK]),
    ],
)
def test_what_cannot_be_kept_is_named(function, lost):
    assert exported([function], X)["lost"] == lost


@needs(jax, "new_ref")
@pytest.mark.parametrize(
    "around", [lambda f: f, jax.jit, lambda f: lambda x: jax.grad(f)(x)], ids=["alone", "jit", "grad"]
)
def test_data_flows_through_a_ref(around):
    def function(x):
        ref = jax.new_ref(jnp.sin(x))
        ref[0] += x[1]
        return (ref[...] * x).sum()

    assert exported([around(function)], X)["lost"] == []
    assert jnp.allclose(run(graph_of(around(function), X), real=True), around(function)(X))


def test_a_high_level_custom_vjp_keeps_its_derivative():
    with turned_on("jax_custom_vjp3"):
        halved = jax.custom_vjp(lambda x: x)
        halved.defvjp(lambda x: (x, None), lambda _, gradient: (gradient / 2,))
        graph = graph_of(lambda x: jax.grad(lambda x: (halved(x) * x).sum())(x), X)
    assert jnp.allclose(run(graph, real=True), 1.5 * X)


def test_a_high_level_checkpoint_stays_one_with_its_policy():
    with turned_on("jax_remat3"):
        source = source_of(graph_of(gradient_under(POLICIES.save_only_these_names("bonus")), X))
    assert 'policy=jax.checkpoint_policies.save_only_these_names("a")' in source and "checkpoint_name(" in source
