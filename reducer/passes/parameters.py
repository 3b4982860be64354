"""Removing a parameter at both ends."""

import functools
from collections.abc import Iterator, Mapping

from reducer.program.edit import Change, Edit, drop, replace
from reducer.program.evidence import Evidence
from reducer.program.flow import BRANCHING, callers_of, functions_in
from reducer.program.program import Program, Tree
from reducer.program.syntax import FUNCTIONS, Node

BY_POSITION = ("static_argnums", "donate_argnums", "argnums")
BY_NAME = ("static_argnames", "donate_argnames")


def drop_unused_parameters(program: Program, evidence: Evidence) -> Iterator[Edit]:
    parameters = {function: function.all("params") for function in program.tree.find(*FUNCTIONS)}
    settled: set[tuple[Node, int]] = set()
    for function, own in parameters.items():
        for position in range(function.parent.kind == "ClassDef", len(own)):
            if (function, position) not in settled:
                together = [function]
                if changes := _removal(together, position, parameters, program.tree):
                    yield Edit.of("parameter", 0.9, *changes)
                settled.update((member, position) for member in together)


def drop_unused_options(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`*args`, `**kwargs` and defaults that no call of the program fills, and keyword-only parameters.

    No position changes, so the function may also be one that a library calls.
    """
    for function in program.tree.find(*FUNCTIONS):
        own = [child for child in function.children if child.kind == "Param"]
        unused = [p for p in own if p.role != "params" or p.get("default") and p.sibling(1) is None]
        unused = [p for p in unused if _is_unused([p], 0)]
        if not unused or function.get("posonly_ind"):
            continue
        calls = callers_of(function, program.tree).sites
        for parameter in unused:
            given = [call.keywords[parameter.name] for call, _ in calls if parameter.name in call.keywords]
            if not any(_fills(call, shift, parameter) for call, shift in calls):
                rest = _parameter_list([other for other in own if other is not parameter])
                start = min(child.start for child in function.children if child in own or child.role == "star_arg")
                yield Edit.of("option", 0.8, Change(start, own[-1].end, rest), *(drop(v.parent) for v in given))


def _fills(call: Node, shift: int, parameter: Node) -> bool:
    """Whether the call may give it a value in another way than by its name."""
    function, (positional, keywords, has_starred) = parameter.parent, _arguments(call)
    if parameter.role == "star_kwarg":
        named = {other.name for other in (*function.all("params"), *function.all("kwonly_params"))}
        return has_starred or not keywords.keys() <= named
    before = len(function.all("params")) - (parameter.role == "params")
    return has_starred or parameter.role != "kwonly_params" and len(positional) - shift > before


def _parameter_list(parameters: list[Node]) -> str:
    texts, roles = [parameter.text for parameter in parameters], [parameter.role for parameter in parameters]
    if "kwonly_params" in roles and "star_arg" not in roles:
        texts.insert(roles.index("kwonly_params"), "*")
    return ", ".join(texts)


def _is_unused(parameters: list[Node], position: int) -> bool:
    variable = parameters[position]["name"].variable if position < len(parameters) else None
    return variable is not None and not variable.uses


def _removal(
    functions: list[Node], position: int, parameters: Mapping[Node, list[Node]], tree: Tree
) -> list[Change] | None:
    """The branches of one `cond` or `switch` lose a parameter together, so they are added to `functions`."""
    changes, members, branchings = [], set(functions), set[tuple[Node, int]]()
    for member in functions:
        if not _is_unused(parameters[member], position) or not (callers := callers_of(member, tree)).complete:
            return None
        parameter = parameters[member][position]
        changes.append(drop(parameter))
        for call, shift in callers.sites:
            if call.callee in BRANCHING:
                if (call, shift) in branchings:
                    continue
                branchings.add((call, shift))
                for branch in call.positional[1 : BRANCHING[call.callee]]:
                    if (others := functions_in(branch)) is None:
                        return None
                    functions += [other for other in dict.fromkeys(others) if other not in members]
                    members.update(others)
            positional, keywords, has_starred = _arguments(call)
            given = keywords.get(parameter.name)
            floor = 1 if call.callee == "functools.partial" else 0
            if given is None and floor <= position + shift < len(positional):
                given = positional[position + shift]
            elif given is None and position + shift >= 0 and has_starred:
                return None
            changes += [drop(given.parent)] if given else []
        for wrapper, shift in callers.wrappers:
            if position + shift == 0 and _differentiates_first(wrapper):
                return None
            changes += _options_without(wrapper, position + shift, parameter.name) if position + shift >= 0 else []
    return changes


@functools.lru_cache(maxsize=16)
def _arguments(call: Node) -> tuple[list[Node], dict[str, Node], bool]:
    """Remembered, since each parameter asks for them."""
    return call.positional, call.keywords, any(arg.value for arg in call.all("args"))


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
