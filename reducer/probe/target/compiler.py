"""The target's own compiler, which needs no device and no driver."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import jax
from jax._src.lib import xla_client

from ..compile_cache import FLAG_VARIABLES
from .messages import FOR_TPU, Target

# The plugin would refuse to start without CUDA's libraries, which compiling does not need.
FOR_CUDA = {"JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
# A host of a TPU slice has at most so many chips along each axis.
CHIPS_OF_A_HOST = (2, 2, 1)


class Unavailable(Exception):
    """The compiler could not be started."""


@dataclass(frozen=True)
class Request:
    """All that the compiler is given."""

    module: Any
    options: bytes
    device_ids: tuple[int, ...]

    @classmethod
    def of(cls, module: Any, options: Any, devices: Sequence[Any]) -> Request:
        return cls(module, options.SerializeAsString(), tuple(device.id for device in devices))


@dataclass(frozen=True)
class Output:
    """What is needed of an executable, as plain data: jax's cache cannot load one without its device."""

    text: str
    sizes: SimpleNamespace
    parameter_shardings: list[bytes] | None
    output_shardings: list[bytes] | None

    @property
    def peak_bytes(self) -> int:
        """On one device."""
        sizes = self.sizes
        held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes + sizes.temp_size_in_bytes
        return held - sizes.alias_size_in_bytes


class Compiler:
    def __init__(self, target: Target) -> None:
        self.target = target

    @functools.cached_property
    def devices(self) -> list[Any]:
        """They describe the target's, and can run nothing."""
        try:
            return _tpus(self.target) if self.target.platform == "tpu" else _gpus(self.target)
        except Exception as error:
            raise Unavailable(str(error).strip().partition("\n")[0]) from None

    def compile(self, request: Request, more_options: dict[str, Any] | None = None) -> Output:
        options = xla_client.CompileOptions.ParseFromString(request.options)
        options.env_option_overrides = list((dict(options.env_option_overrides) | (more_options or {})).items())
        devices = xla_client.DeviceList(tuple(self.devices[number] for number in request.device_ids))
        executable = self.devices[0].client.compile(request.module, devices, options)
        sizes = executable.get_compiled_memory_stats()
        return Output(
            executable.hlo_modules()[0].to_string(),
            SimpleNamespace(**{name: getattr(sizes, name) for name in dir(sizes) if name.endswith("_in_bytes")}),
            _serialized(executable.get_parameter_shardings()),
            _serialized(executable.get_output_shardings()),
        )

    def compile_or_load(self, request: Request) -> Output:
        """From the folder of jax's persistent cache, whenever the probe has turned that on."""
        if not jax.config.jax_enable_compilation_cache:
            return self.compile(request)
        flags = list(map(os.environ.get, FLAG_VARIABLES))
        # Without source lines, which most edits move.
        identity = (request.module.operation.get_asm(binary=True), request.options, flags)
        path = os.path.join(jax.config.jax_compilation_cache_dir, hashlib.sha256(repr(identity).encode()).hexdigest())
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError), open(path, "rb") as file:
            return Output(**pickle.load(file))
        output = self.compile(request)
        with contextlib.suppress(OSError), open(path, "wb") as file:
            pickle.dump(vars(output), file)
        return output


def _serialized(shardings: Sequence[Any] | None) -> list[bytes] | None:
    return None if shardings is None else [sharding.SerializeToString() for sharding in shardings]


def _gpus(target: Target) -> list[Any]:
    from jax.experimental import topologies

    # So that a real GPU is left alone. This hides it from native code only, and so from no report.
    os.putenv("CUDA_VISIBLE_DEVICES", "")
    with mock.patch.dict(os.environ, FOR_CUDA):
        described = {"target_config": target.description, "topology": target.topology}
        return list(topologies.get_topology_desc(target.name, "cuda", **described).devices)


def _tpus(target: Target) -> list[Any]:
    from jax.experimental import topologies

    os.environ.update(FOR_TPU)  # again, since the program may have changed them
    chips = [*map(int, target.topology.partition(":")[2].split("x")), 1]
    bounds = tuple(map(min, CHIPS_OF_A_HOST, chips))
    return list(topologies.get_topology_desc(target.topology, "tpu", chips_per_host_bounds=bounds).devices)
