"""Facts read off the text of a StableHLO module."""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

# Constants with more elements are left out of the text.
LARGE = 4096


def facts(text: str, constants_digest: str = "") -> dict[str, Any]:
    constants = re.findall(r"__elided__\S* : tensor<((?:\d+x)+)\D*(\d+)", text)
    constant_bytes = sum(math.prod(map(int, dims.split("x")[:-1])) * max(1, int(bits) // 8) for dims, bits in constants)
    # Names say nothing about cost, and edits change them.
    nameless = re.sub(r'module @\S+|jax\.(result|arg)_info = "[^"]*"', "", text)
    return {
        "fingerprint": hashlib.sha256((nameless + constants_digest).encode()).hexdigest()[:24],
        "operations": dict(Counter(re.findall(r"\b(?:stablehlo|chlo|sdy)\.([a-z_]+)[ (\"]", text))),
        "constant_bytes": constant_bytes,
        "dimensions": sorted(map(int, set(re.findall(r"(?<=[<x])\d+(?=[x>])", text))))[-200:],
    }


def digest_of_large_constants(module: Any) -> str:
    """From a sample of each, since XLA's work depends on their values. Unique if one cannot be read."""
    import numpy

    digest, blocks = hashlib.sha256(), [module.body]
    try:
        for block in blocks:
            for operation in block.operations:
                blocks += [inner for region in operation.regions for inner in region.blocks]
                if operation.operation.name == "stablehlo.constant" and math.prod(operation.result.type.shape) > LARGE:
                    value = operation.attributes["value"]
                    flat = numpy.asarray(memoryview(value)).flat
                    digest.update(flat[:: len(flat) // LARGE | 1].tobytes())
    except Exception:
        return os.urandom(8).hex()
    return digest.hexdigest()


def embedded_bytes(optimized_hlo: str) -> int:
    """Of the large constants that are left after XLA's passes."""
    constants = re.findall(r"= [a-z]+?(\d*)\[([\d,]+)\]\S* constant\(\{\.\.\.\}\)", optimized_hlo)
    return sum(math.prod(map(int, dims.split(","))) * max(1, int(bits or 8) // 8) for bits, dims in constants)


def signature(text: str) -> str:
    """The types of the module's inputs."""
    found = re.search(r"@main\((.*?)\) (->|\{)", text)
    return found[1] if found else ""


def live_lines(text_with_locations: str, is_users: Callable[[str], bool]) -> list[int]:
    places = set(re.findall(r'loc\("([^"]+)":(\d+)', text_with_locations))
    return sorted({int(line) for path, line in places if is_users(path)})
