"""Inlining functions."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from reducer.passes.variables import fits_on_line
from reducer.program.edit import Change, Edit, block_with, delete, insert_before, replace, rewrite, text_with
from reducer.program.evidence import Evidence
from reducer.program.precedence import argument, atom
from reducer.program.program import Program
from reducer.program.scopes import Scope, fresh_name
from reducer.program.size import count_tokens
from reducer.program.syntax import LITERALS, Node

# Of many equal functions, the others are offered only the first few as their stand-ins.
MAX_STAND_INS = 3


def inline_calls(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Inline a function that is called once, and one that is a single expression wherever that is shorter."""
    for call in program.tree.find("Call"):
        if call["func"].kind == "Lambda" and (text := _substituted(call["func"], call)):
            yield Edit.of("inline call", 0.95, replace(call, text))
    for function, uses in _plain_functions(program, evidence):
        if function.all("decorators") or any(use.role != "func" for use in uses):
            continue
        calls = [use.parent for use in uses]
        if texts := _shorter_than_calls(function, calls):
            yield Edit.of("inline call", 0.95, delete(function), *map(replace, calls, texts))
        elif len(calls) == 1 and (changes := _hoisted(function, calls[0])):
            yield Edit.of("inline call", 0.95, delete(function), *changes)


def _shorter_than_calls(function: Node, calls: list[Node]) -> list[str]:
    """What each call would be replaced by. Nothing unless all can be, and that is shorter in all."""
    if any(outer.contains(inner) for outer, inner in itertools.pairwise(calls)):
        return []
    texts, tokens_left = [], sum(count_tokens(node.text) for node in (function, *calls))
    for call in calls:
        text = _substituted(function, call)
        if not text or (tokens_left := tokens_left - count_tokens(text)) <= 0:
            return []
        texts.append(text)
    return texts


