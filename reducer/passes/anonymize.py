"""Neutral names, strings and constants in place of the user's."""

import ast
import itertools
import keyword
from collections import defaultdict
from collections.abc import Collection, Iterator

from reducer.program import knob, modules
from reducer.program.edit import Change, Edit, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import BUILTINS
from reducer.program.syntax import NUMBERS, Node
from reducer.program.vocabulary import ORDINARY_NAMES, is_jax_string

FUNCTION_ROLES = {
    **dict.fromkeys(("scan", "map", "fori_loop"), "step"),
    **dict.fromkeys(("cond", "switch"), "branch"),
    **dict.fromkeys(("grad", "value_and_grad"), "loss"),
    "while_loop": "body",
}
PARAMETER_ROLES = {"scan": ("carry", "x"), "fori_loop": ("i", "carry"), "while_loop": ("carry",)}
ALTERNATIVES = {
    "x": "x y z u v w a b c d p q r s t",
    "f": "f g h fn",
    "i": "i j k",
    "n": "n m k depth size",
    "a": "a b c d e",
    "xs": "xs ys zs ws us vs",
    "step": "step body update",
    "body": "body cond step",
    "loss": "loss objective f g",
    "branch": "branch other f g h",
    "carry": "carry state c",
    "model": "model net layer module",
    "Model": "Model Layer Block Module",
    "params": "params weights batch config",
    "state": "state pair parts",
    "index": "index idx i j k",
    "key": "key rng subkey",
    "mask": "mask flag done",
}
NAMESPACES = ("dict", "types.SimpleNamespace", "argparse.Namespace")
# Names that Python or a library looks up.
HOOKS = ("setup", "tree_flatten", "tree_unflatten", "self", "cls", "_")


def renames(program: Program, evidence: Evidence, deny: Collection[str]) -> dict[str, tuple[str, Edit]]:
    """For each word of the user's: its new name, and the edit that changes it everywhere."""
    places = {word: nodes for word, nodes in _own_words(program, evidence).items() if word != program.knob}
    denied = {word for word in places if any(bad.lower() in word.lower() for bad in deny)}
    private = [
        w for w in places if w in denied or w not in ORDINARY_NAMES and w not in HOOKS and not w.startswith("__")
    ]
    taken = program.tree.names | places.keys()
    regions: list[tuple[str, Node]] = []
    found = {}
    for word in private:
        role = _role(word, places[word][0], program, evidence)
        unused = all(
            node.kind == "Name"
            and node.variable
            and not node.variable.uses
            and node.role != "name"
            or _is_lone_unused_parameter(node)
            for node in places[word]
        )
        region = _region(places[word])
        clashing = {name for name, other in regions if other.contains(region) or region.contains(other)}
        new = "_" if unused else next(name for name in _names_for(role) if name not in taken and name not in clashing)
        regions.append((new, region))
        changes = [change for node in places[word] for change in _renamed(node, new)]
        found[word] = (new, Edit.of("rename", 0.95, *changes))
    # Strings are the likeliest to matter, and halving finds them sooner side by side.
    return dict(sorted(found.items(), key=lambda item: any("String" in node.kind for node in places[item[0]])))


def _renamed(node: Node, new: str) -> list[Change]:
    """An f-string keeps its fields, which may be what tells its values apart."""
    texts = [part for part in node.children if part.kind == "FormattedStringText"]
    if node.kind == "FormattedString" and texts and not node.find("SimpleString"):
        return [Change(text.start, text.end, new if text is texts[0] else "") for text in texts]
    return [Change(node.start, node.end, f'"{new}"' if "String" in node.kind else new)]


def _region(nodes: list[Node]) -> Node:
    """The function that a word is local to, or else the module. Words of separate regions may get the same name."""
    variables = {node.variable for node in nodes}
    variable = variables.pop() if len(variables) == 1 else None
    return variable.scope.node if variable and variable.scope.node.kind != "ClassDef" else nodes[0].scope.module.node


def _is_lone_unused_parameter(node: Node) -> bool:
    if node.parent.kind != "Param" or node.role != "name":
        return False
    unused = [
        p["name"] for p in node.parent.parent.all("params") if not (p["name"].variable and p["name"].variable.uses)
    ]
    return unused == [node] and len(node.parent.parent.all("params")) > 1


