"""Each new shape is a new compile. Padded to a few sizes, there are few."""

from collections.abc import Iterator

from reducer.remedies.case import Case, Patch


def pad_to_buckets(case: Case) -> Iterator[Patch]:
    """The padding must then be masked, which only the program's author can do."""
    if case.recompiled_for != "new shapes" or not (site := case.call()):
        return
    file, call = site
    pad, imports = file.name_for("numpy.pad")
    for argument in call.args:
        padded = f"(lambda x: {pad}(x, [(0, -length % 64) for length in x.shape]))("
        yield Patch(
            "pad the input to a multiple of 64", file, imports + file.wrap(argument, padded, ")"), keeps_shapes=False
        )
