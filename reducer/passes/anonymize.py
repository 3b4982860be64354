"""Neutral names and strings in place of the user's."""

import itertools
import keyword
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from enum import Enum, auto

from reducer.passes.mentions import IMPORTS, Mention, mentions
from reducer.program.api import Api
from reducer.program.edit import Edit
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import BUILTINS
from reducer.program.syntax import Node
from reducer.program.vocabulary import NAMES_BY_ROLE, ORDINARY_NAMES, is_letter, is_neutral

FUNCTION_ROLES = {
    **dict.fromkeys(("scan", "map", "fori_loop"), "step"),
    **dict.fromkeys(("cond", "switch"), "branch"),
    **dict.fromkeys(("grad", "value_and_grad"), "loss"),
    "while_loop": "body",
    "cond_fun": "cond",
}
MODULE_ROLES = {"jax.numpy": "jnp", "numpy": "np"}
PARAMETER_ROLES = {
    "scan": ("carry", "x"),
    "fori_loop": ("i", "carry"),
    "while_loop": ("carry",),
    "cond_fun": ("carry",),
}


class Way(Enum):
    """Each is tried on the words that those before it could not rename."""

    EVERYWHERE = auto()
    WORD_BY_WORD = auto()
    """A string keeps its form, which a format, a pattern or a list of fields needs. Like attributes change too."""
    ONLY_VARIABLES = auto()
    """A variable may just share its name with a string or an attribute that has to stay."""


class _Names:
    """Hands out new names. One is given twice only in regions of which neither contains the other."""

    def __init__(self, taken: Collection[str]) -> None:
        self._taken = taken
        self._given_to = defaultdict[Node, set[str]](set)
        self._given_within = defaultdict[Node, set[str]](set)
        # No number is tried twice, or a program with thousands of words would take their square.
        self._numbers = defaultdict[str, Iterator[int]](lambda: itertools.count(2))

    def give(self, role: str, region: Node) -> str:
        around = [region, *region.ancestors()]
        used = [self._taken, BUILTINS, self._given_within[region], *(self._given_to[node] for node in around)]
        choices = itertools.chain(NAMES_BY_ROLE[role].split(), (f"{role}{number}" for number in self._numbers[role]))
        new = next(name for name in choices if not keyword.iskeyword(name) and not any(name in each for each in used))
        self._given_to[region].add(new)
        for node in around:
            self._given_within[node].add(new)
        return new


def renames(
    program: Program, evidence: Evidence, deny: Collection[str], way: Way = Way.EVERYWHERE
) -> dict[str, tuple[str, Edit]]:
    """For each word of the user's: its new name, and the edit that changes it."""
    places = mentions(program, evidence, split_strings=way is Way.WORD_BY_WORD)
    names = _Names(program.tree.names | places.keys())
    if way is Way.ONLY_VARIABLES:
        places = {word: [m for m in found if m.node.kind == "Name"] for word, found in places.items()}
    edits = {}
    for word, found in places.items():
        is_denied = any(bad.lower() in word.lower() for bad in deny)
        if not is_denied and not _is_private(word, found, way):
            found = [mention for mention in found if _is_stray_receiver(mention.node)]
        if not found or word == program.knob:
            continue
        nodes = [mention.node for mention in found]
        first = next((node for node in nodes if node.kind not in IMPORTS), nodes[0])
        is_text = all(mention.in_string for mention in found) or any(mention.is_partial for mention in found)
        role = "w" if is_text else _role(word, first, program, evidence)
        is_blank = way is Way.EVERYWHERE and all(map(_needs_no_name, nodes))
        new = "_" if is_blank else names.give(role, _region(nodes))
        edits[word] = (new, Edit.of("rename", 0.95, *(mention.renamed(new) for mention in found)))
    # Strings are the likeliest to matter, and halving finds them sooner side by side.
    return dict(sorted(edits.items(), key=lambda item: any(mention.in_string for mention in places[item[0]])))


