from dataclasses import replace
from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax import lax
from lifting import STAGES, WEIGHTS, computation_of, exported, graph_of, inputs, run, source_of

from reducer.graph.cuts import cuts
from reducer.graph.hoist import around_lines, hoisted
from reducer.graph.knobs import knobs
from reducer.graph.model import Graph, Kind
from reducer.graph.pairs import with_shared_stacks
from reducer.graph.remove import without
from reducer.graph.roll import rolled
from reducer.graph.write import written
from reducer.program import knob
from reducer.program.canonical import canonicalize
from reducer.stages.lifting import hides_a_loop

pytestmark = pytest.mark.usefixtures("quick_compiles_here")


def traced(source):
    """The jaxpr of a written program's function, which shows that it is well typed."""
    assert canonicalize(source)[0] == source
    *definitions, call = source.splitlines()
    namespace = {}
    exec("\n".join(definitions), namespace)
    return eval(call.replace("f0(", "jax.make_jaxpr(f0)(", 1), namespace)


def at(graph, value):
    return knob.turned(written(replace(graph, knob=next(knobs(graph))))[0], value).source


def training_step(layers, x):
    def loss(layers):
        h = x
        for w, b in layers:
            h = h + jnp.tanh(h @ w + b)
        return (h**2).mean()

    value, grads = jax.value_and_grad(loss)(layers)
    return value, jax.tree.map(lambda p, g: p - 0.1 * g, layers, grads)


def network(depth=9):
    return replace(graph_of(training_step, [(WEIGHTS, WEIGHTS[0])] * depth, jnp.ones((3, 4))), calls=1)


def rates(c):
    return jnp.stack([c[0], *(c[2 * i] * c[2 * i + 1] / (1 + c[0]) for i in range(12))])


@partial(jax.jit, static_argnums=2)
def pyramid(x, scale, level):
    if not level:
        return x + 1
    pairs = x.reshape(-1, 2)
    return jnp.concatenate([pyramid(pairs[:, 0] * scale, scale, level - 1), pyramid(-pairs[:, 1], scale, level - 1)])


def assert_any_cuts_leave_it_well_typed(graph, choices):
    for choice in choices:
        found = cuts(graph)
        if found and (smaller := without(graph, found[choice % len(found)])).ops:
            graph = smaller
            traced(source_of(graph))


CHOICES = st.lists(st.integers(0, 10_000), min_size=4, max_size=4)


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(stages=STAGES, choices=CHOICES)
def test_no_cut_breaks_a_graph(stages, choices):
    assert_any_cuts_leave_it_well_typed(graph_of(computation_of(stages), *inputs()), choices)


@pytest.mark.parametrize(
    "make",
    [
        network,
        lambda: graph_of(lambda c: jax.jacrev(rates)(c).T, jnp.ones(26)),
        lambda: graph_of(lambda x: jax.grad(lambda x: pyramid(x, x[0], 4).sum())(x), jnp.ones(64)),
    ],
)
def test_no_cut_breaks_a_rolled_graph(make):
    graph = rolled(make())
    for seed in range(8):
        assert_any_cuts_leave_it_well_typed(graph, np.random.default_rng(seed).integers(0, 10_000, 3))


def test_layers_become_a_loop_over_lists_of_weights_that_are_differentiated():
    graph = rolled(network())
    source = at(graph, 5)
    assert source.count("tanh") == 1 and "jax.value_and_grad(" in source and "] * n" in source
    assert str(traced(source)).count("dot_general") == 3 * 5 - 1  # forwards, and backwards to weights and inputs


def test_a_changing_index_becomes_a_function_of_the_round_and_a_stack_takes_the_list():
    c = jnp.linspace(1, 2, 26)
    graph = rolled(graph_of(rates, c))
    assert "[(2 * v" in source_of(graph) and source_of(graph).count("/") == 1
    np.testing.assert_allclose(np.sort(run(graph, real=True)), np.sort(rates(c)), rtol=1e-6)
    assert [aval.shape for aval in (*traced(at(graph, 30)).in_avals, *traced(at(graph, 30)).out_avals)] == [
        (62,),
        (31,),
    ]


def test_rounds_that_differ_a_little_are_rolled_with_the_rest():
    def chain(x):
        for i in range(20):
            x = lax.cond(x[0] > 0, jnp.sin, jnp.cos, jnp.exp(x) if i % 7 == 3 else x)
        return x

    (loop,) = (op for op in rolled(graph_of(chain, jnp.ones(3))).ops if op.kind is Kind.LOOP)
    assert loop.length >= 20 and loop.carries == 1


