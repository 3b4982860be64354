"""What a computation's record learns from its module and its executable."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from . import collectives, stablehlo
from .recorder import Record

FOLDING_SHOWS = 500_000


def read_module(record: Record, module: Any, with_locations: bool, is_users: Callable[[str], bool]) -> None:
    record.text = module.operation.get_asm(large_elements_limit=stablehlo.LARGE, enable_debug_info=False)
    constants, readers = stablehlo.large_constants(module) if "__elided__" in record.text else ("", [])
    record.facts["constant_readers"] = readers
    record.facts.update(stablehlo.facts(record.text, constants))
    record.signatures[stablehlo.signature(record.text)] = None
    if record.compiles == 1 and with_locations:
        located = module.operation.get_asm(large_elements_limit=0, enable_debug_info=True)
        record.facts["live_lines"] = stablehlo.live_lines(located, is_users)
        record.facts["control_flow_sites"] = stablehlo.control_flow_sites(located)
        record.facts["derivatives"] = stablehlo.share_of_derivatives(located)
        record.facts["backward"] = stablehlo.share_of_derivatives(located, by="transpose")
    # Last, since a trial that only counts ends once this is there.
    record.inlined.update(stablehlo.inlined_operations(record.text))


def read_executable(record: Record, executable: Any) -> None:
    with contextlib.suppress(Exception):  # not every back end has these
        if record.facts["constant_bytes"] > FOLDING_SHOWS:
            left = stablehlo.embedded_bytes(optimized_hlo(executable))
            record.facts["folds_constants"] = left < 0.75 * record.facts["constant_bytes"]
        sizes = executable.get_compiled_memory_stats()
        for name, field in (("temp", "temp"), ("input", "argument"), ("output", "output")):
            size = getattr(sizes, f"{field}_size_in_bytes")
            record.facts[f"{name}_bytes"] = max(size, record.facts.get(f"{name}_bytes", 0))
        if len(executable.local_devices()) > 1:
            sent = collectives.bytes_by_kind(optimized_hlo(executable))
            record.facts["collectives"] = max(
                sent, record.facts.get("collectives", {}), key=lambda by: sum(by.values())
            )


def control_flow(record: Record, executable: Any) -> dict[str, int]:
    """The branches and loops that XLA could not simplify away."""
    counts = {kind: record.inlined[kind] for kind in ("case", "while") if record.inlined[kind]}
    with contextlib.suppress(Exception):
        if sum(counts.values()) > 1:
            text, opcodes = optimized_hlo(executable), {"case": " conditional(", "while": " while("}
            return {kind: min(count, text.count(opcodes[kind])) for kind, count in counts.items()}
    return counts


def optimized_hlo(executable: Any) -> str:
    return executable.hlo_modules()[0].to_string() if executable is not None else ""


def places_of_inputs(count: int, executor: Any, args: Sequence[Any]) -> list[int]:
    """Of a jaxpr's inputs, among its executor's. Newer releases put the constants first, and drop what is not used."""
    kept = [i for i in range(len(args)) if len(args) == count or i in executor.kept_var_idx]
    return kept[len(kept) - count :]
