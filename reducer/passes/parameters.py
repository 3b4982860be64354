"""Removing a parameter at both ends."""

from collections.abc import Iterator

from reducer.program.edit import Change, Edit, drop, replace
from reducer.program.evidence import Evidence
from reducer.program.flow import BRANCHING, callers_of, functions_in
from reducer.program.program import Program, Tree
from reducer.program.syntax import FUNCTIONS, Node

BY_POSITION = ("static_argnums", "donate_argnums", "argnums")
BY_NAME = ("static_argnames", "donate_argnames")


def drop_unused_parameters(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for function in program.tree.find(*FUNCTIONS):
        first = function.parent.kind == "ClassDef"
        for position in range(first, len(function.all("params"))):
            if changes := _removal(function, position, program.tree):
                yield Edit.of("parameter", 0.9, *changes)


def _is_unused(function: Node, position: int) -> bool:
    parameters = function.all("params")
    variable = parameters[position]["name"].variable if position < len(parameters) else None
    return variable is not None and not variable.uses


def _removal(function: Node, position: int, tree: Tree) -> list[Change] | None:
    """The branches of one `cond` or `switch` lose a parameter together."""
    functions, changes = [function], []
    for member in functions:
        if not _is_unused(member, position) or not (callers := callers_of(member, tree)).complete:
            return None
        parameter = member.all("params")[position]
        changes.append(drop(parameter))
        for call, shift in callers.sites:
            if call.callee in BRANCHING:
                for branch in call.positional[1 : BRANCHING[call.callee]]:
                    if (others := functions_in(branch)) is None:
                        return None
                    functions += [other for other in dict.fromkeys(others) if other not in functions]
            given = call.keywords.get(parameter.name)
            floor = 1 if call.callee == "functools.partial" else 0
            if given is None and floor <= position + shift < len(call.positional):
                given = call.positional[position + shift]
            elif given is None and position + shift >= 0 and any(arg.value for arg in call.all("args")):
                return None
            changes += [drop(given.parent)] if given else []
        for wrapper, shift in callers.wrappers:
            if position + shift == 0 and _differentiates_first(wrapper):
                return None
            changes += _options_without(wrapper, position + shift, parameter.name) if position + shift >= 0 else []
    return changes


def _differentiates_first(wrapper: Node) -> bool:
    return any(word in wrapper.callee for word in ("grad", "jac", "hessian")) and "argnums" not in wrapper.keywords


def _options_without(wrapper: Node, position: int, name: str) -> Iterator[Change]:
    options = wrapper.keywords
    axes = options.get("in_axes") or next(iter(wrapper.positional[1:]), None)
    if axes and axes.kind in ("Tuple", "List") and position < len(axes.children):
        yield drop(axes.children[position])
    for option, value in options.items():
        items = [item.text for item in (value.children if value.kind in ("Tuple", "List") else [value])]
        if option in BY_NAME:
            kept = [item for item in items if item[1:-1] != name]
        elif option in BY_POSITION and all(map(str.isdecimal, items)):
            kept = [str(int(item) - (int(item) > position)) for item in items if int(item) != position]
        else:
            continue
        if kept != items:
            yield replace(value, ", ".join(kept)) if kept else drop(value.parent)
