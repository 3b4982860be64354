"""Shardings and collectives. The mesh is called `mesh`, and its axes get neutral names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..graph import Op
from ..syntax import Operand, call, one_or_tuple, quoted


class Mesh:
    """The first that the computation uses."""

    def __init__(self) -> None:
        self.sizes: dict[Any, int] = {}

    def note(self, mesh: Any) -> None:
        self.sizes = self.sizes or dict(mesh.shape)

    @property
    def source(self) -> str:
        devices, sizes = "jax.devices()", list(self.sizes.values())
        devices = f"{devices}[:{sizes[0]}]" if len(sizes) == 1 else call(f"np.array({devices}).reshape", *sizes)
        return call("jax.sharding.Mesh", devices, self.axes(tuple(self.sizes))) if sizes else ""

    def axes(self, names: Any) -> Any:
        if isinstance(names, (tuple, list)):
            return one_or_tuple([self.axes(name) for name in names]) if names else None
        return quoted("xyzuvw"[list(self.sizes).index(names)]) if names in self.sizes else None

    def specification(self, spec: Any) -> str:
        """Older releases give a dictionary of the axes that are split."""
        parts = [spec.get(axis) for axis in range(max(spec, default=-1) + 1)] if isinstance(spec, dict) else spec
        return call("jax.sharding.PartitionSpec", *map(self.axes, parts))

    def sharding(self, sharding: Any) -> str:
        """Empty for one device, or for a sharding without names."""
        if not hasattr(sharding, "spec") or sharding.mesh.size < 2:
            return ""
        self.note(sharding.mesh)
        return call("jax.sharding.NamedSharding", "mesh", self.specification(sharding.spec))


def _reduction(op: Op, *xs: Operand) -> str:
    return call(f"lax.{op.name[:4]}", one_or_tuple(xs), op.params["axis"])


def _gather(op: Op, x: Operand) -> str:
    axis = op.params["all_gather_dimension"] or None
    return call("lax.all_gather", x, op.params["axis"], axis=axis, tiled=op.params["tiled"] or None)


def _scatter(op: Op, x: Operand) -> str:
    axis = op.params["scatter_dimension"] or None
    return call("lax.psum_scatter", x, op.params["axis"], scatter_dimension=axis, tiled=op.params["tiled"] or None)


def _exchange(op: Op, x: Operand) -> str:
    return call("lax.all_to_all", x, op.params["axis"], op.params["split_axis"], op.params["concat_axis"], tiled=True)


# They mean something only inside a `shard_map`.
COLLECTIVES: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("psum", "psum2", "psum_invariant", "pmax", "pmin"), _reduction),
    "all_gather": _gather,
    "all_to_all": _exchange,
    "axis_index": lambda op: call("lax.axis_index", op.params["axis"]),
    "ppermute": lambda op, x: call("lax.ppermute", x, op.params["axis"], list(op.params["perm"])),
    "reduce_scatter": _scatter,
}
SPELLINGS: dict[str, Callable[..., str]] = {
    **COLLECTIVES,
    "sharding_constraint": lambda op, x: call("lax.with_sharding_constraint", x, op.params["sharding"]),
}
