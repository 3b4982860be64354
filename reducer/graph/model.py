"""The graph, as immutable values. Unlike a jaxpr, a block may use values from around it."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, NamedTuple

INDEX = "index"


class Kind(StrEnum):
    PLAIN = "plain"
    SINK = "sink"
    """Its input is returned from the whole computation, through whatever is around it."""
    LINK = "link"
    """What is left of a removed operation: its outputs came from its inputs, and need stand-ins."""
    LOOP = "loop"
    """In Python. It is laid out as a scan, with lists for arrays."""
    SCAN = "scan"
    WHILE = "while"
    COND = "cond"
    JIT = "jit"
    CHECKPOINT = "checkpoint"
    VMAP = "vmap"
    DERIVATIVE = "derivative"
    """Of its block's first result: `grad`, or a Jacobian."""
    JVP = "jvp"
    VJP = "vjp"
    RECURSION = "recursion"
    RECURSE = "recurse"
    SHARD_MAP = "shard_map"
    COLLECTIVE = "collective"


# What an operation's inputs, and its outputs, line up with: its block's parameters (P) or results (R).
LAYOUTS = {Kind.COND: ("", "R"), Kind.DERIVATIVE: ("P", "RP"), Kind.JVP: ("PP", "RR"), Kind.VJP: ("PR", "P")}
# The length of these is a number in Python, and no dimension.
COUNTED = (Kind.LOOP, Kind.RECURSION, Kind.COND)
# These can hand out further values, beside their results.
PASS_ON_SINKS = (Kind.LOOP, Kind.SCAN, Kind.JIT, Kind.CHECKPOINT, Kind.VMAP, Kind.DERIVATIVE)