def _own_words(program: Program, evidence: Evidence) -> dict[str, list[Node]]:
    """The identifiers that the program defines, also as attributes, keywords or strings, and its other strings."""
    tree = program.tree
    variables = [n for n in tree.find("Name") if n.variable and not n.variable.imported]
    attributes = {n.value for n in variables if n.scope.node.kind == "ClassDef" and n.binds}
    attributes |= {
        n.value for n in tree.find("Label") if n.role == "attr" and n.parent.binds and not n.parent.qualified
    }
    strings = [
        n
        for n in tree.find("SimpleString", "ConcatenatedString", "FormattedString")
        if not n.enclosing("FormattedString")
    ]
    keywords = [n for n in tree.find("Label") if n.role == "keyword" and n.parent.parent.kind == "Call"]
    attributes |= {n.value for n in keywords if n.parent.parent.callee in NAMESPACES}
    classes = {cls.name for cls in tree.find("ClassDef")} | {name.rpartition(".")[2] for name in NAMESPACES}
    parameters = {n.value for n in variables if n.parent.kind == "Param"}
    words: dict[str, list[Node]] = defaultdict(list)
    for node in variables:
        words[node.value].append(node)
    for node in tree.find("Label"):
        to_own_function = node.role == "keyword" and node.value in parameters
        if (to_own_function or node.value in attributes) and not _is_a_librarys(node, classes, evidence):
            words[node.value].append(node)
    for node in strings:
        text = node.text[1:-1] if node.kind == "SimpleString" else node.text
        if text in words or not is_jax_string(text):
            words[text].append(node)
    fixed = list(modules.scaffolding(program.source))
    free = {word: [n for n in nodes if not any(a <= n.start < b for a, b in fixed)] for word, nodes in words.items()}
    return dict(sorted((item for item in free.items() if item[1]), key=lambda item: min(n.start for n in item[1])))


def _is_a_librarys(label: Node, own_classes: Collection[str], evidence: Evidence) -> bool:
    """An attribute or a keyword that only shares its name with one of the program's."""
    call = label.parent.parent
    if label.role == "keyword" and call.callee:
        return call.callee not in (*NAMESPACES, "functools.partial", "dataclasses.replace")
    access = label.parent if label.role == "attr" else call.get("func")
    if access is None or access.kind != "Attribute":
        return False
    owners = evidence.values(access["value"])
    foreign = [v.kind == "array" or v.kind == "object" and v.name not in (*own_classes, "type") for v in owners]
    return bool(access.qualified) or bool(foreign) and all(foreign)


def _names_for(role: str) -> Iterator[str]:
    numbered = (f"{role}{number}" for number in itertools.count(2))
    return (
        name
        for name in itertools.chain(ALTERNATIVES.get(role, role).split(), numbered)
        if name not in BUILTINS and not keyword.iskeyword(name)
    )


def _role(word: str, node: Node, program: Program, evidence: Evidence) -> str:
    if word in program.timed:
        pair = ("left", "right") if evidence.focus == "mismatch" else ("slow", "fast")
        return pair[program.timed.index(word) % 2]
    if node.variable is None:
        return "a"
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
    """The name of the JAX function that it is passed to."""
    variable = function["name"].variable if function.kind == "FunctionDef" else None
    for mention in variable.uses if variable else [function]:
        argument = mention.parent.parent if mention.parent.kind in ("Tuple", "List") else mention.parent
        if argument.kind == "Arg" and argument.parent.callee.startswith("jax."):
            return argument.parent.callee.rpartition(".")[2]
    return ""


def round_constants(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A number with several digits may be somebody's secret. Equal numbers stay equal."""
    setting = knob.setting(program)
    groups: dict[str, list[Node]] = defaultdict(list)
    for node in program.tree.find(*NUMBERS):
        if not (setting and node.start == setting.start(1)):
            groups[node.text].append(node)
    for text, nodes in groups.items():
        value = ast.literal_eval(text)
        if isinstance(value, int):
            rounded: complex = value if value < 100 or value.bit_count() == 1 else round(value, 1 - len(str(value)))
        else:
            rounded = float(f"{value:.0e}") if isinstance(value, float) else complex(f"{value.imag:.0e}j")
        if rounded == 1 and isinstance(value, float):
            rounded = round(value, 1)  # XLA would fold a factor of 1 away
        if rounded != value:
            yield Edit.of("round", 0.8, *(replace(node, repr(rounded)) for node in nodes))
