"""What `error`, `nan` and `mismatch` take for the same fault, judged by the claim on real trials."""

import textwrap
from dataclasses import replace

import pytest
from helpers import bench_for, candidate

from oracles import Measurement, Sides
from oracles.api import OracleError
from oracles.faults import _has_the_same_words
from oracles.measurement import Fault
from oracles.parse import parse
from reducer.claim.candidate import Seen, Step
from reducer.claim.judge import Answer
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.search.pool import Threads
from reducer.search.trail import State, Trail
from reducer.stages.lifting import Lifter
from reducer.trials import deaths
from reducer.trials.trial import Job

pytestmark = pytest.mark.usefixtures("quick_compiles")

HEADER = "import jax\nimport jax.numpy as jnp\nimport numpy as np\nis_b = IS_B\n"


class Case:
    """The program may ask which side it is on."""

    def __init__(self, run_trial, cache, oracle, source):
        self.run_trial, self.cache, self.needs = run_trial, cache, parse(oracle).needs
        self.job = Job(self.program(source).source, original=True, calls=self.needs.calls)
        sides = [self.run(replace(self.job, side=side)).measurement for side in "ba"[: 1 + self.needs.two_sides]]
        self.bench = bench_for(oracle, Sides(*sides), self.run)
        self.trail = Trail(self.bench, Threads(1), State(), lambda trail: None, Progress())
        self.holds = self.bench.gauge.oracle.judge(self.bench.gauge.original).holds

    def program(self, source):
        return Program(HEADER + textwrap.dedent(source).strip() + "\n", timed=self.needs.calls)

    def run(self, job):
        fields = {name: getattr(job, name) for name in ("original", "calls", "lift", "stop", "reuse_compiles")}
        source = job.source.replace("IS_B", str(job.side == "b"))
        return self.run_trial(source, {"focus": self.needs.focus, "compile_cache": self.cache}, **fields)

    def judged(self, source, by_one_edit=True):
        if not self.trail.state.steps:
            assert self.trail.offer("first", candidate(Program(self.job.source, timed=self.needs.calls))).accepted
        return self.bench.ruling_on(self.trail.candidate(self.program(source), is_one_edit=by_one_edit))

    def lifted(self):
        assert Lifter(self.trail).lift(self.job, Step(Program(""), seen=Seen(seconds=60)), None) == ""
        return self.trail.program.source


@pytest.fixture
def case(run_trial, tmp_path):
    return lambda oracle, source: Case(run_trial, tmp_path / "compiles", oracle, source)


def test_an_error_may_lose_its_numbers_and_names_but_not_become_another(case):
    failing = case("error", "def embed(x):\n    return x @ jnp.ones((7, 3))\nembed(jnp.ones((5, 4)))")
    assert failing.judged("jnp.ones(2) @ jnp.ones(3)").accepted
    for other in ("1 / 0", "jnp.ones(2) + jnp.ones(3)", "raise TypeError('dot_general requires')"):
        assert failing.judged(other).answer is Answer.BROKE
    assert failing.judged("jnp.ones(2)").answer is Answer.TOO_FAST
    assert "jnp.matmul(a0, a1" in failing.lifted()


def test_a_derivative_that_raises_is_lifted_as_a_call_and_its_function_stays_sound(case):
    source = """
        def settle(x):
            return jax.lax.while_loop(lambda y: y.sum() < 9, lambda y: y * 2, jnp.cos(x)){}
        jax.grad(settle)(jnp.ones(3))
    """
    failing = case("error~Reverse-mode", source.format(".sum()"))
    assert failing.holds and not case("error~Forward-mode", source.format(".sum()")).holds
    assert not failing.judged(source.format(".sum(), 'no scalar'")).accepted
    lifted = failing.lifted()
    assert "grad(" in lifted and "while_loop(" in lifted and "settle" not in lifted


def test_a_failure_to_lower_is_lifted_with_its_computation(case):
    failing = case("error", "jax.jit(lambda x: jnp.linalg.cholesky(jnp.sin(x)))(jnp.ones((2, 2), jnp.bfloat16))")
    assert failing.bench.gauge.original.b.fault.phase == "lowering" and "cholesky" in failing.lifted()


def test_a_fatal_signal_is_an_error_with_its_place(case):
    failing = case("error", "import os\njax.jit(lambda x: jax.debug.callback(lambda y: os.abort(), x))(1.0)")
    fault = failing.bench.gauge.original.b.fault
    assert (fault.what, fault.phase, fault.culprit.stack[-1][1]) == ("SIGABRT", "running", 6)
    assert failing.judged("import ctypes\nctypes.string_at(0)").answer is Answer.BROKE


