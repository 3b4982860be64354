"""Follows a function from its definition, through JAX's transformations, to the places that give it arguments."""

from dataclasses import dataclass, field

from reducer import deadline
from reducer.program.program import Tree
from reducer.program.syntax import FUNCTIONS, Node

# They give back a function of the same parameters.
TRANSFORMATIONS = (
    *("jit", "filter_jit", "vmap", "pmap", "checkpoint", "remat", "make_jaxpr", "named_call"),
    *("grad", "value_and_grad", "jacfwd", "jacrev", "jacobian", "hessian"),
)
# The position of the first operand.
BRANCHING = {"jax.lax.switch": 2, "jax.lax.cond": 3}
# A method is followed by its name alone. With more of that name, a call says little about which one it reaches.
MOST_NAMESAKES = 16


@dataclass
class Callers:
    sites: list[tuple[Node, int]] = field(default_factory=list)
    """A call, and which of its arguments would be parameter 0 (negative if earlier ones are already bound)."""
    wrappers: list[tuple[Node, int]] = field(default_factory=list)
    """A transformation, whose options may name parameters by position, and the same shift."""
    complete: bool = True


def is_transformation(function: Node) -> bool:
    return function.qualified.rpartition(".")[2] in TRANSFORMATIONS and "." in function.qualified


def callers_of(function: Node, tree: Tree) -> Callers:
    callers = Callers()
    for decorator in function.all("decorators"):
        if decorator["decorator"].kind == "Call":
            callers.wrappers.append((decorator["decorator"], 0))
    is_method = function.parent.kind == "ClassDef"
    pending = [(node, -is_method) for node in _mentions(function, tree)]
    callers.complete = bool(pending)
    seen = set()
    while pending:
        deadline.check()
        node, shift = pending.pop()
        if node not in seen:
            seen.add(node)
            pending += _follow(node, shift, tree, callers)
    return callers


def _mentions(function: Node, tree: Tree) -> list[Node]:
    if function.kind == "Lambda":
        return [function]
    if function.parent.kind != "ClassDef":
        return _uses(function["name"], tree)
    if function.name == "__init__":
        return [use for use in _uses(function.parent["name"], tree) if use.role == "func"]
    return [node for node in _reads_of(function.name, tree) if not node.qualified]


def _reads_of(member: str, tree: Tree) -> list[Node]:
    return [] if _is_ambiguous(member, tree) else [node for node in tree.attributes(member) if not node.binds]


def _is_ambiguous(member: str, tree: Tree) -> bool:
    return tree.members[member] > MOST_NAMESAKES


def _uses(target: Node, tree: Tree) -> list[Node]:
    if target.kind == "Attribute":
        return _reads_of(target["attr"].value, tree)
    return target.variable.uses if target.variable else []


def _follow(node: Node, shift: int, tree: Tree, callers: Callers) -> list[tuple[Node, int]]:
    """Where the function goes from this expression."""
    parent = node.parent
    call = parent.parent if parent.kind == "Arg" else None
    if node.role == "func":
        callers.sites.append((parent, shift))
    elif parent.kind in ("Tuple", "List"):
        return [(parent, shift)]
    elif parent.kind == "Assign" and parent["targets"].kind in ("Name", "Attribute"):
        target = parent["targets"]
        if target.kind == "Attribute" and _is_ambiguous(target["attr"].value, tree):
            callers.complete = False
        return [(use, shift) for use in _uses(target, tree)]
    elif parent.kind == "Return" and (factory := parent.enclosing("FunctionDef")):
        return [(use.parent, shift) for use in _mentions(factory, tree) if use.role == "func"]
    elif call and call.callee in BRANCHING:
        callers.sites.append((call, shift + BRANCHING[call.callee]))
    elif call and call.callee == "functools.partial" and parent is call["args"]:
        callers.sites.append((call, shift + 1))
        return [(call, shift - len(call.positional) + 1)]
    elif call and is_transformation(call["func"]) and parent is call["args"]:
        callers.wrappers.append((call, shift))
        return [(call, shift)]
    elif parent.kind != "Expr" and not (parent.kind == "Attribute" and parent["attr"].value == "lower"):
        callers.complete = False
    elif parent.kind == "Attribute":
        return [(parent, shift)]
    return []


def functions_in(node: Node) -> list[Node] | None:
    """The definitions behind a function, or behind a list of branches."""
    if node.kind in FUNCTIONS:
        return [node]
    if node.kind in ("Tuple", "List"):
        found = [functions_in(item) for item in node.children]
        return None if None in found else [function for functions in found for function in functions or ()]
    definition = node.variable.definition if node.variable else None
    return functions_in(definition) if definition and definition.kind != "Name" else None


def parameter_names(function: Node) -> list[str]:
    """Of the definition behind a callable, through any transformations."""
    while True:
        if definitions := functions_in(function):
            return [parameter.name for parameter in definitions[0].all("params")]
        inner = function.variable.definition if function.variable else next(iter(function.positional), None)
        if inner is None or inner is function:
            return []
        function = inner
