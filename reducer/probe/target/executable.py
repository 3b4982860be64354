"""What jax is handed in place of a loaded executable."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from jax._src.lib import xla_client

from .compiler import Output, Request


@dataclass(eq=False)
class TargetExecutable:
    """Its methods have the names that jax calls."""

    request: Request
    output: Output
    devices: Sequence[Any]
    jaxpr: Any = None
    compile_for_the_cpu: Callable[[], Any] | None = None
    on_the_cpu: Any = None
    """The executor that runs it, from its first run on."""
    why_not_run: str = ""

    def local_devices(self) -> list[Any]:
        return list(self.devices)

    def get_compiled_memory_stats(self) -> SimpleNamespace:
        return self.output.sizes

    def hlo_modules(self) -> list[SimpleNamespace]:
        return [SimpleNamespace(to_string=lambda: self.output.text)]

    def get_parameter_shardings(self) -> list[Any] | None:
        return _parsed(self.output.parameter_shardings)

    def get_output_shardings(self) -> list[Any] | None:
        return _parsed(self.output.output_shardings)


def _parsed(serialized: list[bytes] | None) -> list[Any] | None:
    if serialized is None:
        return None
    shardings = [xla_client.OpSharding() for _ in serialized]
    for sharding, data in zip(shardings, serialized, strict=True):
        sharding.ParseFromString(data)
    return shardings
