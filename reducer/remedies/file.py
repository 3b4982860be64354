"""A file as the user wrote it, and changes to it."""

import ast
import functools
import itertools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from reducer.program.edit import Change
from reducer.program.scopes import fresh_name
from reducer.program.skim import first_line

Function = ast.FunctionDef | ast.Lambda
Placed = ast.stmt | ast.expr | ast.arg | ast.keyword
USUAL_NAMES = {"jax.numpy": "jnp", "numpy": "np"}


class File:
    """Changes are spans of its text, so all else keeps its layout and comments."""

    def __init__(self, path: str, text: str, place: Callable[[int], str] | None = None) -> None:
        """`place` says where the user would look a line up, if that is not by its number in this file."""
        self.place = place or (lambda line: f"{Path(path).name}:{line}")
        self.path, self.text, self.tree, self._lines = path, text, ast.parse(text), text.split("\n")
        self.nodes = list(ast.walk(self.tree))
        self._parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def offset(self, line: int, column: int = 0) -> int:
        return sum(len(text) + 1 for text in self._lines[: line - 1]) + len(
            self._lines[line - 1].encode()[:column].decode()
        )

    def start(self, node: Placed) -> int:
        return self.offset(node.lineno, node.col_offset)

    def end(self, node: Placed) -> int:
        return self.offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def text_of(self, node: Placed) -> str:
        return self.text[self.start(node) : self.end(node)]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            yield (node := self._parents[node])

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(outer for outer in (node, *self.ancestors(node)) if isinstance(outer, ast.stmt))

    def calls(self, *qualified: str) -> list[ast.Call]:
        return [node for node in self.nodes if isinstance(node, ast.Call) and self.meaning(node.func) in qualified]

    @functools.cached_property
    def imports(self) -> dict[str, str]:
        """What each name stands for."""
        return self._imported_by(self.nodes)

    @functools.cached_property
    def _usable_imports(self) -> dict[str, str]:
        """A function's own imports are not seen elsewhere. They count only in a file that imports jax nowhere else."""
        functions = {node for node in self.nodes if isinstance(node, ast.FunctionDef)}
        outside = self._imported_by(node for node in self.nodes if functions.isdisjoint(self.ancestors(node)))
        return outside if any(name.partition(".")[0] == "jax" for name in outside.values()) else self.imports

    @staticmethod
    def _imported_by(nodes: Iterable[ast.AST]) -> dict[str, str]:
        found = {}
        for node in nodes:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if isinstance(node, ast.ImportFrom):
                    found[alias.asname or alias.name] = ".".join(filter(None, [node.module, alias.name]))
                else:
                    top = alias.name.partition(".")[0]
                    found[alias.asname or top] = alias.name if alias.asname else top
        return found

    def meaning(self, node: ast.AST) -> str:
        """`jax.lax.scan` for `lax.scan`; empty for what is not imported."""
        first, dot, rest = ast.unparse(node).partition(".") if isinstance(node, ast.Name | ast.Attribute) else ("",) * 3
        return self.imports[first] + dot + rest if first in self.imports else ""

    def name_for(self, qualified: str) -> tuple[str, list[Change]]:
        """How to spell it here, and the import that this needs."""
        module, _, member = qualified.rpartition(".")
        for name, meaning in sorted(self._usable_imports.items(), key=lambda item: -len(item[1])):
            if f"{qualified}.".startswith(f"{meaning}."):
                return name + qualified.removeprefix(meaning), []
        if module.startswith("jax.") and module not in USUAL_NAMES:
            module, member = "jax", qualified.removeprefix("jax.")
        name = USUAL_NAMES.get(module, module)
        line = f"import {module}" if name == module else f"import {module} as {name}"
        is_standard, last = module not in ("jax", *USUAL_NAMES), self._last_import_beside_jax()
        return f"{name}.{member}", [self.after(last, line) if last and not is_standard else self._in_order(line)]

    def _in_order(self, line: str) -> Change:
        """Among the standard library's modules that the file begins with."""
        head = itertools.takewhile(
            lambda each: isinstance(each, ast.Import | ast.ImportFrom | ast.Expr), self.tree.body
        )
        standard = [s for s in head if isinstance(s, ast.Import) and s.names[0].name in sys.stdlib_module_names]
        earlier = [each for each in standard if ast.unparse(each) < line]
        return self.after(earlier[-1], line) if earlier else self.at_the_top(line)

    def _last_import_beside_jax(self) -> ast.stmt | None:
        """Earlier, jax's settings may not be made yet. And a notebook has imports far down."""
        groups = itertools.groupby(self.tree.body, lambda each: isinstance(each, ast.Import | ast.ImportFrom))
        blocks = [list(block) for are_imports, block in groups if are_imports]
        with_jax = [block for block in blocks if any("jax" in self.text_of(each) for each in block)]
        return (with_jax or blocks)[0][-1] if blocks else None

    def fresh(self, stem: str) -> str:
        """A name that hides none of the file's."""
        return fresh_name(stem, {getattr(node, key, "") for node in self.nodes for key in ("id", "arg", "name")})

    def name_of(self, node: ast.AST) -> str:
        """`scan` for `lax.scan`, under whatever name it was imported, and `add` for `x.at[i].add`."""
        return self.meaning(node).rpartition(".")[2] or getattr(node, "attr", getattr(node, "id", ""))

    def operand(self, node: ast.expr) -> str:
        """Its text, to be called, indexed or put beside an operator."""
        is_atom = isinstance(node, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.Constant | ast.List)
        return self.text_of(node) if is_atom and node.lineno == node.end_lineno else f"({self.text_of(node)})"

    def lines_of(self, statement: ast.stmt, with_comments_above: bool = False) -> Change:
        """The change that removes it, with the comment on its line."""
        line = first_line(statement)
        while with_comments_above and line > 1 and self._lines[line - 2].startswith(f"{self.indent(statement)}#"):
            line -= 1
        return Change(self.offset(line), min(self.after(statement, "").start + 1, len(self.text)), "")

    def define(self, near: ast.AST, definition: str) -> Change:
        """At the top level, above the statement that has `near` in it and above that one's comments."""
        outermost = next(each for each in self.tree.body if each in (near, *self.ancestors(near)))
        at = self.lines_of(outermost, with_comments_above=True).start
        return Change(at, at, f"{definition}\n\n")

    def at_the_top(self, line: str) -> Change:
        """Before the first import that may have one before it."""
        imports = (s for s in self.tree.body if isinstance(s, ast.Import | ast.ImportFrom))
        return self.before(
            next((s for s in imports if getattr(s, "module", "") != "__future__"), self.tree.body[0]), line
        )

    def indent(self, statement: ast.stmt) -> str:
        return self._lines[statement.lineno - 1][: statement.col_offset]

    def before(self, statement: ast.stmt, line: str) -> Change:
        at = self.offset(first_line(statement))
        return Change(at, at, f"{self.indent(statement)}{line}\n")

    def after(self, statement: ast.stmt, line: str) -> Change:
        at = self.offset(last := statement.end_lineno or 0) + len(self._lines[last - 1])
        return Change(at, at, f"\n{self.indent(statement)}{line}")

    def replace(self, node: Placed, text: str) -> Change:
        return Change(self.start(node), self.end(node), text)

    def wrap(self, node: Placed, before: str, after: str) -> list[Change]:
        return [Change(self.start(node), self.start(node), before), Change(self.end(node), self.end(node), after)]

    def with_option(self, call: ast.Call, option: str) -> Change:
        given: list[Placed] = [*call.args, *call.keywords]
        between = self.text[max(map(self.end, given), default=self.end(call) - 1) : self.end(call) - 1]
        # It goes after the last argument's own parentheses, and before a comma or a comment that follows.
        at = (
            self.end(call)
            - 1
            - len(between)
            + len(re.sub(r"#.*", lambda text: " " * len(text[0]), between).rstrip(", \n"))
        )
        return Change(at, at, ", " * bool(given) + option)

    def with_jit_option(self, jit: ast.expr, option: str) -> list[Change]:
        if isinstance(jit, ast.Call):
            return [self.with_option(jit, option)]
        partial, imports = self.name_for("functools.partial")
        return [*imports, *self.wrap(jit, f"{partial}(", f", {option})")]

    def jits_of(self, function: Function) -> list[ast.expr]:
        """Its decorators and the calls that `jit` it: `jax.jit`, `jax.jit(f, ...)` or `partial(jax.jit, ...)`."""

        def is_jit(node: ast.expr) -> bool:
            parts = [node.func, *node.args[:1]] if isinstance(node, ast.Call) else [node]
            return any(self.meaning(part).endswith("jit") for part in parts)

        def takes_it(call: ast.Call) -> bool:
            given = call.args[0]
            while isinstance(given, ast.Call) and given.args and self.meaning(given.func).startswith("jax."):
                given = given.args[0]
            return given is function or ast.unparse(given).rpartition(".")[2] in names

        # A lambda may be given a name, and either may be transformed first, as in `jit(grad(f))`.
        targets = getattr(self._parents.get(function), "targets", ())
        names = {getattr(function, "name", None), *map(ast.unparse, targets)}

        calls = [node for node in self.nodes if isinstance(node, ast.Call) and node.args and is_jit(node)]
        return [*filter(is_jit, getattr(function, "decorator_list", ())), *filter(takes_it, calls)]


def argument(call: ast.Call, position: int | None, name: str) -> ast.expr | None:
    """By its position or by its keyword."""
    if position is not None and position < len(call.args):
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def has_only(call: ast.Call, positional: int, *keywords: str) -> bool:
    """Whether a rewrite that knows these arguments would lose none."""
    is_unpacked = any(isinstance(each, ast.Starred) for each in call.args)
    return len(call.args) <= positional and not is_unpacked and all(each.arg in keywords for each in call.keywords)
