"""Reads the equations that hold functions: loops, branches, calls and transformations."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import jax

from ..costs.operations import opened
from ..refs import has_refs
from . import losses, placement
from .export import fits_a_lambda, shard_map_spelling
from .graph import Block, Op, Value, value_like
from .high_level import has_a_derivative_of_its_own, plain_form
from .sites import defined_at, is_jaxs_own
from .spellings.devices import Mesh
from .syntax import source
from .transformations import RECORDED, Transformed

if TYPE_CHECKING:
    from .read import Reader

JITS = {"jit", "pjit", "xla_call"}
CALLS = JITS | {
    "call",
    "closed_call",
    "core_call",
    "eval_jaxpr",
    "custom_jvp_call",
    "custom_vjp_call",
    "custom_vjp_call_jaxpr",
    "custom_vmap_call",
    "custom_partitioning",
}
CHECKPOINTS = {"remat", "remat2", "checkpoint"}
# A function inside itself may be a library's wrapper. Three are a recursion.
_LEAST_LEVELS = 3
# Written out plainly, these would be differentiated in another way, or not at all.
_OWN_DERIVATIVES = {"while", "custom_vjp_call", "custom_vjp_call_jaxpr"}


def callee(eqn: Any) -> Any:
    return next(eqn.params[key] for key in ("jaxpr", "call_jaxpr", "fun_jaxpr", "call") if key in eqn.params)


def scan_groups(params: Any) -> tuple[int, int]:
    """How many constants and carries it has."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constants, carries = map(len, params["ft_in"].unpack()[:2])
    return constants, carries


