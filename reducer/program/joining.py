"""Joins the modules of a candidate into one. It is a guess, like any edit: Python has ways to tell the difference."""

import re
import textwrap
from dataclasses import dataclass

from reducer.program import modules
from reducer.program.apply import STANDARD_IMPORTS, with_imports
from reducer.program.edit import Change, replace, splice
from reducer.program.modules import MAIN, with_parents
from reducer.program.program import Program, Tree
from reducer.program.scopes import IMPORT, Variable, fresh_name, imported_name
from reducer.program.syntax import Node

IMPORT_BY_NAME = "importlib.import_module"


@dataclass(frozen=True)
class _ModuleName:
    name: str


class _Module:
    def __init__(self, name: str, file: str, source: str, package: str) -> None:
        self.name, self.file, self.source, self.package = name, file, source, package
        self.tree = Tree(self.source)
        self.variables = self.tree.module.scope.variables
        self.imports = sorted(self.tree.find("Import", "ImportFrom"), key=lambda node: node.start)
        self.starred = [source for source, taken in map(self.target, self.imports) if taken == "*"]

    def absolute(self, dotted: str) -> str:
        level = len(dotted) - len(dotted.lstrip("."))
        base = self.package.split(".")[: len(self.package.split(".")) - level + 1] if level else []
        return ".".join(filter(None, [*base, dotted[level:]]))

    def target(self, statement: Node) -> tuple[str, str]:
        """The module that an import names, and the attribute that it takes from it."""
        found = IMPORT.match(statement.text)
        assert found is not None
        return (self.absolute(found[1]), found[2]) if found[1] else (found[2], "")


def joined(program: Program) -> Program:
    source, files = program.source, modules.files_of(program.source)
    bodies = {block.name: textwrap.dedent(source[block.body : block.end]) for block in modules.blocks(source)}
    package = re.search(r"^__package__ = '(.*)'\n", main := bodies.get(MAIN, ""), re.MULTILINE)
    found = {MAIN: _Module(MAIN, "", main.replace(package[0], "") if package else main, package[1] if package else "")}
    for name, file in files.items():
        package_of = name if file.endswith("__init__.py") else name.rpartition(".")[0]
        found[name] = _Module(name, file, bodies.get(name, ""), package_of)
    joiner = _Joiner(found)
    joiner.include(MAIN)
    in_every_module = modules.BLOCK.sub("", modules.LOADER_TEXT.sub("", source))
    return with_imports(program.with_source(in_every_module + "".join(f"{line}\n" for line in joiner.lines)))


class _Joiner:
    def __init__(self, found: dict[str, _Module]) -> None:
        self.modules = found
        self.lines: list[str] = []
        self._included: set[str] = set()
        self._imports: set[str] = set()
        self._names = self._choose_names()

    def _is_local(self, name: str) -> bool:
        return name in self.modules

    def _is_alias(self, module: _Module, variable: Variable) -> bool:
        """One that is also assigned to is a variable of its own."""
        return all(b.kind != "Name" and self._is_local(module.target(b)[0]) for b in variable.bindings)

    def _choose_names(self) -> dict[Variable, str]:
        """Top-level names that clash are numbered. The same import in two modules does not clash."""
        meanings = {name: imported_name(Tree(line + "\n").statements[0])[1] for name, line in STANDARD_IMPORTS.items()}
        everywhere = {name for module in self.modules.values() for name in module.tree.names}
        bound = [name for module in self.modules.values() for name in module.tree.find("Name") if name.binds]
        locals_ = {name.value for name in bound if name.scope.parent and name.scope.node.kind != "ClassDef"}
        # `module.f`, and `g` for an `f` imported as `g`, become `f`, which a local variable of that name would hide.
        spelled_otherwise = {node["attr"].value for m in self.modules.values() for node in m.tree.find("Attribute")}
        spelled_otherwise |= {m.target(s)[1] for m in self.modules.values() for s in m.imports if " as " in s.text}
        locals_ &= spelled_otherwise
        builtins_used = {name for module in self.modules.values() for name in module.tree.module.scope.free}
        names = {}
        for module in self.modules.values():
            for name, variable in module.variables.items():
                if name == "*" or self._is_alias(module, variable):
                    continue
                is_foreign = variable.imported and all(binding.kind != "Name" for binding in variable.bindings)
                meaning = variable.imported if is_foreign else f"{module.name}:{name}"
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
            for source in reversed(module.starred):
                if found := self._attribute(source, name, seen):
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
        for node in (*module.tree.find("Name"), *self._imports_by_name(module)):
            meaning = self._meaning_at(module, node)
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

    def _meaning_at(self, module: _Module, node: Node) -> str | _ModuleName | None:
        if node.kind == "Call":
            return _ModuleName(node.positional[0].text[1:-1])
        if node.variable:
            return self._meaning(module, node.variable)
        if module.name != MAIN and node.value == "__file__":
            return f"__import__('os').path.normpath(__file__ + {'/../' + module.file!r})"
        if module.name != MAIN and node.value == "__name__":
            return repr(module.name)
        return self._attribute(module.name, node.value)

    def _imports_by_name(self, module: _Module) -> list[Node]:
        calls = [call for call in module.tree.find("Call") if call.callee == IMPORT_BY_NAME and call.positional]
        return [call for call in calls if self._is_local(call.positional[0].text[1:-1])]

    @staticmethod
    def _global_declaration(node: Node, name: str) -> list[Change]:
        """`module.x = 1` in a function must not become a local variable."""
        if not (node.kind == "Attribute" and node.binds and node.scope.parent):
            return []
        return [Change(node.start, node.end, f"globals()[{name!r}]")]

    def _namespace(self, name: str) -> str:
        """For a module that is used as a value."""
        meanings = {key: self._attribute(name, key) for key in self.modules[name].variables if key != "*"}
        members = ", ".join(f"{key}={meaning}" for key, meaning in meanings.items() if isinstance(meaning, str))
        return f"SimpleNamespace({members})"

    def include(self, name: str) -> None:
        """Adds a module's lines, if it is local and not there yet, with each module that it imports before its use."""
        if name not in self.modules or name in self._included:
            return
        self._included.add(name)
        module = self.modules[name]
        changes, needed = list(reversed(self._renames(module))), dict[int, list[str]]()

        def needs(node: Node, imported: str) -> None:
            top = next(outer for outer in (node, *node.ancestors()) if outer.parent.kind == "Module")
            needed.setdefault(module.tree.line_of(top.start), []).extend(with_parents(imported))

        for call in self._imports_by_name(module):
            needs(call, call.positional[0].text[1:-1])
        for statement in module.imports:
            (source, taken), own = module.target(statement), statement.variable and self._names.get(statement.variable)
            if self._is_local(source):
                needs(statement, f"{source}.{taken}")
                value = self._attribute(source, taken) if own else None
                changes.append(Change(statement.start, statement.end, f"{own} = {value}" if value else "pass"))
            elif own and statement.variable and own != statement.variable.name:
                plain = re.sub(r" as \w+$", "", statement.text)
                changes.append(Change(statement.start, statement.end, f"{plain} as {own}"))
        for number, line in enumerate(splice(module.source, changes).split("\n")[:-1], 1):
            for imported in needed.get(number, ()):
                self.include(imported)
            if line != "pass" and line not in self._imports:
                self.lines.append(line)
            if IMPORT.match(line):
                self._imports.add(line)
