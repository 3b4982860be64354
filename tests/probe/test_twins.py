"""Each twin is offered at its line with the same results. Where it does not fit, it is not offered, or differs."""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.interpreters import partial_eval
from jax.scipy import signal

from reducer.probe.costs import hlo
from reducer.probe.costs.bench import Compiled, Form, same_results
from reducer.probe.costs.machine import Machine
from reducer.probe.costs.messages import Mechanism
from reducer.probe.costs.operations import operations_of
from reducer.probe.costs.repetition import repetitions
from reducer.probe.costs.running import estimated_shares
from reducer.probe.costs.sites import Site
from reducer.probe.costs.specimens import PythonCall, Specimen
from reducer.probe.twins import (
    branches,
    carries,
    checkpoint,
    constants,
    donation,
    guards,
    jacobians,
    mapping,
    options,
    retracing,
    rolling,
    sorting,
)
from reducer.probe.twins.twin import Suspect

MACHINE = Machine(1e-11, 1e-10, 1e-6, 1e-4, 1e-3)
X = np.linspace(-1, 1, 48, dtype="float32")
SQUARE = np.sin(np.arange(48 * 48, dtype="float32")).reshape(48, 48) / 7
TABLE = np.ones((400, 300), "float32")


@pytest.fixture(autouse=True)
def as_in_an_investigation(monkeypatch):
    for name in (*retracing.TRANSFORMATIONS, "jacobian"):
        monkeypatch.setattr(jax, name, getattr(jax, name))
    monkeypatch.setattr(partial_eval, "TracebackScope", contextlib.nullcontext, raising=False)
    # Clearing them would slow the tests that follow, and these functions are traced anew anyway.
    monkeypatch.setattr(jax, "clear_caches", lambda: None)
    retracing.wrap_transformations()


def suspect_of(function, *arguments):
    jaxpr, places = jax.make_jaxpr(function)(*arguments), list(range(len(arguments)))
    call = PythonCall(function, lambda leaves: (leaves, {}), jaxpr.in_avals, places)
    kept = [lambda x=x: jnp.array(x) for x in arguments]
    specimen = Specimen(jaxpr, [False] * len(kept), {}, Site(()), call, takes=[kept], used=places, identities=places)
    operations = operations_of(jaxpr, specimen.site)
    return Suspect(specimen, Form.of(specimen), operations, estimated_shares(operations, MACHINE))


def primitives(form):
    return {operation.primitive for operation in operations_of(form.jaxpr, Site(()))}


def agrees(suspect, form):
    return same_results(Compiled(suspect.form).results, Compiled(form).results)


def batched_cond(x, w):
    def one(value):
        return lax.cond(value > 0.9, lambda: (w @ (w * value)).sum(), lambda: value)  # here

    return jax.vmap(one)(x)


def unbatched_cond(x, w):
    return jax.vmap(lambda value: lax.cond(w[0, 0] > 0, lambda: (w @ (w * value)).sum(), lambda: value))(x)


def diagonal(x, w):
    return jnp.diag(jax.jacrev(lambda t: jnp.tanh(t[:, None] * w[0] @ w).sum(1))(x))  # here


def coupled_diagonal(x, w):
    return jnp.diag(jax.jacrev(lambda t: jnp.tanh(w @ t))(x))


def blurred(x, w):
    return signal.convolve(w, w[:15, :15], mode="same")  # here


def nearest(x, w):
    return jnp.argsort(w, axis=1)[:, :3]  # here


def median(x, w):
    return jnp.sort(w, axis=1)[:, 20:23]


def seldom(x, w):
    return jnp.where(x[0] > 0, w @ w @ w, w)  # here


def by_element(x, w):
    return jnp.where(x > 0, w @ w @ w, w)


def ledger(x, w):
    def post(book, i):
        opening = book[i]  # here
        return book.at[i].add(2.0), opening

    return lax.scan(post, x, jnp.arange(30) % 7)


def overwritten_ledger(x, w):
    return lax.scan(lambda book, i: (book.at[i].set(2.0), book[i]), x, jnp.arange(30) % 7)


def simulated(x, w):
    def loss(w):
        return lax.scan(lambda y, push: (jnp.tanh(y * w + push), y[0, 0]), w, x[:47])[1].sum()  # here

    return jax.grad(loss)(w)


def folded(x, w):
    return jnp.asarray(TABLE).sum(0)[:48] * x  # here


