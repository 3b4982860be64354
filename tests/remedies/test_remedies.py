"""Each twin as written into the source: where it is offered it keeps the results, and where it might not, it is not."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from made_up_findings import case_of

from reducer import remedies
from reducer.probe.costs.messages import Line
from reducer.probe.costs.messages import Mechanism as M

pytestmark = pytest.mark.usefixtures("quick_compiles_here")

HEADER = """\
from functools import partial
import jax  # why
import jax.numpy as jnp
from jax import lax
x = jnp.arange(1.0, 7.0)
"""
BRANCHING = "def g(p, v):\n    return lax.cond(p > 3, jnp.sin, jnp.cos, v)  # here\n"
LEDGER = """\
def post(book, i):
    net = i * 2.0
    opening = book[{read}]  # here
    book = book.at[i].{update}(net)
    return book, opening
y = lax.scan(post, x, jnp.array([1, 2, 1]))"""
GUARDED = "def f(p):\n    dear = {}\n    return jnp.where(p, dear, x)  # here\ny = f(True), f(False)"
LOGGING = """\
y, EVERY = [], 2
def log(step):
    if {}:
        y.append(int(step))
def body(i, v):
    jax.debug.callback(log, i, ordered=True)  # here
    return v
lax.fori_loop(0, 5, body, 0.0)
jax.effects_barrier()"""
PRIOR = """\
@jax.tree_util.register_pytree_node_class
class Prior:
    def __init__(self, cov, name):
        self.cov, self.name = cov, name
        self.modes = cov * 2
    def tree_flatten(self):
        return (self.cov,), self.name
    @classmethod
    def tree_unflatten(cls, name, leaves):
        return cls(*leaves, name)  # here
p = jax.jit(lambda p: p)(Prior(x, 'wall'))
y = p.modes, len(p.name)"""
LOSS = "def f(c):\n    return {}  # here\ny = jax.grad(f)(0.9)"
HOLDER = """\
class Holder:
    def __init__(self):
        self.k = {}
f = jax.jit(lambda holder, v: v * holder.k, static_argnums=0)
for i in range(3):
    y = f(Holder(), x)  # slow"""
REFRESH = """\
def f(p, d):
    # the modes
    w, v = jnp.linalg.eigh(jnp.diag(d))  # dear
    root = v @ jnp.sqrt(w)
    {}
    return jnp.where(p, root, {})  # here
y = f(True, x), f(False, x)"""
MODEL = """\
class Model:
    def __init__(self):
        self.k = 2.0
    def f(self, v):
        return v * self.k
    def run(self, v):
        {}
model = Model()
y = [model.run(x) for _ in range(2)]"""
CLEARED = "k = 1.0\nf = jax.jit(lambda v: v * k)\nfor i in range(2):\n    y = f(x)  # slow\n"
OTHER_RESULTS = "it changes the results"
OPTION = '"xla_disable_hlo_passes": "algsimp"'


def twin(mechanism, source, sign, **finding):
    return pytest.param(mechanism, HEADER + source + "\n", sign, finding, id=f"{mechanism.value}: {sign}")


