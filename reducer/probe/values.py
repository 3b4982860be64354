"""Describes a value as JSON: plain values exactly, arrays by type and by what a synthetic stand-in should keep."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import itertools
import math
import os
import sys
import types
from collections import deque
from collections.abc import Mapping, MutableSequence
from typing import Any

MAX_PARTS = 200
MAX_STRING = 200
SAMPLE, COMPARED = 2048, 48


def describe(value: Any) -> dict[str, Any]:
    try:
        return _describe(value, [MAX_PARTS])
    except Exception:  # a deleted array, a property that raises
        return {"kind": "object", "name": type(value).__name__}


def _describe(value: Any, allowance: list[int]) -> dict[str, Any]:
    allowance[0] -= 1
    opaque = {"kind": "object", "name": type(value).__name__}
    if allowance[0] < 0:
        return opaque
    if (literal := _literal(value)) is not None:
        return {"kind": "plain", "source": literal}
    if isinstance(value, types.ModuleType):
        return opaque
    if (array := _array(value)) is not None:
        return array
    if (settings := _settings(value, allowance)) is not None:
        return settings
    if (fields := _fields(value)) is not None:
        parts = [_describe(part, allowance) for part in fields.values()]
        kind = "dict" if isinstance(value, Mapping) else "record"
        return {"kind": kind, "name": type(value).__name__, "keys": list(fields), "parts": parts}
    if type(value) in (tuple, list) or _is_config_list(value):
        value = value if type(value) in (tuple, list) else list(value)
        # A long list is told by its ends, which is enough for a stack of like layers.
        shown = value if len(value) <= 16 else [*value[:3], *value[-3:]]
        return {"kind": type(value).__name__, "length": len(value), "parts": [_describe(p, allowance) for p in shown]}
    if callable(value) and not isinstance(value, type) and type(value).__module__ != "__main__":
        # What a transformation gives has the name of the function that it took.
        is_itself = type(value) is types.FunctionType and value.__code__.co_name == value.__name__
        return {"kind": "function", "defined_as": value.__qualname__ if is_itself else ""}
    return opaque | {"defined_as": value.__qualname__} if isinstance(value, type) else opaque


def _literal(value: Any) -> str | None:
    numpy = sys.modules.get("numpy")
    if isinstance(value, enum.IntEnum):
        value = int(value)
    elif numpy is not None and isinstance(value, numpy.generic):
        value = value.item()
    elif numpy is not None and isinstance(value, numpy.dtype):
        return f"jnp.{value.name}"
    if type(value) in (float, complex):
        return repr(value) if math.isfinite(abs(value)) else None
    if value is None or type(value) in (bool, int, range) or type(value) is str and len(value) <= MAX_STRING:
        return repr(value).replace("range(0, ", "range(") if type(value) is range and value.step == 1 else repr(value)
    return None


def _is_config_list(value: Any) -> bool:
    is_sequence = isinstance(value, MutableSequence) and not isinstance(value, (list, bytearray, deque))
    return is_sequence and len(value) <= MAX_PARTS


def _settings(value: Any, allowance: list[int]) -> dict[str, Any] | None:
    """A library's object that holds only plain values, by name. The program may read them as attributes or as items."""
    cls = type(value)
    if callable(value) or cls.__module__ in ("builtins", "__main__", "os") or isinstance(value, (tuple, enum.Enum)):
        return None
    has_items = hasattr(cls, "keys") and hasattr(cls, "__getitem__")
    if has_items and not hasattr(cls, "__getattr__"):
        return None  # a mapping like any other, or one that loads its items from a file
    names, parts = list(itertools.islice(value.keys() if has_items else getattr(value, "__dict__", ()), MAX_PARTS)), []
    for name in names:
        if not (isinstance(name, str) and name.isidentifier()) or name.startswith("_"):
            return None
        parts.append(_describe(value[name] if has_items else vars(value)[name], allowance))
        if not _is_plain(parts[-1]):
            return None
    methods = [] if has_items else [name for name in dir(cls) if name[0] != "_" and callable(getattr(cls, name, None))]
    return (
        {"kind": "settings", "name": cls.__name__, "keys": names, "parts": parts, "methods": methods} if names else None
    )


def _is_plain(described: dict[str, Any]) -> bool:
    return described["kind"] not in ("array", "object", "function") and all(map(_is_plain, described.get("parts", ())))


def _fields(value: Any) -> dict[str, Any] | None:
    """The parts of a dictionary, by the source of their keys, or of a record that its class can rebuild."""
    if type(value) is dict or isinstance(value, Mapping) and not isinstance(value, (dict, type(os.environ))):
        return {repr(key): part for key, part in value.items()} if all(type(k) in (str, int) for k in value) else None
    cls = type(value)
    if cls.__module__ != "__main__" or cls.__qualname__ != cls.__name__:
        return None
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if dataclasses.is_dataclass(cls) and cls.__bases__ == (object,) and not hasattr(cls, "__post_init__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(cls) if field.init}
    return None


def _array(value: Any) -> dict[str, Any] | None:
    numpy, jax = sys.modules.get("numpy"), sys.modules.get("jax")
    if jax is not None and isinstance(value, jax.core.Tracer):
        home = "traced"
    elif jax is not None and isinstance(value, jax.Array):
        home = "jax" if len(value.sharding.device_set) == 1 else "sharded"
    elif numpy is not None and isinstance(value, numpy.ndarray) and value.dtype.kind in "biufcV":
        home = "numpy"
    else:
        return None
    facts = {"kind": "array", "shape": [int(n) for n in value.shape], "dtype": str(value.dtype), "home": home}
    if home in ("jax", "numpy") and value.size and not str(value.dtype).startswith("key"):
        facts.update(_properties(value, sys.modules["numpy"]))
    return facts


def _properties(value: Any, numpy: Any) -> dict[str, Any]:
    whole = numpy.asarray(value)
    sample = whole.flat[:: max(1, whole.size // SAMPLE) | 1].real.astype(float)
    if not numpy.isfinite(sample).all():
        return {}
    facts: dict[str, Any] = {"low": float(sample.min()), "high": float(sample.max())}
    if facts["low"] == facts["high"]:
        return facts
    if whole.ndim == 1 and whole.size > 3 and (numpy.diff(sample) >= 0).all():
        facts["structure"] = "sorted"
    elif whole.ndim == 2 and whole.shape[0] == whole.shape[1]:
        corner = whole[:32, :32].real.astype(float)
        if numpy.allclose(corner, corner.T) and (corner.diagonal() > 0).all():
            facts["structure"] = "positive definite"
    return facts


def samples(leaves: list[Any]) -> list[list[float]]:
    """Per array, its size and then evenly spread elements."""
    numpy = sys.modules["numpy"]
    found = []
    for leaf in leaves[:64]:
        with contextlib.suppress(TypeError, ValueError, RuntimeError):
            flat = numpy.asarray(leaf).ravel()
            picked = flat[numpy.linspace(0, flat.size - 1, min(flat.size, COMPARED)).astype(int)]
            found.append([flat.size, *(picked.real + picked.imag).astype(float).tolist()])
    return found
