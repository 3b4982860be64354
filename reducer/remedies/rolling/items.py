"""What the source tells of a list's items, and so whether they can be stacked in every run."""

import ast
import re
from collections.abc import Iterator, Sequence

from reducer.remedies.rolling.kinds import bound_to, unwrapped, values_of
from reducer.remedies.rolling.loop import names_in
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.flow import Flow
from reducer.remedies.soundness.reach import definitions, is_class, reached

SHAPE_COMES_FIRST = re.compile(r"(jax\.)?numpy\.(zeros|ones|empty|full|eye)$")
MAKES_A_LAYER = re.compile(r"(equinox\.nn|flax\.nnx)\.[A-Z]")
DRAWS = frozenset("normal uniform truncated_normal standard_normal rand randn".split())
NO_PYTREE_BASES = ("builtins.object", "abc.ABC")


def has_opaque_items(code: Code, source: ast.expr) -> bool:
    """Functions, or objects of a class that is no pytree."""

    def is_opaque(item: ast.expr) -> bool:
        if isinstance(item, ast.Call):
            is_plain = is_class(code, item.func) and not _pytree_makers(code, item.func)
            return is_plain or code.library(item.func) == "functools.partial"
        return isinstance(item, ast.Lambda) or code.library(item).startswith("jax.nn.") or bool(definitions(code, item))

    return any(map(is_opaque, _items(code, source)))


def are_like_equinox_modules(code: Code, source: ast.expr) -> bool:
    """Made alike but for their random keys, so that they differ only in their arrays."""
    match _makers(code, source):
        case [ast.ListComp(ast.Call(made, arguments, options), [header])]:
            given = [*arguments, *(option.value for option in options if option.arg != "key")]
            varying = [each for each in given if names_in([each]) & names_in([header.target])]
            is_alike = not varying or all(_is_keys(code, each) for each in _makers(code, header.iter))
            names = [code.library(made), *_pytree_makers(code, made)]
            return is_alike and any(name.startswith("equinox.") for name in names)
    return False


def unlike_shapes(code: Code, source: ast.expr) -> str:
    """Objects if each item may be made with a size of its own, though all had one size in the measured run."""
    for node in _trail(code, source):
        if isinstance(node, ast.ListComp | ast.GeneratorExp | ast.DictComp):
            is_sized = _has_own_sizes(code, node, node.generators[0])
        else:
            loops = code.loops_around(node) if _is_collected(code, node) else ()
            is_sized = any(_has_own_sizes(code, loop, loop) for loop in loops if isinstance(loop, ast.For))
        if is_sized:
            return f"{code.cite(node)} may make items of unlike shapes, which cannot be stacked"
    return ""


def added_to(code: Code, named: ast.expr) -> Iterator[ast.expr]:
    """By `append`, or under a key."""
    for read in code.reads[code.variable(named)] if isinstance(named, ast.Name | ast.Attribute) else ():
        match part := code.parent(read):
            case ast.Attribute(attr="append") if call := code.call_of(part):
                yield from call.args
            case ast.Subscript(whole, ctx=ast.Store()) if whole is read:
                yield from code.given_to(part)


def _makers(code: Code, node: ast.expr, seen: frozenset[ast.AST] = frozenset()) -> list[ast.expr]:
    """The expressions that the list comes from, as far back as they can be followed."""
    match node := unwrapped(code, node):
        case ast.BinOp(left, ast.Add(), right):
            parts = [left, right]
        case ast.BinOp(ast.List() as repeated, ast.Mult()):
            parts = [repeated]
        case ast.Call(ast.Name("zip"), sources):
            parts = sources
        case _:
            parts = values_of(code, node)
    return [each for part in parts if part not in seen for each in _makers(code, part, seen | {part})] or [node]


def _items(code: Code, source: ast.expr) -> Iterator[ast.expr]:
    for maker in _makers(code, source):
        yield from [maker.elt] if isinstance(maker, ast.ListComp) else getattr(maker, "elts", ())
    yield from added_to(code, unwrapped(code, source))


