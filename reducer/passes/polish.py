"""Last touches, which make a program shorter to read though not simpler."""

from collections import defaultdict
from collections.abc import Iterator

from reducer.passes.synthetic import is_self_contained
from reducer.program.edit import Edit, block_with, delete, insert_before, replace
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import fresh_name
from reducer.program.size import count_tokens
from reducer.program.slices import SETTINGS
from reducer.program.syntax import Node

IMPORTS = ("Import", "ImportFrom")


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
