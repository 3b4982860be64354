"""Which values are computed from given variables, within a traced function and all that it calls."""

import ast
from collections.abc import Iterable, Sequence

from reducer.remedies.soundness.code import FUNCTIONS, Code, Variable
from reducer.remedies.soundness.reach import callees, handed_functions

# What is known of an array without its values.
OF_THE_TYPE = ("shape", "dtype", "ndim", "size", "nbytes", "len", "keys")


class Flow:
    def __init__(self, code: Code, parts: Sequence[ast.AST], seeds: Iterable[Variable]) -> None:
        self._code, self._variables = code, set(seeds)
        self.nodes = [node for part in parts for node in ast.walk(part)]
        steps = [step for node in self.nodes for step in self._steps(node)]
        known = 0
        while known < len(self._variables):
            known = len(self._variables)
            for value, to in steps:
                if to not in self._variables and self.reaches(value):
                    self._variables.add(to)

    def reaches(self, value: ast.AST) -> bool:
        """Whether the expression's value depends on those of the variables."""
        if isinstance(value, ast.Name | ast.Attribute) and self._code.variable(value) in self._variables:
            return True
        if _tells_only_the_type(value):
            return False
        return any(map(self.reaches, ast.iter_child_nodes(value)))

    def _steps(self, node: ast.AST) -> list[tuple[ast.AST, Variable]]:
        """Each is an expression, and a variable that its value goes to."""
        code = self._code
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            return [(value, code.variable(node)) for value in code.given_to(node) if not self._is_key(node, value)]
        if not isinstance(node, ast.Call):
            return []
        match node.func:
            case ast.Attribute(value=ast.Name() as collection, attr="append" | "extend") if not code.library(
                collection
            ):
                return [(value, code.variable(collection)) for value in node.args]
        entered = (pair for function in callees(code, node.func) for pair in code.passed(node, function))
        steps: list[tuple[ast.AST, Variable]] = [(value, code.variable(to)) for value, to in entered]
        # `scan`, `partial` and the like pass their other arguments on, in ways of their own.
        for function in handed_functions(code, node):
            parameters = [each for each in ast.walk(function.args) if isinstance(each, ast.arg)]
            for value in (value for value in node.args if not isinstance(value, FUNCTIONS)):
                steps += [(value, code.variable(to)) for to in parameters]
            for keyword in node.keywords:
                steps += [(keyword.value, code.variable(to)) for to in parameters if to.arg == keyword.arg]
        return steps

    def _is_key(self, target: ast.Name, value: ast.expr) -> bool:
        """The first of what `enumerate` or `items` gives."""
        pair = self._code.parent(target)
        is_first = isinstance(pair, ast.Tuple) and pair.elts[0] is target
        return is_first and isinstance(value, ast.Call) and ast.unparse(value.func).endswith(("enumerate", ".items"))


def _tells_only_the_type(value: ast.AST) -> bool:
    match value:
        case ast.Attribute(attr=name) | ast.Call(func=ast.Name(id=name)):
            return name in OF_THE_TYPE
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
            return True
        case ast.Compare(left=ast.Constant(value=str()), ops=[ast.In() | ast.NotIn()]):
            return True
    return False
