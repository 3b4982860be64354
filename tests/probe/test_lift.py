import ast
import re

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax

from reducer.probe.lift import Unliftable, write_program

SIZE = 4
TABLE = np.array([2, -1, 0, 2])
WEIGHTS = np.linspace(-1, 1, SIZE * SIZE, dtype="float32").reshape(SIZE, SIZE)


def real_values(shape, dtype, value):
    return f"jnp.array({np.asarray(value).tolist()}, {dtype!r})"


def ones(shape, dtype, value):
    return f"jnp.ones({shape}, {dtype!r})"


def lift(function, *arguments, spell=ones, **options):
    return write_program(jax.make_jaxpr(function)(*arguments), list(arguments), spell, **options)


def run(source):
    *definitions, last_line = source.splitlines()
    namespace = {}
    exec("\n".join(definitions), namespace)
    return eval(last_line, namespace)


def body(source):
    (function,) = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    return [ast.unparse(statement) for statement in function.body]


def assert_lifts_faithfully(function, *arguments, **options):
    source = lift(function, *arguments, spell=real_values, **options)
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for got, wanted in zip(jax.tree.leaves(run(source)), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), source
        np.testing.assert_allclose(got.astype("complex64"), wanted.astype("complex64"), 1e-3, 1e-4, err_msg=source)


def inputs(seed=0):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(SIZE, SIZE))
    return jnp.asarray(matrix, "float32"), jnp.asarray(generator.integers(-SIZE, SIZE, SIZE), "int32")


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, gradient: (jnp.clip(gradient, -0.5, 0.5),))


def convolve(x):
    layouts = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x[None, :, :, None], x[:2, :3, None, None], (1, 1), "SAME", None, None, layouts)


def noise(x, i):
    first, second = jax.random.split(jax.random.fold_in(jax.random.key(i[0]), 3))
    rows = jax.vmap(lambda key: jax.random.uniform(key, (SIZE,), x.dtype))(jax.random.split(second, SIZE))
    return x * jax.random.bernoulli(first, 0.7, x.shape) + rows


# A layer maps a square matrix and a vector of indices to another such matrix.
LAYERS = {
    "dense": lambda x, i: jnp.tanh(x @ WEIGHTS + x[0]),
    "arithmetic": lambda x, i: 1 - (x - (2 - x)) / (1 + (-x) ** 2),
    "softmax": lambda x, i: jax.nn.softmax(x, axis=0) - x.mean(axis=1, keepdims=True),
    "gather": lambda x, i: x[i] + x[:, TABLE] * x[i, i] + x[i[0]],
    "mapped gather": lambda x, i: x + jax.vmap(lambda row, j: row[j])(x, i) + jnp.take_along_axis(x, i[None], 0),
    "scatter": lambda x, i: x.at[i].add(x).at[1:3].multiply(0.5).at[:, i[1]].set(2.0),
    "segments": lambda x, i: jax.ops.segment_sum(x, i, SIZE),
    "window": lambda x, i: lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i[0], 1), (2, 2)), (i[1], i[2])),
    "convolution": lambda x, i: jnp.sin(convolve(x)[0, :, :, 0]),
    "pooling": lambda x, i: lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 1), "SAME"),
    "random": noise,
    "custom derivatives": lambda x, i: jax.nn.relu(clip_gradient(x)) + 0.1 * x,
    "rearranging": lambda x, i: jnp.concatenate([x[::-2], jnp.pad(x.T[1:2], ((1, 0), (0, 0)))]).cumsum(1),
}


def scanned(layer):
    def step(carry, row):
        x, i, count = carry
        return (jnp.sin(layer(x, i) + row), i, count + 1), x.sum(0)

    def wrapped(x, i):
        (last, _, _), sums = lax.scan(step, (x, i, 0), x, reverse=True)
        return last + sums

    return wrapped


def looped(layer):
    def wrapped(x, i):
        # A while loop has no reverse derivative, so it runs beside the differentiated path.
        start = (lax.stop_gradient(x), 0)
        return x + lax.while_loop(lambda c: c[1] < i[0] % 3, lambda c: (jnp.sin(layer(c[0], i)), c[1] + 1), start)[0]

    return wrapped


WRAPPERS = {
    "scan": scanned,
    "while": looped,
    "cond": lambda layer: lambda x, i: lax.cond(i[1] > 0, layer, lambda x, i: -x, x, i),
    "switch": lambda layer: lambda x, i: lax.switch(i[2], [lambda x, i: x, layer, lambda x, i: x.T], x, i),
    "remat": jax.checkpoint,
    "jit": jax.jit,
    "grad": lambda layer: jax.grad(lambda x, i: jnp.sin(layer(x, i)).sum()),
    "vmap": lambda layer: lambda x, i: jax.vmap(layer)(jnp.stack([x, -x]), jnp.stack([i, i[::-1]])).mean(0),
}


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    stages=st.lists(
        st.tuples(st.sampled_from(list(LAYERS)), st.lists(st.sampled_from(list(WRAPPERS)), max_size=2, unique=True)),
        min_size=1,
        max_size=2,
    ),
    seed=st.integers(0, 100),
    keep_jit=st.booleans(),
)
def test_lifted_source_computes_what_the_original_does(stages, seed, keep_jit):
    def computation(x, i):
        for name, wrappers in stages:
            layer = LAYERS[name]
            for wrapper in wrappers:
                layer = WRAPPERS[wrapper](layer)
            x = layer(x, i)
        return x

    assert_lifts_faithfully(computation, *inputs(seed), keep_jit=keep_jit)