def functions_to_lambdas(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Write a function that is one expression at the one place where it is used."""
    for function, uses in _plain_functions(program, evidence):
        result = result_of(function)
        if (
            len(uses) > 1
            or result is None
            or not _sees_the_same(function, uses[0])
            or not _has_plain_parameters(function)
        ):
            continue
        text = f"lambda {', '.join(p.text for p in function.all('params'))}: {argument(result.text)}".replace(
            "lambda :", "lambda:"
        )
        for decorator in reversed(function.all("decorators")):
            text = applied(decorator["decorator"], text)
        if fits_on_line(uses[0], text):
            yield Edit.of("lambda", 0.85, delete(function), replace(uses[0], text))


def share_equal_functions(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Use a function of the top level in place of another that differs only in the names of its variables."""
    alike: dict[tuple[int, str], list[Node]] = defaultdict(list)
    for function in program.tree.find("FunctionDef", "Lambda"):
        if not function.all("decorators"):
            alike[_without_names(function)].append(function)
    for functions in alike.values():
        stand_ins = [function for function in functions if function.parent.kind == "Module"][:MAX_STAND_INS]
        for kept, other in itertools.product(stand_ins, functions):
            if other.kind == "Lambda":
                yield Edit.of("shared", 0.9, replace(other, kept.name))
            elif other is not kept and other.name not in evidence.timed and (variable := other["name"].variable):
                yield Edit.of("shared", 0.9, delete(other), *(replace(use, kept.name) for use in variable.uses))


def _without_names(function: Node) -> tuple[int, str]:
    numbers = {variable: number for number, variable in enumerate(own_scope(function).variables.values())}
    numbered = [
        Change(name.start, name.end, f"_{numbers[name.variable]}")
        for name in function.find("Name")
        if name.variable in numbers
    ]
    result = result_of(function)
    return len(function.all("params")), text_with(result, numbered) if result else block_with(
        function.all("body"), numbered
    )


def drop_forwarding(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`g = jax.jit(f)` for a `g` that only hands its arguments to that."""
    for function in program.tree.find("FunctionDef"):
        call, names = result_of(function), [parameter.name for parameter in function.all("params")]
        forwards = call and call.kind == "Call" and [arg.text for arg in call.all("args")] == names
        is_plain = function.parent.kind == "Module" and not function.all("decorators")
        if call and forwards and is_plain and not any(name.value in names for name in call["func"].find("Name")):
            yield Edit.of("forward", 0.7, rewrite(function, f"{function.name} = {call['func'].text}"))


def _has_plain_parameters(function: Node) -> bool:
    """As a lambda's must be."""
    return all(
        child.role == "params" and not child.get("annotation") for child in function.children if child.kind == "Param"
    )


def applied(decorator: Node, function: str) -> str:
    if decorator.callee == "functools.partial":
        wrapper, *options = decorator.all("args")
        return f"{wrapper.text}({', '.join([function, *(option.text for option in options)])})"
    return f"{atom(decorator.text)}({function})"


def result_of(function: Node) -> Node | None:
    """The expression that is all of a function's body."""
    body = function.all("body")
    if function.kind == "Lambda":
        return body[0]
    return body[0].get("value") if len(body) == 1 and body[0].kind == "Return" else None


def own_scope(function: Node) -> Scope:
    return function["body"].scope


def _plain_functions(program: Program, evidence: Evidence) -> Iterator[tuple[Node, list[Node]]]:
    for function in program.tree.find("FunctionDef"):
        variable = function["name"].variable
        if not variable or variable.definition is not function or function.parent.kind == "ClassDef":
            continue
        generator = any(node.scope.frame is own_scope(function) for node in function.find("Yield", "Await"))
        if (
            variable.uses
            and not generator
            and variable.name not in evidence.timed
            and not any(map(function.contains, variable.uses))
        ):
            yield function, variable.uses


def _arguments(function: Node, call: Node) -> dict[str, Node] | None:
    """The expression that each parameter receives."""
    parameters = [p for p in function.children if p.role in ("params", "posonly_params", "kwonly_params")]
    starred = any(child.kind == "Param" and child.value for child in function.children)
    if starred or len(call.positional) + len(call.keywords) < len(call.all("args")):
        return None
    given = dict(zip((p.name for p in parameters), call.positional, strict=False)) | call.keywords
    bound = {p.name: value for p in parameters if (value := given.get(p.name) or p.get("default"))}
    return bound if len(bound) == len(parameters) >= len(call.all("args")) else None


def _sees_the_same(function: Node, at: Node) -> bool:
    return all(at.scope.lookup(name) is function.scope.lookup(name) for name in own_scope(function).free)


def _bound_inside(function: Node) -> set[str]:
    """The names that a nested function or comprehension would capture, if an argument had them."""
    return {n.value for n in function.find("Name") if n.binds and n.scope not in (own_scope(function), function.scope)}


def _names_in(node: Node) -> set[str]:
    return {name.value for name in node.find("Name")}


def _is_simple(node: Node) -> bool:
    return node.kind in ("Name", *LITERALS) or bool(node.qualified)


def _substituted(function: Node, call: Node) -> str | None:
    result, arguments = result_of(function), _arguments(function, call)
    if result is None or arguments is None or not _sees_the_same(function, call):
        return None
    changes, inner = list[Change](), _bound_inside(function)
    for name, value in arguments.items():
        uses = own_scope(function).variables[name].uses
        repeated = len(uses) > 1 or any(use.scope is not result.scope for use in uses)
        if repeated and not _is_simple(value) and value.kind != "Lambda" or uses and inner & _names_in(value):
            return None
        changes += [replace(use, value.text) for use in uses]
    return text_with(result, changes)


def _hoisted(function: Node, call: Node) -> list[Change] | None:
    """Puts the body before the statement of the call, and the returned expression in the call's place."""
    body, scope, arguments = function.all("body"), own_scope(function), _arguments(function, call)
    returns = [node for node in function.find("Return") if node.scope is scope]
    statement = call.statement
    if arguments is None or returns not in ([], body[-1:]) or not _sees_the_same(function, call):
        return None
    if (
        call.scope is not statement.scope
        or statement.kind in ("While", "FunctionDef")
        or statement.parent.kind == "ClassDef"
    ):
        return None
    changes, setup, chosen = [], "", {name.value for value in arguments.values() for name in value.find("Name")}
    inner, own_names = _bound_inside(function), _names_in(function)
    for name, variable in scope.variables.items():
        value = arguments.get(name)
        if value and _is_simple(value) and len(variable.bindings) == 1 and not inner & _names_in(value):
            changes += [replace(use, value.text) for use in variable.uses]
            continue
        clashes = name in call.scope or name in chosen
        new_name = fresh_name(name, call.scope, chosen, own_names) if clashes and not variable.imported else name
        chosen.add(new_name)
        if new_name != name:
            changes += [replace(node, new_name) for node in dict.fromkeys((*variable.bindings, *variable.uses))]
        if value:
            setup += f"{new_name} = {argument(value.text)}\n"
    declarations = ("Global", "Nonlocal") if call.scope.parent is None else ("Nonlocal",)
    changes += [delete(node) for node in function.find(*declarations) if node.scope is scope]
    value = returns[0].get("value") if returns else None
    before = insert_before(statement, setup + block_with(body[: len(body) - len(returns)], changes))
    if value is None and call.parent.kind == "Expr":
        return [before, delete(statement)]
    return [before, replace(call, text_with(value, changes) if value else "None")]
