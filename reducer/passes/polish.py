"""Last touches, which make a program shorter to read though not simpler."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

from reducer.passes.synthetic import is_self_contained
from reducer.program.edit import Change, Edit, block_with, delete, insert_before, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import fresh_name, reached
from reducer.program.size import count_tokens
from reducer.program.slices import SETTINGS
from reducer.program.syntax import FUNCTIONS, Node

IMPORTS = ("Import", "ImportFrom")
# From this many unused targets in a row, `*_` is easier to read than a `_` for each.
LONG_RUN = 3


def imports_first(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Joined modules leave theirs among the code. Settings stay above the imports that follow them."""
    body = program.tree.module.all("body")
    code = [s for s in body if s.kind not in IMPORTS and not s.text.startswith((*SETTINGS, f"{program.knob} = "))]
    late = [s for s in body if code and s.start > code[0].start and (s.kind in IMPORTS or s.text.startswith(SETTINGS))]
    if any(statement.kind in IMPORTS for statement in late):
        yield Edit.of(
            "imports", 0.9, insert_before(code[0], "".join(block_with([s]) for s in late)), *map(delete, late)
        )


def share_repeats(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Name an array that is spelled out several times."""
    groups: dict[str, list[Node]] = defaultdict(list)
    for call in program.tree.find("Call"):
        if (
            call.is_expression
            and (program.timed or not evidence.holds_culprit(call))
            and is_self_contained(call, program)
        ):
            groups[call.text].append(call)
    taken = set(program.tree.names)
    for text, calls in groups.items():
        # Between two timed calls, making the array must not be timed with them.
        pays = (len(calls) - 1) * count_tokens(text) > (0 if program.timed else len(calls) + 2)
        if pays and calls[0].callee.startswith(("jax.", "numpy.")):
            name = fresh_name("w", taken)
            taken.add(name)
            first = next(s for s in program.tree.module.all("body") if s.contains(calls[0]))
            yield Edit.of(
                "share", 0.8, insert_before(first, f"{name} = {text}"), *(replace(call, name) for call in calls)
            )


def blank_unused_names(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`_` for the parameters and targets that have to be there, though nothing reads them."""
    tree = program.tree
    if any(name.value == "_" and not name.binds for name in tree.find("Name")):
        return
    # A parameter may also be named by a keyword, or in `static_argnames`.
    named = {label.value for label in tree.find("Label") if label.role == "keyword"}
    named |= {string.text[1:-1] for string in tree.find("SimpleString")}
    blanks = [_blank_parameters(function, named) for function in tree.find(*FUNCTIONS)]
    blanks += [_blank_targets(loop["target"]) for loop in tree.find("For", "CompFor")]
    blanks += [_blank_targets(s["targets"]) for s in tree.find("Assign") if s["targets"].kind in ("Tuple", "List")]
    for changes in blanks:
        if new := [change for change in changes if program.source[change.start : change.end] != change.text]:
            yield Edit.of("blank", 0.95, *new)


def _is_unread(name: Node) -> bool:
    return name.kind == "Name" and not reached(name) and name.scope.node.kind != "ClassDef"


def _blank_parameters(function: Node, named: set[str]) -> list[Change]:
    """Only one parameter can be called `_`, so several at the end become `*_`."""
    parameters = [child for child in function.children if child.kind == "Param"]
    if any(parameter.role != "params" for parameter in parameters):
        return []
    if function.parent.kind == "ClassDef":
        parameters = parameters[1:]
    unused = [p for p in parameters if _is_unread(p["name"]) and p.name not in named and not p.get("default")]
    last = list(itertools.takewhile(unused.__contains__, reversed(parameters)))
    if any(parameter.name == "_" for parameter in parameters if parameter not in last):
        return []
    if len(last) > 1:
        return [Change(last[-1].start, last[0].end, "*_")]
    return [replace(parameter["name"], "_") for parameter in unused[-1:]]


def _blank_targets(target: Node) -> list[Change]:
    if target.kind not in ("Tuple", "List"):
        return [replace(target, "_")] if _is_unread(target) else []
    runs = [list(run) for is_unread, run in itertools.groupby(target.children, _is_unread) if is_unread]
    longest = max(runs, key=len, default=[])
    if len(longest) < LONG_RUN or target.find("StarredElement") or len(longest) == len(target.children):
        return [change for item in target.children for change in _blank_targets(item)]
    others = [change for item in target.children if item not in longest for change in _blank_targets(item)]
    return [Change(longest[0].outer[0], longest[-1].outer[1], "*_"), *others]
