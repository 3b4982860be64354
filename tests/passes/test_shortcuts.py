from dataclasses import replace

import pytest
from helpers import program_of, write

from oracles import Computation
from reducer.findings.finding import Finding
from reducer.passes.shortcuts import shortcuts
from reducer.probe.costs.messages import Line, Mechanism
from reducer.program.bundle import Project, bundle
from reducer.program.canonical import canonicalize
from reducer.program.entry import read_entry
from reducer.program.evidence import Evidence
from reducer.program.program import Program

pytestmark = pytest.mark.usefixtures("quick_compiles")

ANY_PROGRAM = Program("print(1)\n")


def finding_of(mechanism, line="step(x)", **fields):
    place = Line("train.py", 7, line)
    return Finding(place, (place,), (), mechanism, "", **{"cost": 1.0, "whole": 1.0, "function": "step"} | fields)


def sources(finding, program=ANY_PROGRAM, evidence=None):
    found = [candidate.source for candidate in shortcuts(finding, program, evidence or Evidence(program))]
    assert found == [canonicalize(source)[0] for source in found]
    return found


@pytest.mark.parametrize(
    "mechanism, examples, expected",
    [
        (Mechanism.NEW_STATIC_VALUE, ("'zanzibar'", "0.777"), "f(i)"),
        (Mechanism.NEW_STATIC_VALUE, ("a new zanzibar object",), "f(object(), 1.0)"),
        (Mechanism.NEW_STATIC_VALUE, ("a new lambda object",), "f(lambda"),
        (Mechanism.NEW_SHAPE, ("int32[777, 3]", "int32[777, 5]"), "np.ones(i + 1)"),
        (Mechanism.NEW_STRUCTURE, ("{'zanzibar': *}", "{'a777': *}"), "{i: 1.0}"),
        (Mechanism.NEW_STRUCTURE, ("[*]", "[*, *]"), "[1.0] * (i + 1)"),
        (Mechanism.NEW_FUNCTION, (), "    jax.jit(lambda"),
    ],
)
def test_a_bare_function_is_compiled_as_often_and_has_nothing_of_the_user(run_trial, mechanism, examples, expected):
    (source,) = sources(finding_of(mechanism, count=3, examples=examples, subject="zanzibar"))
    assert expected in source and "zanzibar" not in source and "777" not in source
    assert run_trial(source).measurement["compiles"] == 3


def test_an_operation_outside_jit_keeps_its_call():
    evidence = Evidence(ANY_PROGRAM, culprit=Computation("step", eager=True))
    assert not sources(finding_of(Mechanism.NEW_SHAPE, count=9), evidence=evidence)
    (source,) = sources(finding_of(Mechanism.NEW_FUNCTION, "y = lax.scan(body, x, xs)", count=9), evidence=evidence)
    assert "jax.lax.scan(lambda" in source and "jit" not in source


def test_no_shortcut_leaves_out_what_has_to_stay():
    finding = finding_of(Mechanism.NEW_FUNCTION, count=9)
    assert not sources(replace(finding, library="solvers"))
    assert not sources(finding, program_of("print(1)  # reduce: keep"))
    assert not sources(finding, replace(ANY_PROGRAM, kept_imports=frozenset({"flax"})))
    assert not sources(finding, replace(ANY_PROGRAM, timed=("slow", "fast")))
    assert not sources(finding_of(Mechanism.NEW_SHAPE, count=9, examples=("weak float32[]", "float32[]")))


def test_static_objects_hold_as_much_as_the_cache_kept(run_trial):
    (source,) = sources(finding_of(Mechanism.KEPT_BY_CACHE, cost=12_000.0, count=3, subject="self"))
    trial = run_trial(source + "print(sum(x.nbytes for x in jax.live_arrays() if x.ndim))\n")
    assert trial.measurement.stdout.split() == ["12000"]


def test_the_list_that_had_most_elements_is_converted_as_often(evidence_of):
    program = program_of("""
        import jax.numpy as jnp
        rows = [[0.777 * k for k in range(20)] for _ in range(30)]
        jnp.array([1, 2, 3])
        for _ in range(2):
            jnp.array(rows)
    """)
    assert sources(finding_of(Mechanism.LIST_TO_ARRAY, subject="array"), program, evidence_of(program)) == [
        "import jax.numpy as jnp\nxs = [[1.0] * 20] * 30\nfor _ in range(2):\n    jnp.array(xs)\n"
    ]


PYTREES = """\
import jax
SCALE = 2
class Cheap:
    def __init__(self, x):
        self.x = x
class Costly:
    def __init__(self, x):
        self.x = x
        self.square = SCALE * x @ x
    def report(self):
        return self.square
jax.tree_util.register_pytree_node(Cheap, lambda p: ([p.x], None), lambda _, xs: Cheap(*xs))
jax.tree_util.register_pytree_node(Costly, lambda p: ([p.x], None), lambda _, xs: Costly(*xs))
"""
TRAINING = """\
import jax
import numpy as np
def load():
    return np.ones((3, 3))
state = Cheap(1.0), Costly(load())
step = jax.jit(lambda state: state)
for _ in range(5):
    state = step(state)
print(state[1].report())
"""


@pytest.mark.parametrize("is_in_a_module", [False, True])
def test_a_costly_pytree_class_is_rebuilt_without_the_program(evidence_of, project, is_in_a_module):
    main = ("from lib import Cheap, Costly\n" if is_in_a_module else PYTREES) + TRAINING
    write(project, {"lib.py": PYTREES, "main.py": main})
    modules = {"lib": project / "lib.py"} if is_in_a_module else {}
    program = Program(bundle(Project.read(read_entry("main.py"), modules), {}).source)
    finding = finding_of(Mechanism.COSTLY_UNFLATTEN, "self.square = SCALE * x @ x  # slow", subject="<lambda>")
    source = sources(finding, program, evidence_of(program))[0]
    assert "Costly(jnp.ones((3, 3)))" in source
    assert not any(word in source for word in ("load", "report", "print", "importlib", "Cheap"))
    candidate = Program(source)
    (costly_line,) = (statement for statement in candidate.tree.statements if statement.text.startswith("self.square"))
    assert evidence_of(candidate).times_run(costly_line) > 5


def test_nested_derivatives_are_those_of_one_operation_and_are_only_lowered_if_tracing_is_the_cost():
    finding = replace(finding_of(Mechanism.NESTED_DERIVATIVES, count=6), path=("jit", "vmap", "grad", "grad", "sin"))
    as_deep, deeper = sources(finding, evidence=Evidence(ANY_PROGRAM, focus="trace_time"))
    assert "range(6)" in as_deep and "range(7)" in deeper and "jax.grad(f)" in as_deep and ".lower(" in as_deep
    assert ".lower(" not in sources(finding)[0]
