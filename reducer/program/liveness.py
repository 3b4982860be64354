"""Which statements a program needs, judged by who reads what."""

from collections import defaultdict
from collections.abc import Container

from reducer.program.program import KEEP, Tree
from reducer.program.scopes import Variable, imported_name, reaching
from reducer.program.syntax import LOOPS, Node

MUTATING_METHODS = {"append", "extend", "insert", "add", "update", "sort", "setdefault", "add_argument", "setLevel"}
ALWAYS_NEEDED = ("Return", "Raise", "Assert", "Del", "Global", "Nonlocal")
# jax calls these methods of a registered class, though the program never names them.
PYTREE_METHODS = ("tree_flatten", "tree_flatten_with_keys", "tree_unflatten")
ASSIGNMENTS = ("Assign", "AugAssign", "AnnAssign")


def targets_of(statement: Node) -> list[Node]:
    return statement.all("targets") + statement.all("target")


def head(statement: Node) -> str:
    """Names a statement in a way that survives edits inside it."""
    if statement.kind in ASSIGNMENTS:
        return "=".join(target.text for target in targets_of(statement))
    if statement.kind in ("FunctionDef", "ClassDef"):
        return f"def {statement.name}"
    return statement.text.partition("\n")[0]


def is_kept(statement: Node) -> bool:
    line_end = statement.source.find("\n", statement.start)
    return statement.source.endswith(KEEP, 0, line_end)


def base_variable(node: Node) -> Variable | None:
    """`x` of `x.a[i]`."""
    while node.kind in ("Attribute", "Subscript"):
        node = node["value"]
    return node.variable


def mutated_by(statement: Node) -> list[Variable | None]:
    """The variables whose objects it changes in place; None for an object that has no name."""
    if statement.kind == "Expr":
        function = statement["value"].get("func")
        mutates = function and function.kind == "Attribute" and function["attr"].value in MUTATING_METHODS
        return [base_variable(function)] if function and mutates else []
    stores = [node for target in targets_of(statement) for node in target.walk() if node.binds]
    return [base_variable(node) for node in stores if node.kind in ("Attribute", "Subscript")]


def _may_be_registered(cls: Node) -> bool:
    """By its own decorator, by a base class or a subclass, or by a call that is given the class."""
    variable = cls["name"].variable
    is_handed_on = variable is not None and any(use.parent.kind == "Arg" for use in variable.uses)
    return bool(cls.all("decorators") or cls.all("bases")) or is_handed_on


class Liveness:
    """Marks outward from the statements that have effects, and from those whose `head` is pinned."""

    def __init__(self, tree: Tree, pinned: Container[str]) -> None:
        self.live: set[Node] = {tree.module}
        self._tree = tree
        self._reads: dict[Node, list[Node]] = defaultdict(list)
        self._suppliers: dict[Variable | str, list[Node]] = defaultdict(list)
        self._waiting: dict[Node, list[Node]] = defaultdict(list)
        self._wanted: list[Node] = []
        self._wholly_wanted: set[Variable] = set()
        for name in tree.find("Name", "Label"):
            whole = name.parent if name.role == "attr" else name
            if name.role != "keyword" and (not whole.binds or whole.parent.kind == "AugAssign"):
                self._reads[name.statement].append(name)
        # Other modules know a module's variables by name.
        for variable in tree.module.scope.variables.values() if len(tree.top_levels) > 1 else ():
            self._suppliers[variable.name] += [binding.statement for binding in variable.bindings]
        for statement in tree.statements:
            if is_kept(statement):
                self._wanted += [node.statement for node in statement.ancestors()]
            if is_kept(statement) or self._is_root(statement) or head(statement) in pinned:
                self._wanted.append(statement)
        while self._wanted:
            self._mark(self._wanted.pop())

    @property
    def dead(self) -> list[Node]:
        """The outermost statements that nothing needs."""
        return [s for s in self._tree.statements if s not in self.live and s.parent.statement in self.live]

    def _is_root(self, statement: Node) -> bool:
        """If not, files it under what it supplies."""
        if statement.parent.kind == "ClassDef" and statement.kind != "Pass":
            if statement.kind != "FunctionDef" or statement.name.startswith("__"):
                return True
            if statement.name in PYTREE_METHODS and _may_be_registered(statement.parent):
                return True
            self._suppliers[statement.name].append(statement)
            return False
        changed = mutated_by(statement)
        targets = targets_of(statement)
        if len(targets) == 1 and targets[0].kind == "Attribute" and targets[0]["value"].text == "self":
            self._suppliers[targets[0]["attr"].value].append(statement)
            return False
        for variable in changed:
            # Parameters and loop variables are other names for objects that live on elsewhere.
            if variable is None or variable.bindings[0].statement.kind not in ASSIGNMENTS:
                return True
            self._suppliers[variable].append(statement)
        if statement.kind == "Expr":
            return not changed and statement["value"].kind not in (
                "Name",
                "SimpleString",
                "Constant",
                "Integer",
                "Float",
            )
        return statement.kind in (*ALWAYS_NEEDED, "Break", "Continue")

    def _mark(self, statement: Node) -> None:
        if statement in self.live:
            return
        owners = LOOPS if statement.kind in ("Break", "Continue") else ("FunctionDef", "ClassDef")
        owner = statement.enclosing(*owners)
        if owner and owner not in self.live:
            self._waiting[owner].append(statement)
            return
        self.live.add(statement)
        self._wanted += [statement.parent.statement, *self._waiting.pop(statement, ())]
        if statement.kind == "ImportFrom":
            self._wanted += self._suppliers.pop(imported_name(statement)[1].rpartition(".")[2], ())
        for name in self._reads[statement]:
            self._wanted += self._suppliers.pop(name.variable or name.value, ())
            if name.variable and name.variable not in self._wholly_wanted:
                bindings = reaching(name)
                self._wanted += [binding.statement for binding in bindings]
                if len(bindings) == len(name.variable.bindings):
                    self._wholly_wanted.add(name.variable)