def test_every_layer_and_its_gradient_is_lifted():
    layers = [*LAYERS.values(), *map(WRAPPERS["grad"], LAYERS.values())]
    assert_lifts_faithfully(lambda x, i: [layer(x, i) for layer in layers], *inputs())


def test_every_kind_of_control_flow_is_lifted():
    layers = [wrapper(LAYERS["dense"]) for wrapper in WRAPPERS.values()] + [WRAPPERS["vmap"](looped(LAYERS["dense"]))]
    assert_lifts_faithfully(lambda x, i: [layer(x, i) for layer in layers], *inputs(1))


def test_linear_algebra_and_sorting_are_lifted():
    def computation(x, i):
        square = x @ x.T + jnp.eye(SIZE)
        return [
            (jnp.linalg.cholesky(square), jnp.linalg.solve(square, x), jnp.linalg.qr(x), jnp.linalg.svd(x)),
            (jnp.linalg.eigh(square), jnp.fft.irfft(jnp.fft.rfft(x) * 1j), jnp.fft.fft2(x).real),
            (jnp.argsort(x, axis=0), lax.top_k(x, 2), x.argmax(1), jnp.searchsorted(jnp.sort(x[0]), x[1])),
            lax.reduce((x, x), (0.0, 1.0), lambda p, q: (p[0] + q[0], p[1] * q[1]), (0,)),
        ]

    assert_lifts_faithfully(computation, *inputs())


def test_narrow_dtypes_and_integer_operators_keep_their_meaning():
    def computation(x, i):
        small, words = i.astype("int8"), i.astype("uint32")
        return [
            (
                i // 3,
                i % 3,
                i >> 1,
                lax.shift_right_logical(i, 1),
                words ^ np.uint32(4_000_000_000),
                ~(i > 0) == (i < 2),
            ),
            (small.sum(dtype="int8"), small * 100, jnp.where(i > 0, np.int8(1), np.int8(2)), lax.population_count(i)),
            (x.astype("bfloat16") * 0.1, jnp.full(2, 3, "float16"), jnp.float32(1) / 0, jax.scipy.special.erf(x)),
            jax.extend.random.threefry_2x32((words[0], words[1]), words),
        ]

    assert_lifts_faithfully(computation, *inputs())


def test_operators_and_subscripts_are_written_as_a_person_would():
    operators = lift(lambda x, i: jnp.where(x > 0, x.T @ x + x.sum(axis=1), 0)[1:3], *inputs())
    assert body(operators) == ["return jnp.where(x0 > 0.0, x0.T @ x0 + x0.sum(axis=1), 0.0)[1:3]"]
    subscripts = lift(lambda x, i: x.at[i].set(1)[i[0]], *inputs())
    assert body(subscripts) == ["return x0.at[x1].set(1.0)[x1[0]]"]


def test_repeated_layers_come_out_as_identically_shaped_statements():
    def network(x, i):
        for _ in range(120):
            x = jnp.tanh(x @ WEIGHTS + 1)
        return x

    assert {re.sub(r"[vx]\d+", "v", line) for line in body(lift(network, *inputs()))[:-1]} == {
        "v = jnp.tanh(v @ c0 + 1.0)"
    }


def test_unused_and_unchanged_carries_are_removed():
    def computation(x, i):
        return lax.scan(lambda c, _: ((c[0] * c[1], c[1], c[2] + 1), c[0]), (x, x, i), length=7)[0][0]

    step, loop, _ = body(lift(computation, *inputs()))
    assert step == "def step0(v0, _):\n    return (v0 * x0, None)"
    assert loop.endswith("= lax.scan(step0, x0, length=7)")


def test_no_array_contents_or_names_of_the_program_appear():
    salaries = np.array([31337.0, 27182.0], "float32")

    @jax.jit
    def payroll(bonus):
        return bonus * salaries

    source = lift(lambda bonus: payroll(bonus) + salaries, jnp.array([16180.0, 14142.0]), keep_jit=True)
    assert not re.search("31337|27182|16180|14142|payroll|bonus|salaries", source)
    assert source.count("@jax.jit") == 2


def test_keys_and_empty_arrays_need_no_stand_in_from_the_caller():
    keys = jax.random.split(jax.random.key(5), 3)
    source = lift(lambda keys, empty: jax.random.normal(keys[1]) + empty.sum(), keys, jnp.ones((0, 2)), spell=None)
    assert run(source).shape == ()


def test_donated_arguments_stay_donated():
    source = lift(lambda x, i: x + 1, *inputs(), donated=[0])
    assert "donate_argnums=0" in source
    assert run(source).shape == (SIZE, SIZE)


def test_callbacks_become_zeros_or_nothing():
    def computation(x, i):
        jax.debug.print("{}", x)
        return x + jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    assert body(lift(computation, *inputs())) == ["return x0 + 0.0"]


def library_primitive(implementation):
    primitive = (getattr(jax.extend.core, "Primitive", None) or jax.core.Primitive)("library_op")
    primitive.def_abstract_eval(lambda x: x)
    primitive.def_impl(implementation)
    return primitive


def test_a_primitive_of_a_library_is_lifted_through_its_implementation():
    assert body(lift(library_primitive(jnp.cos).bind, 1.0)) == ["return jnp.cos(x0)"]


def test_an_opaque_primitive_is_named_in_the_error_only_if_it_is_live():
    opaque = library_primitive(np.cos)
    with pytest.raises(Unliftable, match="library_op"):
        lift(opaque.bind, 1.0)
    assert body(lift(lambda x: (opaque.bind(x), -x)[1], 1.0)) == ["return -x0"]