def _scan(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op:
    params = eqn.params
    constants, carries = scan_groups(params)
    # Newer releases record a full unrolling as 0.
    unroll = int(params["unroll"])
    unrolling = "" if unroll == 1 else ", unroll=True" if unroll in (0, params["length"]) else f", unroll={unroll}"
    options = {"carries": carries, "length": params["length"], "text": ", reverse=True" * params["reverse"] + unrolling}
    return Op("scan", inputs[constants:], outputs, options, [reader.read_block(params["jaxpr"], inputs[:constants])])


def _while(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op:
    params = eqn.params
    split, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
    test = reader.read_block(params["cond_jaxpr"], inputs[:split])
    body = reader.read_block(params["body_jaxpr"], inputs[split:end])
    if test.results[0].shape:
        (running,) = reader.inline(params["cond_jaxpr"], inputs[:split] + body.parameters, body.ops)
        _mask_finished_lanes(test, body, running)
    return Op("while", inputs[end:], outputs, {"carries": len(outputs)}, [test, body])


def _mask_finished_lanes(test: Block, body: Block, running: Value) -> None:
    """`vmap` leaves a loop with one predicate per lane: it runs while any holds, and updates only those lanes."""
    lanes = tuple(range(running.ndim))
    for i, (old, new) in enumerate(zip(body.parameters, body.results, strict=True)):
        if new is not old:
            mask, body.results[i] = Value(old.shape, "bool"), Value(old.shape, old.dtype)
            body.ops.append(Op("broadcast_in_dim", [running], [mask], {"broadcast_dimensions": lanes}))
            body.ops.append(Op("select_n", [mask, old, new], [body.results[i]]))
    test.ops.append(Op("reduce_or", test.results, [Value((), "bool")], {"axes": lanes}))
    test.results = [test.ops[-1].output]


def _cond(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op:
    return Op("cond", inputs[:1], outputs, {}, [reader.read_block(b, inputs[1:]) for b in eqn.params["branches"]])


def _checkpoint(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op:
    _, params = plain_form(eqn)
    text = ", prevent_cse=False" if params.get("prevent_cse") is False else ""
    # In a derivative that is written out, the policy has done its work.
    if params["policy"] is not None and not params.get("differentiated"):
        if policy := reader.policies.spelled(params["policy"], list(_equations(params["jaxpr"]))):
            text += f", policy={policy}"
        else:
            reader.lost.add(losses.POLICY)
    block = Block(reader.parameters(params["jaxpr"]), [], [])
    given = block.parameters
    # There, only a barrier keeps XLA from reusing the forward pass. jax adds it, but not to a plain call like ours.
    if params.get("differentiated") and params["prevent_cse"] and given and hasattr(jax.lax, "optimization_barrier"):
        given = [Value(value.shape, value.dtype) for value in given]
        block.ops.append(Op("optimization_barrier", list(block.parameters), given))
    block.results = reader.inline(params["jaxpr"], given, block.ops)
    return Op("checkpoint", inputs, outputs, {"text": text}, [block])


def _with_a_function(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op:
    return Op(eqn.primitive.name, inputs, outputs, dict(eqn.params), [reader.read_block(eqn.params["jaxpr"], [])])


def _scatter(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op | None:
    applied = eqn.params["update_jaxpr"]
    if applied is None or not applied.eqns:
        return None
    return Op("scatter_apply", inputs, outputs, dict(eqn.params), [reader.read_block(applied, [])])


def _shard_map(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op:
    params, mesh = eqn.params, reader.mesh
    mesh.note(params["mesh"])
    name, unchecked = shard_map_spelling()
    options: dict[str, Any] = {"text": f"{name}({{}}, mesh=mesh, {{}}, {unchecked}{_manual_axes(params, mesh)})"}
    for side in ("in", "out"):
        options[f"{side}_axes"] = [*map(mesh.specification, params.get(f"{side}_specs", params.get(f"{side}_names")))]
    return Op("shard_map", inputs, outputs, options, [reader.read_block(params["jaxpr"], [])])


def _manual_axes(params: Any, mesh: Mesh) -> str:
    """The option of a `shard_map` that leaves some axes to XLA. Its braces are doubled, as in the rest of its text."""
    if automatic := params.get("auto"):
        return f", auto=frozenset({source([mesh.axes(name) for name in mesh.sizes if name in automatic])})"
    manual = params.get("newly_manual_axes", params.get("manual_axes", mesh.sizes))
    names = [mesh.axes(name) for name in mesh.sizes if name in manual]
    return ", axis_names={{" + ", ".join(names) + "}}" if 0 < len(names) < len(mesh.sizes) else ""


def recorded(eqn: Any) -> Transformed | None:
    return RECORDED.get(eqn.params["name"])


def _jit(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value]) -> Op | None:
    """None has it inlined."""
    if transformed := recorded(eqn):
        return _transformation(reader, transformed, eqn, inputs, outputs) if reader.keeps_calls else None
    if is_jaxs_own(eqn.params["jaxpr"]):
        return None
    if reader.recursing and _is_call_of(eqn, reader.recursing[-1]):
        return Op("recurse", inputs, outputs)
    if reader.keeps_calls and (levels := _levels(eqn)) >= _LEAST_LEVELS:
        return _recursion(reader, eqn, inputs, outputs, levels)
    block = Block(reader.parameters(eqn.params["jaxpr"]), [], [])
    given = placement.constrained(reader, block.parameters, eqn.params.get("in_shardings", ()), block.ops)
    results = reader.inline(eqn.params["jaxpr"], given, block.ops)
    block.results = placement.constrained(reader, results, eqn.params.get("out_shardings", ()), block.ops)
    return Op("jit", inputs, outputs, {}, [block])


def _transformation(
    reader: Reader, found: Transformed, eqn: Any, inputs: list[Value], outputs: list[Value]
) -> Op | None:
    if found.types != [(atom.aval.shape, atom.aval.dtype) for atom in (*eqn.invars, *eqn.outvars)]:
        return None
    if has_refs(found.function):  # only its written-out form has been rid of them
        return None
    if found.name == "associative_scan":
        return _associative_scan(reader, found, inputs, outputs)
    is_reverse = found.name not in ("vmap", "jvp", "jacfwd")
    if is_reverse and not found.has_failed and any(map(_has_its_own_derivative, _equations(found.function))):
        return None
    reader.kept_a_call, constants = True, len(found.function.consts)
    block, operands = reader.read_block(found.function, [], inputs[:constants]), inputs[constants:]
    if found.name == "vmap":
        options = {name: list(map(str, axes)) for name, axes in found.options.items()}
        options_and_length = {**options, "length": operands[0].shape[found.options["in_axes"][0]]}
        return Op("vmap", operands, outputs, options_and_length, [block])
    if found.name in ("jvp", "vjp"):
        return Op(found.name, operands, outputs, {}, [block])
    values = [] if found.name == "grad" else [value_like(aval) for aval in found.function.out_avals]
    return Op("derivative", operands, [*values, *outputs], {"text": found.name}, [block])


def _associative_scan(reader: Reader, found: Transformed, inputs: list[Value], outputs: list[Value]) -> Op | None:
    """Its function is given slices of any length, so a `vmap` in it is written out.

    None if that function cannot be written as one lambda, and the whole call is then written out.
    """
    reader.keeps_calls = False
    op = Op(found.name, inputs, outputs, found.options, [reader.read_block(found.function, [])])
    reader.keeps_calls = True
    if not fits_a_lambda(op):
        return None
    reader.kept_a_call = True
    return op


def _has_its_own_derivative(eqn: Any) -> bool:
    return eqn.primitive.name in _OWN_DERIVATIVES or has_a_derivative_of_its_own(eqn)


def _equations(jaxpr: Any, seen: set[int] | None = None) -> Iterator[Any]:
    seen = set() if seen is None else seen
    for eqn in jaxpr.eqns:
        yield eqn
        for param in plain_form(eqn)[1].values():
            for inner in param if isinstance(param, tuple) else (param,):
                # jax's own loops, such as those of `jnp.linalg` and `jax.random`, come back with their derivatives.
                if hasattr(inner, "eqns") and id(inner) not in seen and not is_in_jax(eqn):
                    seen.add(id(inner))
                    yield from _equations(inner, seen)


def is_in_jax(eqn: Any) -> bool:
    return eqn.primitive.name in JITS and not recorded(eqn) and is_jaxs_own(eqn.params["jaxpr"])


def _is_call_of(eqn: Any, caller: Any) -> bool:
    if eqn.primitive.name not in JITS or defined_at(eqn.params["jaxpr"]) != defined_at(caller.params["jaxpr"]):
        return False
    return (len(eqn.invars), len(eqn.outvars)) == (len(caller.invars), len(caller.outvars))


def _levels(eqn: Any) -> int:
    inner = next((inner for inner in eqn.params["jaxpr"].eqns if _is_call_of(inner, eqn)), None)
    return 1 + (_levels(inner) if inner else 0)


def _recursion(reader: Reader, eqn: Any, inputs: list[Value], outputs: list[Value], levels: int) -> Op:
    """Its top level stands for all. What each level hands on unchanged is closed over."""
    jaxpr, reader.kept_a_call = eqn.params["jaxpr"], True
    calls = [inner for inner in jaxpr.eqns if _is_call_of(inner, eqn)]
    changing = [i for i, var in enumerate(opened(jaxpr).invars) if any(call.invars[i] is not var for call in calls)]
    given = [Value(value.shape, value.dtype) if i in changing else value for i, value in enumerate(inputs)]
    block = Block([given[i] for i in changing], [], [])
    reader.recursing.append(eqn)
    block.results = reader.inline(jaxpr, given, block.ops)
    reader.recursing.pop()
    ops = list(block.ops)
    for op in ops:
        ops += [inner for nested in op.blocks for inner in nested.ops if op.name != "recursion"]
        if op.name == "recurse":
            op.inputs = [op.inputs[i] for i in changing]
    return Op("recursion", [inputs[i] for i in changing], outputs, {"length": levels - 1}, [block])


READERS: dict[str, Callable[[Reader, Any, list[Value], list[Value]], Op | None]] = {
    "cond": _cond,
    "scan": _scan,
    "scatter": _scatter,
    "shard_map": _shard_map,
    "while": _while,
    **dict.fromkeys(JITS, _jit),
    **dict.fromkeys(CHECKPOINTS, _checkpoint),
    **dict.fromkeys(("reduce", "reduce_window"), _with_a_function),
}
