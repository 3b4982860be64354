"""The types of the arrays that the program's own calls of `jnp.array` make.

NumPy and JAX give a mixed list different types, and one run's numbers may be too round to show it.
"""

from __future__ import annotations

import functools
import importlib.machinery
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .contents import Contents
from .ownership import is_users


class Conversions:
    def __init__(self) -> None:
        self._types: dict[tuple[str, Any], set[str]] = defaultdict(set)
        if "jax.numpy" in sys.modules:
            self._watch(sys.modules["jax.numpy"])
        loader: Any = importlib.machinery.SourceFileLoader
        execute = loader.exec_module

        def executed(own: Any, module: Any) -> None:
            execute(own, module)
            if module.__name__ == "jax.numpy":
                self._watch(module)

        loader.exec_module = executed

    def made(self) -> Iterator[tuple[str, Contents]]:
        for (function, shape), types in self._types.items():
            contents = Contents()
            contents.lines.append(", ".join(sorted(types)))
            yield f"the type of the {shape} array that `{function}` makes", contents

    def _watch(self, jnp: Any) -> None:
        jnp.array, jnp.asarray = self._watched(jnp.array), self._watched(jnp.asarray)

    def _watched(self, convert: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(convert)
        def converted(*args: Any, **kwargs: Any) -> Any:
            array, caller = convert(*args, **kwargs), sys._getframe(1).f_code
            if is_users(caller.co_filename) and array.shape:
                self._types[caller.co_name, array.shape].add(str(array.dtype))
            return array

        return converted
