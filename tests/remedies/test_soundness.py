"""What each remedy objects to, from the source alone. The measured call is the last that is marked `# slow`."""

import pytest
from made_up_findings import case_of

from reducer.remedies import (
    closed_over,
    donation,
    flags,
    jacobians,
    jit_eager,
    jit_once,
    numpy_first,
    optimizers,
    options,
    select,
    traced,
)

HEADER = (
    "import logging, math, random, time\nfrom functools import partial\n"
    "import jax, optax\nimport jax.numpy as jnp\nimport numpy as np\n"
)


def patches(remedy, source, library="", edit="", **culprit):
    return list(remedy(case_of(HEADER + source + "\n", edit=edit, library=library, culprit=culprit)))


def assert_objects(found, sign):
    """An empty sign is for a sound patch."""
    assert found and (sign in found[0].objection if sign else found[0].objection == "")


EFFECTS = [
    ("", "print(x)", "print(x)"),
    ("log = logging.getLogger()", "log.info('step')", "log.info"),
    ("out = open('x', 'w')", "n = out.write('step')", "out.write"),
    ("seen = []", "seen.append(1)", "seen.append"),
    ("seen = {}", "seen.update(a=1)", "seen.update"),
    ("seen = {}", "seen['calls'] = 1", "seen['calls']"),
    ("calls = 0", "global calls; calls += 1", "calls += 1"),
    ("", "x = x + np.random.rand()", "np.random"),
    ("", "x = x + random.random()", "random.random"),
    ("rng = np.random.default_rng(0)", "x = x + rng.gamma(1)", "rng.gamma"),
    ("", "x = x + time.time()", "time.time"),
    ("numbers = iter([1, 2])", "x = x + next(numbers)", "next("),
    ("say = print", "y = say(x)", "say(x)"),
    ("def inner():\n    print(1)\ndef outer():\n    inner()", "outer()", "print(1)"),
    ("class C:\n    def __call__(self, x):\n        self.n = 1\nc = C()", "x = jax.vmap(c)(x)", "self.n"),
    ("def make():\n    return lambda: print(1)\nhook = make()", "hook()", "print(1)"),
    ("def told(g):\n    def w():\n        print(1)\n    return w\n@told\ndef g():\n    pass", "g()", "print(1)"),
    ("class T:\n    def __exit__(self, *_):\n        print(1)\ntimer = T()", "with timer: pass", "print(1)"),
    ("import lib", "lib.note(x)", "SEEN.append"),
    ("from lib import note as jot", "jot(x)", "SEEN.append"),
    ("import vendor", "x = vendor.adjust(x)", "vendor.adjust"),
    ("", "parts = []; parts.append(x); x = jnp.stack(parts)", ""),
    ("", "jax.debug.print('{}', x); x = x.at[0].add(math.pi)", ""),
    ("tx = optax.sgd(0.1)", "x, _ = tx.update(x, ())", ""),
    ("class P:\n    def __init__(self, a):\n        self.a = a", "x = P(x).a", ""),
    ("table = np.random.rand(3)", "x = x + table.sum()", ""),
]


@pytest.mark.parametrize("setup, line, sign", EFFECTS)
def test_a_function_with_an_effect_in_python_is_not_traced_less_often(setup, line, sign):
    library = "SEEN = []\ndef note(x):\n    SEEN.append(x)\n"
    body = f"def f(x, k):\n    {line}\n    return x * k\n"
    eager = f"{setup}\n{body}for i in range(9):\n    x = f(x, i)  # slow"
    assert_objects(patches(jit_eager.jit_the_call, eager, library), sign)
    static = eager.replace("def f(", "@partial(jax.jit, static_argnums=1)\ndef f(")
    cause = {"varying": ["i"], "library": library}
    assert_objects(patches(traced.trace_static_argument, static, **cause), sign)


SCHEDULE = "class S:\n    lr = 1.0\n    size = 2\n    def decay(self):\n        self.lr *= 0.5\ns = S()"


