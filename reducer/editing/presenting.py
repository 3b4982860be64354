"""The repro as it is handed over: with the few lines that print its figure, laid out as a person would."""

import functools
import subprocess
import sys

from ruff.__main__ import find_ruff_bin

from oracles import Oracle, Sides
from oracles.builtin import CallRatio, Comparison, lead_of
from reducer.editing import inspecting
from reducer.passes.folding import fold
from reducer.program import knob
from reducer.program.apply import with_imports
from reducer.program.edit import Change, insert_before, rewrite, splice, text_with
from reducer.program.evidence import Evidence
from reducer.program.precedence import TUPLE, fitted, required
from reducer.program.program import KEEP, Program
from reducer.program.scopes import Variable, fresh_name
from reducer.program.slices import SETTINGS
from reducer.program.syntax import LOOPS, Node

LOG_COMPILES = 'jax.config.update("jax_log_compiles", True)'
# Calls that are quicker than this are timed a thousand at once.
QUICK_CALL = 1e-3
# Compiling gets a warm-up call of its own once it is more than this share of the run time.
NOTABLE_COMPILING = 0.1
# What the first of two calls prints before its time.
WARM_UP = "warm-up"
# The names and strings in the added lines that no public code has, so that the leak check knows them.
NAMES = ("start", "name", "memory_stats", "_cache_size", *inspecting.NAMES)
STRINGS = ("jax_log_compiles", "compiles", WARM_UP, "timed", "peak_bytes_in_use", "MB", *inspecting.PATTERNS.values())


def present(program: Program, *, oracle: Oracle, evidence: Evidence, sides: Sides) -> str:
    """`evidence` and `sides` are of the same lines, maybe at another size."""
    lead, changes = lead_of(oracle), list[Change]()
    if oracle.needs.focus in ("nan", "mismatch"):
        changes = _show_values(program)
    elif isinstance(lead, CallRatio):
        quick = lead.of(lead.slow, sides) < QUICK_CALL
        changes = [change for name in program.timed for change in _time_call(program, name, lead.metric, quick)]
    elif lead and lead.metric == "compiles":
        changes = _count_compiles(program, evidence, sides) or _log_compiles(program)
    elif lead and lead.metric == "collective_bytes":
        sent = evidence.culprit.collectives
        kind = max(inspecting.PATTERNS, key=lambda kind: sent.get(kind, 0))
        changes = inspecting.print_collectives(_slow_statements(program, evidence)[-1], kind)
    elif lead and lead.metric == "peak_memory" and sides.b.target:
        in_results = evidence.culprit.output_bytes > evidence.culprit.temp_bytes
        changes = inspecting.print_memory(_slow_statements(program, evidence)[-1], in_results)
    elif lead and lead.metric == "peak_memory":
        changes = [
            *_awaited(_slow_statements(program, evidence)[-1], evidence),
            _at_end(program, _memory_line(sides.b.platform not in ("", "cpu"))),
        ]
    elif lead and lead.metric == "memory_growth":
        loops = [s for s in program.tree.find(*LOOPS) if evidence.is_anchor(s)]
        line = _memory_line(sides.b.platform not in ("", "cpu"))
        changes = [insert_before(loop["body"], line) for loop in loops[-1:]]
    elif lead and _needs_a_warm_up(lead, sides) and (statement := _repeatable_call(program, evidence)):
        changes = _warm_up_and_time(program, statement, evidence)
    elif lead:
        changes = _stopwatch(program, evidence, lead.metric)
    return laid_out(with_imports(_with_knob_in_place(program.with_source(splice(program.source, changes)))).source)


def _code(program: Program) -> list[Node]:
    """The top-level statements after the imports and settings."""
    body = next(reversed(program.tree.top_levels)).all("body")
    preamble = [
        i
        for i, s in enumerate(body[:-1])
        if s.kind in ("Import", "ImportFrom") or s.text.startswith((*SETTINGS, f"{program.knob} = "))
    ]
    return body[max(preamble, default=-1) + 1 :]


def _slow_statements(program: Program, evidence: Evidence) -> list[Node]:
    tree = program.tree
    running = [s for s in _code(program) if s.kind not in ("FunctionDef", "ClassDef")] or _code(program)
    before = [
        s
        for s in running
        if evidence.anchor_lines and tree.line_of(s.end) < evidence.anchor_lines[0] and s.kind != "Expr"
    ]
    return running[len(before) :] or running


