"""IPython's cells and magics as plain Python."""

import re
import textwrap
import warnings
from pathlib import Path

from reducer.errors import ReduceError
from reducer.program.size import TOKEN

MAGIC = re.compile(
    r"(?P<indent>\s*)(?P<target>[\w.,\s]+=\s*)?(?P<sigil>%%?(?=[a-zA-Z])|!(?!=))(?P<name>\w*)\s*(?P<rest>.*)"
)
HELP = re.compile(r"\s*(\?{1,2}[\w.]+|[\w.]+\?{1,2})\s*")
TIMEIT_OPTIONS = re.compile(r"(?:-(?:[nrp]\s*\d+|[tcqo]+)\s*)*")
# Cell magics whose body is still Python that runs once.
TRANSPARENT = ("time", "capture", "prun")
# IPython's default is 7 rounds, of as many loops as fill 0.2 s.
TIMEIT_ROUNDS = 7


def read_cells(path: Path) -> list[str]:
    import nbformat  # slow to import, and most programs are not notebooks

    try:
        with warnings.catch_warnings(action="ignore"):
            cells = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4).cells
        return [cell.source.replace("\r\n", "\n") for cell in cells if cell.cell_type == "code"]
    except Exception as error:
        raise ReduceError(
            f"{path.name} is not a notebook that nbformat can read ({error}). Save it again from Jupyter."
        ) from None


def translate_cells(cells: list[str]) -> tuple[str, tuple[str, ...]]:
    """The source, and a notice for each line that was dropped."""
    dropped: list[str] = []
    source = "".join(_translate(cell, dropped).rstrip("\n") + "\n" for cell in cells)
    if re.search(r"(?<![\w.])display\(", source) and not re.search(r"(import|def) .*\bdisplay\b", source):
        source = "display = print\n" + source
    return source, tuple(f"Dropped, and never run: {line}" for line in dropped)


def _translate(cell: str, dropped: list[str]) -> str:
    lines, translated = cell.split("\n"), list[str]()
    depth, quote = 0, ""
    while lines:
        line = lines.pop(0)
        magic = MAGIC.fullmatch(line) if depth <= 0 and not quote else None
        if magic:
            while line.endswith("\\") and lines:
                line = line[:-1] + lines.pop(0)
                magic = MAGIC.fullmatch(line) or magic
            if magic["sigil"] == "%%":
                return "\n".join([*translated, _cell_magic(magic, "\n".join(lines), dropped)])
            line = magic["indent"] + _line_magic(magic, dropped)
        elif not quote and HELP.fullmatch(line):
            dropped.append(line.strip())
            line = ""
        translated.append(line)
        depth, quote = _state_after(line, depth, quote)
    return "\n".join(translated)


def _state_after(line: str, depth: int, quote: str) -> tuple[int, str]:
    """The open brackets and the open long string, inside which `%` and `!` are no magics."""
    code = ""
    for piece in re.split("(\"\"\"|''')", line):
        if piece in ('"""', "'''") and quote in ("", piece):
            quote = "" if quote else piece
        elif not quote:
            code += piece
    return depth + sum((t[0] in "([{") - (t[0] in ")]}") for t in TOKEN.finditer(code)), quote


def _line_magic(magic: re.Match[str], dropped: list[str]) -> str:
    name, rest, target = magic["name"] if magic["sigil"] == "%" else "", magic["rest"], magic["target"] or ""
    if name == "time":
        return target + rest
    if name == "timeit":
        loop, statement = _timeit(rest)
        return f"{loop} {statement}" + (f"\n{magic['indent']}{target}None" if target else "")
    if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)(?:\s*=\s*|\s+)(.*)", rest)):
        return f"import os; os.environ[{setting[1]!r}] = {setting[2]!r}"
    dropped.append(magic[0].strip())
    return f"{target}[]" if target else "pass"


def _cell_magic(magic: re.Match[str], body: str, dropped: list[str]) -> str:
    if magic["name"] in TRANSPARENT:
        return "\n" + _translate(body, dropped)
    if magic["name"] == "timeit":
        loop, setup = _timeit(magic["rest"])
        return f"{setup}\n{loop}\n{textwrap.indent(_translate(body, dropped), '    ')}\n    pass"
    dropped.append(f"the cell that begins {magic[0].strip()}")
    return ""


def _timeit(text: str) -> tuple[str, str]:
    options = found[0] if (found := TIMEIT_OPTIONS.match(text)) else ""
    counts = dict(re.findall(r"-([nr])\s*(\d+)", options))
    return f"for _ in range({int(counts.get('n', 1)) * int(counts.get('r', TIMEIT_ROUNDS))}):", text[len(options) :]
