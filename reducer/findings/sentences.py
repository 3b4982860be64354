"""A finding in words. Nothing reads them back."""

from collections.abc import Callable
from dataclasses import dataclass

from oracles.measurement import IN_BYTES
from oracles.units import show
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Basis, Contrast, Line, Mechanism

WHOLES = {
    "run_time": "of run time",
    "compile_time": "of compile time",
    "compiles": "of compile time",
    "trace_time": "of tracing time",
    "wall_time": "of wall time",
    "peak_memory": "of peak memory",
    "collective_bytes": "that each device gets from collectives",
}
VERBS = {"peak_memory": "holds", "collective_bytes": "causes"}
PARTS = {"peak_memory": "Alive at the peak", "collective_bytes": "The collectives of one call"}
WHY = {
    Mechanism.ORDINARY: "",
    Mechanism.DIFFERS: "",
    Mechanism.COMPILER_SETTING: "",
    Mechanism.FAULT: "",
    Mechanism.COND_UNDER_VMAP: "Under `vmap`, `{subject}` runs all of its branches for every element.",
    Mechanism.WHILE_UNDER_VMAP: "Under `vmap`, every element runs as many rounds of `{subject}` as the slowest.",
    Mechanism.WHOLE_BATCH: "`vmap` holds the intermediate values of all its elements at once.",
    Mechanism.DISCARDED_WORK: "`where` computes both of its values, and the costly one is thrown away.",
    Mechanism.CALLBACK_IN_LOOP: "`{subject}` calls back into Python in every round. Put it under a `lax.cond`.",
    Mechanism.SLOW_FORM_OF_CALL: "`{subject}` computes this in a way that is slow at these sizes.",
    Mechanism.JACOBIAN_MODE: "`{subject}` makes a pass for each element of the Jacobian's longer side.",
    Mechanism.JACOBIAN_DIAGONAL: "`{subject}` makes a whole Jacobian, of which only the diagonal counts.",
    Mechanism.SORT_FOR_A_FEW: "`{subject}` orders all elements, and only {count} of them are read.",
    Mechanism.ROLLED_LOOP: "XLA makes slow code of the body of this `{subject}`, which has {count:,} rounds.",
    Mechanism.READ_BEFORE_UPDATE: (
        "The loop reads its carry and then updates it, so XLA copies all {count:,} elements in every round."
    ),
    Mechanism.COPY_IN_LOOP: "XLA copies a large array in every round of the loop, where it could update it in place.",
    Mechanism.NOT_DONATED: "Its argument is not donated, so each call copies {count:,} elements to change a few.",
    Mechanism.HIDDEN_WORK: "`{subject}` makes {count:,} numbers on its way, though it takes and gives only {example}.",
    Mechanism.SLOW_KERNEL: "XLA's kernel for `{subject}`{kind} is far slower than its sizes call for.",
    Mechanism.SLOW_TO_CONVERGE: "`{subject}` loops until all elements converge, and on these values that takes long.",
    Mechanism.FAR_FROM_LIMIT: "XLA's code for `{subject}` is far slower than its arithmetic and its bytes call for.",
    Mechanism.LOOP_RESIDUALS: "For the gradient, `{subject}` keeps the values of all its {count:,} rounds.",
    Mechanism.LARGE_INTERMEDIATE: "It makes arrays as large as {example}, which XLA holds whole.",
    Mechanism.ROUNDS_AT_ONCE: (
        "This Python loop is unrolled under `jit`, and XLA keeps buffers of its {count:,} rounds alive together."
    ),
    Mechanism.GATHERED_WHOLE: (
        "XLA does not split `{subject}` as its operand is sharded, so it gathers {example} on each of {count} devices."
    ),
    Mechanism.KEPT_BY_CACHE: (
        "`{function}` is compiled {count} times{for_each}, and jax's cache keeps alive what each compile was given."
    ),
    Mechanism.GROWING_LOOP: "",
    Mechanism.UNROLLED_LOOP: (
        "This Python loop runs under `jit`, so XLA compiles a copy of its body for each of {count:,} rounds."
    ),
    Mechanism.INLINED_RECURSION: (
        "XLA writes out every call of this recursion, {count} levels deep: {example} operations."
    ),
    Mechanism.NESTED_DERIVATIVES: (
        "{count} derivatives are nested here, and each multiplies the operations, to {example}."
    ),
    Mechanism.CALLBACK_UNDER_VMAP: "Under `vmap`, jax writes out a debug callback per element: {count:,} copies.",
    Mechanism.EXPANDED_CALL: "jax writes this one call of `{subject}` out as {count:,} operations, for XLA to compile.",
    Mechanism.MANY_BRANCHES: "XLA compiles each of the {count} branches of this `switch` by itself.",
    Mechanism.LARGE_CONSTANT: (
        "`{function}` closes over an array of {size}. That makes it a constant, on which XLA computes as it compiles."
    ),
    Mechanism.SLOW_TO_COMPILE: "`{function}` has only {operations}{kind}.",
    Mechanism.SLOW_TO_TRACE: "Python works here while `{function}` is traced{inside}.",
    Mechanism.NEW_SHAPE: "`{function}` is compiled {count} times, for new shapes or types{of_subject}{examples}.",
    Mechanism.NEW_STATIC_VALUE: "`{function}` is compiled {count} times, for new static values{of_subject}{examples}.",
    Mechanism.NEW_STRUCTURE: "`{function}` is compiled {count} times, for new pytree structures{of_subject}{examples}.",
    Mechanism.NEW_FUNCTION: "`{function}` is compiled {count} times, since each call is of a new function object.",
    Mechanism.NEW_SETTING: (
        "`{function}` is compiled {count} times, for new devices, shardings or settings{of_subject}{examples}."
    ),
    Mechanism.EAGER_DISPATCH: "It runs outside `jit`, so Python dispatches every operation by itself{inside}.",
    Mechanism.ELEMENT_BY_ELEMENT: "It indexes JAX arrays outside `jit`, where each index runs its own computation.",
    Mechanism.LIBRARY_OVERHEAD: "Each call goes through {subject}'s own Python, which outlasts the computation.",
    Mechanism.LIST_TO_ARRAY: "`jnp.{subject}` looks at each element of a list in Python.",
    Mechanism.COSTLY_UNFLATTEN: (
        "jax calls `{subject}` whenever this pytree comes out of a jitted function, and it computes."
    ),
    Mechanism.MISSED_FAST_PATH: (
        "Its calls miss `jit`'s fast path and go through Python{inside}. A new `jit` for each call does that, "
        "and so do ordered effects."
    ),
}
# What a blow-up or a limit is measured against, and the usual way out where no twin was measured.
SHOULD = {
    Mechanism.HIDDEN_WORK: "Work in line with its size would take about {expected}.",
    Mechanism.SLOW_KERNEL: "At this machine's limits, it would take about {expected}.",
    Mechanism.SLOW_TO_CONVERGE: "At this machine's limits, {count} rounds would take about {expected}.",
    Mechanism.FAR_FROM_LIMIT: "At this machine's limits, all of `{function}` would take {expected}.",
    Mechanism.COPY_IN_LOOP: "The program as written has no such copy.",
    Mechanism.LARGE_INTERMEDIATE: "All that `{function}` takes and gives is {expected}.",
    Mechanism.ROUNDS_AT_ONCE: "One round's buffers are about {expected}. Try `lax.map`, or the loop outside `jit`.",
    Mechanism.GATHERED_WHOLE: (
        "A device's own share is {expected}. If the shards can be computed apart, put the call in `jax.shard_map`."
    ),
    Mechanism.KEPT_BY_CACHE: "One compile would keep {expected}. Pass arrays as arguments, not inside static objects.",
    Mechanism.GROWING_LOOP: "A loop that lets go of what it made would keep nothing.",
    Mechanism.UNROLLED_LOOP: "With one copy of each operation, it would be about {expected}. Try `lax.scan` or `vmap`.",
    Mechanism.INLINED_RECURSION: "With one copy of each operation, it would be about {expected}.",
    Mechanism.NESTED_DERIVATIVES: (
        "Without the nesting it would take about {expected}. `jax.experimental.jet` avoids it."
    ),
    Mechanism.CALLBACK_UNDER_VMAP: "One callback for the whole batch, outside the `vmap`, would take about {expected}.",
    Mechanism.EXPANDED_CALL: "A call of the usual size would take at most {expected}.",
    Mechanism.SLOW_TO_COMPILE: "A function of that length usually compiles in {expected} here.",
    Mechanism.SLOW_TO_TRACE: "Tracing only its JAX operations usually takes {expected} here.",
    Mechanism.NEW_SHAPE: "One compile takes {expected}. Advice, since it may change the results: pad to a few sizes.",
    Mechanism.NEW_STATIC_VALUE: "One compile takes {expected}. Pass it as an array, or make it once.",
    Mechanism.NEW_STRUCTURE: "One compile takes {expected}. Keep the structure the same from call to call.",
    Mechanism.NEW_FUNCTION: (
        "One compile takes {expected}. Make the function once, outside the loop, and pass it what changes."
    ),
    Mechanism.NEW_SETTING: "One compile takes {expected}.",
    Mechanism.EAGER_DISPATCH: "Under `jit`, or as one operation on the whole array, it is dispatched once.",
    Mechanism.ELEMENT_BY_ELEMENT: "Fetch them once with `np.asarray`, take all parts with one index, or use `jit`.",
    Mechanism.COSTLY_UNFLATTEN: "It should only store the leaves: make what it computes a leaf too.",
    Mechanism.MISSED_FAST_PATH: "On the fast path, as many calls take {expected} here.",
}
# No edit of the program's is known to be at fault here.
XLAS_OWN = (
    Mechanism.SLOW_KERNEL,
    Mechanism.SLOW_TO_CONVERGE,
    Mechanism.FAR_FROM_LIMIT,
    Mechanism.COPY_IN_LOOP,
    Mechanism.EXPANDED_CALL,
    Mechanism.SLOW_TO_COMPILE,
)


