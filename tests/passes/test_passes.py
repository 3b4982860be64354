import ast

import pytest
from helpers import ROOT, bench_for, candidate, program_of
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles import Measurement, Sides
from oracles.parse import parse
from reducer import passes
from reducer.claim.runs import Round
from reducer.editing.offers import all_offers, tidied
from reducer.editing.presenting import present
from reducer.passes import anonymize, sizes
from reducer.program.apply import _with_blocks_filled, apply
from reducer.program.edit import splice
from reducer.program.evidence import Evidence
from reducer.trials.trial import Job

pytestmark = pytest.mark.usefixtures("quick_compiles")

EVERY_PASS = (
    *passes.PASSES,
    *passes.REVEALING,
    *passes.POLISH,
    *(cut for group in (*passes.TRIMS, *passes.FREEZES) for cut in group),
    sizes.shrink_numbers,
)
HEADER = "import jax\nimport jax.numpy as jnp\nimport numpy as np\n"


@pytest.fixture
def observed(run_trial):
    def observe(source, oracle="compile_time>1"):
        program, focus = program_of(source), parse(oracle).needs.focus
        trial = run_trial(program.source, {"focus": focus}, observe=True)
        assert trial.error is None, trial.error
        bench = bench_for(oracle, trial.measurement, lambda job: trial)
        return program, bench.evidence(candidate(program), Round(bench.run_b(program, Job(""))))

    return observe


def assert_edits_parse(program, evidence):
    edits = [edit for find in EVERY_PASS for edit in find(program, evidence)]
    for edit in edits:
        ast.parse(_with_blocks_filled(splice(program.source, edit.changes)))
    return len(edits)


@pytest.mark.parametrize("name", ["quickstart/train.py", "tpu_tensordot/reference.py", "policy_memory/reference.py"])
def test_every_edit_to_a_real_program_parses(observed, name):
    source = (ROOT / "corpus" / name).read_text().replace("100_000", "100")
    assert assert_edits_parse(*observed(source)) > 10


