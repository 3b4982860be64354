"""A bare jitted function whose cache key changes in the way that the program's did.

A finding's examples are the user's data. They only choose between these texts, and are never written into one.
"""

import re
from collections.abc import Iterator

from reducer.findings.finding import Finding
from reducer.program.evidence import Evidence

# Outside `jit`, each of these compiles the function that it is given.
CONTROL_FLOW = {
    "scan": "jax.lax.scan(lambda carry, _: (carry + 1, None), 0.0, length=2)",
    "fori_loop": "jax.lax.fori_loop(0, 2, lambda _, carry: carry + 1, 0.0)",
    "while_loop": "jax.lax.while_loop(lambda x: x < 2, lambda x: x + 1, 0.0)",
    "cond": "jax.lax.cond(True, lambda: 1.0, lambda: 2.0)",
    "switch": "jax.lax.switch(0, [lambda: 1.0, lambda: 2.0])",
}
# How the probe describes a static value that is compared by identity, and one that is a function.
NEW_OBJECT, NEW_CALLABLE = "a new ", ("a new lambda ", "a new partial ")
FLOAT32_BYTES = 4


def new_static_values(finding: Finding, evidence: Evidence) -> Iterator[str]:
    if _is_jaxs_own(finding, evidence):
        return
    example = "".join(finding.examples[:1])
    if example.startswith(NEW_CALLABLE):
        yield _calls("jax.jit(lambda g, x: g(x), static_argnums=0)", "lambda x: x + 1, 1.0", finding.count)
    elif example.startswith(NEW_OBJECT):
        yield _calls("jax.jit(lambda config, x: x + 1, static_argnums=0)", "object(), 1.0", finding.count)
    else:
        yield _calls("jax.jit(lambda x: x + 1, static_argnums=0)", "i", finding.count)


def new_shapes(finding: Finding, evidence: Evidence) -> Iterator[str]:
    shapes = {example.partition("[")[2] for example in finding.examples}
    only_the_type_changed = len(shapes) == 1
    if not only_the_type_changed and not _is_jaxs_own(finding, evidence):
        # jax would compile `jnp.ones` for each shape too.
        yield _calls("jax.jit(lambda x: x.sum())", "np.ones(i + 1)", finding.count)


def new_structures(finding: Finding, evidence: Evidence) -> Iterator[str]:
    """A list that grows, or as many leaves under other keys."""
    if not _is_jaxs_own(finding, evidence):
        grows = len({example.count("*") for example in finding.examples}) > 1 or "{" not in "".join(finding.examples)
        argument = "[1.0] * (i + 1)" if grows else "{i: 1.0}"
        yield _calls("jax.jit(lambda tree: sum(jax.tree.leaves(tree)))", argument, finding.count)


def new_functions(finding: Finding, evidence: Evidence) -> Iterator[str]:
    """Where a library makes the new function, the library is the cause and has to stay."""
    if finding.library:
        return
    if _is_jaxs_own(finding, evidence):
        calls = [CONTROL_FLOW[name] for name in re.findall(r"(\w+)\(", finding.place.text) if name in CONTROL_FLOW]
    else:
        calls = ["jax.jit(lambda x: x + 1)(1.0)"]
    for call in calls:
        yield f"for _ in range({finding.count}):\n    {call}"


def kept_static_objects(finding: Finding, evidence: Evidence) -> Iterator[str]:
    """As many objects as the cache kept, which together hold as much memory."""
    culprit = evidence.culprit
    keeps_only_executables = culprit.name == finding.function and culprit.recompiled_for == "new shapes"
    if finding.subject and finding.count and not keeps_only_executables:
        length = int(float(f"{finding.cost / finding.count / FLOAT32_BYTES:.2g}"))
        yield f"""
            class Model:
                def __init__(self):
                    self.weights = jnp.ones({length})
            f = jax.jit(lambda model, x: x + 1, static_argnums=0)
            for _ in range({finding.count}):
                f(Model(), 1.0)
        """


def _is_jaxs_own(finding: Finding, evidence: Evidence) -> bool:
    """An operation such as `jnp.unique` that is called outside `jit`. The repro has to keep that call."""
    return evidence.culprit.eager and evidence.culprit.name == finding.function


def _calls(function: str, arguments: str, count: int) -> str:
    index = "i" if re.search(r"\bi\b", arguments) else "_"
    return f"f = {function}\nfor {index} in range({count}):\n    f({arguments})"
