"""A report's title, as a maintainer would write it: the mechanism, the gap, and the release."""

from collections.abc import Sequence
from typing import Any

from oracles.units import show
from reducer.findings.finding import Finding
from reducer.findings.sentences import amount, edit_of, filled
from reducer.probe.costs.messages import Basis, Mechanism
from reducer.report import operations
from reducer.report.diagnosis import WORDS
from reducer.report.findings import has_two_files, side_label, timed_names

MOST_NAMED = 4
# By the names under which jax compiles them.
CONTROL_FLOW = {"scan": "scan", "while": "while_loop", "cond": "cond"}
# `calls` is the costly call and those around it, and `work` adds what else the repro calls.
# `body` is what the finding's Python loop calls. `compiler` is `jit`, or the control flow that is called outside one.
STATEMENTS = {
    Mechanism.ORDINARY: "Nothing abnormal found in {work}",
    Mechanism.DIFFERS: "{work}",
    Mechanism.FAULT: "{work}",
    Mechanism.COND_UNDER_VMAP: "`{subject}` under `vmap` runs all of its branches",
    Mechanism.WHILE_UNDER_VMAP: "`{subject}` under `vmap` runs every element for as long as the slowest",
    Mechanism.WHOLE_BATCH: "`vmap` holds the intermediate values of its whole batch at once",
    Mechanism.DISCARDED_WORK: "`where` computes a costly value that it throws away",
    Mechanism.CALLBACK_IN_LOOP: "`{subject}` calls back into Python in every round of a loop",
    Mechanism.SLOW_FORM_OF_CALL: "`{subject}` uses an algorithm that is slow at these sizes",
    Mechanism.JACOBIAN_MODE: "`{subject}` makes a pass for each element of the Jacobian's longer side",
    Mechanism.JACOBIAN_DIAGONAL: "`{subject}` makes a whole Jacobian for its diagonal",
    Mechanism.SORT_FOR_A_FEW: "`{subject}` sorts all elements to read {count:,}",
    Mechanism.ROLLED_LOOP: "{calls} is slow unless the loop is unrolled",
    Mechanism.READ_BEFORE_UPDATE: "Reading a loop's carry before updating it copies all of it in every round",
    Mechanism.COPY_IN_LOOP: "XLA copies a whole array in every round of a loop, where it could update it in place",
    Mechanism.NOT_DONATED: "Each call copies an argument that is not donated, to change a few elements",
    Mechanism.HIDDEN_WORK: "`{subject}` makes {count:,} numbers on its way, though it takes and gives only {example}",
    Mechanism.SLOW_KERNEL: "XLA's kernel for `{subject}`{kind} is far slower than its sizes call for",
    Mechanism.SLOW_TO_CONVERGE: "`{subject}` is slow to converge",
    Mechanism.FAR_FROM_LIMIT: "XLA's code for {calls} is far slower than its arithmetic calls for",
    Mechanism.LOOP_RESIDUALS: "The gradient of `{subject}` keeps the residuals of all its {count:,} rounds",
    Mechanism.LARGE_INTERMEDIATE: "XLA holds a whole {example} intermediate for {calls}",
    Mechanism.ROUNDS_AT_ONCE: "XLA holds the buffers of {calls} for {count:,} rounds of an unrolled loop at once",
    Mechanism.GATHERED_WHOLE: "`{subject}` of a sharded array all-gathers it on each of {count} devices",
    Mechanism.KEPT_BY_CACHE: "jax's cache keeps alive what each of {count:,} compiles was given",
    Mechanism.GROWING_LOOP: "A loop leaks memory in each round",
    Mechanism.UNROLLED_LOOP: "A Python loop under `jit` is unrolled into {count:,} copies of {body}",
    Mechanism.INLINED_RECURSION: "XLA inlines every call of a recursion that is {count} levels deep",
    Mechanism.NESTED_DERIVATIVES: "Each of {count} nested derivatives multiplies the operations",
    Mechanism.CALLBACK_UNDER_VMAP: "`vmap` unrolls a debug callback into {count:,} copies",
    Mechanism.EXPANDED_CALL: "One call of `{subject}` is written out as {count:,} operations",
    Mechanism.MANY_BRANCHES: "XLA compiles each of the {count:,} branches of a `switch` by itself",
    Mechanism.LARGE_CONSTANT: "A closed-over array of {size} is a constant, on which XLA computes as it compiles",
    Mechanism.SLOW_TO_COMPILE: "{work} is slow to compile, for only {operations}{kind}",
    Mechanism.SLOW_TO_TRACE: "{work} is slow to trace",
    Mechanism.COMPILER_SETTING: "A part of XLA makes {work} slow",
    Mechanism.NEW_SHAPE: "`jit` recompiles for each new shape or type{of_subject}",
    Mechanism.NEW_STATIC_VALUE: "`jit` recompiles for each new static value{of_subject}",
    Mechanism.NEW_STRUCTURE: "`jit` recompiles for each new pytree structure{of_subject}",
    Mechanism.NEW_FUNCTION: "`{compiler}` recompiles because each call is of a new function object",
    Mechanism.NEW_SETTING: "`jit` recompiles for each new device, sharding or setting{of_subject}",
    Mechanism.EAGER_DISPATCH: "Outside `jit`, Python dispatches every operation by itself",
    Mechanism.ELEMENT_BY_ELEMENT: "Outside `jit`, each index or slice of an array dispatches a computation",
    Mechanism.LIBRARY_OVERHEAD: "{subject}'s own Python runs on every call, and takes longer than the computation",
    Mechanism.LIST_TO_ARRAY: "`jnp.{subject}` looks at each element of a list in Python",
    Mechanism.COSTLY_UNFLATTEN: "A pytree's `{subject}` computes each time that jax unflattens it",
    Mechanism.MISSED_FAST_PATH: "Calls miss `jit`'s fast path and go through Python",
}


