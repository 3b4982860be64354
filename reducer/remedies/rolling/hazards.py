"""Why a loop that is traced once may behave differently from one that Python runs, in ways that one run hides."""

import ast
import difflib
from collections.abc import Mapping, Sequence

from reducer.remedies.file import File
from reducer.remedies.rolling.draft import Draft
from reducer.remedies.rolling.kinds import Kind, is_never_empty, kind_of
from reducer.remedies.rolling.loop import Loop, names_in
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.concrete import needs_concrete_value, parameters_of
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.flow import Flow
from reducer.remedies.soundness.overflow import may_overflow
from reducer.remedies.soundness.reach import reached


def objection_to(draft: Draft, original: File, files: Mapping[str, File]) -> str:
    """The function for one round is read as it will be, when its lookups and its `append` are gone."""
    if draft.objection:
        return draft.objection
    patched = File(original.path, draft.text)
    code = Patched(files, original, patched)
    for node in patched.nodes:
        if isinstance(node, ast.FunctionDef | ast.Lambda) and patched.text_of(node).startswith(draft.function):
            if effect := python_effect(code, node):
                return f"{effect}, and not in each round"
            if needed := needs_concrete_value(code, node, parameters_of(code, node)):
                return needed
    return ""


def lost_variable(loop: Loop) -> str:
    """The body's variables become those of a function, which the code around it cannot see."""
    if loop.lost:
        return f"`{loop.lost[0]}` is read after the loop, and would no longer be set by it"
    if loop.unsure:
        return f"`{loop.unsure[0]}` may have no value before the loop, and a carry needs one"
    if read := loop.closure_over([*loop.assigned, *sorted(loop.targets), *(each.name for each in loop.outputs)]):
        return f"{loop.code.cite(read)} reads `{read.id}`, and would no longer see it change from round to round"
    return ""


def unsteady_carry(loop: Loop, carries: Sequence[str]) -> str:
    """A carry keeps one type, and a whole number in it has 32 bits."""
    code = loop.code
    whole = {name for name in carries if _starts_whole(loop, name)}
    for node in ast.walk(loop.node):
        match node:
            case ast.Compare(ast.Name(name), [ast.Is() | ast.IsNot()], [ast.Constant(None)]) if name in carries:
                if not _stays_none(loop, name):
                    return f"{code.cite(node)} expects `{name}` to be None at first, but a carry cannot change its type"
            case ast.Name(name, ast.Store()) if name in whole and not _has_fixed_bounds(loop.node.iter):
                if any(_may_grow_fast(loop, node, value, whole) for value in code.given_to(node)):
                    return f"{code.cite(node)} would be computed in 32 bits, and may overflow in a longer loop"
    return ""


def _stays_none(loop: Loop, name: str) -> bool:
    """As `key` does in `if key is not None: key, sub = split(key)`."""
    tests = (each for each in ast.walk(loop.node) if isinstance(each, ast.If))
    guarded = [each for test in tests if ast.unparse(test.test) == f"{name} is not None" for each in test.body]
    stores = (each for each in loop.mentions(name) if isinstance(each.ctx, ast.Store))
    return all(loop.code.is_inside(each, *guarded) for each in stores if loop.code.is_inside(each, loop.node))


def _starts_whole(loop: Loop, name: str) -> bool:
    earlier = (each for each in loop.mentions(name) if each.lineno < loop.node.lineno)
    values = (value for each in earlier if isinstance(each.ctx, ast.Store) for value in loop.code.given_to(each))
    return any(_may_be_whole(loop, value, set()) and not names_in([value]) for value in values)


def _may_be_whole(loop: Loop, value: ast.expr, whole: set[str]) -> bool:
    match value:
        case ast.BinOp(left, operator, right):
            return not isinstance(operator, ast.Div) and all(_may_be_whole(loop, each, whole) for each in (left, right))
        case ast.Name(name) if name in loop.targets:
            return "range" in names_in([loop.node.iter]) or kind_of(loop.code, loop.node.iter) is Kind.NUMBERS
        case ast.Name(name) if name in loop.assigned:
            return name in whole
        case ast.Name() | ast.Attribute():
            return kind_of(loop.code, value) is None
    return isinstance(value, ast.Constant) and isinstance(value.value, int)


