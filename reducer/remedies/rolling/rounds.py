"""What each round of a loop is given, as arrays with a row for each round."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from reducer.remedies.rolling.draft import Draft, tupled
from reducer.remedies.rolling.items import has_opaque_items, unlike_shapes
from reducer.remedies.rolling.kinds import Kind, is_never_empty, is_used_as_a_tree, kind_of, unwrapped
from reducer.remedies.rolling.loop import names_in, written_in

MAY_SKIP_ITS_PARTS = (ast.If, ast.IfExp, ast.BoolOp, ast.Try, ast.Match)


@dataclass(frozen=True)
class Guess:
    kind: Kind = Kind.ARRAY
    """Of the sequences about which the source tells nothing."""
    dtype: str = ""
    """For Python's numbers. They take the type of the array that they meet, which an array of them does not."""
    in_groups: bool = False
    """The items' shapes differ, as a network's first and last often do. Each stretch of like ones gets a `scan`."""
    origin: ast.expr | None = None
    """Where the list is made, to be stacked there and handed to `jit` as one array."""


GUESSES = tuple(Guess(kind) for kind in (Kind.ARRAY, Kind.NUMPY, Kind.LIST, Kind.TREES, Kind.OBJECTS))


class Column(NamedTuple):
    target: ast.expr
    rows: str
    stacked_from: ast.expr | None = None
    """A list, which must not be empty for that."""
    lookup: str = ""
    """How Python fetches one round's value, if the loop's header does not give it."""


