"""An exception that is raised while tracing leaves no jaxpr. The call of jax that raised it is a graph by itself."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from ..values import describe
from .public import NAMESPACES, OF_PRIMITIVES
from .sites import JAX_FOLDER
from .syntax import spelled_namespace


class _Unspellable(Exception):
    """An argument is neither an array nor a plain value."""


def graph_of_the_call(frames: Sequence[Any]) -> dict[str, Any] | None:
    """`frames` are the traceback's. It takes the outermost public function since jax was last entered."""
    entered = max((i for i, frame in enumerate(frames) if not _is_jaxs(frame)), default=-1) + 1
    for frame in frames[entered:]:
        if name := _public_name(frame.f_code):
            try:
                return _graph(*name, frame.f_locals)
            except (_Unspellable, KeyError):
                continue
    return None


def _is_jaxs(frame: Any) -> bool:
    return frame.f_code.co_filename.startswith((JAX_FOLDER, "<"))


def _public_name(code: Any) -> tuple[str, Any] | None:
    for namespace in (*NAMESPACES, *OF_PRIMITIVES):
        name = code.co_name
        function: Any = vars(importlib.import_module(namespace)).get(name)
        # A ufunc keeps its function in a table.
        function = inspect.unwrap(getattr(function, "_ufunc__static_props", {}).get("func", function))
        if getattr(function, "__code__", None) is code:
            return f"{spelled_namespace(namespace)}.{name}", function
    return None


def _graph(name: str, function: Any, variables: dict[str, Any]) -> dict[str, Any]:
    arrays: list[Any] = []

    def spelled(value: Any) -> str:
        if isinstance(value, (jax.Array, jax.core.Tracer, np.ndarray)):
            arrays.append(value)
            return f"${len(arrays) - 1}"
        if isinstance(value, (tuple, list)):
            items = ", ".join(map(spelled, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if (described := describe(value))["kind"] != "plain":
            raise _Unspellable
        return described["source"]

    arguments: list[str] = []
    for parameter in inspect.signature(function).parameters.values():
        value = variables[parameter.name]
        if parameter.kind is parameter.VAR_POSITIONAL:
            arguments += map(spelled, value)
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments += [f"{key}={spelled(item)}" for key, item in value.items()]
        elif parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY:
            arguments.append(spelled(value))
        elif value is not parameter.default:
            arguments.append(f"{parameter.name}={spelled(value)}")
    inputs, result = list(range(len(arrays))), len(arrays)
    call = {"text": f"{name}({', '.join(arguments)})", "inputs": inputs, "outputs": [result]}
    return {
        "functions": [{"parameters": inputs, "ops": [call], "results": [result]}],
        "inputs": [(number, {}) for number in inputs],
        "types": [*((array.shape, str(array.dtype)) for array in arrays), ((), "float32")],
        "mesh": "",
        "x64": bool(jax.config.jax_enable_x64),
        "unspelled": [],
    }
