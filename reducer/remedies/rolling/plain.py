"""Brings a loop into the one form that `statements` knows. Each step leaves a Python loop that computes the same."""

import ast
import textwrap
from collections.abc import Callable

from reducer.program.edit import Change, splice
from reducer.remedies.rolling.draft import Draft
from reducer.remedies.rolling.items import are_like_equinox_modules
from reducer.remedies.rolling.kinds import is_never_empty
from reducer.remedies.rolling.loop import Loop, block_of, names_in, surely_written, written_in
from reducer.remedies.soundness.code import Variable, position

AnyLoop = ast.For | ast.While
Step = Callable[[Draft, AnyLoop], None]


def one_statement_a_line(draft: Draft, node: AnyLoop) -> None:
    file = draft.file
    indent = file.indent(node) + "    " if file.indent(node.body[0]).strip() else file.indent(node.body[0])
    for statement in node.body:
        if file.indent(statement).strip():
            start = file.start(statement)
            draft.changes.append(Change(len(file.text[:start].rstrip("; \t")), start, f"\n{indent}"))


def count_with_for(draft: Draft, node: AnyLoop) -> None:
    """`i = 0`, and then `while i < n: ...; i += 1`."""
    file, block = draft.file, block_of(draft.code, node)
    match node:
        case ast.While(ast.Compare(ast.Name(counter), [ast.Lt()], [stop]) as test, [_, *_, last]):
            earlier = [each for each in block[: block.index(node)] if counter in names_in([each])]
        case _:
            return
    calls = {ast.unparse(each.func) for each in ast.walk(stop) if isinstance(each, ast.Call)}
    is_steady = calls <= {"len"} and not names_in([test]) & written_in(node.body[:-1])
    match earlier[-1:]:
        case [ast.Assign([ast.Name()], ast.Constant(int(first))) as start] if file.indent(start) == file.indent(node):
            if is_steady and ast.unparse(last) == f"{counter} += 1":
                draft.delete(start)
                bounds = f"{first}, {draft.source(stop)}" if first else draft.source(stop)
                colon = draft.after_the_colon(test)
                draft.changes += [Change(file.start(node), colon, f"for {counter} in range({bounds}):")]
                draft.changes += [file.lines_of(last)]


def inline_keys(draft: Draft, loop: Loop) -> None:
    """`name = f"layer{i}"` is text, which a traced `i` cannot make. Once inlined, `p[name]` is looked up before."""
    code, file = draft.code, draft.file
    for statement in loop.node.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.JoinedStr() as key) if not names_in([key]) & {*loop.assigned}:
                reads = [each for each in loop.mentions(name) if each is not statement.targets[0]]
            case _:
                continue
        if all(code.is_inside(each, loop.node) and each.lineno > statement.lineno for each in reads):
            parents = [code.parent(each) for each in reads]
            if all(isinstance(each, ast.Subscript) or _is_plain_field(each) for each in parents):
                for read, parent in zip(reads, parents, strict=True):
                    if parent and isinstance(outer := code.parent(parent), ast.JoinedStr):
                        parts = [part for each in outer.values for part in (key.values if each is parent else [each])]
                        draft.changes.append(file.replace(outer, ast.unparse(ast.JoinedStr(parts))))
                    else:
                        draft.changes.append(file.replace(read, file.text_of(key)))
                draft.changes.append(file.lines_of(statement))


