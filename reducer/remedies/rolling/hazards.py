"""Why a loop that is traced once may behave differently from one that Python runs, in ways that one run hides."""

import ast
import difflib
import re
from collections.abc import Mapping, Sequence

from reducer.remedies.file import File
from reducer.remedies.rolling.draft import Draft
from reducer.remedies.rolling.kinds import is_never_empty
from reducer.remedies.rolling.loop import Loop
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.concrete import needs_concrete_value, parameters_of
from reducer.remedies.soundness.effects import python_effect
from reducer.remedies.soundness.flow import Flow
from reducer.remedies.soundness.overflow import may_overflow
from reducer.remedies.soundness.reach import reached

# These libraries keep weights and random keys out of sight, and hand out new ones at each call.
HIDDEN_STATE = re.compile(r"(flax\.linen|haiku)\.(\w+\.)*([A-Z]\w*|get_parameter|next_rng_keys?)$")


def objection_to(draft: Draft, files: Mapping[str, File]) -> str:
    """The function for one round is read as it will be, when its lookups and its `append` are gone."""
    if draft.objection:
        return draft.objection
    patched = File(draft.file.path, draft.text)
    code = _Patched(files, draft.file, patched)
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
    """`2**i` has no limit in Python. If the bounds are written out, every run is like the measured one."""
    parts = [part for node in body for part in reached(code, node)]
    match header.target, header.iter:
        case ast.Name() as counter, ast.Call(_, bounds) if not all(isinstance(each, ast.Constant) for each in bounds):
            return may_overflow(code, Flow(code, parts, [code.variable(counter)]))
        case ast.Tuple([counter, _]), ast.Call(ast.Name("enumerate")):
            # `may_overflow` would take the items for counters too.
            flow = Flow(code, parts, [code.variable(counter)])
            for node in flow.nodes:
                match node:
                    case ast.BinOp(ast.Constant(int()), ast.Pow() | ast.LShift(), power) if flow.reaches(power):
                        return f"{code.cite(node)} would be computed in 32 bits, and may overflow in a longer loop"
    return ""


def new_module(code: Code, loop: ast.AST) -> str:
    for node in (node for part in reached(code, loop) for node in ast.walk(part)):
        if isinstance(node, ast.Call) and _has_hidden_state(code, node.func):
            return (
                f"{code.cite(node)} takes new weights or keys in each round, and would take them only once; "
                "the library's own `scan`, such as `nn.scan` or `hk.layer_stack`, keeps them apart"
            )
    return ""


def _has_hidden_state(code: Code, called: ast.expr) -> bool:
    if not isinstance(called, ast.Name | ast.Attribute):
        return False
    classes = [each for each in code.bindings[code.variable(called)] if isinstance(each, ast.ClassDef)]
    named = [called, *(base for each in classes for base in each.bases)]
    is_method = ast.unparse(called) in ("self.param", "self.make_rng")
    return is_method or any(HIDDEN_STATE.match(code.library(each)) for each in named)


class _Patched(Code):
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