class Type(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    """`INDEX` is a Python integer."""
    lists: tuple[int, ...] = ()
    """The lengths of the lists that it is nested in, outermost first."""

    def listed(self, length: int) -> "Type":
        return self._replace(lists=(length, *self.lists))

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype or "complex" in self.dtype


@dataclass(frozen=True)
class Input:
    constant: bool = False
    """It is closed over, where others are arguments."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """The range and structure that a synthetic array should have, or the NaN or infinity that it `holds`."""
    donated: bool = False
    sharding: str = ""


@dataclass(frozen=True, eq=False)
class Value:
    type: Type
    input: Input | None = None


@dataclass(frozen=True, eq=False)
class Op:
    kind: Kind
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...] = ()
    text: str = ""
    """Source with `$0` for the first input; of an operation with blocks, its options."""
    blocks: tuple["Block", ...] = ()
    carries: int = 0
    """How many of the first inputs and outputs go round its loop."""
    length: int = 0
    """Rounds, lanes or levels; or the branches of a switch whose one block stands for all, and takes their number."""
    in_axes: tuple[str, ...] = ()
    out_axes: tuple[str, ...] = ()
    site: int = 0
    """Equal for equal tracebacks."""
    place: int = 0
    """Equal for the same line of source, however it was reached."""
    origin: tuple[str, int] | None = None
    key: int = field(default_factory=itertools.count().__next__)
    """Stays the same through edits."""

    @functools.cached_property
    def uses(self) -> tuple[Value, ...]:
        """Its inputs, and what its blocks close over."""
        return tuple(dict.fromkeys((*self.inputs, *(value for block in self.blocks for value in block.free))))

    @functools.cached_property
    def sinks(self) -> bool:
        return self.kind is Kind.SINK or self.passes_on_sinks and any(op.sinks for op in self.blocks[0].ops)

    @property
    def passes_on_sinks(self) -> bool:
        return self.kind in PASS_ON_SINKS and (self.kind is not Kind.DERIVATIVE or self.text == "grad")

    @functools.cached_property
    def ties(self) -> tuple[list[tuple[str, int]], list[tuple[str, int]]]:
        """For each input, and each output, the parameter or result that it lines up with."""
        counts = {"P": len(self.blocks[-1].parameters), "R": len(self.blocks[-1].results)}
        ins, outs = ([(s, i) for s in sides for i in range(counts[s])] for sides in LAYOUTS.get(self.kind, ("P", "R")))
        return ins, outs

    def walk(self) -> Iterator["Op"]:
        yield self
        for block in self.blocks:
            yield from block.walk()

    def substituted(self, values: Mapping[Value, Value]) -> "Op":
        if values.keys().isdisjoint(self.uses):
            return self
        blocks = tuple(block.substituted(values) for block in self.blocks)
        return replace(self, inputs=tuple(values.get(value, value) for value in self.inputs), blocks=blocks)


@dataclass(frozen=True, eq=False)
class Block:
    parameters: tuple[Value, ...]
    ops: tuple[Op, ...]
    results: tuple[Value, ...] = ()

    @functools.cached_property
    def free(self) -> tuple[Value, ...]:
        own = {*self.parameters, *(value for op in self.ops for value in op.outputs)}
        used = (*(value for op in self.ops for value in op.uses), *self.results)
        return tuple(dict.fromkeys(value for value in used if value not in own))

    def walk(self) -> Iterator[Op]:
        for op in self.ops:
            yield from op.walk()

    def substituted(self, values: Mapping[Value, Value]) -> "Block":
        ops = tuple(op.substituted(values) for op in self.ops)
        return Block(self.parameters, ops, tuple(values.get(value, value) for value in self.results))


@dataclass(frozen=True)
class Knob:
    """The numbers that are written as expressions of it. Types keep the program's own numbers."""

    value: int
    counts: Mapping[int, str] = field(default_factory=dict)
    """Of Python's loops, lists and recursions."""
    dimensions: Mapping[int, str] = field(default_factory=dict)
    """Of arrays, and the rounds of scans."""


@dataclass(frozen=True, eq=False)
class Graph:
    functions: tuple[Block, ...]
    """One, or the two of a timed pair. They have sinks for results, and inputs for parameters."""
    settings: tuple[str, ...] = ()
    mesh: str = ""
    x64: bool = False
    calls: int = 1
    """How often it is run; with 0 it is only compiled."""
    knob: Knob | None = None
    follows: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    """Dimensions that grow with a loop: its count, and how much they grow with each round."""
    suspect: int | None = None
    """The place that a NaN was seen to come from."""
    fill: str = ""
    """What all its inputs hold, if they are not like the program's."""
    compared: bool = False
    """Its two functions should give the same results. They are not jitted, except as they say."""

    @functools.cached_property
    def ops(self) -> list[Op]:
        return [op for function in self.functions for op in function.walk()]

    @classmethod
    def from_json(cls, raw: Mapping[str, Any]) -> "Graph":
        inputs = {number: Input(**about) for number, about in raw["inputs"]}
        values = [Value(Type(tuple(shape), dtype), inputs.get(i)) for i, (shape, dtype) in enumerate(raw["types"])]

        def named(numbers: Sequence[int]) -> tuple[Value, ...]:
            return tuple(values[number] for number in numbers)

        def block(raw: Mapping[str, Any]) -> Block:
            return Block(named(raw["parameters"]), tuple(map(op, raw["ops"])), named(raw["results"]))

        def op(raw: Mapping[str, Any]) -> Op:
            fields: dict[str, Any] = {
                name: tuple(item) if isinstance(item, list) else item for name, item in raw.items()
            }
            fields |= {name: named(raw.get(name, ())) for name in ("inputs", "outputs")}
            fields |= {"kind": Kind(raw.get("kind", Kind.PLAIN)), "blocks": tuple(map(block, raw.get("blocks", ())))}
            return Op(**fields)

        functions = (Block((), (*b.ops, *map(sink, b.results))) for b in map(block, raw["functions"]))
        graph = cls(tuple(functions), tuple(raw.get("settings", ())), raw["mesh"], raw["x64"])
        return replace(graph, suspect=raw.get("suspect"), compared=raw.get("compared", False))


def link(output: Value, *sources: Value) -> Op:
    return Op(Kind.LINK, sources, (output,))


def sink(value: Value) -> Op:
    return Op(Kind.SINK, (value,))