def test_a_crash_is_told_by_xlas_check():
    def crash(stderr):
        return Sides(Measurement(fault=Fault(**deaths.as_fault({"status": -6, "stderr": stderr}, {})["fault"])))

    first = crash("F0307 10:11:12.1 77 shape_util.cc:1201] Check failed: index < rank (7 vs. 3) at %add.12\n")
    alike = crash("2024-03-07 10:11:12: F xla/shape_util.cc:99] Check failed: index < rank (2 vs. 1) at %mul.3\n")
    other = crash("F0307 10:11:12.1 77 shape_util.cc:1201] Check failed: Equal(index, rank)\n")
    assert not parse("error").slide(first, alike) and parse("error").slide(first, other)


def test_a_nan_must_be_made_by_the_same_primitive(case):
    making = case("nan", "jax.jit(lambda x: jnp.tanh(jnp.log(x - 3)) * 2)(jnp.arange(6.0))")
    assert making.judged("jnp.log(-1.0)").accepted
    for other in ("jnp.ones(2) * jnp.nan", "jax.jit(lambda x: jnp.log(x * np.nan))(1.0)", "jnp.sqrt(-1.0)"):
        assert not making.judged(other).accepted
    assert "infinity" in making.judged("jnp.log(0.0)").reason


def test_a_nan_in_the_data_keeps_its_mask_and_is_lifted_with_it(case):
    source = "jax.jit(jax.grad(lambda w, y: {}.sum()))(1.0, np.float32([2, np.nan]))"
    making = case("nan", source.format("jnp.where(jnp.isnan(y), 0, w * y)"))
    assert not making.judged(source.format("(w * y * 0)")).accepted
    lifted = making.lifted()
    assert "grad(" in lifted and "where" in lifted and "jnp.nan" in lifted


def test_a_nan_in_a_late_round_of_a_derivative_is_lifted_with_the_simplest_values(case):
    source = """
        def loss(level):
            return jax.lax.scan(lambda x, _: (x - 1, jnp.sqrt(x * x)), level, length=5)[1].sum()
        assert np.isfinite(jax.grad(loss)(jnp.array([3.0, 7.25]))).all()
    """
    making = case("nan", source)
    fault = making.bench.gauge.original.b.fault
    assert (fault.what, fault.in_derivative, fault.becomes) == ("div", True, "NaN")
    lifted = making.lifted()
    assert "grad(" in lifted and "sqrt" in lifted and "jnp.zeros" in lifted and "7.25" not in lifted


PAIR = """
    def f(x):
        return jnp.log(jnp.exp(x{})){}
    def g(x):
        return jax.jit(lambda y: jnp.log(jnp.exp(y{})){})(x)
    x = jnp.full(4, {})
    f(x), g(x)
"""


def test_two_callables_are_only_edited_in_step(case):
    pair = case("mismatch(f, g)", PAIR.format(" * 2", " + 1", " * 2", " + 1", 90.0))
    assert pair.judged(PAIR.format(" * 2", "", " * 2", "", 90.0)).accepted
    assert not pair.judged(PAIR.format(" * 2", " + 1", " * 2", "", 90.0)).accepted
    assert not pair.judged(PAIR.format(" * 2", " + 1", "", " + 1", 99.0)).accepted
    assert not pair.judged(PAIR.format(" * 2", "", " * 2", "", 90.0), by_one_edit=False).accepted
    assert pair.lifted().count("jnp.exp") == 2


def test_a_reference_in_numpy_cannot_be_edited_alone(case):
    source = "f = lambda x: jnp.cumsum(x, dtype=jnp.int8)\ng = lambda x: {}\nx = np.arange(30)\nf(x), g(x)"
    assert "only one" in case("mismatch(f, g)", source.format("np.cumsum(x)")).judged(source.format("x")).reason


def test_only_calls_with_the_same_inputs_are_compared(case):
    source = "f, g = jnp.sin, lambda x: jnp.sin(x)\nf(np.ones(2)), g(np.zeros(3))\n"
    apart = case("mismatch(f, g)", source)
    assert not apart.holds and "same arrays" in unfit(apart)
    together = case("mismatch(f, g)", source + "f(np.zeros(3))")
    assert not together.holds and not unfit(together)


