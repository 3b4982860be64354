"""Facts read off the text of a StableHLO module."""

from __future__ import annotations

import functools
import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

# Constants with more elements are left out of the text.
LARGE = 4096
CALL = re.compile(r"\bcall @([^\s(]+)")
OPERATION = re.compile(r"\b(?:stablehlo|chlo|sdy)\.([a-z_]+)[ (\"]")


def facts(text: str, constants_digest: str = "") -> dict[str, Any]:
    constants = re.findall(r"__elided__\S* : tensor<((?:\d+x)+)\D*(\d+)", text)
    constant_bytes = sum(math.prod(map(int, dims.split("x")[:-1])) * max(1, int(bits) // 8) for dims, bits in constants)
    # Names say nothing about cost, and edits change them.
    nameless = re.sub(r'module @\S+|jax\.(result|arg)_info = "[^"]*"', "", text)
    return {
        "fingerprint": hashlib.sha256((nameless + constants_digest).encode()).hexdigest()[:24],
        "operations": dict(Counter(OPERATION.findall(text))),
        "reads_arguments": bool(signature(text)),
        "nesting": _longest_chain(text, least_calls=1),
        "doublings": _longest_chain(text, least_calls=2),
        "constant_bytes": constant_bytes,
        "dimensions": sorted(map(int, set(re.findall(r"(?<=[<x])\d+(?=[x>])", text))))[-200:],
    }


def inlined_operations(text: str) -> Counter[str]:
    """As XLA sees them, with every function written out wherever it is called."""
    bodies = _functions(text)

    @functools.cache
    def of(name: str) -> Counter[str]:
        counts = Counter(OPERATION.findall(bodies[name]))
        for callee, calls in Counter(CALL.findall(bodies[name])).items():
            counts.update({kind: calls * count for kind, count in of(callee).items()} if callee in bodies else ())
        return counts

    return of("main") + Counter(["return"]) if "main" in bodies else Counter()


def _longest_chain(text: str, least_calls: int) -> int:
    """Of nested calls, counting the functions that call the next at least so often."""
    bodies = _functions(text)

    @functools.cache
    def of(name: str) -> int:
        callees = Counter(CALL.findall(bodies[name]))
        return max(
            (of(callee) + (calls >= least_calls) for callee, calls in callees.items() if callee in bodies), default=0
        )

    return of("main") if "main" in bodies else 0


def share_of_derivatives(text_with_locations: str, by: str = "jvp|transpose") -> float:
    """Of the inlined operations, those that these steps of differentiation made."""
    bodies = _functions(text_with_locations)
    made = set(re.findall(rf'^(#loc\d*) = loc\("[^"]*\b(?:{by})\(', text_with_locations, re.MULTILINE))

    @functools.cache
    def of(name: str) -> tuple[int, int]:
        derivatives = operations = 0
        for line, location in re.findall(r"^(.*) loc\((#loc\d*)\)$", bodies[name], re.MULTILINE):
            callee = CALL.search(line)
            inner, count = of(callee[1]) if callee and callee[1] in bodies else (0, "stablehlo.constant" not in line)
            derivatives, operations = derivatives + (count if location in made else inner), operations + count
        return derivatives, operations

    derivatives, operations = of("main") if "main" in bodies else (0, 0)
    return derivatives / max(1, operations)


def control_flow_sites(text_with_locations: str) -> dict[str, int]:
    """How many different sets of frames made its `case` and its `while` operations. Recursion repeats its frames."""
    calls = re.findall(r"^(#loc\d*) = loc\(callsite\((#loc\d*) at (#loc\d*)\)", text_with_locations, re.MULTILINE)
    frames: dict[str, frozenset[str]] = {}
    for location, *parts in calls:
        frames[location] = frozenset().union(*(frames.get(part, [part]) for part in parts))
    made = re.findall(r'= loc\("(?:[^"]*/)?(cond|while)(?:\[[^"]*)?"\((#loc\d*)\)', text_with_locations)
    sites = {(primitive, frames.get(location, location)) for primitive, location in made}
    return dict(Counter("case" if primitive == "cond" else primitive for primitive, _ in sites))


def _functions(text: str) -> dict[str, str]:
    pieces = re.split(r"^ *func\.func (?:\w+ )?@([^\s(]+)", text, flags=re.MULTILINE)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def large_constants(module: Any) -> tuple[str, list[str]]:
    """A digest of a sample of each, since XLA's work depends on their values, and the readers of the largest."""
    import numpy

    digest, blocks, largest, readers = hashlib.sha256(), [module.body], 0, list[str]()
    try:
        for block in blocks:
            for operation in block.operations:
                blocks += [inner for region in operation.regions for inner in region.blocks]
                if operation.operation.name == "stablehlo.constant" and math.prod(operation.result.type.shape) > LARGE:
                    flat = numpy.asarray(memoryview(operation.attributes["value"])).flat
                    digest.update(flat[:: len(flat) // LARGE | 1].tobytes())
                    if len(flat) > largest:
                        largest, readers = len(flat), [use.owner.operation.name for use in operation.result.uses]
    except Exception:
        return os.urandom(8).hex(), []
    return digest.hexdigest(), sorted({name.rpartition(".")[2] for name in readers})


def embedded_bytes(optimized_hlo: str) -> int:
    """Of the large constants that are left after XLA's passes."""
    constants = re.findall(r"= [a-z]+?(\d*)\[([\d,]+)\]\S* constant\(\{\.\.\.\}\)", optimized_hlo)
    return sum(math.prod(map(int, dims.split(","))) * max(1, int(bits or 8) // 8) for bits, dims in constants)


def signature(text: str) -> str:
    """The types of the module's inputs."""
    found = re.search(r"@main\((.*?)\) (->|\{)", text)
    return found[1] if found else ""


def reshaped(*signatures: str) -> list[list[int]]:
    """The shapes of the first input that differs between them."""
    inputs = zip(*(re.findall(r"tensor<((?:\d+x)*)", signature) for signature in signatures), strict=False)
    shapes = next((shapes for shapes in inputs if len(set(shapes)) > 1), ())
    return [[int(length) for length in shape.split("x")[:-1]] for shape in shapes]


def live_lines(text_with_locations: str, is_users: Callable[[str], bool]) -> list[int]:
    places = set(re.findall(r'loc\("([^"]+)":(\d+)', text_with_locations))
    return sorted({int(line) for path, line in places if is_users(path)})
