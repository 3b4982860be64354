"""Takes a value or a file apart into text and arrays, so that the tool can compare it without loading it."""

from __future__ import annotations

import contextlib
import enum
import gzip
import inspect
import io
import pickle
import sys
import types
import zipfile
from collections import deque
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from .ownership import is_users

DELETED = "<a deleted array>"
PLAIN = (type(None), bool, int, float, complex, str, bytes, range, PurePath, enum.Enum)
# A list of numbers that is longer than this is kept as an array.
LONG_LIST = 16
NPY, ZIP, GZIP, PICKLE = b"\x93NUMPY", b"PK\x03\x04", b"\x1f\x8b", b"\x80"


class Contents:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.arrays: list[Any] = []
        self._seen: dict[int, Any] = {}

    def add_file(self, data: bytes) -> None:
        """What is in no known format is kept as its bytes, which must then be the same."""
        with contextlib.suppress(Exception):
            return self._decode(data)
        self._add_array(_numpy().frombuffer(data, "uint8"))
        return None

    def _decode(self, data: bytes) -> None:
        stream = io.BytesIO(data)
        if data.startswith(ZIP):
            with zipfile.ZipFile(stream) as archive:
                for name in sorted(archive.namelist()):
                    self.lines.append(name)
                    self.add_file(archive.read(name))
        elif data.startswith(GZIP):
            self.add_file(gzip.decompress(data))
        elif data.startswith((NPY, PICKLE)):
            while stream.tell() < len(data):  # several may have been written one after another
                self.add_value(
                    _numpy().load(stream, allow_pickle=True) if data.startswith(NPY) else pickle.load(stream)
                )
        elif b"\0" in data:
            raise ValueError("not text")
        else:
            self.lines.append(data.decode())

    def add_value(self, value: Any) -> None:
        if isinstance(value, PLAIN) and not hasattr(value, "dtype"):
            self.lines.append(hex(value) if isinstance(value, int) and value.bit_length() > 4000 else repr(value))
        elif is_code(value):
            pass
        elif hasattr(type(value), "dtype") and hasattr(type(value), "__array__"):
            self._add_array(value)
        elif id(value) in self._seen:
            self.lines.append("<itself>")
        else:
            self._seen[id(value)] = value
            self.lines.append(f"<{type(value).__name__}>")
            for part in _parts(value):
                self.add_value(part)
            # Objects may refer to each other in many ways, and are taken apart once.
            if isinstance(value, (list, tuple, Mapping)):
                del self._seen[id(value)]

    def _add_array(self, value: Any) -> None:
        if getattr(value, "is_deleted", bool)():
            self.lines.append(DELETED)
            return
        if str(value.dtype).startswith("key<"):
            value = sys.modules["jax"].random.key_data(value)
        array = _numpy().asarray(value)
        self.lines.append(f"<{array.dtype.name} {array.shape}>")
        if array.dtype.kind in "OSUTMm" or array.dtype.names:
            self.add_value([each if isinstance(each, (*PLAIN, dict, list)) else repr(each) for each in array.flat])
        else:
            # Only jax knows bfloat16 and its like.
            self.arrays.append(array if array.dtype.isbuiltin == 1 else array.astype("float32"))


def is_code(value: Any) -> bool:
    """A function, a class or a module, which a patch may well replace or wrap. A model that is called is none."""
    if inspect.ismodule(value) or inspect.isclass(value):
        return True
    return callable(value) and not _is_users_object(value) and _leaves(value) is None or hasattr(value, "__wrapped__")


def _parts(value: Any) -> list[Any]:
    """Of a library's object, only what it shows as a pytree or an array."""
    if isinstance(value, Mapping):
        return [part for key in sorted(value, key=repr) for part in (key, value[key])]
    if isinstance(value, (set, frozenset)):
        return sorted(value, key=repr)
    if isinstance(value, (list, tuple, deque)):
        is_numbers = len(value) > LONG_LIST and set(map(type, value)) in ({float}, {int})
        return [_numpy().array(value)] if is_numbers else list(value)
    if _is_users_object(value) or isinstance(value, types.SimpleNamespace):
        slots = {name: getattr(value, name, None) for name in getattr(type(value), "__slots__", ())}
        members = {**getattr(value, "__dict__", {}), **slots}
        return [{name: part for name, part in members.items() if not is_code(part)}]
    if hasattr(type(value), "__array__"):
        return [_numpy().asarray(value)]
    return _leaves(value) or []


def _leaves(value: Any) -> list[Any] | None:
    """None unless it is a pytree."""
    leaves = sys.modules["jax"].tree_util.tree_leaves(value) if "jax" in sys.modules else [value]
    return None if len(leaves) == 1 and leaves[0] is value else leaves


def _is_users_object(value: Any) -> bool:
    return is_users(getattr(sys.modules.get(type(value).__module__), "__file__", None) or "<")


def _numpy() -> Any:
    """Not imported before the program's first line, which may set its variables."""
    import numpy

    return numpy