def unfit(case):
    return case.bench.gauge.oracle.unfit(case.bench.gauge.original)


@pytest.mark.parametrize(
    "source",
    [
        "assert np.ones(1) == 2",
        "np.testing.assert_allclose(1, 2)",
        "raise FloatingPointError('not finite')",
        "import sys\nsys.exit('not finite')",
    ],
)
def test_a_check_of_the_programs_own_is_sent_to_the_other_oracles(case, source):
    assert "--oracle nan" in unfit(case("error", source))


def test_a_failure_that_the_program_answers_with_its_own_is_that_failure(case):
    failing = case("error", "try:\n    1 / 0\nexcept Exception as error:\n    raise RuntimeError('step 3') from error")
    assert not unfit(failing) and failing.bench.gauge.original.b.fault.what == "ZeroDivisionError"
    assert not failing.judged("raise ZeroDivisionError('division by zero')").accepted


MASKED = "x = np.linspace(1, 2, 50_000, dtype='f')\nx[20_000:] -= 1e9\ny = x.copy()\ny[777] *= 1.01\n"


def test_one_small_element_among_many_and_huge_ones_is_a_mismatch(case):
    assert case("mismatch(f, g)", MASKED + "f, g = lambda _: x, lambda _: y\nf(x), g(x)").holds
    assert case("mismatch", MASKED + "jax.jit(lambda x: x.at[777].mul(1.01 if is_b else 1))(x)").holds


def test_what_is_left_where_elements_cancel_is_no_mismatch(case):
    source = """
        q = np.linalg.qr(np.random.randn(40, 40))[0].astype("f")
        f, g = lambda q: q @ q.T, lambda q: (q.astype(float) @ q.T).astype("f")
        f(q), g(q)
    """
    assert not case("mismatch(f, g)", source).holds


LOOP = "f = jax.jit(lambda x: x + 1)\nfor i in range(40):\n    y = f(np.float32({}))\nprint(y, f'{{1 + is_b}} ms')"


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("w = np.full(3, 1.0 + is_b)\njax.jit(lambda x: x @ w)(np.ones(3))", "other inputs"),
        (LOOP.format("i + (is_b and i == 39)"), "only part"),
        ("x = jax.jit(abs)(1.0)\nif is_b:\n    x = jax.jit(lambda x: x * 3)(x)\nprint(4)", "no real number"),
        ("jax.jit(lambda x: x + 1)(1.0)\nif is_b:\n    raise ValueError('too far off')", "check of its own"),
    ],
)
def test_sides_that_were_not_compared_do_not_pass(case, source, why):
    sides = case("mismatch", source)
    assert not sides.holds and why in unfit(sides)


def test_sides_that_print_other_timings_agree(case):
    sides = case("mismatch", LOOP.format("i"))
    assert not sides.holds and not unfit(sides)


def test_a_mismatch_of_the_sides_does_not_slide_into_rounding(case):
    source = "x = np.random.rand(50).astype('float32')\njax.jit(lambda x: {} if is_b else {})(x)"
    sides = case("mismatch", source.format("jnp.sort(x)", "x"))
    assert sides.judged(source.format("x[::-1]", "x")).accepted
    assert sides.judged(source.format("jnp.sqrt(x) ** 2", "x")).answer is Answer.TOO_FAST
    cancelling = sides.judged(source.format("jnp.tan(jnp.arctan(x)) - x", "x - x"))
    assert "rounding of its inputs" in cancelling.reason
    assert not sides.judged(source.format("x * 1.001", "x")).accepted
    assert not case("mismatch>0.01", source.format("x * 1.001", "x")).holds


@pytest.mark.parametrize("text", ["error", "error~a > b and c.py:3", "nan", "mismatch>0.001", "mismatch(f, g)>1e-05"])
def test_each_reads_back_as_it_is_shown(text):
    assert str(parse(text)) == text


@pytest.mark.parametrize("text", ["nan>3", "nan and compiles>3", "mismatch(f, f)", "mismatch>2s"])
def test_a_form_that_means_nothing_is_refused(text):
    with pytest.raises(OracleError):
        parse(text)


def test_an_error_stays_the_same_when_a_stand_in_replaces_the_words_that_it_quotes():
    def unbound(name, kind="axis"):
        return Fault("NameError", message=f"unbound {kind} name: {name}. To use it, map over it")

    assert _has_the_same_words(unbound("share price"), unbound("w"))
    assert not _has_the_same_words(unbound("share price"), unbound("w", kind="mesh"))
