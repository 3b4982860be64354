"""A trace keeps the values that it read from outside its function. If those change later, it goes on with the old."""

import ast
import re
from collections.abc import Iterable, Iterator

from reducer.remedies.soundness.code import Code, Variable, position, root_of
from reducer.remedies.soundness.effects import changed_object
from reducer.remedies.soundness.flow import Flow
from reducer.remedies.soundness.reach import definitions, is_class, reached, returned

CHANGE_THEIR_ARGUMENT = frozenset(
    "builtins.setattr builtins.delattr builtins.vars builtins.next numpy.copyto numpy.put numpy.putmask numpy.place "
    "numpy.put_along_axis numpy.fill_diagonal".split()
)
# What these methods and functions give is a view of their object, or holds its parts.
SHARING_METHODS = frozenset("get items values setdefault reshape ravel view squeeze transpose swapaxes".split())
SHARING_FUNCTIONS = re.compile(
    r"builtins\.(enumerate|zip|reversed|sorted|list|tuple|iter|getattr)$|jax\.tree.*leaves$"
    r"|numpy\.(as\w*array|reshape|ravel|squeeze|transpose|swapaxes|moveaxis|expand_dims|atleast_\w+|\w*split)$"
)
READ_ANY_ATTRIBUTE = ("builtins.getattr", "dataclasses.asdict", "dataclasses.astuple", "dataclasses.replace")
BIND_ANY_GLOBAL = ("globals", "exec")


def changing_input(code: Code, root: ast.AST, since: ast.AST, static: Iterable[Variable] = ()) -> str:
    """Objects if `root`, or anything that it calls, reads what may change once the program has come to `since`.

    `static` are the parameters that are not traced. `jit` knows an object by its identity, not by its contents.
    """
    parts = list(reached(code, root))
    reads = []
    for part in parts:
        found = [node for node in ast.walk(part) if isinstance(getattr(node, "ctx", None), ast.Load)]
        reads += found
        # A `partial` holds its arguments as a closure would.
        parts += [made for node in found for made in _partials(code, node) if not code.is_inside(made, *parts)]
    outer = {
        node: variable
        for node in reads
        if isinstance(node, ast.Name | ast.Attribute)
        and (variable := code.variable(node)).scope is not None
        and not code.is_inside(variable.scope, *parts)
    }
    receivers = [code.variable(receiver) for receiver in map(code.receiver, parts) if receiver]
    flow = Flow(code, parts, [*outer.values(), *receivers, *static])
    for node in reads:
        if (library := code.library(node)).startswith("os.environ"):
            return f"{code.cite(node)} reads what may change between calls"
        is_from_outside = node in outer or isinstance(node, ast.Attribute) and flow.reaches(node.value)
        # Such a method is no variable. Its object is asked about.
        is_from_outside &= not (getattr(node, "attr", "") in SHARING_METHODS and code.call_of(node))
        if is_from_outside and not library and (objection := later_change(code, code.variable(node), since)):
            return objection
        call = code.call_of(node)
        owner = call.args[0] if call and call.args else node
        if not code.library(owner) and flow.reaches(owner):
            changing = (later_change(code, attribute, since) for attribute in _read_without_a_dot(code, node))
            if objection := next(filter(None, changing), ""):
                return objection
    return ""


def outermost_loop_without_a_change(code: Code, value: ast.expr) -> ast.stmt | None:
    """Of the loops around it in its own scope, the outermost one that binds none of the variables that it names."""
    named = (code.variable(node) for node in ast.walk(value) if isinstance(node, ast.Name | ast.Attribute))
    bindings = [each for variable in named for each in code.bindings[variable] if not code.is_inside(each, value)]
    loops = (outer for outer in code.ancestors(value) if isinstance(outer, ast.For | ast.While))
    own = (loop for loop in loops if code.scope_of(loop) is code.scope_of(value))
    return next(reversed([loop for loop in own if not any(code.is_inside(each, loop) for each in bindings)]), None)


