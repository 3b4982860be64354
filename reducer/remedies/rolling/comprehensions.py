"""Writes a comprehension as `vmap` or `lax.map`."""

import ast
from collections.abc import Iterator

from reducer.remedies.file import File
from reducer.remedies.rolling.draft import Draft
from reducer.remedies.rolling.hazards import counter_overflow
from reducer.remedies.rolling.modules import hidden_state
from reducer.remedies.rolling.results import fails_if_empty, give_array, give_array_or_list, takes_an_array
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
        if not (rounds := Rounds(draft, header, [node.elt], guess)).is_sure_to_fail:
            _write(draft, node, rounds, mapper)
            yield draft


def _write(draft: Draft, node: Comprehension, rounds: Rounds, mapper: str) -> None:
    code, array = draft.code, _mapped(draft, node, rounds, mapper)
    draft.advice = f"use `{mapper}` in place of the comprehension"
    uses = [node] if takes_an_array(code, node) else _reads_of_its_variable(code, node)
    # An empty list cannot be stacked.
    needs_guard = rounds.may_stack_nothing and not any(fails_if_empty(code, use) for use in uses)
    guard = rounds.has_any if needs_guard else ""
    if isinstance(node.elt, ast.Tuple):
        _replace(draft, node, f"list(zip(*{array}))", guard)
    elif uses == [node]:
        give_array(draft, node, array, guard)
    elif uses and all(takes_an_array(code, use) for use in uses):
        _replace(draft, node, array, guard)
        for use in uses:
            if guard:
                give_array_or_list(draft, use)
            else:
                give_array(draft, use, ast.unparse(use))
    else:
        _replace(draft, node, f"list({array})", guard)
    header = node.generators[0]
    draft.objection = hidden_state(code, node, header) or counter_overflow(code, header, [node.elt]) or rounds.objection


def _mapped(draft: Draft, node: Comprehension, rounds: Rounds, mapper: str) -> str:
    value, targets = draft.source(node.elt), [column.target for column in rounds.columns]
    rows = [column.rows for column in rounds.columns] or [f"{draft.jax('numpy.arange')}({rounds.count})"]
    names = ", ".join(name.strip("()") for name in rounds.names) or draft.unused
    draft.function = function = f"lambda {names}: {value}"
    is_unpacked = any(isinstance(target, ast.Tuple) for target in targets)
    if is_unpacked and mapper == "vmap" and rounds.is_stacked and len(rows) == 1:
        rows = [f"*{rows[0]}"]
    elif is_unpacked or mapper == "lax.map" and len(rows) > 1:
        item = draft.new_name("item")
        function, rows = f"lambda {item}: ({function})(*{item})", [rounds.rows]
    if mapper == "vmap":
        return f"{draft.jax(mapper)}({function})({', '.join(rows)})"
    return f"{draft.jax(mapper)}({function}, {rows[0]})"


def _replace(draft: Draft, node: Comprehension, text: str, guard: str) -> None:
    call = draft.code.parent(node)
    if guard:
        text = f"{text} if {guard} else []"
    shares_parentheses = isinstance(call, ast.Call) and draft.file.end(call) == draft.file.end(node)
    needs_parentheses = shares_parentheses or guard and not isinstance(call, ast.stmt)
    draft.changes.append(draft.file.replace(node, f"({text})" if needs_parentheses else text))


def _reads_of_its_variable(code: Code, node: Comprehension) -> list[ast.expr]:
    """If it is the only value of one."""
    match code.parent(node):
        case ast.Assign([ast.Name() as name]) if len(code.bindings[code.variable(name)]) == 1:
            return code.reads[code.variable(name)]
    return []
