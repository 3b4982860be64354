"""The Python API. Both functions raise `ReduceError` where the command would exit with 2."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reducer.progress import Progress
from reducer.workflows import checking, reducing
from reducer.workflows.options import Options, as_tuple, clear_errors

AnyPath = str | os.PathLike[str]


def reduce(
    program: AnyPath,
    oracle: str = "",
    *,
    args: Sequence[str] = (),
    a: str | Sequence[str] = (),
    b: str | Sequence[str] = (),
    python: AnyPath = "",
    target: AnyPath = "",
    out: AnyPath = "",
    budget: float | str = "",
    jobs: int = 0,
    keep_names: bool = False,
    strict: bool = False,
    explain: bool = True,
) -> dict[str, Any]:
    """Reduces a program, writes the output folder, and returns what its `result.json` holds."""
    options = Options(
        os.fspath(program),
        oracle,
        as_tuple(args),
        as_tuple(a),
        as_tuple(b),
        os.fspath(python),
        target=os.fspath(target),
        out=os.fspath(out),
        budget=str(budget),
        jobs=jobs,
        keep_names=keep_names,
        strict=strict,
        explain=explain,
    )
    with clear_errors():
        return reducing.reduce_program(options, Progress()).result


def check(
    program: AnyPath,
    oracle: str = "",
    *,
    args: Sequence[str] = (),
    a: str | Sequence[str] = (),
    b: str | Sequence[str] = (),
    python: AnyPath = "",
    target: AnyPath = "",
) -> dict[str, Any]:
    """Measures a program, and returns what `reduce check --json` prints."""
    options = Options(os.fspath(program), oracle, as_tuple(args), as_tuple(a), as_tuple(b), os.fspath(python))
    with clear_errors():
        checked = checking.check_program(replace(options, target=os.fspath(target)), Progress())
    if checked.interrupted:
        raise KeyboardInterrupt
    return checked.result
