"""Shorter or plainer ways to say the same in JAX."""

from collections.abc import Iterator

from reducer.program.edit import Change, Edit, delete, replace
from reducer.program.evidence import Evidence
from reducer.program.flow import callers_of
from reducer.program.precedence import atom
from reducer.program.program import Program
from reducer.program.syntax import Node

METHODS = ("sum", "mean", "max", "min", "prod", "reshape", "transpose", "cumsum", "argmax", "ravel", "clip")
OPERATORS = {"dot": "@", "matmul": "@", "add": "+", "multiply": "*", "subtract": "-", "maximum": "+", "minimum": "+"}
PLAINER = {
    "jax.value_and_grad": "jax.grad",
    "jax.jacfwd": "jax.grad",
    "jax.jacrev": "jax.grad",
    "jax.lax.conv_general_dilated": "jax.lax.conv",
}
MAKERS = ("ones", "zeros", "arange", "full", "linspace", "eye")
UNARY_FUNCTIONS = ("jnp.sin", "jnp.cos", "jnp.tanh")


def plain_jit(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Replace a library's `jit` by JAX's, with the arguments that were not arrays made static."""
    for node in program.tree.expressions:
        if not node.qualified.endswith("jit") or node.qualified.startswith("jax."):
            continue
        if node.parent.kind != "Decorator":
            yield Edit.of("jit", 0.5, replace(node, "jax.jit"))
            continue
        static = {
            position - shift
            for call, shift in callers_of(node.statement, program.tree).sites
            for position, arg in enumerate(call.positional)
            if not any(value.homes or value.kind == "object" for value in evidence.values(arg))
        }
        options = str(min(static)) if len(static) == 1 else str(tuple(sorted(static)))
        yield Edit.of("jit", 0.6, replace(node, f"partial(jax.jit, static_argnums={options})" if static else "jax.jit"))


def stop_after_tracing(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """If only tracing is slow, nothing needs to be compiled. It is still lowered, which is where it is studied."""
    for call in program.tree.find("Call") if evidence.focus == "trace_time" else ():
        if (call.start, call.end) in evidence.anchors[-1:] and not call["func"].text.endswith(".lower"):
            yield Edit.of("trace only", 0.8, replace(call["func"], f"{atom(call['func'].text)}.lower"))


def simpler_calls(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for call in program.tree.find("Call"):
        args, name = call.positional, call.callee.removeprefix("jax.numpy.")
        if name in METHODS and args and call.callee != name:
            rest = ", ".join(arg.text for arg in call.all("args")[1:])
            yield Edit.of("method call", 0.8, replace(call, f"{atom(args[0].text)}.{name}({rest})"))
        if name in OPERATORS and len(args) == 2:
            yield Edit.of(
                "operator", 0.7, replace(call, f"{atom(args[0].text)} {OPERATORS[name]} {atom(args[1].text)}")
            )
        if call.callee in PLAINER:
            label = call["func"].get("attr")
            plainer = PLAINER[call.callee]
            yield Edit.of(
                "plainer", 0.5, replace(label, plainer.rpartition(".")[2]) if label else replace(call["func"], plainer)
            )
        named = [arg for arg in call.all("args") if arg.get("keyword")]
        if call.callee.startswith("jax.lax.conv") and named:
            yield Edit.of("positional", 0.7, Change(named[0].start, named[0]["value"].outer[0], ""))
    for position, function in enumerate(_unary_functions(program)):
        yield Edit.of("builtin function", 0.35, replace(function, UNARY_FUNCTIONS[position % len(UNARY_FUNCTIONS)]))


def _unary_functions(program: Program) -> Iterator[Node]:
    """Functions of one parameter that are passed to something."""
    for node in program.tree.expressions:
        definition = node.variable.definition if node.variable else node
        passed = node.parent.kind in ("Arg", "Tuple", "List", "Assign")
        if (
            passed
            and definition
            and definition.kind in ("Lambda", "FunctionDef")
            and len(definition.all("params")) == 1
        ):
            yield node


def one_array_library(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`jnp.ones` beside `np.zeros` needs an import more than either alone."""
    for old, new in (("jax.numpy", "np"), ("numpy", "jnp")):
        uses = [name for name in program.tree.find("Name") if name.qualified == old]
        if (
            uses
            and new in program.tree.names
            # jax would compile for each new shape.
            and (new == "np" or all(len(evidence.signature(use.parent.parent)) < 2 for use in uses))
            and all(use.parent.get("attr") and use.parent["attr"].value in MAKERS for use in uses)
        ):
            yield Edit.of("array library", 0.7, *(replace(use, new) for use in uses))


def plain_call(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`f(x)` for `f.lower(x).compile()`. It is shorter, and has a result that a way out can be compared with."""
    for call in program.tree.find("Call"):
        lowered = call["func"].get("value") if call["func"].text.endswith(".compile") and not call.all("args") else None
        if (
            lowered
            and lowered.kind == "Call"
            and lowered["func"].text.endswith(".lower")
            and call.parent.kind == "Expr"
        ):
            function = lowered["func"].text
            yield Edit.of(
                "plainer", 0.9, replace(call, function.removesuffix(".lower") + lowered.text[len(function) :])
            )


def shorter_imports(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`jax.lax.scan` once is shorter than `from jax import lax`."""
    for statement in program.tree.find("ImportFrom"):
        variable = statement.variable
        if (
            variable
            and variable.imported.count(".") == 1
            and variable.imported.startswith("jax.")
            and len(variable.bindings) == 1
        ):
            yield Edit.of(
                "import", 0.97, delete(statement), *(replace(use, variable.imported) for use in variable.uses)
            )
