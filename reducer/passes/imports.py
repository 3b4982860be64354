"""Plain imports in place of lookups by name, and no more of them than are needed."""

import re
from collections.abc import Iterator

from reducer.program.edit import Edit, delete, insert_before, replace, rewrite
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.syntax import Node

DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*")


def plain_imports(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`importlib.import_module("a.b")` and `sys.modules["a.b"]` become `a.b`, after `import a.b`."""
    for node in program.tree.find("Call", "Subscript"):
        module = _module_looked_up(node, evidence)
        package = module.partition(".")[0]
        variable = node.scope.lookup(package)
        is_free = variable is None or variable.imported == package
        if module and is_free and node.is_expression and not node.enclosing("FormattedString"):
            if node.parent.kind == "Expr":
                yield Edit.of("import", 0.9, rewrite(node.parent, f"import {module}"))
            else:
                top = next(outer for outer in node.ancestors() if outer.parent in program.tree.top_levels)
                spelled = package if node.callee == "__import__" else module
                yield Edit.of("import", 0.9, insert_before(top, f"import {module}"), replace(node, spelled))


def _module_looked_up(node: Node, evidence: Evidence) -> str:
    if node.callee in ("importlib.import_module", "__import__") and len(node.all("args")) == 1:
        key = node["args"]["value"]
    elif node.kind == "Subscript" and node["value"].qualified == "sys.modules":
        key = node["slice"]
    else:
        return ""
    value = evidence.value(key)
    name = value.source[1:-1] if value and value.source.startswith(("'", '"')) else ""
    return name if DOTTED_NAME.fullmatch(name) and name != "__main__" else ""


def drop_spare_imports(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """One that repeats another, and `import a.b` where only other parts of `a` are used.

    These all bind a name that is in use, so they are never swept away as dead.
    """
    seen: set[tuple[Node, str]] = set()
    for statement in sorted(program.tree.find("Import", "ImportFrom"), key=lambda node: node.start):
        submodule = re.fullmatch(r"import (\w+)\.(?:\w+\.)*(\w+)", statement.text)
        if (statement.parent, statement.text) in seen:
            yield Edit.of("import", 0.97, delete(statement))
        elif submodule and not program.tree.attributes(submodule[2]):
            yield Edit.of("import", 0.9, rewrite(statement, f"import {submodule[1]}"))
        seen.add((statement.parent, statement.text))
