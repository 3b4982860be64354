"""A first, coarse cut of a large project, by Python's own parser, which is a hundred times as quick as libcst.

Lines keep their numbers. What is left is a candidate like any other.
"""

import ast
import bisect
import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from reducer import deadline
from reducer.program.bundle import Project

# libcst takes some seconds for so many lines, or a table of so many items.
LARGE = 2000
CHARACTERS_PER_LINE = 80
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
NAME = re.compile(r"[^\W\d]\w*")


def is_large(project: Project) -> bool:
    return sum(map(_as_many_lines, project.texts.values())) > LARGE


def _as_many_lines(text: str) -> int:
    return max(text.count("\n") + text.count(",") // 10, len(text) // CHARACTERS_PER_LINE)


def skimmed(project: Project, called: Mapping[str, Collection[tuple[int, str | None]]], boldly: bool) -> Project:
    """Without the bodies of functions that never ran. `called` has the first lines of the others, by file.

    Boldly, also without what nothing reads, with long tables made of their first row, and with a long function that
    always gave the same whole number as that number.
    """
    texts = dict(project.texts)
    for name, text in project.texts.items():
        with contextlib.suppress(SyntaxError):  # newer than this Python
            texts[name] = _without_idle_bodies(text, dict(called.get(str(project.paths[name]), ())), boldly)
    if boldly:
        modules_with = Counter(word for text in texts.values() for word in set(NAME.findall(text)))
        for name, text in texts.items():
            with contextlib.suppress(SyntaxError):
                texts[name] = _without_unread(text, {word for word in NAME.findall(text) if modules_with[word] > 1})
    return replace(project, texts=texts)


def _without_idle_bodies(text: str, called: Mapping[int, str | None], boldly: bool) -> str:
    lines = text.encode().split(b"\n")
    changes = list(_idle(ast.parse(text), called, boldly))
    for first, last, new in sorted(changes, key=lambda change: (-change[0].lineno, -change[0].col_offset)):
        if not _is_kept(lines, first, last):
            _put(lines, first, last, new)
    return b"\n".join(lines).decode()


def _idle(tree: ast.Module, called: Mapping[int, str | None], boldly: bool) -> Iterator[tuple[ast.stmt, ast.stmt, str]]:
    pending: list = [tree]
    while pending:
        deadline.check()
        node = pending.pop()
        if isinstance(node, FUNCTIONS) and first_line(node) not in called:
            is_generator = any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in ast.walk(node))
            yield node.body[0], node.body[-1], "yield from ()" if is_generator else "pass"
        elif boldly and isinstance(node, FUNCTIONS) and (number := called[first_line(node)]) and _is_long(node):
            yield node.body[0], node.body[-1], f"return {number}"
        elif boldly and isinstance(node, ast.List | ast.Tuple) and len(node.elts) > LARGE // 10:
            row = ast.unparse(type(node)(node.elts[:1], ast.Load()))
            yield node, node, f"({row} * {len(node.elts)})"  # type: ignore[misc]
        else:
            pending += ast.iter_child_nodes(node)


def _without_unread(text: str, read_elsewhere: set[str]) -> str:
    lines, body = text.encode().split(b"\n"), ast.parse(text).body
    spans = [(first_line(statement) - 1, statement.end_lineno or 0) for statement in body]
    sources = [b" ".join(lines[first:last]).decode() for first, last in spans]
    # One that shares its line, or has a mark, stays.
    names = ["" if ";" in source or "reduce:" in source else _sets(s) for s, source in zip(body, sources, strict=True)]
    needed = _needed(body, names, read_elsewhere)
    for index, (first, last) in enumerate(spans):
        if index not in needed:
            lines[first:last] = [b""] * (last - first)
    return b"\n".join(lines).decode()


def _needed(body: list[ast.stmt], names: list[str], read_elsewhere: set[str]) -> set[int]:
    """A statement needs the last before it that set each name that it reads. A function needs the later ones too."""
    setters: dict[str, list[int]] = defaultdict(list)
    for index, name in enumerate(names):
        setters[name].append(index)
    not_yet_wanted = {name: list(indices) for name, indices in setters.items()}
    wanted, needed = [index for index, name in enumerate(names) if not name or name in read_elsewhere], set[int]()
    while wanted:
        deadline.check()
        if (index := wanted.pop()) in needed:
            continue
        needed.add(index)
        nodes = list(ast.walk(body[index]))
        reads = {node.id for node in nodes if isinstance(node, ast.Name) and not _is_target(node, body[index])}
        reads |= {node.value for node in nodes if isinstance(node, ast.Constant) and type(node.value) is str}
        has_function = any(isinstance(node, (*FUNCTIONS, ast.Lambda)) for node in nodes)
        for name in filter(setters.__contains__, reads - {""}):
            if earlier := bisect.bisect_left(setters[name], index):
                wanted.append(setters[name][earlier - 1])
            while has_function and not_yet_wanted[name] and not_yet_wanted[name][-1] > index:
                wanted.append(not_yet_wanted[name].pop())
    return needed


def _is_target(name: ast.Name, statement: ast.stmt) -> bool:
    return name in getattr(statement, "targets", ()) and isinstance(statement, ast.Assign)


def _sets(statement: ast.stmt) -> str:
    """The one name that it binds, if that is all it is for. A decorator or a base class may register it."""
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        name = getattr(statement.targets[0], "id", "")
    else:
        is_plain = isinstance(statement, (*FUNCTIONS, ast.ClassDef)) and not statement.decorator_list
        name = statement.name if is_plain and not getattr(statement, "bases", ()) else ""  # type: ignore[attr-defined]
    return "" if name.startswith("__") else name


def _is_long(statement: ast.stmt) -> bool:
    return (statement.end_lineno or 0) - statement.lineno > LARGE // 10


def first_line(statement: ast.stmt | ast.expr) -> int:
    return min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))


def _is_kept(lines: list[bytes], first: ast.stmt, last: ast.stmt) -> bool:
    return any(b"reduce:" in line for line in lines[first.lineno - 1 : last.end_lineno])


def _put(lines: list[bytes], first: ast.stmt, last: ast.stmt, text: str) -> None:
    start, end = first_line(first) - 1, last.end_lineno or 0
    line = lines[start][: first.col_offset] + text.encode() + lines[end - 1][last.end_col_offset :]
    lines[start:end] = [line, *[b""] * (end - start - 1)]
