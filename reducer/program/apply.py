"""Turns edits into a candidate: makes them, sweeps up what they left dead, and rejects what cannot run."""

import functools
import re
import sys
import warnings
from collections.abc import Iterable, Iterator

from reducer.program import size
from reducer.program.edit import Change, Edit, delete, splice
from reducer.program.liveness import Liveness, head
from reducer.program.program import KEEP, Program, Tree
from reducer.program.scopes import imported_name
from reducer.program.syntax import FUNCTIONS, Node

# Edits may use these names without importing them.
STANDARD_IMPORTS = {
    "os": "import os",
    "sys": "import sys",
    "time": "import time",
    "timeit": "import timeit",
    "resource": "import resource",
    "partial": "from functools import partial",
    "SimpleNamespace": "from types import SimpleNamespace",
    "jax": "import jax",
    "jnp": "import jax.numpy as jnp",
    "np": "import numpy as np",
}


def apply(program: Program, edits: Iterable[Edit], pinned: frozenset[str] = frozenset()) -> Program | None:
    """None if the result is broken, or has lost what the user asked to keep.

    Statements whose `head` is pinned stay even if nothing reads them. So do those that were dead before:
    they may matter in ways that no analysis sees, so removing them is an edit of its own.
    """
    pinned |= _dead_heads(program.source, pinned)
    known_unbound = {name.value for name in program.tree.unbound}
    edited = program.with_source(_with_blocks_filled(splice(program.source, (c for e in edits for c in e.changes))))
    try:
        tree = edited.tree
    except (SyntaxError, RecursionError):
        return None
    liveness = Liveness(tree, pinned)
    unbound = {name.value for name in tree.unbound if name.statement in liveness.live}
    if unbound - known_unbound - STANDARD_IMPORTS.keys() and "import *" not in program.source:
        return None
    cleanup = [*map(delete, liveness.dead), *_dangling_commas(tree), _imports(tree, unbound)]
    candidate = program.with_source(_with_blocks_filled(splice(edited.source, cleanup)))
    if candidate.kept_lines != program.kept_lines or _kept_packages(candidate) != _kept_packages(program):
        return None
    # A program in syntax newer than this Python's is left to libcst and the trial.
    return candidate if _compiles(candidate.source) or not _compiles(program.source) else None


def swept(program: Program, pinned: frozenset[str]) -> Program:
    """Without all that is dead, however long it has been so."""
    dead = Liveness(program.tree, pinned).dead
    return program.with_source(_with_blocks_filled(splice(program.source, map(delete, dead))))


def with_imports(program: Program) -> Program:
    tree = program.tree
    return program.with_source(splice(program.source, [_imports(tree, {name.value for name in tree.unbound})]))


@functools.lru_cache(maxsize=4)
def _dead_heads(source: str, pinned: frozenset[str]) -> frozenset[str]:
    return frozenset(head(s) for s in Liveness(Program(source).tree, pinned).dead if s.kind != "Pass")


def _kept_packages(program: Program) -> frozenset[str]:
    return program.kept_imports & set(size.libraries(program.source).values())


@functools.lru_cache(maxsize=4)
def _compiles(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "candidate", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return False
    return True


def _with_blocks_filled(source: str) -> str:
    lines = [line for line in source.split("\n") if line.strip()]
    filled = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        depth = len(line) - len(line.lstrip())
        empty = line.removesuffix(KEEP).endswith(":") and len(following) - len(following.lstrip()) <= depth
        if not empty:
            filled.append(line)
        elif line.strip() != "else:":
            filled += [line, " " * (depth + 4) + "pass"]
    return "".join(line + "\n" for line in filled)


def _dangling_commas(tree: Tree) -> Iterator[Change]:
    for node in tree.find("Call", "List", "Set", "Dict", "Tuple", "Subscript", *FUNCTIONS):
        items: list[Node] = [
            child for child in node.children if child.kind == "Param" or child.role in ("args", "elements", "slice")
        ]
        if node.get("posonly_ind"):
            continue
        if items and not (node.kind == "Tuple" and len(items) == 1):
            end = items[-1].outer[1]
            if comma := re.compile(", ?").match(node.source, end, node.outer[1]):
                yield Change(end, comma.end(), "")
        elif items and node.source.startswith(", ", items[0].outer[1]):
            yield Change(items[0].outer[1] + 1, items[0].outer[1] + 2, "")


def _imports(tree: Tree, unbound: set[str]) -> Change:
    """They go where the first library is imported, since `os.environ` lines before that must stay before it."""
    position = 0
    for statement in tree.module.children:
        is_import = statement.kind in ("Import", "ImportFrom")
        uses_missing = any(name.value in unbound for name in statement.find("Name"))
        if uses_missing or is_import and imported_name(statement)[1].partition(".")[0] not in sys.stdlib_module_names:
            position = statement.lines[0]
            break
    return Change(
        position, position, "".join(f"{line}\n" for name, line in STANDARD_IMPORTS.items() if name in unbound)
    )
