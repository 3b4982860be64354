import re

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from lifting import LAYERS, SIZE, STAGES, WRAPPERS, computation_of, exported, graph_of, inputs, looped, run, source_of

from reducer.graph.model import Kind
from reducer.program.canonical import canonicalize

pytestmark = pytest.mark.usefixtures("quick_compiles_here")


def assert_lifts_faithfully(function, *arguments, **options):
    graph = graph_of(function, *arguments, **options)
    source, expected = source_of(graph), jax.tree.leaves(jax.jit(function)(*arguments))
    assert canonicalize(source)[0] == source
    for got, wanted in zip(jax.tree.leaves(run(graph, real=True)), expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), source
        np.testing.assert_allclose(got.astype("complex64"), wanted.astype("complex64"), 1e-3, 1e-4, err_msg=source)
    return source


def texts(function, *arguments):
    return [op.text for op in graph_of(function, *arguments).ops if op.kind is not Kind.SINK]


@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(stages=STAGES, seed=st.integers(0, 100), keeps_calls=st.booleans())
def test_lifted_source_computes_what_the_original_does(stages, seed, keeps_calls):
    assert_lifts_faithfully(computation_of(stages), *inputs(seed), keeps_calls=keeps_calls)


def test_every_layer_and_its_gradient_is_lifted():
    def computation(x, i):
        return [(layer(x, i), WRAPPERS["grad"](layer)(x, i)) for layer in LAYERS.values()]

    assert "jax.grad" not in assert_lifts_faithfully(computation, *inputs(), keeps_calls=False)


def test_control_flow_and_transformations_stay_calls():
    def computation(x, i):
        layers = [wrapper(LAYERS["dense"]) for wrapper in WRAPPERS.values()]
        return [layer(x, i) for layer in (*layers, WRAPPERS["vmap"](looped(LAYERS["dense"])))]

    source = assert_lifts_faithfully(computation, *inputs(1))
    assert all(f"jax.{name}(" in source for name in ("grad", "value_and_grad", "jacrev", "jvp", "vjp", "vmap"))
    assert_lifts_faithfully(computation, *inputs(1), keeps_calls=False)


def test_an_associative_scan_stays_one_call():
    def compose(p, q):
        return p[0] * q[0], q[0] * p[1] + q[1]

    def computation(x, i):
        def loss(x):
            return lax.associative_scan(jax.vmap(compose), (x, x + 1))[1].sum()

        return jax.grad(loss)(x), lax.associative_scan(jnp.maximum, x, reverse=True, axis=1)

    assert assert_lifts_faithfully(computation, *inputs()).count("lax.associative_scan(") == 2


def test_an_associative_scan_whose_function_is_no_lambda_is_written_out():
    def computation(x, i):
        return lax.associative_scan(lambda p, q: p + q * x[0, 0], x), lax.associative_scan(
            jax.jit(lambda p, q: p + q), x
        )

    assert "associative_scan" not in assert_lifts_faithfully(computation, *inputs())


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


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, gradient: (jnp.clip(gradient, -0.5, 0.5),))


def test_a_call_with_a_derivative_of_its_own_is_written_out_and_no_other():
    def computation(x, i):
        return jax.grad(lambda x: (9 * clip_gradient(x)).sum())(x), jax.hessian(lambda x: jnp.sin(x).prod())(x[0])

    source = assert_lifts_faithfully(computation, *inputs())
    assert "jax.hessian(" in source and "grad" not in source


def test_rare_primitives_are_spelled():
    def computation(x, i):
        found = [x.at[i].apply(jnp.sin), lax.linalg.tridiagonal(x), lax.rng_bit_generator(i.astype("uint32"), (3,))]
        found.append(jax.random.poisson(jax.random.key(0), jnp.abs(x), dtype="int8"))
        if hasattr(lax, "ragged_dot_general"):
            found += [lax.ragged_dot(x, x[None], jnp.array([SIZE])), jnp.linalg.qr(x, mode="raw")]
        return found

    assert_lifts_faithfully(computation, *inputs())


def test_operators_subscripts_and_functions_are_written_as_a_person_would():
    assert texts(lambda x, i: jnp.where(x > 0, x.T @ x, 0)[1:3], *inputs()) == [
        *("$0 > 0.0", "$0.T", "$0 @ $1", "jnp.where($0, $1, 0.0)", "$0[1:3]")
    ]
    assert texts(lambda x, i: x.at[i].set(1)[i[0]], *inputs()) == ["$0.at[$1].set(1.0)", "$0[0]", "$0[$1]"]
    assert texts(lambda x, i: jnp.linalg.solve(jax.nn.softmax(x, axis=0), jax.nn.relu(x)), *inputs()) == [
        *("jax.nn.softmax($0, axis=0)", "jax.nn.relu($0)", "jnp.linalg.solve($0, $1)")
    ]
    assert texts(lambda x, i: jnp.stack([i] * 20), *inputs()) == [f"jnp.stack([{', '.join(['$0'] * 20)}])"]


