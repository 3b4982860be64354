"""A Python loop becomes `scan`, `fori_loop` or `vmap` in the source."""

import json
import subprocess
import sys
import textwrap

import pytest

from reducer.remedies.file import File
from reducer.remedies.rolling import scan_for_a_loop

HEADER = "import jax\nimport jax.numpy as jnp\nimport numpy as np\n"
DATA = """
x = np.linspace(0.1, 0.9, 6, dtype="f")
ws = [np.full(6, 0.1 * k, "f") for k in range(1, 7)]
"""


def program(body, given="ws"):
    """`f(x, p)`, where the source does not tell what `p` is. Its first `for` is the loop."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"{HEADER}def f(x, p):\n{body}\n{DATA}arguments = x, {given}\n"


def patches_for(source, files=None):
    line = next(number for number, text in enumerate(source.split("\n"), 1) if "for " in text)
    return list(scan_for_a_loop(File("main.py", source), line, files))


SINE = "    x = jnp.sin(x * w)\nreturn x"
FORMS = {
    "a count": program("for _ in range(6):\n    x = jnp.sin(x)\nreturn x"),
    "two carries": program(
        "v = x\nfor i in range(1, 7):\n    a = jnp.sin(x)\n    v += a * i\n    x = x + v\nreturn x, v"
    ),
    "a stride": program("for i in reversed(range(0, 12, 2)):\n    x = jnp.sin(x + i)\nreturn x"),
    "an update": program("for i in range(len(x)):\n    x = x.at[i].set(jnp.sin(x[i - 1]))\nreturn x"),
    "a list": program(f"for w in p:\n{SINE}"),
    "an empty list": program(f"for w in p:\n{SINE}", "[]"),
    "an array": program(f"for w in reversed(jnp.outer(x, x)):\n{SINE}"),
    "backwards": program(f"for w in reversed(p):\n{SINE}"),
    "numbers": program(f"x = x.astype('float16')\nfor w in [1.0, 2.0] * 3:\n{SINE}"),
    "values": program(f"for w in p.values():\n{SINE}", "dict(zip('abcdef', ws))"),
    "items": program(f"for name, w in p.items():\n{SINE}", "dict(zip('abcdef', ws))"),
    "another first layer": program(f"for w in p:\n{SINE}", "[np.ones((2, 6), 'f'), *ws]"),
    "pairs": program("for w, b in p:\n    x = jnp.sin(x * w + b)\nreturn x", "[(w, w[0]) for w in ws]"),
    "dictionaries": program("for q in p:\n    x = jnp.sin(x * q['w'])\nreturn x", "[{'w': w} for w in ws]"),
    "enumerate and zip": program("for i, (w, b) in enumerate(zip(p, x), 2):\n    x = jnp.sin(x * w + b * i)\nreturn x"),
    "an uneven zip": program("for w, b in zip(p, p[1:]):\n    x = jnp.sin(x * w + b)\nreturn x"),
    "an indexed list": program("for i in range(len(p)):\n    x = jnp.sin(x * p[i] + i)\nreturn x"),
    "indexed numpy": program("t = np.arange(7.0)\nfor i in range(6):\n    x = jnp.sin(x + t[i + 1])\nreturn x"),
    "keys": program(
        "for i in range(6):\n    x = jnp.sin(x * p[f'w{i}'])\nreturn x", "{f'w{i}': w for i, w in enumerate(ws)}"
    ),
    "objects": program(
        "for q in LAYERS:\n    x = jnp.sin(x * q.w)\nreturn x",
        "0\nimport types\nLAYERS = [types.SimpleNamespace(w=w) for w in ws]",
    ),
    "collected": program(
        "ys = []\nfor w in p:\n    ys.append(x)\n    x = jnp.sin(x * w)\nreturn jnp.stack(ys, axis=1)"
    ),
    "a trajectory": program(
        "ys = [x]\nfor _ in range(6):\n    x = jnp.sin(x)\n    ys.append(x)\nys = jnp.array(ys)\nreturn ys.T"
    ),
    "a list that stays one": program(
        "ys = []\nfor w in p:\n    x = jnp.sin(x * w)\n    ys.append((x, w[0]))\nreturn ys"
    ),
    "a temporary on one path": program(
        "for w in p:\n    if x.ndim:\n        y = x * w\n    if x.ndim:\n        x = jnp.sin(y)\nreturn x"
    ),
    "added lists": program("ys = []\nfor i in range(6):\n    ys += [jnp.sin(x * 2**i)]\nreturn sum(ys)"),
    "no carry": program("ys = []\nfor w in p:\n    ys.append(jnp.sin(x * w))\nreturn jnp.concatenate(ys)"),
    "a sum": program("total = 0.0\nfor i in range(6):\n    total += jnp.sin(x * i)\nreturn total"),
    "a comprehension": program("return jnp.stack([jnp.sin(x[i] * x[i - 3]) for i in range(len(x))])"),
    "a generator": program("return (lambda y: sum(jnp.sin(a * b) for a, b in zip(y, y)))(jnp.cos(x))"),
    "a named comprehension": program("ys = [jnp.sin(w * b) for w, b in p]\nreturn jnp.stack(ys)", "list(zip(ws, x))"),
    "a comprehension that stays a list": program("return [jnp.sin(x * i) for i in range(6)]"),
}

# The traces are evaluated one operation at a time, which is far cheaper than compiling each of them.
COMPARE = """
import json, sys
import jax, numpy as np

