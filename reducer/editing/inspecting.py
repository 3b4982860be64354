"""The line that makes a repro print what the compiler says of its function, which then does not have to run."""

from reducer.probe.collectives import KINDS
from reducer.program.edit import Change, rewrite
from reducer.program.syntax import Node

# Of a line of HLO: the type and the kind, without the operands and source lines that follow.
PATTERNS = {kind: rf"(\S+ {kind})(?:-done)?\(" for kind in KINDS}
MODULE, WORKING_SPACE, RESULTS = "hlo", "temp_size_in_bytes", "output_size_in_bytes"
# So that the leak check knows them.
NAMES = (MODULE, WORKING_SPACE, RESULTS)


def print_memory(statement: Node, in_results: bool) -> list[Change]:
    return _printing(
        statement, f'print({{}}.memory_analysis().{RESULTS if in_results else WORKING_SPACE} // 10**6, "MB")'
    )


def print_collectives(statement: Node, kind: str) -> list[Change]:
    changes = _printing(statement, f'{MODULE} = {{}}.as_text()\nprint(re.findall(r"{PATTERNS[kind]}", {MODULE}))')
    return changes and [Change(0, 0, "import re\n"), *changes]


def _printing(statement: Node, template: str) -> list[Change]:
    """Nothing, unless all that the statement does is to compile or call a jitted function."""
    call = statement["value"] if statement.kind == "Expr" else statement
    if call.kind != "Call":
        return []
    function = call["func"]
    if function.kind == "Attribute" and function["attr"].value == "compile":
        return [rewrite(statement, template.format(call.text))]
    if _is_jitted(function):
        arguments = call.source[function.outer[1] : call.end]
        return [rewrite(statement, template.format(f"{function.text}.lower{arguments}.compile()"))]
    return []


def _is_jitted(function: Node) -> bool:
    if function.kind == "Name":
        definition = function.variable and function.variable.definition
        return bool(definition and _is_jitted(definition))
    if function.kind == "FunctionDef":
        return any(_is_jit(outermost["decorator"]) for outermost in function.all("decorators")[:1])
    return function.kind == "Call" and _is_jit(function["func"])


def _is_jit(wrapper: Node) -> bool:
    """With or without options."""
    given = [wrapper["func"], *wrapper.positional[:1]] if wrapper.kind == "Call" else [wrapper]
    return any(part.qualified == "jax.jit" for part in given)
