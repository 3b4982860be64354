"""Another value of a call's own option, or a sibling of the call."""

import ast
import re
from collections.abc import Iterator

from reducer.remedies.case import Case, Patch
from reducer.remedies.file import argument, has_only

OPTION = re.compile(r"`(\w+)=(.+)`")
# These tell jax something of the data, which it does not check.
PROMISES = ("indices_are_sorted", "unique_indices")
UPDATES = ("get", "set", "add", "mul", "multiply", "min", "max")
UNROLL = 16


def give_option(case: Case) -> Iterator[Patch]:
    """The one with which the twin was measured."""
    if not (option := OPTION.fullmatch(case.edit)):
        return
    name, value, code = option[1], option[2], case.code
    callees = (case.finding.subject, *UPDATES) if name in PROMISES else (case.finding.subject,)
    for file, call in case.calls_at(case.finding.place, *callees):
        old, objection = argument(call, None, name), ""
        if name in PROMISES:
            objection = f"{code.cite(call)} would give wrong results for other indices than those of this run"
        elif old and not isinstance(old, ast.Constant):
            objection = f"{code.cite(old)} chooses `{name}` as the program runs"
        change = file.replace(old, value) if old else file.with_option(call, f"{name}={value}")
        yield Patch(f"give `{file.name_of(call.func)}` {case.edit}", file, [change], objection)


def unroll_its_loops(case: Case) -> Iterator[Patch]:
    """A compiled loop pays for each round when it runs, and many short ones cost XLA more than their rounds."""
    if "while" not in case.culprit.inlined:
        return
    amounts = (UNROLL,) if case.finding.metric == "run_time" else (UNROLL, True)
    for file, loop, shared in case.calls_inside("jax.lax.scan", "jax.lax.fori_loop"):
        for amount in () if argument(loop, None, "unroll") else amounts:
            yield Patch(f"give the loop `unroll={amount}`", file, [file.with_option(loop, f"unroll={amount}")], shared)


def fftconvolve(case: Case) -> Iterator[Patch]:
    for file, call in case.calls_at(case.finding.place, "convolve", "convolve2d"):
        if has_only(call, 3, "mode"):
            name, imports = file.name_for("jax.scipy.signal.fftconvolve")
            mode, objection = argument(call, 2, "mode"), ""
            if mode and not isinstance(mode, ast.Constant):
                objection = f"{case.code.cite(mode)} chooses `mode` as the program runs"
            elif getattr(mode, "value", "") == "same" and file.meaning(call.func) == "jax.numpy.convolve":
                # The two differ if the second array is the longer one, which it was not in the measured code.
                objection = case.run_elsewhere(call)
            yield Patch("use `fftconvolve`", file, [*imports, file.replace(call.func, name)], objection)


def choice_for_categorical(case: Case) -> Iterator[Patch]:
    """It draws from the same distribution, but other numbers."""
    for file, call in case.calls_at(case.finding.place, "categorical"):
        key, logits, shape = argument(call, 0, "key"), argument(call, 1, "logits"), argument(call, 3, "shape")
        if key and logits and shape:
            (choice, imports), (softmax, more) = file.name_for("jax.random.choice"), file.name_for("jax.nn.softmax")
            key_text, weights, shape_text = map(file.text_of, (key, logits, shape))
            drawn = f"{choice}({key_text}, len({weights}), {shape_text}, p={softmax}({weights}))"
            changes = [*imports, *more, file.replace(call, drawn)]
            yield Patch("use `random.choice` in place of `categorical`", file, changes, changes_results=True)
