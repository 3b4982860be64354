"""Lifts a function in this process, and the computations that the lifter's and the graph's tests share."""

import contextlib
import re

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import strategies as st
from jax import lax

from reducer.graph.model import Graph
from reducer.graph.recursion import with_uniform_recursions
from reducer.graph.remove import without
from reducer.graph.write import written
from reducer.probe.lift import noting, transformations
from reducer.probe.lift.capture import Captured, export
from reducer.probe.lift.read import Reader

SIZE = 4
TABLE = np.array([2, -1, 0, 2])
WEIGHTS = np.linspace(-1, 1, SIZE * SIZE, dtype="float32").reshape(SIZE, SIZE)


@contextlib.contextmanager
def recording():
    transformations.install(lambda: True)
    stop_noting = noting.install()
    try:
        yield
    finally:
        stop_noting()
        vars(jax).update(transformations.REAL)


def exported(functions, *arguments, keeps_calls=True, donated=()):
    with recording():
        jaxprs = [jax.make_jaxpr(lambda *xs, f=f: f(*xs))(*arguments) for f in functions]
    given = [{"real": Real(argument)} for argument in jax.tree.leaves(arguments)]
    reader = Reader(lambda file: "tests" in file, keeps_calls)
    return export(
        [Captured(jaxpr, donated, (), given) for jaxpr in jaxprs], reader, lambda array: {"real": Real(array)}
    )


class Real:
    """Compared by identity, as a description would be by its content."""

    def __init__(self, array):
        self.array = array


def graph_of(function, *arguments, **options):
    return without(with_uniform_recursions(Graph.from_json(exported([function], *arguments, **options))))


def source_of(graph):
    return written(graph)[0].source


def run(graph, real=False):
    """With the arrays that it was lifted with, or else with the synthetic ones."""
    inputs = [value.input for value in graph.functions[0].free]
    arrays = {stem: [i.data.get("real") for i in inputs if i.constant == (stem == "c")] for stem in "ac"}

    def given(found):
        is_real = real and arrays[found[1]][int(found[2])]
        return f"{found[1]}{found[2]} = arrays['{found[1]}'][{found[2]}].array" if is_real else found[0]

    *definitions, last_line = re.sub(r"(?m)^([ac])(\d+) = .*", given, source_of(graph)).splitlines()
    namespace = {"arrays": arrays}
    exec("\n".join(definitions), namespace)
    return eval(last_line, namespace)


def inputs(seed=0):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(SIZE, SIZE))
    return jnp.asarray(matrix, "float32"), jnp.asarray(generator.integers(-SIZE, SIZE, SIZE), "int32")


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
    "custom derivatives": lambda x, i: jax.nn.relu(x) + jax.nn.gelu(x, approximate=False),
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


def with_aux(layer):
    def wrapped(x, i):
        def loss(params, i):
            y = layer(params["w"] * params["b"], i)
            return jnp.sin(y).mean(), {"y": y, "name": "layer"}

        (value, aux), grads = jax.value_and_grad(loss, has_aux=True)({"w": x, "b": x[0]}, i)
        return value * aux["y"] + grads["w"] + grads["b"]

    return wrapped


WRAPPERS = {
    "scan": scanned,
    "while": looped,
    "cond": lambda layer: lambda x, i: lax.cond(i[1] > 0, layer, lambda x, i: -x, x, i),
    "switch": lambda layer: lambda x, i: lax.switch(i[2], [lambda x, i: x, layer, lambda x, i: x.T], x, i),
    "jvp": lambda layer: lambda x, i: jax.jvp(lambda x: layer(x, i), (x,), (jnp.cos(x),))[1],
    "vjp": lambda layer: lambda x, i: jax.vjp(lambda x: layer(x, TABLE), x)[1](jnp.cos(x))[0] + i,
    "jacrev": lambda layer: lambda x, i: jax.jacrev(lambda row: layer(x * row, i).sum(0))(x[0]),
    "value and aux": with_aux,
    "remat": jax.checkpoint,
    "jit": jax.jit,
    "grad": lambda layer: jax.grad(lambda x, i: jnp.sin(layer(x, i)).sum()),
    "vmap": lambda layer: lambda x, i: jax.vmap(layer)(jnp.stack([x, -x]), jnp.stack([i, i[::-1]])).mean(0),
}


STAGES = st.lists(
    st.tuples(st.sampled_from(list(LAYERS)), st.lists(st.sampled_from(list(WRAPPERS)), max_size=2, unique=True)),
    min_size=1,
    max_size=2,
)


def computation_of(stages):
    def computation(x, i):
        for name, wrappers in stages:
            layer = LAYERS[name]
            for wrapper in wrappers:
                layer = WRAPPERS[wrapper](layer)
            x = layer(x, i)
        return x

    return computation
