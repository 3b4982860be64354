"""Reading a loop's carry after its update. While the old array is still to be read, XLA must update a copy."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, argument
from reducer.remedies.soundness.code import Code, position

ADVICE = "read the array after its update"


def read_after_update(case: Case) -> Iterator[Patch]:
    if not (file := case.file_of(case.finding.place)):
        return
    for read in file.nodes:
        if isinstance(read, ast.Subscript) and read.lineno == case.finding.place.number:
            for update in ast.walk(case.code.scope_of(read)):
                if isinstance(update, ast.Call) and (index := _index_written(update, read.value)):
                    yield from _reordered(case, file, read, update, index)


def _index_written(call: ast.Call, array: ast.expr) -> ast.expr | None:
    match call.func:
        case ast.Attribute(ast.Subscript(ast.Attribute(written, "at"), index), "add" | "set") if len(call.args) == 1:
            return index if ast.dump(written) == ast.dump(array) else None
    return None


def _reordered(case: Case, file: File, read: ast.Subscript, update: ast.Call, index: ast.expr) -> Iterator[Patch]:
    """The new array gives the same if another part was written, or if what was added is taken off again."""
    code, is_same_part, objection = case.code, ast.dump(index) == ast.dump(read.slice), case.caveat
    if code.is_inside(read, update) or is_same_part and file.name_of(update.func) == "set":
        return
    if not is_same_part:
        objection = f"{code.cite(update)} may write the very part that is read"
    elif argument(update, None, "mode"):
        objection = f"{code.cite(update)} may add nothing where an index is out of range"
    first, second = file.statement(read), file.statement(update)
    is_whole = read is getattr(first, "value", None)
    before, after = ("", "") if is_whole or not is_same_part else ("(", ")")
    undone = f" - {file.operand(update.args[0])}" if is_same_part else ""
    part = file.text[file.end(read.value) : file.end(read)]
    if first is second:  # XLA computes the update once, however often it is written
        again = f"{before}{file.text_of(update)}{part}{undone}{after}"
        yield Patch(ADVICE, file, [file.replace(read, again)], objection)
    elif isinstance(second, ast.Assign) and second.value is update and _may_move_below(code, first, second):
        span, at = file.lines_of(first), file.lines_of(second).end
        later = f"{before}{file.text_of(second.targets[0])}{part}{undone}{after}"
        moved = file.text[span.start : file.start(read)] + later + file.text[file.end(read) : span.end]
        yield Patch(ADVICE, file, [span, Change(at, at, moved)], objection)


def _may_move_below(code: Code, first: ast.stmt, second: ast.Assign) -> bool:
    """Nothing down to the update uses what the first statement gives, or binds what it reads."""
    block = getattr(code.parent(first), "body", [])
    if not isinstance(first, ast.Assign) or second not in block or position(second) < position(first):
        return False
    between = block[block.index(first) + 1 : block.index(second)]
    given, read = _names([first], ast.Store), _names([first], ast.Load)
    return given.isdisjoint(_names([*between, second], ast.expr_context)) and read.isdisjoint(
        _names(between, ast.Store)
    )


def _names(statements: list[ast.stmt], context: type[ast.expr_context]) -> set[str]:
    nodes = (node for statement in statements for node in ast.walk(statement))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}