# Each with what the patch must have written.
OFFERED = [
    twin(M.COND_UNDER_VMAP, BRANCHING + "y = jax.vmap(g)(x, x)  # edit", "lax.map(lambda each: g(*each), (x, x))"),
    twin(M.COND_UNDER_VMAP, BRANCHING + "y = jax.vmap(g, (0, None))(x, x)  # edit", "g(each, x), x)"),
    twin(M.COND_UNDER_VMAP, BRANCHING + "h = jax.jit(jax.vmap(g))\ny = h(x, x)  # edit", "jit(lambda *batch:"),
    twin(M.COND_UNDER_VMAP, f"@partial(jax.vmap, in_axes=(0, None))\n{BRANCHING}y = g(x, 1.0)  # edit", "g(each, 1.0)"),
    twin(M.WHOLE_BATCH, "y = jax.vmap(jnp.cumsum, 1, 1)(x.reshape(2, 3))  # here", "batch_size=32"),
    twin(M.DISCARDED_WORK, GUARDED.format("jnp.sin(x) + 1"), "lax.cond(p, lambda: jnp.sin(x) + 1, lambda: x)"),
    twin(
        M.DISCARDED_WORK,
        "y = jax.tree.map(lambda a, b: jnp.where(x[0] > 0, b, a), [x], [-x])  # here",
        "lambda: [-x], lambda: [x]",
    ),
    twin(
        M.DISCARDED_WORK,
        REFRESH.format("old = x + 1", "old"),
        "    def if_true():\n        # the modes\n        w, v = jnp.linalg.eigh(jnp.diag(d))  # dear\n",
    ),
    twin(M.DISCARDED_WORK, REFRESH.format("pass", "0.0"), "lambda: jnp.full_like(jax.eval_shape(if_true), 0.0))"),
    # What reads `d` stays above the line that changes it.
    twin(M.DISCARDED_WORK, REFRESH.format("d = d * 2", "d"), "# dear\n    d = d * 2\n"),
    twin(M.WHILE_UNDER_VMAP, "y = jax.vmap(jnp.sin)(x)  # here", "y = lax.map(jnp.sin, x)"),
    twin(M.CALLBACK_IN_LOOP, LOGGING.format("int(step) % EVERY == 1"), "lax.cond(i % EVERY == 1, lambda: jax.debug"),
    twin(M.SORT_FOR_A_FEW, "y = jnp.argsort(jnp.sin(x[None]))[:, 1:3]  # here", "(-jnp.sin(x[None]), 3)[1][:, 1:3]"),
    twin(M.SORT_FOR_A_FEW, "y = jnp.sort(jnp.outer(x, -x))[2:4, :2]  # here", ", 2)[0])[2:4, :2]"),
    twin(M.SORT_FOR_A_FEW, "y = jnp.argsort(x // 2, descending=True)[:3]  # here", "y = lax.top_k(x // 2, 3)[1]  #"),
    twin(M.SORT_FOR_A_FEW, "y = jnp.sort(jnp.sin(x))[-2]  # here", "2)[0][..., ::-1][-2]"),
    twin(M.SORT_FOR_A_FEW, "order = jnp.sort(jnp.sin(x))  # here\ny = order[::-1][:2]", "2)[0][..., ::-1]  #"),
    twin(M.COPY_IN_LOOP, LEDGER.format(read="i", update="add"), "opening = book[i] - net"),
    twin(M.MANY_BRANCHES, "y = lax.switch(1, (jnp.sin, jnp.cos), x * 2)  # here", "operand = x * 2\ny = lax.select_n("),
    twin(M.KEPT_BY_CACHE, CLEARED, "# slow\n    jax.clear_caches()"),
    twin(
        M.NEW_FUNCTION,
        MODEL.format("return jax.jit(self.f)(v)  # slow"),
        "2.0\n        self.jitted_f = jax.jit(self.f)",
    ),
    twin(
        M.NEW_FUNCTION,
        "class A:\n    def run(self):\n        @jax.jit\n        def f(v):\n            return v + 1\n"
        "        return f(x)  # slow\ny = A().run()",
        "    return v + 1\n\nclass A:",
    ),
    twin(
        M.NOT_DONATED,
        "@partial(jax.jit, donate_argnums=0)\ndef f(u, v):\n    return (u + 1, v.at[0].set(1)), 0\n"
        "y, z = x + 0, x + 1\nfor i in range(3):\n    (y, z), _ = jax.block_until_ready(f(y, z))  # slow",
        "donate_argnums=(0, 1))",
    ),
    twin(
        M.EAGER_DISPATCH,
        "def f(v, train):\n    return v + 1 if train else v\nfor i in range(2):\n    y = f(x, True)  # slow",
        '@partial(jax.jit, static_argnames=["train"])',
    ),
    twin(M.LIST_TO_ARRAY, "def g():\n    import numpy as np\ny = jnp.array([0.5] * 3)  # here", "\nimport numpy as np"),
    twin(M.CALLBACK_IN_LOOP, LOGGING.format("step % EVERY == 0"), "lax.cond(i % EVERY == 0, lambda: jax.debug"),
    twin(
        M.SLOW_FORM_OF_CALL,
        "y = jax.scipy.signal.convolve(  # here\n    x,\n    x,  # twice\n)",
        'x, method="fft",  # twice',
        edit='`method="fft"`',
        subject="convolve",
    ),
    twin(M.SLOW_FORM_OF_CALL, "y = jnp.convolve(x, x, 'same')  # here", "signal.fftconvolve(x, x, 'same')"),
    twin(M.JACOBIAN_MODE, "j = jax.jacrev(jnp.cumsum)\ny = j(x)  # here", "j = jax.jacfwd(jnp.cumsum)"),
    twin(M.JACOBIAN_DIAGONAL, "y = jnp.diag(jax.jacfwd(lambda v: jnp.sin(v) * v)(x))  # here", "y = jax.jvp("),
    twin(M.SORT_FOR_A_FEW, "y = jnp.argsort(-jnp.sin(x))[:2]  # here", "y = lax.top_k(jnp.sin(x), 2)[1]"),
    twin(M.SORT_FOR_A_FEW, "y = jnp.sort(jnp.sin(x))[::-1][:2]  # here", "y = lax.top_k(jnp.sin(x), 2)[0]  #"),
    twin(M.SORT_FOR_A_FEW, "order = jnp.sin(x).sort()  # here\ny = order[:2]", "order = (-lax.top_k(-jnp.sin(x), 2)"),
    twin(
        M.ROLLED_LOOP,
        "y = lax.fori_loop(0, 8, lambda i, v: v + i, x)  # here",
        "x, unroll=8)",
        edit="`unroll=8`",
        subject="fori_loop",
    ),
    twin(M.READ_BEFORE_UPDATE, LEDGER.format(read="i", update="add"), "(net)\n    opening = book[i] - net  # here"),
    twin(
        M.READ_BEFORE_UPDATE,
        "y = lax.scan(lambda v, i: (v.at[i].add(1), 2 * v[i]), x, jnp.arange(3))  # here",
        "2 * (v.at[i].add(1)[i] - 1)",
    ),
    twin(
        M.LOOP_RESIDUALS,
        LOSS.format("lax.scan(lambda u, v: (c * u + v, u), c, x)[1][3]"),
        "return scan_in_stretches(",
        edit="stretches",
    ),
    twin(
        M.LOOP_RESIDUALS,
        LOSS.format("lax.fori_loop(1, 7, lambda i, u: c * u + i, c)"),
        "jnp.arange(1, 7))[0]",
        edit="stretches",
    ),
    twin(M.LOOP_RESIDUALS, LOSS.format("lax.map(lambda v: v * c, x).sum()"), "map(jax.checkpoint(lambda v: v * c), x)"),
    twin(M.MANY_BRANCHES, "y = lax.switch(5, [jnp.sin, jnp.cos], x)  # here", "lax.select_n(jnp.clip(5, 0, len("),
    twin(M.LARGE_CONSTANT, "y = jax.jit(lambda: x.sum())()  # slow", "jax.jit(lambda x: x.sum())(x=x)"),
    twin(
        M.LARGE_CONSTANT,
        "@jax.jit\ndef f(k=2):\n    return x.sum() * k\ny = list(map(f, [3]))  # slow",
        "f = partial(f, x=x)",
    ),
    twin(
        M.LARGE_CONSTANT,
        "class S:\n    t = x\ndef f(store):\n    total = store.t.sum()  # here\n"
        "    return total\ny = jax.jit(f, static_argnums=0)(S)",
        "    with jax.ensure_compile_time_eval():\n        total = store.t.sum()  # here\n",
    ),
    twin(M.COMPILER_SETTING, "@jax.jit\ndef f(v):\n    return v + 1\ny = f(x)  # slow", "**JIT_OPTIONS)", edit=OPTION),
    twin(
        M.NOT_DONATED,
        "@jax.jit\ndef f(i, v):\n    return v.at[i].set(1)\ny = x + 0\nfor i in range(3):\n    y = f(i, y)  # slow",
        "@partial(jax.jit, donate_argnums=1)",
    ),
    twin(
        M.NEW_STATIC_VALUE,
        "f = jax.jit(lambda v, n, k: v[:n] * k, static_argnums=(1, 2))\nfor i in range(2):\n    y = f(x, 2, i)  # slow",
        "static_argnums=(1,)",
        subject="k",
    ),
    twin(M.KEPT_BY_CACHE, HOLDER.format(2), "the_holder = Holder()\nfor i", subject="holder"),
    twin(M.NEW_FUNCTION, "for i in range(2):\n    y = jax.jit(lambda v: v + 1)(i)  # slow", "jitted = jax.jit("),
    twin(
        M.NEW_FUNCTION,
        "for i in range(2):\n    @jax.jit\n    def f(v):\n        return v + 1\n    y = f(i)  # slow",
        "\n@jax.jit\ndef f(v):",
    ),
    twin(M.MISSED_FAST_PATH, "for i in range(2):\n    y = jax.jit(jnp.sin)(x)  # slow", "jitted = jax.jit(jnp.sin)"),
    twin(M.EAGER_DISPATCH, "def f(v):\n    return v + 1\nfor i in range(2):\n    y = f(x)  # slow", "@jax.jit\ndef f"),
    twin(
        M.EAGER_DISPATCH,
        "for i in range(2):\n    y = jax.block_until_ready(jax.grad(jnp.sum)(x))  # slow",
        "jitted_function = jax.jit(jax.grad(jnp.sum))\nfor",
    ),
    twin(M.LIST_TO_ARRAY, "y = jnp.array([[0.5] * 3] * 4)  # here", "jnp.array(np.asarray("),
    twin(M.COSTLY_UNFLATTEN, PRIOR, "new.cov, new.modes = leaves\n        new.name = name\n"),
    twin(
        M.DIFFERS,
        "y = jax.jit(lambda v: lax.cond(v > 0, lambda v: v + 1, jnp.sin, v))(2.0)  # slow",
        "jnp.where(v > 0, v + 1, jnp.sin(v))",
        culprit={"inlined": {"case": 1}},
    ),
]
# Each with a part of the first patch's objection. Empty where no patch can be written.
NOT_OFFERED = [
    twin(M.COND_UNDER_VMAP, "y = jax.vmap(lambda v: lax.psum(v, 'i'), axis_name='i')(x)  # here", "names its axis"),
    twin(M.COND_UNDER_VMAP, "g = jnp.sin\ng = jax.vmap(g)\ny = g(x)  # here", "bind `g` again"),
    twin(M.WHOLE_BATCH, "y = jax.vmap(lambda v: jax.debug.print('{}', v))(x)  # here", "at other times"),
    twin(M.WHOLE_BATCH, "y = jax.vmap(jnp.add, in_axes=AXES)(x, x)  # here", ""),
    twin(M.DISCARDED_WORK, GUARDED.format("jax.debug.print('always') or x"), "at other times"),
    twin(
        M.DISCARDED_WORK,
        "def pick(m):\n    return jnp.where(m, jnp.sin(x), x)  # here\ndef f(p):\n    return pick(p)\n"
        "if late: pick(x > 2)",
        "was not measured",
    ),
    twin(M.CALLBACK_IN_LOOP, LOGGING.format("len(y) < 2"), OTHER_RESULTS),
    twin(M.CALLBACK_IN_LOOP, LOGGING.format("step % EVERY == 0") + "\nEVERY = 3", OTHER_RESULTS),
    twin(M.WHILE_UNDER_VMAP, "h = jax.vmap(jnp.clip)\ny = h(x)  # here\nif late: h(x, max=x)", "keywords"),
    twin(M.WHOLE_BATCH, "y = jax.vmap(jnp.add, (0, None))(x, next(keys))  # here", "effect"),
    twin(M.WHOLE_BATCH, "from flax import nnx\ny = nnx.vmap(layer)(x)  # here", ""),
    twin(M.SLOW_FORM_OF_CALL, "y = jnp.convolve(x, x, args.mode)  # here", "as the program runs"),
    twin(M.JACOBIAN_MODE, "@jax.custom_vjp\ndef g(v): ...\ny = jax.jacrev(g)(x)  # here", "no derivative"),
    twin(
        M.JACOBIAN_DIAGONAL,
        "def f(g):\n    return jnp.diag(jax.jacfwd(g)(x))  # here\nf(jax.nn.softmax if soft else jnp.tanh)",
        "another element",
    ),
    twin(M.SORT_FOR_A_FEW, "y = jnp.sort(x)[:2]  # here", "unsigned", caveat="its keys are unsigned"),
    twin(M.COPY_IN_LOOP, LEDGER.format(read="i", update="add"), "twice", caveat="an index may be there twice"),
    twin(M.READ_BEFORE_UPDATE, LEDGER.format(read="i", update="add").replace("(net)", "(net, mode='drop')"), "range"),
    twin(M.KEPT_BY_CACHE, CLEARED + "    k = 2.0", "may change"),
    twin(M.LARGE_CONSTANT, "def g(s):\n    return jax.debug.print('{}', s.t.sum())  # here", "at other times"),
    twin(M.NEW_FUNCTION, MODEL.format("self.k += 1; return jax.jit(self.f)(v)  # slow"), "may change"),
    twin(
        M.SLOW_FORM_OF_CALL,
        "y = x.at[order].add(1)  # here",
        "other indices",
        edit="`indices_are_sorted=True`",
        subject="scatter",
    ),
    twin(
        M.SLOW_FORM_OF_CALL,
        "y = jax.image.resize(x, (9,), method=args.method)  # here",
        "as the program runs",
        edit='`method="linear"`',
        subject="resize",
    ),
    twin(M.SLOW_FORM_OF_CALL, "y = jax.scipy.signal.convolve2d(x, x, boundary='wrap')  # here", ""),
    twin(M.HIDDEN_WORK, "y = jax.random.categorical(key, x, shape=(9,))  # here", OTHER_RESULTS),
    twin(M.JACOBIAN_MODE, "y = jax.jacfwd(lambda v: lax.while_loop(a, b, v))(x)  # here", "no derivative"),
    twin(M.JACOBIAN_DIAGONAL, "y = jnp.diag(jax.jacfwd(lambda v: v + w @ v)(x))  # here", "another element"),
    twin(M.SORT_FOR_A_FEW, "y = jnp.argsort(x)[-2:]  # here", "equal values"),
    twin(M.SORT_FOR_A_FEW, "order = jnp.sort(x)  # here\ny = order[:2], order[-2:]", ""),
    twin(
        M.ROLLED_LOOP,
        "y = lax.scan(g, x, x, unroll=args.unroll)  # here",
        "as the program runs",
        edit="`unroll=8`",
        subject="scan",
    ),
    twin(M.READ_BEFORE_UPDATE, LEDGER.format(read="2 - i", update="set"), "the very part"),
    twin(M.READ_BEFORE_UPDATE, LEDGER.format(read="i", update="set"), ""),
    twin(M.LOOP_RESIDUALS, LOSS.format("lax.map(lambda v: jax.debug.print('') or v, x)"), "at other times"),
    twin(M.MANY_BRANCHES, "y = jax.grad(lambda v: lax.switch(i, [jnp.sqrt, jnp.cos], v))(x)  # here", "gradient"),
    twin(M.LARGE_CONSTANT, "f = jax.jit(lambda: x.sum())\nf()\nx = x + 1\ny = f()  # slow", "may change"),
    twin(
        M.COMPILER_SETTING,
        "@jax.jit\ndef f(v):\n    return v + 1\nif late: jax.grad(f)(1.0)\ny = f(x)  # slow",
        "hands it on",
        edit=OPTION,
    ),
    twin(M.KEPT_BY_CACHE, HOLDER.format("print('made')"), "effect", subject="holder"),
    twin(
        M.NEW_SHAPE, "y = jax.jit(lambda v: v.sum())(x)  # slow", OTHER_RESULTS, examples=("float32[5]", "float32[6]")
    ),
    twin(M.COSTLY_UNFLATTEN, PRIOR + "\nif late: p = jax.tree.map(jnp.negative, p)", "new leaves"),
]


