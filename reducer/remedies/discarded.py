"""`cond` in place of a `where` that mostly throws dear work away. That work moves into the branch that needs it."""

import ast
import textwrap
from collections.abc import Iterator

from reducer.program.edit import Change
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File, has_only
from reducer.remedies.soundness.both_branches import calls_back
from reducer.remedies.soundness.code import Code, Variable, root_of
from reducer.remedies.soundness.effects import changed_object, python_effect


def cond_for_where(case: Case) -> Iterator[Patch]:
    code = case.code
    for file, where in case.calls_at(case.finding.place, "where"):
        if len(where.args) != 3 or not has_only(where, 3):
            continue
        replaced, values = _over_whole_trees(code, file, where) or (where, where.args[1:])
        (cond, changes), moved = file.name_for("jax.lax.cond"), list[ast.AST](values)
        branches = []
        for value, name in zip(values, ("if_true", "if_false"), strict=True):
            work = _work_only_for(code, file, value)
            moved += [statement.value for statement in work]
            branches.append(_branch(file, value, work, file.fresh(name), changes))
        for index, value in enumerate(values):
            if isinstance(value, ast.Constant):  # `where` broadcasts it, and `cond` does not
                branches[index] = _filled(file, value, branches[1 - index], changes)
        changes.append(file.replace(replaced, f"{cond}({file.text_of(where.args[0])}, {', '.join(branches)})"))
        objections = (calls_back(code, each) or python_effect(code, each) for each in moved)
        # Another caller may give it an array of predicates.
        objection = next(filter(None, objections), "") or case.run_elsewhere(where)
        yield Patch("use `lax.cond` in place of `where`", file, changes, objection)


def _over_whole_trees(code: Code, file: File, where: ast.Call) -> tuple[ast.Call, list[ast.expr]] | None:
    """For `tree.map(lambda a, b: where(p, a, b), xs, ys)`: that call, and the trees in the order of `where`."""
    function = code.parent(where)
    call = code.parent(function) if isinstance(function, ast.Lambda) else None
    if not (isinstance(function, ast.Lambda) and isinstance(call, ast.Call) and "tree" in file.meaning(call.func)):
        return None
    trees = dict(zip((each.arg for each in function.args.args), call.args[1:], strict=False))
    chosen = [trees[name] for name in map(ast.unparse, where.args[1:]) if name in trees]
    return (call, chosen) if len(chosen) == 2 else None


def _branch(file: File, value: ast.expr, work: list[ast.Assign], name: str, changes: list[Change]) -> str:
    """A lambda where one line will do, and otherwise a function that has the statements with their comments."""
    if not work:
        return f"lambda: {file.text_of(value)}"
    spans = [file.lines_of(statement, with_comments_above=True) for statement in work]
    lines, statement = "".join(file.text[span.start : span.end] for span in spans), file.statement(value)
    changes += spans
    if lines.strip() == f"{file.text_of(value)} = {file.text_of(work[0].value)}":
        return f"lambda: {file.text_of(work[0].value)}"
    indent, at = file.indent(statement), file.lines_of(statement, with_comments_above=True).start
    body = textwrap.indent(f"{lines}{indent}return {file.text_of(value)}\n", "\t" if "\t" in indent else "    ")
    changes.append(Change(at, at, f"{indent}def {name}():\n{body}\n"))
    return name


def _filled(file: File, constant: ast.Constant, other_branch: str, changes: list[Change]) -> str:
    (full_like, imports), (eval_shape, more) = file.name_for("jax.numpy.full_like"), file.name_for("jax.eval_shape")
    changes += imports + more
    return f"lambda: {full_like}({eval_shape}({other_branch}), {file.text_of(constant)})"


def _work_only_for(code: Code, file: File, value: ast.expr) -> list[ast.Assign]:
    """The assignments above it that nothing else reads, and that give the same if they are made later."""
    statement = file.statement(value)
    block, scope = getattr(code.parent(statement), "body", []), code.scope_of(value)
    if statement not in block or scope is not code.scope_of(statement) or isinstance(scope, ast.Module):
        return []
    work, changed = list[ast.Assign](), set[Variable]()
    for earlier in reversed(block[: block.index(statement)]):
        if (
            isinstance(earlier, ast.Assign)
            and file.indent(earlier).isspace()
            and _serves_only(code, earlier, [value, *work])
            and changed.isdisjoint(_named_in(code, earlier.value))
        ):
            work.insert(0, earlier)
        else:
            changed.update(_changed_by(code, earlier))
    return work


def _serves_only(code: Code, assignment: ast.Assign, readers: list[ast.AST]) -> bool:
    targets = [each for target in assignment.targets for each in getattr(target, "elts", [target])]
    if not all(isinstance(each, ast.Name) and code.bindings[code.variable(each)] == [each] for each in targets):
        return False
    reads = [read for each in targets for read in code.reads[code.variable(each)]]
    return bool(reads) and all(code.is_inside(read, *readers) for read in reads)


def _named_in(code: Code, value: ast.AST) -> Iterator[Variable]:
    return (code.variable(node) for node in ast.walk(value) if isinstance(node, ast.Name | ast.Attribute))


def _changed_by(code: Code, statement: ast.stmt) -> Iterator[Variable]:
    """What it binds or changes in place. A call that is made for its effect may change all that it is given."""
    if isinstance(statement, ast.Expr):
        yield from (each for each in _named_in(code, statement) if code.bindings[each])
    for node in ast.walk(statement):
        target = root_of(changed) if (changed := changed_object(code, node)) else node
        if isinstance(target, ast.Name) and (changed or not isinstance(target.ctx, ast.Load)):
            yield code.variable(target)
