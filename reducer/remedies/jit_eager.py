"""Outside `jit`, each operation is dispatched from Python, every time."""

import ast
from collections.abc import Iterator

from reducer.remedies.case import Case, File, Patch

FRAMES = 3


def jit_the_call(case: Case) -> Iterator[Patch]:
    """From the innermost frame outward, since one that a library calls back may not be jitted alone."""
    for depth in range(1, min(FRAMES, len(case.culprit.stack)) + 1) if case.focus == "wall_time" else ():
        if site := case.call(depth=-depth):
            yield from _jitted(*site)


def _jitted(file: File, call: ast.Call) -> Iterator[Patch]:
    """The function that the call is in, or else the one that it calls."""
    jit, imports = file.name_for("jax.jit")
    outer = [node for node in file.ancestors(call) if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    # One that is called only once would be compiled for nothing, and `self` is no array.
    is_repeated = not any(isinstance(node, ast.For | ast.While) for node in file.ancestors(call))
    if (
        outer
        and is_repeated
        and isinstance(outer[0], ast.FunctionDef)
        and not any(isinstance(n, ast.ClassDef) for n in outer[1:2])
    ):
        yield Patch("`jit` the function that runs op by op", file, [*imports, file.before(outer[0], f"@{jit}")])
    if not file.meaning(call.func).startswith(("jax.numpy.array", "jax.numpy.asarray", "numpy.")):
        yield Patch("`jit` the call that runs op by op", file, [*imports, *file.wrap(call.func, f"{jit}(", ")")])