def _may_grow_fast(loop: Loop, target: ast.Name, value: ast.expr, whole: set[str]) -> bool:
    """By a product, or by a sum of such carries. Counting up does not."""
    if isinstance(update := loop.code.parent(target), ast.AugAssign):
        value = ast.BinOp(target, update.op, value)
    parts = [each for each in ast.walk(value) if isinstance(each, ast.BinOp) and names_in([each]) & whole]
    multiplies = any(isinstance(each.op, ast.Mult | ast.Pow | ast.LShift) for each in parts)
    adds_carries = any(names_in([each.left]) & whole and names_in([each.right]) & whole for each in parts)
    return _may_be_whole(loop, value, whole) and (multiplies or adds_carries)


def _has_fixed_bounds(source: ast.expr) -> bool:
    """Then every run is like the measured one."""
    match source:
        case ast.Call(ast.Name("range"), bounds):
            return all(isinstance(each, ast.Constant) for each in bounds)
    return False


def list_is_seen(code: Code, origin: ast.expr | None, loop: Loop) -> str:
    """A list may become an array where it is made if only the loop reads it, and nothing reads its gradient."""
    if origin is None:
        return ""
    statement = next(outer for outer in code.ancestors(origin) if isinstance(outer, ast.stmt))
    # Only as in `jit(grad(f))([w] * n)`, or with `.lower(...).compile()`: no call around it is given the result.
    call = code.parent(origin)
    is_handed_on = any(
        isinstance(outer, ast.Call) and not code.is_inside(origin, outer.func)
        for outer in code.ancestors(call or origin)
    )
    is_discarded = isinstance(statement, ast.Expr) and not is_handed_on
    if is_discarded and is_never_empty(code, origin) and len(code.reads[code.variable(loop.node.iter)]) == 1:
        return ""
    return f"{code.cite(origin)} would make one array in place of a list, for all the code that uses it or its gradient"


def counter_overflow(code: Code, header: ast.For | ast.comprehension, body: Sequence[ast.AST]) -> str:
    """`2**i` has no limit in Python."""
    parts = [part for node in body for part in reached(code, node)]
    match header.target, header.iter:
        case ast.Name() as counter, ast.Call() if not _has_fixed_bounds(header.iter):
            return may_overflow(code, Flow(code, parts, [code.variable(counter)]))
        case ast.Tuple([counter, _]), ast.Call(ast.Name("enumerate")):
            # `may_overflow` would take the items for counters too.
            flow = Flow(code, parts, [code.variable(counter)])
            for node in flow.nodes:
                match node:
                    case ast.BinOp(ast.Constant(int()), ast.Pow() | ast.LShift(), power) if flow.reaches(power):
                        return f"{code.cite(node)} would be computed in 32 bits, and may overflow in a longer loop"
    return ""


class Patched(Code):
    """The program with the patch. It cites the lines as the user has them."""

    def __init__(self, files: Mapping[str, File], original: File, patched: File) -> None:
        super().__init__({name: patched if file is original else file for name, file in files.items()})
        self._original, self._patched = original, patched

    def cite(self, node: ast.AST) -> str:
        if not self.is_inside(node, self._patched.tree):
            return super().cite(node)
        old, new = (file.text.split("\n") for file in (self._original, self._patched))
        index = getattr(node, "lineno", 1) - 1
        for _, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
            if start <= index < end:
                index = min(old_start + index - start, old_end - 1)
                break
        nearest = min(
            (each for each in self._original.nodes if isinstance(each, ast.stmt | ast.expr)),
            key=lambda each: abs(each.lineno - 1 - index),
        )
        return Code({self._original.path: self._original}).cite(nearest)
