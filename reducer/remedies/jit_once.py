"""`jit` remembers by function, so one that is made anew in each round is compiled anew."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.program.skim import first_line
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.soundness.code import Code, Variable
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.same_trace import changing_input

ADVICE = "call `jax.jit` once, outside the loop"


def jit_outside_the_loop(case: Case) -> Iterator[Patch]:
    for file, made in _made_anew(case):
        yield from _in_the_constructor(case.code, file, made)
        for outer in file.ancestors(made):
            # What is put before a method is in its class, where the method cannot name it.
            if not isinstance(outer, ast.For | ast.While | ast.FunctionDef | ast.ClassDef) or case.code.receiver(outer):
                continue
            objection = _objection(case.code, made, outer)
            if isinstance(made, ast.FunctionDef):
                start, end = file.offset(first_line(made)), file.after(made, "").start + 1
                extra = len(file.indent(made)) - len(file.indent(outer))
                moved = "".join(line[extra:] or "\n" for line in file.text[start:end].splitlines(keepends=True))
                at = file.before(outer, "").start
                yield Patch(ADVICE, file, [Change(at, at, moved + "\n"), Change(start, end, "")], objection)
            else:
                name = file.fresh("jitted")
                changes = [file.before(outer, f"{name} = {file.text_of(made)}"), file.replace(made, name)]
                yield Patch(ADVICE, file, changes, objection)
            if objection:
                break


def _in_the_constructor(code: Code, file: File, made: ast.AST) -> Iterator[Patch]:
    """For `jax.jit(self.method)` in another method."""
    match made:
        case ast.Call(args=[ast.Attribute(value=ast.Name(id="self"), attr=name) as method], keywords=[]):
            owner = next((each for each in file.ancestors(made) if isinstance(each, ast.ClassDef)), None)
            members = {each.name: each for each in getattr(owner, "body", ()) if isinstance(each, ast.FunctionDef)}
            if "__init__" in members and name in members and not code.is_inside(made, members["__init__"]):
                jitted, last = "self." + file.fresh(f"jitted_{name.lstrip('_')}"), members["__init__"].body[-1]
                changes = [file.after(last, f"{jitted} = {file.text_of(made)}"), file.replace(made, jitted)]
                objection = python_effect(code, method) or changing_input(code, members[name], since=last)
                yield Patch("call `jax.jit` once, in the constructor", file, changes, objection)


def _made_anew(case: Case) -> list[tuple[File, ast.FunctionDef | ast.expr]]:
    """The `jit` of the culprit's function, or else one on the finding's line."""
    if found := case.function():
        file, function = found
        decorators = getattr(function, "decorator_list", ())
        return [(file, function if jit in decorators else jit) for jit in file.jits_of(function)]
    return [
        (file, jit) for file, jit in case.transformations_at(case.finding.place, "jit") if isinstance(jit, ast.Call)
    ]


def _objection(code: Code, made: ast.AST, outer: ast.AST) -> str:
    if isinstance(made, ast.FunctionDef):
        namesakes = [*code.bindings[code.variable(made)], *code.bindings[Variable(code.scope_of(outer), made.name)]]
        if other := next((each for each in namesakes if each is not made), None):
            return f"{code.cite(other)} has the same name"
    return python_effect(code, made) or changing_input(code, made, since=outer)
