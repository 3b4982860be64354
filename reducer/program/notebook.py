"""IPython's cells as plain Python. IPython turns magics into calls, and those that mean something here are kept."""

import ast
import builtins
import inspect
import re
import textwrap
import warnings
from pathlib import Path
from typing import NamedTuple

from reducer.errors import ReduceError

CALL = re.compile(
    r"^(?P<indent>[ \t]*)(?P<target>[^#\n]+?=\s*)??get_ipython\(\)\.(?P<method>run_\w+_magic|system|getoutput|magic)"
    r"(?P<arguments>\(.*\))[ \t]*$",
    re.MULTILINE,
)
# IPython would end it with its line, and a statement that was pasted after it may have several.
TIMED_STATEMENT = re.compile(r"^([ \t]*)%time +(?!--)(?=.*[(\[{])", re.MULTILINE)
FUTURE = re.compile(r"^from __future__ import annotations$", re.MULTILINE)
# What may stand before a magic's statement.
OPTIONS = {
    "timeit": re.compile(r"(?:-[tcqo]*(?:[nrp]\s*\d+|v\s*(?P<result>\w+)|[tcqo]\b)\s*)*"),
    "prun": re.compile(r"""(?:-[rq]*(?:[DlsT]\s*(?:"[^"]*"|'[^']*'|\S+)|[rq]\b)\s*)*"""),
    "time": re.compile(r"(?:--no-raise-error\s*)?"),
}
# Magics whose body is still Python that runs once.
TRANSPARENT = ("time", "capture", "prun")
# IPython's default is 7 rounds, of as many loops as fill 0.2 s.
TIMEIT_ROUNDS = 7
# IPython's own names, for a program that uses one and does not define it.
BUILTINS = {"display": "print", "get_ipython": "lambda: None"}
# What `%timeit -o` gives is only ever printed or plotted.
TIMEIT_RESULT = "__import__('types').SimpleNamespace(average=1.0, best=1.0, worst=1.0, stdev=0.0, timings=[1.0])"


class Translated(NamedTuple):
    source: str
    notices: tuple[str, ...]
    cell_starts: tuple[int, ...]
    """The line of the source on which each cell begins."""


def read_cells(path: Path) -> list[str]:
    """One that is not code is empty."""
    import nbformat  # slow to import, and most programs are not notebooks

    try:
        with warnings.catch_warnings(action="ignore"):
            cells = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4).cells
        return [cell.source.replace("\r\n", "\n") if cell.cell_type == "code" else "" for cell in cells]
    except Exception as error:
        raise ReduceError(
            f"{path.name} is not a notebook that nbformat can read ({error}). Save it again from Jupyter."
        ) from None


def translate_cells(cells: list[str]) -> Translated:
    dropped: list[str] = []
    texts = [_awaited(_translate(cell, dropped)).rstrip("\n") + "\n" for cell in cells]
    # A cell may have it, and a file only at its top.
    postpones = any(FUTURE.search(text) for text in texts)
    texts = [FUTURE.sub("", text) for text in texts]
    source = "".join(texts)
    preface = "from __future__ import annotations\n" * postpones + "".join(
        f"{name} = {value}\n"
        for name, value in BUILTINS.items()
        if re.search(rf"(?<![\w.]){name}\(", source) and not re.search(rf"(import|def) .*\b{name}\b", source)
    )
    starts = [1 + preface.count("\n")]
    for text in texts[:-1]:
        starts.append(starts[-1] + text.count("\n"))
    return Translated(preface + source, tuple(f"Dropped, and never run: {line}" for line in dropped), tuple(starts))


def _translate(cell: str, dropped: list[str]) -> str:
    from IPython.core.inputtransformer2 import TransformerManager  # slow to import

    # Colab lets comments stand above a cell's magic.
    cell = re.sub(r"\A(?:[ \t]*(?:#.*)?\n)+(?=%%)", lambda above: "\n" * above[0].count("\n"), cell)
    transform, blank = TransformerManager().transform_cell, re.match(r"(?:[ \t]*\n)*", cell)
    python = transform(TIMED_STATEMENT.sub(r"\1", cell))
    if len(cell.strip().splitlines()) == 1 and re.match(r"\s*\w+ +[\w./~-]", cell) and _code(python) is None:
        python = transform(f"%{cell.strip()}")  # alone in its cell, a magic needs no sign
    return "\n" * (blank[0].count("\n") if blank else 0) + CALL.sub(lambda call: _plain(call, dropped), python)