def test_a_recursion_stays_one_function_whose_depth_is_free_of_the_shapes():
    graph = replace(graph_of(lambda x: pyramid(x, x[0], 4), jnp.ones(16)), calls=1)
    assert next(knobs(replace(graph, calls=0))).value == 4
    source = at(graph, 7)
    assert source.count("depth - 1") == 2 and traced(source).out_avals[0].shape == (16,)


def test_a_removed_operation_is_bypassed_or_else_becomes_an_argument_and_an_end_gives_way():
    graph = graph_of(lambda x: jnp.sin(jnp.exp(jnp.outer(x, x))).sum(), jnp.ones(3))
    keys = {op.text: op.key for op in graph.ops}
    assert source_of(without(graph, [keys["jnp.exp($0)"]])).count("jnp.ones(3)") == 1
    product = next(
        op.key for op in reversed(graph.ops) if op.outputs and "exp" not in op.text and op.key < keys["jnp.exp($0)"]
    )
    assert "a0 = jnp.ones((3, 3))" in source_of(without(graph, [product]))
    assert run(without(graph, [keys["$0.sum()"]])).shape == (3, 3)
    graph = graph_of(lambda x: jnp.exp(jnp.sin(x).sum()), jnp.ones(3))
    assert "sin" in source_of(without(graph, [op.key for op in graph.ops[1:3]]))


def test_a_closed_over_constant_stays_closed_over():
    graph = graph_of(lambda x: (WEIGHTS * x[0]).sum(0) + jnp.asarray(WEIGHTS).sum(1)[0], jnp.ones(3))
    needle = next(op for op in graph.ops if op.text == "$0.sum(axis=1)")
    alone = without(graph, [op.key for op in graph.ops if op is not needle and op.kind is not Kind.SINK])
    assert "def f0():" in source_of(alone) and "np.random" in source_of(alone)


def test_the_functions_of_a_pair_share_their_inputs_and_lose_the_same_operations():
    def layer(x):
        return jnp.tanh(x[:, None] * x).sum(0)

    pair = [lambda x: lax.map(layer, x[None])[0], layer]
    graph = without(Graph.from_json(exported(pair, jnp.ones(3))))
    assert written(graph)[0].timed == ("f0", "f1") and source_of(graph).endswith("f0(a0)\nf1(a0)\n")
    twins = {op.key for op in graph.ops if "tanh" in op.text}
    assert {len(twins & keys) for keys in cuts(graph)} == {0, 2}


def test_a_list_of_layers_and_their_stack_become_one_input():
    def layer(x, w):
        return jnp.tanh(x @ w) + jnp.cos(x)

    def scanned(x, stack, layers):
        return lax.scan(lambda x, w: (layer(x, w), None), x, stack)[0]

    pair = [scanned, lambda x, stack, layers: reduce(layer, layers, x)]
    raw = exported(pair, WEIGHTS, jnp.ones((5, 4, 4)), [WEIGHTS] * 5)
    namespace = {}
    exec(source_of(with_shared_stacks(rolled(without(Graph.from_json(raw))))), namespace)
    results = [namespace[name](namespace["a0"], namespace["a1"]) for name in ("f0", "f1")]
    np.testing.assert_allclose(*results, rtol=1e-5)


def test_hoisting_leaves_the_derivative_of_the_layers_without_the_optimiser_or_the_loss():
    texts = [op.text for op in hoisted(rolled(network())).ops]
    assert "grad" in texts and "jnp.tanh($0)" in texts and not any("0.1" in text or "**" in text for text in texts)


@pytest.mark.parametrize("rounds, is_hidden", [(1, False), (6, True)])
def test_a_loop_whose_shapes_grow_is_noticed_though_it_does_not_roll(rounds, is_hidden):
    def dense(x):
        for _ in range(rounds):
            x = jnp.concatenate([x, jnp.tanh(x) * 2])
        return x

    assert hides_a_loop(rolled(graph_of(dense, jnp.ones(3)))) == is_hidden


def test_nested_functions_of_one_name_are_no_recursion():
    inner = jax.jit(lambda x: jnp.sin(x))
    middle = jax.jit(lambda x: jnp.sort(inner(x)))
    outer = jax.jit(lambda x: jnp.cos(middle(x)))
    assert all(name in source_of(graph_of(outer, jnp.ones(3))) for name in ("sin", "sort", "cos"))


