"""Calling `main` without the library that parses its options, once nothing is left to read from them."""

from collections.abc import Iterator

from reducer.program.edit import Edit, delete, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.syntax import Node


def bypass_launchers(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`app.run(main)`, and `main()` under a decorator that supplies its arguments, become `main(None)`."""
    for call in program.tree.find("Call"):
        if call.scope.parent or not evidence.holds_culprit(call) or call.callee.startswith("jax."):
            continue
        launched = call.positional[0] if call.callee and call.positional else call["func"]
        function = launched.variable.definition if launched.variable else None
        if not function or function.kind != "FunctionDef":
            continue
        direct = replace(call, _call_of(function))
        if call.callee:
            yield Edit.of("launcher", 0.7, direct, opens=True)
        elif function.all("decorators") and function.all("params") and not call.all("args"):
            yield Edit.of("launcher", 0.7, direct, *map(delete, function.all("decorators")), opens=True)


def _call_of(function: Node) -> str:
    return f"{function.name}({', '.join('None' for p in function.all('params') if not p.get('default'))})"
