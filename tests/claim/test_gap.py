"""A candidate that keeps the cost and loses the bug is refused. Each false repro here was once handed over."""

import textwrap
from dataclasses import replace

import pytest
from helpers import bench_for, candidate, compiled, measurement

from oracles import Call, Sides
from oracles.parse import parse
from reducer.claim import checks
from reducer.claim.candidate import Final, Seen
from reducer.claim.judge import Answer
from reducer.claim.noise import CONFIRMATION, ONE_RUN
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Basis, Contrast, Line, Mechanism
from reducer.program.place import PROGRAM_FILE, Place
from reducer.program.program import Program
from reducer.trials.trial import Inquiry, Job, Trial

HEADER = "import jax\nimport jax.numpy as jnp\nimport numpy as np\nfrom jax import lax\n"
LINE = Line("model.py", 1)


def finding(mechanism, basis, metric="run_time", cost=10.0, expected=0.1, edit="an edit", **fields):
    contrast = Contrast(basis, expected, edit if basis is Basis.TWIN else "")
    return Finding(LINE, (LINE,), (), mechanism, metric, cost, cost, contrast, function_cost=cost, **fields)


# The computation that ran longest is studied. So that no stall picks another, each has a line and NumPy's inputs.
RESET = "def reset(x):\n    return lax.scan(lambda x, _: (jnp.roll(x, 1) + 1, None), x, length=300)[0]\n"
COND_UNDER_VMAP = f"""{RESET}
step = lambda done, x: lax.cond(done, reset, lambda x: x, x)
jax.jit(jax.vmap(step))(np.zeros(32, bool), np.ones((32, 64), "f"))
"""
NESTED_SCANS = f"""{RESET}
jax.jit(lambda x: lax.scan(lambda x, _: (reset(x), None), x, length=4))(np.ones((32, 64), "f"))
"""
PAIR = """
    slow = jax.jit(lambda x: {})
    fast = jax.jit(lambda x: {})
    x = np.ones(50_000, "f")
    slow(x)
    fast(x)
"""
READ_THEN_UPDATE = "lax.scan(lambda x, i: (x.at[i].add(1), x[i]), x, jnp.arange(90))"
UPDATE_THEN_READ = "lax.scan(lambda x, i: (x := x.at[i].add(1), x[i]), x, jnp.arange(90))"
STACKING = "lax.scan(lambda x, i: (x, x), x, jnp.arange(90))"
DISTANCES = "jax.jit(lambda z: jnp.sort(z[:, None] - z, 0)[3].sum())(jnp.ones((100, 16)))"
HUGE_INPUT = "jax.jit(lambda z: jnp.sort(z) + 1)(jnp.ones(1_000_000))"
LOOP = "def f(x):\n    for i in range({}):\n        x = x * 1.5\n    return x\njax.jit(f)(1)"
CONSTANT = "table = np.random.rand(200_000, 2)\n"


@pytest.fixture
def ruling_on(run_trial, tmp_path, known_machine):
    """Candidates really run and are really studied. Nothing here asks how fast they are."""

    def rule(oracle, found, program, source):
        needs = parse(oracle).needs
        setup = {"focus": needs.focus, "await_every_run": needs.focus == "run_time", "repeat_calls": True}

        def run(job):
            inquiry = job.inquiry and replace(job.inquiry, sought=replace(job.inquiry.sought, least_cost=0.0))
            return run_trial(job.source, setup, calls=needs.calls, inquiry=inquiry)

        texts = [f"{HEADER}{textwrap.dedent(each)}\n" for each in (program, source)]
        bench = bench_for(oracle, run(Job(texts[0])).measurement, run, found)
        bench.inquiry = Inquiry(True, True, 0, str(tmp_path), known_machine)
        rulings = [bench.ruling_on(candidate(Program(text, timed=needs.calls), proof=ONE_RUN)) for text in texts]
        assert bench.claim.anomaly_in(rulings[0].run.trial.studies), "the program itself has the anomaly"
        return rulings[1]

    return rule


@pytest.mark.parametrize(
    "oracle, found, program, false_repro",
    [
        ("run_time>1e-9", finding(Mechanism.COND_UNDER_VMAP, Basis.TWIN), COND_UNDER_VMAP, NESTED_SCANS),
        (
            "time(slow)/time(fast)>1.01",
            finding(Mechanism.READ_BEFORE_UPDATE, Basis.TWIN),
            PAIR.format(READ_THEN_UPDATE, UPDATE_THEN_READ),
            PAIR.format(STACKING, "x"),
        ),
        ("peak_memory>1MB", finding(Mechanism.LARGE_INTERMEDIATE, Basis.BLOW_UP, "peak_memory"), DISTANCES, HUGE_INPUT),
        (
            "compile_time>1e-9",
            finding(Mechanism.UNROLLED_LOOP, Basis.TWIN, "compile_time"),
            LOOP.format(30),
            f"jax.jit(lambda x: {'jnp.sin(' * 60}x{')' * 60})(1.0)",
        ),
        (
            "compile_time>1e-9",
            finding(Mechanism.LARGE_CONSTANT, Basis.TWIN, "compile_time"),
            f"{CONSTANT}jax.jit(lambda: jnp.sum(table, 1)).lower().compile()",
            f"{CONSTANT}jax.jit(lambda table: jnp.sum(table, 1)).lower(table).compile()",
        ),
        (
            "compiles>3",
            finding(Mechanism.NEW_STATIC_VALUE, Basis.BLOW_UP, "compiles"),
            "f = jax.jit(lambda x: x, static_argnums=0)\nfor i in range(5):\n    f(i)",
            "for i in range(5):\n    jax.jit(lambda x: x)(i)",
        ),
    ],
    ids=["cond under vmap", "a read carry", "pairwise distances", "an unrolled loop", "a constant", "a static value"],
)
def test_honest_work_of_the_same_cost_is_not_the_bug(ruling_on, oracle, found, program, false_repro):
    ruling = ruling_on(oracle, found, program, false_repro)
    assert checks.keeps_the_gap in ruling.failed and ruling.has_figures


