"""What happens to an array outside any computation: Python prints it, branches on it, or moves it elsewhere."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import dispatch
from jax._src.array import ArrayImpl

from ..lift.sites import JAX_FOLDER, PROBE_FOLDER

METHODS = """__array__ __bool__ __complex__ __float__ __format__ __index__ __int__ __reduce__ __repr__ __str__
    item tobytes tolist""".split()
# On a CPU these take the array's buffer, and call none of its methods.
CONVERSIONS = "array asanyarray asarray concatenate hstack isfinite isinf isnan mean stack sum vstack".split()


def watch_reads(on_read: Callable[[Any], None]) -> None:
    def telling(function: Any) -> Any:
        @functools.wraps(function)
        def read(*args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1).f_code
            # jax reads an array to make a constant of it, and the probe to describe it.
            is_programs = not caller.co_filename.startswith((JAX_FOLDER, PROBE_FOLDER))
            if args and (is_programs or caller.co_name == "_device_get"):
                for array in args[0] if isinstance(args[0], (list, tuple)) else args[:1]:
                    on_read(array)
            return function(*args, **kwargs)

        return read

    for owner, names in ((ArrayImpl, METHODS), (np, CONVERSIONS)):
        for name in names:
            setattr(owner, name, telling(getattr(owner, name)))


def watch_moves(on_move: Callable[[Any, Any], None]) -> None:
    """`on_move` gets an array, and what `device_put` made of it."""
    put = dispatch._batched_device_put_impl

    def telling(*arrays: Any, **params: Any) -> Any:
        moved = put(*arrays, **params)
        for old, new in zip(arrays, moved, strict=True):
            on_move(old, new)
        return moved

    dispatch._batched_device_put_impl = telling
    if dispatch.device_put_p.impl is put:  # in older releases
        dispatch.device_put_p.def_impl(telling)
