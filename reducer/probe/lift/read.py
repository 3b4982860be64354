"""Reads a jaxpr into a graph: calls are inlined, and the constants of loops and branches become closures."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from .graph import Block, Op, Value
from .spellings import has_spelling

_JITS = {"jit", "pjit", "xla_call"}
_CALLS = _JITS | {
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
_IDENTITIES = {
    "copy",
    "device_put",
    "layout_constraint",
    "mesh_cast",
    "name",
    "pvary",
    "random_clone",
    "reshard",
    "sharding_constraint",
}
_ZEROS = {"pure_callback", "io_callback", "debug_callback", "debug_print", "empty", "empty2"}
# The implementation of one of jax's own primitives only binds it again, so expansion needs an end.
_MAX_SELF_EXPANSIONS = 4


def _value_like(aval: Any) -> Value:
    dtype = getattr(aval, "dtype", jax.dtypes.float0)
    # Tokens and the tangents of integers hold nothing, so any placeholder will do.
    name = "bool" if dtype == jax.dtypes.float0 else str(dtype)
    return Value(tuple(int(size) for size in getattr(aval, "shape", ())), name)


def _scalar(number: Any, dtype: str) -> Value:
    return Value((), dtype, literal=np.asarray(number).astype(dtype).item())


def _scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a scan's inputs are constants, and how many carries."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constants, carries, _ = params["ft_in"].unpack()
    return len(constants), len(carries)


def _platform_index(platforms: Any) -> int:
    backend = jax.default_backend()
    names = {"cuda", "rocm", "gpu"} if backend == "gpu" else {backend}
    matches = (index for index, group in enumerate(platforms) if group is None or names & set(group))
    return next(matches, len(platforms))


class Reader:
    def __init__(self, keep_jit: bool) -> None:
        self.constants: dict[Value, Any] = {}
        self._constant_by_id: dict[int, Value] = {}
        self._keep_jit = keep_jit
        self._expanding: list[str] = []

    def read_block(self, jaxpr: Any, captured: list[Value]) -> Block:
        """Read a jaxpr whose first inputs are values from around it."""
        invars = getattr(jaxpr, "jaxpr", jaxpr).invars
        block = Block([_value_like(var.aval) for var in invars[len(captured) :]], [], [])
        block.results = self._inline(jaxpr, captured + block.parameters, block.ops)
        return block

    def _inline(self, closed: Any, inputs: list[Value], ops: list[Op]) -> list[Value]:
        jaxpr = getattr(closed, "jaxpr", closed)
        values = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, data in zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True):
            values[var] = self._constant(data, var.aval)

        def look_up(atom: Any) -> Value:
            return self._constant(atom.val, atom.aval) if hasattr(atom, "val") else values[atom]

        for eqn in jaxpr.eqns:
            outputs = self._read_equation(eqn, [look_up(atom) for atom in eqn.invars], ops)
            values.update(zip(eqn.outvars, outputs, strict=True))
        return [look_up(atom) for atom in jaxpr.outvars]

    def _constant(self, data: Any, aval: Any) -> Value:
        value = _value_like(aval)
        if getattr(aval, "dtype", None) == jax.dtypes.float0:
            data = np.zeros(value.shape, bool)
        if isinstance(data, jax.core.Tracer):
            self.constants[value] = None
            return value
        if not value.shape and not value.is_key:
            return _scalar(data, value.dtype)
        value = self._constant_by_id.setdefault(id(data), value)
        self.constants[value] = data
        return value

    def _read_equation(self, eqn: Any, inputs: list[Value], ops: list[Op]) -> list[Value]:
        name, params = eqn.primitive.name, eqn.params
        outputs = [_value_like(var.aval) for var in eqn.outvars]
        if name in _IDENTITIES or (name == "optimization_barrier" and not hasattr(jax.lax, name)):
            return inputs
        if name in _ZEROS:
            ops.extend(Op("broadcast", [_scalar(0, output.dtype)], [output]) for output in outputs)
            return outputs
        if name == "platform_index":
            return [_scalar(_platform_index(params["platforms"]), "int32")]
        if name == "custom_linear_solve":
            lengths = params["const_lengths"]
            start = lengths.matvec + lengths.vecmat
            return self._inline(
                params["jaxprs"].solve, inputs[start : start + lengths.solve] + inputs[sum(lengths) :], ops
            )
        if name in _CALLS and not (name in _JITS and self._keep_jit):
            callee = next(params[key] for key in ("jaxpr", "call_jaxpr", "fun_jaxpr", "call") if key in params)
            return self._inline(callee, inputs, ops)
        op = self._with_blocks(name, params, inputs, outputs)
        if op is None and not has_spelling(name, params) and (expansion := self._trace_implementation(eqn)):
            self._expanding.append(name)
            results = self._inline(expansion, inputs, ops)
            self._expanding.pop()
            return results
        # An op without a spelling is only an error if it turns out to be live.
        ops.append(op or Op(name, inputs, list(outputs), dict(params)))
        return outputs

    def _with_blocks(self, name: str, params: dict[str, Any], inputs: list[Value], outputs: list[Value]) -> Op | None:
        if name == "scan":
            constants, carries = _scan_counts(params)
            body = self.read_block(params["jaxpr"], inputs[:constants])
            return Op(name, inputs[constants:], outputs, {**params, "carries": carries}, [body])
        if name == "while":
            split, end = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
            test = self.read_block(params["cond_jaxpr"], inputs[:split])
            body = self.read_block(params["body_jaxpr"], inputs[split:end])
            if test.results[0].shape:
                self._mask_finished_lanes(test, body, params["cond_jaxpr"], inputs[:split])
            return Op(name, inputs[end:], outputs, {"carries": len(outputs)}, [test, body])
        if name == "cond":
            return Op(name, inputs[:1], outputs, {}, [self.read_block(b, inputs[1:]) for b in params["branches"]])
        if name in _JITS:
            return Op("jit", inputs, outputs, {}, [self.read_block(params["jaxpr"], [])])
        if name in ("remat", "remat2", "checkpoint"):
            return Op("checkpoint", inputs, outputs, dict(params), [self.read_block(params["jaxpr"], [])])
        if name in ("reduce", "reduce_window"):
            return Op(name, inputs, outputs, dict(params), [self.read_block(params["jaxpr"], [])])
        return None

    def _mask_finished_lanes(self, test: Block, body: Block, test_jaxpr: Any, captured: list[Value]) -> None:
        """`vmap` leaves a loop with one predicate per lane: it runs while any holds, and updates only those lanes."""
        (running,) = self._inline(test_jaxpr, captured + body.parameters, body.ops)
        lanes = tuple(range(running.ndim))
        for i, (old, new) in enumerate(zip(body.parameters, body.results, strict=True)):
            if new is not old:
                mask, body.results[i] = Value(old.shape, "bool"), Value(old.shape, old.dtype)
                body.ops.append(Op("broadcast_in_dim", [running], [mask], {"broadcast_dimensions": lanes}))
                body.ops.append(Op("select_n", [mask, old, new], [body.results[i]]))
        test.ops.append(Op("reduce_or", test.results, [Value((), "bool")], {"axes": lanes}))
        test.results = [test.ops[-1].output]

    def _trace_implementation(self, eqn: Any) -> Any:
        """A library's own primitive is usually implemented with jax's, so tracing it yields those."""
        primitive = eqn.primitive
        if self._expanding.count(primitive.name) >= _MAX_SELF_EXPANSIONS:
            return None
        # The high-level primitives of newer releases say what they stand for.
        implementation = vars(primitive).get("to_lojax") or primitive.impl
        try:
            arguments = [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in eqn.invars]
            traced = jax.make_jaxpr(lambda *inputs: implementation(*inputs, **eqn.params))(*arguments)
        except Exception:  # The implementation is arbitrary code, and may need concrete values.
            return None
        return traced if len(traced.out_avals) == len(eqn.outvars) else None
