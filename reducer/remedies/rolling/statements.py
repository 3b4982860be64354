"""Writes a `for` loop as a function for one round, and a call of `scan`, `fori_loop` or `vmap`.

The body is indented under the `for` as it will be under the `def`, so it stays where it is, with its comments.
"""

import ast
import re
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.rolling.draft import Draft, tupled
from reducer.remedies.rolling.hazards import counter_overflow, list_is_seen, lost_variable, unsteady_carry
from reducer.remedies.rolling.kinds import Kind, origin_of
from reducer.remedies.rolling.loop import Loop, Output, written_in
from reducer.remedies.rolling.modules import hidden_state
from reducer.remedies.rolling.results import fails_if_empty, give_array, give_array_or_list, takes_an_array
from reducer.remedies.rolling.rounds import GUESSES, Guess, Rounds
from reducer.remedies.soundness.code import Code
from reducer.remedies.soundness.reach import DERIVATIVES, reached

UP_TO_THE_VALUE = re.compile(r"[^=]*= *")


def variants(loop: Loop) -> Iterator[Draft]:
    code, node, file = loop.code, loop.node, loop.code.file_of(loop.node)
    appended = [output for output in loop.outputs if not output.is_sum]
    if not loop.can_be_a_function or not (loop.carries or appended or loop.lost):
        return
    plans = [(guess, appended) for guess in GUESSES]
    # A sum that starts as `0.0` changes its shape in the first round, which a carry may not. Its terms are collected.
    plans.insert(1, (Guess(), loop.outputs))
    # The gradient of a list is a list, and XLA compiles a kernel to cut each of its items from the stack.
    if (origin := origin_of(code, node.iter)) in file.nodes and _is_differentiated(code, loop):
        plans.insert(0, (Guess(origin=origin), appended))
    if len(loop.carries) == 1:
        plans.append((Guess(dtype=f"{loop.carries[0]}.dtype"), appended))
    if not appended:
        plans.append((Guess(Kind.TREES, in_groups=True), []))
    for guess, outputs, mapper in [*((*plan, "vmap") for plan in plans), (Guess(), appended, "lax.map")]:
        writer = _Writer(Draft(file, code), loop, guess, outputs)
        if not writer.rounds.is_sure_to_fail and (not guess.in_groups or loop.carries and writer.rounds.is_stacked):
            yield writer.write(maps_with=mapper)


def _is_differentiated(code: Code, loop: Loop) -> bool:
    calls = (node for file in code.files for node in file.nodes if isinstance(node, ast.Call))
    derivatives = (call for call in calls if code.library(call.func).endswith(DERIVATIVES))
    return any(code.is_inside(loop.node, *reached(code, call)) for call in derivatives)


