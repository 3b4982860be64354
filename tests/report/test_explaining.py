from dataclasses import replace

import pytest
from helpers import RECOMPILING, bench_for, compiled, measurement, program_of

from oracles import Sides
from oracles.parse import parse
from reducer.claim.candidate import Step
from reducer.claim.runs import Run
from reducer.explain import compiler, variants
from reducer.explain.explanation import explain
from reducer.explain.growth import law
from reducer.explain.lab import Lab
from reducer.explain.passes import shaping_pass
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Line, Mechanism
from reducer.report import findings
from reducer.stages.closing import Fast, Repro
from reducer.stages.confirming import Confirmed
from reducer.trials.trial import Job, Trial


@pytest.fixture
def examine(run_trial):
    def start(source, oracle):
        program, setup = program_of(source), {"focus": parse(oracle).needs.focus}

        def run(job):
            return run_trial(job.source, setup, observe=job.observe)

        bench = bench_for(oracle, run_trial(program.source).measurement, run)
        lab = Lab(bench, Step(program_of("x")))
        base = lab.run(program, 1, Job("", observe=True))
        return lab, base, lab.evidence(base)

    return start


def test_a_recompile_is_explained_by_its_argument_and_its_loop(examine):
    lab, base, evidence = examine(RECOMPILING, "compiles>5")
    assert variants.changing_arguments(evidence) == [{"argument": "haircut", "position": 1, "changes": "value"}]
    ingredients = variants.ingredients(lab, base, evidence)
    assert {item["without"]: item["figure"] for item in ingredients}.items() >= {("for", 1), ("static_argnums=", 1)}


def test_nothing_is_measured_beyond_the_allowance():
    bench = bench_for("compiles>1", measurement(), None)
    bench.budget.end = bench.budget.now() + 1
    assert Lab(bench, Step(program_of("x"))).run(program_of("x"), 2) is None


def test_growth_is_a_power_an_exponential_or_a_cliff():
    assert law([(n, 3 * n**1.5) for n in (10, 20, 40, 80)]) == {"exponent": pytest.approx(1.5)}
    assert law([(n, 2.0**n) for n in (4, 5, 6, 7)]) == {"factor": pytest.approx(2)}
    assert law([(10, 1), (20, 2), (40, 300), (80, 600)]) == {"cliff": [20, 40]}


def test_a_law_needs_four_sizes_and_a_good_fit_and_names_a_bend():
    assert law([(10, 1), (20, 5), (40, 25)]) == {} == law([(10, 1), (20, 3), (40, 1.5), (80, 5), (160, 3)])
    assert law([(n, 5 + n / 10) for n in (10, 20, 40, 80)]) == {"exponent": 1.0, "overhead": pytest.approx(5)}
    bent = law([(10, 1), (20, 2), (40, 4), (80, 16), (160, 64)])
    assert bent == {"bend": 40, "exponents": pytest.approx([1, 2])}


def test_neither_noise_about_one_slope_nor_one_high_point_is_a_bend():
    assert law([(9, 0.31), (16, 0.328), (29, 0.631), (51, 0.846), (91, 2.74)]) == {}
    assert law([(372, 0.451), (770, 0.75), (1600, 1.61), (3300, 4.45), (6900, 6.32)]) == {}


def test_an_ingredient_goes_alone(examine):
    source = "import jax, numpy as np\nf = jax.jit(lambda x: jax.numpy.sin(x.T))\nfor n in range(6):\n    f(np.ones(n))"
    lab, base, evidence = examine(source, "compiles>5")
    found = {item["without"]: item for item in variants.ingredients(lab, base, evidence)}
    assert "+f = jax.jit(lambda x: x.T)" in found["sin"]["diff"] and "sin(x))" in found[".T"]["diff"]
    assert found["for"]["figure"] == 1


def test_an_edit_that_leaves_the_rest_dead_is_not_given_as_an_ingredient(examine):
    source = "import jax\ndef f(x):\n    def g(y):\n        return y * y\n    return g(x).clip(x)\njax.jit(f)(1.0)"
    lab, base, evidence = examine(source, "compiles>0.5")
    found = {item["without"]: item for item in variants.ingredients(lab, base, evidence)}
    assert "+    return g(x)" in found["clip"]["diff"]
    assert not any("-        return y * y" in item["diff"] for name, item in found.items() if name != "g")


def test_an_edit_that_takes_one_of_two_calls_of_another_function_is_not_given_as_an_ingredient(examine):
    source = "import jax, jax.numpy as jnp\njax.jit(lambda x: jnp.ones(2).at[0].set(jnp.abs(x)))(jnp.abs(1.0))"
    lab, base, evidence = examine(source, "compiles>0.5")
    found = {item["without"]: item["diff"] for item in variants.ingredients(lab, base, evidence)}
    assert "jit" in found
    assert all(diff.partition("\n+")[2].count("abs") == 2 for name, diff in found.items() if name != "abs")


@pytest.mark.parametrize(
    "argument, options, changes",
    [
        ("np.ones(i)", "", "shape"),
        ("dict(a=np.ones(i), b=np.ones(5 - i))", "", "shape"),
        ("(1,) * i", ", static_argnums=0", "value"),
        ("[np.ones(2)] * i", "", "type or structure"),
        ("Batch(np.ones(i), 'a')", "", "shape"),
        ("str(i)", ", static_argnums=0", "value"),
        ("Batch(1.0, str(i))", "", "value"),
        ("Batch(np.ones(2), str(i))", "", "type or structure"),
        ("np.ones(2, [int, float, bool][i % 3])", "", "type or structure"),
    ],
)
def test_an_argument_is_said_to_change_in_shape_only_if_it_does(examine, argument, options, changes):
    source = f"""from dataclasses import dataclass, field
import jax
import numpy as np
@jax.tree_util.register_dataclass
@dataclass
class Batch:
    x: float
    name: str = field(metadata=dict(static=True))
def step(batch):
    return 1
f = jax.jit(step{options})
batches = [{argument} for i in range(1, 5)]
for batch in batches:
    f(batch)
"""
    _, _, evidence = examine(source, "compiles>2")
    assert [item["changes"] for item in variants.changing_arguments(evidence)] == [changes]


