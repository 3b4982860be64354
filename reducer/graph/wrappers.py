"""The calls of the operations that take functions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from reducer.graph.model import Kind, Op


class Call(NamedTuple):
    pattern: str
    """What it is assigned to, with `{0}` for the first output and `{sunk}` for what its block sinks."""
    callee: str
    arguments: str


def tupled(items: Sequence[str], empty: str = "None") -> str:
    """Values as functions pass them around: nothing, a plain value or a tuple."""
    return empty if not items else items[0] if len(items) == 1 else f"({', '.join(items)})"


def call_of(op: Op, functions: list[str], operands: list[str], sinks: bool, length: str, live: Collection[int]) -> Call:
    """`live` are the positions of the outputs that are read."""
    outputs, extra = [f"{{{i}}}" for i in range(len(op.outputs))], ["{sunk}"] * sinks
    f, given, whole = functions[0], ", ".join(operands), tupled([*outputs, *extra], "_")
    parameters, results = len(op.blocks[0].parameters), len(op.blocks[0].results)
    match op.kind:
        case Kind.SCAN:
            pattern = f"({tupled(outputs[: op.carries], '_')}, {tupled([*outputs[op.carries :], *extra], '_')})"
            over = tupled(operands[op.carries :], f"length={length}")
            return Call(pattern, "lax.scan", f"{f}, {tupled(operands[: op.carries])}, {over}{op.text}")
        case Kind.WHILE:
            return Call(whole, "lax.while_loop", f"{f}, {functions[1]}, {tupled(operands)}")
        case Kind.COND if op.inputs[0].type.dtype == "bool":
            return Call(whole, "lax.cond", f"{given}, {functions[1]}, {f}")
        case Kind.COND if op.length:
            branch = f"partial({f}, k)" if parameters else f
            return Call(whole, "lax.switch", f"{given}, [{branch} for k in range({length})]")
        case Kind.COND:
            return Call(whole, "lax.switch", f"{given}, [{', '.join(functions)}]")
        case Kind.CHECKPOINT:
            return Call(whole, f"jax.checkpoint({f}{op.text})", given)
        case Kind.VMAP:
            ins, outs = _axes("in_axes", op.in_axes), _axes("out_axes", [*op.out_axes, *["0"] * sinks])
            return Call(whole, f"jax.vmap({f}{ins}{outs})", given)
        case Kind.SHARD_MAP:
            specs = f"in_specs={_tuple(op.in_axes)}, out_specs={tupled(op.out_axes)}"
            return Call(whole, op.text.format(f, specs), given)
        case Kind.DERIVATIVE:
            aux, derivatives = [*outputs[1:results], *extra], tupled(outputs[results:])
            options = f", {tuple(range(parameters))}" * (parameters > 1) + ", has_aux=True" * bool(aux)
            if 0 in live:
                value = f"({outputs[0]}, {tupled(aux)})" if aux else outputs[0]
                return Call(f"({value}, {derivatives})", f"jax.value_and_grad({f}{options})", given)
            return Call(
                f"({derivatives}, {tupled(aux)})" if aux else derivatives, f"jax.{op.text}({f}{options})", given
            )
        case Kind.JVP:
            pattern = f"({tupled(outputs[:results])}, {tupled(outputs[results:])})"
            return Call(pattern, "jax.jvp", f"{f}, {_tuple(operands[:parameters])}, {_tuple(operands[parameters:])}")
        case Kind.VJP:
            pullback = f"jax.vjp({', '.join([f, *operands[:parameters]])})[1]"
            return Call(_tuple(outputs), pullback, tupled(operands[parameters:]))
        case Kind.RECURSION:
            return Call(whole, f, ", ".join([length, *operands]))
    return Call(whole, f, given)


def _tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _axes(name: str, axes: Sequence[str]) -> str:
    return "" if set(axes) <= {"0"} else f", {name}={axes[0] if len(set(axes)) == 1 else tupled(axes)}"