@pytest.mark.parametrize(
    "setup, read, later, sign",
    [
        ("", "i", "pass", "`i`"),
        ("rate = 1", "rate", "if i > 99: rate = 2", "`rate`"),
        (SCHEDULE, "s.lr", "s.decay()", "`lr`"),
        (SCHEDULE + "\ndef get(o):\n    return o.lr", "get(s)", "s.decay()", "`lr`"),
        (SCHEDULE, "s.size", "setattr(s, name, 3)", "`s`"),
        ("hp = {'lr': 1}", "hp['lr']", "hp['lr'] = 2", "`hp`"),
        ("hp = {'lr': 1}\ndef cut(d):\n    d.update(lr=0)", "hp['lr']", "cut(hp)", "d.update"),
        ("hp = {'a': [1]}\nsame = hp['a']", "hp['a'][0]", "same.pop()", "same.pop"),
        ("w = np.ones(2)", "w", "np.random.shuffle(w)", "shuffle"),
        ("w = np.ones(2)\ndef halve(a):\n    a *= 0.5", "w", "halve(w)", "a *= 0.5"),
        ("R = 1\ndef rate():\n    return R\ndef cut():\n    global R\n    R = 0", "rate()", "cut()", "`R`"),
        ("hp = [1]\ndef get(d):\n    return d[0]\nrate = partial(get, hp)", "rate()", "hp[0] = 2", "`hp`"),
        ("import lib", "lib.RATE", "lib.RATE = 2", "`RATE`"),
        ("hp = {'a': {'lr': 1}}", "hp['a']['lr']", "for k, group in hp.items(): group['lr'] = 0", "`hp`"),
        ("hp = {'a': {'lr': 1}}", "hp['a']['lr']", "hp.get('a')['lr'] = 0", "`hp`"),
        ("hp = [{'lr': 1}]", "hp[0]['lr']", "for k, group in enumerate(hp): group['lr'] = 0", "`hp`"),
        ("w = np.ones((2, 2))\nflat = w.reshape(-1)", "w", "flat[0] = 0", "flat[0]"),
        ("both = np.ones(4)\nw = np.asarray(both).ravel()", "w", "both[0] = 0", "both[0]"),
        (SCHEDULE, "getattr(s, 'lr')", "s.decay()", "`lr`"),
        (SCHEDULE + "\nimport dataclasses", "dataclasses.astuple(s)[0]", "s.lr = 0", "`lr`"),
        ("rate = 1", "rate", "globals().update(rate=2)", "globals()"),
        ("hp = {'lr': 1}", "hp['lr']", "for k, v in hp.items(): print(k, v)", ""),
        ("hp, log = {'lr': 1}, {}", "sum(hp.values())", "for rows in log.values(): rows.append(1)", ""),
        (SCHEDULE, "getattr(s, 'size')", "s.decay()", ""),
        (SCHEDULE, "s.size", "s.decay()", ""),
        ("w = np.ones(2)\nw[0] = 3\nw = w / 2", "w", "print(w.sum())", ""),
        ("import lib", "lib.RATE", "pass", ""),
    ],
)
def test_a_function_that_reads_what_may_change_stays_in_the_loop(setup, read, later, sign):
    source = f"{setup}\nfor i in range(9):\n    g = jax.jit(lambda x: x * {read})\n    x = g(x)  # slow\n    {later}"
    assert_objects(patches(jit_once.jit_outside_the_loop, source, library="RATE = 1"), sign)


