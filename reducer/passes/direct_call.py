"""Calling a function on the way to the culprit straight from the top level, with synthetic arguments."""

from collections.abc import Iterator
from dataclasses import replace as replace_fields

from reducer.program.edit import Edit, rewrite
from reducer.program.evidence import Evidence
from reducer.program.precedence import argument
from reducer.program.program import Program
from reducer.program.scopes import fresh_name
from reducer.program.syntax import Node
from reducer.program.values import Value


def call_directly(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Where the count of calls matters, a loop makes as many, and varies the arguments that were seen to vary."""
    module = program.tree.module
    outermost = next(
        (s for s in module.all("body") if s.kind not in ("FunctionDef", "ClassDef") and evidence.holds_culprit(s)), None
    )
    if outermost is None or evidence.timed:
        return
    index = fresh_name("i", module.scope)
    for call in program.tree.find("Call"):
        function = call["func"].variable
        if not evidence.holds_culprit(call) or not function or function.scope is not module.scope or function.imported:
            continue
        if any(arg.value for arg in call.all("args")) or call.statement is outermost:
            continue
        count = evidence.times_evaluated(call["func"])
        for looped in (False, True)[evidence.repeats_matter : 1 + (count > 1)]:
            setup, arguments = "", []
            for arg in call.all("args"):
                text = _argument(arg["value"], index if looped else "", program, evidence)
                # Made in each round, a large array would cost as much as the call.
                if looped and (value := evidence.value(arg["value"])) and value.is_large:
                    name = fresh_name(f"data{arg.start}", program.tree.names)
                    setup, text = f"{setup}{name} = {text}\n", name
                arguments.append((f"{arg['keyword'].value}=" if arg.get("keyword") else "") + text)
            code = setup + f"for {index} in range({count}):\n    " * looped + f"{function.name}({', '.join(arguments)})"
            yield Edit.of("direct call", 0.5, rewrite(outermost, code))


def _argument(node: Node, index: str, program: Program, evidence: Evidence) -> str:
    values = evidence.values(node)
    if node.qualified or not values:
        return node.text
    if index and len(values) > 1 and values[0].kind == "plain":
        return index
    if index and len(evidence.signature(node)) > 1:
        return _growing(values[0], values[1], index, program.x64) or "None"
    if values[0].kind in ("function", "object") and node.variable and node.variable.scope.parent is None:
        return node.text
    # What cannot be spelled may not be needed.
    return argument(values[0].spelled(program.x64) or "None")


def _growing(first: Value, second: Value, index: str, x64: bool) -> str | None:
    """A value like these two, whose dimensions that differ grow with the index."""
    marker = 987_654_321

    def marked(one: Value, other: Value) -> Value:
        shape = tuple(n if n == m else marker for n, m in zip(one.shape, other.shape, strict=False))
        return replace_fields(one, shape=shape, parts=tuple(map(marked, one.parts, other.parts)))

    text = marked(first, second).spelled(x64, "ones")
    # JAX would compile `jnp.ones` for each shape too, and muddy the count.
    return text and text.replace(str(marker), f"{index} + 1").replace("jnp.ones", "np.ones")
