"""Notes each call of jax's public functions that the program or a library makes, as source with holes for arrays.

A jaxpr has only what came of a call, and not its options. A note changes nothing that is traced, and `public` uses
one only if tracing its source gives the same equations.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from .sites import is_outside_jax
from .syntax import call, dtype_source, quoted, spelled_namespace

_SCIPY = ("fft", "integrate", "linalg", "ndimage", "signal", "sparse", "special", "stats")
PACKAGES = ("numpy", "lax", "nn", "random", "image", "ops", *(f"scipy.{name}" for name in _SCIPY))
# A longer sequence is data, and no shape or list of axes.
LONGEST_OPTION = 8
JITTED = type(jax.jit(abs))


class Note(NamedTuple):
    text: str
    """With `{0}` for the first array."""
    types: tuple[Any, ...]


NOTES: dict[tuple[CodeType | None, str], dict[Note, None]] = defaultdict(dict)
"""By the calling code and the function's name."""
LATEST: list[Note] = []
"""If the last call was made outside any trace, its own computation may be the culprit."""


class _Unspellable(Exception):
    """An argument has no source, or may be private."""


def install() -> Callable[[], None]:
    """Under whatever name a library has imported a function already. Returns what undoes it."""
    public = [module for package in PACKAGES for module in _with_submodules(f"jax.{package}")]
    wrappers: dict[int, Any] = {}
    for module in public:
        for name, function in vars(module).items():
            if not name.startswith("_") and id(function) not in wrappers and _may_be_wrapped(function):
                wrappers[id(function)] = _noting(function, spelled_namespace(module.__name__), name)
    others = [module for title, module in list(sys.modules.items()) if title.partition(".")[0] != "jax"]
    namespaces = [vars(module) for module in (*public, *others) if type(module) is ModuleType]
    bound = [(names, key, old) for names in namespaces for key, old in list(names.items()) if id(old) in wrappers]
    for names, key, old in bound:
        names[key] = wrappers[id(old)]

    def undo() -> None:
        for names, key, old in bound:
            names[key] = old

    return undo


def _with_submodules(name: str) -> Iterator[ModuleType]:
    with contextlib.suppress(ImportError):
        yield (module := importlib.import_module(name))
        for key, value in list(vars(module).items()):
            if isinstance(value, ModuleType) and value.__name__ == f"{name}.{key}":
                yield from _with_submodules(value.__name__)


def _may_be_wrapped(function: Any) -> bool:
    if not (inspect.isfunction(function) or isinstance(function, JITTED)):
        return False
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or is_outside_jax(code.co_filename):
        return False
    # jax knows `lax.max` and its kin by their identity, when they are given to a reduction.
    return code.co_varnames[: code.co_argcount] not in (("x", "y"), ("x1", "x2"))


def _noting(function: Any, namespace: str, name: str) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if is_outside_jax((caller := sys._getframe(1).f_code).co_filename):
            LATEST.clear()
            with contextlib.suppress(Exception):  # the call itself says what is wrong with its arguments
                LATEST.append(note := _note(f"{namespace}.{name}", function.__doc__ or "", args, kwargs))
                NOTES[caller, name][note] = None
        return function(*args, **kwargs)

    # By this name a traceback tells which function was called.
    wrapper.__code__ = wrapper.__code__.replace(co_name=name)
    if isinstance(function, JITTED):
        vars(wrapper).update({key: getattr(function, key, None) for key in ("lower", "trace", "eval_shape")})
    return functools.wraps(function)(wrapper)


def _note(function: str, documentation: str, args: Any, kwargs: dict[str, Any]) -> Note:
    types: list[Any] = []

    def spelled(value: Any) -> Any:
        if type(value) in (tuple, list):
            if len(value) > LONGEST_OPTION or any(isinstance(item, float) for item in value):
                raise _Unspellable
            return type(value)(map(spelled, value))
        if isinstance(value, (jax.Array, jax.core.Tracer, np.ndarray, np.floating)):
            types.append(jax.api_util.shaped_abstractify(value))
            return f"{{{len(types) - 1}}}"
        return _option(value, documentation)

    text = call(function, *map(spelled, args), **{key: spelled(value) for key, value in kwargs.items()})
    if not types and any(isinstance(value, (tuple, list)) for value in (*args, *kwargs.values())):
        raise _Unspellable  # those may be an array's contents
    return Note(text, tuple(types))


def _option(value: Any, documentation: str) -> str:
    if value is None or type(value) is bool or isinstance(value, np.integer) or type(value) is int:
        return str(value)
    if type(value) is float:
        return repr(value).replace("inf", "jnp.inf").replace("nan", "jnp.nan")
    if isinstance(value, jax.lax.Precision):
        return f"lax.Precision.{value.name}"
    if isinstance(value, (type, np.dtype)):
        return dtype_source(jax.dtypes.canonicalize_dtype(value))
    if type(value) is str and _is_jaxs_word(value, documentation):
        return quoted(value)
    raise _Unspellable


def _is_jaxs_word(text: str, documentation: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", text) and re.search(rf"""["'`]{text}["'`]""", documentation))
