"""Taking code out of the `if`, `with`, `try` or loop around it."""

from collections.abc import Iterator

from reducer.passes.statements import keep_only, only_branch_taken, otherwise, yields
from reducer.program.edit import Change, Edit, block_with, delete, drop, replace, rewrite
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.scopes import fresh_name, reached
from reducer.program.syntax import LOOPS, Node

ALWAYS = {"True": True, "False": False, "None": False, '__name__ == "__main__"': True, "__name__ == '__main__'": True}


def unwrap_constant_branches(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for choice in program.tree.find("If"):
        if (truth := ALWAYS.get(choice["test"].text)) is not None and not yields(choice):
            yield Edit.of("branch", 0.95, *keep_only(choice, choice.all("body") if truth else otherwise(choice)))


def unwrap_blocks(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Replace an `if`, `with`, `try`, `while` or `match` by one of its blocks, best by the one that ran."""
    for choice in program.tree.find("If"):
        if (taken := only_branch_taken(choice, evidence)) is not None:
            yield Edit.of("branch", 0.95, *keep_only(choice, taken))
        else:
            for block in filter(None, (choice.all("body"), otherwise(choice))):
                yield Edit.of("unwrap", 0.5, *keep_only(choice, block))
    for compound in program.tree.find("With", "Try", "While", "MatchCase"):
        if evidence.times_run(compound["body"]) != 0:
            yield Edit.of("unwrap", 0.6, *keep_only(compound.statement, compound.all("body")))


def loops_to_comprehensions(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A loop that only appends to a list made just before it."""
    for loop in program.tree.find("For"):
        body, before = loop.all("body"), loop.sibling(-1)
        call = body[0].get("value") if len(body) == 1 and body[0].kind == "Expr" else None
        if before is None:
            continue
        name = before.text.removesuffix(" = []")
        if call and call.kind == "Call" and call["func"].text == f"{name}.append" and len(call.positional) == 1:
            parts = (call.positional[0], loop["target"], loop["iter"])
            item, target, source = (program.source[slice(*part.outer)] for part in parts)
            yield Edit.of(
                "comprehension", 0.9, delete(before), rewrite(loop, f"{name} = [{item} for {target} in {source}]")
            )


def simplify_loops(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Run a loop's body once, or run it as often as before over a plain `range`."""
    for loop in program.tree.find("For"):
        if evidence.is_anchor(loop):
            continue  # the culprit is reached through what it loops over
        rounds = evidence.rounds(loop)
        used = [name for name in loop["target"].find("Name") if reached(name)]
        first_values = [_first_value(name, program, evidence) for name in used]
        if None not in first_values:
            setup = "".join(f"{name.value} = {value}\n" for name, value in zip(used, first_values, strict=True))
            # A loop that ran many times while the culprit was traced is probably why it is slow.
            odds = 0.7 if evidence.holds_culprit(loop) and not evidence.repeats_matter else 0.3
            yield Edit.of("once", odds, rewrite(loop, setup + block_with(loop.all("body"))))
            if rounds and not _is_plain_range(loop["iter"], program):
                index = fresh_name("i", loop.scope)
                header = f"for {index} in range({rounds}):\n"
                body = "".join(f"    {line}\n" for line in (setup + block_with(loop.all("body"))).splitlines())
                yield Edit.of("range", 0.6, rewrite(loop, header + body))
    for loop in program.tree.find("While"):
        if rounds := evidence.rounds(loop):
            yield Edit.of(
                "range", 0.5, Change(loop.start, loop["test"].outer[1], f"for _ in range({rounds})"), opens=True
            )
    for clause in program.tree.find("CompFor"):
        unused = not any(map(reached, clause["target"].find("Name")))
        value = evidence.value(clause["iter"])
        if unused and value and value.length and not _is_plain_range(clause["iter"], program):
            yield Edit.of(
                "range", 0.8, replace(clause["target"], "_"), replace(clause["iter"], f"range({value.length})")
            )


def drop_unread_zipped(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`for x in xs` for `for _, x in zip(ys, xs)`."""
    for loop in program.tree.find("For", "CompFor"):
        targets, sources = loop["target"].children, loop["iter"].positional if loop["iter"].callee == "zip" else []
        if loop["target"].kind != "Tuple" or len(targets) != len(sources) or len(sources) < 2:
            continue
        for position, (target, source) in enumerate(zip(targets, sources, strict=True)):
            if target.kind == "Name" and not reached(target):
                changes = [drop(target), drop(source.parent)]
                if len(sources) == 2:
                    changes = [
                        replace(loop["target"], targets[1 - position].text),
                        replace(loop["iter"], sources[1 - position].text),
                    ]
                yield Edit.of("zipped", 0.9, *changes)


def run_once(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """The loops around the culprit only repeat it, unless the repeats are what is measured."""
    for edit in simplify_loops(program, evidence) if not evidence.repeats_matter else ():
        if edit.kind == "once" and any(
            edit.changes[0].start <= start < edit.changes[0].end for start, _ in evidence.anchors
        ):
            yield edit


def end_loops(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """A loop around the culprit that was still going when the trial was stopped ends after as many rounds."""
    for loop in program.tree.find(*LOOPS) if evidence.cut_short and evidence.repeats_matter else ():
        if evidence.holds_culprit(loop) and evidence.times_run(loop) == 1 and (rounds := evidence.rounds(loop)) > 1:
            if loop.kind == "While":
                yield Edit.of("end", 0.9, Change(loop.start, loop["test"].outer[1], f"for _ in range({rounds})"))
            elif loop["iter"].callee in ("range", "itertools.count") and len(loop["iter"].positional) < 3:
                start = loop["iter"].positional[:-1] if loop["iter"].callee == "range" else loop["iter"].positional[:1]
                bounds = f"{start[0].text}, {start[0].text} + {rounds}" if start else rounds
                yield Edit.of("end", 0.9, replace(loop["iter"], f"range({bounds})"))
            else:
                target, source = loop["target"], f"zip(range({rounds}), {loop['iter'].text})"
                yield Edit.of(
                    "end", 0.9, Change(target.outer[0], target.outer[0], "_, "), replace(loop["iter"], source)
                )


def _is_plain_range(node: Node, program: Program) -> bool:
    return node.callee == "range" and all(arg.kind == "Integer" or arg.text == program.knob for arg in node.positional)


def _first_value(target: Node, program: Program, evidence: Evidence) -> str | None:
    seen = next((value for use in reached(target) for value in evidence.values(use)), None)
    return seen.spelled(program.x64, "ones" if "traced" in seen.homes else "random") if seen else None
