"""Rewrites a program in memory so that it reports which lines ran and what each expression gave."""

from __future__ import annotations

import ast
import builtins
import json
from collections import Counter
from typing import Any

from .recorder import Clock
from .values import describe

SEE, RAN = "_reduce_see", "_reduce_ran"
WATCHED = (
    *(ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.IfExp),
    *(ast.Tuple, ast.List, ast.Dict, ast.ListComp, ast.DictComp, ast.JoinedStr),
)
UNTOUCHED_FIELDS = ("annotation", "returns", "pattern", "type_params")
# After these, only every power of two is described, so that hot loops stay quick.
FIRST_LOOKS = 6
MAX_KINDS = 4
# Cheap to compare, so no change in one is missed.
SCALARS = (bool, int, float, str)


class Observer:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lines: list[str] = []
        self._ran: Counter[int] = Counter()
        self._places: list[str] = []
        self._counts: list[int] = []
        self._seen: list[list[int]] = []
        self._scalars: dict[int, Any] = {}
        self._values: dict[str, int] = {}

    def instrument(self, tree: ast.Module, source: str) -> None:
        self._lines = source.split("\n")
        self._rewrite(tree)
        setattr(builtins, SEE, self._see)
        setattr(builtins, RAN, self._count)

    def report(self) -> dict[str, Any]:
        rows = zip(self._places, self._counts, self._seen, strict=True)
        expressions = {place: [count, *seen] for place, count, seen in rows if count}
        return {"ran": dict(self._ran), "expressions": expressions, "values": list(map(json.loads, list(self._values)))}

    def _count(self, line: int) -> None:
        self._ran[line] += 1

    def _see(self, index: int, value: Any) -> Any:
        count = self._counts[index] = self._counts[index] + 1
        if len(self._seen[index]) >= MAX_KINDS:
            return value
        changed = type(value) in SCALARS and self._scalars.setdefault(index, value) != value
        if changed or count <= FIRST_LOOKS or not count & (count - 1):
            if changed:
                self._scalars[index] = value
            with self._clock.paused():
                number = self._values.setdefault(json.dumps(describe(value)), len(self._values))
                if number not in self._seen[index]:
                    self._seen[index].append(number)
        return value

    def _rewrite(self, node: ast.AST) -> None:
        for name, child in ast.iter_fields(node):
            if name in UNTOUCHED_FIELDS:
                continue
            if isinstance(child, ast.AST):
                setattr(node, name, self._watched(child))
            elif isinstance(child, list) and child:
                items = [self._watched(item) if isinstance(item, ast.AST) else item for item in child]
                setattr(node, name, self._counted(items) if isinstance(items[0], ast.stmt) else items)

    def _watched(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.JoinedStr):
            self._rewrite(node)
        loaded = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        slices = isinstance(node, ast.Tuple) and any(isinstance(item, ast.Slice) for item in node.elts)
        if not isinstance(node, WATCHED) or slices or not loaded:
            return node
        line = self._lines[node.lineno - 1]
        start, end = _column(line, node.col_offset), _column(line, node.end_col_offset or 0)
        self._places.append(f"{node.lineno}:{start}:{end}")
        self._counts.append(0)
        self._seen.append([])
        return ast.copy_location(call(SEE, ast.Constant(len(self._places) - 1), node), node)

    def _counted(self, statements: list[Any]) -> list[ast.stmt]:
        block: list[ast.stmt] = []
        for statement in statements:
            counter = ast.copy_location(ast.Expr(call(RAN, ast.Constant(statement.lineno))), statement)
            docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
            must_lead = docstring or isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
            block += [statement] if must_lead else [counter, statement]
        return block


def _column(line: str, offset: int) -> int:
    """`ast` counts bytes, and the tool characters."""
    return min(offset, len(line)) if line.isascii() else len(line.encode()[:offset].decode(errors="ignore"))


def call(name: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])
