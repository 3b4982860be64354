"""Carries changes of a notebook's script back into its cells. Outputs, metadata and layout stay as they were saved."""

import ast
import bisect
import difflib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from reducer.program.edit import Change, splice
from reducer.program.notebook import read_cells, translate_cells

BETWEEN_VALUES = re.compile(r"[\s,:]*")
Span = tuple[int, int]


def read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig")


def with_script(path: Path, script: str) -> str | None:
    """The file's text with cells that make this script. None if there is none, as for a change inside a magic."""
    old, text = read_cells(path), read(path)
    new, cells = _edited_cells(old, script), _member(text, text.index("{"), "cells")
    if new is None or cells is None or not _is_same_code(translate_cells(new).source, script):
        return None
    changes = []
    for (start, _), before, after in zip(_values(text, cells[0]), old, new, strict=True):
        if before != after and (source := _member(text, start, "source")):
            changes.append(Change(*source, _saved_like(text[slice(*source)], after, text.isascii())))
    return splice(text, changes)


def _edited_cells(cells: list[str], script: str) -> list[str] | None:
    """A line of a cell is the line of the script that is as far from the cell's start, unless a magic adds lines."""
    source, _, starts = translate_cells(cells)
    old, new, edited = source.split("\n"), script.split("\n"), [cell.split("\n") for cell in cells]
    for tag, start, end, first, last in reversed(difflib.SequenceMatcher(None, old, new, False).get_opcodes()):
        if tag == "equal":
            continue
        goes_on = tag == "insert" and new[first].startswith((" ", "\t", "import ")) and start >= starts[0]
        # The line that it replaces, follows or precedes. A cell of text stands in the script as an empty line.
        anchor = start - 1 if goes_on else next((i for i in range(start, len(old)) if old[i].strip()), start - 1)
        number = bisect.bisect_right(starts, anchor + 1) - 1
        ours = old[starts[number] - 1 : (*starts, len(old))[number + 1] - 1]
        at = _same_line(ours, cells[number].split("\n"), anchor + 1 - starts[number]) if number >= 0 else None
        if at is None:
            return None
        at = max(0, at + start - anchor)
        edited[number][at : at + end - start] = new[first:last]
    return ["\n".join(lines) for lines in edited]


def _same_line(translated: list[str], written: list[str], index: int) -> int | None:
    blocks = difflib.SequenceMatcher(None, translated, written, False).get_matching_blocks()
    return next((block.b + index - block.a for block in blocks if block.a <= index < block.a + block.size), None)


def _is_same_code(ours: str, theirs: str) -> bool:
    try:
        return ast.dump(ast.parse(ours)) == ast.dump(ast.parse(theirs))
    except SyntaxError:
        return False


def _values(text: str, start: int) -> Iterator[Span]:
    """Of the JSON array or object that begins there. An object's keys count as values."""
    decoder, at = json.JSONDecoder(), start + 1
    while (gap := BETWEEN_VALUES.match(text, at)) and text[gap.end()] not in "]}":
        at = decoder.raw_decode(text, gap.end())[1]
        yield gap.end(), at


def _member(text: str, start: int, name: str) -> Span | None:
    spans = _values(text, start)
    return next((value for key, value in zip(spans, spans, strict=True) if text[slice(*key)] == f'"{name}"'), None)


def _saved_like(saved: str, source: str, is_ascii: bool) -> str:
    """As one string or as a list of lines, whichever it was. Lines that stay keep their spelling."""
    if "\\r\\n" in saved and "\r\n" in "".join(json.loads(saved)):
        source = source.replace("\n", "\r\n")
    if saved.startswith('"'):
        return json.dumps(source, ensure_ascii=is_ascii)
    spans = list(_values(saved, 0))
    spelled = {json.loads(saved[start:end]): saved[start:end] for start, end in spans}
    lines = (spelled.get(line) or json.dumps(line, ensure_ascii=is_ascii) for line in re.findall(r".*\n|.+", source))
    opening, closing = saved[: spans[0][0]], saved[spans[-1][1] :]
    return opening + (saved[spans[0][1] : spans[1][0]] if spans[1:] else f",{opening[1:]}").join(lines) + closing
