"""The value that the search passes around."""

import bisect
import functools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from reducer.program import modules, scopes, size, syntax
from reducer.program.syntax import Node

KEEP = "  # reduce: keep"


class Tree:
    """A parsed program with its names resolved."""

    def __init__(self, source: str) -> None:
        self.module = syntax.parse(source)
        self.unbound = scopes.resolve(self.module)
        self.nodes = list(self.module.walk())
        self.statements = [node for node in self.nodes if node.category == "statement"]
        self.names = {node.value for node in self.nodes if node.kind in ("Name", "Label")} | set(
            self.module.scope.variables
        )
        self.line_starts = [0, *(found.end() for found in re.finditer("\n", source))]
        self._by_kind: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes:
            self._by_kind[node.kind].append(node)

    def find(self, *kinds: str) -> list[Node]:
        return [node for kind in kinds for node in self._by_kind.get(kind, ())]

    def attributes(self, name: str) -> list[Node]:
        """Every `something.name`."""
        return self._attributes.get(name, [])

    @functools.cached_property
    def _attributes(self) -> dict[str, list[Node]]:
        by_name = defaultdict(list)
        for node in self.find("Attribute"):
            by_name[node["attr"].value].append(node)
        return by_name

    @functools.cached_property
    def members(self) -> Counter[str]:
        """How often each name is defined as a method or a field, or assigned to as an attribute."""
        in_classes = Counter(n.value for n in self.find("Name") if n.binds and n.scope.node.kind == "ClassDef")
        return in_classes + Counter(node["attr"].value for node in self.find("Attribute") if node.binds)

    @functools.cached_property
    def expressions(self) -> list[Node]:
        """Those that can be replaced: not the insides of f-strings, annotations or dotted library names."""
        found, stack = [], [self.module]
        while stack:
            node = stack.pop()
            if node.role in ("annotation", "returns", "pattern") or node.kind in ("Global", "Nonlocal"):
                continue
            if node.is_expression:
                found.append(node)
            if node.kind != "FormattedString" and not node.qualified:
                stack += reversed(node.children)
        return found

    @functools.cached_property
    def top_levels(self) -> dict[Node, str]:
        """The nodes whose statements run when a module does, each with the module's name."""
        names = {block.start: block.name for block in modules.blocks(self.module.source)}
        return {self.module: modules.MAIN} | {s: names[s.start] for s in self.module.children if s.start in names}

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self.line_starts, offset)


# Few are kept: a tree takes about a hundred times the memory of its text.
_tree_of = functools.lru_cache(maxsize=4)(Tree)


@functools.lru_cache(maxsize=64)
def _first_copy(text: str) -> str:
    return text


@dataclass(frozen=True)
class Program:
    """One file in canonical form, with its arguments and settings written into it."""

    source: str
    kept_imports: frozenset[str] = frozenset()
    timed: tuple[str, ...] = ()
    """What the callables that the oracle names are called here."""
    knob: str = ""
    """The variable that drives the cost, once one is known."""

    @property
    def tree(self) -> Tree:
        return _tree_of(self._shared_source)

    @functools.cached_property
    def _shared_source(self) -> str:
        """The cache of trees knows its own key at once, and would compare an equal text in full at every look."""
        return _first_copy(self.source)

    @functools.cached_property
    def libraries(self) -> dict[str, str]:
        """Those that the repro should do without."""
        return {
            name: package for name, package in size.libraries(self.source).items() if package not in self.kept_imports
        }

    @functools.cached_property
    def size(self) -> size.Size:
        return size.measure(self.source, self.libraries)

    @functools.cached_property
    def modules(self) -> frozenset[str]:
        """Those of the user's that are not joined yet."""
        return frozenset(modules.files_of(self.source))

    @functools.cached_property
    def kept_lines(self) -> list[str]:
        return sorted(line.strip() for line in self.source.split("\n") if line.endswith(KEEP))

    @functools.cached_property
    def x64(self) -> bool:
        return "enable_x64" in self.source.lower()

    def with_source(self, source: str) -> "Program":
        return Program(source, self.kept_imports, self.timed, self.knob)
