"""Reads what says where an array lives: sharding constraints, explicit shardings, and transfers to and from the host.

Explicit axes make a sharding part of an array's type, which the graph's edits know nothing of. So they are written as
automatic axes, with a constraint wherever the program named a sharding. jax itself lowers them to constraints.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import losses
from .graph import Op, Value
from .spellings.devices import ON_THE_HOST, explicit_axes

if TYPE_CHECKING:
    from .read import Reader


def _through(name: str, value: Value, sharding: str, ops: list[Op]) -> Value:
    if not sharding or value.is_literal:
        return value
    ops.append(Op(name, [value], [Value(value.shape, value.dtype)], {"sharding": sharding}))
    return ops[-1].output


def constrained(reader: Reader, values: Sequence[Value], shardings: Sequence[Any], ops: list[Op]) -> list[Value]:
    """By a `jit`'s `in_shardings` or `out_shardings`. Values beyond those stay as they are."""
    found = list(values)
    for i, sharding in enumerate(shardings):
        name = "device_put" if getattr(sharding, "memory_kind", None) == ON_THE_HOST else "sharding_constraint"
        found[i] = _through(name, found[i], reader.mesh.sharding(sharding), ops)
    return found


def with_its_out_sharding(reader: Reader, eqn: Any, outputs: list[Value], ops: list[Op]) -> list[Value]:
    """Constrained, if the equation asks for another sharding than it would have by itself."""
    key = next((key for key in ("out_sharding", "sharding") if explicit_axes(eqn.params.get(key))), None)
    if key is None or len(outputs) != 1 or _is_implied(eqn, key):
        return outputs
    return [_through("sharding_constraint", outputs[0], reader.mesh.of_a_type(eqn.params[key]), ops)]


def _is_implied(eqn: Any, key: str) -> bool:
    try:
        by_itself, _ = eqn.primitive.abstract_eval(*(atom.aval for atom in eqn.invars), **eqn.params | {key: None})
    except Exception:  # jax finds it ambiguous
        return False
    return split_axes(by_itself) == split_axes(eqn.outvars[0].aval)


def split_axes(aval: Any) -> list[tuple[int, Any]]:
    """Those that its type says are split, each with its axes of the mesh."""
    spec = getattr(getattr(aval, "sharding", None), "spec", ())
    return [(axis, names) for axis, names in enumerate(getattr(spec, "partitions", spec)) if names]


def _constraint(reader: Reader, eqn: Any, inputs: list[Value], ops: list[Op]) -> list[Value]:
    if eqn.params.get("layout") is not None:
        reader.lost.add(losses.LAYOUT)
    sharding = reader.mesh.sharding(eqn.params["sharding"], eqn.params.get("unconstrained_dims", ()))
    return [_through("sharding_constraint", inputs[0], sharding, ops)]


def _reshard(reader: Reader, eqn: Any, inputs: list[Value], ops: list[Op]) -> list[Value]:
    """One without explicit axes only begins a stretch in which XLA chooses."""
    sharding = eqn.params["dst_sharding"]
    spelled = reader.mesh.of_a_type(sharding) if explicit_axes(sharding) else ""
    return [_through("sharding_constraint", inputs[0], spelled, ops)]


def _device_put(reader: Reader, eqn: Any, inputs: list[Value], ops: list[Op]) -> list[Value]:
    targets = eqn.params.get("devices") or [eqn.params.get("device")] * len(inputs)
    triples = zip(inputs, eqn.invars, targets, strict=True)
    return [_through("device_put", x, _target(reader, atom.aval, target), ops) for x, atom, target in triples]


def _target(reader: Reader, source: Any, target: Any) -> str:
    kind = type(target).__name__
    if kind == "MemorySpace":
        return f"jax.memory.Space.{target.name}"
    if kind == "TransferToMemoryKind":  # of older releases, and private there
        reader.lost.add(losses.TRANSFER)
        return ""
    is_on_the_host = getattr(getattr(source, "memory_space", None), "name", "") == "Host"
    comes_back = is_on_the_host and target is not None
    return reader.mesh.sharding(target) or ("jax.memory.Space.Device" if comes_back else "")


def _layout(reader: Reader, eqn: Any, inputs: list[Value], ops: list[Op]) -> list[Value]:
    reader.lost.add(losses.LAYOUT)
    return inputs


READERS: dict[str, Callable[[Reader, Any, list[Value], list[Op]], list[Value]]] = {
    "device_put": _device_put,
    "sharding_constraint": _constraint,
    **dict.fromkeys(("layout_constraint", "relayout"), _layout),
    **dict.fromkeys(("reshard", "mesh_cast"), _reshard),
}
