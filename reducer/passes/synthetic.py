"""Replacing an expression by the value that it had, or by a synthetic array of the same type."""

from collections.abc import Iterator

from reducer.program.edit import Change, Edit, insert_before, replace
from reducer.program.evidence import Evidence
from reducer.program.liveness import mutated_by
from reducer.program.program import Program
from reducer.program.scopes import fresh_name, reaching
from reducer.program.syntax import LITERALS, LOOPS, Node
from reducer.program.values import FILLS, HIGH_RANK, Value

DISPLAYS = ("Tuple", "List", "Dict")
GENERATORS = (
    "numpy.random.",
    "numpy.ones",
    "numpy.zeros",
    "jax.numpy.ones",
    "jax.numpy.zeros",
    "jax.random.key",
    "range",
)
MAX_PLAIN_LENGTH = 200
# An array with this share of the peak memory is itself the cost.
DOMINANT_SHARE = 0.5


def freeze_settings(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """Only values without arrays, which seldom fails: options and config files are then no longer needed."""
    return freeze_inputs(program, evidence, arrays=False)


def freeze_inputs(program: Program, evidence: Evidence, arrays: bool = True) -> Iterator[Edit]:
    """Replace every largest expression that was computed outside JAX's tracing, and all that computed it goes."""
    mutated = {variable for statement in program.tree.statements for variable in mutated_by(statement)}
    done = 0
    for node in program.tree.expressions:
        value = evidence.value(node)
        # A model's code may run both ways: eagerly to make its weights, and then traced.
        is_traced = any("traced" in seen.homes for seen in evidence.values(node))
        if node.start < done or value is None or is_traced or not _is_replaceable(node, evidence):
            continue
        if (
            value.homes
            and not arrays
            or node.text == program.knob
            or node.kind in DISPLAYS
            or value.kind == "record"
            and node.kind == "Call"
            and node["func"].text == value.name
        ):
            continue
        # A variable is replaced where it is assigned, so that its users go on sharing one value.
        if node.kind == "Name" and node.variable not in mutated and _has_spellable_source(node, program, evidence):
            continue
        if (
            value.kind == "record"
            and not value.homes
            or node.plays("value", "Attribute")
            and node.parent.role != "func"
        ):
            continue
        if evidence.is_a_librarys_option(node):
            continue  # the library needs an object of its own class, so only the arguments are frozen
        if evidence.is_a_librarys_state(value):
            done = node.end
            continue
        if value.length >= HIGH_RANK and not value.homes:
            continue  # a list of axes, written out, would no longer follow the rank
        if node.callee.startswith(GENERATORS) and is_self_contained(node, program):
            done = node.end
        elif (text := value.spelled(program.x64)) and (value.homes or len(text) < MAX_PLAIN_LENGTH):
            done = node.end
            yield Edit.of("freeze", 0.9, *_drawn_outside(node, text, value, program))


def _has_spellable_source(name: Node, program: Program, evidence: Evidence) -> bool:
    bindings = reaching(name)
    if len(bindings) != 1 or bindings[0].statement.kind != "Assign":
        return all(binding.parent.kind in ("Param", "CompFor") for binding in bindings)
    source = bindings[0].statement["value"]
    value = evidence.value(source)
    return source.kind in DISPLAYS or value is not None and value.spelled(program.x64) is not None


def replace_by_constants(program: Program, evidence: Evidence) -> Iterator[Edit]:
    for node in program.tree.expressions:
        if node.text == program.knob or not _is_replaceable(node, evidence) or not (values := evidence.values(node)):
            continue
        value, steady = values[0], evidence.value(node) is not None
        if value.kind == "plain":
            if text := value.spelled(program.x64):
                yield Edit.of("value" if steady else "first value", 0.9 if steady else 0.3, replace(node, text))
        elif len(evidence.signature(node)) == 1 and node.kind not in DISPLAYS:
            yield from _stand_ins(node, value, program, evidence)
        if value.kind == "array" and value.shape and _broadcasts(node):
            yield Edit.of("scalar", 0.4, replace(node, "1" if value.family in "ib" else "1.0"))


def replace_lookups(program: Program, evidence: Evidence) -> Iterator[Edit]:
    """`registry[name]` and `getattr(models, name)` become the function or class that they gave."""
    top_levels = program.tree.top_levels
    defined = {s.name: s for owner in top_levels for s in owner.all("body") if s.kind in ("FunctionDef", "ClassDef")}
    for node in program.tree.find("Call", "Subscript"):
        value = evidence.value(node) if node.is_expression and not evidence.holds_culprit(node) else None
        if value and (definition := defined.get(value.defined_as)) and node.statement is not definition:
            home = definition.parent
            imported = "" if home.contains(node) else f"from {top_levels[home]} import {definition.name}"
            yield Edit.of("lookup", 0.9, insert_before(node.statement, imported), replace(node, definition.name))


def _stand_ins(node: Node, value: Value, program: Program, evidence: Evidence) -> Iterator[Edit]:
    traced = "traced" in value.homes
    if (
        traced
        and evidence.focus == "peak_memory"
        and value.nbytes > DOMINANT_SHARE * evidence.culprit["peak_memory"] > 0
    ):
        return  # what makes so large an array is the cause, and its stand-in would only ask for the memory outright
    if ones := value.spelled(program.x64, "ones"):
        live = evidence.culprit.live_lines
        odds = 0.6 if not traced else 0.8 if live and evidence.line(node) not in live else 0.35
        # Making it would be timed with the culprit.
        is_timed = _is_remade_each_round(node) and evidence.focus.endswith("time")
        changes = _drawn_outside(node, ones, value, program) if is_timed else [replace(node, ones)]
        yield Edit.of("traced ones" if traced else "ones", odds, *changes)
    if not traced and evidence.focus in ("nan", "mismatch"):
        texts = {value.spelled(program.x64, fill) for fill in FILLS} - {ones, node.text}
        yield from (Edit.of("simple values", 0.3, replace(node, text)) for text in sorted(filter(None, texts)))
    if not traced and (drawn := value.spelled(program.x64)) and drawn != ones:
        yield Edit.of("random", 0.75, *_drawn_outside(node, drawn, value, program))
    if not traced and value.kind == "array" and value.shape and not value.follows_knob:
        if value.family == "i" and len(value.shape) == 1:
            yield Edit.of("ones", 0.5, replace(node, f"jnp.arange({value.shape[0]})"))
        if value.family == "f" and node.callee == "numpy.random.uniform":
            yield Edit.of("random", 0.8, replace(node, value.uniform_source))


def _drawn_outside(node: Node, text: str, value: Value, program: Program) -> list[Change]:
    """A large array is drawn once, at the top level, and the function or loop that had it closes over it."""
    in_function = node.scope.frame.parent is not None and value.kind == "array"
    if not value.is_large or not (in_function or _is_remade_each_round(node)):
        return [replace(node, text)]
    name = fresh_name(f"data{node.start}", program.tree.names)
    top = next(statement for statement in program.tree.module.all("body") if statement.contains(node))
    return [insert_before(top, f"{name} = {text}"), replace(node, name)]


def _is_remade_each_round(node: Node) -> bool:
    return any(part.role == "body" and part.parent.kind in LOOPS for part in node.ancestors())


def _is_replaceable(node: Node, evidence: Evidence) -> bool:
    if node.kind in LITERALS or node.role == "func" or node.parent.kind == "Expr" or evidence.holds_culprit(node):
        return False
    if node.kind == "UnaryOperation" and node["expression"].kind in LITERALS:
        return False
    stored_into = any(ancestor.binds for ancestor in node.ancestors())
    return not (stored_into and node.role == "value")


def is_self_contained(node: Node, program: Program) -> bool:
    return all(name.qualified or name.value == program.knob for name in node.find("Name"))


def _broadcasts(node: Node) -> bool:
    in_call = node.parent.kind == "Arg" and node.parent.parent.callee.startswith("jax.numpy.")
    return in_call or node.parent.kind in ("BinaryOperation", "Comparison", "Return")
