"""Writes the rounds of a Python loop as a loop again. It is a guess: well typed, and then put to the oracle."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from reducer.graph.lists import with_lists
from reducer.graph.model import INDEX, Block, Graph, Input, Kind, Op, Type, Value, link, sink
from reducer.graph.remove import without
from reducer.graph.repeats import NUMBER, Repeats, best_repeats, likeness

JOINS = ("jnp.stack([", "jnp.concatenate([")


def rolled(graph: Graph) -> Graph:
    """Inner blocks first: the many derivatives of a model's layers are then one list."""
    for depth in reversed(range(max(map(_depth, graph.functions)) + 1)):
        follows = dict(graph.follows)
        functions = tuple(_rolled_at(function, depth, follows) for function in graph.functions)
        if sum(op.kind is Kind.LOOP for f in functions for op in f.walk()) > _loops(graph):
            graph = without(replace(graph, functions=functions, follows=follows))
    return with_lists(graph)


def _loops(graph: Graph) -> int:
    return sum(op.kind is Kind.LOOP for op in graph.ops)


def _depth(block: Block) -> int:
    return max((1 + _depth(inner) for op in block.ops for inner in op.blocks), default=0)


def _rolled_at(block: Block, depth: int, follows: dict[int, tuple[int, int]]) -> Block:
    if not depth:
        return _Roller(block, follows).rolled()
    ops = (
        replace(op, blocks=tuple(_rolled_at(inner, depth - 1, follows) for inner in op.blocks)) if op.blocks else op
        for op in block.ops
    )
    return replace(block, ops=tuple(ops))


def _all_repeats(keys: Sequence[object], start: int = 0) -> Iterator[Repeats]:
    if found := best_repeats(keys):
        yield from _all_repeats(keys[: found.span.start], start)
        yield replace(found, starts=[start + position for position in found.starts])
        yield from _all_repeats(keys[found.span.stop :], start + found.span.stop)


class _Rounds:
    def __init__(self, ops: Sequence[Op], repeats: Repeats) -> None:
        def at(start: int) -> Sequence[Op]:
            return ops[start : start + repeats.period]

        self.count = repeats.count
        self.first, self.earlier, self.model = map(at, (repeats.starts[0], *repeats.pair))
        self.made = dict.fromkeys(value for op in ops[repeats.span.start : repeats.span.stop] for value in op.outputs)
        self.last = {value for op in at(repeats.starts[-1]) for value in op.outputs}
        self.like = {
            value: modelled
            for start in repeats.starts
            for op, model in zip(at(start), self.model, strict=True)
            for value, modelled in zip(op.outputs, model.outputs, strict=True)
        }
        """For each value of a regular round, its counterpart in the model round."""


