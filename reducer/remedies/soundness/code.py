"""The user's files as one program: what each name stands for, where it is bound and read, and what it is given."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from reducer.program.place import PROGRAM_FILE
from reducer.remedies.file import File

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
AnyFunction = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
CONSTRUCTORS = ("__init__", "__post_init__", "setup")


class Variable(NamedTuple):
    scope: ast.AST | None
    """None for an attribute. Types are not known, so all attributes of one name count as one variable."""
    name: str


class Code:
    def __init__(self, files: Mapping[str, File]) -> None:
        self.files = list(files.values())
        self.main = files[PROGRAM_FILE].tree if PROGRAM_FILE in files else None
        self._file_of = {node: file for file in self.files for node in file.nodes}
        self._modules = {name: file for file in self.files for name in _module_names(file.path)}
        self._scopes: dict[ast.AST, ast.AST] = {}
        self._declared = {
            Variable(self.scope_of(node), name): node
            for node in self._file_of
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        binders = {node: name for node in self._file_of if (name := _name_bound_by(node))}
        self._locals = {Variable(self.scope_of(node), name) for node, name in binders.items()} - self._declared.keys()
        self._imports = {self.lookup(node, name) for node, name in binders.items() if isinstance(node, ast.alias)}
        self.bindings: dict[Variable, list[ast.AST]] = defaultdict(list)
        self.reads: dict[Variable, list[ast.expr]] = defaultdict(list)
        self._keywords: dict[str | None, list[ast.expr]] = defaultdict(list)
        for node in self._file_of:
            if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
                self.reads[self.variable(node)].append(node)
            elif isinstance(node, ast.Attribute) or node in binders and not isinstance(node, ast.alias):
                self.bindings[self.variable(node)].append(node)
            elif isinstance(node, ast.keyword):
                self._keywords[node.arg].append(node.value)

    def file_of(self, node: ast.AST) -> File:
        return self._file_of[node]

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        return self._file_of[node].ancestors(node)

    def parent(self, node: ast.AST) -> ast.AST | None:
        return next(self.ancestors(node), None)

    def is_inside(self, node: ast.AST | None, *outer: ast.AST) -> bool:
        return node is not None and not {node, *self.ancestors(node)}.isdisjoint(outer)

    def loops_around(self, node: ast.AST) -> set[ast.AST]:
        return {outer for outer in self.ancestors(node) if isinstance(outer, ast.For | ast.While)}

    def call_of(self, node: ast.AST) -> ast.Call | None:
        """The call in which this is what is called."""
        parent = self.parent(node)
        return parent if isinstance(parent, ast.Call) and parent.func is node else None

    def cite(self, node: ast.AST) -> str:
        """The start of its line, and its place."""
        file, line = self._file_of[node], getattr(node, "lineno", 1)
        text = file.text.split("\n")[line - 1].strip()
        return f"`{text if len(text) <= 60 else text[:57] + '...'}` ({file.place(line)})"

    def scope_of(self, node: ast.AST) -> ast.AST:
        """Decorators, defaults and a comprehension's first iterable belong to the scope around."""
        if node not in self._scopes:
            self._scopes[node] = self._find_scope(node)
        return self._scopes[node]

    def _find_scope(self, node: ast.AST) -> ast.AST:
        path = [node]
        for outer in self.ancestors(node):
            if isinstance(outer, (*FUNCTIONS, ast.ClassDef)):
                is_default = isinstance(path[-1], ast.arguments) and not isinstance(node, ast.arg)
                if not is_default and path[-1] not in getattr(outer, "decorator_list", ()):
                    return outer
            elif isinstance(outer, COMPREHENSIONS) and outer.generators[0].iter not in path:
                return outer
            path.append(outer)
        return path[-1]

    def variable(self, node: ast.AST) -> Variable:
        """That a name, an attribute, a parameter or a definition stands for, through imports of the user's modules."""
        if found := self._in_a_module(self._imported_as(node)):
            return found
        if isinstance(node, ast.Attribute):
            return Variable(None, node.attr)
        return self.lookup(node, node.id if isinstance(node, ast.Name) else _name_bound_by(node))

    def library(self, node: ast.AST) -> str:
        """`jax.lax.scan` for `lax.scan`, and `builtins.print`. Empty for what is the user's own."""
        if dotted := self._imported_as(node):
            parts = dotted.split(".")
            is_own = any(".".join(parts[:count]) in self._modules for count in range(1, len(parts) + 1))
            return "" if is_own else dotted
        is_builtin = isinstance(node, ast.Name) and hasattr(builtins, node.id)
        return f"builtins.{ast.unparse(node)}" if is_builtin and self.variable(node) not in self._locals else ""

    def is_jit(self, node: ast.AST) -> bool:
        """`jax.jit`, a library's like it, a call of either, or a `partial` of either."""
        parts = [node.func, *node.args[:1]] if isinstance(node, ast.Call) else [node]
        return any(self.library(part).endswith("jit") for part in parts)

    def uses(self, function: ast.AST) -> list[ast.expr]:
        """Where a function is called or handed on, also under `jit` or another name."""
        found: list[ast.expr] = []
        seen: set[ast.AST] = set()
        pending = [function] if isinstance(function, ast.expr) else list(self.reads[self._called_as(function)])
        while pending:
            if (node := pending.pop()) in seen:
                continue
            seen.add(node)
            parent = self.parent(node)
            if isinstance(parent, ast.Call) and node in parent.args[:1] and self.is_jit(parent.func):
                pending.append(parent)
            elif isinstance(parent, ast.Assign) and all(
                isinstance(target, ast.Name | ast.Attribute) for target in parent.targets
            ):
                pending += [read for target in parent.targets for read in self.reads[self.variable(target)]]
            else:
                found.append(node)
        return found

    def sources(self, variable: Variable) -> list[ast.expr]:
        """The expressions that its values are, or are part of."""
        found = [value for binding in self.bindings[variable] for value in self.given_to(binding)]
        # A dataclass has no assignment for its fields.
        return found + self._keywords[variable.name] if variable.scope is None else found

    def given_to(self, binding: ast.AST) -> list[ast.expr]:
        parent = self.parent(binding)
        if isinstance(binding, ast.arg) and isinstance(function := self.scope_of(binding), FUNCTIONS):
            calls = filter(None, map(self.call_of, self.uses(function)))
            return [value for call in calls for value, to in self.passed(call, function) if to is binding]
        if isinstance(parent, ast.Tuple | ast.List):
            return [_same_part(whole, parent, binding) for whole in self.given_to(parent)]
        if isinstance(parent, ast.Starred):
            return self.given_to(parent)
        if isinstance(parent, ast.For | ast.comprehension) and binding is parent.target:
            return [parent.iter]
        if isinstance(parent, ast.withitem):
            return [parent.context_expr]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.NamedExpr) and parent.value:
            return [parent.value]
        return []

    def passed(self, call: ast.Call, function: AnyFunction) -> Iterator[tuple[ast.expr, ast.arg]]:
        """Each argument with each parameter that it may go to."""
        signature = function.args
        positional = [*signature.posonlyargs, *signature.args]
        if receiver := self.receiver(function):
            positional = positional[1:]
            if isinstance(call.func, ast.Attribute):
                yield call.func.value, receiver
        is_unpacked = False
        for index, value in enumerate(call.args):
            is_unpacked |= isinstance(value, ast.Starred)
            rest = [signature.vararg] if signature.vararg else []
            to = positional + rest if is_unpacked else positional[index : index + 1] or rest
            yield from ((value, parameter) for parameter in to)
        for keyword in call.keywords:
            named = [each for each in (*positional, *signature.kwonlyargs) if keyword.arg in (each.arg, None)]
            rest = [signature.kwarg] if signature.kwarg else []
            yield from ((keyword.value, parameter) for parameter in named or rest)

    def receiver(self, function: ast.AST) -> ast.arg | None:
        """A method's `self`."""
        if not (isinstance(function, ast.FunctionDef) and isinstance(self.parent(function), ast.ClassDef)):
            return None
        is_static = "staticmethod" in map(ast.unparse, function.decorator_list)
        return None if is_static else next(iter([*function.args.posonlyargs, *function.args.args]), None)

    def is_being_made(self, node: ast.AST) -> bool:
        """Whether it is a constructor's `self`."""
        variable = self.variable(node) if isinstance(node, ast.Name) else Variable(None, "")
        if variable.scope is None or getattr(variable.scope, "name", "") not in CONSTRUCTORS:
            return False
        return self.receiver(variable.scope) in self.bindings[variable]

    def _called_as(self, function: ast.AST) -> Variable:
        owner = self.parent(function)
        is_constructor = isinstance(owner, ast.ClassDef) and getattr(function, "name", "") == "__init__"
        return self.variable(owner if owner and is_constructor else function)

    def lookup(self, node: ast.AST, name: str) -> Variable:
        """The variable that this name would stand for at that node."""
        scope, module = self.scope_of(node), self._file_of[node].tree
        if isinstance(scope, ast.ClassDef) and Variable(scope, name) in self._locals:
            return Variable(None, name)
        while scope is not module and not isinstance(self._declared.get(Variable(scope, name)), ast.Global):
            if Variable(scope, name) in self._locals and not isinstance(scope, ast.ClassDef):
                return Variable(scope, name)
            scope = self.scope_of(scope)
        # What a module does not bind may come from `import *`.
        owners = (Variable(tree, name) for tree in (module, *(file.tree for file in self.files)))
        has_star = "*" in self._file_of[node].imports
        return next((owner for owner in owners if has_star and owner in self._locals), Variable(module, name))

    def _imported_as(self, node: ast.AST) -> str:
        if isinstance(node, ast.Attribute):
            return f"{base}.{node.attr}" if (base := self._imported_as(node.value)) else ""
        if isinstance(node, ast.Name) and (variable := self.lookup(node, node.id)) in self._imports:
            return self._file_of[variable.scope or node].imports[node.id]
        return ""

    def _in_a_module(self, dotted: str) -> Variable | None:
        seen = set()
        while dotted not in seen:
            seen.add(dotted)
            module, _, name = dotted.rpartition(".")
            if (file := self._modules.get(module)) is None:
                return None
            if Variable(file.tree, name) not in self._imports:
                return Variable(file.tree, name)
            dotted = file.imports[name]
        return None


def root_of(node: ast.AST) -> ast.AST:
    """`a` for `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node


def position(node: ast.AST) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _same_part(whole: ast.expr, targets: ast.Tuple | ast.List, target: ast.AST) -> ast.expr:
    if isinstance(whole, ast.Tuple | ast.List) and len(whole.elts) == len(targets.elts):
        return next(value for value, each in zip(whole.elts, targets.elts, strict=True) if each is target)
    return whole


def _name_bound_by(node: ast.AST) -> str:
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.arg():
            return node.arg
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef() | ast.ExceptHandler() | ast.MatchAs():
            return node.name or ""
    return ""


def _module_names(path: str) -> list[str]:
    """All by which an import, absolute or relative, may name the file."""
    parts = Path(path.removesuffix(".py").removesuffix("/__init__")).parts
    return [".".join(parts[start:]) for start in range(len(parts))]
