"""One variant of a rewrite while it is being written."""

import ast
import functools
import itertools
import re

from reducer.program.edit import Change, splice
from reducer.remedies.file import File
from reducer.remedies.soundness.code import Code

BINDS_TIGHTLY = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.List, ast.ListComp, ast.Constant)
UP_TO_THE_COLON = re.compile(r"(?:[\s),]|#.*)*:")


class Draft:
    def __init__(self, file: File, code: Code) -> None:
        self.file, self.code = file, code
        self.advice = self.objection = ""
        self.changes: list[Change] = []
        self.function = ""
        """How the source of the function for one round begins."""
        self._imports: dict[str, list[Change]] = {}
        self._new_names: set[str] = set()

    @property
    def all_changes(self) -> list[Change]:
        """With the imports that they need."""
        written = " ".join(change.text for change in self.changes)
        imports = [change for name, changes in self._imports.items() if name in written for change in changes]
        return [each for each in dict.fromkeys([*imports, *self.changes]) if each.text or each.start < each.end]

    @property
    def text(self) -> str:
        return splice(self.file.text, self.all_changes)

    def spelled(self, qualified: str) -> str:
        name, self._imports[name] = self.file.name_for(qualified)
        return name

    def jax(self, member: str) -> str:
        """How the file spells `lax.scan` or `numpy.stack`."""
        return self.spelled(f"jax.{member}")

    def new_name(self, *wishes: str) -> str:
        """The first that is free, both in the file and in this draft."""
        numbered = (f"{wishes[0]}{number}" for number in itertools.count(2))
        free = (name for name in itertools.chain(wishes, numbered) if self.file.fresh(name) == name)
        name = next(name for name in free if name not in self._new_names)
        self._new_names.add(name)
        return name

    @functools.cached_property
    def unused(self) -> str:
        """A name for a value that nothing reads."""
        names = (node for node in self.file.nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
        return self.new_name("unused") if any(node.id == "_" for node in names) else "_"

    def delete(self, statement: ast.stmt) -> bool:
        """Unless it shares its line with a comment or another statement."""
        lines = self.file.lines_of(statement)
        is_alone = self.file.text[lines.start : lines.end].strip() == self.file.text_of(statement)
        if is_alone:
            self.changes.append(lines)
        return is_alone

    def end_of_line(self, statement: ast.stmt) -> int:
        return self.file.after(statement, "").start

    def after_the_colon(self, header: ast.expr) -> int:
        """`header` is the last expression before it."""
        colon = UP_TO_THE_COLON.match(self.file.text, self.file.end(header))
        assert colon, "a loop has one"
        return colon.end()

    def name_after(self, node: ast.expr) -> str:
        """`params_w_i` for `self.params[f"w{i}"]`."""
        words = re.findall(r"[^\W\d]\w*", re.sub(r"\bf'", "", ast.unparse(node)))
        return self.new_name("_".join(word.strip("_") for word in words if word != "self"))

    def source(self, node: ast.expr) -> str:
        """With the changes so far, and in parentheses if it needs them to stand among other expressions."""
        text = splice(self.file.text, self.changes, self.file.start(node), self.file.end(node))
        is_bare = "\n" in text and not isinstance(node, BINDS_TIGHTLY) or isinstance(node, ast.NamedExpr)
        return f"({text})" if is_bare or isinstance(node, ast.Tuple) and not _is_enclosed(text) else text


def tupled(parts: list[str]) -> str:
    """One value for all of them, as `scan` takes and gives."""
    if len(parts) > 1:
        return f"({', '.join(parts)})"
    return parts[0] if parts else "None"


def _is_enclosed(text: str) -> bool:
    """`(a, b)` is, but `(a), (b)` is not."""
    inner = ast.parse(f"({text})", mode="eval").body
    return inner.col_offset > 0
