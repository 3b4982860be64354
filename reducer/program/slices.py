"""The statements that one call needs, gathered from the frames that led to it and written for the top level."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace as replace_fields

from reducer.program.edit import Change, block_with, replace, text_with
from reducer.program.evidence import Evidence
from reducer.program.liveness import ASSIGNMENTS, base_variable, mutated_by
from reducer.program.modules import MAIN
from reducer.program.program import Program
from reducer.program.scopes import Variable, fresh_name, reaching
from reducer.program.syntax import DEFINITIONS, Node
from reducer.program.values import Value

SETTINGS = ("os.environ", "jax.config.")


class Slice:
    """A value that can be spelled is. Of any other, the statements that made it come along."""

    def __init__(self, program: Program, evidence: Evidence, replaced: Node, callers: Sequence[Node]) -> None:
        """The code will stand in place of `replaced`. `callers` are the calls of the outer frames, outermost first."""
        self.program, self.evidence, self.replaced, self.callers = program, evidence, replaced, callers
        self._index = fresh_name("i", program.tree.names)
        self._rounds = 1
        self._once: list[str] = []
        self._each_round: list[str] = []
        self._supplied: dict[object, bool] = {}
        """Whether each is made anew in every round."""

    def around(self, call: Node) -> str:
        statement, evidence = call.statement, self.evidence
        self._rounds = evidence.times_evaluated(call.get("func") or call) if evidence.repeats_matter else 1
        self._keep_settings(statement)
        targets = [name for target in statement.all("targets") for name in target.walk() if name.binds]
        # What it gives may be what the next round takes.
        is_carried = statement.get("value") is call and targets and all(t.kind in ("Name", "Tuple") for t in targets)
        whole = statement if is_carried else call
        changes, _ = self._needs(whole)
        self._each_round.append(text_with(whole, changes))
        if self._rounds <= 1 and type(self._rounds) is int:
            return "\n".join([*self._once, *self._each_round])
        body = textwrap.indent("\n".join(self._each_round), "    ")
        return "\n".join([*self._once, f"for {self._index} in range({self._rounds}):", body])

    def calling(self, function: Node) -> str:
        owner = function.parent if function.parent.kind == "ClassDef" else None
        self._import(owner or function, (owner or function).name)
        parameters = [parameter["name"] for parameter in function.all("params")]
        for parameter in parameters:
            if parameter.variable and parameter.variable.uses:
                self._supply(parameter.variable.uses[0])
        arguments = [name.value if name.variable and name.variable.uses else "None" for name in parameters]
        called = f"{owner.name}.{function.name}" if owner else function.name
        return "\n".join([*self._once, *self._each_round, f"{called}({', '.join(arguments)})"])

    def constructing(self, name: str, cls: Node, construction: Node) -> str:
        """Gives the name an instance, made with the values that this call of the class was first given."""
        self._keep_settings(construction.statement)
        self._import(cls, cls.name)
        changes = [replace(construction["func"], cls.name)]
        for argument in construction.all("args"):
            spelled = self._spelled(value := argument["value"])
            changes += [replace(value, spelled[0])] if spelled else self._needs(value)[0]
        return "\n".join([*self._once, f"{name} = {text_with(construction, changes)}"])

    def _keep_settings(self, statement: Node) -> None:
        """Nothing reads them by name."""
        frames = {call.scope.frame for call in (*self.callers, statement)}
        for other in self.program.tree.find("Expr", "Assign"):
            is_lost = other.scope.frame in frames and (other.scope.parent or self.replaced.contains(other))
            if is_lost and other.text.startswith(SETTINGS) and self.evidence.times_run(other):
                self._take(other)

    def _needs(self, node: Node) -> tuple[list[Change], bool]:
        """Supplies the names that it reads. Returns the values to write into it, and whether it changes by round."""
        changes, varies = list[Change](), False
        for use in node.find("Name"):
            variable = use.variable
            is_inner = variable and variable.scope.parent and node.contains(variable.scope.node)
            if variable is None or is_inner or use.binds and use.parent.kind != "AugAssign":
                continue
            if self._is_at_hand(use):
                self._import(use, use.value)
            elif field := self._spelled_field(use, node):
                part, text, is_new = field
                if not self.evidence.values(part)[0].homes:
                    changes.append(replace(part, text))
                else:
                    name = fresh_name(f"data{part.start}", self.program.tree.names)
                    changes.append(replace(part, name))
                    self._write(f"{name} = {text}", is_new)
                varies |= is_new
            else:
                varies |= self._supply(use)
        return changes, varies

    def _is_at_hand(self, use: Node) -> bool:
        is_global = use.variable is not None and use.variable.scope.parent is None
        return is_global and not any(map(self.replaced.contains, reaching(use)))

    def _import(self, node: Node, name: str) -> None:
        """A global of another module than the one that the code will stand in."""
        top_levels = self.program.tree.top_levels
        home = next(outer for outer in node.ancestors() if outer in top_levels)
        if home is not self.replaced.parent and top_levels[home] != MAIN and (home, name) not in self._supplied:
            self._supplied[home, name] = False
            self._once.append(f"from {top_levels[home]} import {name}")

    def _spelled_field(self, use: Node, within: Node) -> tuple[Node, str, bool] | None:
        """`config.model.depth`, or `self.weights`, so that the object is not needed for it."""
        chain = [use]
        while chain[-1].role == "value" and chain[-1].parent.kind in ("Attribute", "Subscript"):
            chain.append(chain[-1].parent)
        for part in reversed(chain[1:]):
            is_read = part.role != "func" and not part.binds and within.contains(part)
            if is_read and part.find("Name") == [use] and (spelled := self._spelled(part)):
                return part, *spelled
        return None

    def _spelled(self, node: Node) -> tuple[str, bool] | None:
        values, x64 = self.evidence.values(node), self.program.x64
        if not values or any("traced" in value.homes for value in values) and self._rounds > 1:
            return None
        if self.evidence.is_a_librarys_state(values[0]) or self.evidence.is_a_librarys_option(node):
            return None
        first, varies = values[0], len(self.evidence.signature(node)) > 1 and self._rounds > 1
        if first.kind == "plain" and len(values) > 1 and self._rounds > 1:
            return {"i": self._index, "f": f"float({self._index})"}.get(first.family, f"str({self._index})"), True
        other = next((value for value in values if value.signature != first.signature), first)
        text = growing(first, other, self._index, x64) if varies and first.homes else first.spelled(x64)
        return (text, varies) if text else None

    def _supply(self, use: Node) -> bool:
        variable = use.variable
        assert variable is not None
        if variable in self._supplied:
            return self._supplied[variable]
        self._supplied[variable] = False
        if spelled := self._spelled(use):
            self._write(f"{use.value} = {spelled[0]}", varies := spelled[1])
        else:
            earlier = [b for b in reaching(use) if b.start < use.start and self.evidence.times_run(b.statement) != 0]
            bound = [self._bind(binding) for binding in sorted(earlier or variable.bindings[:1], key=lambda b: b.start)]
            self._supplied[variable] = varies = any(bound)
            for statement in self._changing(variable, use):
                self._take(statement)
        self._supplied[variable] = varies
        return varies

    def _bind(self, binding: Node) -> bool:
        statement = binding.statement
        if binding.parent.kind == "Param":
            return self._pass(binding.parent)
        if statement.kind in (*ASSIGNMENTS, *DEFINITIONS):
            return self._take(statement)
        if item := binding.enclosing("WithItem"):
            return self._assign(binding.value, item["item"], "({}).__enter__()")
        loop = binding.enclosing("For", "CompFor")
        return self._assign(loop["target"].text, loop["iter"], "next(iter({}))") if loop else False

    def _changing(self, variable: Variable, use: Node) -> list[Node]:
        """Statements before the use that set the object up, as `model.compile(...)` does."""
        return [
            statement
            for statement in dict.fromkeys(other.statement for other in variable.uses)
            if statement.end < use.statement.start and statement.scope is variable.scope
            if self.evidence.times_run(statement) and not self.evidence.holds_culprit(statement)
            if variable in mutated_by(statement)
            or statement.kind == "Expr"
            and base_variable(statement["value"].get("func") or statement) is variable
        ]

    def _pass(self, parameter: Node) -> bool:
        function, name = parameter.parent, parameter.name
        position = function.all("params").index(parameter) if parameter.role == "params" else -1
        call = self._caller(function)
        if function.parent.kind == "ClassDef" and position == 0:
            if call is None or function.name == "__init__":
                return self._make_instance(function.parent, name)
            return self._assign(name, call["func"] if function.name == "__call__" else call["func"]["value"])
        position -= function.parent.kind == "ClassDef"
        given = call and (
            call.positional[position] if 0 <= position < len(call.positional) else call.keywords.get(name)
        )
        if source := given or parameter.get("default") or self._made_by_namesake(name):
            return self._assign(name, source)
        self._write(f"{name} = {({'*': '()', '**': '{}'}).get(parameter.value, 'None')}", False)
        return False

    def _caller(self, function: Node) -> Node | None:
        """The call in the frame before this function's, if it is a plain call of it."""
        frames = [index for index, call in enumerate(self.callers) if call.scope.frame.node is function]
        index = (frames[0] if frames else len(self.callers)) - 1
        call = self.callers[index] if index >= 0 and function.kind == "FunctionDef" else None
        if call is None or call.kind != "Call":
            return None
        is_method, called = function.parent.kind == "ClassDef", call["func"]
        by_name = called.text.rpartition(".")[2] == function.name and (called.kind == "Attribute" or not is_method)
        constructs = (
            is_method and function.name == "__init__" and called.text.rpartition(".")[2] == function.parent.name
        )
        return call if by_name or constructs or function.name == "__call__" else None

    def _made_by_namesake(self, name: str) -> Node | None:
        """What a decorated function of that name gave: the convention of test fixtures."""
        functions = [f for f in self.program.tree.find("FunctionDef") if f.name == name and f.all("decorators")]
        results = [r for f in functions for r in f.find("Return", "Yield") if r.scope.frame.node is f]
        return next((r.get("value") for r in results if self.evidence.times_run(r.statement)), None)

    def _make_instance(self, cls: Node, name: str) -> bool:
        """No call shows how it was made, so it gets the attributes that its methods were seen to set."""
        self._import(cls, cls.name)
        self._write(f"{name} = object.__new__({cls.name})", False)
        selves = [method["params"]["name"].variable for method in cls.all("body") if method.get("params")]
        self._supplied |= dict.fromkeys(selves, False)
        for statement in cls.find("Assign"):
            is_on_the_way = self.evidence.holds_culprit(statement)
            if set(mutated_by(statement)) & set(selves) and self.evidence.times_run(statement) and not is_on_the_way:
                self._take(statement)
        return False

    def _assign(self, target: str, value: Node, template: str = "{}") -> bool:
        changes, varies = self._needs(value)
        varies |= template == "{}" and value.kind != "Name" and self._is_frequent(self.evidence.times_evaluated(value))
        if (text := template.format(text_with(value, changes))) != target:
            self._write(f"{target} = {text}", varies)
        return varies

    def _take(self, statement: Node) -> bool:
        if statement not in self._supplied:
            self._supplied[statement] = False
            changes, varies = self._needs(statement)
            self._supplied[statement] = varies or self._is_frequent(self.evidence.times_run(statement) or 0)
            self._write(block_with([statement], changes).rstrip("\n"), self._supplied[statement])
        return self._supplied[statement]

    def _is_frequent(self, times: int) -> bool:
        """Made about as often as the call, which may be the very cause."""
        return times > 1 and 2 * times > self._rounds > 1

    def _write(self, code: str, each_round: bool) -> None:
        (self._each_round if each_round else self._once).append(code)


def growing(first: Value, second: Value, index: str, x64: bool) -> str | None:
    """A value like these two, whose dimensions that differ grow with the index."""
    marker = 987_654_321

    def marked(one: Value, other: Value) -> Value:
        shape = tuple(n if n == m else marker for n, m in zip(one.shape, other.shape, strict=False))
        return replace_fields(one, shape=shape, parts=tuple(map(marked, one.parts, other.parts)))

    text = marked(first, second).spelled(x64, "ones")
    # JAX would compile `jnp.ones` for each shape too, and muddy the count.
    return text and text.replace(str(marker), f"{index} + 1").replace("jnp.ones", "np.ones")
