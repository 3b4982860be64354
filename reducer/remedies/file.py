"""A file as the user wrote it, and changes to it."""

import ast
import functools
import re
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.program.skim import first_line

Function = ast.FunctionDef | ast.Lambda
Placed = ast.stmt | ast.expr | ast.arg | ast.keyword
USUAL_NAMES = {"jax.numpy": "jnp", "numpy": "np"}


class File:
    """Changes are spans of its text, so all else keeps its layout and comments."""

    def __init__(self, path: str, text: str) -> None:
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
        found = {}
        for node in self.nodes:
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
        for name, meaning in sorted(self.imports.items(), key=lambda item: -len(item[1])):
            if f"{qualified}.".startswith(f"{meaning}."):
                return name + qualified.removeprefix(meaning), []
        name = USUAL_NAMES.get(module, module)
        line = f"import {module}" + f" as {name}" * (name != module)
        imports = [s for s in self.tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
        is_standard = module not in ("jax", *USUAL_NAMES)
        return f"{name}.{member}", [
            self.at_the_top(line) if is_standard or not imports else self.after(imports[-1], line)
        ]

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

    def jits_of(self, function: Function) -> list[ast.expr]:
        """Its decorators and the calls that `jit` it: `jax.jit`, `jax.jit(f, ...)` or `partial(jax.jit, ...)`."""

        def is_jit(node: ast.expr) -> bool:
            parts = [node.func, *node.args[:1]] if isinstance(node, ast.Call) else [node]
            return any(self.meaning(part).endswith("jit") for part in parts)

        def takes_it(call: ast.Call) -> bool:
            name = ast.unparse(call.args[0]).rpartition(".")[2]
            return call.args[0] is function or name == getattr(function, "name", None)

        calls = [node for node in self.nodes if isinstance(node, ast.Call) and node.args and is_jit(node)]
        return [*filter(is_jit, getattr(function, "decorator_list", ())), *filter(takes_it, calls)]