def _awaited(statement: Node, evidence: Evidence) -> list[Change]:
    while statement.kind in ("For", "With"):
        statement = statement.all("body")[-1]
    if statement.kind not in ("Expr", "Assign") or "block_until_ready" in statement.text:
        return []
    values = evidence.values(statement["value"])
    if statement["value"].callee == "print" or values and all(value.kind == "plain" for value in values):
        return []
    start, end = statement["value"].outer
    return [Change(start, start, "jax.block_until_ready("), Change(end, end, ")")]


def _at_end(program: Program, line: str) -> Change:
    return Change(len(program.source), len(program.source), f"{_code(program)[-1].indent}{line}\n")


def _stopwatch(program: Program, evidence: Evidence, metric: str) -> list[Change]:
    statements, start = _slow_statements(program, evidence), fresh_name("start", program.tree.names)
    awaited = _awaited(statements[-1], evidence) if metric in ("run_time", "wall_time") else []
    printed = f'print(f"{{time.perf_counter() - {start}:.2f}} s")'
    return [insert_before(statements[0], f"{start} = time.perf_counter()"), *awaited, _at_end(program, printed)]


def _needs_a_warm_up(lead: Comparison, sides: Sides) -> bool:
    """Whether compiling would show in a printed run time. Of two sides, it shows first on the fast one."""
    if lead.metric != "run_time":
        return False
    side, run_time = (sides.a, sides.a["run_time"]) if sides.a else (sides.b, lead.threshold)
    return side.metrics.get("compile_time", 0.0) > NOTABLE_COMPILING * run_time


def _repeatable_call(program: Program, evidence: Evidence) -> Node | None:
    """The one slow statement, if running it again does the same work and compiles nothing."""
    statement, *others = _slow_statements(program, evidence)
    is_one_direct_call = statement.kind in ("Expr", "Assign") and not others and len(evidence.anchor_lines) <= 1
    makes_a_function = statement.find("Lambda") or any(call["func"].kind == "Call" for call in statement.find("Call"))
    consumes_its_arguments = "donate_arg" in program.source
    return statement if is_one_direct_call and not (makes_a_function or consumes_its_arguments) else None


def _warm_up_and_time(program: Program, statement: Node, evidence: Evidence) -> list[Change]:
    """Both calls print their time, since the oracle counts both. They come from one line, as the one call did."""
    name, start = (fresh_name(word, program.tree.names) for word in ("name", "start"))
    lines = [
        f'for {name} in "{WARM_UP}", "timed":',
        f"    {start} = time.perf_counter()",
        f"    {text_with(statement, _awaited(statement, evidence))}",
        f'    print({name}, f"{{time.perf_counter() - {start}:.3f}} s")',
    ]
    return [rewrite(statement, "\n".join(lines))]


def _show_values(program: Program) -> list[Change]:
    """Prints what the two callables give, or else the last result, from the same random numbers in every run."""
    calls = [call for name in program.timed if (call := _first_call(program, name))]
    changes = [_print_for(call, f"print({call.text})") for call in calls if call.parent.parent.callee != "print"]
    last = _code(program)[-1]
    while last.kind in ("For", "With", "If"):
        last = last.all("body")[-1]
    if not calls and last.kind == "Expr" and last["value"].callee != "print":
        changes.append(rewrite(last, f"print({last['value'].text})"))
    elif not calls and last.kind == "Assign":
        changes.append(Change(last.lines[1], last.lines[1], f"{last.indent}print({last['targets'].text})\n"))
    drawn = [call for call in program.tree.find("Call") if call.callee.startswith("numpy.random.")]
    if drawn and not any(call.callee.endswith(("seed", "default_rng", "RandomState")) for call in drawn):
        changes.append(insert_before(_code(program)[0], f"{drawn[0]['func'].text.rpartition('.')[0]}.seed(0)"))
    return changes


def _print_for(call: Node, line: str) -> Change:
    """In place of a statement that only makes the call, and perhaps waits for it."""
    statement = call.statement
    waiting = (f"{call.text}.block_until_ready()", f"jax.block_until_ready({call.text})")
    is_all_it_does = call.parent.kind == "Expr" or statement.text in waiting
    return rewrite(statement, line) if is_all_it_does else insert_before(statement, line)


def _first_call(program: Program, name: str) -> Node | None:
    """Of those that are made by name outside any function."""
    calls = (call for call in program.tree.find("Call") if call["func"].text.rpartition(".")[2] == name)
    return next((call for call in calls if call.scope.parent is None), None)


