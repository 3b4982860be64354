"""The names and strings that public packages have, read from their code, since jax must not be imported here."""

import contextlib
import functools
import importlib
import importlib.util
import io
import re
import sys
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

ALWAYS_PUBLIC = ("jax", "jaxlib", "numpy")
BUILTIN_TYPES = (object, type, int, float, complex, str, bytes, list, dict, set, range, slice, io.TextIOWrapper)
BUILTIN_MEMBERS = frozenset(name for kind in BUILTIN_TYPES for name in dir(kind))
# A docstring, a comment, a string on one line (group 2), or a name (group 3).
TOKEN = re.compile(r"""(?s:"{3}.*?"{3}|'{3}.*?'{3})|#.*|(["'])((?:\\.|(?!\1)[^\\\n])*)\1|([^\W\d]\w*)""")


@dataclass(frozen=True)
class Api:
    folders: tuple[Path, ...] = ()
    """Of public packages besides jax and numpy."""
    standard_modules: tuple[str, ...] = ()

    def has_name(self, name: str) -> bool:
        if name in BUILTIN_MEMBERS or any(name in _members(module) for module in self.standard_modules):
            return True
        return any(name in _tokens(file)[0] for file in self._files_with(name))

    def has_string(self, text: str) -> bool:
        return any(text in _tokens(file)[1] for file in self._files_with(text))

    def _files_with(self, text: str) -> Iterator[Path]:
        for place in (*_places(ALWAYS_PUBLIC), *self.folders, *_places(self.standard_modules)):
            yield from (file for file in _files(place) if text in _text(file))


def is_common_member(name: str) -> bool:
    """Whether it is an attribute, or a method's keyword, of jax's arrays or of Python's own types."""
    stubs = (place / "_src" / "basearray.pyi" for place in _places(["jax"]))
    return name in BUILTIN_MEMBERS or any(stub.exists() and name in _tokens(stub)[0] for stub in stubs)


def _places(modules: Iterable[str]) -> Iterator[Path]:
    for module in modules:
        spec = importlib.util.find_spec(module)  # found, not imported
        if spec and spec.origin and spec.origin.endswith(".py"):
            yield Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)


@functools.cache
def _files(place: Path) -> list[Path]:
    """The shallow ones first, which list the public names."""
    if place.is_file():
        return [place]
    files = (file for pattern in ("*.py", "*.pyi") for file in place.rglob(pattern))
    code = (file for file in files if "tests" not in file.relative_to(place).parts)
    return sorted(code, key=lambda file: len(file.parts))


@functools.cache
def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")


@functools.cache
def _tokens(file: Path) -> tuple[frozenset[str], frozenset[str]]:
    """Its names, and its strings."""
    found = TOKEN.findall(_text(file))
    return frozenset(name for _, _, name in found), frozenset(text for _, text, _ in found)


@functools.cache
def _members(module: str) -> frozenset[str]:
    """Of a module of the standard library and of what it holds, which may be written in C."""
    if module not in sys.modules and any(_places([module])):
        return frozenset()  # its source is read instead, since importing it runs it
    with contextlib.suppress(ImportError):
        values = vars(importlib.import_module(module))
        holders = (value for value in values.values() if isinstance(value, type | types.ModuleType))
        return frozenset(values).union(*map(dir, holders))
    return frozenset()
