"""Twins for time in Python: `jit` around a call that is made over and over, and numpy for a long list.

There is no trace to edit here, so a call is taken from the program's stack as it runs, and made again afterwards.
"""

from __future__ import annotations

import functools
import inspect
import math
import time
import types
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..costs.bench import quickest, same_results
from ..costs.sites import Frame, is_jaxs
from ..lift.sites import PROBE_FOLDER
from ..ownership import is_users

# A function is short if so many samples found another call of it than the sample before.
ANOTHER_CALL = 3
# Of a list that is being converted, this share is kept to try it on.
SAMPLED_SHARE = 0.02
TRACED = (jax.Array, np.ndarray, np.generic, int, float)
NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class ShortCalls:
    def __init__(self) -> None:
        self.seen: dict[types.CodeType, tuple[Callable[..., Any], list[Any], dict[str, Any]]] = {}
        """One call of each short function that uses jax: the function, `args` and `kwargs`."""
        self._lists: dict[Frame, Any] = {}
        self._previous: dict[types.CodeType, Any] = {}
        self._turnover = Counter[types.CodeType]()

    def note(self, frames: Sequence[Any]) -> None:
        """Innermost first. The candidates are the user's functions, and those that they call."""
        frames = [frame for frame in frames if not frame.f_code.co_filename.startswith(PROBE_FOLDER)]
        current, is_above_jax = {}, False
        for frame, caller in zip(frames, frames[1:], strict=False):
            code = frame.f_code
            is_above_jax |= is_jaxs(code.co_filename)
            if not (is_above_jax and is_users(caller.f_code.co_filename)) or code.co_flags & NOT_PLAIN:
                continue
            if _converts(code) and isinstance(value := frame.f_locals.get(code.co_varnames[0]), (list, tuple)):
                self._lists.setdefault((caller.f_code, caller.f_lasti), value[: 1 + int(SAMPLED_SHARE * len(value))])
            current[code] = frame
            self._turnover[code] += self._previous.get(code, frame) is not frame
            if self._turnover[code] >= ANOTHER_CALL and code not in self.seen and (call := _call_in(frame)):
                self.seen[code] = call
        self._previous = current

    def converts_a_list(self, below: Sequence[Frame], caller: Frame) -> bool:
        return caller in self._lists and any(_converts(code) for code, _ in below)

    def share_left_with_numpy(self, caller: Frame) -> float:
        items = self._lists[caller]
        return _share_left(lambda: jnp.array(items), lambda: jnp.array(np.asarray(items)))

    def jit_of(self, code: types.CodeType, cost: float) -> Callable[[], float]:
        """Measures the share of that cost that is left under `jit`, with its one compile."""
        function, args, kwargs = self.seen[code]

        def measure() -> float:
            leaves, tree = jax.tree_util.tree_flatten((args, kwargs))
            # Numbers are traced too, since they may be others in the next call.
            arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, TRACED) and type(leaf) is not bool}

            def call(arrays: dict[int, Any]) -> Any:
                args, kwargs = tree.unflatten([arrays.get(i, leaf) for i, leaf in enumerate(leaves)])
                return function(*args, **kwargs)

            jitted = functools.partial(jax.jit(call), arrays)
            return _share_left(functools.partial(call, arrays), jitted, cost)

        return measure


def _converts(code: types.CodeType) -> bool:
    return code.co_name in ("array", "asarray") and is_jaxs(code.co_filename)


def _call_in(frame: Any) -> tuple[Callable[..., Any], list[Any], dict[str, Any]] | None:
    """A parameter that the function has assigned to since has its new value, which serves both forms alike."""
    code, given = frame.f_code, inspect.getargvalues(frame)
    try:
        cells = tuple(types.CellType(given.locals[name]) for name in code.co_freevars)
        args = [given.locals[name] for name in given.args[: code.co_argcount]]
        kwargs = {name: given.locals[name] for name in given.args[code.co_argcount :]}
        args += given.locals[given.varargs] if given.varargs else ()
        kwargs |= given.locals[given.keywords] if given.keywords else {}
    except (KeyError, TypeError):
        return None
    return types.FunctionType(code, frame.f_globals, closure=cells), args, kwargs


def _share_left(original: Callable[[], Any], twin: Callable[[], Any], whole_cost: float = math.inf) -> float:
    """The twin's first call, in which it compiles, counts once against the cost of all calls."""
    ours = jax.tree_util.tree_leaves(original())
    before = quickest(lambda: lambda: jax.block_until_ready(original()))
    start = time.perf_counter()
    theirs = jax.tree_util.tree_leaves(jax.block_until_ready(twin()))
    first_call = time.perf_counter() - start
    # A function that returns nothing works by its effects, which `jit` would drop.
    if not ours or not same_results(ours, theirs):
        raise ValueError("the results are not the same")
    return quickest(lambda: lambda: jax.block_until_ready(twin())) / before + first_call / whole_cost