def _count_compiles(program: Program, evidence: Evidence, sides: Sides) -> list[Change]:
    """If all compiles are of one function that is jitted once and called directly, its cache has an entry for each."""
    jits = [node for node in program.tree.find("Attribute") if node.text == "jax.jit"]
    if (
        len(jits) != 1
        or evidence.culprit.compiles != sides.b.metrics.get("compiles")
        or "clear_cache" in program.source
    ):
        return []
    made = jits[0].statement
    if made.parent.kind != "Module":
        return []
    if made.kind == "FunctionDef" and any(outermost.contains(jits[0]) for outermost in made.all("decorators")[:1]):
        name = made["name"]
    elif made.kind == "Assign" and made["value"].callee == "jax.jit":
        name = made["targets"]
    else:
        return []
    is_counted = name.kind == "Name" and name.variable and _is_only_called_at_the_top(name.variable)
    return [_at_end(program, f'print({name.text}._cache_size(), "compiles")')] if is_counted else []


def _is_only_called_at_the_top(function: Variable) -> bool:
    """A call inside a function may be traced, as under `vmap`, and then it adds nothing to the cache."""
    return len(function.bindings) == 1 and all(
        use.parent.kind == "Call" and use.parent["func"] is use and use.scope.frame.parent is None
        for use in function.uses
    )


def _log_compiles(program: Program) -> list[Change]:
    """jax's own log counts every compile, whichever function or library asks for it, and gives its shapes."""
    first = _code(program)[0]
    is_imported = any(s.start < first.start and s.text == "import jax" for s in first.parent.all("body"))
    is_imported_too_late = not is_imported and "jax" in program.tree.module.scope.variables
    return [insert_before(first, f"import jax\n{LOG_COMPILES}" if is_imported_too_late else LOG_COMPILES)]


def _memory_line(on_device: bool) -> str:
    per_megabyte = "10**6" if sys.platform == "darwin" else "977"  # Linux counts in KiB
    peak = f"resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // {per_megabyte}"
    peak = 'jax.devices()[0].memory_stats()["peak_bytes_in_use"] // 10**6' if on_device else peak
    return f'print({peak}, "MB")'


def _time_call(program: Program, name: str, metric: str, quick: bool) -> list[Change]:
    if (call := _first_call(program, name)) is None:
        return []
    if metric == "compile_time":
        timed = f"timeit.timeit(lambda: {call.text}, number=1)"
    else:
        timed = f"min(timeit.repeat(lambda: jax.block_until_ready({call.text}), number={1000 if quick else 1}))"
    return [_print_for(call, f'print("{name}", {timed})')]


def _with_knob_in_place(program: Program) -> Program:
    """A reader who wants to try another size should have one number to change, below the imports."""
    setting, uses = knob.setting(program), knob.uses(program)
    if setting is None or len(uses) < 2 or program.modules:
        fixed = knob.fixed(program)
        folds = [edit for edit in fold(fixed, Evidence(fixed)) if edit.changes[0].text.isdecimal()] if setting else []
        return fixed.with_source(splice(fixed.source, [edit.changes[0] for edit in folds]))
    first, name = _code(program)[0], "n" if "n" not in program.tree.names else program.knob
    if any(use.start < first.start for use in uses):
        return program
    moved = [Change(*setting.span(), ""), insert_before(first, f"{name} = {setting[1]}")]
    return program.with_source(splice(program.source, [*moved, *(Change(use.start, use.end, name) for use in uses)]))


@functools.lru_cache(maxsize=8)
def laid_out(source: str) -> str:
    changes = []
    for node in Program(source).tree.nodes:
        bare_tuple = node.kind == "Tuple" and len(node.children) > 1 and required(node) <= TUPLE
        if node.parens and (
            bare_tuple or node.kind != "GeneratorExp" and fitted(node.text, node) == node.text and node.text
        ):
            changes += [Change(node.outer[0], node.start, ""), Change(node.end, node.outer[1], "")]
        if node.kind == "Integer" and node.text.isdecimal() and len(node.text) > 5:
            changes.append(Change(node.start, node.end, f"{int(node.text):_}"))
    return formatted(splice(source, changes).replace(KEEP, ""))


@functools.cache
def _ruff() -> str:
    return find_ruff_bin()


def formatted(source: str) -> str:
    for words in (["check", "--select=I", "--fix-only"], ["format", "--line-length=100"]):
        command = [_ruff(), *words, "--isolated", "--no-cache", "--quiet", "--stdin-filename=repro.py", "-"]
        done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", cwd="/")
        source = done.stdout if done.returncode == 0 and done.stdout else source
    return source
