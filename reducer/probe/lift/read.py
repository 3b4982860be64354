"""Reads a jaxpr into a graph: jax's own calls are inlined, and the constants of loops and branches become closures."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from . import losses, noting, placement, structures
from .graph import Block, Op, Value, scalar, value_like
from .high_level import plain_form
from .policies import Policies
from .public import OF_PRIMITIVES, PublicCall, PublicCalls
from .sites import Site, Sites, is_jaxs_own
from .spellings import SPELLINGS
from .spellings.devices import COLLECTIVES, Mesh

_IDENTITIES = {"copy", "pbroadcast", "pvary", "random_clone"}
_CALLBACKS = {"pure_callback", "io_callback", "debug_callback", "debug_print"}
_ZEROS = {*_CALLBACKS, "empty", "empty2"}
_KNOWN = {*SPELLINGS, *structures.CALLS, *structures.READERS, *placement.READERS, *_IDENTITIES}
# The implementation of one of jax's own primitives only binds it again, so expansion needs an end.
_MAX_SELF_EXPANSIONS = 4
# Calls that are written out can multiply without end.
_MOST_EQUATIONS = 300_000
# More than any of jax's functions makes outside a `jit` of its own.
_LONGEST_CALL = 60
_SAMPLE = 1024
# Their primitives are spelled as these calls anyway, and the tool knows those spellings.
_BETTER_SPELLED = ("where", "stack", "concatenate")


def _platform_index(platforms: Any) -> int:
    backend = jax.default_backend()
    names = {"cuda", "rocm", "gpu"} if backend == "gpu" else {backend}
    matches = (index for index, group in enumerate(platforms) if group is None or names & set(group))
    return next(matches, len(platforms))


def _is_self_contained(call: PublicCall, eqns: list[Any], start: int, last_reads: dict[int, int]) -> bool:
    """A derivative that is written out reads values from inside a call, which then has to be written out too."""
    end = start + call.length
    inner = {id(var) for eqn in eqns[start:end] for var in eqn.outvars} - set(map(id, call.outputs))
    return all(last_reads.get(var, start) < end for var in inner)


class Reader:
    def __init__(self, is_users: Callable[[str], bool], keeps_calls: bool) -> None:
        """`keeps_calls` is for transformations and recursions."""
        self.keeps_calls, self.kept_a_call = keeps_calls, False
        self.constants: dict[Value, Any] = {}
        self.lost: set[str] = set()
        """What was left out, in the words of `losses`."""
        self.mesh, self.policies = Mesh(self.lost), Policies()
        self.recursing: list[Any] = []
        """The `jit` equations whose recursion is being read."""
        self._sites, self._public = Sites(is_users), PublicCalls()
        self._site, self._inside_jax = Site(), False
        self._constant_by_content: dict[Any, Value] = {}
        self._expanding: list[str] = []
        self._equations = itertools.count()

    def place_of(self, eqn: Any) -> int:
        return self._sites.of(eqn, Site()).place

    @staticmethod
    def parameters(jaxpr: Any) -> list[Value]:
        return [value_like(var.aval) for var in getattr(jaxpr, "jaxpr", jaxpr).invars]

    def read_block(self, jaxpr: Any, captured: Sequence[Value], constants: Sequence[Value] | None = None) -> Block:
        """Read a jaxpr whose first inputs are values from around it."""
        block = Block(self.parameters(jaxpr)[len(captured) :], [], [])
        block.results = self.inline(jaxpr, [*captured, *block.parameters], block.ops, constants)
        return block

    def inline(
        self, closed: Any, inputs: Sequence[Value], ops: list[Op], constants: Sequence[Value] | None = None
    ) -> list[Value]:
        jaxpr, caller, start = getattr(closed, "jaxpr", closed), self._site, 0
        if constants is None:
            pairs = zip(getattr(closed, "consts", ()), jaxpr.constvars, strict=True)
            constants = [self._constant(data, var.aval) for data, var in pairs]
        values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *inputs), strict=True))

        def look_up(atom: Any) -> Value:
            return self._constant(atom.val, atom.aval) if hasattr(atom, "val") else values[atom]

        eqns = list(jaxpr.eqns)
        sites = [caller if self._inside_jax else self._sites.of(eqn, caller) for eqn in eqns]
        last_reads = {id(atom): position for position, eqn in enumerate(eqns) for atom in eqn.invars}
        last_reads.update((id(atom), len(eqns)) for atom in jaxpr.outvars)
        eager = None if caller.path else self._eager_call(jaxpr)
        while start < len(eqns):
            if next(self._equations) > _MOST_EQUATIONS:
                raise OverflowError
            eqn, self._site, first = eqns[start], sites[start], len(ops)
            found = self._public_call(eqns, sites, start) if start or not eager else eager
            if found and not _is_self_contained(found, eqns, start, last_reads):
                found = None
            if found:
                results, outputs = found.outputs, [value_like(var.aval) for var in found.outputs]
                ops.append(Op("public", list(map(look_up, found.operands)), list(outputs), {"text": found.text}))
            else:
                results, outputs = eqn.outvars, self._read_equation(eqn, list(map(look_up, eqn.invars)), ops)
                if eqn.primitive.name not in placement.READERS:
                    outputs = placement.with_its_out_sharding(self, eqn, outputs, ops)
            for op in ops[first:]:
                op.site = op.site if op.site.path else sites[start]
            values.update(zip(results, outputs, strict=True))
            start += found.length if found else 1
        self._site = caller
        return [look_up(atom) for atom in jaxpr.outvars]

    def _public_call(self, eqns: list[Any], sites: list[Site], start: int) -> PublicCall | None:
        eqn, name = eqns[start], eqns[start].primitive.name
        if not self._inside_jax and sites[start].called not in _BETTER_SPELLED:
            notes = list(noting.NOTES.get((sites[start].caller, sites[start].called), ()))
            found = self._public.noted(notes, eqns, start) or self._guessed_call(eqns, sites, start)
            # An operation that is written by an operator, or read as part of an index, is better left as that.
            if found and (found.length > 1 or name in structures.CALLS):
                return found
        return None if name in _KNOWN else self._public.guessed(name, [eqn], OF_PRIMITIVES)

    def _guessed_call(self, eqns: list[Any], sites: list[Site], start: int) -> PublicCall | None:
        """For a call that was not noted, such as that of a method or of a function with a derivative of its own."""
        eqn, site, name = eqns[start], sites[start], eqns[start].primitive.name
        ends = (i for i in range(start + 1, start + _LONGEST_CALL) if i == len(eqns) or sites[i] is not site)
        together = eqns[start : next(ends, start + _LONGEST_CALL)]
        if len(together) == 1 and name not in structures.CALLS:
            return None
        # A function that is jitted, or has a derivative of its own, is not on the stack. Its name is in the call.
        has_derivative = name in structures.CALLS and name not in structures.JITS
        inner = next(iter(structures.callee(eqn).eqns), eqn) if has_derivative else eqn
        is_jitted = inner.primitive.name in structures.JITS and is_jaxs_own(structures.callee(inner))
        called = inner.params["name"] if is_jitted and site.called.startswith("reraise") else site.called
        return None if called in _BETTER_SPELLED else self._public.guessed(called, together)

    def _eager_call(self, jaxpr: Any) -> PublicCall | None:
        """The program's last call, if this whole computation is that of the call."""
        found = self._public.noted(noting.LATEST, jaxpr.eqns, 0) if is_jaxs_own(jaxpr) else None
        return found if found and found.length == len(jaxpr.eqns) > 1 else None

    def _constant(self, data: Any, aval: Any) -> Value:
        value = value_like(aval)
        if getattr(aval, "dtype", None) == jax.dtypes.float0:
            data = np.zeros(value.shape, bool)
        if isinstance(data, jax.core.Tracer) or value.is_key:
            self.constants[value] = None
            return value
        if not value.shape:
            return scalar(data, value.dtype)
        # Each trace makes a copy of its own.
        flat = np.asarray(data).flat
        content = (value.shape, value.dtype, flat[:: len(flat) // _SAMPLE | 1].tobytes())
        value = self._constant_by_content.setdefault(content, value)
        self.constants[value] = data
        return value

    def _read_equation(self, eqn: Any, inputs: list[Value], ops: list[Op]) -> list[Value]:
        name, params = plain_form(eqn)
        outputs = [value_like(var.aval) for var in eqn.outvars]
        if name in placement.READERS:
            return placement.READERS[name](self, eqn, inputs, ops)
        if name == "name":
            params["name"] = self.policies.names.get(params["name"])
            if not params["name"]:  # no policy keeps it
                return inputs
        if name in _IDENTITIES or (name == "optimization_barrier" and not hasattr(jax.lax, name)):
            return inputs
        if name in _CALLBACKS:
            self.lost.add(losses.CALLBACK)
        if name in _ZEROS:
            ops.extend(Op("broadcast", [scalar(0, output.dtype)], [output]) for output in outputs)
            return outputs
        if name == "platform_index":
            return [scalar(_platform_index(params["platforms"]), "int32")]
        if name == "custom_linear_solve":
            lengths = params["const_lengths"]
            start = lengths.matvec + lengths.vecmat
            operands = inputs[start : start + lengths.solve] + inputs[sum(lengths) :]
            return self.inline(params["jaxprs"].solve, operands, ops)
        if name in COLLECTIVES:
            params["axis"] = self.mesh.axes(params.get("axis_name", params.get("axes")))
        if name in structures.READERS and (op := structures.READERS[name](self, eqn, inputs, list(outputs))):
            ops.append(op)
            return outputs
        if name in structures.CALLS:
            is_jaxs = structures.is_in_jax(eqn)
            was_inside, self._inside_jax = self._inside_jax, self._inside_jax or is_jaxs
            outputs = self.inline(structures.callee(eqn), inputs, ops)
            self._inside_jax = was_inside
            return outputs
        if name not in SPELLINGS and (expansion := self._trace_implementation(eqn)):
            self._expanding.append(name)
            outputs = self.inline(expansion, inputs, ops)
            self._expanding.pop()
            return outputs
        ops.append(Op(name, inputs, list(outputs), params))
        return outputs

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
