"""The repro as it is handed over: with the few lines that print its figure, laid out as a person would."""

import functools
import subprocess
import sys

from ruff.__main__ import find_ruff_bin

from oracles import Oracle, Sides
from oracles.builtin import CallRatio, lead_of
from reducer.passes.folding import fold
from reducer.program import knob
from reducer.program.apply import with_imports
from reducer.program.edit import Change, insert_before, rewrite, splice
from reducer.program.evidence import Evidence
from reducer.program.precedence import TUPLE, fitted, required
from reducer.program.program import KEEP, Program
from reducer.program.scopes import fresh_name
from reducer.program.slices import SETTINGS
from reducer.program.syntax import LOOPS, Node

LISTEN = "jax.monitoring.register_event_duration_secs_listener"
# Calls that are quicker than this are timed a thousand at once.
QUICK_CALL = 1e-3
# Compiling is taken out of a printed run time once it is more than one part in so many.
SHOWING = 10
# The names and strings in the added lines that no public code has, so that the leak check knows them.
NAMES = ("start", "compiling", "events", "name", "seconds", "kw", "memory_stats")
STRINGS = ("backend_compile", "compiles", "peak_bytes_in_use", "MB", "ms")


def present(program: Program, *, oracle: Oracle, evidence: Evidence, sides: Sides) -> str:
    """`evidence` and `sides` are of the same lines, maybe at another size."""
    lead, changes = lead_of(oracle), list[Change]()
    if oracle.needs.focus in ("nan", "mismatch"):
        changes = _show_values(program)
    elif isinstance(lead, CallRatio):
        quick = lead.of(lead.slow, sides) < QUICK_CALL
        changes = [change for name in program.timed for change in _time_call(program, name, lead.metric, quick)]
    elif lead and lead.metric == "compiles":
        changes = _count_compiles(program)
    elif lead and lead.metric == "peak_memory":
        changes = [
            *_awaited(_slow_statements(program, evidence)[-1], evidence),
            _at_end(program, _memory_line(sides.b.platform not in ("", "cpu"))),
        ]
    elif lead and lead.metric == "memory_growth":
        loops = [s for s in program.tree.find(*LOOPS) if evidence.is_anchor(s)]
        line = _memory_line(sides.b.platform not in ("", "cpu"))
        changes = [insert_before(loop["body"], line) for loop in loops[-1:]]
    elif lead:
        # A threshold on run time is far above what a small repro takes to compile, unless it is measured not to be.
        compiling_shows = sides.a is not None or sides.b.metrics.get("compile_time", 0) > lead.threshold / SHOWING
        changes = _stopwatch(program, evidence, lead.metric, lead.metric == "run_time" and compiling_shows)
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


def _stopwatch(program: Program, evidence: Evidence, metric: str, without_compiling: bool) -> list[Change]:
    statements, start = _slow_statements(program, evidence), fresh_name("start", program.tree.names)
    awaited = _awaited(statements[-1], evidence) if metric in ("run_time", "wall_time") else []
    before, elapsed = f"{start} = time.perf_counter()", f"time.perf_counter() - {start}"
    if without_compiling:
        spent = fresh_name("compiling", program.tree.names)
        before = f"{spent} = []\n{LISTEN}(lambda _, seconds, **kw: {spent}.append(seconds))\n{before}"
        elapsed += f" - sum({spent})"
    return [insert_before(statements[0], before), *awaited, _at_end(program, f'print(f"{{{elapsed}:.2f}} s")')]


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
    return rewrite(call.statement, line) if call.parent.kind == "Expr" else insert_before(call.statement, line)


def _first_call(program: Program, name: str) -> Node | None:
    """Of those that are made by name outside any function."""
    calls = (call for call in program.tree.find("Call") if call["func"].text.rpartition(".")[2] == name)
    return next((call for call in calls if call.scope.parent is None), None)


def _count_compiles(program: Program) -> list[Change]:
    events = fresh_name("events", program.tree.names)
    listen = f"{events} = []\n{LISTEN}(lambda name, _, **kw: {events}.append(name))"
    printed = f'print(sum("backend_compile" in name for name in {events}), "compiles")'
    first = _code(program)[0]
    imports = [s for s in first.parent.all("body") if s.start < first.start and s.text == "import jax"]
    listen = listen if imports or "jax" not in program.tree.module.scope.variables else f"import jax\n{listen}"
    return [insert_before(first, listen), _at_end(program, printed)]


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
    line = f'print("{name}", {timed}, "{"ms" if quick and metric == "time" else "s"}")'
    return [_print_for(call, line)]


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
    source = splice(source, changes).replace(KEEP, "")
    for words in (["check", "--select=I", "--fix-only"], ["format", "--line-length=100"]):
        command = [find_ruff_bin(), *words, "--isolated", "--no-cache", "--quiet", "--stdin-filename=repro.py", "-"]
        done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", cwd="/")
        source = done.stdout if done.returncode == 0 and done.stdout else source
    return source