expressions = st.recursive(
    st.sampled_from(["a", "b", "2", "1.5", "'s'", "None", "jnp.ones(3)"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                *("({} + {})", "({} ** -{})", "({} if a else {})", "({}, {})", "[{}, {}][0]", "f({}, y={})"),
                *("(lambda a: {})({})", "{{'k': {}, 'j': {}}}['k']", "({} and not {})", "[{} for a in {} if b]"),
                *("({}).real[{}]", "jnp.sum({}, *{})", "({} < {})"),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=5,
)
statements = st.builds(
    str.format,
    st.sampled_from(
        [
            *("a = {}; b = {}", "a, b = {}, {}", "print({}, {})", "if {}:\n  a = 1\nelif b:\n  b = {}\nelse:\n  pass"),
            *("for a in {}:\n  b += {}", "def f(a, y=3):\n  b = {}\n  return {}", "with {} as b:\n  a = {}"),
            *("try:\n  a = {}\nexcept KeyError:\n  b = {}", "@jax.jit\ndef g(x: int) -> int: return {}, {}"),
            "def f(a, /, y=3, *z, k=1, **w):\n  return {}, {}",
            "def f(a, *, y):\n  return {}, {}",
            "class C:\n  u: int = {}\n  def m(self): return {}",
        ]
    ),
    expressions,
    expressions,
)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(st.lists(statements, min_size=1, max_size=4))
def test_every_edit_to_any_program_parses(lines):
    program = program_of(HEADER + "\n".join(lines) + "\nprint(a, b, f(1), g)\n")
    assert assert_edits_parse(program, Evidence(program)) > 0


@pytest.mark.parametrize(
    "before, after",
    [
        ("x = 1 + 2\nprint(x * 3)", "print(9)"),
        ("print([*(input(), id)], *[[1], [id]])", "print([input(), id], [1], [id])"),
        (
            "def f(a, b):\n    return a - b\nprint(f(len('ab'), 1 + input()) * 2)",
            "print((len('ab') - (1 + input())) * 2)",
        ),
        ("def f(a):\n    x = a()\n    return x + x\nx = id\nprint(f(input), x)", "x2 = input()\nprint(x2 + x2, id)"),
        ("for _, x in zip('ab', input()):\n    print(x)", "for x in input():\n    print(x)"),
        ("a, _ = divmod(7, 2)\nprint(a)", "print(divmod(7, 2)[0])"),
        ("x = input()\nfor _ in 'ab':\n    print(x)", "x = input()\nfor _ in 'ab':\n    print(x)"),
        ("x = input()\ny = x\nx = 2\nprint(x, y, y)", "y = input()\nprint(2, y, y)"),
        ("x = 5  # reduce: keep\ny = 6\nprint(y)", "x = 5  # reduce: keep\nprint(6)"),
        ("# reduce: off\nx = 5\ny = x\n# reduce: on\nz = 1", "x = 5  # reduce: keep\ny = x  # reduce: keep"),
    ],
)
def test_tidying_keeps_the_meaning(before, after):
    program = program_of(before)
    assert tidied(program, Evidence(program)).source == after + "\n"


CASES = {
    "a function that is there twice is shared": (
        "def f(a):\n    return jnp.sin(a)\nprint(f(1.0), jax.jit(lambda b: jnp.sin(b))(1.0))",
        "jax.jit(f)(1.0)",
    ),
    "a function that only forwards is a name": (
        "def g(a):\n    return jax.jit(jnp.sin)(a)\nprint(g(1.0), g(2.0))",
        "g = jax.jit(jnp.sin)",
    ),
    "a parameter goes with its in_axes and static_argnums": (
        "def f(a, b, n):\n    return b * n\n"
        "jax.jit(jax.vmap(f, in_axes=(0, 0, None)), static_argnums=2)(np.ones(2), np.ones(2), 3)",
        "jax.jit(jax.vmap(f, in_axes=(0, None)), static_argnums=1)(np.ones(2), 3)",
    ),
    "branches lose an operand together": (
        "jax.lax.switch(0, [lambda a, b: a, lambda a, b: -a], 1.0, 2.0)",
        "jax.lax.switch(0, [lambda a: a, lambda a: -a], 1.0)",
    ),
    "a carry loses an element at both ends": (
        "def body(i, c):\n    a, b = c\n    return a + 1, b * 2\n"
        "jax.lax.fori_loop(0, 3, body, (jnp.ones(2), jnp.ones(3)))",
        "a = c\n    return a + 1\njax.lax.fori_loop(0, 3, body, jnp.ones(2))",
    ),
    "a dictionary becomes its one field": (
        "jax.jit(lambda p: p['w'] * 2)({'w': np.ones(2)})",
        "lambda p: p * 2)(np.ones(2))",
    ),
    "an option becomes its value": (
        "import argparse\nargs = argparse.Namespace(n=3 * 4)\njax.jit(jnp.sin)(np.ones(args.n))",
        "jax.jit(jnp.sin)(np.ones(12))",
    ),
    "indices stay in range": (
        "index = np.array([3, 9, 1, 5]) + 0\njax.jit(lambda i: jnp.ones(10)[i])(index)",
        "np.random.randint(1, 10, 4)",
    ),
    "a matrix stays positive definite": (
        "m = np.array([[2.0, 1], [1, 2]]).dot(np.eye(2) * 3)\njax.jit(jnp.linalg.cholesky)(m)",
        "np.eye(2) + 0.1",
    ),
    "a class becomes functions": (
        "class M:\n    def __init__(self, n):\n        self.n = n\n    def run(self, x):\n"
        "        return x * self.n\njax.jit(M(3).run)(1.0)",
        "def run(x):",
    ),
    "a scan that ignores its inputs gets a length": ("jax.lax.scan(lambda c, x: (c, c), 0.0, np.ones(7))", "length=7"),
    "dimensions that agree go together": (
        "jax.jit(jnp.add)(np.ones((5, 7)), np.ones((5, 1)))",
        "(np.ones(7), np.ones(1))",
    ),
    "repeats become a loop": (
        "def f(a):\n    b = jnp.sin(a)\n    c = jnp.sin(b)\n    d = jnp.sin(c)\n    e = jnp.sin(d)\n"
        "    return e\njax.jit(f)(1.0)",
        "for _ in range(3):\n        b = jnp.sin(b)\n    return b",
    ),
    "piled transformations become a loop": (
        "def d(f):\n    return jax.grad(f)\njax.jit(d(d(jnp.sin)))(1.0)",
        "for _ in range(7):\n    nested = jax.grad(nested)",
    ),
}


@pytest.mark.parametrize("source, expected", CASES.values(), ids=CASES)
def test_an_edit_is_on_offer_and_runs(observed, run_trial, source, expected):
    program, evidence = observed(HEADER + source)
    candidates = (apply(program, [offer.edit], evidence.pins) for offer in all_offers(program, evidence, EVERY_PASS))
    found = next(candidate for candidate in candidates if candidate and expected in candidate.source)
    assert run_trial(found.source).error is None


def test_a_librarys_jit_becomes_jaxs_with_the_changing_argument_static(observed, project):
    (project / "eqx.py").write_text("import jax\nfilter_jit = lambda f: jax.jit(f, static_argnums=1)")
    source = (
        "import eqx, numpy\n@eqx.filter_jit\ndef f(x, d):\n    return x * d\nfor i in range(3):\n"
        "    f(numpy.ones(2), i / 2)"
    )
    program, evidence = observed(source, "compiles>2")
    (edit,) = passes.idioms.plain_jit(program, evidence)
    candidate = apply(program, [edit]).source
    assert "@partial(jax.jit, static_argnums=1)" in candidate and "eqx" not in candidate


def test_names_come_from_roles_and_ordinary_ones_stay(observed):
    source = "def tick(charge, x):\n    return charge + x, None\nparams = np.ones(3)\njax.lax.scan(tick, 0.0, params)"
    program, evidence = observed(HEADER + source)
    assert {old: new for old, (new, _) in anonymize.renames(program, evidence, ()).items()} == {
        "tick": "step",
        "charge": "carry",
    }


def test_a_kept_import_cannot_be_edited_away():
    program = program_of("import flax\nprint(flax.x)\nprint(1)", kept_imports=frozenset({"flax"}))
    edits = passes.statements.drop_statements(program, Evidence(program))
    assert [getattr(apply(program, [edit]), "source", None) for edit in edits] == [None, "import flax\nprint(flax.x)\n"]


def test_a_loop_that_only_appends_becomes_a_comprehension():
    program = program_of("ys = []\nfor a, b in zip([1], [2]):\n    ys.append((a, b))\nprint(ys)\n")
    (edit,) = passes.blocks.loops_to_comprehensions(program, Evidence(program))
    assert apply(program, [edit]).source == "ys = [(a, b) for (a, b) in zip([1], [2])]\nprint(ys)\n"


def test_a_function_that_is_only_compiled_may_be_called_instead():
    program = program_of("import jax\njax.jit(lambda x: x).lower(1.0).compile()\n")
    (edit,) = passes.idioms.plain_call(program, Evidence(program))
    assert splice(program.source, edit.changes) == "import jax\njax.jit(lambda x: x)(1.0)\n"


@pytest.mark.parametrize("last, is_awaited", [("jnp.sin(x)", True), ("print(x)", False), ("len(x)", False)])
def test_a_stopwatch_awaits_only_what_may_be_an_array(observed, last, is_awaited):
    program, evidence = observed(f"{HEADER}x = jnp.ones(3)\n{last}")
    text = present(program, oracle=parse("wall_time>1"), evidence=evidence, sides=Sides(Measurement()))
    assert (f"block_until_ready({last})" in text) == is_awaited


@pytest.mark.parametrize(
    "body, oracle, is_replaced",
    [
        ("jnp.sin(x) @ jnp.diag(w)", "peak_memory>1MB", False),
        ("jnp.sin(x) @ jnp.diag(w)", "compile_time>0.001", True),
        ("jnp.diag(w) * jnp.tanh(jnp.sin(x)).sum(0)", "peak_memory>1MB", False),
    ],
)
def test_what_makes_a_memory_hog_is_not_replaced_by_asking_for_as_much(evidence_of, body, oracle, is_replaced):
    program = program_of(
        f"{HEADER}jax.jit(lambda x, w: {body})(jnp.ones((3, 2000)), jnp.ones(2000)).block_until_ready()"
    )
    edits = passes.synthetic.replace_by_constants(program, evidence_of(program, oracle=oracle))
    texts = {change.text for edit in edits if edit.kind == "traced ones" for change in edit.changes}
    assert "jnp.ones((3, 2000))" in texts
    assert ("jnp.ones((2000, 2000))" in texts) == is_replaced