def _pytree_makers(code: Code, named: ast.expr) -> list[str]:
    """The libraries' bases, decorators and functions that may make this class of the user's a pytree."""
    if not is_class(code, named):
        return []
    variable = code.variable(named)
    classes = [each for each in code.bindings[variable] if isinstance(each, ast.ClassDef)]
    parts = [getattr(part, "func", part) for each in classes for part in (*each.bases, *each.decorator_list)]
    parts += [call.func for read in code.reads[variable] if isinstance(call := code.parent(read), ast.Call)]
    names = [name for name in map(code.library, parts) if name not in ("", "dataclasses.dataclass", *NO_PYTREE_BASES)]
    bases = (base for each in classes for base in each.bases if ast.unparse(base) != each.name)
    return names + [name for base in bases for name in _pytree_makers(code, base)]


def _is_keys(code: Code, node: ast.expr) -> bool:
    return isinstance(node, ast.Call) and code.library(node.func) == "jax.random.split"


def _trail(code: Code, source: ast.expr) -> list[ast.expr]:
    """All that the list may come from or be a part of. Unlike `_makers`, it goes on where only some are known."""
    found = [source]
    for node in found:
        onward: list[ast.expr] = [unwrapped(code, node)]
        match node:
            case ast.Name() | ast.Attribute():
                bindings = code.bindings[variable := code.variable(node)]
                onward += [value for binding in bindings for value in bound_to(code, binding)]
                onward += [each for each in code.sources(variable) if not _is_looped_over(code, each)]
                onward += added_to(code, node)
            case ast.Call(ast.Name("zip" | "dict"), parts, options):
                onward += [*parts, *(option.value for option in options)]
            case ast.Call():
                onward += values_of(code, node)
            case ast.Subscript(whole, ast.Constant(str())) | ast.Starred(whole):
                onward.append(whole)
            case ast.Tuple(parts) | ast.List(parts) | ast.Dict(values=parts):
                onward += parts
            case ast.BinOp(left, ast.Add(), right):
                onward += [left, right]
        found += [each for each in dict.fromkeys(onward) if each not in found]
    return found


def _is_looped_over(code: Code, node: ast.expr) -> bool:
    return getattr(code.parent(node), "iter", None) is node


def _is_collected(code: Code, node: ast.expr) -> bool:
    match code.parent(node):
        case ast.Call(ast.Attribute(attr="append")) | ast.Assign([ast.Subscript()]) | ast.AugAssign(value=ast.List()):
            return True
    return False


def _has_own_sizes(code: Code, loop: ast.AST, header: ast.For | ast.comprehension) -> bool:
    """Whether a shape depends on the round."""
    targets = [code.variable(each) for each in ast.walk(header.target) if isinstance(each, ast.Name)]
    flow = Flow(code, reached(code, loop), targets)
    sizes = (size for each in flow.nodes if isinstance(each, ast.Call) for size in _sizes_in(code, each))
    return any(map(flow.reaches, sizes)) and not _repeats_one_size(code, header.iter)


def _repeats_one_size(code: Code, source: ast.expr) -> bool:
    """As `[width] * depth` does, also when it is zipped with random keys."""

    def is_repeated(maker: ast.expr) -> bool:
        return isinstance(maker, ast.List) and len(maker.elts) == 1 and not isinstance(maker.elts[0], ast.Starred)

    sizes = {each for each in _makers(code, source) if not _is_keys(code, each)}
    return len(sizes) == 1 and is_repeated(sizes.pop())


def _sizes_in(code: Code, call: ast.Call) -> Sequence[ast.expr]:
    name = code.library(call.func)
    named = [each.value for each in call.keywords if each.arg in ("shape", "size")]
    if SHAPE_COMES_FIRST.match(name):
        return [*call.args[:1], *named]
    if MAKES_A_LAYER.match(name):
        return [*call.args, *(each.value for each in call.keywords if each.arg not in ("key", "rngs"))]
    if code.file_of(call).name_of(call.func) in DRAWS:
        return [*(call.args[1:2] if name.startswith("jax.") else call.args), *named]
    match call.args:
        case [_, ast.Tuple() as shape, *_] if not name:  # an initializer's `(key, shape)`
            return [shape]
    return []
