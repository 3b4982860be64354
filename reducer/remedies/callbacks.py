"""`cond` around a callback that mostly does nothing."""

import ast
from collections.abc import Iterator

from reducer.program.edit import splice
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.reach import definitions
from reducer.remedies.soundness.same_trace import later_change

CALLBACKS = ("callback", "io_callback", "print")
# A test made of these means the same on a tracer as on the number that the callback is given.
TRACEABLE = (ast.Compare, ast.BinOp, ast.Name, ast.Attribute, ast.Constant, ast.operator, ast.expr_context)
COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)


def cond_around_callback(case: Case) -> Iterator[Patch]:
    """If all that the callback does is under one `if`, the compiled loop can make that test itself."""
    code = case.code
    for file, call in case.calls_at(case.finding.place, "callback", "io_callback"):
        function = next(iter(definitions(code, call.args[0])), None) if call.args else None
        if not isinstance(function, ast.FunctionDef) or code.receiver(function) or code.file_of(function) is not file:
            continue
        if (test := _only_test(function)) and (text := _as_traced(code, file, test, call, function)):
            cond, imports = file.name_for("jax.lax.cond")
            changes = imports + file.wrap(call, f"{cond}({text}, lambda: ", ", lambda: None)")
            yield Patch("put the callback under a `lax.cond` with its own test", file, changes)


def _only_test(function: ast.FunctionDef) -> ast.Compare | None:
    match function.body[1:] if ast.get_docstring(function) else function.body:
        case [ast.If(test=ast.Compare(ops=[_]) as test, orelse=[])]:
            return test
    return None


def _as_traced(code: Code, file: File, test: ast.Compare, call: ast.Call, function: ast.FunctionDef) -> str:
    """The test as the caller can write it. Empty unless it reads only parameters, and numbers that never change."""
    # `io_callback` takes the type of its result before the arguments.
    values = call.args[2 if file.name_of(call.func) == "io_callback" else 1 :]
    given = dict(zip((each.arg for each in function.args.args), values, strict=False))
    given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    changes, pending = [], list[ast.AST]([test])
    for node in pending:
        match node:
            case ast.Name(name) | ast.Call(ast.Name("int"), [ast.Name(name)]) if name in given:
                changes.append(file.replace(node, file.operand(given[name])))
                continue
            case ast.Name(name) if code.lookup(call, name) != code.variable(node):
                return ""
            case ast.Name() | ast.Attribute() if later_change(code, code.variable(node), since=call):
                return ""
        if not isinstance(node, TRACEABLE + COMPARISONS):
            return ""
        pending += ast.iter_child_nodes(node)
    return splice(file.text, changes, file.start(test), file.end(test))


def without_callback(case: Case) -> Iterator[Patch]:
    """Only the user knows in which rounds it is needed, so this shows the most that there is to gain."""
    for file, call in case.calls_at(case.finding.place, *CALLBACKS):
        if file.meaning(call.func).startswith("jax."):
            nothing = "pass" if isinstance(case.code.parent(call), ast.Expr) else "None"
            advice = "take the callback out, or put it under a `lax.cond`"
            yield Patch(advice, file, [file.replace(call, nothing)], changes_results=True)
