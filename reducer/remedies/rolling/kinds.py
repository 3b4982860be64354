"""What the source tells of a sequence. Where it tells nothing, each variant makes another guess."""

import ast
import enum
import re
from collections.abc import Iterator

from reducer.remedies.soundness.code import FUNCTIONS, Code
from reducer.remedies.soundness.reach import DERIVATIVES, definitions, returned

GIVES_A_LIST = re.compile(r"builtins\.(list|tuple|sorted|dict)$|(jax\.)?numpy\.(\w*split|unstack)$|jax\.tree.*leaves$")
GIVES_AN_ARRAY = re.compile(r"jax\.(numpy|random|nn)\.")
KEEPS_THE_ARGUMENTS = ("jit", "vmap", "checkpoint", "remat", *DERIVATIVES)
KEEPS_THE_ITEMS = re.compile(r"builtins\.(enumerate|reversed|sorted|list|tuple)$|equinox\.filter$")
ARRAY_ATTRIBUTES = frozenset(
    "T mT at shape dtype ndim size real imag astype reshape ravel sum mean max min dot".split()
)


class Kind(enum.Enum):
    ARRAY = enum.auto()
    NUMPY = enum.auto()
    """Unlike jax's array, it cannot be indexed by a traced number."""
    NUMBERS = enum.auto()
    LIST = enum.auto()
    """Or a tuple or a dictionary, with arrays in it unless its use shows otherwise."""
    TREES = enum.auto()
    """A list of tuples, dictionaries or modules."""
    OBJECTS = enum.auto()
    """A list of what jax cannot take apart. Their attributes are stacked one by one."""


def kind_of(code: Code, node: ast.expr, seen: frozenset[ast.AST] = frozenset()) -> Kind | None:
    if node in seen:
        return None
    seen |= {node}
    match node:
        case ast.List([item, *_]) | ast.Tuple([item, *_]) | ast.ListComp(item) | ast.DictComp(value=item):
            if isinstance(item, ast.Constant):
                return Kind.NUMBERS
            return Kind.TREES if isinstance(item, ast.Tuple | ast.Dict) else Kind.LIST
        case ast.List() | ast.Dict():
            return Kind.LIST
        case ast.BinOp(left, _, right):
            sides = {kind_of(code, left, seen), kind_of(code, right, seen)}
            return next((kind for kind in Kind if kind in sides), None)
        case ast.Subscript(whole, ast.Slice()):
            return kind_of(code, whole, seen)
        case ast.Call(function) if name := code.library(function):
            if name == "equinox.filter":
                return Kind.TREES
            if GIVES_A_LIST.match(name):
                return Kind.LIST
            if GIVES_AN_ARRAY.match(name):
                return Kind.ARRAY
            return Kind.NUMPY if name.startswith("numpy.") else None
    kinds = {kind_of(code, value, seen) for value in values_of(code, node)}
    if kinds == {Kind.NUMPY} and _is_parameter(code, node):
        return None  # `jit` makes it one of jax's
    return kinds.pop() if len(kinds) == 1 else None


def is_never_empty(code: Code, node: ast.expr, seen: frozenset[ast.AST] = frozenset()) -> bool:
    """Of a sequence; of a count, whether it is never zero."""
    if node in seen:
        return False
    match node:
        case ast.Constant(int(count)):
            return count > 0
        case ast.List(items) | ast.Tuple(items):
            return any(not isinstance(item, ast.Starred) for item in items)
        case ast.BinOp(left, ast.Mult(), right):
            parts = [left, right]
        case ast.ListComp(_, [ast.comprehension(iter=source, ifs=[])]):
            parts = [source]
        case ast.Call(ast.Name("range" | "enumerate" | "reversed" | "len"), [source]):
            parts = [source]
        case ast.Call(ast.Name("zip"), sources):
            parts = sources
        case _:
            parts = values_of(code, node)
    return bool(parts) and all(is_never_empty(code, part, seen | {node}) for part in parts)


def unwrapped(code: Code, node: ast.expr, keeps_length: bool = False) -> ast.expr:
    """`p` for `enumerate(sorted(p.values()))`, and for `p[1:]` unless the length must be the same."""
    match node:
        case ast.Call(function, [inner, *_]) if KEEPS_THE_ITEMS.match(code.library(function)):
            return unwrapped(code, inner, keeps_length)
        case ast.Call(ast.Attribute(inner, "items" | "values" | "keys"), []):
            return unwrapped(code, inner, keeps_length)
        case ast.Subscript(inner, ast.Slice()) if not keeps_length:
            return unwrapped(code, inner)
    return node


def origin_of(code: Code, node: ast.expr) -> ast.expr | None:
    """The one expression that makes the list which this parameter is given."""
    if not _is_parameter(code, node) or kind_of(code, node) not in (Kind.LIST, Kind.TREES):
        return None
    while len(values := values_of(code, node)) == 1:
        node = values[0]
    return node if isinstance(node, ast.List | ast.ListComp | ast.BinOp) else None


def is_used_as_a_tree(code: Code, use: ast.AST) -> bool:
    match code.parent(use):
        case ast.Subscript(whole, ast.Constant(str())) | ast.Call(whole) | ast.Starred(whole):
            return whole is use
        case ast.Attribute(attr=name):
            return name not in ARRAY_ATTRIBUTES
        case ast.Assign([ast.Tuple()]):
            return True
    return False


def _is_parameter(code: Code, node: ast.expr) -> bool:
    return isinstance(node, ast.Name) and any(isinstance(each, ast.arg) for each in code.bindings[code.variable(node)])


def values_of(code: Code, node: ast.expr) -> list[ast.expr]:
    """All that a variable or a call of the user's function may give. Empty unless all are known."""
    if isinstance(node, ast.Call):
        return [value for function in definitions(code, node.func) for value in returned(code, function)]
    if not isinstance(node, ast.Name | ast.Attribute):
        return []
    # A field's annotation gives it no value.
    bindings = (each for each in code.bindings[code.variable(node)] if getattr(code.parent(each), "value", True))
    by_binding = [bound_to(code, binding) for binding in bindings]
    return [value for values in by_binding for value in values] if all(by_binding) else []


def bound_to(code: Code, binding: ast.AST) -> list[ast.expr]:
    if isinstance(binding, ast.arg) and isinstance(function := code.scope_of(binding), FUNCTIONS):
        calls = (call for use in code.uses(function) for call in _calls_through(code, use, set()))
        return [value for call in calls for value, to in code.passed(call, function) if to is binding]
    return code.given_to(binding) if isinstance(code.parent(binding), ast.Assign | ast.AnnAssign) else []


def _calls_through(code: Code, use: ast.expr, seen: set[ast.AST]) -> Iterator[ast.Call]:
    """Of a function that is named here, also as `jit(grad(f)).lower(x)`."""
    seen.add(use)
    match code.parent(use):
        case ast.Call(function) as call if function is use:
            yield call
        case ast.Call(function) as wrapped if code.library(function).endswith(KEEPS_THE_ARGUMENTS):
            for onward in set(code.uses(wrapped)) - seen:
                yield from _calls_through(code, onward, seen)
        case ast.Attribute(attr="lower" | "trace") as stage:
            yield from _calls_through(code, stage, seen)
