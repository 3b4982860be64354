"""`lax.map` for `vmap`. It takes one element or batch at a time, so branches stay branches and memory stays small."""

import ast
from collections.abc import Iterator, Sequence

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, argument
from reducer.remedies.soundness.both_branches import calls_back
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.effects import python_effect

# The finding does not tell how long the batch is, so a smaller size follows where the first saves too little.
BATCH_SIZES = (32, 4)


def map_for_vmap(case: Case) -> Iterator[Patch]:
    return _mapped(case, "use `lax.map` in place of `vmap`", "")


def map_in_batches(case: Case) -> Iterator[Patch]:
    for size in BATCH_SIZES:
        yield from _mapped(case, f"use `lax.map` with `batch_size={size}` in place of `vmap`", f", batch_size={size}")


def _mapped(case: Case, advice: str, option: str) -> Iterator[Patch]:
    for file, vmap in case.transformations_at(case.edited_line, "vmap"):
        if "jax.vmap" not in map(case.code.library, ast.walk(vmap)):
            continue  # a library's own also handles the state of its modules
        try:
            changes = _Rewrite(case.code, file, vmap, option).changes()
        except ValueError:  # axes that only the running program knows
            continue
        yield Patch(advice, file, changes, _objection(case.code, vmap))


class _Rewrite:
    def __init__(self, code: Code, file: File, vmap: ast.expr, option: str) -> None:
        self._code, self._file, self._vmap, self._option = code, file, vmap, option
        self._imports = list[Change]()
        self._in_axes, self._out_axes = self._axes(1, "in_axes"), self._axes(2, "out_axes")

    def changes(self) -> list[Change]:
        code, file, vmap = self._code, self._file, self._vmap
        if isinstance(function := code.parent(vmap), ast.FunctionDef):
            changes = self._for_a_decorator(function)
        elif not (isinstance(vmap, ast.Call) and vmap.args):
            raise ValueError("the function is given by keyword")
        elif call := code.call_of(vmap):
            changes = [file.replace(call, self._applied(vmap.args[0], self._arguments(call)))]
        else:
            name = file.fresh("batch")
            names = [f"{name}{i}" for i in range(len(self._in_axes))] if isinstance(self._in_axes, tuple) else []
            names = names or [f"*{name}"]
            changes = [file.replace(vmap, f"lambda {', '.join(names)}: {self._applied(vmap.args[0], names)}")]
        return self._imports + changes

    def _for_a_decorator(self, function: ast.FunctionDef) -> list[Change]:
        file, calls = self._file, [self._code.call_of(use) for use in self._code.uses(function)]
        changes = [Change(file.offset(self._vmap.lineno), file.offset((self._vmap.end_lineno or 0) + 1), "")]
        for call in calls:
            if call is None or self._code.file_of(call) is not file:
                raise ValueError("not every use of the function can be rewritten")
            changes.append(file.replace(call, self._applied(call.func, self._arguments(call))))
        return changes

    def _axes(self, position: int, name: str) -> object:
        given = argument(self._vmap, position, name) if isinstance(self._vmap, ast.Call) else None
        axes = ast.literal_eval(given) if given else 0
        return tuple(axes) if isinstance(axes, list) else axes

    def _arguments(self, call: ast.Call) -> list[str]:
        if call.keywords:
            raise ValueError("`vmap` maps keywords too")
        return list(map(self._file.text_of, call.args))

    def _applied(self, function: ast.expr, arguments: Sequence[str]) -> str:
        axes = self._in_axes if isinstance(self._in_axes, tuple) else (self._in_axes,) * len(arguments)
        pairs, each = list(zip(arguments, axes, strict=True)), self._file.fresh("each")
        mapped = [self._moved(text, axis, 0) for text, axis in pairs if axis is not None]
        is_single = len(mapped) == 1 and not mapped[0].startswith("*")
        places = [index for index, axis in enumerate(axes) if axis is not None]
        if places == list(range(places[0], places[-1] + 1)):
            given = [*arguments[: places[0]], each if is_single else f"*{each}", *arguments[places[-1] + 1 :]]
        else:
            given = [f"{each}[{places.index(i)}]" if i in places else text for i, text in enumerate(arguments)]
        body = f"lambda {each}: {self._file.operand(function)}({', '.join(given)})"
        body = self._file.text_of(function) if given == [each] else body
        batch = mapped[0].removeprefix("*") if len(mapped) == 1 else f"({', '.join(mapped)})"
        return self._moved(f"{self._name('jax.lax.map')}({body}, {batch}{self._option})", 0, self._out_axes)

    def _moved(self, text: str, source: object, destination: object) -> str:
        if source == destination:
            return text
        if not (isinstance(source, int) and isinstance(destination, int)) or text.startswith("*"):
            raise ValueError("its parts have axes of their own")
        return f"{self._name('jax.numpy.moveaxis')}({text}, {source}, {destination})"

    def _name(self, qualified: str) -> str:
        name, imports = self._file.name_for(qualified)
        self._imports += imports
        return name


def _objection(code: Code, vmap: ast.expr) -> str:
    if isinstance(vmap, ast.Call) and argument(vmap, 3, "axis_name"):
        return f"{code.cite(vmap)} names its axis, so the elements may work together"
    if isinstance(function := code.parent(vmap), ast.FunctionDef):
        return calls_back(code, function)
    for use in code.uses(vmap):
        if (call := code.call_of(use)) and call.keywords:
            return f"{code.cite(call)} gives it keywords"
    # An argument that is not mapped moves into the function that `lax.map` may trace twice.
    if (call := code.call_of(vmap)) and (effect := next(filter(None, (python_effect(code, a) for a in call.args)), "")):
        return effect
    # A lambda that stands for the mapped function looks its names up only when it is called.
    for name in () if code.call_of(vmap) else (node for node in ast.walk(vmap) if isinstance(node, ast.Name)):
        bindings = code.bindings[variable := code.variable(name)]
        if not code.is_inside(variable.scope, vmap) and (len(bindings) > 1 or any(map(code.loops_around, bindings))):
            return f"{code.cite(bindings[-1])} may bind `{name.id}` again before it is called"
    return calls_back(code, vmap)
