"""`jit` remembers by function, so one that is made anew in each round is compiled anew."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.program.scopes import fresh_name
from reducer.remedies.case import Case, Patch, first_line

ADVICE = "call `jax.jit` once, outside the loop"


def jit_outside_the_loop(case: Case) -> Iterator[Patch]:
    if case.recompiled_for != "a new function" or not (found := case.function()):
        return
    file, function = found
    for jit in file.jits_of(function):
        made = function if jit in getattr(function, "decorator_list", ()) else jit
        for outer in file.ancestors(made):
            if not isinstance(outer, ast.For | ast.While | ast.FunctionDef):
                continue
            if _reads(function) & _sets(outer, but=function):
                break  # compiled once, it would keep the first value
            if isinstance(made, ast.FunctionDef):
                start, end = file.offset(first_line(made)), file.after(made, "").start + 1
                extra = len(file.indent(made)) - len(file.indent(outer))
                moved = "".join(line[extra:] or "\n" for line in file.text[start:end].splitlines(keepends=True))
                at = file.before(outer, "").start
                yield Patch(ADVICE, file, [Change(at, at, moved + "\n"), Change(start, end, "")])
            else:
                name = fresh_name("jitted", {node.id for node in file.nodes if isinstance(node, ast.Name)})
                yield Patch(
                    ADVICE, file, [file.before(outer, f"{name} = {file.text_of(made)}"), file.replace(made, name)]
                )


def _reads(function: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(function) if isinstance(node, ast.Name)} - _sets(function)


def _sets(code: ast.AST, but: ast.AST | None = None) -> set[str]:
    """Also the objects that it stores into."""
    skipped = set(ast.walk(but)) if but else set()
    nodes = [node for node in ast.walk(code) if node not in skipped]
    targets = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    names = {name.id for target in targets for name in ast.walk(target) if isinstance(name, ast.Name)}
    return names | {node.arg for node in nodes if isinstance(node, ast.arg)}