def _plain(call: re.Match[str], dropped: list[str]) -> str:
    try:
        arguments = ast.literal_eval(f"[{call['arguments'][1:-1]}]")
    except (SyntaxError, ValueError):
        arguments = [call["arguments"]]
    name, line, body = (*arguments, "")[:3] if call["method"].startswith("run_") and arguments[1:] else ("", "", "")
    target, is_cell = call["target"] or "", call["method"] == "run_cell_magic"
    found = OPTIONS[name].match(line) if name in OPTIONS else None
    options, line = (found[0], line[found.end() :]) if found else ("", line)
    if name in TRANSPARENT:
        first_line = line if name == "prun" else ""
        code = f"{first_line}\n{_translate(body, dropped)}" if is_cell else target + line
        if "--no-raise-error" in options:
            code = _ignoring_errors(code)
    elif name == "timeit":
        counts = dict(re.findall(r"-[tcqo]*([nr])\s*(\d+)", options))
        if found and found["result"]:
            target += f"{found['result']} = "
        loop = f"for _ in range({int(counts.get('n', 1)) * int(counts.get('r', TIMEIT_ROUNDS))}):"
        setup, timed = (line + "\n", _translate(body, dropped)) if is_cell else ("", line)
        code = f"{setup}{loop}\n{textwrap.indent(timed.rstrip() or 'pass', '    ')}"
        code += f"\n{target}{TIMEIT_RESULT}" if target else ""
    elif name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.*)", line)):
        code = f"import os; os.environ[{setting[1]!r}] = {_expanded(setting[2])}"
    else:
        shown = f"%{name} {line}".strip() if name else f"!{arguments[0]}"
        dropped.append(f"the cell that begins %{shown}" if is_cell else shown)
        code = f"{target}[]" if target else "pass"
    return textwrap.indent(code, call["indent"])


def _ignoring_errors(code: str) -> str:
    body = textwrap.indent(code.strip("\n") or "pass", "    ")
    return f"with __import__('contextlib').suppress(Exception):\n{body}"


def _expanded(text: str) -> str:
    """An expression for a magic's argument, with `$name` and `{expression}` filled in as IPython does.

    Where a name is not the notebook's, as in `$PATH`, IPython leaves the whole text as it is.
    """
    from IPython.utils.text import DollarFormatter  # slow to import

    try:
        parts = list(DollarFormatter().parse(text))
        fields = [ast.parse(field.strip(), mode="eval") for _, field, _, _ in parts if field is not None]
    except (SyntaxError, ValueError):
        return repr(text)
    template = "".join(
        literal.replace("{", "{{").replace("}", "}}")
        + ("" if field is None else f"{{{f'!{conversion}' if conversion else ''}:{spec}}}")
        for literal, field, spec, conversion in parts
    )
    if not fields:
        return repr(template.format())
    filled = f"{template!r}.format({', '.join(map(ast.unparse, fields))})"
    nodes = [node for field in fields for node in ast.walk(field) if isinstance(node, ast.Name)]
    bound = {node.id for node in nodes if isinstance(node.ctx, ast.Store)} | set(dir(builtins))
    names = sorted({node.id for node in nodes} - bound)
    is_known = " and ".join(f"{name!r} in globals() | locals()" for name in names)
    return f"{filled} if {is_known} else {text!r}" if names else filled


def _code(python: str) -> object | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(python, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _awaited(python: str) -> str:
    """A cell with `await` outside any function becomes a coroutine, whose variables are still the notebook's."""
    if not getattr(_code(python), "co_flags", 0) & inspect.CO_COROUTINE:
        return python
    tree = ast.parse(python)
    stored = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    stored |= {(a.asname or a.name).partition(".")[0] for a in ast.walk(tree) if isinstance(a, ast.alias)}
    stored |= {name for statement in tree.body if (name := getattr(statement, "name", ""))}
    declared = f"global {', '.join(sorted(stored))}\n" * bool(stored)
    body = textwrap.indent(declared + ast.unparse(tree), "    ")
    return f"async def _cell():\n{body}\nimport asyncio\nasyncio.run(_cell())\n"