def switched(x, w):
    return lax.switch(x[-1].astype(int), [lambda y, k=k: y * k for k in range(9)], w)  # here


def looped(x, w):
    return lax.fori_loop(0, 5, lambda _, y: jnp.tanh(y @ w), w)  # here


def remembered(x, w):
    return w.at[3].set(x)  # here


def mapped(x, w):
    return jax.vmap(lambda row, scale: (row[:, None] * w).sum(0) * scale, (1, None), 1)(w, x)  # here


@pytest.mark.parametrize(
    "function, idiom, edit, primitive",
    [
        (batched_cond, mapping.map_for_control_flow, "lax.map", "cond"),
        (mapped, mapping.map_in_batches, "batch_size", "scan"),
        (diagonal, jacobians.jvp_for_a_diagonal, "jvp", "tanh"),
        (diagonal, jacobians.other_mode, "jacfwd", "tanh"),
        (blurred, options.other_value, 'method="fft"', "fft"),
        (blurred, options.sibling, "fftconvolve", "fft"),
        (looped, options.unroll, "unroll=5", "scan"),
        (nearest, sorting.top_k_for_a_sort, "top_k", "top_k"),
        (seldom, guards.cond_for_where, "cond", "cond"),
        (ledger, carries.read_after_update, "read after", "sub"),
        (simulated, checkpoint.checkpoint_a_loop, "stretches of 6", "checkpoint"),
        (folded, constants.as_arguments, "argument", "reduce_sum"),
        (switched, branches.select_for_switch, "select_n", "select_n"),
        (remembered, donation.donate, "donate", "scatter"),
    ],
)
def test_a_twin_is_offered_at_its_line_and_gives_the_same_results(function, idiom, edit, primitive):
    if edit == "batch_size" and jax.__version_info__ < (0, 4, 31):
        pytest.skip("`lax.map` has no `batch_size` yet")
    suspect = suspect_of(function, X, SQUARE)
    twin = next(twin for twin in idiom(suspect) if edit in twin.edit)
    form = twin.build()
    assert twin.place.text.endswith("# here")
    assert form is not suspect.form and primitive in primitives(form)
    assert agrees(suspect, form)


@pytest.mark.parametrize(
    "function, idiom",
    [
        (unbatched_cond, mapping.map_for_control_flow),
        (by_element, guards.cond_for_where),
        (looped, checkpoint.checkpoint_a_loop),
        (blurred, constants.as_arguments),
        (blurred, donation.donate),
    ],
)
def test_no_twin_is_offered_where_the_idiom_is_not_used(function, idiom):
    assert not list(idiom(suspect_of(function, X, SQUARE)))


@pytest.mark.parametrize(
    "function, idiom",
    [
        (coupled_diagonal, jacobians.jvp_for_a_diagonal),
        (median, sorting.top_k_for_a_sort),
        (overwritten_ledger, carries.read_after_update),
    ],
)
def test_an_edit_that_only_seems_to_fit_gives_other_results(function, idiom):
    suspect = suspect_of(function, X, SQUARE)
    assert not agrees(suspect, next(idiom(suspect)).build())


def test_other_random_numbers_and_a_dropped_callback_are_only_advice():
    def drawn(x):
        return jax.random.categorical(jax.random.key(0), x, shape=(48,))

    def chatty(x):
        return lax.scan(lambda total, y: (total, jax.debug.callback(lambda y: None, y)), 0.0, x)[0]

    (choice,), (quiet,) = options.sibling(suspect_of(drawn, X)), guards.rarer_callback(suspect_of(chatty, X))
    assert choice.changes_results and Compiled(choice.build()).results[0].shape == (48,)
    assert quiet.changes_results and not any("callback" in name for name in primitives(quiet.build()))


def layers(x, w):
    def loss(w):
        y, outputs = x, []
        for i in range(12):  # here
            y = jnp.tanh(y @ w + w[i]) * (1 + i)
            outputs.append(y[0])
        return jnp.stack(outputs).sum()

    return jax.value_and_grad(loss)(w / 50)


def test_an_unrolled_loop_is_named_with_its_rounds_and_rolled_up_with_its_backward_pass():
    suspect = suspect_of(layers, X, SQUARE)
    loop = repetitions(suspect.operations, Site(()))[0]
    assert (loop.mechanism, loop.count, loop.place.text[-6:]) == (Mechanism.UNROLLED_LOOP, 12, "# here")
    form = rolling.scan_for_a_loop(suspect, loop).build()
    names = [operation.primitive for operation in operations_of(form.jaxpr, Site(()))]
    assert names.count("scan") == 2 and names.count("dot_general") < 12
    assert agrees(suspect, form)


