"""Operators, elementwise functions and casts."""

from __future__ import annotations

from collections.abc import Callable

from ..graph import Op, Unliftable
from ..syntax import Expression, Operand, Precedence, call, dtype_source

_OPERATORS = {
    "add": ("+", Precedence.SUM),
    "add_any": ("+", Precedence.SUM),
    "sub": ("-", Precedence.SUM),
    "mul": ("*", Precedence.PRODUCT),
    "div": ("/", Precedence.PRODUCT),
    "pow": ("**", Precedence.POWER),
    "and": ("&", Precedence.AND),
    "or": ("|", Precedence.OR),
    "xor": ("^", Precedence.XOR),
    "shift_left": ("<<", Precedence.SHIFT),
    "shift_right_logical": (">>", Precedence.SHIFT),
    "shift_right_arithmetic": (">>", Precedence.SHIFT),
    "eq": ("==", Precedence.COMPARISON),
    "ne": ("!=", Precedence.COMPARISON),
    "lt": ("<", Precedence.COMPARISON),
    "le": ("<=", Precedence.COMPARISON),
    "gt": (">", Precedence.COMPARISON),
    "ge": (">=", Precedence.COMPARISON),
}
_BINARY_FUNCTIONS = {"max": "maximum", "min": "minimum", "atan2": "arctan2", "nextafter": "nextafter"}
_SAME_IN_NUMPY = (
    "abs cbrt ceil conj cos cosh exp exp2 expm1 floor imag log log1p log2 real sign sin sinh sqrt square tan tanh"
)
_UNARY_FUNCTIONS = {
    **{name: f"jnp.{name}" for name in _SAME_IN_NUMPY.split()},
    **{f"a{name}": f"jnp.arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "is_finite": "jnp.isfinite",
    "logistic": "jax.nn.sigmoid",
    "rsqrt": "lax.rsqrt",
    "stop_gradient": "lax.stop_gradient",
}


def _is_operator(op: Op) -> bool:
    """Python's operators choose by dtype what these primitives fix by name."""
    if op.name == "div":
        return not op.output.is_integer
    if op.name.startswith("shift_right"):
        return op.output.is_unsigned == (op.name == "shift_right_logical")
    return op.name in _OPERATORS


def _is_where(op: Op) -> bool:
    return op.name == "select_n" and op.inputs[0].dtype == "bool" and len(op.inputs) == 3


def broadcasts_operands(op: Op) -> bool:
    """Whether the op's spelling follows numpy's rules of broadcasting."""
    return _is_operator(op) or _is_where(op) or op.name in _BINARY_FUNCTIONS


def _pair(left: Operand, right: Operand) -> tuple[Expression, Expression]:
    if left.value.dtype != right.value.dtype or (left.value.is_literal and right.value.is_literal):
        return left.expression, right.expression
    return left.promoted, right.promoted


def infix(left: Expression, symbol: str, right: Expression, precedence: int) -> Expression:
    chains_leftwards = precedence not in (Precedence.COMPARISON, Precedence.POWER)
    text = f"{left.binding(precedence + (not chains_leftwards))} {symbol} {right.binding(precedence + 1)}"
    return Expression(text, precedence)


def _operator(op: Op, left: Operand, right: Operand) -> Expression | str:
    if not _is_operator(op):
        return call(f"lax.{op.name}", left, right)
    if op.params.get("out_dtype") is not None:
        left, right = (Operand(op.output, Expression(_cast(op, operand))) for operand in (left, right))
    first, second = _pair(left, right)
    if left.value.is_literal and right.value.is_literal:
        # Python would work this out itself, by its own rules.
        first, second = Expression(left.array), right.promoted
    symbol, precedence = _OPERATORS[op.name]
    return infix(first, symbol, second, precedence)


def _unary(op: Op, x: Operand) -> str:
    if (accuracy := op.params.get("accuracy")) is None:
        return call(_UNARY_FUNCTIONS[op.name], x)
    if hasattr(accuracy, "name"):
        return call(f"lax.{op.name}", x, accuracy=f"lax.AccuracyMode.{accuracy.name}")
    limits = {name: getattr(accuracy, name) or None for name in ("atol", "rtol", "ulps")}
    return call(f"lax.{op.name}", x, accuracy=call("lax.Tolerance", **limits))


def _prefix(op: Op, x: Operand) -> Expression:
    operand = x.array if x.value.is_literal else x.expression.binding(Precedence.POWER)
    return Expression(("-" if op.name == "neg" else "~") + operand, Precedence.UNARY)


def _select(op: Op, which: Operand, *cases: Operand) -> str:
    if _is_where(op):
        return call("jnp.where", which, *_pair(cases[1], cases[0]))
    return call("lax.select_n", which, *cases)


def _cast(op: Op, x: Operand) -> str:
    if op.output.is_key or x.value.is_key:
        raise Unliftable(op.name)
    return call(f"{x.array}.astype", dtype_source(op.output.dtype))


def _total_order(op: Op, left: Operand, right: Operand) -> Expression:
    """`searchsorted` compares in an order that puts NaN last."""
    symbol = {"eq_to": "==", "le_to": "<=", "lt_to": "<"}[op.name]
    if not left.value.dtype.startswith(("float", "bfloat")):
        return infix(Expression(left.array), symbol, right.expression, Precedence.COMPARISON)
    tie = {"==": "jnp.isnan(p) & jnp.isnan(q)", "<=": "jnp.isnan(q)", "<": "jnp.isnan(q) & ~jnp.isnan(p)"}[symbol]
    return Expression(call(f"(lambda p, q: (p {symbol} q) | {tie})", left, right))


SPELLINGS: dict[str, Callable[..., Expression | str]] = {
    **dict.fromkeys(_OPERATORS, _operator),
    **dict.fromkeys(_UNARY_FUNCTIONS, _unary),
    **dict.fromkeys(_BINARY_FUNCTIONS, lambda op, x, y: call(f"jnp.{_BINARY_FUNCTIONS[op.name]}", *_pair(x, y))),
    **dict.fromkeys(("eq_to", "le_to", "lt_to"), _total_order),
    "neg": _prefix,
    "not": _prefix,
    "select_n": _select,
    "clamp": lambda op, *xs: call("lax.clamp", *xs),
    "convert_element_type": _cast,
    "integer_pow": lambda op, x: Expression(f"{x.array} ** {op.params['y']}", Precedence.POWER),
    "one_minus_square": lambda op, x: Expression(f"1 - {x.array} ** 2", Precedence.SUM),
    "polynomial": lambda op, x, *coefficients: call("lax.polynomial", x, list(coefficients)),
    "regularized_incomplete_beta": lambda op, *xs: call("lax.betainc", *xs),
    "round": lambda op, x: call("jnp.round" if int(op.params["rounding_method"]) else "lax.round", x),
    "bitcast_convert_type": lambda op, x: call("lax.bitcast_convert_type", x, dtype_source(op.output.dtype)),
    "reduce_precision": lambda op, x: call(
        "lax.reduce_precision", x, op.params["exponent_bits"], op.params["mantissa_bits"]
    ),
}
