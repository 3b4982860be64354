"""Writes a call with many operands, results or branches as one line with a count. Like rolling, it is a guess."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from reducer.graph.model import INDEX, Block, Graph, Kind, Op, Type, Value, sink
from reducer.graph.remove import without
from reducer.graph.repeats import NUMBER

# Fewer are as easy to read one by one.
MANY = 8
JOIN = re.compile(r"(jnp\.(?:stack|concatenate)\()\[(\$\d+(?:, \$\d+)*)\](.*)")
WITH_A_NUMBER = re.compile(rf"\$0 [-+*] {NUMBER.pattern}|{NUMBER.pattern} [-+*] \$0")


def with_lists(graph: Graph) -> Graph:
    lister = _Lister(dict(graph.follows))
    functions = tuple(map(lister.block, graph.functions))
    return without(replace(graph, functions=functions, follows=lister.follows)) if lister.has_listed else graph


class _Lister:
    def __init__(self, follows: dict[int, tuple[int, int]]) -> None:
        self.follows, self.has_listed = follows, False
        self.lists: dict[tuple[Value, ...], Value] = {}
        """By their items."""

    def block(self, block: Block) -> Block:
        ops: list[Op] = []
        for op in block.ops:
            op = replace(op, blocks=tuple(map(self.block, op.blocks))) if op.blocks else op
            listed = self._split(op) or self._join(op) or _switch(op)
            self.has_listed |= bool(listed)
            ops += listed or [op]
        return replace(block, ops=tuple(self._returning_lists(ops)))

    def _split(self, op: Op) -> list[Op]:
        """The results as a list, and then each as an item of it. Those that nothing reads are pruned."""
        count = len(op.outputs)
        if op.kind is not Kind.PLAIN or count < MANY or len({value.type for value in op.outputs}) > 1:
            return []
        whole = self.lists[op.outputs] = Value(op.outputs[0].type.listed(count))
        self._follow(op.inputs[0].type, op.outputs[0].type, count)
        text = op.text if op.text.startswith("jnp.split(") else f"list({op.text})"
        items = [
            Op(Kind.PLAIN, (whole,), (item,), f"$0[{i}]", site=op.site, place=op.place, origin=op.origin)
            for i, item in enumerate(op.outputs)
        ]
        return [replace(op, outputs=(whole,), text=text), *items]

    def _join(self, op: Op) -> list[Op]:
        """Of all that a split made, of many alike inputs, or of one value many times."""
        if not (found := JOIN.fullmatch(op.text)) or len({value.type for value in op.inputs}) > 1:
            return []
        parts = tuple(op.inputs[int(hole[1:])] for hole in found[2].split(", "))
        first, count = parts[0], len(parts)
        if count < MANY:
            return []
        if len(op.inputs) == 1:
            operand, text = first, f"[$0] * {count}"
        elif parts in self.lists or all(part.input for part in parts):
            operand, text = self.lists.setdefault(parts, Value(first.type.listed(count), first.input)), "$0"
        else:
            return []
        self._follow(op.outputs[0].type, first.type, count)
        return [replace(op, inputs=(operand,), text=f"{found[1]}{text}{found[3]}")]

    def _follow(self, whole: Type, part: Type, count: int) -> None:
        """The count itself, and the dimension that the parts add up to."""
        self.follows[count] = (count, 1)
        if len(whole.shape) == len(part.shape):
            sizes = zip(whole.shape, part.shape, strict=True)
            self.follows |= {size: (count, own) for size, own in sizes if size and size == count * own}

    def _returning_lists(self, ops: list[Op]) -> Iterator[Op]:
        """A list is returned whole if most of its items are."""
        returned = {op.inputs[0] for op in ops if op.kind is Kind.SINK}
        lists = {
            item: whole
            for items, whole in self.lists.items()
            if 2 * len(returned.intersection(items)) > len(items)
            for item in items
        }
        for op in ops:
            yield sink(lists[op.inputs[0]]) if op.kind is Kind.SINK and op.inputs[0] in lists else op


def _switch(op: Op) -> list[Op]:
    """The commonest form of branch stands for all."""
    if op.kind is not Kind.COND or len(op.blocks) < MANY:
        return []
    forms = [tuple(NUMBER.sub("#", inner.text) for inner in branch.walk()) for branch in op.blocks]
    if 2 * len(set(forms)) > len(forms):
        return []
    branch = _numbered(op.blocks[forms.index(Counter(forms).most_common(1)[0][0])])
    return [replace(op, blocks=(branch,), length=len(op.blocks))] if branch else []


def _numbered(branch: Block) -> Block | None:
    """With its own number as a parameter that it computes with, since XLA merges equal branches."""
    number, ops, results = Value(Type((), INDEX)), list(branch.ops), list(branch.results)
    for i, op in enumerate(ops):
        if WITH_A_NUMBER.fullmatch(op.text):
            ops[i] = replace(op, inputs=(*op.inputs, number), text=NUMBER.sub("$1", op.text))
            return Block((number,), tuple(ops), branch.results)
    for i, result in enumerate(results):
        if result.type.is_float or "int" in result.type.dtype:
            results[i] = Value(result.type)
            return Block((number,), (*ops, Op(Kind.PLAIN, (result, number), (results[i],), "$0 + $1")), tuple(results))
    return None