class _Writer:
    def __init__(self, draft: Draft, loop: Loop, guess: Guess, outputs: list[Output]) -> None:
        self._draft, self._file, self._loop, self._guess, self._outputs = draft, draft.file, loop, guess, outputs
        self.rounds = Rounds(draft, loop.node, loop.node.body, guess)
        self._carries = [name for name in loop.carries if all(name != output.name for output in outputs)]
        self._step = draft.new_name("step", "body", "one_round")
        self._bounds = self.rounds.bounds if self._carries and not outputs else None
        self._needs_guard = self.rounds.may_stack_nothing

    def write(self, maps_with: str) -> Draft:
        draft, loop = self._draft, self._loop
        self._write_header()
        self._write_return()
        received = [self._receive(output) for output in self._outputs]
        self._set_apart()
        lines = [self._call([name for name, _ in received], maps_with), *(line for _, line in received if line)]
        if self._guess.in_groups:
            lines = self._in_groups()
        elif self._needs_guard:  # an empty list cannot be stacked, whereas the loop over it did nothing
            lines = self._block(f"if {self.rounds.has_any}:", lines)
        indent, end = self._file.indent(loop.node), draft.end_of_line(loop.node)
        draft.changes.append(Change(end, end, "\n" + "".join(f"\n{indent}{line}" for line in lines)))
        draft.objection = (
            hidden_state(draft.code, loop.node, loop.node)
            or lost_variable(loop)
            or unsteady_carry(loop, self._carries)
            or counter_overflow(draft.code, loop.node, loop.node.body)
            or list_is_seen(draft.code, self._guess.origin, loop)
            or self.rounds.objection
        )
        return draft

    def _write_header(self) -> None:
        draft, file, node = self._draft, self._file, self._loop.node
        unpacking = []

        def parameter(names: list[str], *wishes: str) -> str:
            if len(names) < 2 and all(map(str.isidentifier, names)):
                return names[0] if names else draft.unused
            name = draft.new_name(*wishes)
            unpacking.append(f"{', '.join(names) if len(names) > 1 else names[0][1:-1]} = {name}")
            return name

        parameters = [parameter(self._carries, "carry", "state")] if self._carries else []
        parameters.insert(0 if self._bounds else 1, parameter(self.rounds.names, "item", "inputs"))
        draft.function = f"def {self._step}("
        colon = draft.after_the_colon(node.iter)
        header = f"{draft.function}{', '.join(parameters)}):"
        end = file.text.index("\n", colon)
        draft.changes += [
            Change(file.start(node), colon, header),
            Change(end, end, "".join(f"\n{file.indent(node.body[0])}{line}" for line in unpacking)),
        ]

    def _set_apart(self) -> None:
        """A blank line before the `def`, unless it comes first in its block or something else is in between."""
        draft, file, line = self._draft, self._file, self._loop.node.lineno
        before = self._loop.statements_before()
        deleted = {change.start for change in draft.changes if not change.text}
        if any(file.offset(each.lineno) not in deleted for each in before) and before[-1].end_lineno == line - 1:
            draft.changes.append(Change(file.offset(line), file.offset(line), "\n"))

    def _write_return(self) -> None:
        draft, file, last = self._draft, self._file, self._loop.node.body[-1]
        values = [self._value_of(output) for output in self._outputs]
        collected = tupled(values)
        match last:
            case ast.Assign([ast.Name(name)], value) if [name] == self._carries and not values:
                if not isinstance(value, ast.Tuple) and (start := UP_TO_THE_VALUE.match(file.text, file.start(last))):
                    draft.changes.append(Change(*start.span(), "return "))
                    draft.changes.append(Change(file.end(last), file.end(last), "" if self._bounds else ", None"))
                    return
        if self._bounds:
            result = ", ".join(self._carries)
        else:
            result = f"{tupled(self._carries)}, {collected}" if self._carries else collected
        if any(output.statement is last for output in self._outputs):
            draft.changes.append(file.replace(last, f"return {result}"))
        else:
            draft.changes.append(file.after(last, f"return {result}"))

    def _value_of(self, output: Output) -> str:
        """What to return for it at the end of the round."""
        draft, body, value = self._draft, self._loop.node.body, self._draft.source(output.value)
        later = body[body.index(output.statement) + 1 :]
        if not later or value.isidentifier() and value not in written_in(later) and draft.delete(output.statement):
            return value
        name = draft.new_name(f"{output.name}_item")
        draft.changes.append(self._file.replace(output.statement, f"{name} = {value}"))
        return name

    def _receive(self, output: Output) -> tuple[str, str]:
        """The name for the array of its values, and the line, if any, that adds them to the user's variable."""
        draft, name = self._draft, output.name
        if output.is_sum:
            terms = draft.new_name(f"{name}_terms")
            return terms, f"{name} = {name} + {terms}.sum(0)"
        start, uses = self._loop.start_of(name), self._later_uses(output)
        is_tuple = isinstance(output.value, ast.Tuple)
        rows = draft.new_name(f"new_{name}")
        if start is None or is_tuple or not uses or not all(takes_an_array(draft.code, use) for use in uses):
            return rows, f"{name}.extend(zip(*{rows}))" if is_tuple else f"{name}.extend({rows})"
        is_empty_at_first = ast.unparse(start.value) == "[]"
        if is_empty_at_first and any(fails_if_empty(draft.code, use) for use in uses):
            self._needs_guard = False
        for use in uses:
            if self._needs_guard:
                give_array_or_list(draft, use)
            else:
                give_array(draft, use, name)
        if not is_empty_at_first:
            return rows, f"{name} = {draft.jax('numpy.concatenate')}([{draft.jax('numpy.stack')}({name}), {rows}])"
        if not self._needs_guard:
            draft.delete(start)
        return name, ""

    def _later_uses(self, output: Output) -> list[ast.Name]:
        """Up to the statement that gives the name another value, as `ys = jnp.stack(ys)` does."""
        code, node = self._draft.code, self._loop.node
        later = [each for each in self._loop.mentions(output.name) if each.lineno > (node.end_lineno or 0)]
        for mention in later:
            statement = self._file.statement(mention)
            is_rebound = isinstance(statement, ast.Assign) and mention in statement.targets
            if is_rebound and statement.col_offset == node.col_offset and code.parent(statement) is code.parent(node):
                return [each for each in later if each is not mention and each.lineno <= (statement.end_lineno or 0)]
        return later

    def _call(self, arrays: list[str], maps_with: str) -> str:
        draft, rounds, step = self._draft, self.rounds, self._step
        carry = tupled(self._carries)
        if self._bounds:
            function, targets, arguments = "lax.fori_loop", ", ".join(self._carries), [*self._bounds, step, carry]
        elif self._carries:
            rows = rounds.rows if rounds.columns else f"length={rounds.count}"
            function, arguments = "lax.scan", [step, carry, rows]
            targets = f"{carry}, {tupled(arrays) if arrays else draft.unused}"
        else:
            rows = rounds.rows if rounds.columns else f"{draft.jax('numpy.arange')}({rounds.count})"
            function, targets = maps_with, ", ".join(arrays) or draft.unused
            arguments = [f"{step})({rows}"] if maps_with == "vmap" else [step, rows]
        draft.advice = f"use `{function}` in place of the Python loop"
        if self._guess.origin:
            draft.advice = f"keep the list as one stacked array, and {draft.advice}"
        elif rounds.is_stacked:
            draft.advice = f"stack the loop's items, and {draft.advice}"
        return f"{targets} = {draft.jax(function)}({', '.join(arguments)})"

    def _in_groups(self) -> list[str]:
        """The first of a group is run apart, since it may change the carry's shape."""
        draft, step, carry = self._draft, self._step, tupled(self._carries)
        draft.advice = "stack the loop's items of like shape, and use `lax.scan` in place of the Python loop"
        first, rest, each = draft.new_name("first"), draft.new_name("rest", "others"), draft.new_name("each")
        shapes = f"lambda {each}: {draft.jax('tree.map')}({draft.jax('numpy.shape')}, {each})"
        groups = f"{draft.spelled('itertools.groupby')}({self.rounds.in_python}, {shapes})"
        scan = f"{draft.jax('lax.scan')}({step}, {carry}, {self.rounds.stack_of_trees(rest)})"
        body = [
            f"{carry}, {draft.unused} = {step}({carry}, {first})",
            *self._block(f"if {rest}:", [f"{carry}, {draft.unused} = {scan}"]),
        ]
        header = f"for {draft.unused}, ({first}, *{rest}) in {groups}:"
        return ["# Only items of like shape can be stacked.", *self._block(header, body)]

    def _block(self, header: str, lines: list[str]) -> list[str]:
        file, node = self._file, self._loop.node
        deeper = file.indent(node.body[0]).removeprefix(file.indent(node))
        return [header, *(deeper + line for line in lines)]