class _Roller:
    def __init__(self, block: Block, follows: dict[int, tuple[int, int]]) -> None:
        self.block, self.follows = block, follows
        self.producers = {value: op for op in block.ops for value in op.outputs}
        self.lists: dict[Value, Value] = {}
        """For a value that a round made, the list of it and its like."""
        self.read_whole: set[Value] = set()
        self.ops: list[Op] = []

    def rolled(self) -> Block:
        ops, done = self.block.ops, 0
        for repeats in _all_repeats(list(map(likeness, ops))):
            self.ops += map(self._joining_lists, ops[done : repeats.span.start])
            self._roll(repeats)
            done = repeats.span.stop
        if not done:
            return self.block
        self.ops += map(self._joining_lists, ops[done:])
        # Every round was alive, and stays so.
        self.ops += [sink(found) for found in dict.fromkeys(self.lists.values()) if found not in self.read_whole]
        return replace(self.block, ops=tuple(self.ops))

    def _roll(self, repeats: Repeats) -> None:
        rounds = _Rounds(self.block.ops, repeats)
        carries, items, renamed = self._wiring(rounds)
        index, like, count = Value(Type((), INDEX)), rounds.like, repeats.count
        items = {index: Value(index.type.listed(count), Input(constant=True)), **items}
        # The model round's values are the body's, and links after the loop stand for the old ones.
        renamed |= {value: Value(value.type) for op in rounds.model for value in op.outputs}
        body = [
            replace(
                self._indexed(a, b, index, repeats).substituted(renamed), outputs=tuple(renamed[v] for v in b.outputs)
            )
            for a, b in zip(rounds.earlier, rounds.model, strict=True)
        ]
        later = {*(value for op in self.block.ops[repeats.span.stop :] for value in op.uses), *self.block.results}
        read = [value for value in rounds.made if value in later]
        gathered = {like[value] for value in read if value in like and value not in rounds.last}
        listed = [like[v] for v in read if v in like and (like[v] in gathered or like[v] not in carries)]
        lists = {value: Value(value.type.listed(count)) for value in listed}
        finals = {value: Value(value.type) for value in carries}
        parameters, starts = zip(*carries.values(), *items.items(), strict=True)
        block = Block(parameters, tuple(body), tuple(renamed[value] for value in (*carries, *lists)))
        loop = Op(Kind.LOOP, starts, (*finals.values(), *lists.values()), "", (block,), len(carries), count)
        self.ops.append(replace(loop, site=body[0].site, place=body[0].place, origin=body[0].origin))
        for value, found in lists.items():
            if value not in finals:
                self.ops.append(Op(Kind.PLAIN, (found,), (finals.setdefault(value, Value(value.type)),), "$0[-1]"))
        self.lists |= {value: lists[like[value]] for value in read if like.get(value) in gathered}
        self.ops += [link(value, *([finals[like[value]]] if value in like else finals.values())) for value in read]

    def _wiring(
        self, rounds: "_Rounds"
    ) -> tuple[dict[Value, tuple[Value, Value]], dict[Value, Value], dict[Value, Value]]:
        """An operand is the round's own, the same in every round, a carry, or an item of a list.

        Returns each carry's parameter and start, each item's list, and what stands for each operand in the body.
        """
        carries, items, renamed = dict[Value, tuple[Value, Value]](), dict[Value, Value](), dict[Value, Value]()
        own = {value for op in rounds.model for value in op.outputs}
        for start, before, value in zip(*map(_operands, (rounds.first, rounds.earlier, rounds.model)), strict=True):
            if value is None or value in own or value in renamed or value is before and value not in rounds.made:
                continue
            if value in rounds.like:
                start = self._linked(value.type) if start is None or start in rounds.made else start
                renamed[value] = carries.setdefault(rounds.like[value], (Value(value.type), start))[0]
            elif value in rounds.made:
                renamed[value] = self._linked(value.type, *(v for v in rounds.first[0].uses if v not in rounds.made))
            else:
                renamed[value] = Value(value.type)
                items[renamed[value]] = self._list_of(before or value, value, rounds.count)
        return carries, items, renamed

    def _linked(self, kind: Type, *sources: Value) -> Value:
        self.ops.append(link(Value(kind), *sources))
        return self.ops[-1].outputs[0]

    def _list_of(self, before: Value, value: Value, count: int) -> Value:
        """Where each round reads another value from before the loop."""
        if value in self.lists and self.lists.get(before) is self.lists[value]:
            self.read_whole.add(self.lists[value])
            return self.lists[value]
        producer = self.producers.get(value)
        if producer and producer.kind is Kind.PLAIN and before in producer.outputs and len(producer.outputs) == count:
            self.follows.setdefault(count, (count, 1))
            self.ops.append(Op(Kind.PLAIN, producer.inputs, (Value(value.type.listed(count)),), producer.text))
            return self.ops[-1].outputs[0]
        if value.input:
            return Value(value.type.listed(count), value.input)
        return self._linked(value.type.listed(count), value)

    def _indexed(self, earlier: Op, op: Op, index: Value, repeats: Repeats) -> Op:
        """With each whole number that differs from the round before as a function of the index."""
        others, count = iter(NUMBER.findall(earlier.text)), repeats.count
        number = round((repeats.pair[1] - repeats.span.start) / repeats.period)

        def progression(text: str) -> str:
            other = next(others)
            if text == other or op.blocks or not (text + other).replace("-", "").isdecimal():
                return text
            step = int(text) - int(other)
            if abs(step) > max((size for value in (*op.inputs, *op.outputs) for size in value.type.shape), default=0):
                return text  # no index, but a seed or a coefficient
            offset = int(text) - step * number
            highest = max(offset, offset + step * (count - 1))
            if fitting := [size for value in op.inputs[:1] for size in value.type.shape if size >= highest]:
                self.follows.setdefault(min(fitting), (count, abs(step)))
            multiple = f"${len(op.inputs)}" if step == 1 else f"{step} * ${len(op.inputs)}"
            return f"({multiple} + {offset})" if offset else multiple if step == 1 else f"({multiple})"

        text = NUMBER.sub(lambda found: progression(found[0]), op.text)
        blocks = (
            replace(b, ops=tuple(self._indexed(x, y, index, repeats) for x, y in zip(a.ops, b.ops, strict=True)))
            for a, b in zip(earlier.blocks, op.blocks, strict=True)
        )
        return replace(op, text=text, inputs=(*op.inputs, *[index] * (text != op.text)), blocks=tuple(blocks))

    def _joining_lists(self, op: Op) -> Op:
        """A `stack` of what the rounds made takes their lists whole. It keeps its length, which then follows theirs."""
        if not op.text.startswith(JOINS) or len({value.type for value in op.inputs}) > 1:
            return op
        parts, rest = op.text.partition("[")[2].partition("]")[::2]
        found = [self.lists[value] for value in op.inputs if value in self.lists]
        lists = [each for each in dict.fromkeys(found) if 2 * found.count(each) > each.type.lists[0]]
        others = [value for value in op.inputs if self.lists.get(value) not in lists] or op.inputs[:1]
        while lists and (spare := parts.count(",") + 1 - sum(each.type.lists[0] for each in lists)) < 0:
            lists.pop()
        if not lists:
            return op
        self.read_whole.update(lists)
        inputs, (output,) = (*lists, *itertools.islice(itertools.cycle(others), spare)), op.outputs
        shape, part = output.type.shape, op.inputs[0].type.shape
        size = next(size for size, own in itertools.zip_longest(shape, part) if size != own)
        self.follows[size] = (lists[0].type.lists[0], len(lists) * size // (parts.count(",") + 1))
        holes = ", ".join(f"{'*' * (i < len(lists))}${i}" for i in range(len(inputs)))
        listed = "$0" if len(inputs) == 1 else f"[{holes}]"
        return replace(op, inputs=inputs, text=f"{op.text.partition('[')[0]}{listed}{rest}")


def _operands(ops: Sequence[Op]) -> list[Value | None]:
    """What a round reads, slot by slot. A value that a nested block makes itself is left out."""
    found: list[Value | None] = []
    for op in ops:
        outside = set(op.uses)
        for inner in op.walk():
            read = (*inner.inputs, *(value for block in inner.blocks for value in block.results))
            found += [value if value in outside else None for value in read]
    return found
