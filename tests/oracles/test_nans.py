"""When a NaN or an infinity is a fault, and where it began."""

import jax
import pytest

pytestmark = pytest.mark.usefixtures("quick_compiles")

HEADER = """\
import jax, jax.numpy as jnp, numpy as np
from jax import jit, grad, lax
x, data = np.float32([-1, 0, 2]), np.float32([1, np.nan, 3])
"""


@pytest.fixture
def fault_of(run_trial):
    def run(source):
        trial = run_trial(HEADER + source + "\n", {"focus": "nan"}, original=True, reuse_compiles=True)
        assert not trial.error and not trial.details["warnings"] and not trial.details["ends_with"]
        return trial.measurement.fault

    return run


def line_of(fault):
    return fault.culprit.stack[-1][1] - HEADER.count("\n")


HARMLESS = """
masked = [
    lambda x, data: jnp.where(x > 0, jnp.log(x), 0.0),
    lambda x, data: (x > 0) & (jnp.log(x) > 0),
    lambda x, data: jnp.where(x > 0, jnp.sqrt(x).astype(int), 0),
    lambda x, data: jnp.nanmean(jnp.sqrt(x)),
    lambda x, data: jnp.where(x > 1, x, -jnp.inf),
    lambda x, data: jnp.argmax(jnp.log(jnp.abs(x))),
    lambda x, data: jnp.exp(jnp.logaddexp(y := jnp.log(jnp.abs(x)), y)),
    lambda x, data: jnp.log(x)[2:],
    lambda x, data: jnp.nan_to_num(jnp.multiply(data, 2)),
    lambda x, data: grad(lambda w: jnp.where(jnp.isnan(data), 0, w * jnp.nan_to_num(data)).sum())(1.0),
]
print(jit(lambda *arrays: [f(*arrays) for f in masked])(x, data), masked[0](x, data))
mask = jnp.log(jnp.abs(x))
step = jit(lambda x: jax.nn.softmax(x + mask))
print([step(x) for _ in range(5)])
print(jnp.where(x > 0, jax.device_put(jnp.log(x), jax.devices()[0]), 0.0))
"""


def test_what_is_masked_or_meant_is_no_fault(fault_of):
    assert fault_of(HARMLESS) is None


HIDDEN = {
    "argmax": "print(jit(lambda x: jnp.argmax(jnp.sqrt(x)))(x))",
    "comparison": "print(jit(lambda x: (jnp.sqrt(x) > 1).mean())(x))",
    "nan_to_num": "print(jnp.nan_to_num(jnp.sqrt(x)))",
    "cast in a loop": "print(lax.scan(lambda n, x: (n + jnp.sqrt(x).astype(int), None), 0, x))",
    "if": "if jnp.isnan(jnp.sqrt(x)).any(): print('skipped')",
    "loop's test": "print(lax.while_loop(lambda y: jnp.sqrt(y) < 9, lambda y: y - 1, 2.5))",
}


@pytest.mark.parametrize("source", HIDDEN.values(), ids=HIDDEN)
def test_a_nan_that_finite_results_come_from_is_a_fault(fault_of, source):
    fault = fault_of(source)
    assert (fault.what, fault.becomes, fault.is_hidden) == ("sqrt", "NaN", True)


SEEN = {
    "printed": "y = jnp.sqrt(x)\nprint(y)\njnp.where(x > 0, y, 0)",
    "given to NumPy": "y = jnp.sqrt(x)\nnp.asarray(y)\njnp.where(x > 0, y, 0)",
    "kept": "y = jnp.sqrt(x)\nprint(y[2])",
    "tested by NumPy": "y = jnp.sqrt(x)\nprint(np.isnan(y).any())\njnp.where(x > 0, y, 0)",
    "stacked by NumPy": "y = jnp.sqrt(x)\nprint(np.concatenate([y, y]))\njnp.where(x > 0, y, 0)",
    "printed in jit": "jit(lambda x: jax.debug.print('{}', jnp.sqrt(x)))(x)",
}


@pytest.mark.parametrize("source", SEEN.values(), ids=SEEN)
def test_a_nan_that_was_read_or_kept_is_a_fault_whatever_follows(fault_of, source):
    assert fault_of(source).what == "sqrt"


def test_each_origin_is_reported_for_the_gate(run_trial):
    trial = run_trial(HEADER + "print(jnp.sqrt(x))\nprint(jnp.arccos(x))\n", {"focus": "nan"}, original=True)
    assert [trial.measurement.fault.what, *(each["name"] for each in trial.details["other_origins"])] == [
        "sqrt",
        "acos",
    ]


def test_a_program_that_would_go_on_for_ever_with_an_infinity_is_stopped(fault_of):
    assert fault_of("step = jit(lambda x: x * 1e9)\nwhile True:\n    x = step(x)").becomes == "infinity"


def test_the_origin_is_found_past_masks_and_through_loops_and_branches(fault_of):
    fault = fault_of("""\
mask = jnp.log(jnp.abs(x))
def step(level, _):
    unused = jnp.arccos(x * 2)
    root = lax.cond(level < 3, lambda: jnp.sqrt(level), lambda: level)
    return level - 1, jnp.where(x == 0, unused + root, jax.nn.softmax(x + mask))
print(jit(lambda level: lax.scan(step, level, length=12)[1].sum())(9.0))""")
    assert (fault.what, line_of(fault)) == ("sqrt", 4)


@pytest.mark.parametrize("wrapper", ["jit", ""])
def test_a_gap_in_the_data_that_is_masked_too_late_is_blamed_on_the_mask(fault_of, wrapper):
    fault = fault_of(f"""\
def loss(w, data):
    error = (w - data) ** 2
    return jnp.where(jnp.isnan(data), 0, error).sum()
print({wrapper}(grad(loss))(1.0, data) < 0)""")
    assert (fault.from_nan, fault.masked_in_value, line_of(fault)) == (True, True, 3)


def test_a_gap_in_the_data_that_is_not_masked_is_blamed_on_the_first_arithmetic(fault_of):
    fault = fault_of("y = jnp.flip(data)\ny = y - 1\nprint(y.sum())")
    assert (fault.what, fault.from_nan, fault.masked_in_value, line_of(fault)) == ("sub", True, False, 2)


@pytest.mark.skipif(not hasattr(jax, "new_ref"), reason="this jax has no Refs")
def test_a_nan_is_followed_through_a_ref(fault_of):
    fault = fault_of("""\
ref = jax.new_ref(jnp.asarray(x))
@jit
def step(other):
    ref[...] = jnp.sqrt(ref[...] + other[...])
step(jax.new_ref(jnp.zeros(3)))
print(ref[...])""")
    assert (fault.what, line_of(fault)) == ("sqrt", 4)