def _read_without_a_dot(code: Code, read: ast.AST) -> list[Variable]:
    """The attributes that `getattr`, `asdict` or `__dict__` may give."""
    if code.library(read) not in READ_ANY_ATTRIBUTE and getattr(read, "attr", "") != "__dict__":
        return []
    match code.call_of(read):
        case ast.Call(args=[_, ast.Constant(value=str(name)), *_]):
            return [Variable(None, name)]
    return [variable for variable in code.bindings if variable.scope is None]


def _partials(code: Code, read: ast.AST) -> list[ast.expr]:
    sources = code.sources(code.variable(read)) if isinstance(read, ast.Name | ast.Attribute) else []
    return [each for each in sources if isinstance(each, ast.Call) and code.library(each.func) == "functools.partial"]


def later_change(code: Code, variable: Variable, since: ast.AST) -> str:
    """Objects if the variable may be bound again after `since`, or its object be changed.

    Each attribute of the object is a variable of its own, and is asked about where it is read.
    """
    bindings = code.bindings[variable]
    later = [binding for binding in bindings if not _is_setup(code, binding, since)]
    if len(bindings) == 1 and later and _is_bound_once(code, bindings[0], variable, since):
        later = []
    if not later and isinstance(variable.scope, ast.Module):
        later = [node for node in _binding_any_global(code, variable.scope) if not _is_setup(code, node, since)]
    if not later and not _is_immutable(code, variable):
        later = [node for node in _changes_in_place(code, variable) if not _is_setup(code, node, since)]
    return f"it reads `{variable.name}`, which {code.cite(later[0])} may change" if later else ""


def _binding_any_global(code: Code, module: ast.Module) -> Iterator[ast.AST]:
    for name in BIND_ANY_GLOBAL:
        for call in filter(None, map(code.call_of, code.reads[Variable(module, name)])):
            if not (isinstance(item := code.parent(call), ast.Subscript) and isinstance(item.ctx, ast.Load)):
                yield call


def _is_setup(code: Code, node: ast.AST, since: ast.AST) -> bool:
    """It makes a new object, or is over and done with when the program comes to `since`."""
    scope = code.scope_of(node)
    owner = root_of(changed_object(code, node) or node)
    if isinstance(scope, ast.ClassDef) or code.is_being_made(owner) and code.variable(owner).scope is scope:
        return True
    if not code.is_inside(since, scope):
        return isinstance(scope, ast.Module) and scope is not code.main  # it ran when it was imported
    return position(node) < position(since) and not code.loops_around(node) & code.loops_around(since)


def _is_bound_once(code: Code, binding: ast.AST, variable: Variable, since: ast.AST) -> bool:
    is_in_its_scope = code.scope_of(binding) is variable.scope
    is_repeated = any(code.scope_of(loop) is variable.scope for loop in code.loops_around(binding))
    return is_in_its_scope and not is_repeated and (binding is since or not code.is_inside(binding, since))


def _is_immutable(code: Code, variable: Variable) -> bool:
    def is_constant(value: ast.expr) -> bool:
        is_array = isinstance(value, ast.Call) and code.library(value.func).startswith(("jax.numpy.", "jax.random."))
        return is_array or isinstance(value, ast.Constant)

    is_defined = all(isinstance(each, ast.FunctionDef) for each in code.bindings[variable])
    sources = code.sources(variable)
    return all(map(is_constant, sources)) if sources else is_defined and bool(code.bindings[variable])


