"""What is abnormal with no twin, by a limit or a count. Times and shares are made up."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax._src.interpreters import partial_eval
from jax.scipy import special

from reducer.probe.costs import buffers, compiling, running, seeking
from reducer.probe.costs.bench import Form
from reducer.probe.costs.experiments import Lab
from reducer.probe.costs.kernels import slow_iterations, slow_kernels
from reducer.probe.costs.machine import Machine
from reducer.probe.costs.messages import Cost, Mechanism, Spot, Study
from reducer.probe.costs.operations import operations_of
from reducer.probe.costs.sites import Site
from reducer.probe.hlo_shapes import arrays_in
from reducer.probe.twins import retracing
from reducer.probe.twins.twin import Suspect

MACHINE = Machine(1e-11, 1e-10, 1e-6, 1e-4, 1e-2)
LAB = Lab(0.0, tries_twins=False, may_call_the_program=False)
X = jax.ShapeDtypeStruct((1000, 200), "float32")


@pytest.fixture(autouse=True)
def with_whole_tracebacks(monkeypatch):
    monkeypatch.setattr(partial_eval, "TracebackScope", contextlib.nullcontext, raising=False)


def traced(function, one_run=0.0):
    """Each operation has the same share."""
    operations = operations_of(jaxpr := jax.make_jaxpr(function)(X), Site(()))
    specimen = SimpleNamespace(jaxpr=jaxpr, one_run=one_run, site=Site(()))
    return Suspect(specimen, None, operations, dict.fromkeys(operations, 1 / len(operations)))


def kernels_found(function, primitive, one_run):
    suspect = traced(function, one_run)
    suspect = replace(suspect, shares={suspect.with_primitive(primitive)[0]: 0.9})
    return [(each.subject, *each.examples) for each in slow_kernels(suspect, 2.0, MACHINE, LAB)]


def of_integers(x):
    return x.astype("int16").T @ x.astype("int16")


def depthwise(x):
    return lax.conv_general_dilated(x.T[None], jnp.ones((200, 1, 5)), (1,), "SAME", feature_group_count=200)


@pytest.mark.parametrize(
    "function, said",
    [
        (of_integers, ("dot_general", "of int16")),
        (depthwise, ("conv_general_dilated", "with groups of features")),
        (lambda x: lax.igamma(x, x), ("igamma",)),
    ],
)
def test_a_kernel_far_from_its_own_limit_is_named_with_what_is_peculiar_about_it(function, said):
    assert kernels_found(function, said[0], one_run=1.0) == [said]
    assert kernels_found(function, said[0], one_run=0.003) == []


def test_a_small_product_in_a_long_loop_is_no_slow_kernel():
    def stepped(x):
        return lax.scan(lambda state, _: (x[:4, :4] @ state, None), x[0, :4], None, length=1000)[0]

    assert kernels_found(stepped, "dot_general", one_run=1.0) == []


def own_loop(x):
    return lax.while_loop(lambda y: y.max() > 1, lambda y: y * 0.999, x)


@pytest.mark.parametrize(
    "function, one_run, said",
    [
        (lambda x: special.exp1(x), 1000.0, ["exp1"]),
        (lambda x: special.exp1(x), 1.0, []),
        (lambda x: jax.scipy.sparse.linalg.cg(x[:200], x[0]), 1000.0, []),
        (own_loop, 1000.0, []),
    ],
)
def test_a_loop_of_jaxs_own_that_takes_far_more_than_the_usual_rounds_is_abnormal(function, one_run, said):
    assert [each.subject for each in slow_iterations(traced(function, one_run), 2.0, MACHINE, LAB)] == said


def compile_anomalies(function, lab=LAB):
    study = Study(Cost.COMPILING, "f", (), 2.0)
    compiling.find_anomalies(study, traced(function), compiling.Phases(2.0 / 3, 4.0 / 3, []), MACHINE, lab)
    return [(anomaly.mechanism, anomaly.subject) for anomaly in study.anomalies]


def recurrence(x):
    return lax.associative_scan(lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), (x, x))[1].sum()


def test_one_call_that_is_written_out_as_hundreds_of_operations_is_abnormal():
    assert compile_anomalies(jax.grad(recurrence)) == [(Mechanism.EXPANDED_CALL, "associative_scan")]


def test_a_candidate_still_shows_that_call_inside_a_short_loop():
    def layers(x):
        for _ in range(5):
            x = jax.grad(recurrence)(x)
        return x

    (in_the_program,) = compile_anomalies(layers)
    assert in_the_program in compile_anomalies(layers, replace(LAB, knows_the_anomaly=True))


def checked(row):
    jax.debug.print("{}", row.sum())


@pytest.mark.parametrize(
    "function, is_found",
    [
        (lambda x: jax.vmap(checked)(x[:20]), True),
        (lambda x: jax.vmap(jax.jit(checked))(x[:20]), True),
        (lambda x: [jax.vmap(checked)(x[:20]) for _ in range(2)], True),
        (lambda x: jnp.vectorize(lambda value: checked(value) or value)(x[0, :20]), True),
        (lambda x: jax.vmap(lambda _: jax.tree.map(checked, [x] * 20))(x), False),
        (checked, False),
    ],
)
def test_a_debug_callback_under_vmap_is_a_copy_for_each_element(monkeypatch, function, is_found):
    for name in (*retracing.TRANSFORMATIONS, "jacobian"):
        monkeypatch.setattr(jax, name, getattr(jax, name))
    monkeypatch.setattr(jax, "clear_caches", lambda: None)
    retracing.wrap_transformations()
    assert compile_anomalies(function) == [(Mechanism.CALLBACK_UNDER_VMAP, "")] * is_found


@pytest.mark.parametrize("sorts, products, kinds", [(30, 30, ("sort",)), (1, 100, ())])
def test_work_with_no_known_limit_counts_by_the_share_of_its_kind(sorts, products, kinds):
    suspect = traced(lambda x: [lax.sort(x) for _ in range(sorts)] + [lax.mul(x, x) for _ in range(products)])
    study = Study(Cost.RUNNING, "f", (), 1.0, [], limit=0.1)
    (found,) = seeking.by_limit(SimpleNamespace(mechanism=Mechanism.FAR_FROM_LIMIT), study, suspect)
    assert found.examples == kinds


def test_a_short_function_that_is_slow_to_compile_names_its_many_operands():
    suspect = traced(lambda x: lax.concatenate([x] * 300, 0))
    (found,) = compiling._slow_to_compile(suspect, compiling.Phases(0.0, 60.0, []), MACHINE, LAB)
    assert found.examples == ("on as many as 300 arrays",)


def test_many_small_calls_from_one_line_are_not_one_large_call():
    def layers(x):
        return list(map(lambda width: jnp.var(x[:, :width]), range(1, 40)))  # noqa: C417

    assert compile_anomalies(layers) == []


def test_nor_is_a_helper_that_many_lines_call():
    def draw(x):
        return jax.random.truncated_normal(jax.random.key(0), -x, x)

    def initialised(x):
        return draw(x), draw(x), draw(x), draw(x), draw(x), draw(x), draw(x), draw(x), draw(x)

    assert len(traced(initialised).operations) > compiling.EXPANDED_CALL
    assert compile_anomalies(initialised) == []


@pytest.mark.parametrize("seconds, is_slow", [(0.3, True), (0.03, False)])
def test_a_line_that_is_slow_to_trace_is_not_hidden_by_the_many_operations_of_others(seconds, is_slow):
    def model(x):
        x = jnp.sin(x)
        return recurrence(x)

    suspect = traced(model)
    sampled = [Spot(suspect.operations[0].site.stack, 1.0)]
    found = compiling._slow_to_trace(suspect, compiling.Phases(seconds, 0.0, sampled), MACHINE, LAB)
    assert [anomaly.count for anomaly in found] == [1] * is_slow


@pytest.mark.parametrize("kept, after, rounds", [(jnp.sum, list, [12]), (jnp.abs, list, []), (jnp.abs, sum, [])])
def test_rounds_that_hold_a_buffer_each_are_abnormal_unless_those_are_read_after_the_loop(kept, after, rounds):
    def looped(x):
        results = [kept(lax.sin(x + i)) for i in range(12)]
        return after(results)

    suspect = traced(looped)
    suspect = replace(suspect, shares=dict.fromkeys(suspect.with_primitive("sin"), 1 / 12))
    found = buffers._rounds_at_once(suspect, Study(Cost.MEMORY, "f", (), 12 * 4 * 1000 * 200), LAB)
    assert [anomaly.count for anomaly in found] == rounds


def test_a_callback_that_only_checks_a_large_array_is_not_what_made_it():
    def checked(x):
        return jax.pure_callback(abs, X, lax.sin(x)).sum()

    suspect = traced(checked)
    (made,), (passed_on,) = suspect.with_primitive("sin"), suspect.with_primitive("pure_callback")
    suspect = replace(suspect, form=Form(suspect.specimen.jaxpr, None), shares={made: 0.4, passed_on: 0.6})
    study = Study(Cost.MEMORY, "f", (), 1e9, [Spot(made.site.stack, 1e9)])
    assert [anomaly.spot.path[-1] for anomaly in buffers._blow_up(suspect, study, {}, LAB)] == ["sin"]


@pytest.mark.parametrize("one_run, is_far", [(3e-4, False), (3e-2, True)])
def test_a_call_that_is_mostly_its_launch_is_not_far_from_the_limit(one_run, is_far):
    study = Study(Cost.RUNNING, "f", (), 2.0, limit=0.02)
    assert bool(running._far_from_limit(traced(lambda x: x + 1, one_run), study)) is is_far


@pytest.mark.parametrize("in_xla, said", [("f32[200000]", "float32[1000, 200]"), ("f32[9000,200]", "f32[9000,200]")])
def test_an_array_that_only_xla_makes_is_named_if_it_is_the_largest(in_xla, said):
    made = traced(lambda x: lax.sin(x)).operations
    assert buffers._largest_array(made, {made[0]: arrays_in(in_xla)}) == said
