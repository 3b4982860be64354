"""Which part of jax's cache key changed between two compiles of one call."""

from __future__ import annotations

import dataclasses
import inspect
import re
import reprlib
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax

from ..ownership import is_users
from .messages import Mechanism
from .sites import frames_from, line_at

# Of a static value or a pytree's own data, how far down the part that changed is looked for.
DEEPEST = 8
LONGEST_EXAMPLE = 80


@dataclass(frozen=True)
class JitCall:
    function: Any
    order: list[str]
    """The names of its arguments, positional ones first."""
    positional: int
    traced: dict[str, Any]
    static: dict[str, Any]
    spelled: dict[int, str]
    """The variables that are written on the user's line, by the identity of their values."""


@dataclass(frozen=True)
class Change:
    mechanism: Mechanism
    subject: str = ""
    examples: tuple[str, ...] = dataclasses.field(default=(), compare=False)


def call_in_flight(innermost: Any) -> JitCall:
    """The call of a jitted function that is being traced. StopIteration if this jax has no frame that tells."""
    frames = list(frames_from(innermost))
    at = next(i for i, frame in enumerate(frames) if frame.f_code.co_name == "_infer_params")
    found = {**frames[at + 1].f_locals, **frames[at].f_locals}  # the oldest releases leave `args` to its caller
    info, args = found.get("ji") or found["jit_info"], found["args"]
    function = getattr(info, "fun", None) or found["fun"]
    names = _parameter_names(function, len(args))
    given = dict(zip(names, args, strict=True)) | found["kwargs"]
    static_names = {*info.static_argnames, *(names[i] for i in info.static_argnums if -len(args) <= i < len(args))}
    static = {name: value for name, value in given.items() if name in static_names}
    traced = {name: value for name, value in given.items() if name not in static_names}
    spelled = {}
    if caller := next((frame for frame in frames if is_users(frame.f_code.co_filename)), None):
        words = set(re.findall(r"\w+", line_at(caller.f_code.co_filename, caller.f_lineno).text.partition("(")[2]))
        spelled = {id(value): name for name, value in caller.f_locals.items() if name in words}
    return JitCall(function, list(given), len(args), traced, static, spelled)


def _parameter_names(function: Any, count: int) -> list[str]:
    try:
        parameters = inspect.signature(function, follow_wrapped=True).parameters.values()
    except (TypeError, ValueError):
        parameters = ()  # type: ignore[assignment]
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"args[{i}]" for i in range(len(names), count))][:count]


class Changes:
    """For one call in the program. It holds the latest key alone, and of its arrays only their types."""

    def __init__(self) -> None:
        self.counts = Counter[Change]()
        self._key: tuple[Any, dict[str, Any], dict[str, Any], dict[str, str], dict[str, Any]] | None = None
        self._types: list[str] | None = None
        self._pending: Change | None = None

    def note_call(self, call: JitCall) -> None:
        structures = {name: jax.tree_util.tree_structure(value) for name, value in call.traced.items()}
        types = {
            name + jax.tree_util.keystr(path): _type(jax.api_util.shaped_abstractify(leaf))
            for name, value in call.traced.items()
            for path, leaf in jax.tree_util.tree_flatten_with_path(value)[0]
        }
        before, self._key = self._key, (_weakly(call.function), call.static, structures, types, dict(jax.config.values))
        if before:
            self._pending = next(self._differences(before, call), None)

    def _differences(self, before: Any, call: JitCall) -> Iterator[Change]:
        assert self._key
        (function, static, structures, types, settings), now = before, self._key
        if function() != call.function:
            yield Change(Mechanism.NEW_FUNCTION)
        for mechanism, old, new in (
            (Mechanism.NEW_STATIC_VALUE, static, now[1]),
            (Mechanism.NEW_STRUCTURE, structures, now[2]),
        ):
            for name in (name for name in new if name not in old or old[name] != new[name]):
                was, became = _differing_part(old.get(name), new[name], DEEPEST)
                # A library's `jit` packs all that is not an array into one argument, with a name of its own.
                subject = name if became is new[name] else call.spelled.get(id(became), name)
                is_value = not isinstance(became, jax.tree_util.PyTreeDef)
                yield Change(Mechanism.NEW_STATIC_VALUE if is_value else mechanism, subject, _examples(was, became))
        for mechanism, old, new in ((Mechanism.NEW_SHAPE, types, now[3]), (Mechanism.NEW_SETTING, settings, now[4])):
            for name in (name for name in new if old.get(name) != new[name]):
                yield Change(mechanism, name, (str(old.get(name)), str(new[name])))

    def note_lowering(self, jaxpr: Any, is_eager: bool) -> None:
        before, self._types = self._types, list(map(_type, (*jaxpr.in_avals, *jaxpr.out_avals)))
        change, self._pending = self._pending, None
        if before is None:
            return
        if change is None and before != self._types:
            examples = next((pair for pair in zip(before, self._types, strict=False) if pair[0] != pair[1]), ())
            change = Change(Mechanism.NEW_SHAPE, "", examples)
        elif change is None and is_eager:
            takes_a_function = any(eqn.primitive.name in ("scan", "while", "cond") for eqn in jaxpr.eqns)
            change = Change(Mechanism.NEW_FUNCTION if takes_a_function else Mechanism.NEW_STATIC_VALUE)
        self.counts[change or Change(Mechanism.NEW_SETTING)] += 1


def _differing_part(old: Any, new: Any, depth: int) -> tuple[Any, Any]:
    ours, theirs = _parts(old), _parts(new)
    if depth and type(old) is type(new) and len(ours) == len(theirs):
        for was, became in zip(ours, theirs, strict=True):
            if was is not became and (hasattr(was, "shape") or was != became):
                return _differing_part(was, became, depth - 1)
    return old, new


def _parts(value: Any) -> list[Any]:
    """Those by which it is compared. An object that is compared by identity has none."""
    if isinstance(value, jax.tree_util.PyTreeDef):
        kind, data = value.node_data() or (None, None)
        return [] if kind in (dict, None) else [data, *value.children()]
    if type(value).__eq__ is object.__eq__:
        return []
    if dataclasses.is_dataclass(value):
        return [getattr(value, each.name) for each in dataclasses.fields(value) if each.compare]
    return list(value) if isinstance(value, (tuple, list)) else list(value.values()) if type(value) is dict else []


def _examples(old: Any, new: Any) -> tuple[str, ...]:
    if isinstance(new, jax.tree_util.PyTreeDef):
        return tuple(str(tree).removeprefix("PyTreeDef(")[:-1][:LONGEST_EXAMPLE] for tree in (old, new))
    if type(new).__eq__ is object.__eq__ or inspect.ismethod(new):
        return (f"a new {getattr(new, '__name__', type(new).__name__).strip('<>')} object",)
    return tuple(f"{value:.4g}" if isinstance(value, float) else reprlib.repr(value) for value in (old, new))


def _type(aval: Any) -> str:
    weak = "weak " if getattr(aval, "weak_type", False) else ""
    return f"{weak}{aval.dtype}{list(aval.shape)}" if hasattr(aval, "dtype") else str(aval)


def _weakly(function: Any) -> Any:
    try:
        return weakref.WeakMethod(function) if inspect.ismethod(function) else weakref.ref(function)
    except TypeError:
        return lambda: function
