"""The graph as JSON, with each operation spelled as source in which `$0` stands for its first input."""

from __future__ import annotations

from typing import Any

import jax

from .graph import Block, Op, Unliftable, Value
from .spellings import spell_op
from .spellings.devices import COLLECTIVES
from .syntax import Expression, Operand, literal_source

# The tool writes these out itself, since its edits change what goes in and out of their functions.
STRUCTURES = {"scan", "while", "cond", "jit", "checkpoint", "shard_map", "recursion", "recurse"}
STRUCTURES |= {"derivative", "jvp", "vjp", "vmap"}


class Exporter:
    def __init__(self) -> None:
        self.numbers: dict[Value, int] = {}
        self.unspelled: set[str] = set()

    @property
    def types(self) -> list[tuple[tuple[int, ...], str]]:
        return [(value.shape, value.dtype) for value in self.numbers]

    def number(self, value: Value) -> int:
        return self.numbers.setdefault(value, len(self.numbers))

    def block(self, block: Block) -> dict[str, Any]:
        ops: list[dict[str, Any]] = []
        for op in block.ops:
            ops.append(self._op(op, ops))
        results = self._named(block.results, ops, block.ops[-1] if block.ops else Op("", [], []))
        return {"parameters": list(map(self.number, block.parameters)), "ops": ops, "results": results}

    def _named(self, values: list[Value], ops: list[dict[str, Any]], user: Op) -> list[int]:
        """A literal gets an operation of its own."""
        numbers = []
        for value in values:
            numbers.append(self.number(Value(value.shape, value.dtype) if value.is_literal else value))
            if value.is_literal:
                ops.append({**_site(user), "text": literal_source(value).text, "outputs": numbers[-1:]})
        return numbers

    def _op(self, op: Op, earlier: list[dict[str, Any]]) -> dict[str, Any]:
        found = {**_site(op), "outputs": list(map(self.number, op.outputs))}
        if op.name in STRUCTURES:
            inputs, blocks = self._named(op.inputs, earlier, op), list(map(self.block, op.blocks))
            return found | {"kind": op.name, "inputs": inputs, "blocks": blocks, **op.params}
        holes = {value: i for i, value in enumerate(dict.fromkeys(v for v in op.inputs if not v.is_literal))}
        found["inputs"] = list(map(self.number, holes))
        try:
            text = _spelled(op, {value: f"${i}" for value, i in holes.items()})
        except Unliftable:
            self.unspelled.add(op.name)
            return found | {"kind": "link"}  # the tool puts an input in its place
        return found | {"text": text, "kind": "collective" if op.name in COLLECTIVES else "plain"}


def _site(op: Op) -> dict[str, Any]:
    return {"site": op.site.path, "place": op.site.place, "origin": op.site.origin}


def _spelled(op: Op, names: dict[Value, str]) -> str:
    operands = [Operand(v, literal_source(v) if v.is_literal else Expression(names[v])) for v in op.inputs]
    return spell_op(op, operands, [_as_lambda(op, block) for block in op.blocks])


def fits_a_lambda(op: Op) -> bool:
    try:
        return all(_as_lambda(op, block) for block in op.blocks)
    except Unliftable:
        return False


def _as_lambda(op: Op, block: Block) -> str:
    """The small function of a reduction, a scatter or an associative scan."""
    count = len(block.results)
    names = {value: "pq"[i // count] + f"[{i % count}]" * (count > 1) for i, value in enumerate(block.parameters)}
    for inner in block.ops:
        if len(inner.outputs) > 1 or not all(value.is_literal or value in names for value in inner.inputs):
            raise Unliftable(op.name)
        names[inner.output] = f"({_spelled(inner, names)})"
    results = ", ".join(literal_source(value).text if value.is_literal else names[value] for value in block.results)
    return f"lambda p{', q' * (op.name != 'scatter_apply')}: ({results})"


def shard_map_spelling() -> tuple[str, str]:
    """Its name in this release, and the option that turns off the checks which the written program cannot pass."""
    if hasattr(jax, "shard_map"):
        return "jax.shard_map", "check_vma=False"
    return "jax.experimental.shard_map.shard_map", "check_rep=False"