@pytest.mark.parametrize(
    "line, sign",
    [
        ("if x.ndim > 1:\n        x = x if k > 3 else -x", "k > 3"),
        ("if x.ndim > 1:\n        x = helper(k + 1)", "range(n)"),
        ("if x.ndim > 1:\n        x = jnp.zeros(k)", "zeros(k)"),
        ("if x.ndim > 1:\n        x = RATES[k]", "RATES[k]"),
        ("x = 1 if isinstance(k, int) else 2", "isinstance"),
        ("x = x / (1 + k * 64 * WIDTH)", "32 bits"),
        ("seen = k * WIDTH\n    x = x / (seen * 64)", "32 bits"),
        ("x = x / 2**k", "32 bits"),
        ("x = x * k * 99999 + (2 * k + 1) / WIDTH + k * 1e9 + 0.5**k + (k % 8) * 99999", ""),
        ("if x.ndim > 1 and k is not None:\n        x = jnp.where(k > 3, x, -x)", ""),
    ],
)
def test_an_argument_that_python_needs_on_any_path_stays_static(line, sign):
    source = (
        "RATES, WIDTH = [1], 512\ndef helper(n):\n    return sum(range(n))\n@partial(jax.jit, static_argnames='k')\n"
        f"def f(x, k):\n    {line}\n    return x\nfor i in range(9):\n    x = f(x, k=i)  # slow"
    )
    assert_objects(patches(traced.trace_static_argument, source, varying="i"), sign)


@pytest.mark.parametrize(
    "start, line, sign",
    [
        ("x = jnp.zeros(9)", "previous = x", "previous = x"),
        ("x = jnp.zeros(9)", "if i < 0: history.append(x)", "history.append"),
        ("x = jnp.zeros(9)", "history += [x]", "history +="),
        ("x = jnp.zeros(9)", "best = {'x': jnp.asarray(x)}", "best ="),
        ("x = jnp.zeros(9)", "keep(x)", "KEPT.append"),
        ("x = jnp.zeros(9)", "yield x", "yield x"),
        ("x = jnp.zeros(9)", "if i < 0: trial = f(x, 0)", "trial ="),
        ("x = {'a': jnp.zeros(9)}", "best = x | {'step': i}", "best ="),
        ("x = [jnp.zeros(9)]", "best = x + [i]", "best ="),
        ("x = jnp.zeros(9)", "best = jnp.float32(x)", "best ="),
        ("x = jnp.zeros(9)", "best = jnp.array(x, copy=False)", "best ="),
        ("x = jnp.zeros(9)", "best = optax.LookaheadParams(x, x)", "best ="),
        ("x = shared | {}", "pass", "train(START"),
        ("x = first = jnp.zeros(9)", "pass", "first"),
        ("x = START", "pass", "x = START"),
        ("x = shared", "pass", "train(START"),
        ("x = own", "print(float(x.sum()), f'{x[0]}', norm(x), x.shape)", ""),
        ("x = {'a': jnp.zeros(9)}", "n = sum(p.size for p in jax.tree.leaves(x))", ""),
    ],
)
def test_only_an_array_that_nothing_else_holds_is_donated(start, line, sign):
    source = (
        "START, KEPT = jnp.zeros(9), []\ndef keep(a):\n    KEPT.append(a)\ndef norm(a):\n    return (a * a).sum()\n"
        "@jax.jit\ndef f(x, i):\n    return x.at[i].add(1)\n"
        f"def train(shared, own):\n    {start}\n    for i in range(9):\n        {line}\n        x = f(x, i)  # slow\n"
        "    return x\ntrain(START, jnp.ones(9))\nprint(START)"
    )
    assert_objects(patches(donation.donate, source), sign)


@pytest.mark.parametrize(
    "rest, sign",
    [
        ("def run(x=jnp.zeros(9)):\n    x = f(x)  # slow\nrun(jnp.ones(9))\nrun()\nrun()", "x=jnp.zeros"),
        ("@functools.cache\ndef first():\n    return jnp.zeros(9)\nx = first()\nx = f(x)  # slow", "first()"),
        ("s.x = jnp.zeros(9)\nbest = copy.copy(s)\ns.x = f(s.x)  # slow", "copy.copy"),
        ("s.x = jnp.zeros(9)\nbest = dict(s.__dict__)\ns.x = f(s.x)  # slow", "__dict__"),
        ("s.x = jnp.zeros(9)\nargs = parser.parse_args()\nprint(vars(args))\ns.x = f(s.x)  # slow", ""),
        ("s.x = jnp.zeros(9)\nbest = copy.deepcopy(s)\ns.x = f(s.x)  # slow", ""),
    ],
)
def test_a_default_a_cache_and_a_shallow_copy_hold_an_array_too(rest, sign):
    source = f"import copy, functools\n@jax.jit\ndef f(x):\n    return x + 1\n{rest}"
    assert_objects(patches(donation.donate, source), sign)


