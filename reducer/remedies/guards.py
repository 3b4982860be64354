"""`cond` around dear work whose result is mostly thrown away, and around a callback that mostly does nothing."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change, splice
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, has_only
from reducer.remedies.soundness.both_branches import calls_back
from reducer.remedies.soundness.code import Code, position
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.reach import definitions

CALLBACKS = ("callback", "io_callback", "print")
# A test made of these means the same on a tracer as on the number that the callback is given.
TRACEABLE = (ast.Compare, ast.BinOp, ast.Name, ast.Constant, ast.operator, ast.expr_context, ast.Eq, ast.NotEq)
ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def cond_for_where(case: Case) -> Iterator[Patch]:
    code = case.code
    for file, where in case.calls_at(case.finding.place, "where"):
        if len(where.args) != 3 or not has_only(where, 3):
            continue
        replaced, values = _over_whole_trees(code, file, where) or (where, where.args[1:])
        (cond, changes), sides, moved = file.name_for("jax.lax.cond"), [], list[ast.AST](values)
        for value in values:
            sides.append(f"lambda: {_with_its_work(code, file, value, changes, moved)}")
        changes.append(file.replace(replaced, f"{cond}({file.text_of(where.args[0])}, {', '.join(sides)})"))
        objections = (calls_back(code, each) or python_effect(code, each) for each in moved)
        yield Patch("use `lax.cond` in place of `where`", file, changes, next(filter(None, objections), ""))


def _over_whole_trees(code: Code, file: File, where: ast.Call) -> tuple[ast.Call, list[ast.expr]] | None:
    """For `tree.map(lambda a, b: where(p, a, b), xs, ys)`: that call, and the trees in the order of `where`."""
    function = code.parent(where)
    call = code.parent(function) if isinstance(function, ast.Lambda) else None
    if not (isinstance(function, ast.Lambda) and isinstance(call, ast.Call) and "tree" in file.meaning(call.func)):
        return None
    trees = dict(zip((each.arg for each in function.args.args), call.args[1:], strict=False))
    chosen = [trees[name] for name in map(ast.unparse, where.args[1:]) if name in trees]
    return (call, chosen) if len(chosen) == 2 else None


def _with_its_work(code: Code, file: File, value: ast.expr, changes: list[Change], moved: list[ast.AST]) -> str:
    """Its text, with the assignments that only it reads moved into it. Left outside, they would still be computed."""
    inlined = []
    for name in ast.walk(value):
        if isinstance(name, ast.Name) and (made := _made_only_for(code, file, name)):
            changes.append(file.lines_of(made))
            moved.append(made.value)
            text = _with_its_work(code, file, made.value, changes, moved)
            is_bare = name is value or isinstance(made.value, ast.Call)
            inlined.append(file.replace(name, text if is_bare else f"({text})"))
    return splice(file.text, inlined, file.start(value), file.end(value))


def _made_only_for(code: Code, file: File, read: ast.Name) -> ast.Assign | None:
    variable = code.variable(read)
    if len(code.bindings[variable]) != 1 or code.reads[variable] != [read] or isinstance(variable.scope, ast.Module):
        return None
    made = code.parent(code.bindings[variable][0])
    if not isinstance(made, ast.Assign) or code.parent(made) is not code.parent(file.statement(read)):
        return None
    inputs = (code.variable(node) for node in ast.walk(made.value) if isinstance(node, ast.Name))
    later = (each for given in inputs for each in code.bindings[given] if position(each) > position(made))
    is_rebound = any(
        not code.is_inside(each, made) and position(each) < position(file.statement(read)) for each in later
    )
    return None if is_rebound else made


def cond_around_callback(case: Case) -> Iterator[Patch]:
    """If all that the callback does is under one `if`, the compiled loop can make that test itself."""
    code = case.code
    for file, call in case.calls_at(case.finding.place, "callback"):
        function = next(iter(definitions(code, call.args[0])), None) if call.args else None
        if not isinstance(function, ast.FunctionDef) or code.receiver(function) or code.file_of(function) is not file:
            continue
        given = dict(zip((each.arg for each in function.args.args), map(file.operand, call.args[1:]), strict=False))
        if (test := _only_test(function)) and _is_traceable(code, test, given):
            names = (node for node in ast.walk(test) if isinstance(node, ast.Name) and node.id in given)
            passed = [file.replace(name, given[name.id]) for name in names]
            cond, imports = file.name_for("jax.lax.cond")
            opening = f"{cond}({splice(file.text, passed, file.start(test), file.end(test))}, lambda: "
            changes = imports + file.wrap(call, opening, ", lambda: None)")
            yield Patch("put the callback under a `lax.cond` with its own test", file, changes)


def _only_test(function: ast.FunctionDef) -> ast.expr | None:
    match function.body[1:] if ast.get_docstring(function) else function.body:
        case [ast.If(test=test, orelse=[])]:
            return test
    return None


def _is_traceable(code: Code, test: ast.expr, parameters: dict[str, str]) -> bool:
    """One comparison of the callback's parameters and of numbers that never change."""

    def is_a_number(name: ast.Name) -> bool:
        sources = code.sources(code.variable(name))
        return len(sources) == 1 and isinstance(sources[0], ast.Constant)

    nodes = list(ast.walk(test))
    if not (isinstance(test, ast.Compare) and len(test.ops) == 1):
        return False
    outer = (node for node in nodes if isinstance(node, ast.Name) and node.id not in parameters)
    return all(isinstance(node, TRACEABLE + ORDERINGS) for node in nodes) and all(map(is_a_number, outer))


def without_callback(case: Case) -> Iterator[Patch]:
    """Only the user knows in which rounds it is needed, so this shows the most that there is to gain."""
    for file, call in case.calls_at(case.finding.place, *CALLBACKS):
        if file.meaning(call.func).startswith("jax."):
            nothing = "pass" if isinstance(case.code.parent(call), ast.Expr) else "None"
            advice = "take the callback out, or put it under a `lax.cond`"
            yield Patch(advice, file, [file.replace(call, nothing)], changes_results=True)
