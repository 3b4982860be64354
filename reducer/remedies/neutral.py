"""Remedies choose telling names. A repro's twin must pass the leak check, so it gets neutral ones."""

import ast
import re

from reducer.program.edit import Change, splice
from reducer.program.scopes import fresh_name
from reducer.program.vocabulary import NAMES_BY_ROLE, is_neutral
from reducer.remedies.file import File

WORD = re.compile(r"\w+")


def with_neutral_names(patched: str, repro: str) -> str:
    """Only what the patch defines is renamed."""
    file, old, taken = File("", patched), set(WORD.findall(repro)), set(WORD.findall(patched))
    renames = dict[str, str]()
    for node in file.nodes:
        if (name := _defined_by(node)) and name not in old and name not in renames and not is_neutral(name):
            role = "f" if isinstance(node, ast.FunctionDef) else "x"
            free = (each for each in NAMES_BY_ROLE[role].split() if each not in taken)
            renames[name] = next(free, fresh_name(role, taken))
            taken.add(renames[name])
    changes = []
    for node in file.nodes:
        if isinstance(node, ast.Name | ast.arg | ast.FunctionDef):
            name = node.id if isinstance(node, ast.Name) else _defined_by(node)
            if name in renames and (found := re.compile(rf"\b{name}\b").search(patched, file.start(node))):
                changes.append(Change(*found.span(), renames[name]))
    return splice(patched, changes)


def _defined_by(node: ast.AST) -> str:
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
            return name
    return ""
