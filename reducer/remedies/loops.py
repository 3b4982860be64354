"""A compiled loop pays for each round when it runs, and a Python loop when it is compiled."""

from collections.abc import Iterator

from reducer.remedies.case import Case, Patch

UNROLL = 16


def unroll(case: Case) -> Iterator[Patch]:
    if "while" not in case.culprit.inlined:
        return
    # Many short loops cost XLA more than their rounds written out.
    amounts = (UNROLL,) if case.focus == "run_time" else (UNROLL, True)
    for file, loop, shared in case.calls_inside("jax.lax.scan", "jax.lax.fori_loop"):
        for amount in amounts if all(keyword.arg != "unroll" for keyword in loop.keywords) else ():
            yield Patch(f"give the loop `unroll={amount}`", file, [file.with_option(loop, f"unroll={amount}")], shared)