def _changes_in_place(code: Code, variable: Variable) -> Iterator[ast.AST]:
    """Through the variable itself, and through every other that may hold its object or a part of it."""
    aliases = [variable]
    for alias in aliases:
        found = [code.variable(each) for value in code.sources(alias) for each in _named_in(code, value)]
        if alias != variable:
            yield from (each for each in code.bindings[alias] if _is_in_place_operator(code, each))
        for read in code.reads[alias]:
            part: ast.AST = read
            while (parent := code.parent(part)) is not None:
                if isinstance(parent, ast.Attribute) and code.bindings[code.variable(parent)]:
                    found += _receivers(code, parent)
                    break
                if _changes(code, parent, part):
                    yield parent
                found += _handed_to(code, part, parent)
                is_holder = isinstance(parent, ast.Tuple | ast.List | ast.Dict | ast.keyword | ast.Starred)
                is_part = isinstance(parent, ast.Attribute | ast.Subscript) and parent.value is part
                if not (is_holder or is_part or part in _shared_by(code, parent)):
                    break
                part = parent
        aliases += [each for each in dict.fromkeys(found) if each not in aliases]


def _shared_by(code: Code, node: ast.AST) -> list[ast.expr]:
    """Of a call whose result shares memory: the arguments that it shares with, or the method."""
    if not isinstance(node, ast.Call):
        return []
    if name := code.library(node.func):
        return node.args if SHARING_FUNCTIONS.match(name) else []
    return [node.func] if getattr(node.func, "attr", "") in SHARING_METHODS else []


def _receivers(code: Code, method: ast.Attribute) -> list[Variable]:
    return [code.variable(each) for each in map(code.receiver, definitions(code, method)) if each]


def _is_in_place_operator(code: Code, binding: ast.AST) -> bool:
    return isinstance(code.parent(binding), ast.AugAssign)


def _changes(code: Code, parent: ast.AST, part: ast.AST) -> bool:
    call = code.parent(parent) if isinstance(parent, ast.keyword) else code.call_of(parent)
    if part in (changed_object(code, parent), call and changed_object(code, call)):
        return True
    if not isinstance(parent, ast.Call) or part not in parent.args[:1]:
        return False
    # As a generator's `shuffle`, a ufunc's `at` and an nnx optimiser's `update` do.
    is_for_its_effect = isinstance(code.parent(parent), ast.Expr)
    is_by_method = is_for_its_effect and getattr(parent.func, "attr", "") in ("shuffle", "at", "update")
    return code.library(parent.func) in CHANGE_THEIR_ARGUMENT or is_by_method


def _named_in(code: Code, value: ast.expr) -> list[ast.expr]:
    """The variables whose object the value is, or is a part of."""
    if isinstance(value, ast.Subscript):
        return _named_in(code, value.value)
    if (shared := _shared_by(code, value)) and not definitions(code, shared[0]):
        owners = (part.value if isinstance(part, ast.Attribute) and code.call_of(part) else part for part in shared)
        return [each for owner in owners for each in _named_in(code, owner)]
    if isinstance(value, ast.Call) and not is_class(code, value.func):
        results = [(each, own) for own in definitions(code, value.func) for each in returned(code, own)]
        named = (pair for pair in results if isinstance(pair[0], ast.Name | ast.Attribute))
        return [each for each, own in named if code.variable(each).scope is not own]
    return [value] if isinstance(value, ast.Name | ast.Attribute) and not code.library(value) else []


def _handed_to(code: Code, part: ast.AST, parent: ast.AST) -> list[Variable]:
    if isinstance(parent, ast.Assign) and part is parent.value:
        targets = [each for target in parent.targets for each in getattr(target, "elts", [target])]
        return [code.variable(each) for each in targets if isinstance(each, ast.Name | ast.Attribute)]
    if isinstance(parent, ast.For | ast.comprehension) and part is parent.iter:
        return [code.variable(each) for each in ast.walk(parent.target) if isinstance(each, ast.Name)]
    if not isinstance(parent, ast.Call):
        return []
    given = part.value if isinstance(part, ast.keyword) else part
    pairs = (pair for function in definitions(code, parent.func) for pair in code.passed(parent, function))
    return [code.variable(parameter) for value, parameter in pairs if value is given]
