"""Products, convolutions, Fourier transforms and decompositions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from string import ascii_lowercase
from typing import Any

import numpy as np
from jax import lax

from ..graph import Op, without
from ..syntax import Expression, Operand, Precedence, call, dtype_source, one_or_tuple, quoted, unless, unless_all
from .elementwise import infix

# For each function of `lax.linalg`, the parameters that it shares with its primitive, and their defaults.
_DECOMPOSITIONS: dict[str, dict[str, Any]] = {
    "cholesky": {},
    "cholesky_update": {},
    "eig": {"compute_left_eigenvectors": True, "compute_right_eigenvectors": True},
    "eigh": {"lower": True, "sort_eigenvalues": True, "subset_by_index": None},
    "hessenberg": {},
    "householder_product": {},
    "lu": {},
    "lu_pivots_to_permutation": {"permutation_size": None},
    "qr": {"full_matrices": True, "pivoting": False},
    "schur": {"compute_schur_vectors": True, "sort_eig_vals": False},
    "svd": {"full_matrices": True, "compute_uv": True, "subset_by_index": None},
    "triangular_solve": dict.fromkeys(("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"), False),
    "tridiagonal": {"lower": True},
    "tridiagonal_solve": {},
}


def _decomposition(op: Op, *xs: Operand) -> str:
    options = {key: unless(default, op.params.get(key)) for key, default in _DECOMPOSITIONS[op.name].items()}
    if op.name in ("cholesky", "eigh"):
        options["symmetrize_input"] = False
    spelled = call(f"lax.linalg.{op.name}", *xs, **options)
    if op.name == "tridiagonal" and len(op.outputs) > 4:
        return f"(*{spelled}, jnp.zeros({op.outputs[4].shape}, int))"  # older releases have LAPACK's status as well
    return f"{spelled}[0]" if op.name in ("eig", "schur") and len(op.outputs) == 1 else spelled


def _precision(precision: Any) -> Any:
    kind = type(precision).__name__
    if kind == "DotAlgorithmPreset":
        return f"lax.DotAlgorithmPreset.{precision.name}"
    if kind == "DotAlgorithm":
        return call("lax.DotAlgorithm", *(dtype_source(np.dtype(each)) for each in precision[:3]), *precision[3:])
    sides = precision if isinstance(precision, tuple) else (precision,)
    names = [side.name.lower() for side in sides if getattr(side, "name", None) in ("DEFAULT", "HIGH", "HIGHEST")]
    distinct = [quoted(name) for name in dict.fromkeys(names)]
    return one_or_tuple(distinct) if set(names) - {"default"} else None


def _accumulation(op: Op) -> dict[str, Any]:
    widens = any(value.dtype != op.output.dtype for value in op.inputs[:2])
    return {
        "precision": _precision(op.params["precision"]),
        "preferred_element_type": dtype_source(op.output.dtype) if widens else None,
    }


def _dot(op: Op, x: Operand, y: Operand) -> Expression | str:
    (x_summed, y_summed), (x_batch, y_batch) = ((tuple(a), tuple(b)) for a, b in op.params["dimension_numbers"])
    x_rank, y_rank, options = x.value.ndim, y.value.ndim, _accumulation(op)
    if x.value.dtype != y.value.dtype or x_rank + y_rank > len(ascii_lowercase):
        return call("lax.dot_general", x, y, ((x_summed, y_summed), (x_batch, y_batch)), **options)
    stacks_match = x_batch == y_batch == tuple(range(y_rank - 2)) and (y_rank <= 2 or x_rank == y_rank)
    if stacks_match and (x_summed, y_summed) == ((x_rank - 1,), (max(y_rank - 2, 0),)):
        if any(options.values()):
            return call("jnp.matmul", x, y, **options)
        return infix(x.expression, "@", y.expression, Precedence.PRODUCT)
    left = ascii_lowercase[:x_rank]
    shared = dict(zip(y_summed + y_batch, x_summed + x_batch, strict=True))
    fresh = iter(ascii_lowercase[x_rank:])
    right = "".join(left[shared[axis]] if axis in shared else next(fresh) for axis in range(y_rank))
    result = [left[axis] for axis in x_batch] + without(left, x_summed + x_batch) + without(right, list(shared))
    return call("jnp.einsum", quoted(f"{left},{right}->{''.join(result)}"), x, y, **options)


def _ragged_dot(op: Op, x: Operand, y: Operand, sizes: Operand) -> str:
    numbers = op.params["ragged_dot_dimension_numbers"]
    fields = (numbers.dot_dimension_numbers, numbers.lhs_ragged_dimensions, numbers.rhs_group_dimensions)
    dimensions = call("lax.RaggedDotDimensionNumbers", *fields)
    return call("lax.ragged_dot_general", x, y, sizes, dimensions, **_accumulation(op))


def _householder(op: Op, x: Operand) -> str:
    return f'(lambda p, q: (p.mT, q))(*jnp.linalg.qr({x}, mode="raw"))'


def _layout(axes: Sequence[int], letters: str) -> str:
    return quoted("".join(letter for _, letter in sorted(zip(axes, letters, strict=True))))


def _convolution_layouts(numbers: Any) -> Any:
    image, kernel, result = (tuple(spec) for spec in numbers)
    if image == kernel == result == tuple(range(len(image))):
        return None
    # With letters, the kernel decides the order of the spatial axes.
    if len(image) > 5 or list(kernel[2:]) != sorted(kernel[2:]):
        return call("lax.ConvDimensionNumbers", image, kernel, result)
    spatial = "DHW"[5 - len(image) :]
    return _layout(image, "NC" + spatial), _layout(kernel, "OI" + spatial), _layout(result, "NC" + spatial)


def _convolution(op: Op, x: Operand, kernel: Operand) -> str:
    params = op.params
    padding, dilation = tuple(tuple(pair) for pair in params["padding"]), unless_all(1, params["lhs_dilation"])
    image, window, _ = params["dimension_numbers"]
    sizes = ([value.shape[axis] for axis in axes[2:]] for value, axes in ((x.value, image), (kernel.value, window)))
    named = {tuple(lax.padtype_to_pads(*sizes, params["window_strides"], "SAME")): quoted("SAME")}
    named = {} if unless_all(1, params["rhs_dilation"]) else named
    return call(
        "lax.conv_general_dilated",
        x,
        kernel,
        tuple(params["window_strides"]),
        padding if dilation else named.get(padding, unless_all((0, 0), padding) or quoted("VALID")),
        lhs_dilation=dilation,
        rhs_dilation=unless_all(1, params["rhs_dilation"]),
        dimension_numbers=_convolution_layouts(params["dimension_numbers"]),
        feature_group_count=unless(1, params["feature_group_count"]),
        batch_group_count=unless(1, params["batch_group_count"]),
        **_accumulation(op),
    )


def _fft(op: Op, x: Operand) -> str:
    kind, lengths = op.params["fft_type"].name.lower(), tuple(op.params["fft_lengths"])
    # Only an inverse real transform cannot tell its lengths from its input.
    ambiguous = kind == "irfft"
    if len(lengths) == 1:
        return call(f"jnp.fft.{kind}", x, n=lengths[0] if ambiguous else None)
    return call(f"jnp.fft.{kind}n", x, s=lengths if ambiguous else None, axes=tuple(range(-len(lengths), 0)))


SPELLINGS: dict[str, Callable[..., Expression | str]] = {
    **dict.fromkeys(_DECOMPOSITIONS, _decomposition),
    "conv_general_dilated": _convolution,
    "dot_general": _dot,
    "fft": _fft,
    "geqrf": _householder,
    "ragged_dot_general": _ragged_dot,
}