def test_a_recursion_may_call_itself_inside_a_branch():
    @partial(jax.jit, static_argnums=2)
    def tree(x, w, level):
        if not level:
            return x
        return lax.cond(x[0] > 0, lambda: tree(x * w, w, level - 1), lambda: x) + tree(-x, w, level - 1)

    source = source_of(graph_of(lambda x, w: tree(x, w, 3), jnp.ones(3), 2.0))
    assert source.count("depth - 1") == 2 and traced(source).out_avals[0].shape == (3,)


def test_the_knob_leaves_the_exponent_of_a_float_alone():
    assert "1e-12" in at(graph_of(lambda x: x + 1e-12, jnp.ones((12,) * 3)), 5)


def test_a_split_into_many_is_one_list_whose_length_is_the_knob():
    source = at(rolled(replace(graph_of(lambda x: jnp.split(x, 30)[::-1], jnp.ones(120)), calls=1)), 11)
    assert "jnp.split(a0, n)" in source and [aval.shape for aval in traced(source).out_avals] == [(4,)] * 11


@pytest.mark.parametrize(
    "function, argument, shape",
    [
        (jnp.concatenate, [jnp.ones(3)] * 20, (33,)),
        (lambda x: jnp.stack([x] * 20), jnp.ones(3), (11, 3)),
        (lambda x: jnp.stack(jnp.split(x, 20)), jnp.ones(60), (11, 3)),
    ],
)
def test_a_join_of_many_takes_a_list_whose_length_is_the_knob(function, argument, shape):
    assert traced(at(rolled(graph_of(function, argument)), 11)).out_avals[0].shape == shape


@pytest.mark.parametrize("branch", [lambda k, x: x * (k + 0.5), lambda k, x: jnp.minimum(x, k + 0.5)])
def test_many_alike_branches_become_one_that_differs_by_its_number(branch):
    graph = rolled(graph_of(lambda i, x: lax.switch(i, [partial(branch, k) for k in range(20)], x), 1, jnp.ones(3)))
    (switch,) = (e for e in traced(at(graph, 11)).eqns[0].params["jaxpr"].eqns if e.primitive.name == "cond")
    assert len(set(map(str, switch.params["branches"]))) == 11
    assert_any_cuts_leave_it_well_typed(graph, [1, 2, 3])


def lines_of(graph, *texts):
    return {op.origin for op in graph.ops if op.text in texts or op.kind in texts}


def test_a_finding_keeps_its_cond_under_vmap_and_a_stand_in_takes_the_cheap_branch():
    def costly(x):
        y = jnp.sort(x)
        return y.reshape(2, 2).ravel() + 1

    def lane(x):
        is_ready = jnp.cos(x).sum() > 0
        return lax.cond(is_ready, lambda x: x, costly, x)

    def step(x, _):
        y = jax.vmap(lane)(x)
        return jnp.tanh(y), None

    graph = graph_of(lambda x: lax.scan(step, x, length=5)[0], jnp.ones((3, 4)))
    first, second, *_ = around_lines(graph, lines_of(graph, Kind.COND, "jnp.sort($0)"))
    assert [op.kind for op in first.ops if op.blocks] == [Kind.VMAP, Kind.COND] and "scan" in source_of(second)
    assert "jnp.sort" in source_of(first) and "cos" not in source_of(first)
    assert "jnp.ones(3, bool)" in source_of(first)
    traced(source_of(first)), traced(source_of(second))
    assert not list(around_lines(graph, [("elsewhere.py", 1)]))


def test_a_finding_keeps_the_derivative_around_it():
    def loss(x):
        y = jnp.cos(x)
        pairs = jnp.exp(y[:, None] - y)
        return jnp.tanh(pairs).sum()

    graph = graph_of(lambda x: jax.grad(loss)(x), jnp.ones(3))
    source = source_of(next(around_lines(graph, lines_of(graph, "jnp.exp($0)"))))
    assert "grad(" in source and "exp" in source and "cos" not in source and "tanh" not in source


def test_a_finding_in_one_of_a_pair_keeps_the_like_operations_of_the_other():
    def read_first(x, i):
        return x.at[i].add(1.0), x[i]

    def write_first(x, i):
        x = x.at[i].add(1.0)
        return x, x[i]

    pair = [lambda x, i, step=step: lax.scan(step, jnp.cos(x), i) for step in (read_first, write_first)]
    graph = without(Graph.from_json(exported(pair, jnp.ones(9), jnp.arange(3))))
    first = next(around_lines(graph, [next(op.origin for op in graph.ops if ".add" in op.text)]))
    slow, fast = (sorted(op.text for op in f.walk() if op.outputs) for f in first.functions)
    assert slow == fast == ["", "$0.at[$1].add(1.0)", "$0[$1]"]
