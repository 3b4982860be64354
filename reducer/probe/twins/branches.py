"""`select_n` for a `switch` of many branches. XLA compiles each branch alone, but fuses the cases of a selection."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import jax

from ..costs.bench import Form
from ..costs.messages import Mechanism
from ..costs.operations import Operation, opened
from ..costs.rewriting import call_of, with_equations
from .twin import Suspect, Twin

MANY_BRANCHES = 8


def select_for_switch(suspect: Suspect) -> Iterator[Twin]:
    for switch in suspect.with_primitive("cond"):
        count, inside = len(switch.eqn.params["branches"]), list(switch.subtree)
        if count >= MANY_BRANCHES and suspect.is_costly(inside) and not switch.eqn.effects:
            build, edit = functools.partial(_edited, suspect, switch), "`lax.select_n` over all branches"
            yield Twin(Mechanism.MANY_BRANCHES, switch.site.stack[0], inside, edit, build, None, "switch", count)


def _edited(suspect: Suspect, switch: Operation) -> Form:
    def selected(index: Any, *operands: Any) -> list[Any]:
        branches = switch.eqn.params["branches"]
        results = [jax.core.eval_jaxpr(opened(branch), branch.consts, *operands) for branch in branches]
        return [jax.lax.select_n(index, *cases) for cases in zip(*results, strict=True)]

    def change(operation: Operation, eqn: Any) -> Any:
        return call_of(selected, eqn.invars, eqn.outvars) if operation is switch else eqn

    return suspect.form.with_jaxpr(with_equations(suspect.form.jaxpr, suspect.operations, change))
