"""A number that is static is compiled in, so each new value is a new compile."""

import ast
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, File, Patch

ADVICE = "let the changing argument be traced, not static"


def trace_static_argument(case: Case) -> Iterator[Patch]:
    if case.recompiled_for != "new static values" or not (site := case.call()):
        return
    file, call = site
    arguments: list[tuple[object, ast.expr]] = [*enumerate(call.args), *((k.arg, k.value) for k in call.keywords)]
    changing = {
        key: value
        for key, value in arguments
        if any(isinstance(name, ast.Name) and name.id in case.culprit.varying for name in ast.walk(value))
    }
    options = []
    if defined := case.function():
        names = [parameter.arg for parameter in defined[1].args.args]
        keys = {*changing, *(names[key] for key in changing if isinstance(key, int) and key < len(names))}
        keys |= {index for index, name in enumerate(names) if name in changing}
        jits = [jit for jit in defined[0].jits_of(defined[1]) if isinstance(jit, ast.Call)]
        options = [(jit, k) for jit in jits for k in jit.keywords if (k.arg or "").startswith("static_arg")]
        if options:
            yield Patch(ADVICE, defined[0], [_without(defined[0], *option, keys) for option in options])
    if changing and not options:
        # A library's `jit` that sorts the arguments itself takes all but arrays for static.
        asarray, changes = file.name_for("jax.numpy.asarray")
        yield Patch(
            ADVICE, file, changes + [c for value in changing.values() for c in file.wrap(value, f"{asarray}(", ")")]
        )


def _without(file: File, jit: ast.Call, option: ast.keyword, keys: set[object]) -> Change:
    """The option without these arguments, or without any if that leaves none, or they are not known."""
    items = [item for item in getattr(option.value, "elts", ()) if getattr(item, "value", None) not in keys]
    if items and keys:
        return file.replace(option.value, f"({', '.join(map(file.text_of, items))}{',' * (len(items) == 1)})")
    if len(jit.keywords) == 1 == len(jit.args) and file.meaning(jit.func) == "functools.partial":
        return file.replace(jit, file.text_of(jit.args[0]))
    if not jit.args:
        return file.replace(option.value, "()")
    return Change(file.text.rindex(",", 0, file.start(option)), file.end(option), "")