def segments_differentiated(x, i):
    return jax.grad(lambda x: jax.ops.segment_max(x, i, 5)[0].sum(), allow_int=False)(x)


def sampled(x, i):
    return jax.random.categorical(jax.random.key(i[0]), x[0], shape=(7,))


@pytest.mark.parametrize(
    "function, text",
    [
        (lambda x, i: jax.scipy.signal.convolve(x, x, mode="same"), 'jax.scipy.signal.convolve($0, $0, mode="same")'),
        (lambda x, i: jax.scipy.ndimage.map_coordinates(x, [i, i], 1), "map_coordinates($0, [$1, $1], 1)"),
        (lambda x, i: jnp.unique(i, size=3, return_counts=True), "jnp.unique($0, size=3, return_counts=True)"),
        (lambda x, i: jax.image.resize(x, (6, 6), "linear"), 'jax.image.resize($0, (6, 6), "linear")'),
        (lambda x, i: [jnp.roll(x, shift) for shift in (1, 3)][1], "jnp.roll($0, 3)"),
        (segments_differentiated, "segment_max($0, $1, 5)"),
        (lambda x, i: x * jnp.linspace(0, 1, 4), "jnp.linspace(0, 1, 4)"),
        (sampled, "jax.random.categorical($0, $1, shape=(7,))"),
    ],
)
def test_a_public_call_stays_one_operation_with_its_options(function, text):
    assert any(found.endswith(text) for found in texts(function, *inputs()))
    assert_lifts_faithfully(function, *inputs())


def test_a_call_whose_arguments_may_be_private_is_written_out():
    def computation(x, i):
        return jnp.einsum("pay,pay->p", x[None], x[None] + 1, optimize=False), jnp.isin(i, np.array([31337, 27182]))

    assert not re.search("pay|31337", source_of(graph_of(computation, *inputs())))


def test_a_switch_clamps_its_own_index():
    assert texts(lambda x, i: lax.switch(i[0], [jnp.sin, jnp.cos, jnp.exp], x), *inputs())[:2] == ["$0[0]", ""]


def test_unused_and_unchanged_carries_are_removed():
    def computation(x, i):
        return lax.scan(lambda c, _: ((c[0] * c[1], c[1], c[2] + 1), c[0]), (x, x, i), length=7)[0][0]

    source = assert_lifts_faithfully(computation, *inputs())
    assert "lax.scan(g0, a0, length=7)" in source and "+ 1" not in source


def test_no_array_contents_or_names_of_the_program_appear():
    salaries = np.array([31337.0, 27182.0], "float32")

    @jax.jit
    def payroll(bonus):
        return bonus * salaries

    source = source_of(graph_of(lambda bonus: payroll(bonus) + salaries, jnp.array([16180.0, 14142.0])))
    assert not re.search("31337|27182|16180|14142|payroll|bonus|salaries", source)
    assert source.count("@jax.jit") == 2


def test_keys_and_empty_arrays_have_stand_ins():
    keys = jax.random.split(jax.random.key(5), 3)
    assert (
        run(graph_of(lambda keys, empty: jax.random.normal(keys[1]) + empty.sum(), keys, jnp.ones((0, 2)))).shape == ()
    )


def test_donated_arguments_stay_donated():
    graph = graph_of(lambda x, i: x + 1, *inputs(), donated=[True])
    assert "donate_argnums=0" in source_of(graph) and run(graph).shape == (SIZE, SIZE)


def test_callbacks_become_zeros_or_nothing():
    def computation(x, i):
        jax.debug.print("{}", x)
        return x + jax.pure_callback(np.sin, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    assert texts(computation, *inputs()) == ["$0 + 0.0"]


def library_primitive(implementation):
    primitive = (getattr(jax.extend.core, "Primitive", None) or jax.core.Primitive)("library_op")
    primitive.def_abstract_eval(lambda x: x)
    primitive.def_impl(implementation)
    return primitive


def test_a_primitive_of_a_library_is_lifted_through_its_implementation():
    assert texts(library_primitive(jnp.cos).bind, 1.0) == ["jnp.cos($0)"]


@pytest.mark.parametrize("after, left", [(jnp.sin, ["-$0", "jnp.sin($0)"]), (lambda x: x, ["-$0"])])
def test_an_opaque_primitive_is_bypassed(after, left):
    opaque = library_primitive(np.cos)
    assert exported([opaque.bind], 1.0)["unspelled"] == ["library_op"]
    assert texts(lambda x: after(opaque.bind(-x)), 1.0) == left