def result_of(text):
    exec(text, variables := {})
    return jax.tree.leaves(variables["y"])


@pytest.mark.parametrize("mechanism, source, written, finding", OFFERED)
def test_a_twin_is_written_at_its_line_and_keeps_the_results(mechanism, source, written, finding):
    patch = next(remedies.patches(case_of(source, mechanism, **finding)))
    assert written in patch.text and "import jax  # why" in patch.text, patch.text
    assert not patch.is_only_advice, patch.objection
    for ours, theirs in zip(result_of(patch.text), result_of(source), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, strict=True)


@pytest.mark.parametrize("mechanism, source, sign, finding", NOT_OFFERED)
def test_a_twin_that_might_change_the_behaviour_is_only_advice(mechanism, source, sign, finding):
    found = list(remedies.patches(case_of(source, mechanism, **finding)))
    if sign:
        assert sign in (OTHER_RESULTS if found[0].changes_results else found[0].objection)
    else:
        assert not found


@pytest.mark.parametrize(
    "mechanism, source, written, finding",
    [
        twin(
            M.LOOP_RESIDUALS,
            LOSS.format("lax.scan(lambda u, _: (c * u, None), c, length=12)[0]"),
            "12 // 3",
            edit="stretches",
            count=12,
        ),
        twin(
            M.NOT_DONATED, "f = jax.jit(lambda v: v.at[0].set(1))\nf(x)\nf(x)  # slow\ny = x[1]", "x = f(x)\nx = f(x)"
        ),
        twin(
            M.LARGE_CONSTANT,
            "import numpy as np\ny = jax.jit(lambda: jnp.sum(np.ones(9)))()  # slow",
            "jax.jit(lambda constant: jnp.sum(constant))(constant=np.ones(9))",
        ),
        twin(
            M.NEW_SHAPE,
            "f = jax.jit(lambda v: v[0])\nfor n in (1, 2):\n    y = f(jnp.ones(n))  # slow",
            "jnp.ones(n + -n % 64)",
            examples=("float32[1]", "float32[2]"),
        ),
        twin(
            M.COMPILER_SETTING, "y = jax.jit(lambda v: v + 1)(x)  # slow", f"compiler_options={{{OPTION}}}", edit=OPTION
        ),
    ],
)
def test_a_repro_gets_the_short_form_whatever_file_its_finding_names(mechanism, source, written, finding):
    case = case_of(source, mechanism, **finding)
    elsewhere = remedies.with_lines(case.finding, lambda line: Line("candidate.py", line.number))
    patch = next(remedies.for_a_repro(source, elsewhere, case.measurement, case.culprit))
    assert written in patch.text
    np.testing.assert_allclose(result_of(patch.text), result_of(source), rtol=1e-4)


