"""Writes a graph out as a whole program in canonical form, one operation to a line."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from reducer.graph.knobs import NAME, WHOLE_NUMBER
from reducer.graph.model import COUNTED, INDEX, Block, Graph, Input, Kind, Knob, Op, Value
from reducer.graph.wrappers import call_of, tupled
from reducer.program import values
from reducer.program.program import Program

HOLE = re.compile(r"\$(\d+)")
# A number up to this, in an operation's text, is more likely an axis than a dimension.
HIGHEST_AXIS = 5
IMPORTS = {
    "partial(": "from functools import partial",
    "jax.": "import jax",
    "jax.ad_checkpoint.": "import jax.ad_checkpoint",
    "jax.experimental.shard_map.": "import jax.experimental.shard_map",
    "jax.extend.": "import jax.extend",
    "jnp.": "import jax.numpy as jnp",
    "np.": "import numpy as np",
    "lax.": "from jax import lax",
}


def written(graph: Graph) -> tuple[Program, dict[str, tuple[str, int]]]:
    """With the user's line that each of its lines came from."""
    writer = _Writer(graph)
    lines = writer.program()
    text = "\n".join(lines)
    variables, options = ([line for line in graph.settings if line.startswith(start)] for start in ("os.", "jax."))
    imports = [line for sign, line in IMPORTS.items() if re.search(rf"\b{re.escape(sign)}", text)]
    mesh = [f"mesh = {graph.mesh}"] * ("mesh" in text)
    imports += ["import numpy as np"] * any("np." in line for line in mesh)
    head = [f"{NAME} = {graph.knob.value}"] if graph.knob else []
    head += ["import os", *variables] * bool(variables) + [*dict.fromkeys(imports), *options, *mesh]
    timed = writer.names[:2] if len(graph.functions) > 1 else ()
    program = Program("".join(f"{line}\n" for line in (*head, *lines)), timed=timed, knob=NAME * bool(graph.knob))
    return program, writer.origins


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines or ["pass"]]


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.knob = graph, graph.knob or Knob(0)
        self.names = tuple(f"f{i}" for i in range(len(graph.functions)))
        self.origins: dict[str, tuple[str, int]] = {}
        self._bound: dict[Value, str] = {}
        self._serials: dict[str, itertools.count[int]] = defaultdict(itertools.count)
        self._uses = Counter(value for op in graph.ops for b in op.blocks for value in b.results)
        self._uses.update(value for op in graph.ops for value in op.inputs)
        self._definitions: list[str] = []
        """Of the functions that close over nothing but constants."""
        self._recursions: list[str] = []

    def program(self) -> list[str]:
        graph = self.graph
        inputs = list(dict.fromkeys(value for function in graph.functions for value in function.free))
        constants = [value for value in inputs if value.input and value.input.constant]
        arguments = [value for value in inputs if value not in constants]
        made = [f"{self._bind(value, 'c')} = {self._synthetic(value)}" for value in constants]
        # Two functions whose results are compared must be seen to get the same arguments.
        calls = [
            self._top_level(name, function, [v for v in arguments if graph.compared or v in function.free])
            for name, function in zip(self.names, graph.functions, strict=True)
        ]
        given = [f"{self._bound[value]} = {self._synthetic(value)}" for value in arguments]
        if graph.calls > 1:
            calls = [f"for _ in range({self._count(graph.calls)}):", *_indented(calls)]
        return [*made, *self._definitions, *given, *calls]

    def _top_level(self, name: str, function: Block, arguments: list[Value]) -> str:
        """Defines it, and returns its call."""
        names = [self._bound.get(value) or self._bind(value, "a") for value in arguments]
        work, *rest = function.ops or [Op(Kind.SINK, ())]
        returned = [op.inputs[0] if op.kind is Kind.SINK else None for op in function.ops if op.sinks]
        donated = self._donated(arguments, returned)
        donating = f", donate_argnums={tupled([str(i) for i in donated])}" if donated else ""
        if _is_bare_derivative(work, rest) and not donated and len(self.names) == 1:
            others = [self._bound[value] for value in arguments if value not in work.inputs]
            names, inner = [*map(self._bound.__getitem__, work.inputs), *others], self._fresh("g")
            self._definitions += self._function(inner, work, work.blocks[0], others)[0]
            self._definitions.append(f"{name} = jax.jit({call_of(work, [inner], [], False, '', set())[1]})")
        else:
            body, sunk = self._body(function, arguments)
            self._definitions += [f"@partial(jax.jit{donating})" if donated else "@jax.jit"] * (not self.graph.compared)
            self._definitions += [f"def {name}({', '.join(names)}):", *_indented([*body, f"return {tupled(sunk)}"])]
        if not self.graph.calls:
            return f"{name}.lower({', '.join(names)}).compile()"
        fed_back = {result: names[argument] for argument, result in donated.items() if result is not None}
        targets = f"{tupled([fed_back.get(i, '_') for i in range(len(returned))])} = " * bool(fed_back)
        return f"{targets}{name}({', '.join(names)})"

    def _donated(self, arguments: list[Value], returned: list[Value | None]) -> dict[int, int | None]:
        """By position, with that of the result which takes its place in the next call."""
        donated: dict[int, int | None] = {}
        for i, argument in enumerate(arguments):
            if argument.input and argument.input.donated and self.graph.calls and len(self.names) == 1:
                alike = [
                    j for j, v in enumerate(returned) if v and v.type == argument.type and j not in donated.values()
                ]
                donated |= {i: alike[0] if self.graph.calls > 1 else None} if alike else {}
        return donated

    def _synthetic(self, value: Value) -> str:
        (shape, dtype, lists), about = value.type, value.input
        assert about is not None
        if dtype == INDEX:
            return f"range({self._count(lists[0])})" if lists else "1"
        hints = {name: about.data[name] for name in ("low", "high", "structure") if name in about.data}
        array = values.Value("array", shape=shape, dtype=dtype, home="jax", **hints)
        # Values matter to what is run, and XLA looks at those of constants.
        is_drawn = about.constant or self.graph.calls and (hints or len(self.names) > 1)
        is_drawn = is_drawn or self.graph.suspect is not None
        fill = self.graph.fill or ("random" if is_drawn else "ones")
        text = array.spelled(self.graph.x64, fill) or f"jnp.ones({shape}, jnp.{dtype})"
        if odd := about.data.get("holds"):
            typed = "" if dtype == ("float64" if self.graph.x64 else "float32") else f", jnp.{dtype}"
            text = f"jnp.full({array.shape_source}, {odd}{typed})"
        text = self._sized(f"jax.device_put({text}, {about.sharding})" if about.sharding else text, 1)
        distinct = about.constant or about.donated and self.graph.calls
        for count in map(self._count, reversed(lists)):
            text = f"[{text} for _ in range({count})]" if distinct else f"[{text}] * {_factor(count)}"
        return text

    def _count(self, count: int) -> str:
        return self.knob.counts.get(count, str(count))

    def _sized(self, text: str, above: int = HIGHEST_AXIS) -> str:
        sizes = {str(size): _factor(spelled) for size, spelled in self.knob.dimensions.items() if size > above}
        return WHOLE_NUMBER.sub(lambda found: sizes.get(found[0], found[0]), text) if sizes else text

    def _fresh(self, stem: str) -> str:
        return f"{stem}{next(self._serials[stem])}"

    def _bind(self, value: Value, stem: str = "v") -> str:
        self._bound[value] = self._fresh(stem)
        return self._bound[value]

    def _targets(self, outputs: Sequence[Value]) -> list[str]:
        return [self._bind(value) if self._uses[value] else "_" for value in outputs]

    def _body(self, block: Block, given: Sequence[Value] = ()) -> tuple[list[str], list[str]]:
        """Its lines, and the names of what it sinks. `given` are further parameters."""
        own = {*given, *block.parameters, *(value for op in block.ops for value in op.outputs)}
        reads = Counter([*block.results, *(value for op in block.ops for value in op.uses)])
        lines, sunk = list[str](), list[str]()
        for op in block.ops:
            operands = [self._bound[value] for value in op.inputs]
            if op.kind is Kind.SINK:
                sunk += operands
                continue
            handed_out = self._fresh("v") if op.sinks else ""
            sunk += [handed_out] * op.sinks
            if op.kind is Kind.LOOP:
                # A variable that nothing else reads may itself go round the loop.
                spent = {v for v in op.inputs if v in own and reads[v] == op.inputs.count(v) == 1}
                lines += self._loop(op, operands, handed_out, spent - set(op.blocks[0].free))
                continue
            lines += self._wrapper(op, operands, handed_out) if op.blocks else [self._plain(op, operands)]
            if op.origin:
                self.origins[lines[-1]] = op.origin
        return lines, sunk

    def _plain(self, op: Op, operands: list[str]) -> str:
        if op.kind is Kind.RECURSE:
            text = f"{self._recursions[-1]}({', '.join(['depth - 1', *operands])})"
        else:
            text = HOLE.sub(lambda found: operands[int(found[1])], self._sized(op.text))
        return f"{tupled(self._targets(op.outputs))} = {text}"

    def _loop(self, op: Op, operands: list[str], handed_out: str, spent: set[Value]) -> list[str]:
        (block,), carries = op.blocks, op.carries
        reused = {
            p: self._bound[start]
            for p, start in zip(block.parameters, op.inputs[:carries], strict=False)
            if start in spent
        }
        self._bound |= reused
        names = [reused.get(parameter) or self._bind(parameter) for parameter in block.parameters]
        body, sunk = self._body(block)
        self._bound.update(zip(op.outputs[:carries], names, strict=False))
        results = [self._bound[value] for value in block.results]
        gathered = dict(zip(map(self._bind, op.outputs[carries:]), results[carries:], strict=True))
        gathered |= {handed_out: tupled(sunk)} if sunk else {}
        body += [f"{name}.append({item})" for name, item in gathered.items()]
        body += [f"{tupled(names[:carries])} = {tupled(results[:carries])}"] * bool(carries)
        lists = operands[carries:] or [f"range({self._count(op.length)})"]
        source = lists[0] if len(lists) == 1 else f"zip({', '.join(lists)})"
        return [
            *(f"{name} = {start}" for name, start in zip(names[:carries], operands, strict=False) if name != start),
            *(f"{name} = []" for name in gathered),
            f"for {tupled(names[carries:], '_')} in {source}:",
            *_indented(body),
        ]

    def _wrapper(self, op: Op, operands: list[str], handed_out: str) -> list[str]:
        lines, functions = list[str](), [self._fresh("g") for _ in op.blocks]
        for name, block in zip(functions, op.blocks, strict=True):
            definition, is_closed = self._function(name, op, block)
            (self._definitions if is_closed else lines).extend(definition)
        length = self._count(op.length) if op.kind in COUNTED else self._sized(str(op.length), 1)
        live = {position for position, value in enumerate(op.outputs) if self._uses[value]}
        pattern, callee, arguments = call_of(op, functions, operands, bool(handed_out), length, live)
        return [*lines, f"{pattern.format(*self._targets(op.outputs), sunk=handed_out)} = {callee}({arguments})"]

    def _function(self, name: str, op: Op, block: Block, further: Sequence[str] = ()) -> tuple[list[str], bool]:
        """Its definition, and whether that may stand at the top level."""
        names, head, start = list(map(self._bind, block.parameters)), list[str](), list[str]()
        self._recursions += [name] * (op.kind is Kind.RECURSION)
        body, sunk = self._body(block)
        results = [self._bound[value] for value in block.results]
        extra = [tupled(sunk)] * bool(sunk)
        returned = tupled([*results, *extra])
        if op.kind in (Kind.SCAN, Kind.WHILE):
            groups = [names[: op.carries], names[op.carries :]][: 1 + (op.kind is Kind.SCAN)]
            names = [group[0] if len(group) == 1 else self._fresh("t") for group in groups]
            if groups[0] and not groups[-1]:
                names[-1] = "_"
            start = [f"{tupled(group)} = {whole}" for group, whole in zip(groups, names, strict=True) if len(group) > 1]
        if op.kind is Kind.SCAN:
            returned = f"({tupled(results[: op.carries])}, {tupled([*results[op.carries :], *extra])})"
        elif op.kind is Kind.DERIVATIVE and results[1:] + extra:
            returned = f"({results[0]}, {tupled([*results[1:], *extra])})"
        elif op.kind is Kind.JIT:
            head = ["@jax.jit"]
        elif op.kind is Kind.RECURSION:
            self._recursions.pop()
            head, names = ["@partial(jax.jit, static_argnums=0)"], ["depth", *names]
            start = ["if depth == 0:", f"    return {tupled([self._base_case(r, block) for r in block.results])}"]
        is_closed = all(value.input and value.input.constant for value in block.free) and not self._recursions
        definition = f"def {name}({', '.join([*names, *further])}):"
        return [*head, definition, *_indented([*start, *body, f"return {returned}"])], is_closed

    def _base_case(self, result: Value, block: Block) -> str:
        alike = (self._bound[value] for value in block.parameters if value.type == result.type)
        return next(alike, self._synthetic(Value(result.type, Input())))


def _is_bare_derivative(op: Op, rest: Sequence[Op]) -> bool:
    """The function returns one derivative of its own arguments, and so can be `jax.jit(jax.grad(g))`."""
    if op.kind is not Kind.DERIVATIVE or op.sinks or len(op.blocks[0].results) > 1:
        return False
    takes_arguments = all(value.input and not value.input.constant for value in op.inputs)
    returns_all = all(other.kind is Kind.SINK for other in rest) and {o.inputs[0] for o in rest} == set(op.outputs[1:])
    return takes_arguments and returns_all and len(set(op.inputs)) == len(op.inputs)


def _factor(text: str) -> str:
    return text if text.isalnum() else f"({text})"
