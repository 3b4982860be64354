"""A program and the local modules that it imported, as one canonical file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from reducer.program import modules
from reducer.program.canonical import canonicalize
from reducer.program.entry import Entry, check_length, check_nesting, read_source
from reducer.program.modules import MAIN

FUTURE = "from __future__ import annotations"
POSTPONES = re.compile(r"^from __future__ import (?:\([^)]*|.*)\bannotations\b", re.MULTILINE)
Origin = tuple[str, int]
Lines = list[tuple[str, Origin]]


@dataclass(frozen=True)
class Project:
    entry: Entry
    paths: Mapping[str, Path]
    texts: Mapping[str, str]
    """By module, the program's own last."""

    @classmethod
    def read(cls, entry: Entry, local_modules: Mapping[str, Path]) -> "Project":
        paths = {name: path for name, path in local_modules.items() if name != MAIN}
        texts = {name: read_source(path) for name, path in paths.items()} | {MAIN: entry.source}
        check_length(sum(text.count("\n") for text in texts.values()), f"{entry.name} with its modules")
        for name, path in paths.items():
            check_nesting(texts[name], path.name)
        return cls(entry, paths | {MAIN: entry.path}, texts)


@dataclass(frozen=True)
class Bundle:
    source: str
    origins: list[Origin]
    """File and line, for each line of the source."""


def bundle(project: Project, settings: Mapping[str, str]) -> Bundle:
    """`settings` are environment variables to write into the program, as its arguments are."""
    entry, postpones = project.entry, all(map(POSTPONES.search, project.texts.values()))
    bodies = {name: _lines(text, project.paths[name], postpones) for name, text in project.texts.items()}
    preamble = ["import os"] * bool(settings) + [f"os.environ[{key!r}] = {value!r}" for key, value in settings.items()]
    preamble += ["import sys", f"sys.argv[1:] = {list(entry.args)!r}"] if entry.args else []
    if entry.package and len(bodies) > 1:
        preamble += [f"__package__ = {entry.package!r}", f"import {entry.package}"]  # as `python -m` does
    bodies[MAIN][:0] = _made_up(preamble)
    lines = _made_up([FUTURE] * postpones) + (_in_blocks(bodies, project) if len(bodies) > 1 else bodies[MAIN])
    return Bundle("".join(f"{line}\n" for line, _ in lines), [origin for _, origin in lines])


def _lines(text: str, path: Path, postpones: bool) -> Lines:
    """A file has one way to evaluate annotations, so those of a module that differs are quoted."""
    source, numbers = canonicalize(text, quote_annotations=bool(POSTPONES.search(text)) and not postpones)
    lines = source.split("\n")[:-1]
    if "__doc__" in source and re.match(r"[ru]?['\"]", lines[0]):
        lines[0] = f"__doc__ = {lines[0]}"
    return [
        (line, (str(path), number))
        for line, number in zip(lines, numbers, strict=True)
        if not line.startswith("from __future__")
    ]


def _in_blocks(bodies: Mapping[str, Lines], project: Project) -> Lines:
    files = {name: os.path.relpath(path, project.entry.path.parent) for name, path in project.paths.items()}
    del files[MAIN]
    for name, file in list(files.items()):
        folder = os.path.dirname(file.removesuffix("/__init__.py"))
        for parent in modules.with_parents(name)[-2::-1]:
            files.setdefault(parent, os.path.join(folder, "__init__.py"))  # a namespace package has no file
            folder = os.path.dirname(folder)
    lines = _made_up(modules.loader(files).splitlines())
    for name, body in bodies.items():
        lines += _made_up([modules.header(name)] * bool(body)) + [(f"    {line}", origin) for line, origin in body]
    return lines


def _made_up(lines: list[str]) -> Lines:
    return [(line, ("", 0)) for line in lines]
