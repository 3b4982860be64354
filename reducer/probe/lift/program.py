"""Puts a lifted function into a whole program, with stand-ins for its data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax

from .graph import Value
from .names import Names, resolve
from .prune import prune
from .read import Reader
from .simplify import simplify
from .spellings.random import synthetic_key
from .spellings.shapes import full
from .syntax import call, one_or_tuple
from .write import Writer

Spell = Callable[[tuple[int, ...], str, Any], str]


def write_program(
    closed_jaxpr: Any, arguments: Sequence[Any], spell: Spell, donated: Sequence[int] = (), *, keep_jit: bool = False
) -> str:
    """The source of a program that defines the computation as `f` and calls it on its last line.

    `arguments` has the value of each input, or None where that is unknown. No array's contents are
    written: `spell(shape, dtype, value)` gives the source of a stand-in for each argument and constant.
    `donated` has the positions of donated arguments. Nested jits are inlined unless `keep_jit` is set.
    Raises `Unliftable` if a result depends on a primitive that has no public spelling.
    """
    reader = Reader(keep_jit)
    block = reader.read_block(closed_jaxpr, [])
    simplify(block, {})
    prune(block)

    names = Names()
    used = dict(block.uses())
    constants = {value: names.fresh("c") for value in used if value in reader.constants}
    inputs = {value: names.fresh("a") for value in block.parameters}
    data = reader.constants | dict(zip(block.parameters, arguments, strict=True))
    parameters = [[value] for value in block.parameters]
    function = Writer(block, names, constants).function("f", block, parameters, [block.results], stem="x")

    def assignments(bound: dict[Value, str]) -> list[str]:
        return [f"{name} = {_stand_in(value, data[value], spell)}" for value, name in bound.items()]

    decorator = "@jax.jit"
    if donated:
        decorator = "@" + call("partial", "jax.jit", donate_argnums=one_or_tuple(sorted(donated)))
    sections = [
        ["from functools import partial"] if donated else [],
        _imports(function),
        ['jax.config.update("jax_enable_x64", True)'] if jax.config.jax_enable_x64 else [],
        assignments(constants),
        ["", decorator, *function, ""],
        [*assignments(inputs), call("f", *inputs.values())],
    ]
    return resolve("\n\n".join("\n".join(lines) for lines in sections if lines) + "\n")


def _imports(function: list[str]) -> list[str]:
    extension = ["import jax.extend"] if any("jax.extend." in line for line in function) else []
    return ["import jax", *extension, "import jax.numpy as jnp", "import numpy as np", "from jax import lax"]


def _stand_in(value: Value, data: Any, spell: Spell) -> str:
    if value.is_key:
        return synthetic_key(value)
    if 0 in value.shape:
        return full(value.shape, Value((), value.dtype, literal=0))
    return spell(value.shape, value.dtype, data)
