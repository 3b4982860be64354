"""The repro without each of its constructs."""

import builtins
import difflib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from oracles.faults import Wrong
from reducer.claim.runs import Run
from reducer.editing.offers import STRUCTURAL, all_offers
from reducer.editing.presenting import laid_out
from reducer.explain import removals
from reducer.explain.lab import Lab
from reducer.passes import PASSES
from reducer.program.apply import apply
from reducer.program.edit import Edit
from reducer.program.evidence import Evidence
from reducer.program.flow import parameter_names
from reducer.program.program import Program
from reducer.program.values import Value

ATTEMPTS_PER_CONSTRUCT = 3
# A variant is fast if it has at most this share of the repro's figure.
FAST = 0.4
# Under a ratio, its slow side must also have less than this share of the cost.
CHEAPER = 0.5
RESPELLINGS = ("plainer", "operator", "method call", "import", "array library", "builtin function")
# These remove all that is under the construct with it.
WHOLESALE = ("ones", "traced ones", "random", "value", "first value", "scalar", "statement", "return", "dead", "hoist")
# Without these nothing is compiled at all.
STAGES = ("lower", "compile")
# They only make the inputs, or are part of how something else is spelled.
INPUTS = tuple("ones zeros full arange rand randint uniform random asarray lax numpy environ config partial".split())
LOOP = "for"


def ingredients(lab: Lab, base: Run, evidence: Evidence) -> list[dict[str, Any]]:
    """For each construct, the figure after the smallest edit that removes it, and no other, and still runs."""
    program, found = base.program, []
    edits: dict[str, list[Edit]] = defaultdict(list)
    offers = all_offers(program, evidence, (*PASSES, removals.without_transformations))
    for offer in sorted(offers, key=lambda offer: abs(offer.gain)):
        lost = [word for word in offer.stakes if word not in (*INPUTS, *STAGES)]
        if len(lost) == 1 and _takes_away(offer.edit, program, lab):
            edits[lost[0]].append(offer.edit)
    for name, edit in (*removals.without_options(program), *removals.without_reading(program, evidence)):
        edits[name].append(edit)
    for construct in sorted(edits, key=lambda word: not STRUCTURAL.fullmatch(word)):
        variants: Iterable[Program] = filter(None, (apply(program, [edit], evidence.pins) for edit in edits[construct]))
        may_go = {construct.strip(".="), *INPUTS, *STAGES}
        variants = (variant for variant in variants if (_called(program) - _called(variant)).keys() <= may_go)
        for variant in itertools.islice(variants, ATTEMPTS_PER_CONSTRUCT):
            if outcome := lab.run(variant, base.trial.seconds):
                figures = _figures(lab, outcome)
                if isinstance(oracle := lab.gauge.oracle, Wrong) and figures["figure"]:
                    figures["found"] = oracle.headline(outcome.sides)
                    is_alike = figures["found"] == oracle.headline(base.sides)
                    if is_alike and lab.gauge.drift(base.reading.marks, outcome.reading.marks, by_one_edit=True):
                        continue  # it only looks the same
                found.append({"without": construct, **figures, "diff": _diff(program, variant)})
                break
    return found


def _called(program: Program) -> Counter[str]:
    """The calls of each function and method, but for Python's own. What an edit leaves dead is swept up with it."""
    nodes = (call["func"].get("attr") or call["func"] for call in program.tree.find("Call"))
    pythons_own = {"Name": vars(builtins), "Label": ("append",)}
    return Counter(
        node.value for node in nodes if node.kind in pythons_own and node.value not in pythons_own[node.kind]
    )


def _takes_away(edit: Edit, program: Program, lab: Lab) -> bool:
    """As opposed to spelling the same thing otherwise, or changing only the fast one of two functions."""
    fast = [f for f in program.tree.find("FunctionDef") if f.name in program.timed[1:2] and lab.gauge.lead]
    in_fast = any(all(f.lines[0] <= change.start < f.lines[1] for change in edit.changes) for f in fast)
    return not in_fast and edit.kind.removeprefix("every ") not in (*RESPELLINGS, *WHOLESALE)


def _figures(lab: Lab, run: Run) -> dict[str, Any]:
    return {"figure": lab.figure(run), "cost": run.reading.cost}


def cures(variant: Mapping[str, Any], repro: Mapping[str, Any], is_ratio: bool) -> bool:
    """A ratio also falls when the fast side is made slow, so the slow side's cost must fall with it."""
    return variant["figure"] <= FAST * repro["figure"] and (not is_ratio or variant["cost"] < CHEAPER * repro["cost"])


def _diff(before: Program, after: Program) -> str:
    old, new = (laid_out(program.source).splitlines() for program in (before, after))
    # The knob's line has the variants' size, and so is no line of the repro.
    old, new = ([line for line in text if not line.startswith(f"{before.knob} = ")] for text in (old, new))
    lines = difflib.unified_diff(old, new, n=1, lineterm="")
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@") and line[1:].strip())


def changing_arguments(evidence: Evidence) -> list[dict[str, Any]]:
    """Those of the recompiled call that differed from one call to the next."""
    calls = [call for call in evidence.program.tree.find("Call") if (call.start, call.end) in evidence.anchors[-1:]]
    found = []
    for call in calls:
        names = parameter_names(call["func"])
        for position, arg in enumerate(call.all("args")):
            if changes := _what_differs(evidence.values(arg["value"])):
                name = (
                    arg["keyword"].value
                    if arg.get("keyword")
                    else names[position]
                    if position < len(names)
                    else arg.text
                )
                found.append({"argument": name, "position": position, "changes": changes})
    return found


def _what_differs(values: Sequence[Value]) -> str:
    shapes = {found for value in values for found in _shapes(value)}
    if len(shapes) > len(dict(shapes)):
        return "shape"
    if not shapes:
        return "value" if len(values) > 1 else ""
    return "type or structure" if len({value.signature for value in values}) > 1 else ""


def _shapes(value: Value, path: str = "") -> Iterator[tuple[str, tuple[int, ...]]]:
    """Of its arrays, each with the way to it."""
    if value.kind == "array":
        yield path, tuple(map(int, value.shape))
    for key, part in zip(value.keys or range(len(value.parts)), value.parts, strict=True):
        yield from _shapes(part, f"{path}[{key}]")