@pytest.mark.parametrize("before, after, has_grown", [(4096, 4100, False), (4096, 4200, True), (14, 15, True)])
def test_a_size_that_was_only_rounded_up_is_not_said_to_have_grown(before, after, has_grown):
    size = {"before": before, "after": after}
    summary = {"notes": {}, "data": [], "environment": {}, "much_of_the_program": False, "driving_size": size}
    assert any("grew" in line for line in findings.caveats(summary)) == has_grown


@pytest.mark.parametrize(
    "mechanism, has_fast, asked",
    [
        (Mechanism.NEW_SHAPE, True, []),
        (Mechanism.NEW_SHAPE, False, []),
        (Mechanism.DIFFERS, False, ["ingredients"]),
    ],
)
def test_only_what_the_finding_leaves_open_is_measured(monkeypatch, mechanism, has_fast, asked):
    def run(job):
        jobs.append(job)
        return Trial(measured, 0.1)

    measured, program, jobs, called = measurement(compiled(xla=2.0)), program_of("x = 1"), [], []
    monkeypatch.setattr(variants, "ingredients", lambda *_: called.append("ingredients") or [])
    finding = Finding(Line("", 1), (), (), mechanism, "compile_time", 2.0, 2.0, xla_pass=("algsimp", 1.5))
    step, fast = Step(program), Fast("", "", ()) if has_fast else None
    repro = Repro(Confirmed(program.source, program, ()), step, 0.1, {}, [], finding=finding, fast=fast)
    explanation = explain(bench_for("compile_time>1", measured, run), repro)
    assert called == asked and (asked or len(jobs) == 1)
    assert explanation.xla_passes == [{"pass": "algsimp", "seconds": 1.5}]


OLD_MODULE = """HloModule jit_f
ENTRY %main.4 (Arg_0.1: f32[8]) -> (f32[8], f32[]) {
  %Arg_0.1 = f32[8]{0} parameter(0)
  %fusion = f32[8]{0} fusion(f32[8]{0} %Arg_0.1), kind=kLoop, calls=%fused_computation
  ROOT %while.3 = (f32[8]{0}, /*index=1*/f32[]) while(f32[8]{0} %fusion), condition=%a, body=%b
}"""


def test_two_modules_are_compared_by_their_instructions_and_not_their_names():
    renamed = OLD_MODULE.replace("f32[8]{0} %", "%").replace("Arg_0", "x")
    assert compiler.compared(OLD_MODULE, renamed) == {"same": True, "counts": []}
    assert compiler.compared(OLD_MODULE, renamed.replace("f32[8]{0}", "f32[9]{0}")) == {"same": False, "counts": []}
    library = renamed.replace("kind=kLoop", 'kind=kCustom, backend_config={"fusion_config":{"kind":"__ynn_fusion"}}')
    assert compiler.compared(OLD_MODULE, library.replace(" while(", " call("))["counts"] == [
        {"operation": "call", "a": 0, "b": 1},
        {"operation": "fusion __ynn_fusion", "a": 0, "b": 1},
        {"operation": "fusion kLoop", "a": 1, "b": 0},
        {"operation": "while", "a": 1, "b": 0},
    ]


def test_side_a_gives_the_module_of_side_bs_costliest_function(run_trial):
    source = "import jax\ndef f(x):\n    return -x\njax.jit(f)(1.0)\nfor n in range(3):\n    jax.numpy.ones(n + 1)"

    def run(job):
        return run_trial(job.source, {"focus": "compiles"}, hlo=job.hlo, stop=job.stop)

    sides = Sides(measurement(compiled(compiles=9)), run(Job(source, hlo=True)).measurement)
    lab = Lab(bench_for("b.compiles/a.compiles>2", sides, run), Step(program_of("x")))
    assert "negate" not in sides.a.optimized_hlo
    assert "negate" in lab.modules_on_side_a(Run(program_of(source), Trial(sides.b, 30.0), sides)).optimized_hlo


@pytest.mark.parametrize("platform, guilty, named", [("gpu", "cse", "cse"), ("gpu", "dce", None), ("cpu", "cse", None)])
def test_a_long_pass_without_which_the_kernels_compile_fast_is_named(platform, guilty, named):
    def measured(seconds):
        passes = {"fusion": 0.3, "cse": 0.2, "dce": 0.1}
        return replace(measurement(compiled(seconds, pass_times=passes)), platform=platform)

    def run(job):
        return Trial(measured(1.0 if f"passes={guilty}" in job.source else 9.0), 1.0)

    lab = Lab(bench_for("compile_time>5", measured(9.0), run), Step(program_of("x")))
    found = shaping_pass(lab, lab.run(program_of("x"), 1))
    assert (found and found["pass"]) == named
    sentence = findings.without_a_pass({"unit": "time", "explanation": {"fast_without_pass": found, "figure": 9.0}})
    assert ("`cse` turned off, it takes 1 s, down from 9 s" in sentence) == bool(named)
