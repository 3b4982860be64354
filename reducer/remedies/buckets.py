"""Each new shape is a new compile. Padded to a few sizes, there are few. Only the author can mask the padding."""

import ast
import re
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch

SMALLEST_BUCKET = 64
# A bucket is about so many times the lengths that were seen, so that most of the others fit in it too.
HEADROOM = 4


def pad_to_buckets(case: Case) -> Iterator[Patch]:
    shapes = [list(map(int, re.findall(r"\d+", each.partition("[")[2]))) for each in case.finding.examples]
    if len(shapes) != 2 or len(shapes[0]) != len(shapes[1]) or shapes[0] == shapes[1] or not (site := case.call()):
        return
    (file, call), varies = site, [old != new for old, new in zip(*shapes, strict=True)]
    longest = max(max(pair) for pair in zip(*shapes, strict=True) if pair[0] != pair[1])
    bucket = max(SMALLEST_BUCKET, 1 << (HEADROOM * longest - 1).bit_length())
    advice = f"pad the input to a multiple of {bucket}"
    if case.is_a_repro and (lengths := _loop_variables(case, call)):
        # A repro makes its inputs on the spot, which may itself compile for each length.
        changes = [file.replace(each, f"{each.id} + -{each.id} % {bucket}") for each in lengths]
        yield Patch(advice, file, changes, changes_results=True)
    pad, imports = file.name_for("numpy.pad")
    for given in _arguments_that_vary(case, call):
        name = file.text_of(given) if isinstance(given, ast.Name) else "x"
        widths = (f"(0, -{name}.shape[{axis}] % {bucket})" if each else "(0, 0)" for axis, each in enumerate(varies))
        padded = f"{pad}({name}, [{', '.join(widths)}])"
        padded = padded if isinstance(given, ast.Name) else f"(lambda x: {padded})({file.text_of(given)})"
        yield Patch(advice, file, [*imports, file.replace(given, padded)], changes_results=True)


def _loop_variables(case: Case, call: ast.Call) -> list[ast.Name]:
    """Where the loop around the call hands its variable to a function as it is, or in a shape."""
    code, loops = case.code, [each for each in case.code.ancestors(call) if isinstance(each, ast.For)]
    if not loops or not isinstance(loops[0].target, ast.Name):
        return []
    reads = (each for each in code.reads[code.variable(loops[0].target)] if isinstance(each, ast.Name))
    return [each for each in reads if isinstance(code.parent(each), ast.Call | ast.Tuple | ast.keyword)]


def _arguments_that_vary(case: Case, call: ast.Call) -> list[ast.expr]:
    defined = case.function()
    passed = case.code.passed(call, defined[1]) if defined else ()
    return [value for value, parameter in passed if parameter.arg == case.finding.subject] or call.args