def test_only_the_remedies_of_the_findings_mechanism_are_tried():
    case = case_of(HEADER + "y = jax.vmap(jnp.sin)(jnp.array([1.0]))  # here\n", M.LIST_TO_ARRAY)
    assert [patch.advice for patch in remedies.patches(case)] == ["make a NumPy array of the list first"]
    assert not list(remedies.patches(replace(case, finding=replace(case.finding, mechanism=M.ORDINARY))))


@pytest.mark.parametrize("version, is_set", [("0.10.2", True), ("0.4.30", False)])
def test_a_compiler_option_is_given_only_to_the_release_that_was_measured(monkeypatch, version, is_set):
    source = "import jax\nf = jax.jit(lambda v: v)\nif False: f(1)  # slow\n"
    patch = next(remedies.patches(case_of(source, M.COMPILER_SETTING, OPTION)))
    monkeypatch.setattr(jax, "__version__", version)
    monkeypatch.setattr(jax, "jit", lambda function, **options: options)
    exec(patch.text, variables := {})
    assert bool(variables["f"]) == is_set


@pytest.mark.parametrize("read, changes_results", [("sum()", False), ("sum(0)", True)])
def test_stretches_in_a_repro_change_its_results_only_if_their_extra_axis_shows(read, changes_results):
    source = HEADER + LOSS.format(f"lax.scan(lambda u, _: (c * u, u), c, length=12)[1].{read}")
    case = case_of(source, M.LOOP_RESIDUALS, "stretches", is_a_repro=True, count=12)
    assert next(remedies.patches(case)).changes_results == changes_results
