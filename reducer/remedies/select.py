"""A branch on a traced value is control flow, which may cost more than computing all of its small sides."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.soundness.both_branches import untaken_branch_matters


def where_for_cond(case: Case) -> Iterator[Patch]:
    for file, call, shared in case.calls_inside("jax.lax.cond") if "case" in case.culprit.inlined else ():
        if len(call.args) >= 3 and not call.keywords:
            where, changes = file.name_for("jax.numpy.where")
            sides = ", ".join(_result(file, branch, call.args[3:]) for branch in call.args[1:3])
            changes.append(file.replace(call, f"{where}({file.text_of(call.args[0])}, {sides})"))
            objection = shared or untaken_branch_matters(case.code, call, case.culprit.derivatives > 0)
            yield Patch("use `jnp.where` in place of `cond`", file, changes, objection)


def select_for_switch(case: Case) -> Iterator[Patch]:
    """`switch` clamps its index, and `select_n` does not. The second form is for branches that give several arrays."""
    for file, call in case.calls_at(case.finding.place, "switch"):
        if len(call.args) < 2 or call.keywords:
            continue
        (select, imports), (clip, more) = file.name_for("jax.lax.select_n"), file.name_for("jax.numpy.clip")
        index, branches, *operands = map(file.text_of, call.args)
        if not case.is_a_repro:
            branches, *operands = (_named(case, file, each, imports) for each in call.args[1:])
            index, imports = f"{clip}({index}, 0, len({branches}) - 1)", imports + more
        branch, cases, (each, for_trees) = file.fresh("branch"), file.fresh("cases"), file.name_for("jax.tree.map")
        results = f"*[{branch}({', '.join(operands)}) for {branch} in {branches}]"
        objection = untaken_branch_matters(case.code, call, case.culprit.derivatives > 0)
        for selected, needed in (
            (f"{select}({index}, {results})", imports),
            (f"{each}(lambda *{cases}: {select}({index}, *{cases}), {results})", imports + for_trees),
        ):
            advice = "compute all branches and use `lax.select_n` in place of `switch`"
            yield Patch(advice, file, [*needed, file.replace(call, selected)], objection)


def _named(case: Case, file: File, value: ast.expr, changes: list[Change]) -> str:
    """A name for what the rewrite would otherwise compute more than once, if a line can go before it."""
    statement, call = file.statement(value), case.code.parent(value)
    if isinstance(value, ast.Name | ast.Attribute | ast.Constant) or getattr(statement, "value", None) is not call:
        return file.text_of(value)
    assert isinstance(call, ast.Call)
    position = call.args.index(value)
    name = file.fresh("branches" if position == 1 else f"operand{position - 1 if len(call.args) > 3 else ''}")
    changes.append(file.before(statement, f"{name} = {file.text_of(value)}"))
    return name


def _result(file: File, branch: ast.expr, operands: list[ast.expr]) -> str:
    given = list(map(file.text_of, operands))
    if not isinstance(branch, ast.Lambda):
        return f"{file.text_of(branch)}({', '.join(given)})"
    if [parameter.arg for parameter in branch.args.args] == given:
        return file.text_of(branch.body)
    return f"({file.text_of(branch)})({', '.join(given)})"