class Rounds:
    """Making it also changes the body's lookups, such as `weights[i]`, which Python cannot do with a traced `i`."""

    def __init__(
        self, draft: Draft, header: ast.For | ast.comprehension, body: Sequence[ast.AST], guess: Guess
    ) -> None:
        self._draft, self._code, self._header, self._guess = draft, draft.code, header, guess
        self._targets, self._written = names_in([header.target]), written_in(body)
        self._looked_up: dict[str, Column] = {}
        self._may_have_no_rows = False
        self._uses = [use for node in body for use in self._visit(node, [])]
        used = names_in(self._uses)
        # A part of a `zip` decides when the loop ends, even if the body has no use for it.
        keeps_all = "zip" in names_in([header.iter]) or self._may_have_no_rows
        own = self._columns(header.target, header.iter)
        self.columns = [each for each in own if keeps_all or used & names_in([each.target])]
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
    def has_any(self) -> str:
        """The condition that there are rounds."""
        if shortened := re.fullmatch(r"len\(([\w.]+)\[(?:1:|:-1)\]\)|(.*) - 1", self.count):
            return f"len({shortened[1]}) > 1" if shortened[1] else f"{shortened[2]} > 1"
        return f"{self.count} > 0"

    @property
    def is_stacked(self) -> bool:
        return bool(self._lists)

    @property
    def is_sure_to_fail(self) -> bool:
        return any(has_opaque_items(self._code, each) for each in self._lists)

    @property
    def objection(self) -> str:
        if self._guess.in_groups:
            return ""
        arrays = (each for each in self._lists if kind_of(self._code, each) is not Kind.NUMBERS)
        return next(filter(None, (unlike_shapes(self._code, each) for each in arrays)), "")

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
    def in_python(self) -> str:
        """What each round is given, one by one and not stacked."""
        return self._for_each_round(tupled([each.lookup or ast.unparse(each.target) for each in self.columns]))

    def stack_of_trees(self, items: str) -> str:
        return f"{self._draft.jax('tree.map')}(lambda *leaves: {self._draft.jax('numpy.stack')}(leaves), *{items})"

    @property
    def _lists(self) -> list[ast.expr]:
        return [column.stacked_from for column in self.columns if column.stacked_from]

    def _for_each_round(self, value: str) -> str:
        target, source = self._header.target, self._draft.source(self._header.iter)
        if value == ast.unparse(target):
            return source
        match self._header.iter:
            case ast.Call(ast.Name("range"), [ast.Call(ast.Name("len"), [whole])]):
                if value == f"{self._draft.source(whole)}[{ast.unparse(target)}]":
                    return self._draft.source(whole)
        return f"[{value} for {self._draft.file.text_of(target)} in {source}]"

    def _count(self, source: ast.expr) -> str:
        match source := unwrapped(self._code, source, keeps_length=True):
            case ast.Call(ast.Name("range"), [stop]) if not isinstance(stop, ast.Starred):
                return self._draft.source(stop)
            case ast.Call(ast.Name("zip"), [_, *_] as parts):
                return self._shortest(parts[:1] if _are_as_long(source) else parts)
            case ast.Starred(whole):
                return f"min(map(len, {self._draft.source(whole)}))"
        return f"len({self._draft.source(source)})"

    def _shortest(self, sources: list[ast.expr]) -> str:
        texts = [ast.unparse(each) for each in sources]
        counts = [self._count(each) for each in sources if f"{ast.unparse(each)}[1:]" not in texts]
        return f"min({', '.join(counts)})" if len(counts) > 1 else counts[0]

    def _cut(self, part: ast.expr, parts: list[ast.expr]) -> str:
        """The slice that ends one part of a `zip` where the others do."""
        if self._shortest(parts) == self._count(part):
            return ""
        others = self._shortest([each for each in parts if each is not part])
        return "[:-1]" if others == f"len({ast.unparse(part)}[1:])" else f"[: {others}]"

    def _columns(self, target: ast.expr, source: ast.expr, cut: str = "") -> list[Column]:
        draft, operand = self._draft, self._draft.file.operand
        match target, source:
            case _, ast.Call(ast.Name("range"), bounds):
                return [Column(target, f"{draft.jax('numpy.arange')}({', '.join(map(draft.source, bounds))}){cut}")]
            case _, ast.Call(ast.Name("reversed"), [ast.Call(ast.Name("range")) as counted]):
                return [Column(target, f"{self._columns(target, counted)[0].rows}[::-1]{cut}")]
            case _, ast.Call(ast.Name("reversed"), [whole]) if kind_of(self._code, whole) or not isinstance(
                whole, ast.Call
            ):
                return [self._column(target, f"{operand(whole)}[::-1]{cut}", whole)]
            case ast.Tuple([counter, item]), ast.Call(ast.Name("enumerate"), [inner, *start], options):
                offsets = map(operand, [*start, *(option.value for option in options)])
                counts = " + ".join([f"{draft.jax('numpy.arange')}({self._count(inner)}){cut}", *offsets])
                return [Column(counter, counts), *self._columns(item, inner, cut)]
            case ast.Tuple(items), ast.Call(ast.Name("zip"), parts) if len(items) == len(parts) and not cut:
                kinds = {kind_of(self._code, part) or self._guess.kind for part in parts}
                if _are_as_long(source):
                    return [each for pair in zip(items, parts, strict=True) for each in self._columns(*pair)]
                if kinds.isdisjoint([Kind.LIST, Kind.TREES]):  # of lists, the rounds that `zip` gives are stacked
                    cuts = [self._cut(part, parts) for part in parts]
                    return [each for given in zip(items, parts, cuts, strict=True) for each in self._columns(*given)]
            case ast.Tuple([key, item]), ast.Call(ast.Attribute(whole, "items"), []):
                keys, values = (f"list({operand(whole)}{part}){cut}" for part in ("", ".values()"))
                return [self._stacked(key, keys, Kind.NUMBERS, whole), self._column(item, values, whole)]
            case _, ast.Call(ast.Attribute(whole, "values"), []):
                return [self._column(target, f"list({draft.source(source)}){cut}", whole)]
        return [self._column(target, operand(source) + cut if cut else draft.source(source), source)]

    def _column(self, target: ast.expr, text: str, source: ast.expr) -> Column:
        kind = kind_of(self._code, source)
        if kind in (Kind.ARRAY, Kind.NUMPY):
            return Column(target, text)
        uses = [use for use in self._uses if use.id == ast.unparse(target)]
        is_tree = not isinstance(target, ast.Name) or any(is_used_as_a_tree(self._code, use) for use in uses)
        kind = Kind.TREES if is_tree else kind
        if origin := self._guess.origin:
            stacked = self._stacked(target, self._draft.source(origin), kind, origin)
            self._draft.changes.append(self._draft.file.replace(origin, stacked.rows))
            return Column(target, text)
        return self._stacked(target, text, kind, source)

    def _stacked(self, target: ast.expr, items: str, kind: Kind | None, source: ast.expr) -> Column:
        jax = self._draft.jax
        if kind is Kind.NUMBERS:
            rows = f"{jax('numpy.asarray')}({', '.join(filter(None, [items, self._guess.dtype]))})"
        elif Kind.TREES in (kind, self._guess.kind):
            rows = self.stack_of_trees(items)
        else:
            rows = f"{jax('numpy.stack')}({items})"
        return Column(target, rows, source)

    def _visit(self, node: ast.AST, conditions: list[str] | None) -> Iterator[ast.Name]:
        """Changes the lookups in it, and gives the names that are left.

        Every round evaluates it if the `conditions` hold. They are None if that is not known before the loop.
        """
        if isinstance(node, ast.Name):
            yield node
        elif isinstance(node, ast.Subscript | ast.Attribute) and conditions is not None and self._is_looked_up(node):
            self._look_up_before(node, conditions)
        else:
            if isinstance(node, ast.Subscript) and self._needs_an_array(node):
                array = f"{self._draft.jax('numpy.asarray')}({self._draft.source(node.value)})"
                self._draft.changes.append(self._draft.file.replace(node.value, array))
            for child in ast.iter_child_nodes(node):
                yield from self._visit(child, self._conditions_for(child, node, conditions))

    def _conditions_for(self, child: ast.AST, node: ast.AST, outer: list[str] | None) -> list[str] | None:
        if outer is not None and isinstance(node, ast.If) and child in node.body:
            has_calls = any(isinstance(each, ast.Call) for each in ast.walk(node.test))
            if not has_calls and not names_in([node.test]) & (self._targets | self._written):
                is_tight = isinstance(node.test, ast.Compare | ast.UnaryOp)
                return [*outer, self._draft.source(node.test) if is_tight else self._draft.file.operand(node.test)]
        return None if isinstance(node, MAY_SKIP_ITS_PARTS) else outer

    def _is_looked_up(self, node: ast.Subscript | ast.Attribute) -> bool:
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

    def _look_up_before(self, node: ast.Subscript | ast.Attribute, conditions: list[str]) -> None:
        draft, otherwise = self._draft, f" if {' and '.join(conditions)} else None" if conditions else ""
        key = plain if (plain := ast.unparse(node)) in self._looked_up else plain + otherwise
        if key not in self._looked_up:
            lookup = draft.file.text_of(node)
            kind = Kind.TREES if is_used_as_a_tree(self._code, node) else kind_of(self._code, node.value)
            column = self._stacked(ast.Name(draft.name_after(node)), self._for_each_round(lookup), kind, node.value)
            self._looked_up[key] = column._replace(rows=column.rows + otherwise, lookup=lookup + otherwise)
            self._may_have_no_rows |= bool(conditions)
        draft.changes.append(draft.file.replace(node, ast.unparse(self._looked_up[key].target)))

    def _needs_an_array(self, node: ast.Subscript) -> bool:
        varying = self._targets | self._written
        if not names_in([node.slice]) & varying or names_in([node.value]) & varying or _is_an_update(node):
            return False
        return isinstance(node.ctx, ast.Load) and self._kind_indexed(node) in (Kind.NUMPY, Kind.NUMBERS, Kind.LIST)


def _are_as_long(zipped: ast.Call) -> bool:
    """Of the parts of a `zip`, as in `zip(times[:-1], times[1:])`."""
    shortened = {re.sub(r"\[(1:|:-1)\]$", " less one", ast.unparse(part)) for part in zipped.args}
    return len(shortened) == 1 or "strict=True" in map(ast.unparse, zipped.keywords)


def _is_an_update(node: ast.Subscript) -> bool:
    return isinstance(node.value, ast.Attribute) and node.value.attr == "at"
