"""Arrays of zeros that take no memory, for the results of a computation that was not run."""

from __future__ import annotations

import math
import mmap
from typing import Any

import jax
import numpy as np
from jax._src import core

from ..refs import array_in


class Placeholders:
    """Each is a view of pages that are mapped and never written, so its address tells what it stands for."""

    def __init__(self) -> None:
        self._pages: dict[tuple[str, int], Any] = {}
        self._origins: dict[int, str] = {}

    def shards(self, origin: str, aval: Any, sharding: Any) -> list[Any]:
        """Of a result of the function called `origin`, one for each device."""
        physical = core.physical_aval(aval)  # a random key is a few numbers
        shape = (*sharding.shard_shape(aval.shape), *physical.shape[aval.ndim :])
        dtype = np.dtype(bool if physical.dtype == jax.dtypes.float0 else physical.dtype)
        size = math.prod(shape) * dtype.itemsize
        zeros = self._zeros(origin, size)[:size].view(dtype).reshape(shape)
        return [jax.device_put(zeros, device, may_alias=True) for device in sharding._addressable_device_assignment]

    def origin_of(self, value: Any) -> str:
        """Empty if the value is a real one."""
        if not self._origins:
            return ""
        array = getattr(value := array_in(value), "_base_array", value)
        if not isinstance(array, jax.Array) or isinstance(array, core.Tracer) or array.is_deleted():
            return ""
        return self._origins.get(array._arrays[0].unsafe_buffer_pointer(), "")

    def _zeros(self, origin: str, size: int) -> Any:
        key = origin, size.bit_length()
        if key not in self._pages:
            pages = mmap.mmap(-1, 1 << size.bit_length(), flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
            self._pages[key] = np.frombuffer(pages, np.uint8)
            self._origins[self._pages[key].ctypes.data] = origin
        return self._pages[key]
