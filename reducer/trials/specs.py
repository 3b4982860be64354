"""Reads what follows `--a` and `--b`."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from reducer.errors import ReduceError
from reducer.trials.environment import Side, find_python

REQUIREMENT = re.compile(r"[A-Za-z][\w.-]*==[\w.+!]+")
VARIABLE = re.compile(r"([A-Za-z_]\w*)=(?!=)(.*)", re.DOTALL)
FORMS = "jax==0.4.31, the path of an interpreter, NAME=VALUE, 'args:--impl old' or git:REF"


def parse_side(specs: Sequence[str], base: str, build: Callable[[str, list[str]], str]) -> Side:
    """`build` makes an environment like an interpreter's with some versions changed, and returns its interpreter."""
    side, pins = Side(base), []
    for spec in specs:
        if spec.startswith("args:"):
            try:
                side = replace(side, args=tuple(shlex.split(spec.removeprefix("args:"))))
            except ValueError as error:
                raise ReduceError(f"Cannot split {spec!r} into arguments: {error}.") from None
        elif spec.startswith("git:"):
            side = replace(side, git_ref=spec.removeprefix("git:") or "HEAD")
        elif REQUIREMENT.fullmatch(spec):
            pins.append(spec)
        elif variable := VARIABLE.fullmatch(spec):
            if variable[1] == "jax":
                raise ReduceError(f"{spec!r} would set a variable called jax. For a release, write jax=={variable[2]}.")
            side = replace(side, variables={**side.variables, variable[1]: variable[2]})
        elif os.sep in spec or spec.startswith("python"):
            side = replace(side, python=find_python(spec))
        else:
            raise ReduceError(f"Cannot read the side {spec!r}. Write {FORMS}.")
    return replace(side, python=build(side.python, pins)) if pins else side