def peel_last_round(draft: Draft, loop: Loop) -> None:
    """For `if i < len(layers) - 1:`, which Python cannot decide with a traced `i`."""
    code, file, node = draft.code, draft.file, loop.node
    match node.target, node.iter:
        case ast.Name(counter), ast.Call(ast.Name("range"), [stop], []):
            count, items = draft.source(stop), None
        case ast.Tuple([ast.Name(counter), item]), ast.Call(ast.Name("enumerate"), [items], []):
            count = f"len({draft.source(items)})"
        case _:
            return
    last = str(int(count) - 1) if count.isdecimal() else ast.unparse(ast.parse(f"({count}) - 1"))
    tests = (f"{counter} < {last}", f"{counter} != {last}", f"{counter} + 1 < {count}")
    branch = next((each for each in node.body if isinstance(each, ast.If) and ast.unparse(each.test) in tests), None)
    if branch is None or names_in([node.iter, node.target]) & {*loop.assigned}:
        return
    blocks = list(filter(None, [branch.body, branch.orelse]))
    if any(file.indent(block[0]).strip() or block[0].col_offset == branch.col_offset for block in blocks):
        return  # on one line, or `elif`

    def only(block: list[ast.stmt], start: int) -> Change:
        lines = file.text[start : draft.end_of_line(block[-1])] + "\n" if block else ""
        return file.lines_of(branch)._replace(text=textwrap.indent(textwrap.dedent(lines), file.indent(branch)))

    draft.changes.append(only(branch.body, file.offset((branch.test.end_lineno or 0) + 1)))
    reads = code.reads[Variable(loop.scope, counter)]
    is_counted = any(not code.is_inside(each, branch.test) and position(each) > position(node) for each in reads)
    targets = [f"{counter} = {last}"] if is_counted else []
    if items is None:
        draft.changes.append(file.replace(node.iter, f"range({last})"))
    else:
        whole, names = file.operand(items), ast.unparse(item).removeprefix("(").removesuffix(")")
        targets.append(f"{names} = {whole}[-1]")
        draft.changes.append(file.replace(items if is_counted else node.iter, f"{whole}[:-1]"))
        draft.changes += [] if is_counted else [file.replace(node.target, names)]
    otherwise = only(branch.orelse, file.offset((branch.orelse or [branch])[0].lineno))
    body = splice(file.text + "\n", [otherwise], file.offset(node.body[0].lineno), draft.end_of_line(node) + 1)
    if body.strip():
        lines = "".join(f"{file.indent(branch)}{line}\n" for line in targets) + body.rstrip()
        if is_never_empty(code, node.iter):
            lines = textwrap.indent(textwrap.dedent(lines), file.indent(node))
        else:
            lines = f"{file.indent(node)}if {count} > 0:\n{lines}"
        end = file.lines_of(node).end
        draft.changes.append(Change(end, end, f"{lines}\n"))


def carry_the_last_item(draft: Draft, loop: Loop) -> None:
    """`ys = [x]`, and then `ys.append(step(ys[-1]))`."""
    code, file = draft.code, draft.file
    for statement in loop.node.body:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(name) as appended, "append"), [value], [])):
                inside = (each for each in loop.mentions(name) if code.is_inside(each, loop.node))
                reads = [code.parent(each) for each in inside if each is not appended]
            case _:
                continue
        lasts = [each for each in reads if isinstance(each, ast.Subscript) and ast.unparse(each) == f"{name}[-1]"]
        if not reads or lasts != reads or not all(isinstance(each.ctx, ast.Load) for each in lasts):
            continue
        match loop.start_of(name):
            case ast.Assign(value=ast.List([first])) as start if not isinstance(first, ast.Starred):
                last = draft.new_name("last", f"last_{name}")
                draft.changes += [file.before(start, f"{last} = {draft.source(first)}"), file.replace(first, last)]
                draft.changes += [file.replace(each, last) for each in lasts]
                draft.changes.append(file.replace(statement, f"{last} = {draft.source(value)}"))
                draft.changes.append(file.after(statement, f"{name}.append({last})"))