def test_layers_of_other_widths_are_no_copies_of_each_other():
    def narrowing(x, w):
        for width in range(47, 35, -1):
            x = jnp.tanh(x @ w[: len(x), :width])
        return x

    loop = repetitions(suspect_of(narrowing, X, SQUARE).operations, Site(()))[0]
    assert (loop.count, loop.copies) == (12, 1)


def halves(x, levels=5):
    return x * 2 if not levels else halves(x + 1, levels - 1) - halves(x, levels - 1)  # here


def fifth_derivative(x):
    return jax.grad(jax.grad(jax.jacfwd(jax.jacfwd(jax.grad(jnp.tanh)))))(x[0])  # here


@pytest.mark.parametrize(
    "function, mechanism, count",
    [(halves, Mechanism.INLINED_RECURSION, 6), (fifth_derivative, Mechanism.NESTED_DERIVATIVES, 5)],
)
def test_what_multiplies_operations_is_named_with_its_depth(function, mechanism, count):
    found = repetitions(suspect_of(function, X).operations, Site(()))[0]
    assert (found.mechanism, found.count, found.place.text[-6:]) == (mechanism, count, "# here")


def test_the_buffers_at_the_peak_lead_back_to_their_line():
    suspect = suspect_of(simulated, X, SQUARE)
    compiled = Compiled(suspect.form.with_jaxpr(hlo.tagged(suspect.form.jaxpr, suspect.operations)))
    module = hlo.Module(compiled.executable.as_text(), suspect.operations, MACHINE.weight)
    largest = max(module.at_the_peak(), key=lambda instruction: instruction.bytes)
    assert largest.bytes >= 47 * SQUARE.nbytes and module.maker(largest).site.stack[0].text.endswith("# here")


def test_an_array_that_is_sorted_in_place_counts_once_at_the_peak():
    text = """
%sorting (p: f32[8]) -> (f32[8], s32[8]) {
  ROOT %sort = (f32[8], s32[8]) sort(%p, %iota)
}
ENTRY %main (x: f32[8]) -> f32[8] {
  %abs = f32[8] abs(%x)
  %fusion = (f32[8], s32[8]) fusion(%abs), kind=kCustom, calls=%sorting
}"""
    assert [instruction.name for instruction in hlo.Module(text, [], MACHINE.weight).at_the_peak()] == ["fusion"]


@pytest.mark.skipif(jax.__version_info__ < (0, 4, 31), reason="`lax.map` has no `batch_size` yet")
def test_a_function_that_was_too_large_to_run_still_gets_its_twin():
    suspect = suspect_of(lambda x: jax.vmap(lambda p: jnp.sort(x - p)[1])(x), X)
    suspect.specimen.takes, suspect.specimen.is_run = [], False
    (twin,) = mapping.map_in_batches(suspect)
    assert "scan" in primitives(twin.build())


def test_a_shortened_scan_gives_its_first_rounds():
    form = suspect_of(lambda x: lax.scan(lambda total, y: (total + y, total + y), 0.0, x)[1], X).form
    (sums,) = Compiled(form.shortened({48: 16})).results
    np.testing.assert_allclose(sums, [*np.cumsum(X[:16]), *[0] * 32], rtol=1e-5)


def test_one_huge_element_sets_no_tolerance_for_the_rest():
    masked = np.array([-1e9, 1.0, 2.0, 3.0], "float32")
    assert same_results([masked], [masked * np.float32(1.0001)])
    assert not same_results([masked], [np.array([-1e9, 1.0, 2.5, 3.0], "float32")])


def counted(x):
    def body(counts, ids):
        return counts.at[ids].add(1), counts[ids]

    return lax.scan(body, x, jnp.arange(8).reshape(4, 2))


def least_unsigned(x):
    return jnp.sort(x.astype("uint32"))[:2]


def test_a_twin_that_other_data_would_break_says_so():
    def caveat(idiom, function, *arguments):
        return next(idiom(suspect_of(function, *arguments))).caveat

    assert "twice" in caveat(carries.read_after_update, counted, X)
    assert "unsigned" in caveat(sorting.top_k_for_a_sort, least_unsigned, X)
    assert not caveat(carries.read_after_update, ledger, X, SQUARE)
    assert not caveat(sorting.top_k_for_a_sort, nearest, X, SQUARE)
