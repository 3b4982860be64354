"""The output folder, from made-up findings and measurements."""

import json
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
from helpers import measurement

from oracles import Call, Sides
from oracles.gauges import gauge_for
from oracles.measurement import Fault
from oracles.parse import parse
from reducer.claim.runs import Run
from reducer.cli.summary import show_repro
from reducer.errors import ReduceError
from reducer.explain.explanation import Explanation
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Basis, Contrast, Line, Mechanism
from reducer.program.program import Program
from reducer.remedies.neutral import with_neutral_names
from reducer.report import folder, leaks, markdown, operations, titles
from reducer.stages.closing import Fast, Repro
from reducer.stages.confirming import Confirmed
from reducer.trials import host
from reducer.trials.environment import Side
from reducer.trials.trial import Trial
from reducer.workflows.options import Options
from reducer.workflows.publishing import Publisher

REPRO = """import jax


def f(x):
    return jax.lax.cond(x[0] > 0, jax.numpy.sort, abs, x)


g = jax.jit(lambda x: jax.vmap(f)(x))
g(jax.numpy.ones((8, 9000)))
"""
FAST = REPRO.replace("jax.vmap(f)(x)", "jax.lax.map(f, x)")
LINE = Line("/home/zanzibar/copy.py", 5)
TWIN = "`lax.map` for the `vmap`"
EDIT = "use `lax.map` in place of `vmap`"
BRANCHES = Finding(
    LINE,
    (LINE,),
    ("jit", "vmap", "cond", "sort"),
    Mechanism.COND_UNDER_VMAP,
    "run_time",
    3.0,
    3.2,
    Contrast(Basis.TWIN, 0.2, TWIN, replace(LINE, number=8)),
    function="g",
    subject="cond",
    function_cost=3.2,
)
SLOW = Sides(replace(measurement(run_time=3.2), stdout="3.25 s\n"))
NO_EXPLANATION = Explanation()


def runs_of(text, sides):
    return (Run(Program(text), Trial(sides.b, 1.0), sides),) * 3


def fast(text=FAST):
    return Fast(text, EDIT, runs_of(text, Sides(measurement(run_time=0.14))))


@pytest.fixture
def publish(project):
    def run(finding, fast=None, oracle="run_time>1", sides=SLOW, text=REPRO, why=NO_EXPLANATION, **options):
        notes = options.pop("notes", {})
        oracle, b = parse(oracle), Side(sys.executable)
        setup = SimpleNamespace(sides={"b": b, "a": replace(b, variables={"XLA_FLAGS": "--xla_cpu_use_xnnpack=false"})})
        entry = SimpleNamespace(args=(), name="m.py")
        subject = SimpleNamespace(setup=lambda _: setup, options=Options("m.py", **options), entry=entry, cwd=project)
        sources = SimpleNamespace(whole=text, project=SimpleNamespace(texts={"m.py": "zanzibar = 1"}))
        workspace = SimpleNamespace(
            state=SimpleNamespace(notes=notes, origins={}), folder=project, best=project / "best"
        )
        program = Program(text, timed=oracle.needs.calls)
        step = SimpleNamespace(lifted_from="trace", scale=None)
        confirmed = Confirmed(text, program, runs_of(text, sides))
        repro = Repro(confirmed, step, 1.0, {}, [program], finding=finding, fast=fast)
        publisher = Publisher(subject, sources, workspace, gauge_for(oracle, sides))
        return publisher.publish(project / "out", repro, why, {})

    return run


def report_of(reduced):
    return (reduced.out / "report.md").read_text()


def test_a_report_has_the_repro_the_contrast_the_mechanism_and_the_versions_in_that_order(publish):
    report = report_of(publish(BRANCHES, fast()))
    parts = [
        f"# `cond` under `vmap` runs all of its branches: 23x more run time than if you {EDIT} (jax ",
        REPRO,
        "3.25 s",
        "from 3.2 s to 0.14 s",
        "+g = jax.jit(lambda x: jax.lax.map(f, x))",
        "repro.py:5 takes 3 s",
        "runs all of its branches for every element",
        "### System info",
        "--with jax==",
    ]
    places = [report.index(part) for part in parts]
    assert places == sorted(places) and places[0] == 0


