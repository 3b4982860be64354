"""Lays a block out as a function: which values get a name, and which are nested into their only use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .graph import Block, Op, Value
from .names import Names, width
from .spellings import spell_op
from .syntax import Expression, Operand, group, literal_source

_MAX_EXPRESSION_WIDTH = 68
# Past this many operands, nesting only some of them would make equal layers look different.
_MAX_NESTED_OPERANDS = 4
# Any other op appears at most once along a chain in one statement, which starts each layer on a new line.
_REPEATABLE = {"add", "add_any", "sub", "mul", "div", "neg", "and", "or", "not", "broadcast", "expand", "getitem"}
_FUNCTION_STEMS = {"scan": ["step"], "while": ["test", "body"], "reduce": ["combine"], "reduce_window": ["combine"]}

Groups = list[list[Value]]


@dataclass(frozen=True)
class _Unnamed:
    """A value that waits to be nested, and the lines that take its assignment if it is not."""

    expression: Expression
    op_names: frozenset[str]
    lines: list[str]


def _signature(op: Op, block: Block) -> tuple[Groups, Groups]:
    """How a block's parameters and results are grouped into tuples."""
    parameters, results = block.parameters, block.results
    if op.name == "scan":
        carries = op.params["carries"]
        return [parameters[:carries], parameters[carries:]], [results[:carries], results[carries:]]
    if op.name == "while":
        return [parameters], [results]
    if op.name in ("reduce", "reduce_window"):
        return [parameters[: len(results)], parameters[len(results) :]], [results]
    return [[parameter] for parameter in parameters], [results]


def _bare_tuple(groups: Sequence[Sequence[object]], empty: str) -> str:
    if len(groups) == 1 and groups[0]:
        return ", ".join(map(str, groups[0]))
    return ", ".join(group(items) if items else empty for items in groups)


class Writer:
    def __init__(self, root: Block, names: Names, bound: dict[Value, str]) -> None:
        self._names = names
        self._bound = dict(bound)
        self._unnamed: dict[Value, _Unnamed] = {}
        self._use_count = Counter(value for value, _ in root.uses())
        self._used_in = dict(root.uses())

    def function(self, name: str, block: Block, parameters: Groups, results: Groups, stem: str = "v") -> list[str]:
        header, unpacking = [], []
        for values in parameters:
            if len(values) == 1:
                header.append(self._bind(values[0], stem))
                continue
            header.append("_" if not values and "_" not in header else self._names.fresh("t"))
            if values:
                unpacking.append(f"{', '.join(map(self._target, values))} = {header[-1]}")
        statements = [self._statement(op, block) for op in block.ops]

        def returned() -> Expression:
            return Expression(_bare_tuple([[self._operand(value) for value in values] for values in results], "None"))

        ending = f"return {self._fit(block.results, returned)}"
        body = [*unpacking, *(line for lines in statements for line in lines), ending]
        if not body[0]:
            del body[0]
        return [f"def {name}({', '.join(header)}):", *(line and f"    {line}" for line in body)]

    def _statement(self, op: Op, block: Block) -> list[str]:
        lines: list[str] = []
        functions = []
        stems = _FUNCTION_STEMS.get(op.name) or ["branch" if op.name == "cond" else "g"] * len(op.blocks)
        for stem, nested in zip(stems, op.blocks, strict=True):
            functions.append(self._names.fresh(stem))
            decorators = ["@jax.jit"] if op.name == "jit" else []
            lines += ["", *decorators, *self.function(functions[-1], nested, *_signature(op, nested))]
        if functions:
            lines.append("")
        for value in op.inputs:
            if op.name not in _REPEATABLE and value in self._unnamed and op.name in self._unnamed[value].op_names:
                self._assign(value)
        expression = self._fit(op.inputs, lambda: spell_op(op, list(map(self._operand, op.inputs)), functions))
        nested_names = [self._unnamed.pop(value).op_names for value in op.inputs if value in self._unnamed]
        has_one_local_use = self._use_count[op.output] == 1 and self._used_in[op.output] is block
        # A loop or a branch stays right below the functions that it calls.
        can_move = not op.blocks or (op.name != "scan" and op is block.ops[-1])
        if len(op.outputs) == 1 and can_move and has_one_local_use:
            self._unnamed[op.output] = _Unnamed(expression, frozenset({op.name}).union(*nested_names), lines)
        else:
            targets = [self._target(output) for output in op.outputs]
            carries = op.params.get("carries")
            groups = [targets[:carries], targets[carries:]] if op.name == "scan" else [targets]
            lines.append(f"{_bare_tuple(groups, '_')} = {expression}")
        return lines

    def _fit(self, inputs: list[Value], spell: Callable[[], Expression]) -> Expression:
        """Spell an expression, giving names to its widest operands until it is short enough."""
        while True:
            expression = spell()
            waiting = [value for value in inputs if value in self._unnamed]
            if not waiting or width(expression.text) <= _MAX_EXPRESSION_WIDTH:
                return expression
            if len(waiting) <= _MAX_NESTED_OPERANDS:
                waiting = [max(waiting, key=lambda value: width(self._unnamed[value].expression.text))]
            for value in waiting:
                self._assign(value)

    def _assign(self, value: Value) -> None:
        unnamed = self._unnamed.pop(value)
        unnamed.lines.append(f"{self._bind(value)} = {unnamed.expression}")

    def _bind(self, value: Value, stem: str = "v") -> str:
        self._bound[value] = self._names.fresh(stem)
        return self._bound[value]

    def _target(self, value: Value) -> str:
        return self._bind(value) if self._use_count[value] else "_"

    def _operand(self, value: Value) -> Operand:
        if value.is_literal:
            return Operand(value, literal_source(value))
        if value in self._unnamed:
            return Operand(value, self._unnamed[value].expression)
        return Operand(value, Expression(self._bound[value]))
