"""What a `for` loop does with its variables: which go from round to round, and which only collect results."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from reducer.remedies.soundness.code import COMPREHENSIONS, FUNCTIONS, Code, Variable, position


class Output(NamedTuple):
    """`name.append(value)` or `name += value`, once in every round, where the loop has no other use for `name`."""

    statement: ast.stmt
    name: str
    value: ast.expr
    is_sum: bool


class Loop:
    def __init__(self, code: Code, node: ast.For) -> None:
        self.code, self.node, self.scope = code, node, code.scope_of(node)
        self.targets = names_in([node.target])
        self.assigned = list(dict.fromkeys(name.id for name in self._own(node.body) if not _is_read(name)))
        self.outputs = list(filter(None, map(self._as_output, node.body)))
        later, bound = self._read_later(), self._surely_bound_before()
        needed = set(filter(self.may_be_bound_before, self._read_first(node.body))) | later & bound
        self.carries = [name for name in self.assigned if name in needed and name not in self.targets]
        self.lost = sorted(later & {*self.assigned, *self.targets} - {*self.carries})
        """Read after the loop, with no value before it from which a carry could start."""
        self.unsure = [name for name in self.carries if name not in bound]
        """Carries that only some paths to the loop give a value."""

    @property
    def can_be_a_function(self) -> bool:
        """Whether its body means the same under a `def`."""
        node = self.node
        has_plain_targets = not any(isinstance(each, ast.Attribute | ast.Subscript) for each in ast.walk(node.target))
        return has_plain_targets and not (node.orelse or any(map(self._needs_scope, ast.walk(node))))

    def statements_before(self) -> list[ast.stmt]:
        """In the loop's own block."""
        block = block_of(self.code, self.node)
        return block[: block.index(self.node)]

    def mentions(self, name: str) -> list[ast.Name]:
        """Of the variable, in the whole function and those inside it."""
        return [each for each in self._own([self.scope]) if each.id == name]

    def start_of(self, name: str) -> ast.Assign | None:
        """A list's `name = [...]`, if that is all that happens to it before the loop."""
        earlier = [each for each in self.mentions(name) if position(each) < position(self.node)]
        for statement in self.statements_before():
            if isinstance(statement, ast.Assign) and statement.targets == earlier and len(earlier) == 1:
                return statement if isinstance(statement.value, ast.List) else None
        return None

    def _needs_scope(self, node: ast.AST) -> bool:
        code = self.code
        if isinstance(node, ast.Break | ast.Continue):
            inner = next(outer for outer in code.ancestors(node) if isinstance(outer, ast.For | ast.While))
            return inner is self.node or node in inner.orelse
        if isinstance(node, ast.Name):
            is_outer = not _is_read(node) and code.variable(node).scope is not code.scope_of(node)
            return is_outer or node.id in ("super", "locals") or isinstance(node.ctx, ast.Del)
        leaves = isinstance(node, ast.Return | ast.Yield | ast.YieldFrom | ast.Await)
        return leaves and code.scope_of(node) is self.scope

    def _as_output(self, statement: ast.stmt) -> Output | None:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append"), [value], [])):
                output, mentions = Output(statement, name, value, is_sum=False), 1
            case ast.AugAssign(ast.Name(name), ast.Add(), ast.List([value])):
                output, mentions = Output(statement, name, value, is_sum=False), 1
            case ast.AugAssign(ast.Name(name), ast.Add(), value):
                output, mentions = Output(statement, name, value, is_sum=True), 1
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(left), ast.Add(), value)) if left == name:
                output, mentions = Output(statement, name, value, is_sum=True), 2
            case _:
                return None
        return output if sum(each.id == name for each in self._own([self.node])) == mentions else None

    def _own(self, nodes: Iterable[ast.AST]) -> list[ast.Name]:
        """The mentions of variables of the loop's function, in the order of the text."""
        names = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name))
        return sorted((each for each in names if self.code.variable(each).scope is self.scope), key=position)

    def _read_first(self, block: Sequence[ast.stmt]) -> set[str]:
        """The variables whose earlier values the block may read."""
        read: set[str] = set()
        written: set[str] = set()
        for statement in block:
            read |= self._read_by(statement) - written
            written |= surely_written(statement)
        return read

    def _read_by(self, statement: ast.stmt) -> set[str]:
        def reads(node: ast.AST) -> set[str]:
            return {each.id for each in self._own([node]) if _is_read(each) or self._is_updated(each)}

        match statement:
            case ast.For(target, iterable, body, orelse):
                return reads(iterable) | self._read_first(body) - names_in([target]) | self._read_first(orelse)
            case ast.If(test, body, orelse) | ast.While(test, body, orelse):
                return reads(test) | self._read_first(body) | self._read_first(orelse)
            case ast.With(items, body):
                return self._read_first(body).union(*map(reads, items))
        return reads(statement)

    def _is_updated(self, name: ast.Name) -> bool:
        return isinstance(self.code.parent(name), ast.AugAssign)

    def _enclosing(self) -> Iterator[ast.stmt]:
        """The loop, and the statements of its function that it is in."""
        for node in (self.node, *self.code.ancestors(self.node)):
            if node is self.scope:
                return
            if isinstance(node, ast.stmt):
                yield node

    def _read_later(self) -> set[str]:
        found: set[str] = set()
        for statement in self._enclosing():
            block = block_of(self.code, statement)
            found |= self._read_first(block[block.index(statement) + 1 :])
            if statement is not self.node and isinstance(statement, ast.For | ast.While | ast.Try):
                found |= self._read_by(statement)  # by its next round, or by a handler
        return found

    def may_be_bound_before(self, name: str) -> bool:
        bindings = self.code.bindings[Variable(self.scope, name)]
        return any(position(each) < position(self.node) for each in bindings)

    def _surely_bound_before(self) -> set[str]:
        signature = ast.iter_child_nodes(self.scope.args) if isinstance(self.scope, FUNCTIONS) else ()
        found = {each.arg for each in signature if isinstance(each, ast.arg)}
        for statement in self._enclosing():
            block = block_of(self.code, statement)
            found = found.union(*map(surely_written, block[: block.index(statement)]))
            if isinstance(statement, ast.For) and statement is not self.node:
                found |= names_in([statement.target])
        return found

    def closure_over(self, names: Iterable[str]) -> ast.Name | None:
        """A read of one of these variables by a function that is defined outside the loop."""
        for name in names:
            for mention in self.mentions(name):
                scope = self.code.scope_of(mention)
                while isinstance(scope, COMPREHENSIONS):
                    scope = self.code.scope_of(scope)
                if scope is not self.scope and not self.code.is_inside(mention, self.node):
                    return mention
        return None


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {each.id for node in nodes for each in ast.walk(node) if isinstance(each, ast.Name)}


def written_in(nodes: Iterable[ast.AST]) -> set[str]:
    """In any scope, so also the parameters of a lambda."""
    inside = [each for node in nodes for each in ast.walk(node)]
    stored = {each.id for each in inside if isinstance(each, ast.Name) and not _is_read(each)}
    return stored | {each.arg for each in inside if isinstance(each, ast.arg)}


def _is_read(name: ast.Name) -> bool:
    return isinstance(name.ctx, ast.Load)


def surely_written(statement: ast.stmt) -> set[str]:
    def by_block(block: list[ast.stmt]) -> set[str]:
        return set().union(*map(surely_written, block))

    match statement:
        case ast.Assign(targets):
            return written_in(targets)
        case ast.AnnAssign(target, value=ast.expr()):
            return written_in([target])
        case ast.If(_, body, orelse):
            return by_block(body) & by_block(orelse)
        case ast.With(_, body):
            return by_block(body)
    return set()


def block_of(code: Code, statement: ast.stmt) -> list[ast.stmt]:
    blocks = (getattr(code.parent(statement), field, []) for field in ("body", "orelse", "finalbody"))
    return next(block for block in blocks if statement in block)