def test_the_fast_one_of_a_pair_may_not_just_return_its_argument(ruling_on):
    found, program = finding(Mechanism.READ_BEFORE_UPDATE, Basis.TWIN), PAIR.format(READ_THEN_UPDATE, UPDATE_THEN_READ)
    ruling = ruling_on("time(slow)/time(fast)>1.01", found, program, PAIR.format(READ_THEN_UPDATE, "x"))
    assert checks.keeps_the_hot_spots in ruling.failed


def called(name, line, seconds):
    return replace(compiled(run_time=seconds), name=name, stack=((PROGRAM_FILE, line),))


@pytest.mark.parametrize("on_b, on_a, is_accepted", [(2.0, 0.25, True), (2.0, 1.5, False), (0.0, 0.0, False)])
def test_under_two_sides_the_function_that_differs_is_followed_and_not_the_largest(on_b, on_a, is_accepted):
    def side(honest, differing):
        return measurement(called("factorise", 2, honest), called("project", 1, differing))

    def run(job):
        return Trial(side(8, on_b) if job.side == "b" else side(6, on_a), 1)

    original, source = Sides(side(6, 2), side(6, 0.25)), "project()\nfactorise()\n"
    found = finding(Mechanism.DIFFERS, Basis.SIDE, cost=2, expected=0.25, function="project")
    bench = bench_for("b.run_time/a.run_time>1.1", original, run, found)
    assert bench.gauge.cause.culprit.name == "project"
    seen = Seen(Place.of(bench.gauge.cause.culprit, original.b.computations))
    assert bench.ruling_on(candidate(source, before=source, seen=seen, proof=ONE_RUN)).accepted == is_accepted


def studied(seconds, expected, mechanism=Mechanism.COND_UNDER_VMAP, **measured):
    spot, contrast = {"stack": [], "cost": seconds}, {"basis": "twin", "expected": expected}
    anomaly = {"mechanism": mechanism.value, "place": vars(LINE), "spot": spot, "contrast": contrast}
    study = {"kind": "run_time", "function": "f", "stack": [], "cost": seconds, "anomalies": [anomaly]}
    details = {"investigation": {"studies": [study]}}
    return Trial(measurement(compiled(run_time=seconds), **measured), 1, details=details)


@pytest.mark.parametrize("gap, widest, is_accepted", [(3.2, 1, True), (2, 1, False), (3.2, 27, False), (6, 27, True)])
def test_a_step_keeps_most_of_the_programs_gap_or_of_a_wider_one_before_it(gap, widest, is_accepted):
    found = finding(Mechanism.COND_UNDER_VMAP, Basis.TWIN, cost=9, expected=2.25)
    bench = bench_for("run_time>1", measurement(compiled(run_time=9)), lambda job: studied(9, 9 / gap), found)
    assert bench.ruling_on(candidate(seen=Seen(gap=widest))).accepted == is_accepted


@pytest.mark.parametrize(
    "mechanism, answer", [("cond_under_vmap", Answer.ACCEPTED), ("rolled_loop", Answer.ANOTHER_BUG)]
)
def test_a_repro_is_timed_undisturbed_and_must_still_have_the_mechanism(mechanism, answer):
    def run(job):
        jobs.append(job)
        return studied(9, 0.1, Mechanism(mechanism)) if job.inquiry else Trial(original, 1)

    jobs, original = [], measurement(compiled(run_time=9))
    bench = bench_for("run_time>1", original, run, finding(Mechanism.COND_UNDER_VMAP, Basis.TWIN))
    ruling = bench.ruling_on(candidate(proof=CONFIRMATION, final=Final("x\n")))
    assert ruling.answer is answer and not any(each.run.trial.studies for each in ruling.rounds)
    assert sum(bool(job.inquiry) for job in jobs) == 1


@pytest.mark.parametrize("limit, is_accepted", [(0.01, True), (0.5, False)])
def test_the_slow_one_of_a_pair_with_no_known_reason_stays_far_from_the_machines_limit(limit, is_accepted):
    calls = {"slow": Call(1.0, 0), "fast": Call(0.01, 0)}
    found = finding(Mechanism.DIFFERS, Basis.SIDE, cost=1.0, expected=0.01, limit=0.01)
    trial = studied(1.0, limit, Mechanism.DIFFERS, calls=calls)
    bench = bench_for("time(slow)/time(fast)>5", trial.measurement, lambda job: trial, found)
    assert bench.ruling_on(candidate(Program("x\n", timed=("slow", "fast")))).accepted == is_accepted


def test_ordinary_work_claims_no_gap_and_may_not_grow_freely():
    ordinary = Finding(LINE, (LINE,), ("jit", "matmul"), Mechanism.ORDINARY, "run_time", 2.0, 2.0)
    claim = bench_for("run_time>1", measurement(compiled(run_time=2)), None, ordinary).claim
    assert (claim.has_a_contrast, claim.may_grow_freely, claim.needs_hot_spots) == (False, False, True)
