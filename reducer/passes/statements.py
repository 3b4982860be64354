"""Removing statements, one at a time or on evidence."""

import re
from collections import Counter
from collections.abc import Iterator

from reducer.program.edit import Change, Edit, delete
from reducer.program.evidence import Evidence
from reducer.program.liveness import Liveness, mutated_by
from reducer.program.program import Program
from reducer.program.scopes import reached
from reducer.program.syntax import DEFINITIONS, Node

REPORTING = ("print", "warnings.", "logging.", "sys.exit", "exit")
LOG_METHODS = ("debug", "info", "warning", "error", "exception")
NEWLINE = re.compile("\n")


def drop_dead(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Remove what nothing reads. A function that ran all the same is looked up by a registry or a library."""
    labels = {label.value for label in program.tree.find("Label")}
    for statement in Liveness(program.tree, evidence.pins).dead:
        if statement.kind != "Pass" and not _is_looked_up(statement, labels, evidence):
            yield Edit.of("dead", 0.95, *_with_its_field(statement))


def _with_its_field(statement: Node) -> list[Change]:
    """A constructor's only `self.x = ...` goes with the class's `x: type`: Equinox allows neither without the other."""
    method = next((outer for outer in statement.ancestors() if outer.kind == "FunctionDef"), None)
    if not (method and method.name == "__init__" and method.parent.kind == "ClassDef"):
        return [delete(statement)]
    stores = Counter(node.text for node in method.parent.find("Attribute") if node.binds)
    only = {target.text for target in statement.all("targets") if stores[target.text] == 1}
    fields = [each for each in method.parent.all("body") if each.kind == "AnnAssign"]
    return [delete(statement), *(delete(field) for field in fields if f"self.{field['target'].text}" in only)]


def _is_looked_up(statement: Node, labels: set[str], evidence: Evidence) -> bool:
    if statement.kind not in ("FunctionDef", "ClassDef"):
        return False
    variable = statement["name"].variable
    is_named = variable and variable.uses or statement.name in labels
    return not is_named and any(evidence.times_run(function["body"]) for function in statement.find("FunctionDef"))


def drop_statements(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Remove a statement that no other depends on for a name."""
    attributes = [node for node in program.tree.find("Attribute") if not node.qualified]
    read = {node["attr"].value for node in attributes if evidence.times_evaluated(node)}
    stores = Counter(node["attr"].value for node in attributes if node.binds)
    for statement in program.tree.statements:
        stored = [target["attr"].value for target in statement.all("targets") if target.kind == "Attribute"]
        if any(name in read and stores[name] == 1 for name in stored):
            continue
        is_method = statement.kind == "FunctionDef" and statement.parent.kind == "ClassDef"
        if statement.kind in ("Pass", *DEFINITIONS) and not is_method or evidence.holds_culprit(statement):
            continue
        bound = [name for name in statement.find("Name") if name.binds and name.variable]
        if any(
            len(n.variable.bindings) == 1 and not all(map(statement.contains, n.variable.uses))
            for n in bound
            if n.variable
        ):
            continue
        unexecuted = evidence.times_run(statement["body"] if is_method else statement) == 0
        may_be_inherited = is_method and statement.parent.all("bases") and not statement.name.startswith("__")
        if is_method and evidence.times_run(statement["body"]) and not may_be_inherited:
            continue
        odds = 0.9 if unexecuted else 0.1 if statement.kind == "Return" or is_method else 0.6
        yield Edit.of("return" if statement.kind == "Return" else "statement", odds, *_with_its_field(statement))


def drop_unexecuted(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Remove what never ran, and keep of an `if` the branch that did."""
    for statement in program.tree.statements:
        owner = statement.parent.statement
        if evidence.times_run(statement) == 0 and (owner.kind == "Module" or evidence.times_run(owner)):
            # After a trial that was stopped early, the rest of a block may only have been waiting its turn.
            if evidence.times_run(statement.parent["body"]) == 0 and statement.kind != "Pass":
                yield Edit.of("unexecuted", 0.95, delete(statement))
        elif statement.kind == "If" and (branch := only_branch_taken(statement, evidence)) is not None:
            yield Edit.of("branch", 0.95, *keep_only(statement, branch))


def only_branch_taken(choice: Node, evidence: Evidence) -> list[Node] | None:
    total, taken = evidence.times_run(choice), evidence.times_run(choice["body"])
    if not total or taken not in (0, total):
        return None
    return choice.all("body") if taken else otherwise(choice)


def otherwise(choice: Node) -> list[Node]:
    return [statement for other in choice.all("orelse") for statement in other.all("body")]


def keep_only(compound: Node, block: list[Node]) -> list[Change]:
    """Changes to the lines' indentation alone, so that other edits inside the block can be made with them."""
    if not block:
        return [delete(compound)]
    (first, last), start, end = compound.lines, block[0].lines[0], block[-1].lines[1]
    line_starts = [start, *(found.end() for found in NEWLINE.finditer(compound.source, start, end - 1))]
    depth = len(block[0].indent) - len(compound.indent)
    return [Change(first, start, ""), Change(end, last, ""), *(Change(i, i + depth, "") for i in line_starts)]


def drop_after_culprit(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """In each function on the way to the culprit, remove what follows the call."""
    anchors = [s for s in program.tree.statements if evidence.is_anchor(s)]
    changes: list[Change] = []
    for anchor in anchors:
        for node in (anchor, *anchor.ancestors()):
            if node.kind in ("FunctionDef", "Module"):
                break
            # What follows a repeated call may be what makes the next one compile again.
            if node.role == "body" and (not evidence.repeats_matter or evidence.times_run(node) == 1):
                later = [s for s in node.parent.all("body") if s.start > node.start and not yields(s)]
                changes += map(delete, later) if not any(s.contains(a) for s in later for a in anchors) else ()
        last = not any(other.scope is anchor.scope and other.start > anchor.start for other in anchors)
        if anchor.kind in ("Assign", "Expr") and not evidence.repeats_matter and last:
            calls = [c for c in anchor.find("Call") if (c.start, c.end) in evidence.anchors and c.scope is anchor.scope]
            kept = calls[0] if calls else anchor["value"]
            changes += [Change(anchor.start, kept.outer[0], ""), Change(kept.outer[1], anchor.end, "")]
    if changes:
        yield Edit.of("tail", 0.8, *changes)


def yields(statement: Node) -> bool:
    """Without it, a generator may no longer be one, and its caller would break."""
    return any(node.scope.frame is statement.scope.frame for node in statement.find("Yield"))


def drop_reporting(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Remove prints, logs and checks."""
    for statement in program.tree.find("Assert", "Expr"):
        function = statement["value"].get("func") if statement.kind == "Expr" else None
        logs = function and function.kind == "Attribute" and function["attr"].value in LOG_METHODS
        reports = statement.kind == "Assert" or logs or function and function.qualified.startswith(REPORTING)
        if reports and not evidence.holds_culprit(statement):
            yield Edit.of("reporting", 0.95, delete(statement))


def drop_unused_targets(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Keep the call of `x = f()` when nothing reads `x`."""
    for statement in program.tree.find("Assign"):
        names = [name for target in statement.all("targets") for name in target.find("Name") if name.binds]
        unread = names and not any(map(reached, names)) and not mutated_by(statement)
        if unread and statement.parent.kind != "ClassDef" and statement["value"].find("Call"):
            yield Edit.of("target", 0.95, Change(statement.start, statement["value"].outer[0], ""))


def drop_culprits_target(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Keep the call of `results[key] = f()` when it leads to the culprit, since the statement cannot go."""
    for statement in program.tree.find("Assign"):
        if mutated_by(statement) and evidence.holds_culprit(statement["value"]):
            yield Edit.of("stored result", 0.7, Change(statement.start, statement["value"].outer[0], ""))


def drop_annotations(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for function in program.tree.find("FunctionDef"):
        annotated = [p for p in function.children if p.kind == "Param" and p.get("annotation")]
        changes = [Change(p["name"].end, p["annotation"].outer[1], "") for p in annotated]
        if returns := function.get("returns"):
            changes.append(Change(program.source.rindex(")", 0, returns.outer[0]) + 1, returns.outer[1], ""))
        if changes:
            yield Edit.of("annotation", 0.97, *changes)
    for statement in program.tree.find("AnnAssign"):
        if statement.parent.kind != "ClassDef" and statement.get("value"):
            yield Edit.of("annotation", 0.97, Change(statement["target"].end, statement["annotation"].outer[1], ""))
