"""A unified diff that `patch -p1` applies to a file as it is on disk, whatever its line ends and encoding."""

import codecs
import difflib
import os
import re
import tokenize
from pathlib import Path

# Python also ends a line at a bare CR, but `patch` and `git apply` do not.
LINE_OF_A_PATCH = re.compile(rb"[^\n]*\n|[^\n]+")


def unified(path: Path, before: str, after: str, root: Path) -> bytes:
    """`before` is the file's text as the tool read it."""
    with tokenize.open(path) as file:
        encoding = file.encoding.removesuffix("-sig")
    data = path.read_bytes()
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    old = data.removeprefix(mark).splitlines(keepends=True)
    ending = old[0][len(old[0].rstrip(b"\r\n")) :] or b"\n"
    # Blank lines at the end stay as they are.
    read, changed, new = before.rstrip("\n").split("\n"), after.rstrip("\n").split("\n"), list[bytes]()
    for tag, start, end, first, last in difflib.SequenceMatcher(None, read, changed, False).get_opcodes():
        new += old[start:end] if tag == "equal" else [line.encode(encoding) + ending for line in changed[first:last]]
    new += old[len(read) :]
    new = [*(line if line.endswith((b"\n", b"\r")) else line + ending for line in new[:-1]), new[-1]]
    old, new = (LINE_OF_A_PATCH.findall(mark + b"".join(lines)) for lines in (old, new))
    name = os.fsencode(os.path.relpath(path.resolve(), root))
    tab = b"\t" * (b" " in name)  # tells `patch` where the name ends
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + name + tab, b"b/" + name + tab)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def changed_lines(before: str, after: str) -> list[str]:
    """For a reader. They are indented and have no header, so `patch` cannot take them for a diff."""
    lines = list(difflib.unified_diff(before.split("\n"), after.split("\n"), n=0, lineterm=""))[2:]
    return [f"    {line}".rstrip() for line in lines if not line.startswith("@@")]
