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
    """`f(x, p)`, where the source does not tell what `p` is. Its first loop is the slow one."""
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"{HEADER}def f(x, p):\n{body}\n{DATA}arguments = x, {given}\n"


def patches_for(source, files=None):
    line = next(number for number, text in enumerate(source.split("\n"), 1) if "for " in text or "while " in text)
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
    "a while": program("i = 1\nwhile i < len(p):\n    x = jnp.sin(x + i)\n    i += 1\nreturn x"),
    "one line": program("for w in p: y = x * w; x = jnp.sin(y)\nreturn x"),
    "a network": program(
        "for i, (w, b) in enumerate(p):\n    x = x @ w + b\n    if i < len(p) - 1:\n        x = jnp.sin(x)\nreturn x",
        "[(np.eye(a, b, dtype='f'), np.ones(b, 'f')) for a, b in [(6, 4), *[(4, 4)] * 4, (4, 2)]]",
    ),
    "another last round": program(
        "for i in range(6):\n    if i != 5:\n        x = jnp.sin(x)\n    else:\n        x = -x\n    x += i\nreturn x"
    ),
    "the last item": program("ys = [2 * x]\nfor w in p:\n    ys.append(jnp.sin(ys[-1] * w))\nreturn jnp.stack(ys)"),
    "a dictionary": program(
        "s = {'x': x, 'v': x}\nfor _ in range(6):\n    s['v'] += jnp.sin(s['x'])\n    s['x'] = s['v'] / 2\nreturn s"
    ),
    "a named key": program(
        "for i in range(6):\n    name = f'l{i}'\n    x = jnp.sin(x * p[name] + p[f'{name}b'])\nreturn x",
        "{f'l{i}{end}': w for i, w in enumerate(ws) for end in ('', 'b')}",
    ),
    "a value afterwards": program("for w in p:\n    y = x * w\n    x = jnp.sin(y)\nreturn y"),
    "an optional list": program(
        "for i in range(6):\n    if p is not None:\n        x = x * p[i]\n    x = jnp.sin(x)\nreturn x"
    ),
    "a sum of items": program("return 2 * sum(jnp.sin(x * w) for w in p)"),
    "a named sum": program("ys = [jnp.sin(x * w) for w in p]\nreturn sum(ys)"),
    "an array of results": program(
        "ys = []\nfor w in p:\n    ys.append(jnp.sin(x * w))\nreturn jnp.array(ys), sum(ys)"
    ),
}
# The patch is chosen by one run, and must hold in others. These are the forms' other values of `p`.
OTHER_RUNS = {
    "a network": ["[]", "[(np.ones((a, b), 'f'), np.ones(b, 'f')) for a, b in [(6, 5), (5, 3), (3, 2)]]"],
    "enumerate and zip": ["ws[:2]", "ws * 2", "[]"],
    "an optional list": ["None"],
    "the last item": ["[]"],
    "a sum of items": ["[]"],
    "a named sum": ["[]"],
    "an array of results": ["[]"],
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

def agree(expected, values):
    return all(np.shape(a) == np.shape(b) and np.allclose(a, b, atol=1e-5) for a, b in zip(expected, values))

def outcome(source, variants, others):
    types, expected, _ = run(source)
    for variant in variants:
        try:
            new_types, values, sines = run(variant)
        except Exception:
            continue
        pairs = [[run(f"{text}\\narguments = x, {p}")[1] for text in (source, variant)] for p in others]
        is_same = types == new_types and all(agree(*pair) for pair in [(expected, values), *pairs])
        return {"is_same": is_same, "sines": sines, "text": variant}

print(json.dumps({name: outcome(*case) for name, case in json.load(sys.stdin).items()}))
"""


def test_the_first_variant_that_runs_is_rolled_and_gives_the_same_results(quick_flags, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", quick_flags)
    cases = {
        name: (source, [patch.text for patch in patches_for(source) if not patch.objection], OTHER_RUNS.get(name, []))
        for name, source in FORMS.items()
    }
    done = subprocess.run([sys.executable, "-c", COMPARE], input=json.dumps(cases), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcomes = json.loads(done.stdout)
    # The first item of each shape may be run apart, and so may the last. Unrolled, there are five or more.
    assert {name: got for name, got in outcomes.items() if not (got and got["is_same"] and got["sines"] <= 3)} == {}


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
    "a while with a moving end": "i = 0\nwhile i < p:\n    x = x * 2\n    p = p - 1\n    i += 1\nreturn x",
    "a dictionary with two names": "t = s = {'x': x}\nfor w in p:\n    s['x'] = s['x'] * w\nreturn t",
    "the caller's dictionary": "for _ in range(9):\n    p['x'] = p['x'] * x",
    "an earlier item": "ys = [x, x]\nfor w in p:\n    ys.append(ys[-1] * ys[-2])\nreturn ys",
    "functions": "for g in GS:\n    x = g(x)\nGS = [lambda x: x * k for k in p]",
    "plain objects": "for g in GS:\n    x = g(x)\nclass G: __call__ = jnp.sin\nGS = [G() for _ in p]",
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
    "a value afterwards": ("for w in p:\n    y = x * w\n    x = y + 1\nreturn y if FLAG else x", "`y` is read after"),
    "a closure": ("g = lambda: x\nfor w in p:\n    x = g() * w\nreturn x", "reads `x`"),
    "an unsure carry": ("if FLAG:\n    v = x\nfor w in p:\n    if FLAG:\n        v = v * w", "may have no value"),
    "a power": ("return jnp.stack([x * 2**i for i in range(p)])", "may overflow"),
    "a power of the position": ("for i, w in enumerate(p):\n    x = x + w / 2**i\nreturn x", "may overflow"),
    "a growing number": ("k = 1\nfor _ in range(p):\n    x = x + jnp.sin(x * k)\n    k *= 4", "may overflow"),
    "sums of sums": ("a, b = 1, 1\nfor w in p.values():\n    a, b = b, a + b\n    x = x + w / a", "may overflow"),
    "None at first": ("h = p[0]\nfor w in p:\n    h = w if h is None else h + w\nreturn h", "to be None at first"),
    "new weights": ("import flax.linen as nn\nfor _ in range(9):\n    x = nn.Dense(6)(x)\nreturn x", "`nn.scan`"),
}


@pytest.mark.parametrize("body, objection", HAZARDS.values(), ids=HAZARDS)
def test_what_a_run_may_not_show_is_objected_to(body, objection):
    patches = patches_for(program(body))
    assert patches and all(objection in patch.objection for patch in patches), [each.objection for each in patches]


@pytest.mark.parametrize(
    "body",
    [
        "k = 0\nfor w in p:\n    k += 1\n    x = x + w / k",
        "k = 1\nfor w in p:\n    k = k * w",
        "k = 1\nfor _ in range(9):\n    k *= 4\n    x = x / k",
        "for w in p:\n    if x is not None:\n        x = x * w",
    ],
)
def test_a_carry_that_keeps_its_type_and_range_is_no_hazard(body):
    assert patches_for(program(body))[0].objection == ""


def model(base, made, line="for _ in range(50):\n            x = self.part(x)"):
    return f"""{HEADER}import equinox as eqx, flax.linen as nn
from flax import nnx
class Net({base}):
    def __call__(self, x):
        {line}
        return x
    def setup(self):
        self.part = {made}
"""


@pytest.mark.parametrize(
    "base, made, is_objected_to",
    [
        ("nn.Module", "nn.Dropout(0.1)", True),
        ("nnx.Module", "nnx.BatchNorm(8, rngs=R)", True),
        ("nnx.Module", "nnx.Sequential(jnp.sin, nnx.Dropout(0.1))", True),
        ("nnx.Module", "lambda x: x + jax.random.normal(R.noise())\nR = nnx.Rngs(0)", True),
        ("nnx.Module", "nnx.Linear(8, 8, rngs=nnx.Rngs(0))", False),
        (
            "object",
            "lambda x: M.apply(P, x)\nclass A(nn.Module):\n  def __call__(s, x): return nn.Dense(2)(x)\nM = A()",
            False,
        ),
    ],
)
def test_a_submodule_with_state_is_objected_to(base, made, is_objected_to):
    assert ("weights or keys" in patches_for(model(base, made))[0].objection) == is_objected_to


LAYERS = "for layer in self.part:\n            x = layer(x)"
BLOCK = "\nclass Block(eqx.Module):\n    def __call__(self, x):\n        return {}"


@pytest.mark.parametrize("given, shares_the_rest", [("8, key=KEYS[i]", True), ("i, key=KEYS[i]", False)])
def test_equinox_layers_that_are_made_alike_share_all_but_their_arrays(given, shares_the_rest):
    source = model("eqx.Module", f"[Block({given}) for i in range(9)]" + BLOCK.format("x"), LAYERS)
    patch = patches_for(source)[0]
    assert not patch.objection and ("layer = eqx.combine(arrays, self.part[0])" in patch.text) == shares_the_rest


def test_the_layers_own_code_is_read():
    patches = patches_for(model("eqx.Module", "[Block(i) for i in range(9)]" + BLOCK.format("print(x) or x"), LAYERS))
    assert patches and all("effect in Python" in patch.objection for patch in patches)


BY_SIZE = "return [jnp.ones((a, b)) for a, b in zip(sizes, sizes[1:])]"
APPENDED = "ws = []\n    for i in range(9):\n        ws.append(jax.random.normal(KEY, sizes[i : i + 2]))\n    return ws"


@pytest.mark.parametrize(
    "init, sizes, may_differ",
    [
        (BY_SIZE, "args.widths", True),
        (BY_SIZE, "[784] + [args.width] * 9", True),
        (APPENDED, "args.widths", True),
        (BY_SIZE, "[args.width] * 9", False),
        ("return [jax.random.normal(k, sizes) for k in KEYS]", "args.shape", False),
    ],
)
def test_items_with_sizes_of_their_own_are_stacked_only_with_their_like(init, sizes, may_differ):
    source = f"""{HEADER}def f(p, x):
    for w in p:
        x = x @ w
    return x
def init(sizes):
    {init}
p = init({sizes})
p = update(p, jax.vmap(f, (None, 0))(p, x))
"""
    offered = [patch.text for patch in patches_for(source) if not patch.objection]
    assert offered and all("groupby" in text for text in offered) == may_differ


def test_no_slice_is_sliced_again_and_nothing_is_sorted_to_be_counted():
    assert "(p[:-1]), jnp.stack(p[1:])" in patches_for(FORMS["an uneven zip"])[0].text
    assert "if len(p) > 1:" in patches_for(program("for w in p[:-1]:\n    x = x * w"))[0].text
    assert "if len(p) > 0:" in patches_for(program("for k in sorted(p):\n    x = x * p[k]['w']"))[0].text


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
