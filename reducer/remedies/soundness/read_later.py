"""A donated array is deleted by the call. So the variable that the result replaces must be all that holds it."""

import ast
import re

from reducer.remedies.soundness.code import COMPREHENSIONS, FUNCTIONS, AnyFunction, Code, Variable, position
from reducer.remedies.soundness.effects import LOGGING
from reducer.remedies.soundness.flow import OF_THE_TYPE
from reducer.remedies.soundness.reach import definitions, is_class, is_jitted, returned

# What these give holds no array of their arguments'.
COMPUTES = re.compile(
    r"(numpy|math|optax|jax\.(numpy|nn|random|scipy|lax))\.|(pickle|json)\.dump|copy\.deepcopy"
    r"|builtins\.(print|float|int|bool|str|repr|len|format|isinstance|abs|round|range)$"
)
# Unless there is nothing to do, and they give the array itself; or they are classes, and hold it.
MAY_RETURN_IT = re.compile(
    r".*\.(asarray|astype|convert_element_type|reshape|ravel|squeeze|transpose|broadcast_\w+|atleast_\w+|real|conj"
    r"|moveaxis|swapaxes|stop_gradient|concatenate|with_sharding_constraint|permute_dims|[hvd]stack|identity"
    r"|\w*key_data|(b?float|u?int|complex)\d+|[A-Z]\w*)$"
)
PASSES_ON = re.compile(r"jax\.|builtins\.")
COMPUTING_METHODS = (
    "at",
    "sum",
    "mean",
    "max",
    "min",
    "std",
    "var",
    "any",
    "all",
    "argmax",
    "argmin",
    "item",
    "tolist",
)
# They give the arrays in an object's attributes another holder.
COPY_ATTRIBUTES = ("copy.copy", "dataclasses.replace", "builtins.vars")
ONLY_READING = LOGGING | {"apply"}
CONTAINERS = (ast.Tuple, ast.List, ast.Set, ast.Dict, *COMPREHENSIONS)


def read_later(code: Code, call: ast.Call, argument: ast.expr) -> str:
    """Objects if any path may read the argument's arrays after the call."""
    if not is_replaced(code, call, argument):
        return f"{code.cite(call)} does not replace that argument with its result"
    holder = _Holders(code).other_than(code.variable(argument), but=argument) or _copy_of_its_object(code, argument)
    return f"{code.cite(holder)} may keep the array, and donation would delete it" if holder else ""


def _copy_of_its_object(code: Code, argument: ast.expr) -> ast.AST | None:
    """Types are not known, so a shallow copy of any object counts, but for the command line's options."""
    for node in (node for file in code.files for node in file.nodes) if isinstance(argument, ast.Attribute) else ():
        if isinstance(node, ast.Attribute) and node.attr == "__dict__":
            copied = node.value
        elif isinstance(node, ast.Call) and node.args and code.library(node.func) in COPY_ATTRIBUTES:
            copied = node.args[0]
        else:
            continue
        values = code.sources(code.variable(copied)) if isinstance(copied, ast.Name) else []
        if not all("parse_args(" in ast.unparse(value) for value in values or [copied]):
            return node
    return None


def _uses_up(code: Code, call: ast.Call) -> bool:
    """What it gives holds no array of its arguments'."""
    name, may_not_copy = code.library(call.func), any(keyword.arg == "copy" for keyword in call.keywords)
    return is_jitted(code, call.func) or bool(COMPUTES.match(name)) and not (MAY_RETURN_IT.match(name) or may_not_copy)


def _joins_containers(operation: ast.BinOp) -> bool:
    """As `state | {"step": i}` does, whose result holds the same arrays."""
    sides = (operation.left, operation.right)
    return isinstance(operation.op, ast.BitOr) or any(isinstance(side, CONTAINERS) for side in sides)


def _is_cached(function: AnyFunction) -> bool:
    return any("cache" in ast.unparse(decorator) for decorator in getattr(function, "decorator_list", ()))


