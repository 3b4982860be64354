"""Taking JAX's loops and branches apart."""

from collections.abc import Iterator

from reducer.program.edit import Change, Edit, replace
from reducer.program.evidence import Evidence
from reducer.program.flow import functions_in
from reducer.program.precedence import argument, atom
from reducer.program.program import Program
from reducer.program.syntax import Node
from reducer.program.values import Value


def unwrap_control_flow(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Call one branch, or the body of a loop once."""
    for call in program.tree.find("Call"):
        for function, arguments in _single_calls(call, evidence):
            text = f"{atom(function.text)}({', '.join(map(argument, arguments))})"
            yield Edit.of("control flow", 0.1 if evidence.holds_culprit(call) else 0.6, replace(call, text), opens=True)


def _single_calls(call: Node, evidence: Evidence) -> list[tuple[Node, list[str]]]:
    args = call.positional
    texts = [arg.text for arg in args]
    match call.callee.removeprefix("jax.lax."), len(args):
        case "cond", n if n >= 3:
            return [(branch, texts[3:]) for branch in args[1:3]]
        case "switch", n if n >= 2 and args[1].kind in ("Tuple", "List"):
            return [(branch, texts[2:]) for branch in args[1].children[:1]]
        case "while_loop", 3:
            return [(args[1], texts[2:])]
        case "fori_loop", 4:
            return [(args[2], [texts[0], texts[3]])]
        case "scan", n if n >= 2:
            scanned = evidence.value(args[2]) if n > 2 else None
            return [(args[0], [texts[1], f"{atom(texts[2])}[0]" if scanned and scanned.kind == "array" else "None"])]
    return []


def drop_scanned_inputs(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A `scan` whose body ignores its second parameter needs only a length."""
    for call in program.tree.find("Call"):
        if call.callee != "jax.lax.scan" or len(call.positional) != 3 or "length" in call.keywords:
            continue
        body, scanned = functions_in(call.positional[0]), evidence.value(call.positional[2])
        parameters = body[0].all("params") if body else []
        variable = parameters[1]["name"].variable if len(parameters) == 2 else None
        if variable and not variable.uses and scanned and (length := _leading_length(scanned)):
            yield Edit.of("length", 0.85, Change(*call.positional[2].outer, f"length={length}"))


def _leading_length(value: Value) -> int | None:
    return value.shape[0] if value.shape else next(filter(None, map(_leading_length, value.parts)), None)