def carry_the_dictionary(draft: Draft, loop: Loop) -> None:
    """`state["x"] = ...` makes a new dictionary, if this one was made here and has no other name."""
    code, file = draft.code, draft.file

    def is_harmless(mention: ast.Name) -> bool:
        parent = code.parent(mention)
        if isinstance(parent, ast.Call):  # of the user's function, which is checked for effects
            return code.is_inside(mention, loop.node) and isinstance(parent.func, ast.Name)
        is_made = isinstance(parent, ast.Assign) and parent.targets == [mention] and isinstance(parent.value, ast.Dict)
        return is_made or isinstance(parent, ast.Subscript | ast.Return)

    for statement in loop.node.body:
        match statement:
            case ast.Assign([ast.Subscript(ast.Name() as whole, ast.Constant(str()) as key)], value):
                text = draft.source(value)
            case ast.AugAssign(ast.Subscript(ast.Name() as whole, ast.Constant(str()) as key), ast.Add(), value):
                text = f"{file.text_of(statement.target)} + {file.operand(value)}"
            case _:
                continue
        mentions = loop.mentions(whole.id)
        is_given = any(isinstance(each, ast.arg) for each in code.bindings[code.variable(whole)])
        if mentions and not is_given and all(map(is_harmless, mentions)):
            new = f"{whole.id} = {{**{whole.id}, {file.text_of(key)}: {text}}}"
            draft.changes.append(file.replace(statement, new))


def keep_the_last_value(draft: Draft, loop: Loop) -> None:
    """A variable that only the loop sets has no value to start a carry from, so its values are collected."""
    file, node, block = draft.file, loop.node, block_of(draft.code, loop.node)
    # With no rounds there is no last value. That is no new failure if the variable was sure to be read.
    surely_read: set[str] = set()
    for statement in block[block.index(node) + 1 :]:
        if any(isinstance(each, ast.IfExp | ast.BoolOp) or hasattr(each, "body") for each in ast.walk(statement)):
            break
        surely_read |= names_in([statement])
    always_set = set().union(*map(surely_written, node.body))
    names = [name for name in loop.lost if name in surely_read & always_set and not loop.may_be_bound_before(name)]
    lists = {name: draft.new_name(f"{name}s", f"all_{name}") for name in names}
    draft.changes += [file.before(node, f"{values} = []") for values in lists.values()]
    draft.changes += [file.after(node.body[-1], f"{values}.append({name})") for name, values in lists.items()]
    draft.changes += [file.after(node, f"{name} = {values}[-1]") for name, values in lists.items()]


def loop_over_the_arrays(draft: Draft, loop: Loop) -> None:
    """An equinox module may hold functions and flags too, which cannot be stacked."""
    file, node = draft.file, loop.node
    is_named = isinstance(node.iter, ast.Name | ast.Attribute) and not loop.targets & {*loop.lost}
    if is_named and isinstance(node.target, ast.Name) and are_like_equinox_modules(draft.code, node.iter):
        modules, arrays = file.text_of(node.iter), draft.new_name("arrays", "weights")
        keep, is_array, combine = (draft.spelled(f"equinox.{name}") for name in ("filter", "is_array", "combine"))
        draft.changes += [
            file.replace(node.target, arrays),
            file.replace(node.iter, f"{keep}({modules}, {is_array})"),
            file.before(node.body[0], f"{node.target.id} = {combine}({arrays}, {modules}[0])"),
        ]


def _is_plain_field(node: ast.AST | None) -> bool:
    """`{name}` in an f-string."""
    return isinstance(node, ast.FormattedValue) and node.conversion == -1 and not node.format_spec


def _on_a_for(step: Callable[[Draft, Loop], None]) -> Step:
    def take(draft: Draft, node: AnyLoop) -> None:
        if isinstance(node, ast.For) and (loop := Loop(draft.code, node)).can_be_a_function:
            step(draft, loop)

    return take


STEPS: tuple[Step, ...] = (
    one_statement_a_line,
    count_with_for,
    *map(_on_a_for, [peel_last_round, inline_keys, carry_the_last_item, carry_the_dictionary]),
    *map(_on_a_for, [keep_the_last_value, loop_over_the_arrays]),
)
