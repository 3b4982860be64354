"""What each round of a loop is given, as arrays with a row for each round."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reducer.remedies.rolling.draft import Draft, tupled
from reducer.remedies.rolling.kinds import Kind, is_never_empty, is_used_as_a_tree, kind_of
from reducer.remedies.rolling.loop import names_in, written_in

MAY_SKIP_ITS_PARTS = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.Match)


@dataclass(frozen=True)
class Guess:
    kind: Kind = Kind.ARRAY
    """Of the sequences about which the source tells nothing."""
    dtype: str = ""
    """For Python's numbers. They take the type of the array that they meet, which an array of them does not."""
    skips_first: bool = False
    """The first round is run apart, since its shapes often differ."""
    origin: ast.expr | None = None
    """Where the list is made, to be stacked there and handed to `jit` as one array."""


GUESSES = tuple(Guess(kind) for kind in (Kind.ARRAY, Kind.NUMPY, Kind.LIST, Kind.TREES, Kind.OBJECTS))


class Column(NamedTuple):
    target: ast.expr
    rows: str
    is_stacked: bool = False
    """From a list, which must not be empty for that."""


class Rounds:
    """Making it also changes the body's lookups, such as `weights[i]`, which Python cannot do with a traced `i`."""

    def __init__(
        self, draft: Draft, header: ast.For | ast.comprehension, body: Sequence[ast.AST], guess: Guess
    ) -> None:
        self._draft, self._code, self._header, self._guess = draft, draft.code, header, guess
        self._targets, self._written = names_in([header.target]), written_in(body)
        self._looked_up: dict[str, Column] = {}
        self._uses = [use for node in body for use in self._visit(node, is_certain=True)]
        used = names_in(self._uses)
        # A part of a `zip` decides when the loop ends, even if the body has no use for it.
        is_zipped = "zip" in names_in([header.iter])
        own = self._columns(header.target, header.iter)
        self.columns = [each for each in own if is_zipped or used & names_in([each.target])]
        self.columns += self._looked_up.values()

    @property
    def names(self) -> list[str]:
        return [ast.unparse(column.target) for column in self.columns]

    @property
    def rows(self) -> str:
        return tupled([column.rows for column in self.columns])

    @property
    def count(self) -> str:
        return self._count(self._header.iter)

    @property
    def is_stacked(self) -> bool:
        return any(column.is_stacked for column in self.columns)

    @property
    def may_stack_nothing(self) -> bool:
        return self.is_stacked and not is_never_empty(self._code, self._header.iter)

    @property
    def bounds(self) -> tuple[str, str] | None:
        """If the loop only counts, as `fori_loop` does."""
        match self._header:
            case ast.For(ast.Name(), ast.Call(ast.Name("range"), [*start, stop])) if len(start) < 2:
                if not self._looked_up and not isinstance(stop, ast.Starred):
                    return self._draft.source(start[0]) if start else "0", self._draft.source(stop)
        return None

    @property
    def first(self) -> str:
        """What the first round is given, if the loop is over one plain sequence."""
        source = self._header.iter
        is_plain = len(self.columns) == 1 and not self._looked_up and not isinstance(source, ast.Call)
        return f"{self._draft.operand(source)}[0]" if is_plain else ""

    def _count(self, source: ast.expr) -> str:
        match source:
            case ast.Call(ast.Name("range"), [stop]) if not isinstance(stop, ast.Starred):
                return self._draft.source(stop)
            case ast.Call(ast.Name("enumerate" | "reversed" | "zip" | "list"), [inner, *_]):
                return self._count(inner.value if isinstance(inner, ast.Starred) else inner)
            case ast.Call(ast.Attribute(whole, "items" | "values" | "keys"), []):
                return self._count(whole)
        return f"len({self._draft.source(source)})"

    def _columns(self, target: ast.expr, source: ast.expr) -> list[Column]:
        draft = self._draft
        match target, source:
            case _, ast.Call(ast.Name("range"), bounds):
                return [Column(target, f"{draft.jax('numpy.arange')}({', '.join(map(draft.source, bounds))})")]
            case _, ast.Call(ast.Name("reversed"), [ast.Call(ast.Name("range")) as counted]):
                return [Column(target, f"{self._columns(target, counted)[0].rows}[::-1]")]
            case _, ast.Call(ast.Name("reversed"), [whole]) if kind_of(self._code, whole) or not isinstance(
                whole, ast.Call
            ):
                return [self._column(target, f"{draft.operand(whole)}[::-1]", whole)]
            case ast.Tuple([counter, item]), ast.Call(ast.Name("enumerate"), [inner, *start], options):
                offsets = map(draft.operand, [*start, *(option.value for option in options)])
                counts = " + ".join([f"{draft.jax('numpy.arange')}({self._count(inner)})", *offsets])
                return [Column(counter, counts), *self._columns(item, inner)]
            case ast.Tuple(items), ast.Call(ast.Name("zip"), parts) if len(items) == len(parts):
                if self._guess.kind is not Kind.TREES:  # whole rounds are stacked then, so lengths may differ
                    return [each for pair in zip(items, parts, strict=True) for each in self._columns(*pair)]
            case ast.Tuple([key, item]), ast.Call(ast.Attribute(whole, "items"), []):
                keys, values = (f"list({draft.operand(whole)}{part})" for part in ("", ".values()"))
                return [self._stacked(key, keys, Kind.NUMBERS), self._column(item, values, whole)]
            case _, ast.Call(ast.Attribute(whole, "values"), []):
                return [self._column(target, f"list({draft.source(source)})", whole)]
        return [self._column(target, draft.source(source), source)]

    def _column(self, target: ast.expr, text: str, source: ast.expr) -> Column:
        if self._guess.skips_first:
            text = f"{self._draft.operand(source)}[1:]"
        kind = kind_of(self._code, source)
        if kind in (Kind.ARRAY, Kind.NUMPY):
            return Column(target, text)
        uses = [use for use in self._uses if use.id == ast.unparse(target)]
        is_tree = not isinstance(target, ast.Name) or any(is_used_as_a_tree(self._code, use) for use in uses)
        kind = Kind.TREES if is_tree else kind
        if origin := self._guess.origin:
            stacked = self._stacked(target, self._draft.source(origin), kind)
            self._draft.changes.append(self._draft.file.replace(origin, stacked.rows))
            return Column(target, text)
        return self._stacked(target, text, kind)

    def _stacked(self, target: ast.expr, items: str, kind: Kind | None) -> Column:
        jax = self._draft.jax
        if kind is Kind.NUMBERS:
            rows = f"{jax('numpy.asarray')}({', '.join(filter(None, [items, self._guess.dtype]))})"
        elif Kind.TREES in (kind, self._guess.kind):
            rows = f"{jax('tree.map')}(lambda *leaves: {jax('numpy.stack')}(leaves), *{items})"
        else:
            rows = f"{jax('numpy.stack')}({items})"
        return Column(target, rows, is_stacked=True)

    def _visit(self, node: ast.AST, is_certain: bool) -> Iterator[ast.Name]:
        """Changes the lookups in it, and gives the names that are left. `is_certain`: every round evaluates it."""
        if isinstance(node, ast.Name):
            yield node
        elif isinstance(node, ast.Subscript | ast.Attribute) and is_certain and self._is_looked_up_before(node):
            self._look_up_before(node)
        else:
            if isinstance(node, ast.Subscript) and self._needs_an_array(node):
                array = f"{self._draft.jax('numpy.asarray')}({self._draft.source(node.value)})"
                self._draft.changes.append(self._draft.file.replace(node.value, array))
            for child in ast.iter_child_nodes(node):
                yield from self._visit(child, is_certain and not isinstance(node, MAY_SKIP_ITS_PARTS))

    def _is_looked_up_before(self, node: ast.Subscript | ast.Attribute) -> bool:
        """Whether it is an item that only Python can fetch, and that does not depend on earlier rounds."""
        names = names_in([node])
        if not isinstance(node.ctx, ast.Load) or not names & self._targets or names & self._written:
            return False
        if isinstance(node, ast.Attribute):
            is_field = isinstance(node.value, ast.Name) and not self._code.call_of(node)
            return self._guess.kind is Kind.OBJECTS and is_field and is_used_as_a_tree(self._code, node.value)
        if names_in([node.value]) & self._targets or _is_an_update(node):
            return False
        has_text_key = any(isinstance(getattr(each, "value", None), str) for each in ast.walk(node.slice))
        return has_text_key or self._kind_indexed(node) not in (Kind.ARRAY, Kind.NUMPY)

    def _kind_indexed(self, node: ast.Subscript) -> Kind:
        guess = Kind.TREES if is_used_as_a_tree(self._code, node) else self._guess.kind
        return kind_of(self._code, node.value) or guess

    def _look_up_before(self, node: ast.Subscript | ast.Attribute) -> None:
        draft, key = self._draft, ast.unparse(node)
        if key not in self._looked_up:
            target, source = draft.file.text_of(self._header.target), draft.source(self._header.iter)
            items = f"[{draft.file.text_of(node)} for {target} in {source}]"
            whole = ast.unparse(node.value)
            if (key, ast.unparse(self._header.iter)) == (f"{whole}[{target}]", f"range(len({whole}))"):
                items = draft.source(node.value)
            kind = Kind.TREES if is_used_as_a_tree(self._code, node) else kind_of(self._code, node.value)
            self._looked_up[key] = self._stacked(ast.Name(draft.name_after(node)), items, kind)
        draft.changes.append(draft.file.replace(node, ast.unparse(self._looked_up[key].target)))

    def _needs_an_array(self, node: ast.Subscript) -> bool:
        varying = self._targets | self._written
        if not names_in([node.slice]) & varying or names_in([node.value]) & varying or _is_an_update(node):
            return False
        return isinstance(node.ctx, ast.Load) and self._kind_indexed(node) in (Kind.NUMPY, Kind.NUMBERS, Kind.LIST)


def _is_an_update(node: ast.Subscript) -> bool:
    return isinstance(node.value, ast.Attribute) and node.value.attr == "at"
