"""Makes CPU devices pass for the target's, to the program and to jax itself."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any

from jax._src import xla_bridge
from jax._src.lib import xla_client

from .compiler import Compiler

# What a device says of itself. Only some kinds of device have the later ones.
DESCRIBED = (
    *("platform", "device_kind", "compute_capability", "core_count"),
    *("coords", "core_on_chip", "num_cores", "slice_index"),
)


class Disguise:
    def __init__(self, compiler: Compiler, starting: Callable[[], Any], peak_bytes: Callable[[], int]) -> None:
        """The compiler is started inside the context that `starting` gives."""
        self._compiler, self._starting, self._peak_bytes = compiler, starting, peak_bytes
        self._thread, self._lock = threading.local(), threading.RLock()
        self.client: Any = None
        """A CPU client beside jax's own, so that `jax.devices("cpu")` is still the CPU."""

    def put_on(self) -> None:
        """Whatever `JAX_PLATFORMS` says, and without starting any real accelerator."""
        xla_bridge.backends = self._backends
        platform = self._compiler.target.platform
        self._cover(xla_client.Client, "platform", self._is_covered, lambda _: self._compiler.devices[0].platform)
        self._cover(xla_client.Client, "_raw_platform", self._is_covered, lambda _: platform)
        for name in DESCRIBED:
            self._cover_device(name, lambda device, name=name: getattr(self._compiler.devices[device.id], name))  # type: ignore[misc]
        self._cover_device("memory_stats", lambda _: self._memory_stats)

    @property
    def is_off(self) -> bool:
        return getattr(self._thread, "is_off", False)

    @contextlib.contextmanager
    def taken_off(self) -> Iterator[None]:
        """In here, this thread lowers and compiles for the CPU."""
        before, self._thread.is_off = self.is_off, True
        try:
            yield
        finally:
            self._thread.is_off = before

    def _is_covered(self, client: Any) -> bool:
        return client is self.client and not self.is_off

    def _cover_device(self, name: str, answer: Callable[[Any], Any]) -> None:
        self._cover(xla_client.Device, name, lambda device: device.client is self.client, answer)

    @staticmethod
    def _cover(cls: type, name: str, applies: Callable[[Any], bool], answer: Callable[[Any], Any]) -> None:
        original = vars(cls).get(name)

        def get(own: Any) -> Any:
            if applies(own):
                return answer(own)
            if original is None:
                raise AttributeError(name)  # the class's `__getattr__` is asked next
            return original.__get__(own, cls)

        setattr(cls, name, property(get))

    def _memory_stats(self) -> dict[str, int]:
        statistics = dict.fromkeys(("bytes_in_use", "peak_bytes_in_use"), self._peak_bytes())
        size = re.search(r"device_memory_size: (\d+)", self._compiler.target.description)
        return statistics | {"bytes_limit": int(size[1])} if size else statistics

    def _backends(self) -> dict[str, Any]:
        with self._lock:
            if not xla_bridge._backends:
                with self._starting():
                    self.client = xla_client.make_cpu_client(num_devices=len(self._compiler.devices))
                    started = {"cpu": xla_bridge.make_cpu_client(), self._compiler.target.platform: self.client}
                    xla_bridge._backends, xla_bridge._default_backend = started, self.client
        return xla_bridge._backends
