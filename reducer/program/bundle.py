"""Joins a program and the local modules that it imported into one canonical file."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from reducer.program.apply import STANDARD_IMPORTS
from reducer.program.canonical import canonicalize
from reducer.program.edit import Change, replace, splice
from reducer.program.entry import Entry, check_length, read_source
from reducer.program.program import Tree
from reducer.program.scopes import IMPORT, Variable, fresh_name, imported_name
from reducer.program.syntax import Node

MAIN = "__main__"
Origin = tuple[str, int]


@dataclass(frozen=True)
class Bundle:
    source: str
    origins: list[Origin]
    """File and line, for each line of the source."""
    texts: list[str]
    """The files as the user wrote them."""


@dataclass(frozen=True)
class _ModuleName:
    name: str


class _Module:
    def __init__(self, name: str, path: Path, text: str, package: str) -> None:
        self.name, self.path, self.text, self.package = name, path, text, package
        self.source, self.lines = canonicalize(text)
        self.tree = Tree(self.source)
        self.variables = self.tree.module.scope.variables
        self.imports = sorted(self.tree.find("Import", "ImportFrom"), key=lambda node: node.start)

    def absolute(self, dotted: str) -> str:
        level = len(dotted) - len(dotted.lstrip("."))
        base = self.package.split(".")[: len(self.package.split(".")) - level + 1] if level else []
        return ".".join(filter(None, [*base, dotted[level:]]))

    def target(self, statement: Node) -> tuple[str, str]:
        """The module that an import names, and the attribute that it takes from it."""
        found = IMPORT.match(statement.text)
        assert found is not None
        return (self.absolute(found[1]), found[2]) if found[1] else (found[2], "")


def bundle(entry: Entry, local_modules: Mapping[str, Path], settings: Mapping[str, str]) -> Bundle:
    """`settings` are environment variables to write into the program, as its arguments are."""
    texts = {name: read_source(path) for name, path in local_modules.items() if path != entry.path}
    check_length(sum(text.count("\n") for text in (entry.source, *texts.values())), f"{entry.name} with its modules")
    modules = {MAIN: _Module(MAIN, entry.path, entry.source, entry.package)}
    for name, text in texts.items():
        path = local_modules[name]
        modules[name] = _Module(name, path, text, name if path.name == "__init__.py" else name.rpartition(".")[0])
    bundler = _Bundler(modules)
    for name in (*_with_parents(entry.package), MAIN):
        bundler.include(name)
    preamble = (
        ["import os", *(f"os.environ[{name!r}] = {value!r}" for name, value in settings.items())] if settings else []
    )
    preamble += ["import sys", f"sys.argv[1:] = {list(entry.args)!r}"] if entry.args else []
    lines = [(line, ("", 0)) for line in (*sorted(bundler.futures), *preamble)] + bundler.lines
    return Bundle(
        "".join(f"{line}\n" for line, _ in lines), [origin for _, origin in lines], [entry.source, *texts.values()]
    )


def _with_parents(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: n + 1]) for n in range(len(parts))]


class _Bundler:
    def __init__(self, modules: dict[str, _Module]) -> None:
        self.modules = modules
        self.lines: list[tuple[str, Origin]] = []
        self.futures: set[str] = set()
        self._included: set[str] = set()
        self._imports: set[str] = set()
        self._names = self._choose_names()

    def _is_local(self, name: str) -> bool:
        """Namespace packages have no file, so they are known by their members."""
        return name in self.modules or any(other.startswith(f"{name}.") for other in self.modules)

    def _is_alias(self, module: _Module, variable: Variable) -> bool:
        return bool(variable.imported) and any(
            b.kind != "Name" and self._is_local(module.target(b)[0]) for b in variable.bindings
        )

    def _choose_names(self) -> dict[Variable, str]:
        """Top-level names that clash are numbered. The same import in two modules does not clash."""
        meanings = {name: imported_name(Tree(line + "\n").statements[0])[1] for name, line in STANDARD_IMPORTS.items()}
        everywhere = {name for module in self.modules.values() for name in module.tree.names}
        locals_ = {n.value for m in self.modules.values() for n in m.tree.find("Name") if n.binds and n.scope.parent}
        builtins_used = {name for module in self.modules.values() for name in module.tree.module.scope.free}
        names = {}
        for module in self.modules.values():
            for name, variable in module.variables.items():
                if name == "*" or self._is_alias(module, variable):
                    continue
                meaning = variable.imported or f"{module.name}:{name}"
                # `module.f` becomes `f`, which a local variable of that name would hide.
                hidden = module.name != MAIN and not variable.imported and (name in locals_ or name in builtins_used)
                if hidden or meanings.setdefault(name, meaning) != meaning:
                    name = fresh_name(name, meanings, everywhere)
                    meanings[name] = meaning
                names[variable] = name
        return names

    def _attribute(
        self, module_name: str, name: str, seen: frozenset[object] = frozenset()
    ) -> str | _ModuleName | None:
        module = self.modules.get(module_name)
        if module and (module_name, name) not in seen:
            seen |= {(module_name, name)}
            if name in module.variables:
                return self._meaning(module, module.variables[name], seen)
            for statement in reversed(module.imports):
                source, taken = module.target(statement)
                if taken == "*" and (found := self._attribute(source, name, seen)):
                    return found
        return _ModuleName(f"{module_name}.{name}") if self._is_local(f"{module_name}.{name}") else None

    def _meaning(
        self, module: _Module, variable: Variable, seen: frozenset[object] = frozenset()
    ) -> str | _ModuleName | None:
        if not self._is_alias(module, variable):
            return self._names.get(variable)
        statement = next(binding for binding in variable.bindings if binding.kind != "Name")
        source, taken = module.target(statement)
        return self._attribute(source, taken, seen) if taken else _ModuleName(variable.imported)

    def _renames(self, module: _Module) -> list[Change]:
        changes = []
        for node in module.tree.find("Name"):
            meaning = (
                self._meaning(module, node.variable) if node.variable else self._attribute(module.name, node.value)
            )
            if node.variable is None and module.name != MAIN and node.value in ("__name__", "__file__"):
                relative = os.path.relpath(module.path, self.modules[MAIN].path.parent)
                file = f"__import__('os').path.normpath(__file__ + {'/../' + relative!r})"
                meaning = repr(module.name) if node.value == "__name__" else file
            elif node.variable is None and node.value == "__doc__":
                meaning = '"doc"'  # so that docstrings can go
            while isinstance(meaning, _ModuleName) and node.plays("value", "Attribute"):
                inner = self._attribute(meaning.name, node.parent["attr"].value)
                if inner is None:
                    break
                node, meaning = node.parent, inner
            if isinstance(meaning, _ModuleName):
                meaning = self._namespace(meaning.name)
            if meaning and meaning != node.text:
                changes.append(replace(node, meaning))
                changes += self._global_declaration(node, meaning)
        return changes

    @staticmethod
    def _global_declaration(node: Node, name: str) -> list[Change]:
        """`module.x = 1` in a function must not become a local variable."""
        if not (node.kind == "Attribute" and node.binds and node.scope.parent):
            return []
        return [Change(node.start, node.end, f"globals()[{name!r}]")]

    def _namespace(self, name: str) -> str:
        """For a module that is used as a value."""
        variables = self.modules[name].variables.items() if name in self.modules else ()
        members = ", ".join(f"{key}={self._names[variable]}" for key, variable in variables if variable in self._names)
        return f"__import__('types').SimpleNamespace({members})"

    def include(self, name: str) -> None:
        """Adds a module's lines, if it is local and not there yet, with each module that it imports before its use."""
        if name not in self.modules or name in self._included:
            return
        self._included.add(name)
        module = self.modules[name]
        changes, needed = list(reversed(self._renames(module))), dict[int, list[str]]()
        for statement in module.imports:
            source, taken = module.target(statement)
            if self._is_local(source):
                top = next(node for node in (statement, *statement.ancestors()) if node.parent.kind == "Module")
                needed.setdefault(module.tree.line_of(top.start), []).extend(_with_parents(f"{source}.{taken}"))
                changes.append(Change(statement.start, statement.end, "pass"))
            elif statement.variable in self._names and self._names[statement.variable] != statement.variable.name:
                plain = re.sub(r" as \w+$", "", statement.text)
                changes.append(Change(statement.start, statement.end, f"{plain} as {self._names[statement.variable]}"))
        for number, line in enumerate(splice(module.source, changes).split("\n")[:-1], 1):
            for imported in needed.get(number, ()):
                self.include(imported)
            if line.startswith("from __future__"):
                self.futures.add(line)
            elif line != "pass" and line not in self._imports:
                self.lines.append((line, (str(module.path), module.lines[number - 1])))
            if IMPORT.match(line):
                self._imports.add(line)
