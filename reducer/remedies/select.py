"""A branch on a traced value is control flow, which costs more than computing two small sides."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, File, Patch


def where_for_cond(case: Case) -> Iterator[Patch]:
    for file in case.files.values() if "case" in case.culprit.inlined else ():
        where, changes = file.name_for("jax.numpy.where")
        calls = [call for call in file.calls("jax.lax.cond") if len(call.args) >= 3 and not call.keywords]
        for call in calls:
            sides = ", ".join(_result(file, branch, call.args[3:]) for branch in call.args[1:3])
            changes.append(file.replace(call, f"{where}({file.text_of(call.args[0])}, {sides})"))
        if calls:
            yield Patch("use `jnp.where` in place of `cond`", file, changes)


def _result(file: File, branch: ast.expr, operands: list[ast.expr]) -> str:
    given = list(map(file.text_of, operands))
    if not isinstance(branch, ast.Lambda):
        return f"{file.text_of(branch)}({', '.join(given)})"
    if [parameter.arg for parameter in branch.args.args] == given:
        return file.text_of(branch.body)
    return f"({file.text_of(branch)})({', '.join(given)})"
