"""Donating an argument of which the result is a slightly changed copy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ..costs.machine import WRITE_A_PART
from ..costs.messages import Mechanism
from ..costs.operations import elements, opened
from .twin import Suspect, Twin


def donate(suspect: Suspect) -> Iterator[Twin]:
    form, inputs = suspect.form, opened(suspect.form.jaxpr).invars
    kept = {var for var, is_donated in zip(inputs, form.donated, strict=True) if not is_donated}
    updates = [
        operation
        for operation in suspect.operations
        if operation.primitive.startswith(WRITE_A_PART) and operation.site.stack
        if any(operation.eqn.invars[0] is var for var in kept)
    ]
    if suspect.is_costly(updates) and suspect.specimen.call:
        updated = {update.eqn.invars[0] for update in updates}
        donating = replace(form, donated=[var in updated or var not in kept for var in inputs])
        call, size = suspect.specimen.site.stack, sum(map(elements, updated))
        place = (call or suspect.costliest(updates).site.stack)[0]
        yield Twin(Mechanism.NOT_DONATED, place, updates, "`donate_argnums` on its `jit`", lambda: donating, count=size)
