"""Facts read off the text of a StableHLO module."""

from __future__ import annotations

import hashlib
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

# Constants with more elements are left out of the text.
LARGE = 4096


def facts(text: str) -> dict[str, Any]:
    constants = re.findall(r"__elided__\S* : tensor<((?:\d+x)+)\D*(\d+)", text)
    constant_bytes = sum(math.prod(map(int, dims.split("x")[:-1])) * max(1, int(bits) // 8) for dims, bits in constants)
    # Names say nothing about cost, and edits change them.
    nameless = re.sub(r'module @\S+|jax\.(result|arg)_info = "[^"]*"', "", text)
    return {
        "fingerprint": "" if constants else hashlib.sha256(nameless.encode()).hexdigest()[:24],
        "operations": dict(Counter(re.findall(r"\b(?:stablehlo|chlo|sdy)\.([a-z_]+)[ (\"]", text))),
        "constant_bytes": constant_bytes,
    }


def signature(text: str) -> str:
    """The types of the module's inputs."""
    found = re.search(r"@main\((.*?)\) (->|\{)", text)
    return found[1] if found else ""


def live_lines(text_with_locations: str, is_users: Callable[[str], bool]) -> list[int]:
    places = set(re.findall(r'loc\("([^"]+)":(\d+)', text_with_locations))
    return sorted({int(line) for path, line in places if is_users(path)})
