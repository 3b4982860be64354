"""Effects in Python happen only while a function is traced, so a rewrite that traces less often would lose them."""

import ast
import re
from collections.abc import Sequence

from reducer.remedies.soundness.code import Code, Variable
from reducer.remedies.soundness.reach import definitions, is_class, reached

# Libraries whose functions only compute. Any other is taken to have effects.
COMPUTING = frozenset(
    "builtins cmath collections copy dataclasses enum functools itertools math operator typing numpy scipy jax "
    "blackjax chex diffrax distrax einops equinox flax haiku jaxopt jaxtyping lineax optax optimistix".split()
)
EXCEPTIONS = re.compile(
    r"builtins\.(print|open|input|next|exec|eval|setattr|delattr|globals|vars|breakpoint|exit|quit)$"
    r"|(numpy|scipy)\.(random|io|load|save|fromfile|genfromtxt|memmap|copyto|put|place|fill_diagonal|set)"
    r"|itertools\.(count|cycle)|jax\.(config|profiler|clear_caches|numpy\.(save|load))|.*(serialise|checkpoints|\.rvs$)"
)
# These are called for what they do, but do it under `jit` too, or do nothing that a program can see.
HARMLESS = re.compile(r"jax\.debug\.|chex\.assert|.*(block_until_ready|callback|checkify\.check)$")
MUTATORS = frozenset(
    "append appendleft extend insert remove pop popleft popitem clear setdefault discard fill put send __next__ "
    "__setitem__ __setattr__".split()
)
LOGGING = frozenset("debug info warning error exception critical write writelines writerow".split())
READING_AND_DRAWING = frozenset(
    "read readline readlines read_text read_bytes write_text write_bytes random rand randn randint randrange integers "
    "normal standard_normal gauss uniform choice choices permutation shuffle binomial poisson exponential rvs".split()
)
NEW_OBJECTS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp, ast.BinOp)
MAKERS = re.compile(r"builtins\.(list|dict|set|sorted)$|collections\.|copy\.|numpy\.(zeros|ones|empty|full|eye|array)")


def python_effect(code: Code, root: ast.AST) -> str:
    """Objects if `root`, or anything that it calls, prints, draws a random number or changes what outlives it."""
    parts = reached(code, root)
    return next(filter(None, (_effect(code, node, parts) for part in parts for node in ast.walk(part))), "")


def effect_of_calling(code: Code, call: ast.Call) -> str:
    """Of a library's function or method. The call's arguments are not looked at."""
    return _effect(code, call, [])


def _effect(code: Code, node: ast.AST, parts: Sequence[ast.AST]) -> str:
    changed = changed_object(code, node)
    is_lost = changed is not None and not _is_made_in(code, changed, parts) and not _is_carried_out(code, node, changed)
    if is_lost or _acts(code, node, parts):
        return f"{code.cite(node)} has an effect in Python, which would happen only while it is traced"
    return ""


def _is_carried_out(code: Code, node: ast.AST, changed: ast.expr) -> bool:
    """`nnx.jit` carries an update of its arguments' state out of the compiled function, at every call."""
    if not (
        isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "update" and isinstance(changed, ast.Name)
    ):
        return False
    function = (variable := code.variable(changed)).scope
    if not (
        isinstance(function, ast.FunctionDef) and all(isinstance(each, ast.arg) for each in code.bindings[variable])
    ):
        return False
    jits = code.file_of(function).jits_of(function)
    return any(code.library(part) == "flax.nnx.jit" for jit in jits for part in ast.walk(jit))


def changed_object(code: Code, node: ast.AST) -> ast.expr | None:
    """The object that this node changes in place, if it does."""
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return node.value
    if not isinstance(node, ast.Call):
        return None
    if out := next((keyword.value for keyword in node.keywords if keyword.arg == "out"), None):
        return out
    method = node.func
    if not isinstance(method, ast.Attribute) or code.library(method) or HARMLESS.match(method.attr):
        return None
    # `update` changes a dictionary and gives nothing, but an optimiser's gives its result and changes nothing.
    is_for_its_effect = isinstance(code.parent(node), ast.Expr) and not definitions(code, method)
    return method.value if method.attr in MUTATORS or is_for_its_effect and not _is_super(method.value) else None


def only_computes(name: str) -> bool:
    return name.partition(".")[0] in COMPUTING and not EXCEPTIONS.match(name)


def _acts(code: Code, node: ast.AST, parts: Sequence[ast.AST]) -> bool:
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        scope = code.variable(node).scope
        return scope is not None and not code.is_inside(scope, *parts)  # by `global` or `nonlocal`
    if isinstance(node, ast.AugAssign) and isinstance(node.value, ast.List | ast.ListComp):
        return not _is_made_in(code, node.target, parts)
    if not isinstance(node, ast.Call):
        return False
    if name := code.library(node.func):
        is_for_its_effect = isinstance(code.parent(node), ast.Expr) and not HARMLESS.match(name)
        handed = filter(None, map(code.library, node.args))
        return is_for_its_effect or not all(map(only_computes, [name, *handed]))
    if isinstance(method := node.func, ast.Attribute):
        is_known_to_act = method.attr in LOGGING | READING_AND_DRAWING and not definitions(code, method)
        if is_known_to_act or _comes_from_an_acting_library(code, method.value, set()):
            return True
    return _comes_from_an_acting_library(code, node.func, set())


def _comes_from_an_acting_library(code: Code, value: ast.AST, seen: set[Variable]) -> bool:
    """As a logger, an open file or a generator of random numbers does, or `say` after `say = print`."""
    if name := code.library(value):
        return not only_computes(name)
    if isinstance(value, ast.Call):
        name = code.library(value.func)
        if name == "functools.partial":
            return _comes_from_an_acting_library(code, value.args[0], seen)
        # What `np.load` or `np.random.rand` gives is a plain array. The generators' makers are named otherwise.
        return bool(name) and not only_computes(name) and not re.fullmatch(r"numpy\.(random\.)?[a-z]+", name)
    if not isinstance(value, ast.Name | ast.Attribute):
        return False
    if (variable := code.variable(value)) in seen:
        return False
    seen.add(variable)
    onward = code.sources(variable) or ([value.value] if isinstance(value, ast.Attribute) else [])
    return any(_comes_from_an_acting_library(code, each, seen) for each in onward)


def _is_made_in(code: Code, changed: ast.expr, parts: Sequence[ast.AST]) -> bool:
    """A list or an object that the code has made itself is its own to change."""
    if not isinstance(changed, ast.Name) or not code.is_inside((variable := code.variable(changed)).scope, *parts):
        return False
    bindings = code.bindings[variable]
    if code.is_being_made(changed):
        return True

    def is_new(value: ast.expr) -> bool:
        if not isinstance(value, ast.Call):
            return isinstance(value, NEW_OBJECTS)
        is_copy = isinstance(value.func, ast.Attribute) and value.func.attr == "copy"
        return is_copy or is_class(code, value.func) or bool(MAKERS.match(code.library(value.func)))

    is_given = any(isinstance(each, ast.arg) or isinstance(code.parent(each), ast.For) for each in bindings)
    return not is_given and all(map(is_new, code.sources(variable)))


def _is_super(node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == "super"
