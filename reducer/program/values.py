"""Values that the probe saw, and source code for stand-ins."""

import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from reducer.program.precedence import argument, atom

FAMILIES = {"float": "f", "bfloat": "f", "int": "i", "uint": "i", "bool": "b", "complex": "c", "key": "k"}
MANY, HIGH_RANK, LARGE = 3, 6, 100_000
# For inputs whose values matter, the simplest first. The large ones overflow in `exp`, and in a product.
FILLS = ("zeros", "ones", "-1.0", "1000.0", "-1000.0", "1e30")


@dataclass(frozen=True)
class Value:
    kind: str
    """plain, array, tuple, list, dict, record, function or object; from the probe also settings."""
    source: str = ""
    name: str = ""
    defined_as: str = ""
    """Of a function or a class."""
    shape: tuple[int, ...] = ()
    dtype: str = ""
    home: str = ""
    """Of an array: numpy, jax, sharded or traced."""
    low: float | None = None
    high: float | None = None
    structure: str = ""
    keys: tuple[str, ...] = ()
    parts: tuple["Value", ...] = ()
    methods: tuple[str, ...] = ()
    """Of an object that holds only plain values."""
    length: int = 0
    expression: str = ""
    """Of a plain value that follows the knob. Lengths that do are `Derived` numbers."""
    rank: int = 0
    """Set if it follows the knob."""
    follows_knob: bool = False
    """In a way that cannot be written down."""

    @classmethod
    def from_json(cls, raw: Mapping[str, Any]) -> "Value":
        tuples = {name: tuple(raw.get(name, ())) for name in ("shape", "keys", "methods")}
        return cls(**{**raw, **tuples, "parts": tuple(map(cls.from_json, raw.get("parts", ())))})

    @functools.cached_property
    def family(self) -> str:
        """f, i, b, c or k for arrays and numbers; else empty."""
        if self.kind == "array":
            return next((letter for prefix, letter in FAMILIES.items() if self.dtype.startswith(prefix)), "")
        if self.source in ("True", "False"):
            return "b"
        bare = self.source.lstrip("-")
        return "" if not bare[:1].isdigit() else "i" if bare.isdigit() else "f"

    @functools.cached_property
    def signature(self) -> str:
        """Equal for values that can stand in for one another."""
        if self.family:
            return f"{self.family}{list(map(int, self.shape))}"
        parts = [part.signature for part in self.parts]
        # JAX hands a dictionary back with its keys sorted.
        parts = sorted(map(str.__add__, self.keys, parts)) if self.keys else parts
        return f"{self.kind}:{self.name}{self.source}{int(self.length)}({','.join(parts)})"

    @functools.cached_property
    def homes(self) -> frozenset[str]:
        """Those of its arrays."""
        return frozenset({self.home} if self.kind == "array" else ()).union(*(part.homes for part in self.parts))

    @property
    def nbytes(self) -> int:
        """Of the arrays that were seen in it. An element whose type names no width counts as one byte."""
        width = re.match(r"[a-z]+(\d+)", self.dtype)
        own = int(math.prod(self.shape)) * (int(width[1]) if width else 8) // 8 if self.kind == "array" else 0
        return own + sum(part.nbytes for part in self.parts)

    @property
    def is_large(self) -> bool:
        """Making it takes time of its own, which must not be counted as tracing."""
        return math.prod(self.shape) >= LARGE and self.home != "traced" or any(part.is_large for part in self.parts)

    @property
    def shape_source(self) -> str:
        """A high rank is written as a number, so that it can be turned down like any size."""
        if self.rank or len(self.shape) >= HIGH_RANK and len(set(self.shape)) == 1:
            return f"({self.shape[0]},) * {_factor(self.rank or len(self.shape))}"
        return str(self.shape[0] if len(self.shape) == 1 else self.shape)

    @property
    def uniform_source(self) -> str:
        lengths = f"*{self.shape_source}" if ",) *" in self.shape_source else ", ".join(map(str, self.shape))
        return f"np.random.rand({lengths})"

    def spelled(self, x64: bool, fill: str = "random") -> str | None:
        """Source for a value of this type. `fill` is one of `FILLS`, or `random` with its range and structure."""
        if self.follows_knob:
            return None
        if self.kind == "plain":
            return self.expression or self.source
        if self.kind == "array":
            return self._array(x64, fill)
        spelled = [part.spelled(x64, fill) for part in self.parts]
        parts = [argument(part) for part in spelled if part is not None]
        if self.kind in ("function", "object") or len(parts) < len(spelled):
            return None
        if self.kind == "dict":
            return "{" + ", ".join(f"{key}: {part}" for key, part in zip(self.keys, parts, strict=True)) + "}"
        if self.kind == "record":
            return f"{self.name}({', '.join(f'{key}={part}' for key, part in zip(self.keys, parts, strict=True))})"
        alike, is_derived = len({part.signature for part in self.parts}) == 1, type(self.length) is not int
        if self.homes and (self.length > MANY or is_derived) and alike:
            repeated = f"[{parts[0]} for _ in range({self.length})]"
            return repeated if self.kind == "list" else f"tuple({repeated})"
        if len(parts) < self.length or is_derived:
            # Floats are data, where integers may be axes or indices.
            is_data = alike and self.kind == "list" and "i[" not in self.parts[0].signature
            return f"[{parts[0]}] * {_factor(self.length)}" if is_data else None
        return f"[{', '.join(parts)}]" if self.kind == "list" else f"({', '.join(parts)}{',' * (len(parts) == 1)})"

    def _array(self, x64: bool, fill: str) -> str | None:
        if self.home == "sharded" or not self.family:
            return None
        shape = self.shape_source
        if self.family == "k":
            return f"jax.random.split(jax.random.key(0), {shape})" if self.shape else "jax.random.key(0)"
        usual = self.dtype in ("float64", "int64", "bool") or not x64 and self.dtype in ("float32", "int32")
        dtype = {"f": "float", "i": "int", "b": "bool"}[self.family] if usual else f"jnp.{self.dtype}"
        if fill in FILLS[2:] and self.family in "fc":
            typed = "" if dtype == "float" else f", {dtype}"
            return f"jnp.full({shape}, {fill}{typed})" if self.shape or typed else fill
        fill = "ones" if fill in FILLS[2:] else fill
        if fill == "random" and self.low is not None and self.low == self.high and self.shape:
            fill = {0: "zeros", 1: "ones"}.get(self.low, fill)  # type: ignore[call-overload]
        if fill != "random" or 0 in self.shape:
            if not self.shape and usual:
                return self._number(fill == "ones")
            module = "np" if self.home == "numpy" and fill != "ones" else "jnp"
            return (
                f"{module}.{'ones' if fill == 'ones' else 'zeros'}({shape}{'' if dtype == 'float' else f', {dtype}'})"
            )
        drawn = self._drawn(shape) if self.shape else self._number(1 if self.low is None else self.low)
        if self.home == "numpy" and self.shape:
            return drawn if usual else f"{atom(drawn)}.astype({dtype})"
        return f"jnp.asarray({drawn}{'' if usual else f', {dtype}'})"

    def _number(self, number: float) -> str:
        return repr(
            bool(number) if self.family == "b" else int(number) if self.family == "i" else float(f"{number:.6g}")
        )

    def _drawn(self, shape: str) -> str:
        low, high = (0.0, 1.0) if self.low is None or self.high is None else (self.low, self.high)
        uniform = self.uniform_source
        if self.family == "b":
            return f"{uniform} > 0.5"
        if self.family == "i":
            counts_up = self.structure == "sorted" and high - low > self.shape[0] * 0.9
            return f"np.arange({shape})" if counts_up else f"np.random.randint({int(low)}, {int(high) + 1}, {shape})"
        if self.structure == "positive definite":
            return f"np.eye({self.shape[0]}) + 0.1"
        low, high = _round_outward(low, high)
        if self.structure == "sorted":
            return f"np.linspace({low}, {high}, {shape})"
        return uniform if low >= 0 and high == 1 else f"np.random.uniform({low}, {high}, {shape})"


def _factor(number: int) -> str:
    return str(number) if str(number).isalnum() else f"({number})"


def _round_outward(low: float, high: float) -> tuple[float, float]:
    """To one digit, so that the range gives away nothing of the data."""
    unit = 10.0 ** math.floor(math.log10(max(abs(low), abs(high), 1e-30)))
    bottom, top = math.floor(low / unit) * unit, math.ceil(high / unit) * unit
    return float(f"{bottom:.2g}"), float(f"{top:.2g}")