def _is_private(word: str, found: list[Mention], way: Way) -> bool:
    if re.fullmatch(r"__\w+__", word):
        return word not in BUILTINS and not Api().has_name(word)
    if any(mention.is_partial for mention in found):
        return not is_letter(word)
    if way is not Way.EVERYWHERE:
        return not is_neutral(word)
    return word not in ORDINARY_NAMES or len(word) > 1 and all(mention.in_string for mention in found)


def _is_stray_receiver(node: Node) -> bool:
    """A `self` or `cls` whose code has been taken out of its class."""
    variable = node.variable if node.kind == "Name" and node.value in ("self", "cls") else None
    return variable is not None and not variable.scope.node.enclosing("ClassDef")


def _region(nodes: list[Node]) -> Node:
    """The function that a word is local to, or else the module. Words of separate regions may get the same name."""
    variables = {node.variable if node.kind == "Name" else None for node in nodes}
    variable = variables.pop() if len(variables) == 1 else None
    return variable.scope.node if variable and variable.scope.node.kind != "ClassDef" else nodes[0].scope.module.node


def _needs_no_name(node: Node) -> bool:
    """Whether it can be `_`. A class's fields cannot, even unused: each needs a name of its own."""
    variable = node.variable if node.kind == "Name" else None
    if variable is None or variable.uses or variable.scope.node.kind == "ClassDef":
        return False
    blank = node.scope.lookup("_")
    return not (blank and blank.uses) and (node.role != "name" or _is_lone_unused_parameter(node))


def _is_lone_unused_parameter(node: Node) -> bool:
    if node.parent.kind != "Param" or node.role != "name":
        return False
    unused = [
        p["name"] for p in node.parent.parent.all("params") if not (p["name"].variable and p["name"].variable.uses)
    ]
    return unused == [node] and len(node.parent.parent.all("params")) > 1


def _role(word: str, node: Node, program: Program, evidence: Evidence) -> str:
    if word in program.timed:
        pair = ("left", "right") if evidence.focus == "mismatch" else ("slow", "fast")
        return pair[program.timed.index(word) % 2]
    if node.variable is None:
        return "a"
    if imported := node.variable.imported:
        return MODULE_ROLES.get(imported, "f")
    owner = node.variable.bindings[0].parent
    if owner.kind == "ClassDef":
        return "Model"
    if owner.kind == "FunctionDef":
        return FUNCTION_ROLES.get(_consumer(owner), "f")
    if owner.kind in ("For", "CompFor") and owner["iter"].callee == "range":
        return "i"
    if owner.kind == "Param" and owner.role == "params":
        roles, position = PARAMETER_ROLES.get(_consumer(owner.parent), ()), owner.parent.all("params").index(owner)
        if position < len(roles):
            return roles[position]
    value = next((value for use in node.variable.uses for value in evidence.values(use)), None)
    if value is None:
        return "x"
    by_kind = {"function": "f", "dict": "params", "list": "xs", "tuple": "state", "record": "state", "object": "model"}
    return by_kind.get(value.kind) or {"k": "key", "i": "n" if value.kind == "plain" else "index", "b": "mask"}.get(
        value.family, "x"
    )


def _consumer(function: Node) -> str:
    """The name of the JAX function that it is passed to, or `cond_fun` for the test of a `while_loop`."""
    variable = function["name"].variable if function.kind == "FunctionDef" else None
    for mention in variable.uses if variable else [function]:
        argument = mention.parent.parent if mention.parent.kind in ("Tuple", "List") else mention.parent
        if argument.kind == "Arg" and argument.parent.callee.startswith("jax."):
            name = argument.parent.callee.rpartition(".")[2]
            is_first = argument.parent.positional[:1] == [mention]
            is_the_test = is_first or argument.parent.keywords.get("cond_fun") is mention
            return "cond_fun" if name == "while_loop" and is_the_test else name
    return ""
