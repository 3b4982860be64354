"""Writes a comprehension as `vmap` or `lax.map`."""

import ast
from collections.abc import Iterator

from reducer.remedies.file import File
from reducer.remedies.rolling.draft import Draft
from reducer.remedies.rolling.hazards import counter_overflow, new_module
from reducer.remedies.rolling.results import NOTHING_TO_STACK, fails_if_empty, give_array, takes_an_array
from reducer.remedies.rolling.rounds import GUESSES, Guess, Rounds
from reducer.remedies.soundness.code import Code

Comprehension = ast.ListComp | ast.GeneratorExp


def variants(file: File, code: Code, node: Comprehension) -> Iterator[Draft]:
    header, *inner = node.generators
    assigns = any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
    is_nested = any(isinstance(each, ast.Tuple) and each is not header.target for each in ast.walk(header.target))
    if inner or header.ifs or assigns or is_nested or isinstance(node.elt, ast.Dict | ast.List):
        return
    # `vmap` runs all rounds at once, which takes more memory, and both branches of a `cond`.
    for guess, mapper in [*((guess, "vmap") for guess in GUESSES), (Guess(), "lax.map")]:
        draft = Draft(file, code)
        _write(draft, node, Rounds(draft, header, [node.elt], guess), mapper)
        yield draft


def _write(draft: Draft, node: Comprehension, rounds: Rounds, mapper: str) -> None:
    code, array = draft.code, _mapped(draft, node, rounds, mapper)
    draft.advice = f"use `{mapper}` in place of the comprehension"
    uses = _reads_of_its_variable(code, node)
    if isinstance(node.elt, ast.Tuple):
        _replace(draft, node, f"list(zip(*{array}))")
    elif takes_an_array(code, node):
        uses = [node]
        give_array(draft, node, array)
    elif uses and all(takes_an_array(code, use) for use in uses):
        _replace(draft, node, array)
        for use in uses:
            give_array(draft, use, ast.unparse(use))
    else:
        _replace(draft, node, f"list({array})")
    if rounds.may_stack_nothing and not any(fails_if_empty(code, use) for use in uses):
        draft.objection = NOTHING_TO_STACK
    draft.objection = (
        new_module(code, node) or counter_overflow(code, node.generators[0], [node.elt]) or draft.objection
    )


def _mapped(draft: Draft, node: Comprehension, rounds: Rounds, mapper: str) -> str:
    value, targets = draft.source(node.elt), [column.target for column in rounds.columns]
    rows = [column.rows for column in rounds.columns] or [f"{draft.jax('numpy.arange')}({rounds.count})"]
    names = ", ".join(name.strip("()") for name in rounds.names) or draft.unused
    draft.function = function = f"lambda {names}: {value}"
    is_unpacked = any(isinstance(target, ast.Tuple) for target in targets)
    if is_unpacked and mapper == "vmap" and rounds.is_stacked:
        rows = [f"*{rows[0]}"]
    elif is_unpacked or mapper == "lax.map" and len(rows) > 1:
        item = draft.new_name("item")
        function, rows = f"lambda {item}: ({function})(*{item})", [rounds.rows]
    if mapper == "vmap":
        return f"{draft.jax(mapper)}({function})({', '.join(rows)})"
    return f"{draft.jax(mapper)}({function}, {rows[0]})"


def _replace(draft: Draft, node: Comprehension, text: str) -> None:
    call = draft.code.parent(node)
    shares_parentheses = isinstance(call, ast.Call) and draft.file.end(call) == draft.file.end(node)
    draft.changes.append(draft.file.replace(node, f"({text})" if shares_parentheses else text))


def _reads_of_its_variable(code: Code, node: Comprehension) -> list[ast.expr]:
    """If it is the only value of one."""
    match code.parent(node):
        case ast.Assign([ast.Name() as name]) if len(code.bindings[code.variable(name)]) == 1:
            return code.reads[code.variable(name)]
    return []