def run(source):
    exec(source, names := {})
    traced, shapes = jax.make_jaxpr(names["f"], return_shape=True)(*names["arguments"])
    with jax.disable_jit():
        values = jax.core.eval_jaxpr(traced.jaxpr, traced.consts, *jax.tree.leaves(names["arguments"]))
    return str(jax.tree.map(lambda a: (a.shape, a.dtype), shapes)), values, str(traced).count(" sin ")

def outcome(source, variants):
    types, expected, _ = run(source)
    for variant in variants:
        try:
            new_types, values, sines = run(variant)
        except Exception:
            continue
        is_same = types == new_types and all(np.allclose(a, b, atol=1e-5) for a, b in zip(expected, values))
        return {"is_same": is_same, "sines": sines, "text": variant}

print(json.dumps({name: outcome(*case) for name, case in json.load(sys.stdin).items()}))
"""


def test_the_first_variant_that_runs_is_rolled_and_gives_the_same_results():
    cases = {
        name: (source, [patch.text for patch in patches_for(source) if not patch.objection])
        for name, source in FORMS.items()
    }
    done = subprocess.run([sys.executable, "-c", COMPARE], input=json.dumps(cases), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    assert {name: got for name, got in outcomes.items() if not (got and got["is_same"] and got["sines"] <= 2)} == {}


def test_names_comments_and_layout_are_kept():
    source = """\
from jax import lax, numpy as xp
def run(h, n):
    states = []

    # forward in time
    for t in range(n):  # one day each
        # decay first
        h = ( h*0.5
              + t )
        states.append(h)  # for the plot
    return xp.stack(states)
"""
    expected = """\
from jax import lax, numpy as xp
def run(h, n):

    # forward in time
    def step(h, t):  # one day each
        # decay first
        h = ( h*0.5
              + t )
        return h, h  # for the plot

    h, states = lax.scan(step, h, xp.arange(n))
    return states
