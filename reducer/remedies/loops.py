"""A compiled loop pays for each round when it runs, and a Python loop when it is compiled."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch

UNROLL = 16


def unroll(case: Case) -> Iterator[Patch]:
    if "while" not in case.culprit.inlined:
        return
    # Many short loops cost XLA more than their rounds written out.
    amounts = (UNROLL,) if case.focus == "run_time" else (UNROLL, True)
    for file, loop, shared in case.calls_inside("jax.lax.scan", "jax.lax.fori_loop"):
        for amount in amounts if all(keyword.arg != "unroll" for keyword in loop.keywords) else ():
            yield Patch(f"give the loop `unroll={amount}`", file, [file.with_option(loop, f"unroll={amount}")], shared)


def loop_in_jax(case: Case) -> Iterator[Patch]:
    """For a loop of one assignment: over a range, or over lists of like arrays, such as the weights of layers."""
    for file in case.files.values():
        for loop in (node for node in file.nodes if isinstance(node, ast.For) and len(node.body) == 1):
            if not (isinstance(step := loop.body[0], ast.Assign) and isinstance(step.targets[0], ast.Name)):
                continue
            carry, item, value = map(ast.unparse, (step.targets[0], loop.target, step.value))
            called, lists = (
                (ast.unparse(loop.iter.func), loop.iter.args) if isinstance(loop.iter, ast.Call) else ("", [])
            )
            (lax, changes), (stack, more) = file.name_for("jax.lax"), file.name_for("jax.numpy.stack")
            if called == "range" and len(lists) == 1:
                advice = "use `lax.fori_loop` in place of the Python loop"
                code = f"{lax}.fori_loop(0, {file.text_of(lists[0])}, lambda {item}, {carry}: {value}, {carry})"
            elif called == "zip" or isinstance(loop.iter, ast.Name):
                advice, changes = "stack the layers and `lax.scan` over them", changes + more
                stacked = ", ".join(f"{stack}({file.text_of(each)})" for each in lists or [loop.iter])
                step_of = f"lambda {carry}, layer: ((lambda {item.strip('()')}: {value})(*layer), None)"
                code = f"{lax}.scan({step_of}, {carry}, ({stacked},))[0]"
            else:
                continue
            yield Patch(advice, file, [*changes, file.replace(loop, f"{carry} = {code}")])
