"""Which of the user's functions may run when a piece of code does."""

import ast
import functools
from collections.abc import Iterator, Sequence

from reducer.remedies.soundness.code import CONSTRUCTORS, FUNCTIONS, AnyFunction, Code

DERIVATIVES = ("grad", "vjp", "jvp", "jacfwd", "jacrev", "jacobian", "hessian", "linearize")
# Library functions, by the end of their names, that return a function like the one that they are given.
WRAPPERS = ("jit", "vmap", "pmap", "shard_map", "checkpoint", "remat", "partial", "vectorize", *DERIVATIVES)
# And those that call it at once.
APPLIERS = ("scan", "_loop", "cond", "switch", "map", "map_with_path", "reduce", "eval_shape", "callback")
# Methods that run without being named.
RUN_BY_USING_IT = ("__call__", "__getitem__", "__enter__", "__exit__", "setup")


@functools.lru_cache(maxsize=1024)
def reached(code: Code, root: ast.AST) -> Sequence[ast.AST]:
    """`root`, a function or an expression, and then all that it may call, however indirectly."""
    found = [root]
    for part in found:
        for node in ast.walk(part):
            for function in _run_by(code, node):
                if not code.is_inside(function, *found):
                    found.append(function)
    return found


def callees(code: Code, called: ast.AST, seen: set[ast.AST] | None = None) -> Iterator[AnyFunction]:
    """The user's functions that a call of this value may enter."""
    seen = set() if seen is None else seen
    if called in seen or code.library(called) or _is_an_update(called):
        return
    seen.add(called)
    if isinstance(called, FUNCTIONS):
        yield called
    onward: Sequence[ast.AST] = ()
    if isinstance(called, ast.Name | ast.Attribute):
        variable = code.variable(called)
        onward = [*(node for node in code.bindings[variable] if isinstance(node, FUNCTIONS)), *code.sources(variable)]
        if not onward and isinstance(called, ast.Attribute):
            onward = [called.value]  # a library's method, such as flax's `apply`, may call the object
    elif isinstance(called, ast.Call):
        onward = _what_it_gives(code, called, seen)
    elif isinstance(called, ast.expr) and not isinstance(called, ast.Lambda):
        onward = [child for child in ast.iter_child_nodes(called) if isinstance(child, ast.expr)]
    elif isinstance(called, FUNCTIONS):
        # A decorator of the user's own puts its wrapper in the function's place.
        decorators = [getattr(each, "func", each) for each in getattr(called, "decorator_list", ())]
        onward = [value for each in decorators for own in callees(code, each, seen) for value in returned(code, own)]
    for value in onward:
        yield from callees(code, value, seen)


def returned(code: Code, function: AnyFunction) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    exits = (node for node in ast.walk(function) if isinstance(node, ast.Return | ast.Yield))
    return [node.value for node in exits if node.value and code.scope_of(node) is function]


def definitions(code: Code, node: ast.AST) -> list[AnyFunction]:
    """The functions that have this very name; for a class, its constructors."""
    if not isinstance(node, ast.Name | ast.Attribute) or code.library(node) or _is_an_update(node):
        return []
    named = [each for each in code.bindings[code.variable(node)] if isinstance(each, FUNCTIONS)]
    return [*named, *(method for method in _methods(code, node) if method.name in CONSTRUCTORS)]


def is_class(code: Code, node: ast.AST) -> bool:
    is_named = isinstance(node, ast.Name | ast.Attribute)
    return is_named and any(isinstance(each, ast.ClassDef) for each in code.bindings[code.variable(node)])


def is_jitted(code: Code, called: ast.expr) -> bool:
    """Then it keeps no argument, and its results have buffers of their own."""
    if not isinstance(called, ast.Name | ast.Attribute):
        return code.is_jit(called)
    decorated = [any(map(code.is_jit, getattr(each, "decorator_list", ()))) for each in definitions(code, called)]
    assigned = [code.is_jit(value) for value in code.sources(code.variable(called))]
    return bool(decorated or assigned) and all(decorated + assigned)


def handed_functions(code: Code, call: ast.Call) -> Iterator[AnyFunction]:
    """Those that a library's `grad`, `scan` and the like are given."""
    name = code.library(call.func)
    if name.endswith((*WRAPPERS, *APPLIERS)):
        count = 3 if name.endswith(("cond", "switch", "_loop")) else 1
        for value in (*call.args[:count], *(keyword.value for keyword in call.keywords)):
            yield from callees(code, value)


def shared_with_other_code(code: Code, node: ast.AST, measured: Sequence[ast.AST]) -> str:
    """Objects if code outside the measured computation, whose own function is first, may run `node` too."""
    for helper in measured[1:]:
        if code.is_inside(node, *reached(code, helper)):
            for use in code.uses(helper):
                if not code.is_inside(use, *measured):
                    return f"{code.cite(use)} runs that code too, and was not measured"
    return ""


def may_be_traced(code: Code, node: ast.AST) -> str:
    """Objects if a transformation may run `node`, which would then be given tracers."""
    for other in (each for file in code.files for each in file.nodes):
        roots: list[ast.AST] = []
        if isinstance(other, ast.Call) and not code.library(other.func).startswith(("builtins.", "functools.")):
            roots += handed_functions(code, other)
        elif isinstance(other, ast.FunctionDef):
            parts = (part for decorator in other.decorator_list for part in ast.walk(decorator))
            if any(code.library(part).endswith(WRAPPERS) for part in parts):
                roots.append(other)
        if any(code.is_inside(node, *reached(code, root)) for root in roots):
            return f"{code.cite(other)} may give it tracers"
    return ""


def _is_an_update(node: ast.AST) -> bool:
    """`x.at[i].add` is jax's, whatever methods the user has of that name."""
    match node:
        case ast.Attribute(value=ast.Subscript(value=ast.Attribute(attr="at"))):
            return True
    return False


def _run_by(code: Code, node: ast.AST) -> Iterator[AnyFunction]:
    if isinstance(node, ast.Call):
        yield from callees(code, node.func)
        yield from handed_functions(code, node)
    elif isinstance(node, ast.withitem):
        yield from callees(code, node.context_expr)
    elif isinstance(getattr(node, "ctx", None), ast.Load):
        # A function that is only named is handed to something that calls it, or is a property.
        for function in definitions(code, node):
            yield from callees(code, function)
        if isinstance(node, ast.Subscript):
            yield from (each for each in callees(code, node.value) if getattr(each, "name", "") == "__getitem__")


def _what_it_gives(code: Code, call: ast.Call, seen: set[ast.AST]) -> list[ast.AST]:
    arguments: list[ast.AST] = [*call.args, *(keyword.value for keyword in call.keywords)]
    if name := code.library(call.func):
        return [] if name.endswith(APPLIERS) and not name.endswith(WRAPPERS) else arguments
    if is_class(code, call.func):
        special = (method for method in _methods(code, call.func) if method.name in RUN_BY_USING_IT)
        return [*special, *arguments]
    return [value for function in list(callees(code, call.func, seen)) for value in returned(code, function)]


def _methods(code: Code, named: ast.AST) -> list[ast.FunctionDef]:
    """Of the class with this name, and of its bases."""
    classes = [each for each in code.bindings[code.variable(named)] if isinstance(each, ast.ClassDef)]
    for each in classes:
        bases = (base for name in each.bases for base in code.bindings[code.variable(name)])
        classes += [base for base in bases if isinstance(base, ast.ClassDef) and base not in classes]
    return [member for each in classes for member in each.body if isinstance(member, ast.FunctionDef)]