@pytest.mark.parametrize(
    "branch, rest, sign",
    [
        ("jnp.sqrt", "if False: jax.grad(f)(1.0)", "gradient"),
        ("lambda x: 1 / x", "if False: jax.grad(f)(1.0)", "gradient"),
        ("lambda x: (x - DATA) ** 2", "if False: jax.grad(f)(1.0)", "gradient"),
        ("lambda x: x * DATA", "if False: jax.grad(f)(1.0)", "gradient"),
        ("lambda x: jax.debug.print('rare') or x", "", "not taken"),
        ("jnp.sin", "def other(x):\n    return pick(x)", "was not measured"),
        ("lambda x: x * 2", "if False: jax.grad(f)(1.0)", ""),
        ("jnp.sqrt", "def other(x):\n    return jax.lax.cond(x > 1, jnp.log, jnp.sin, x)", ""),
    ],
)
def test_where_replaces_only_the_measured_cond_and_only_if_the_other_branch_cannot_show(branch, rest, sign):
    source = f"def pick(x):\n    return jax.lax.cond(x > 0, {branch}, jnp.negative, x)\n"
    source += f"def f(x):\n    return pick(x)\n{rest}"
    found = patches(select.where_for_cond, source + "\ny = f(1.0)  # slow", inlined={"case": 1})
    assert_objects(found, sign)
    assert len(found) == 1 and found[0].text.count("jnp.where") == 1


def test_only_the_loop_of_the_measured_function_is_unrolled():
    source = "def f(x):\n    return jax.lax.scan(g, x)\ndef fast(x):\n    return jax.lax.scan(h, x)\nf(1)  # slow"
    (patch,) = patches(options.unroll_its_loops, source, inlined={"while": 1})
    assert "scan(g, x, unroll=16)" in patch.text and "scan(h, x)" in patch.text


@pytest.mark.parametrize(
    "inside, later, sign",
    [
        ("table.sum()", "table = table + 1", "`table`"),
        ("table.sum()", "table[0] = 1", "`table`"),
        ("table.sum()", "f.clear_cache()", "f.clear_cache"),
        ("x if x.ndim else np.sort(table)", "", "np.sort"),
        ("table.sum()", "", ""),
    ],
)
def test_an_array_becomes_an_argument_only_if_it_stays_the_same(inside, later, sign):
    source = f"table = np.ones(9)\n@jax.jit\ndef f(x):\n    return {inside}\n{later}\nf(1)  # slow"
    assert_objects(patches(closed_over.pass_as_argument, source, closed_over=["table"], constant_bytes=9), sign)


@pytest.mark.parametrize("rest, sign", [("if False: jax.grad(f)([1.0])", "tracers"), ("", "")])
def test_a_list_that_may_hold_tracers_is_not_given_to_numpy(rest, sign):
    source = f"def f(rows):\n    return jnp.array(rows)  # slow\n{rest}"
    assert_objects(patches(numpy_first.convert_with_numpy, source), sign)


@pytest.mark.parametrize("jaxlib, is_set", [("0.10.2", True), ("0.11.1", False)])
def test_a_flag_is_set_only_for_the_release_that_was_measured(monkeypatch, jaxlib, is_set):
    (patch,) = patches(flags.set_xla_flag, "f(1)  # slow", edit='"xla_cpu_use_xnnpack": False')
    monkeypatch.setattr("importlib.metadata.version", lambda name: jaxlib)
    monkeypatch.setattr("os.environ", variables := {})
    exec(patch.text.partition(HEADER)[0])
    assert variables == ({"XLA_FLAGS": " --xla_cpu_use_xnnpack=false"} if is_set else {})