def test_the_folder_has_the_fast_twin_and_the_finding_but_not_its_path(publish, capsys):
    reduced = publish(BRANCHES, fast())
    result = json.loads((reduced.out / "result.json").read_text())
    assert (result["finding"]["place"], result["finding"]["contrast"]["at"]) == ("repro.py:5", "repro.py:8")
    assert (result["fast"]["figure"], result["fast"]["repro_figure"], result["leaks"]) == (0.14, 3.2, [])
    assert result["explanation"]["fast_twin"]["diff"] == result["fast"]["diff"]
    assert (reduced.out / "fast.py").read_text() == FAST
    assert not any("zanzibar" in path.read_text() for path in reduced.out.iterdir())
    show_repro(reduced)
    printed = capsys.readouterr().out
    assert printed.lstrip().startswith(result["title"]) and "`fast.py` is the repro with" in printed
    folder.check_replaceable(reduced.out)
    (reduced.out / "fast.py").write_text("mine")
    with pytest.raises(ReduceError, match=r"fast\.py"):
        folder.check_replaceable(reduced.out)


def test_the_fast_twin_passes_the_same_leak_check_as_the_repro(publish):
    reduced = publish(BRANCHES, fast(f"{FAST}cost = 1\n"), strict=True)
    assert reduced.out is None and "fast.py:10: a name of the program: 'cost'" in reduced.message


def test_without_a_fast_twin_the_findings_contrast_gives_the_gap(publish):
    reduced = publish(BRANCHES)
    assert f"8.0x more run time than with {TWIN}" in reduced.result["title"]
    assert "at repro.py:8" in report_of(reduced) and "fast.py" not in report_of(reduced)
    limit = replace(BRANCHES, mechanism=Mechanism.FAR_FROM_LIMIT, contrast=Contrast(Basis.LIMIT, 0.2))
    assert "3 s of run time, where about 0.2 s should do" in publish(limit).result["title"]


@pytest.mark.parametrize("mechanism", Mechanism)
def test_every_mechanism_has_a_title_of_its_own(mechanism):
    statement = titles.mechanism_of(replace(BRANCHES, mechanism=mechanism, examples=("9",)), REPRO)
    others = [titles.STATEMENTS[other] for other in Mechanism if other not in (mechanism, Mechanism.FAULT)]
    assert statement and (mechanism is Mechanism.FAULT or titles.STATEMENTS[mechanism] not in others)


def test_ordinary_work_is_called_that_and_its_loop_is_named(publish):
    text = "import jax\nx = jax.numpy.ones((9, 9))\nfor _ in range(80):\n    x = x @ x\n"
    line = replace(LINE, number=4)
    ordinary = Finding(line, (line,), ("jit", "matmul"), Mechanism.ORDINARY, "run_time", 3.2, 3.2)
    title = publish(ordinary, text=text).result["title"]
    assert title.startswith("Nothing abnormal found in a Python loop over `matmul`: 3.2 s of run time")


def test_two_sides_are_named_and_their_modules_compared(publish):
    differs = replace(BRANCHES, mechanism=Mechanism.DIFFERS, path=("jit", "cond"), contrast=Contrast(Basis.SIDE, 0.4))
    two = {"oracle": "b.run_time/a.run_time>3", "sides": replace(SLOW, a=measurement(run_time=0.4))}
    counts = {"same": False, "counts": [{"operation": "fusion kLoop", "a": 1, "b": 260}]}
    report = report_of(publish(differs, **two, why=Explanation(modules_compared=counts)))
    assert report.startswith("# `cond` (with `vmap`): 8.0x more run time than with `XLA_FLAGS=--xla_cpu_use_xnnpack")
    assert "3.2 s on side B, and 0.4 s on side A" in report and "| `fusion kLoop` | 260 | 1 |" in report
    same = Explanation(modules_compared={"same": True, "counts": []})
    assert "have the same instructions" in report_of(publish(differs, **two, why=same))


def test_a_pair_is_set_against_its_fast_function(publish):
    sides = Sides(measurement(calls={"f": Call(0.9, 0.0), "g": Call(0.03, 0.0)}))
    report = report_of(publish(BRANCHES, oracle="time(f)/time(g)>3", sides=sides))
    assert "30.0x the time per call of `g`" in report.splitlines()[0] and "0.9 s for `f`, and 30 ms for `g`" in report


def test_a_crash_is_named_by_its_operations_and_their_rank_under_no_empty_heading(publish):
    text = "import jax\nx = jax.numpy.ones((3, 1, 2, 2 * 4))\nprint(jax.jit(lambda a: (a * a).sum(3))(x))\n"
    sides = Sides(replace(measurement(), fault=Fault("SIGSEGV", phase="running")))
    report = report_of(publish(None, oracle="error", sides=sides, text=text))
    assert report.startswith("# `multiply` and `sum` on an array of rank 4: `SIGSEGV`, while running")
    assert "####" not in report