@dataclass(frozen=True)
class Wording:
    place: Callable[[Line], str]
    """As "file:line"."""
    changed_package: str = ""
    """Of which side A has another release."""

    def headline(self, finding: Finding) -> str:
        place = self.place(finding.place)
        if finding.mechanism is Mechanism.FAULT:
            return f"{place} is the origin of {finding.subject}."
        if finding.mechanism is Mechanism.GROWING_LOOP:
            return f"{place} leaves {amount(finding, finding.cost)} more alive in each round."
        verb = VERBS.get(finding.metric, "takes")
        cost, whole = amount(finding, finding.cost), amount(finding, finding.whole)
        if finding.mechanism is Mechanism.DIFFERS and finding.function:
            return f"`{finding.function}` {verb} {cost} {WHOLES[finding.metric]}, and differs most at {place}."
        return f"{place} {verb} {'all' if cost == whole else cost} of the {whole} {WHOLES[finding.metric]}."

    def explanation(self, finding: Finding) -> list[str]:
        """Why, and what it should cost."""
        return list(filter(None, [*self.why(finding), self.should(finding)]))

    def why(self, finding: Finding) -> list[str]:
        """The mechanism, and XLA's pass, buffers or collectives."""
        lines = [filled(WHY[finding.mechanism], finding)]
        if finding.xla_pass:
            lines.append(f"XLA's pass `{finding.xla_pass[0]}` takes {show(finding.xla_pass[1], 'time')}.")
        if finding.parts:
            listed = (f"{part.count:,} x {part.what} ({amount(finding, part.bytes)})" for part in finding.parts)
            lines.append(f"{PARTS[finding.metric]}: {', '.join(listed)}.")
        return list(filter(None, lines))

    def says(self, finding: Finding) -> str:
        return " ".join([self.headline(finding), *self.explanation(finding)])

    def should(self, finding: Finding) -> str:
        """What it should cost, by its contrast."""
        contrast = finding.contrast
        if contrast is None:
            inside = _inside(finding) if finding.metric == "wall_time" else ""
            spent = f"That is time in Python{inside}. " if inside else ""
            return "" if finding.is_abnormal else f"{spent}Nothing shows that this is more than ordinary work."
        expected = amount(finding, contrast.expected)
        if contrast.basis is Basis.SIDE:
            return f"`{contrast.edit}` takes {expected}." if contrast.edit else f"On side A, that is {expected}."
        if contrast.basis in (Basis.BLOW_UP, Basis.LIMIT):
            return filled(SHOULD[finding.mechanism], finding, expected=expected)
        edit = edit_of(contrast)
        if contrast.at and contrast.at != finding.place:
            # After `step = jit(vmap(f))`, a trace only shows the line that calls `step`.
            is_made_elsewhere = "`vmap`" in edit and contrast.at.text and "vmap" not in contrast.at.text
            edit += f" {'that is called at' if is_made_elsewhere else 'at'} {self.place(contrast.at)}"
        verb, before = VERBS.get(finding.metric, "takes"), finding.function_cost
        outcome = f"it {verb} {expected}"
        if finding.function:
            figures = f"{amount(finding, before - finding.gap)}, not {amount(finding, before)}"
            outcome = f"`{finding.function}` {verb} {figures}"
        if contrast.changes_results:
            return f"Advice, since it changes the results: with {edit}, {outcome}."
        if not contrast.is_compared:
            return f"With {edit}, {outcome}. That was compiled and not run, so the results were not compared."
        return f"With {edit}, the results are the same and {outcome}."

    def whose(self, finding: Finding) -> list[str]:
        matter = self.matter(finding)
        return ["Whose matter: {}'s, since {}.".format(*matter)] if matter else []

    def matter(self, finding: Finding) -> tuple[str, str] | None:
        """Whose it is, and why. Nobody is sent to a library's maintainers without a contrast that points there."""
        if finding.contrast is None:
            return None
        basis = finding.contrast.basis
        if basis is Basis.SIDE and self.changed_package:
            package = "JAX" if self.changed_package in ("jax", "jaxlib") else self.changed_package
            return package, "the same program is fast on the other release"
        if basis is Basis.SIDE:
            return None if finding.contrast.edit else ("the change", "nothing else differs between the sides")
        if basis is Basis.COMPILER:
            return "JAX", "a part of XLA makes it slow"
        if finding.mechanism in XLAS_OWN:
            return "JAX", "the program asks for far less work"
        if finding.mechanism is Mechanism.NEW_FUNCTION and finding.library:
            return finding.library, "it makes a new function to compile for each call"
        if finding.mechanism is Mechanism.LIBRARY_OVERHEAD:
            return finding.subject, "its own code takes the time"
        return "the program", "it can be written to cost less"


def edit_of(contrast: Contrast) -> str:
    return f"`compiler_options={{{contrast.edit}}}`" if contrast.basis is Basis.COMPILER else contrast.edit


def amount(finding: Finding, value: float) -> str:
    return show(value, finding.metric if finding.metric in IN_BYTES else "time")


def _inside(finding: Finding) -> str:
    package, _, function = finding.path[-1].partition(".") if finding.path else ("", "", "")
    return f", most often in {package}'s `{function}`" if function else ""


def filled(template: str, finding: Finding, **more: str) -> str:
    return template.format(
        subject=finding.subject,
        function=finding.function,
        count=finding.count,
        operations=f"{finding.count:,} operations" if finding.count != 1 else "one operation",
        size=show(finding.count, "peak_memory"),
        example="".join(finding.examples[:1]),
        kind="".join(f" {words}" for words in finding.examples[:1]),
        examples=f": {', then '.join(finding.examples)}" if finding.examples else "",
        of_subject=f" of `{finding.subject}`" if finding.subject.strip("_") else "",
        for_each=f", for each new `{finding.subject}`" if finding.subject else "",
        inside=_inside(finding),
        **more,
    )