@pytest.mark.parametrize("jit, sign", [("nnx.jit", ""), ("jax.jit", "optimizer.update")])
def test_an_update_that_nnx_carries_out_of_its_jit_is_no_lost_effect(jit, sign):
    source = (
        f"from flax import nnx\n@partial({jit}, static_argnums=2)\ndef f(model, optimizer, k):\n"
        "    optimizer.update(model, k)\nfor i in range(9):\n    f(model, optimizer, i)  # slow"
    )
    assert_objects(patches(traced.trace_static_argument, source, varying="i"), sign)


@pytest.mark.parametrize(
    "returned, left, is_moved",
    [
        ("np.asarray(x), np.asarray(y)", "jnp.asarray(x), jnp.asarray(y)", True),
        ("np.asarray([x, y])", "jnp.asarray([x, y])", True),
        ("np.asarray(y, int)", "np.asarray(y, int)", False),
        ("x, np.asarray(y)", "x, np.asarray(y)", False),
    ],
)
def test_results_are_fetched_outside_a_function_that_is_jitted(returned, left, is_moved):
    source = f"def f(x):\n    y = jnp.sin(x)\n    return {returned}\nfor i in range(9):\n    out = f(i)  # slow"
    text = patches(jit_eager.jit_the_call, source)[0].text
    assert f"    return {left}\n" in text and ("jax.device_get(f(i))" in text) is is_moved


@pytest.mark.parametrize("decorators, count", [("@jax.custom_jvp\n@jax.jit", 1), ("@jax.jit\n@jax.custom_jvp", 0)])
def test_a_jitted_function_is_jitted_again_only_around_another_wrapper(decorators, count):
    source = f"{decorators}\ndef f(x):\n    return x\nfor i in range(9):\n    out = f(i)  # slow"
    assert len(patches(jit_eager.jit_the_call, source, edit="`jax.jit` around that call")) == count


FOLDS = (
    "RATE = 0.1\n@jax.jit\ndef f(state):\n    return state\n{}\nfor i in range(9):\n    {}\n    f(State(tx))  # slow"
)


@pytest.mark.parametrize(
    "maker, made, patched, sign",
    [
        ("", "tx = optax.chain(optax.clip(1), optax.sgd(0.1))", "the_optimizer = optax.chain(", ""),
        ("def make():\n    return optax.sgd(RATE)", "tx = make()", "@functools.cache\ndef make", ""),
        ("def make():\n    return optax.sgd(RATE)", "RATE /= 2; tx = make()", "@functools.cache\ndef make", "`RATE`"),
        ("", "tx = optax.sgd(np.random.rand())", "the_optimizer = ", "np.random"),
        ("g = jax.jit(lambda state: RATE)", "RATE /= 2; tx = optax.sgd(0.1)", "the_optimizer = ", "`RATE`"),
        ("", "tx = optax.sgd(i)", None, ""),
    ],
)
def test_an_optimiser_is_made_once_if_it_is_the_same_each_time(maker, made, patched, sign):
    case = case_of(f"{HEADER}{FOLDS.format(maker, made)}\n", examples=("a new init_fn object",))
    found = list(optimizers.make_optimizer_once(case))
    assert [patched in patch.text for patch in found] == [True] * bool(patched)
    if patched:
        assert_objects(found, sign)


@pytest.mark.parametrize("chosen", [", 1", ", argnums=1"])
def test_a_diagonal_by_one_of_several_arguments_keeps_the_others_fixed(chosen):
    source = f"def f(w, x):\n    return w * x\nout = jnp.diag(jax.jacfwd(f{chosen})(a, b))  # slow"
    (patch,) = patches(jacobians.jvp_for_a_diagonal, source)
    assert "out = jax.jvp(lambda x2: f(a, x2), (b,), (jnp.ones_like(b),))[1]" in patch.text
