"""Makes one level of a recursion fit them all, where each level works on other shapes than the last."""

from dataclasses import replace

from reducer.graph.model import Block, Graph, Kind, Op, Value, link


def with_uniform_recursions(graph: Graph) -> Graph:
    """Every level gets the shapes of the second. The operations that changed them become links."""
    return replace(graph, functions=tuple(map(_block, graph.functions)))


def _block(block: Block) -> Block:
    ops = (replace(op, blocks=tuple(map(_block, op.blocks))) if op.blocks else op for op in block.ops)
    return replace(block, ops=tuple(new for op in ops for new in (_uniform(op) if op.kind is Kind.RECURSION else [op])))


def _uniform(op: Op) -> list[Op]:
    (body,) = op.blocks
    call = next(inner for inner in (*body.ops, *body.walk()) if inner.kind is Kind.RECURSE)
    parameters, results = _like(body.parameters, call.inputs), _like(body.results, call.outputs)
    inputs, outputs = _like(op.inputs, call.inputs), _like(op.outputs, call.outputs)
    misfits, removed = set(body.parameters) - set(parameters), set[Op]()
    for inner in body.ops:
        if not misfits.isdisjoint(inner.uses):
            removed.add(inner)
            misfits.update(value for value in inner.outputs if value.type not in {p.type for p in parameters})
    misfits, parts = set(body.results) - set(results), list[Value]()
    for inner in reversed(body.ops):
        if not misfits.isdisjoint(inner.outputs):
            removed.add(inner)
            parts += [value for value in inner.uses if value.type in {result.type for result in results}]
            misfits.update(value for value in inner.uses if value not in parts)
    ops = [Op(Kind.LINK, inner.uses, inner.outputs) if inner in removed else inner for inner in body.ops]
    ops += [_sum(result, parts) for result in results if result not in body.results]
    body = Block(parameters, (*_links(body.parameters, parameters), *ops), results)
    # What follows needs its old shapes, and must go on depending on the recursion.
    adapters = [
        Op(Kind.PLAIN, (new,), (old,), f"jnp.full({old.type.shape}, $0.sum())")
        for old, new in zip(op.outputs, outputs, strict=True)
        if old is not new
    ]
    return [*_links(inputs, op.inputs), replace(op, inputs=inputs, outputs=outputs, blocks=(body,)), *adapters]


def _sum(result: Value, parts: list[Value]) -> Op:
    """Of those that were joined, so that each call is still needed."""
    alike = tuple(dict.fromkeys(part for part in parts if part.type == result.type))
    if len(alike) < 2:
        return link(result, *alike)
    return Op(Kind.PLAIN, alike, (result,), " + ".join(f"${i}" for i in range(len(alike))))


def _like(values: tuple[Value, ...], others: tuple[Value, ...]) -> tuple[Value, ...]:
    return tuple(v if v.type == other.type else Value(other.type) for v, other in zip(values, others, strict=True))


def _links(values: tuple[Value, ...], sources: tuple[Value, ...]) -> list[Op]:
    return [link(value, source) for value, source in zip(values, sources, strict=True) if value is not source]
