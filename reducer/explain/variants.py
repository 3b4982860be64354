"""The repro without each of its constructs, and with the rewrites that experts try."""

import difflib
from typing import Any

from oracles.gauges.calls import agree
from reducer.explain.lab import Lab
from reducer.passes import PASSES, remedies
from reducer.passes.offers import STRUCTURAL, all_offers, edits_of
from reducer.passes.timing import laid_out
from reducer.program.apply import apply
from reducer.program.edit import Edit
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.search.runs import Run

ATTEMPTS_PER_CONSTRUCT = 3
# A variant is fast if it has at most this share of the repro's figure.
FAST = 0.4
RESPELLINGS = ("plainer", "operator", "method call", "import", "array library", "builtin function")
# They only make the inputs.
# Without these nothing is compiled at all.
STAGES = ("lower", "compile")
INPUTS = (
    "ones",
    "zeros",
    "arange",
    "rand",
    "randint",
    "uniform",
    "random",
    "asarray",
    "lax",
    "numpy",
    "environ",
    "config",
)


def ingredients(lab: Lab, base: Run, evidence: Evidence) -> list[dict[str, Any]]:
    """For each construct, the figure after the smallest edit that removes it and still runs."""
    program, found = base.program, []
    offers = sorted(
        all_offers(program, evidence, (*PASSES, remedies.leave_out)),
        key=lambda offer: (len(offer.stakes), abs(offer.gain)),
    )
    offers = [offer for offer in offers if _takes_away(offer.edit, program)]
    constructs = dict.fromkeys(word for offer in offers for word in offer.stakes if word not in (*INPUTS, *STAGES))
    for construct in sorted(constructs, key=lambda word: not STRUCTURAL.fullmatch(word)):
        variants = (apply(program, [offer.edit], evidence.pins) for offer in offers if construct in offer.stakes)
        for _, variant in zip(range(ATTEMPTS_PER_CONSTRUCT), filter(None, variants), strict=False):
            if outcome := lab.run(variant, base.trial.seconds):
                found.append(
                    {
                        "without": construct,
                        "figure": lab.figure(outcome),
                        "cost": outcome.reading.cost,
                        "diff": _diff(program, variant),
                    }
                )
                break
    return found


def _takes_away(edit: Edit, program: Program) -> bool:
    """As opposed to spelling the same thing otherwise, or changing only the fast one of two functions."""
    fast = [f for f in program.tree.find("FunctionDef") if f.name in program.timed[1:2]]
    in_fast = any(all(f.lines[0] <= change.start < f.lines[1] for change in edit.changes) for f in fast)
    return not in_fast and edit.kind.removeprefix("every ") not in RESPELLINGS


def rewrites(lab: Lab, base: Run, evidence: Evidence) -> list[dict[str, Any]]:
    """Those that help and give the same result."""
    found: list[dict[str, Any]] = []
    if base.program.source.endswith(".compile()\n"):
        return found  # it has no result
    for remedy in remedies.REMEDIES:
        for edit in edits_of(base.program, evidence, [remedy]):
            variant = apply(base.program, [edit], evidence.pins)
            outcome = variant and lab.run(variant, base.trial.seconds)
            if variant and outcome and is_fast(lab.figure(outcome), lab.figure(base)) and _same_result(base, outcome):
                found.append(
                    {"rewrite": edit.kind, "figure": lab.figure(outcome), "diff": _diff(base.program, variant)}
                )
                break
    return found


def nearest_fast_twin(variants: list[dict[str, Any]], figure: float) -> dict[str, Any] | None:
    def distance(variant: dict[str, Any]) -> int:
        old, new = (
            "".join(line[1:].strip() for line in variant["diff"].splitlines() if line[:1] == sign) for sign in "-+"
        )
        return (
            len(old)
            + len(new)
            - 2 * sum(block.size for block in difflib.SequenceMatcher(None, old, new, False).get_matching_blocks())
        )

    twin = min((variant for variant in variants if is_fast(variant["figure"], figure)), key=distance, default=None)
    return twin and {"figure": twin["figure"], "diff": twin["diff"]}


def is_fast(figure: float, repro_figure: float) -> bool:
    return figure <= FAST * repro_figure


def _same_result(base: Run, variant: Run) -> bool:
    if base.sides.b.calls:
        return all(
            agree(call.outputs, variant.sides.b.calls[name].outputs) for name, call in base.sides.b.calls.items()
        )
    before, after = (outcome.trial.details.get("outputs", []) for outcome in (base, variant))
    return before == after or agree(before, after)


def _diff(before: Program, after: Program) -> str:
    old, new = (laid_out(program.source).splitlines() for program in (before, after))
    lines = difflib.unified_diff(old, new, n=1, lineterm="")
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@") and line[1:].strip())


def changing_arguments(evidence: Evidence) -> list[dict[str, Any]]:
    """Those of the recompiled call that differed from one call to the next."""
    calls = [call for call in evidence.program.tree.find("Call") if (call.start, call.end) in evidence.anchors[-1:]]
    found = []
    for call in calls:
        names = remedies.parameter_names(call["func"])
        for position, arg in enumerate(call.all("args")):
            values = evidence.values(arg["value"])
            changes = (
                "shape"
                if len(evidence.signature(arg["value"])) > 1
                else "value"
                if len(values) > 1 and not values[0].homes
                else ""
            )
            if changes:
                name = (
                    arg["keyword"].value
                    if arg.get("keyword")
                    else names[position]
                    if position < len(names)
                    else arg.text
                )
                found.append({"argument": name, "position": position, "changes": changes})
    return found
