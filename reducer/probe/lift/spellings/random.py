"""Random keys. The primitives take arrays of keys; the public functions take one, so they are mapped."""

from __future__ import annotations

from collections.abc import Callable

from ..graph import Op
from ..syntax import Operand, call, dtype_source, one_or_tuple, quoted, source

_IMPLEMENTATIONS = {"key<fry>": None, "key<rbg>": quoted("rbg"), "key<urbg>": quoted("unsafe_rbg")}


def _mapped(function: str, xs: list[Operand], *options: object, impl: str | None = None) -> str:
    shapes = [x.value.shape for x in xs]
    rank = max(map(len, shapes))
    if not rank:
        return call(function, *xs, *options, impl=impl)
    if options or impl:
        function = "lambda k: " + call(function, "k", *options, impl=impl)
    shape = tuple(max(sizes) for sizes in zip(*filter(None, shapes), strict=True))
    in_axes = None if all(shapes) else tuple(0 if own else None for own in shapes)
    for _ in range(rank):
        function = call("jax.vmap", function, in_axes=in_axes)
    return call(function, *(x if x.value.shape in ((), shape) else call("jnp.broadcast_to", x, shape) for x in xs))


def _split(op: Op, key: Operand) -> str:
    shape = tuple(op.params["shape"])
    return _mapped("jax.random.split", [key], *([] if shape == (2,) else [one_or_tuple(shape)]))


def _bits(op: Op, key: Operand) -> str:
    return _mapped("jax.random.bits", [key], tuple(op.params["shape"]), dtype_source(op.output.dtype))


def _threefry(op: Op, *words: Operand) -> str:
    hash_pair = "lambda *w: tuple(jax.extend.random.threefry_2x32(w[:2], jnp.stack(w[2:])))"
    return f"jnp.vectorize({hash_pair}, signature={quoted('(),(),(),()->(),()')}){source(words)}"


def _gamma(op: Op, key: Operand, shape_parameter: Operand) -> str:
    function = "loggamma" if op.params["log_space"] else "gamma"
    sample = f"lambda k, p: jax.random.{function}(k, p, dtype={dtype_source(op.output.dtype)})"
    if not key.value.shape:
        return call(f"jax.random.{function}", key, shape_parameter, dtype=dtype_source(op.output.dtype))
    for _ in key.value.shape:
        sample = call("jax.vmap", sample)
    return call(sample, key, shape_parameter)


def _generator(op: Op, state: Operand) -> str:
    return call("lax.rng_bit_generator", state, op.outputs[1].shape, dtype_source(op.outputs[1].dtype))


SPELLINGS: dict[str, Callable[..., str]] = {
    "random_bits": _bits,
    "random_fold_in": lambda op, key, data: _mapped("jax.random.fold_in", [key, data]),
    "random_gamma": _gamma,
    "random_poisson": lambda op, key, rate: call(
        "jax.random.poisson", f"{key}.ravel()[0]", rate, dtype=dtype_source(op.output.dtype)
    ),
    "random_seed": lambda op, seed: _mapped("jax.random.key", [seed], impl=_IMPLEMENTATIONS.get(op.output.dtype)),
    "random_split": _split,
    "random_unwrap": lambda op, key: call("jax.random.key_data", key),
    "random_wrap": lambda op, data: call("jax.random.wrap_key_data", data, impl=_IMPLEMENTATIONS.get(op.output.dtype)),
    "rng_bit_generator": _generator,
    "threefry2x32": _threefry,
}
