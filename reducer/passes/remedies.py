"""Edits that are meant to make a repro fast. An edit's kind is the advice that the report gives."""

import math
from collections.abc import Iterator

from reducer.passes.flow import callers_of, functions_in, is_transformation
from reducer.program.edit import Change, Edit, delete, drop, insert_before, replace
from reducer.program.evidence import Evidence
from reducer.program.precedence import atom
from reducer.program.program import Program
from reducer.program.scopes import fresh_name
from reducer.program.syntax import FUNCTIONS, LOOPS, Node

LARGE_ARRAY = 1000


def pass_constants_as_arguments(program: Program, evidence: Evidence) -> Iterator[Edit]:
    name = fresh_name("table", program.tree.names)
    for function in program.tree.find(*FUNCTIONS):
        callers = callers_of(function, program.tree)
        if not callers.complete or not (callers.wrappers or function.all("decorators")):
            continue
        for node in (node for statement in function.all("body") for node in statement.walk() if node.is_expression):
            value = evidence.value(node)
            outside = all(not n.variable or n.variable.scope.parent is None for n in node.find("Name"))
            if value and value.home in ("jax", "numpy") and math.prod(value.shape) >= LARGE_ARRAY and outside:
                if function.all("params"):
                    parameter = Change(function.all("params")[-1].end, function.all("params")[-1].end, f", {name}")
                else:
                    at = function.start + len("lambda") if function.kind == "Lambda" else function["name"].end + 1
                    parameter = Change(at, at, " " * (function.kind == "Lambda") + name)
                given = [
                    Change(call.end - 1, call.end - 1, ", " * bool(call.all("args")) + node.text)
                    for call, _ in callers.sites
                ]
                yield Edit.of("pass the closed-over array as an argument", 1.0, parameter, replace(node, name), *given)
                break


def unroll_loops(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for call in program.tree.find("Call"):
        if call.callee in ("jax.lax.scan", "jax.lax.fori_loop") and "unroll" not in call.keywords:
            for amount in ("16", "True") if evidence.focus != "run_time" else ("16",):
                yield Edit.of(
                    f"give the loop `unroll={amount}`", 1.0, Change(call.end - 1, call.end - 1, f", unroll={amount}")
                )


def select_instead_of_branching(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for call in program.tree.find("Call"):
        if call.callee == "jax.lax.cond" and len(call.positional) >= 3:
            test, *branches = call.positional[:3]
            operands = ", ".join(arg.text for arg in call.positional[3:])
            results = [
                b["body"].text if b.kind == "Lambda" and not operands else f"{atom(b.text)}({operands})"
                for b in branches
            ]
            yield Edit.of(
                "use `jnp.where` in place of `cond`",
                1.0,
                replace(call, f"jnp.where({test.text}, {', '.join(results)})"),
            )


def jit_once(program: Program, evidence: Evidence) -> Iterator[Edit]:
    name = fresh_name("jitted", program.tree.names)
    for call in program.tree.find("Call"):
        around = [node for node in call.ancestors() if node.kind in (*LOOPS, *FUNCTIONS)]
        if call.callee == "jax.jit" and around and call.parent.kind != "Decorator":
            yield Edit.of(
                "call `jax.jit` once, outside the loop",
                1.0,
                insert_before(around[-1].statement, f"{name} = {call.text}"),
                replace(call, name),
            )


def trace_static_arguments(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for call in program.tree.find("Call"):
        static = [value.parent for option, value in call.keywords.items() if option.startswith("static_arg")]
        if static:
            yield Edit.of("let the changing argument be traced, not static", 1.0, *map(drop, static))


def loop_in_jax(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for loop in program.tree.find("For"):
        body = loop.all("body")
        if (
            loop["iter"].callee == "range"
            and len(loop["iter"].positional) == 1 == len(body)
            and body[0].kind == "Assign"
        ):
            carry, count = body[0]["targets"].text, loop["iter"].positional[0].text
            code = (
                f"{carry} = jax.lax.fori_loop(0, {count}, lambda {loop['target'].text}, {carry}: "
                f"{body[0]['value'].text}, {carry})"
            )
            yield Edit.of("use `lax.fori_loop` in place of the Python loop", 1.0, Change(loop.start, loop.end, code))


REMEDIES = (
    pass_constants_as_arguments,
    select_instead_of_branching,
    jit_once,
    trace_static_arguments,
    unroll_loops,
    loop_in_jax,
)


def leave_out(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Takes out transformations, also those that hold the culprit, which the search would never offer to."""
    for node in program.tree.expressions:
        if node.kind == "Call" and node.positional and is_transformation(node["func"]):
            yield Edit.of("transformation", 1.0, replace(node, node.positional[0].text))
        elif node.parent.kind == "Decorator":
            yield Edit.of("transformation", 1.0, delete(node.parent))


def parameter_names(function: Node) -> list[str]:
    """Of the definition behind a callable, through any transformations."""
    while True:
        if definitions := functions_in(function):
            return [parameter.name for parameter in definitions[0].all("params")]
        inner = function.variable.definition if function.variable else next(iter(function.positional), None)
        if inner is None or inner is function:
            return []
        function = inner
