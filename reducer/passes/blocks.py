"""Taking code out of the `if`, `with`, `try` or loop around it."""

from collections.abc import Iterator

from reducer.passes.statements import keep_only, only_branch_taken
from reducer.program.edit import Change, Edit, block_with, replace, rewrite
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import fresh_name, reached
from reducer.program.syntax import Node

ALWAYS = {"True": True, "False": False, "None": False, '__name__ == "__main__"': True, "__name__ == '__main__'": True}


def _otherwise(choice: Node) -> list[Node]:
    return [statement for other in choice.all("orelse") for statement in other.all("body")]


def unwrap_constant_branches(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for choice in program.tree.find("If"):
        if (truth := ALWAYS.get(choice["test"].text)) is not None:
            yield Edit.of("branch", 0.95, *keep_only(choice, choice.all("body") if truth else _otherwise(choice)))


def unwrap_blocks(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Replace an `if`, `with`, `try`, `while` or `match` by one of its blocks, best by the one that ran."""
    for choice in program.tree.find("If"):
        if (taken := only_branch_taken(choice, evidence)) is not None:
            yield Edit.of("branch", 0.95, *keep_only(choice, taken))
        else:
            for block in filter(None, (choice.all("body"), _otherwise(choice))):
                yield Edit.of("unwrap", 0.5, *keep_only(choice, block))
    for compound in program.tree.find("With", "Try", "While", "MatchCase"):
        if evidence.times_run(compound["body"]) != 0:
            yield Edit.of("unwrap", 0.6, *keep_only(compound.statement, compound.all("body")))


def simplify_loops(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Run a loop's body once, or run it as often as before over a plain `range`."""
    for loop in program.tree.find("For"):
        entered, rounds = evidence.times_run(loop), evidence.times_run(loop["body"])
        used = [name for name in loop["target"].find("Name") if reached(name)]
        first_values = [_first_value(name, program, evidence) for name in used]
        if None not in first_values:
            setup = "".join(f"{name.value} = {value}\n" for name, value in zip(used, first_values, strict=True))
            # A loop that ran many times while the culprit was traced is probably why it is slow.
            odds = 0.7 if evidence.holds_culprit(loop) and evidence.focus != "compiles" else 0.3
            yield Edit.of("once", odds, rewrite(loop, setup + block_with(loop.all("body"))))
            if entered and rounds and not _is_plain_range(loop["iter"]):
                index = fresh_name("i", loop.scope)
                header = f"for {index} in range({max(1, rounds // entered)}):\n"
                body = "".join(f"    {line}\n" for line in (setup + block_with(loop.all("body"))).splitlines())
                yield Edit.of("range", 0.6, rewrite(loop, header + body))
    for loop in program.tree.find("While"):
        if rounds := evidence.times_run(loop["body"]):
            yield Edit.of(
                "range", 0.5, Change(loop.start, loop["test"].outer[1], f"for _ in range({rounds})"), opens=True
            )
    for clause in program.tree.find("CompFor"):
        unused = not any(map(reached, clause["target"].find("Name")))
        value = evidence.value(clause["iter"])
        if unused and value and value.length and not _is_plain_range(clause["iter"]):
            yield Edit.of(
                "range", 0.8, replace(clause["target"], "_"), replace(clause["iter"], f"range({value.length})")
            )


def run_once(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """The loops around the culprit only repeat it, unless the repeats are what is measured."""
    for edit in simplify_loops(program, evidence) if evidence.focus != "compiles" else ():
        if edit.kind == "once" and any(
            edit.changes[0].start <= start < edit.changes[0].end for start, _ in evidence.anchors
        ):
            yield edit


def _is_plain_range(node: Node) -> bool:
    return node.callee == "range" and all(arg.kind == "Integer" for arg in node.positional)


def _first_value(target: Node, program: Program, evidence: Evidence) -> str | None:
    seen = [value for use in reached(target) for value in evidence.values(use)]
    return seen[0].spelled(program.x64, "ones" if "traced" in seen[0].homes else "random") if seen else None
