"""`jnp.array` looks at each element of a Python list in Python. NumPy does so in C."""

from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.soundness.reach import may_be_traced


def convert_with_numpy(case: Case) -> Iterator[Patch]:
    for file, call in case.calls_at(case.finding.place):
        if call.args and file.meaning(call.func) in ("jax.numpy.array", "jax.numpy.asarray"):
            asarray, changes = file.name_for("numpy.asarray")
            changes += file.wrap(call.args[0], f"{asarray}(", ")")
            yield Patch("make a NumPy array of the list first", file, changes, may_be_traced(case.code, call))
