"""Quantities as people write and read them."""

import math
import re

from oracles.api import OracleError
from oracles.measurement import IN_BYTES

SECONDS = {"": 1.0, "us": 1e-6, "ms": 1e-3, "s": 1.0, "sec": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
BYTES = {"": 1.0, "b": 1.0, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30}
COUNT = {"": 1.0}
RATIO = {"": 1.0, "x": 1.0}
# The units that a metric takes, and examples for one that was mistyped. All others are times.
FORMS = {
    **dict.fromkeys(IN_BYTES, (BYTES, "900MB or 2GB")),
    "compiles": (COUNT, "100"),
    "ratio": (RATIO, "3"),
    "mismatch": (COUNT, "1e-3"),
}


def parse_quantity(text: str, metric: str) -> float:
    units, examples = FORMS.get(metric, (SECONDS, "30, 500ms or 2min"))
    found = re.fullmatch(r"(\d+(?:_\d+)*\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([a-z]*)", text.strip().lower())
    if not found or found[2] not in units or float(found[1]) <= 0:
        raise OracleError(f"{text.strip()!r} is no value for {metric}. Write a positive number such as {examples}.")
    return float(found[1]) * units[found[2]]


def write_quantity(value: float, metric: str) -> str:
    """As `parse_quantity` reads it."""
    if metric in IN_BYTES:
        return f"{value / 1e9:g}GB" if value >= 1e9 else f"{value / 1e6:g}MB"
    return f"{value:g}"


def show(value: float, metric: str) -> str:
    if metric in IN_BYTES and value < 1e4:
        return f"{value:.0f} B"
    if metric in IN_BYTES:
        return f"{value / 1e9:.2f} GB" if value >= 1e9 else f"{value / 1e6:.3g} MB"
    if metric == "compiles":
        return f"{value:.0f} compile{'s' * (value != 1)}"
    if metric == "ratio":
        return f"{value:.1f}x" if value < 100 else f"{value:,.0f}x"
    if not metric.endswith("time"):
        return f"{value:g}"
    if value >= 0.1 or value == 0:
        return f"{value:.0f} s" if value >= 100 else f"{value:.3g} s"
    return f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} us"


def times(figure: float, other: float) -> float:
    """How many times as large it is. Against 0, it is infinite, unless it is 0 too."""
    return figure / other if other > 0 else math.inf if figure > 0 else 0.0