def test_a_function_that_is_only_handed_to_a_transformation_is_an_operation_too():
    text = "import jax\nimport jax.numpy as jnp\nprint(jax.jit(jax.grad(jnp.linalg.norm))(jnp.zeros(1)))\n"
    assert operations.operations(text) == ["norm", "grad"]


def test_a_statement_that_is_wrapped_over_lines_is_read_as_one():
    source = "import jax\nfor _ in range(9):\n    jax.numpy.sort(\n        x @ x\n    )\nprint(1)\n"
    assert operations.operations(source) == ["sort"]
    assert operations.python_loops_around(source, [4]) and not operations.python_loops_around(source, [6])


def test_only_ingredients_that_matter_and_a_growth_with_a_law_are_told(publish):
    figures = {"sort": 0.1, "cond": 1.9, "jit": 0.0}
    ingredients = [{"without": name, "figure": figure, "cost": figure} for name, figure in figures.items()]
    why = Explanation(2.0, 2.0, ingredients=ingredients, growth={"size": "ones(n)", "points": [[1, 1.0], [2, 2.0]]})
    reduced = publish(None, why=why)
    assert [line for line in report_of(reduced).splitlines() if "Without" in line or "grow" in line] == [
        "- Without `sort`: 0.1 s, down from 2 s."
    ]
    assert "growth.png" not in reduced.result["files"]


def test_a_report_from_a_gpu_has_its_driver_and_says_what_the_trace_left_out(publish, monkeypatch):
    monkeypatch.setattr(host, "nvidia_driver", lambda: "570.86.15")
    reduced = publish(BRANCHES, sides=Sides(replace(SLOW.b, platform="gpu")), notes={"not_lifted": "a second mesh"})
    assert "NVIDIA driver: 570.86.15" in report_of(reduced) and "without: a second mesh." in report_of(reduced)
    assert reduced.result["leaks"] == []


@pytest.mark.parametrize("release, has_the_link", [("0.4.35", True), ("0.5.0", False)])
def test_the_command_for_a_tpu_finds_its_libtpu(release, has_the_link):
    packages = {"jax": release, "libtpu": "0.0.2"}
    side = {"variables": {}, "not_known_to_be_public": [], "python": "3.11.7", "packages": packages}
    command = markdown._command("b", {"environment": {"sides": {"b": side}}, "notes": {}})
    assert ("--find-links" in command) == has_the_link and not list(leaks.Private.of([], []).in_line(command))


def test_the_names_that_a_remedy_brings_are_made_neutral_so_that_they_raise_no_alarm(publish):
    twin = "def one_by_one(each):\n    return f(each)\n" + FAST.replace("map(f, x)", "map(one_by_one, x)")
    assert publish(BRANCHES, fast(twin), strict=True).result["status"] == "withheld"
    neutral = with_neutral_names(twin, REPRO)
    assert neutral.startswith("def h(y):\n    return f(y)\n") and "map(h, x)" in neutral
    assert publish(BRANCHES, fast(neutral), strict=True).result["status"] == "confirmed"


def test_a_vmap_that_was_made_on_another_line_is_not_said_to_stand_where_it_is_called(publish):
    contrast = replace(BRANCHES.contrast, at=replace(LINE, number=9, text="g(x)"))
    assert "`vmap` that is called at repro.py:9" in report_of(publish(replace(BRANCHES, contrast=contrast)))


@pytest.mark.parametrize("seconds, is_named", [(2.0, True), (1.0, False)])
def test_a_title_names_the_pass_that_has_most_of_the_compile_time(publish, seconds, is_named):
    loop = replace(BRANCHES, mechanism=Mechanism.UNROLLED_LOOP, metric="compile_time", xla_pass=("fusion", seconds))
    reduced = publish(loop, oracle="compile_time>1", sides=Sides(measurement(compile_time=3.2)))
    assert ("most of it in XLA's pass `fusion`" in reduced.result["title"]) == is_named


@pytest.mark.parametrize("body, named", [("x.at[0].add(1)", "`.at[].add`"), ("x * 2", "its body")])
def test_a_title_says_what_an_unrolled_loop_calls(body, named):
    repro = f"def f(x):\n    for _ in range(9):\n        x = {body}\n    return [x.sum() for x in x]\n"
    loop = replace(BRANCHES, place=replace(LINE, number=2), mechanism=Mechanism.UNROLLED_LOOP, count=9)
    assert titles.mechanism_of(loop, repro).endswith(f"9 copies of {named}")