def title(summary: dict[str, Any], finding: Finding | None, repro: str) -> str:
    environment = summary["environment"]
    device = f"compiled for {environment['device']}" if "target" in environment else environment["platform"].upper()
    where = f"jax {environment['sides']['b']['packages']['jax']}, {device or 'CPU'}"
    if finding:
        statement = mechanism_of(finding, repro)
    else:
        statement = "`jit` recompiles" if summary.get("metric") == "compiles" else _all_operations(repro)
    claim = f"{statement}: {_gap(summary, finding)}"
    if finding and (name := _dominant_pass(finding)) and name not in claim:
        claim += f", most of it in XLA's pass `{name}`"
    text = " ".join(f"{claim} ({where})".split())
    return f"T{text[1:]}" if text.startswith("the ") else text


def mechanism_of(finding: Finding, repro: str = "") -> str:
    path = list(dict.fromkeys(name for name in finding.path if name != "jit"))
    calls = _nested(path) or _all_operations(repro)
    others = [name for name in operations.named_calls(repro) if name not in path][: max(0, MOST_NAMED - len(path))]
    work = f"{calls} (with {_listed(others)})" if path and others else calls
    lines = [line.number for line in finding.stack]
    if finding.mechanism is Mechanism.ORDINARY and operations.python_loops_around(repro, lines):
        work = f"a Python loop over {work}"
    body = _listed(operations.calls_in_python_loops(repro, [finding.place.number])[:MOST_NAMED]) or "its body"
    compiler = CONTROL_FLOW.get(finding.function, "jit")
    return filled(STATEMENTS[finding.mechanism], finding, calls=calls, work=work, body=body, compiler=compiler)


def _dominant_pass(finding: Finding) -> str:
    """Whatever the program could do better, a maintainer looks first at a pass that has over half of the time."""
    name, seconds = finding.xla_pass or ("", 0.0)
    return name if 2 * seconds > max(finding.function_cost, finding.cost) else ""


def _nested(path: Sequence[str]) -> str:
    """As in "`sum` in `scan`". Of a long path, the costly call and the outermost ones."""
    return " in ".join(f"`{name}`" for name in [*path[-1:], *reversed(path[:-1][: MOST_NAMED - 1])])


def _all_operations(repro: str) -> str:
    names = operations.operations(repro)
    names = (names if len(names) <= MOST_NAMED else operations.named_calls(repro) or names)[:MOST_NAMED]
    rank = operations.high_rank(repro)
    subject = _listed(names) or "the program"
    return f"{subject} on an array of rank {rank}" if rank else subject


def _listed(names: Sequence[str]) -> str:
    quoted = [f"`{name}`" for name in names]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def _gap(summary: dict[str, Any], finding: Finding | None) -> str:
    """By the oracle's own contrast if it has one, then by fast.py as it was measured, then by the finding's."""
    after, sides, fast = summary["after"], summary["environment"]["sides"], summary["fast"]
    if "metric" not in summary:
        return after.get("found", f"`{summary['oracle']}` holds").partition(", where")[0]
    metric, figure = summary["metric"], show(after["figure"], summary["unit"])
    if summary["unit"] == "ratio" and "calls" in after:
        return f"{figure} the {WORDS[metric]} of `{timed_names(summary)[1]}`"
    if has_two_files(summary):
        return f"{figure} the {WORDS[metric]} of the form in `fast.py`"
    if summary["unit"] == "ratio":
        return f"{figure} more {WORDS[metric]} {_than_side_a(sides['a'], sides['b'])}"
    if metric == "compiles":
        return f"{figure}, and {fast['figure']:.0f} if you {fast['edit']}" if fast else figure
    if fast and fast["figure"]:
        return f"{_times(after['figure'] / fast['figure'])} more {WORDS[metric]} than if you {fast['edit']}"
    return finding and _against_contrast(finding) or f"{figure} of {WORDS[metric]}"


def _than_side_a(a: dict[str, Any], b: dict[str, Any]) -> str:
    if on_a := side_label(a, b):
        return f"than with {on_a}"
    on_b = side_label(b, a)
    return f"with {on_b} than without" if on_b else "than on side A"


def _against_contrast(finding: Finding) -> str:
    """Empty if the contrast has no figure to set against the cost."""
    contrast = finding.contrast
    if contrast is None:
        return ""
    words = WORDS["compile_time" if finding.metric == "compiles" else finding.metric]
    whole = max(finding.function_cost, finding.cost)  # an edit is measured on the whole function
    if contrast.basis in (Basis.TWIN, Basis.COMPILER) and whole > finding.gap:
        return f"{_times(whole / (whole - finding.gap))} more {words} than with {edit_of(contrast)}"
    if contrast.expected <= 0:
        return ""
    cost, expected = amount(finding, finding.cost), amount(finding, contrast.expected)
    if finding.mechanism is Mechanism.LARGE_INTERMEDIATE:
        return f"{cost} for {expected} of inputs and results"
    return f"{cost} of {words}, where about {expected} should do"


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 10 else f"{ratio:.1f}x"