"""
    assert patches_for(source)[0].text == expected


def test_only_what_is_missing_is_imported():
    text = patches_for("import jax.numpy as jnp\ndef f(x):\n    for _ in range(9):\n        x = x * x\n    return x")[
        0
    ].text
    assert text.startswith("import jax.numpy as jnp\nimport jax\ndef f") and "jax.lax.fori_loop(0, 9, step, x)" in text


def test_a_list_that_is_given_through_jit_and_grad_needs_no_guess_and_no_guard():
    source = f"{HEADER}def f(ws, x):\n    for w in ws:\n        x = x @ w\n    return x.sum()\nn = 99\n"
    text = patches_for(source + "jax.jit(jax.grad(f)).lower([jnp.ones((2, 2))] * n, jnp.ones(2)).compile()\n")[1].text
    assert "\n    x, _ = jax.lax.scan(step, x, jnp.stack(ws))\n" in text


@pytest.mark.parametrize("use, is_objected_to", [("{}", False), ("print({})", True), ("grads = {}", True)])
def test_under_grad_the_list_is_also_stacked_where_it_is_made(use, is_objected_to):
    source = f"{HEADER}def f(ws, x):\n    for w in ws:\n        x = x @ w\n    return x.sum()\n"
    patch = patches_for(source + use.format("jax.jit(jax.grad(f))([jnp.eye(2)] * 99, jnp.ones(2))"))[0]
    assert "scan(step, x, ws)" in patch.text and "(jnp.stack([jnp.eye(2)] * 99), " in patch.text
    assert bool(patch.objection) == is_objected_to


NOT_OFFERED = {
    "break": "for w in p:\n    if w is None:\n        break\n    x = x * w\nreturn x",
    "continue": "for w in p:\n    if w is None:\n        continue\n    x = x * w\nreturn x",
    "return": "for w in p:\n    if w is None:\n        return x\n    x = x * w",
    "else": "for w in p:\n    x = x * w\nelse:\n    x = -x\nreturn x",
    "a global": "global y\nfor w in p:\n    y = y * w",
    "only effects": "for w in p:\n    print(w)",
    "a filter": "return jnp.stack([x * i for i in range(9) if i % 2])",
}


@pytest.mark.parametrize("body", NOT_OFFERED.values(), ids=NOT_OFFERED)
def test_a_loop_that_a_function_cannot_stand_for_is_left_alone(body):
    assert patches_for(program(body)) == []


HAZARDS = {
    "printing": ("for w in p:\n    x = x * w\n    print('round')\nreturn x", "`print('round')` (main.py:7)"),
    "a draw": ("for _ in range(9):\n    x = x + np.random.rand()\nreturn x", "effect in Python"),
    "a store": ("for i in range(9):\n    x = x * 2\n    p[0] = x\nreturn x", "effect in Python"),
    "some rounds append": ("ys = []\nfor w in p:\n    x = x * w\n    if FLAG:\n        ys.append(x)", "effect in"),
    "a branch": ("for i in range(9):\n    if FLAG and i > 3:\n        x = x * 2\nreturn x", "needs a value"),
    "a counter": ("k = 0\nfor w in p:\n    k += 1\n    x = x[:k] if FLAG else x * w\nreturn x", "needs a value"),
    "the counter afterwards": ("for i in range(9):\n    x = x * 2\nreturn x / i if FLAG else x", "`i` is read after"),
    "a value afterwards": ("for w in p:\n    y = x * w\n    x = y + 1\nreturn y", "`y` is read after"),
    "a closure": ("g = lambda: x\nfor w in p:\n    x = g() * w\nreturn x", "reads `x`"),
    "an unsure carry": ("if FLAG:\n    v = x\nfor w in p:\n    if FLAG:\n        v = v * w", "may have no value"),
    "a power": ("return jnp.stack([x * 2**i for i in range(p)])", "may overflow"),
    "a power of the position": ("for i, w in enumerate(p):\n    x = x + w / 2**i\nreturn x", "may overflow"),
    "no items": ("return sum(x * w for w in p)", "may be empty"),
    "no results": ("ys = []\nfor w in p:\n    ys.append(x * w)\nreturn sum(ys)", "may be empty"),
    "new weights": ("import flax.linen as nn\nfor _ in range(9):\n    x = nn.Dense(6)(x)\nreturn x", "`nn.scan`"),
}


@pytest.mark.parametrize("body, objection", HAZARDS.values(), ids=HAZARDS)
def test_what_a_run_may_not_show_is_objected_to(body, objection):
    patches = patches_for(program(body))
    assert patches and all(objection in patch.objection for patch in patches), [each.objection for each in patches]


def test_a_name_that_is_used_anew_after_the_loop_is_no_hazard():
    body = (
        "for i in range(9):\n    y = x * i\n    x = y + 1\nfor i in range(3):\n    y = x - i\n    x = y * y\nreturn x"
    )
    assert patches_for(program(body))[0].objection == ""


@pytest.mark.parametrize("helper, is_objected_to", [("return x * 2", False), ("return print(x) or x", True)])
def test_the_programs_other_modules_are_read(helper, is_objected_to):
    source = "from layers import block\n" + program("for _ in range(9):\n    x = block(x)\nreturn x")
    files = {"layers.py": File("layers.py", f"def block(x):\n    {helper}\n")}
    assert bool(patches_for(source, files)[0].objection) == is_objected_to
