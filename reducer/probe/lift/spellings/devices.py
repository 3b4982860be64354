"""Shardings and collectives. The mesh is called `mesh`, and its axes get neutral names."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from typing import Any

import jax

from .. import losses
from ..graph import Op
from ..syntax import Operand, call, one_or_tuple, quoted

AXIS_NAMES = "xyzuvwabcdefghijklmnopqrst"
ON_THE_HOST = "pinned_host"
UNCONSTRAINED = jax.sharding.PartitionSpec.UNCONSTRAINED


def explicit_axes(sharding: Any) -> Collection[Any]:
    return getattr(getattr(sharding, "mesh", None), "explicit_axes", ())


class Mesh:
    """The first that the computation uses."""

    def __init__(self, lost: set[str]) -> None:
        self.sizes: dict[Any, int] = {}
        self._lost = lost

    def note(self, mesh: Any) -> bool:
        """Whether it is the one that is written."""
        self.sizes = self.sizes or dict(mesh.shape)
        if getattr(mesh, "explicit_axes", ()):
            self._lost.add(losses.EXPLICIT_AXES)
        if dict(mesh.shape) != self.sizes:
            self._lost.add(losses.SECOND_MESH)
        return dict(mesh.shape) == self.sizes

    @property
    def source(self) -> str:
        sizes = list(self.sizes.values())
        devices = f"jax.devices()[:{math.prod(sizes)}]"
        devices = devices if len(sizes) == 1 else call(f"np.array({devices}).reshape", *sizes)
        return call("jax.sharding.Mesh", devices, self.axes(tuple(self.sizes))) if sizes else ""

    def axes(self, names: Any) -> Any:
        if isinstance(names, (tuple, list)):
            return one_or_tuple([self.axes(name) for name in names]) if names else None
        return quoted(AXIS_NAMES[list(self.sizes).index(names)]) if names in self.sizes else None

    def specification(self, spec: Any, unconstrained: Collection[int] = ()) -> str:
        """Older releases give a dictionary of the axes that are split, and keep the unconstrained ones apart."""
        if getattr(spec, "unreduced", None) or getattr(spec, "reduced", None):
            self._lost.add(losses.UNREDUCED)
        given = spec if isinstance(spec, dict) else dict(enumerate(getattr(spec, "partitions", spec)))
        given = {**given, **dict.fromkeys(unconstrained, UNCONSTRAINED)}
        parts = [given.get(axis) for axis in range(max(given, default=-1) + 1)]
        name = "jax.sharding.PartitionSpec"
        return call(name, *(f"{name}.UNCONSTRAINED" if part is UNCONSTRAINED else self.axes(part) for part in parts))

    def sharding(self, sharding: Any, unconstrained: Collection[int] = ()) -> str:
        """Empty for the memory of one device, or for a sharding without names."""
        memory = quoted(ON_THE_HOST) if getattr(sharding, "memory_kind", None) == ON_THE_HOST else None
        if not (hasattr(sharding, "spec") and sharding.mesh.size > 1 and self.note(sharding.mesh)):
            return call("jax.sharding.SingleDeviceSharding", "jax.devices()[0]", memory_kind=memory) if memory else ""
        spec = self.specification(sharding.spec, unconstrained)
        return call("jax.sharding.NamedSharding", "mesh", spec, memory_kind=memory)

    def of_a_type(self, sharding: Any) -> str:
        """A type says nothing of the automatic axes, so XLA may split by those whatever it leaves whole."""
        parts = getattr(sharding.spec, "partitions", sharding.spec) if sharding.mesh.auto_axes else ()
        return self.sharding(sharding, [axis for axis, names in enumerate(parts) if names is None])


def _collective(function: str, op: Op, x: Any, *arguments: Any, **options: Any) -> str:
    groups = op.params.get("axis_index_groups")
    return call(function, x, op.params["axis"], *arguments, **options, axis_index_groups=groups)


def _reduction(op: Op, *xs: Operand) -> str:
    return _collective(f"lax.{op.name[:4]}", op, one_or_tuple(xs))


def _gather(op: Op, x: Operand) -> str:
    axis = op.params["all_gather_dimension"] or None
    return _collective("lax.all_gather", op, x, axis=axis, tiled=op.params["tiled"] or None)


def _scatter(op: Op, x: Operand) -> str:
    axis = op.params["scatter_dimension"] or None
    return _collective("lax.psum_scatter", op, x, scatter_dimension=axis, tiled=op.params["tiled"] or None)


def _exchange(op: Op, x: Operand) -> str:
    return _collective("lax.all_to_all", op, x, op.params["split_axis"], op.params["concat_axis"], tiled=True)


# They mean something only inside a `shard_map`.
COLLECTIVES: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("psum", "psum2", "psum_invariant", "pmax", "pmin"), _reduction),
    **dict.fromkeys(("all_gather", "all_gather_invariant"), _gather),
    "all_to_all": _exchange,
    "axis_index": lambda op: call("lax.axis_index", op.params["axis"]),
    "ppermute": lambda op, x: call("lax.ppermute", x, op.params["axis"], list(op.params["perm"])),
    "reduce_scatter": _scatter,
}
SPELLINGS: dict[str, Callable[..., str]] = {
    **COLLECTIVES,
    "device_put": lambda op, x: call("jax.device_put", x, op.params["sharding"]),
    "name": lambda op, x: call("jax.ad_checkpoint.checkpoint_name", x, op.params["name"]),
    "sharding_constraint": lambda op, x: call("lax.with_sharding_constraint", x, op.params["sharding"]),
}