def _default_of(code: Code, parameter: ast.arg) -> ast.expr | None:
    if not isinstance(signature := code.parent(parameter), ast.arguments):
        return None
    positional = [*signature.posonlyargs, *signature.args]
    by_position = zip(reversed(positional), reversed(signature.defaults), strict=False)
    return dict([*by_position, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)]).get(parameter)


def is_replaced(code: Code, call: ast.AST | None, argument: ast.expr) -> bool:
    """Whether the call's result is assigned to that argument, also as a part of a tuple or once it is awaited."""
    statement = code.parent(call) if call else None
    while isinstance(statement, ast.Call | ast.Attribute) and _awaits(statement):
        statement = code.parent(statement)
    if not (isinstance(statement, ast.Assign) and isinstance(argument, ast.Name | ast.Attribute)):
        return False
    targets = list(statement.targets)
    for target in targets:
        targets += getattr(target, "elts", ())
    return ast.unparse(argument) in map(ast.unparse, targets)


def _awaits(node: ast.Call | ast.Attribute) -> bool:
    return ast.unparse(getattr(node, "func", node)).endswith("block_until_ready")


class _Holders:
    """Each method gives the code that may make another holder of an array, or None."""

    def __init__(self, code: Code) -> None:
        self._code, self._asked = code, set[tuple[str, object]]()

    def other_than(self, variable: Variable, but: ast.expr) -> ast.AST | None:
        """A holder that was there before the variable got its value, or that any read except `but` makes."""
        if self._is_asked("variable", (variable, but)):
            return None
        earlier = map(self._shares_binding, self._code.bindings[variable])
        later = (self._keeps(read, variable) for read in self._code.reads[variable] if read is not but)
        return next(filter(None, earlier), None) or next(filter(None, later), None)

    def _is_asked(self, question: str, about: object) -> bool:
        """Recursion comes back to a question, and adds nothing to its answer."""
        is_known = (question, about) in self._asked
        self._asked.add((question, about))
        return is_known

    def _shares_binding(self, binding: ast.AST) -> ast.AST | None:
        code = self._code
        statement = next(outer for outer in code.ancestors(binding) if isinstance(outer, ast.stmt))
        if isinstance(binding, ast.arg):
            if (default := _default_of(code, binding)) and not isinstance(default, ast.Constant):
                return default  # the function keeps it for its next call
            is_known = all(map(code.call_of, code.uses(code.scope_of(binding)))) and bool(code.given_to(binding))
        elif isinstance(statement, ast.Assign):
            is_known = len(statement.targets) == 1
        else:
            is_known = isinstance(statement, ast.AugAssign | ast.AnnAssign)
        return next(filter(None, map(self._shares, code.given_to(binding))), None) if is_known else binding

    def _shares(self, value: ast.expr) -> ast.AST | None:
        """Whether something else holds what the expression gives."""
        code = self._code
        if self._is_asked("value", value) or code.library(value):
            return None
        parts: list[ast.expr] = []
        if isinstance(value, ast.Name):
            if not self._is_last_read(value):
                return value
            return self.other_than(code.variable(value), but=value)
        if isinstance(value, ast.Call):
            name, own = code.library(value.func), definitions(code, value.func)
            if any(map(_is_cached, own)):
                return value
            if _uses_up(code, value):
                return None
            if own and not is_class(code, value.func):
                parts = [each for function in own for each in returned(code, function)]
            elif isinstance(value.func, ast.Attribute) and not name and not is_class(code, value.func):
                # A library's `init` makes new arrays. Any other method may give those of its object.
                is_new = value.func.attr in ("init", "set", "add", *COMPUTING_METHODS)
                parts = [] if is_new else [value.func.value, *value.args]
            elif name or is_class(code, value.func):
                given = [*value.args, *(keyword.value for keyword in value.keywords)]
                parts = [each for each in given if not isinstance(each, FUNCTIONS) and not definitions(code, each)]
            else:
                return value
        elif isinstance(value, ast.Attribute):
            return None if value.attr in OF_THE_TYPE else value
        elif isinstance(value, ast.Subscript | ast.Starred):
            parts = [value.value]
        elif isinstance(value, ast.BinOp) and _joins_containers(value):
            parts = [value.left, value.right]
        elif isinstance(value, (*CONTAINERS, ast.IfExp, ast.BoolOp, ast.NamedExpr)):
            parts = [child for child in ast.iter_child_nodes(value) if isinstance(child, ast.expr)]
        return next(filter(None, map(self._shares, parts)), None)

    def _is_last_read(self, read: ast.Name) -> bool:
        """Of the value that the variable has there."""
        code, variable = self._code, self._code.variable(read)
        if code.scope_of(read) is not variable.scope:
            return False
        if isinstance(code.parent(read), ast.Return) or is_replaced(code, code.parent(read), read):
            return True
        is_repeated = any(
            not any(code.is_inside(binding, loop) for binding in code.bindings[variable])
            for loop in code.loops_around(read)
        )
        return not is_repeated and all(position(other) <= position(read) for other in code.reads[variable])

    def _keeps(self, read: ast.expr, variable: Variable, returning_keeps: bool = False) -> ast.AST | None:
        """Follows the value outward from where it is read, until it is used up or stored."""
        code = self._code
        scope = code.scope_of(read)
        while isinstance(scope, (ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp)):
            scope = code.scope_of(scope)
        is_local = variable.scope is scope or isinstance(variable.scope, COMPREHENSIONS)
        if not is_local and variable.scope is not None:
            return read  # a trace of that function would keep the array as a constant
        value: ast.AST = read
        is_in_container = False
        for parent in code.ancestors(read):
            match parent:
                case ast.Attribute() if parent.attr in (*OF_THE_TYPE, *COMPUTING_METHODS):
                    return None
                case ast.BinOp() if not (is_in_container or _joins_containers(parent)):
                    return None
                case ast.Compare() | ast.UnaryOp() | ast.FormattedValue() | ast.Expr() | ast.If() | ast.While():
                    return None
                case ast.Assert():
                    return None
                case ast.Return():
                    return parent if returning_keeps or not is_local else None
                case ast.Assign():
                    is_itself = [ast.unparse(target) for target in parent.targets] == [ast.unparse(read)]
                    return None if is_itself and not is_in_container else parent
                case ast.comprehension():
                    items = [code.variable(each) for each in ast.walk(parent.target) if isinstance(each, ast.Name)]
                    kept = (self._keeps(each, item, True) for item in items for each in code.reads[item])
                    return next(filter(None, kept), None)
                case ast.Call() if value is not parent.func:
                    name, own = code.library(parent.func), definitions(code, parent.func)
                    if _uses_up(code, parent) or getattr(parent.func, "attr", "") in ONLY_READING:
                        return None
                    if own and not is_class(code, parent.func):
                        given = value.value if isinstance(value, ast.keyword) else value
                        is_itself = is_replaced(code, parent, read)
                        return next(filter(None, (self._is_kept_by(f, parent, given, is_itself) for f in own)), None)
                    if not (PASSES_ON.match(name) or COMPUTES.match(name)) or name == "builtins.setattr":
                        return parent
                case ast.stmt() | ast.Lambda() | ast.NamedExpr() | ast.Yield() | ast.arguments():
                    return read
            is_in_container |= isinstance(parent, CONTAINERS)
            value = parent
        return None

    def _is_kept_by(self, function: AnyFunction, call: ast.Call, given: ast.AST, may_return: bool) -> ast.AST | None:
        code = self._code
        parameters = [code.variable(to) for value, to in code.passed(call, function) if value is given]
        fresh = [each for each in parameters if not self._is_asked("parameter", (each, may_return))]
        kept = (self._keeps(read, each, not may_return) for each in fresh for read in code.reads[each])
        return next(filter(None, kept), None)
