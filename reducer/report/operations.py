"""What a repro's text says about its work, for a title: its operations, their rank and its Python loops."""

import bisect
import sys
from collections.abc import Iterable

from reducer.editing.presenting import WARM_UP
from reducer.program.canonical import canonicalize
from reducer.program.flow import is_transformation
from reducer.program.program import Program, Tree
from reducer.program.syntax import FUNCTIONS, LOOPS, Node

OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide", "@": "matmul", "**": "power"}
INPUTS = ("ones", "zeros", "full", "empty", "arange", "linspace", "eye", "array", "asarray", "key", "PRNGKey")
# They compile, wait or set up, and compute nothing.
AROUND_THE_WORK = (
    *("jit", "lower", "compile", "block_until_ready", "update", "append", "devices"),
    *("memory_stats", "memory_analysis", "as_text"),
)
# Any array has so many axes, so only more are worth a word.
USUAL_RANK = 2


def operations(source: str) -> list[str]:
    """Each once, the innermost first."""
    return _names(_tree(source).find("Call", "BinaryOperation"))


def calls_in_python_loops(source: str, lines: list[int]) -> list[str]:
    """Of the loops around these lines."""
    tree, loops = _tree(source), python_loops_around(source, lines)
    return _names(call for call in tree.find("Call") if any(loop.start <= call.start < loop.end for loop in loops))


def _names(nodes: Iterable[Node]) -> list[str]:
    names: list[str] = []
    for node in sorted(nodes, key=lambda node: node.end):
        names += [_operator(node)] if node.kind == "BinaryOperation" else map(_name, _functions(node))
    return list(dict.fromkeys(filter(None, names)))


def named_calls(source: str) -> list[str]:
    """The operations but for arithmetic, which nearly every repro has."""
    return [name for name in operations(source) if name not in OPERATORS.values()]


def high_rank(source: str) -> int:
    """Of the inputs that it makes; 0 if none has an unusual one."""
    makers = [call for call in _tree(source).find("Call") if call.callee.rpartition(".")[2] in INPUTS]
    shapes = [shape for call in makers for shape in call.positional[:1] if shape.kind == "Tuple"]
    return max((rank for shape in shapes if (rank := len(shape.all("elements"))) > USUAL_RANK), default=0)


def python_loops_around(source: str, lines: list[int]) -> list[Node]:
    """The loop over a warm-up and a timed call is not the repro's own."""
    tree, origins = _tree(source), canonicalize(source)[1]
    lines = [bisect.bisect_right(origins, line) for line in lines]  # a statement that was wrapped is one line here
    loops = [loop for loop in tree.find(*LOOPS, "ListComp", "GeneratorExp") if WARM_UP not in loop.text]
    return [loop for loop in loops if any(tree.line_of(loop.start) <= n <= tree.line_of(loop.end - 1) for n in lines)]


def _tree(source: str) -> Tree:
    return Program(canonicalize(source)[0]).tree


def _operator(node: Node) -> str:
    """Outside functions, and in the arguments that make inputs, arithmetic is on sizes and clocks."""
    in_an_input = any(outer.callee.rpartition(".")[2] in (*INPUTS, "range") for outer in node.ancestors())
    if in_an_input or not node.enclosing(*FUNCTIONS, "Lambda"):
        return ""
    return OPERATORS.get(node.source[node["left"].outer[1] : node["right"].outer[0]].strip(), "")


def _functions(call: Node) -> list[Node]:
    """The one that is called, after the one that it transforms, as in `jax.grad(jnp.linalg.norm)`."""
    return [*call.positional[:1], call["func"]] if is_transformation(call["func"]) else [call["func"]]


def _name(function: Node) -> str:
    """Of a function of jax or a library, or of a method."""
    package, _, rest = function.qualified.partition(".")
    if package in ("numpy", *sys.stdlib_module_names) or not rest and function.kind != "Attribute":
        return ""
    name = rest.rpartition(".")[2] or function["attr"].value
    if name in (*INPUTS, *AROUND_THE_WORK):
        return ""
    return f".at[].{name}" if _is_an_indexed_update(function) else name


def _is_an_indexed_update(function: Node) -> bool:
    indexed = function.get("value")
    return indexed is not None and indexed.kind == "Subscript" and indexed["value"].text.endswith(".at")
