"""The user's own pytree class, and one instance of it that goes through a jitted identity again and again."""

from collections.abc import Iterator

from reducer.findings.finding import Finding
from reducer.program.apply import swept, with_imports
from reducer.program.edit import delete, rewrite, splice
from reducer.program.evidence import Evidence
from reducer.program.joining import joined
from reducer.program.liveness import ASSIGNMENTS, Liveness, head
from reducer.program.program import Program
from reducer.program.scopes import fresh_name
from reducer.program.slices import SETTINGS, Slice
from reducer.program.syntax import DEFINITIONS, Node

CONSTRUCTORS = ("__init__", "__post_init__")


def rebuilt_pytrees(finding: Finding, evidence: Evidence) -> Iterator[str]:
    """Of the classes whose instances were made over and over, the one that the finding's stack goes through."""
    tree = evidence.program.tree
    rounds = {cls: _times_rebuilt(cls, finding, evidence) for cls in tree.find("ClassDef")}
    rebuilt = [cls for cls in rounds if rounds[cls] > 1 and cls.parent in tree.top_levels]
    cls = max(rebuilt, key=lambda cls: (_lines_in(cls, finding), rounds[cls]), default=None)
    if cls and (construction := _construction(cls, evidence)):
        candidate = _with_loop_as_main(cls, construction, rounds[cls], evidence)
        candidate = joined(candidate) if candidate.modules else with_imports(candidate)
        # Nothing reads what the constructor computes, and that is the very cost.
        pins = frozenset(head(statement) for method in cls.find("FunctionDef") for statement in method.all("body"))
        yield swept(_without_other_registrations(candidate, pins), pins).source


def _times_rebuilt(cls: Node, finding: Finding, evidence: Evidence) -> int:
    methods = [method for method in cls.find("FunctionDef") if method.name in (*CONSTRUCTORS, finding.subject)]
    return max((evidence.times_run(method["body"]) or 0 for method in methods), default=0)


def _lines_in(cls: Node, finding: Finding) -> int:
    """How many lines of the finding's stack it has. Their numbers are of other files, so their text has to tell."""
    text = "".join(cls.text.split())
    return sum("".join(line.text.partition("#")[0].split()) in text for line in finding.stack if line.text)


def _construction(cls: Node, evidence: Evidence) -> Node | None:
    """The call that made an instance least often, which is the program's own rather than the one in unflattening."""
    calls = [
        call
        for call in evidence.program.tree.find("Call")
        if call["func"].text.rpartition(".")[2] == cls.name or call["func"].text == "cls" and cls.contains(call)
        if evidence.times_evaluated(call)
    ]
    return min(calls, key=evidence.times_evaluated, default=None)


def _with_loop_as_main(cls: Node, construction: Node, rounds: int, evidence: Evidence) -> Program:
    program = evidence.program
    *earlier, last = next(reversed(program.tree.top_levels)).all("body")
    state, step = (fresh_name(stem, program.tree.module.scope) for stem in ("state", "step"))
    lines = [
        Slice(program, evidence, last, []).constructing(state, cls, construction),
        f"{step} = jax.jit(lambda x: x)",
        f"for _ in range({rounds}):",
        f"    {step}({state})",
    ]
    dropped = [delete(statement) for statement in earlier if not _sets_the_stage(statement)]
    return program.with_source(splice(program.source, [*dropped, rewrite(last, "\n".join(lines))]))


def _without_other_registrations(program: Program, pins: frozenset[str]) -> Program:
    """A call that registers a class would keep it alive, though nothing else needs that class."""
    calls = [s for s in program.tree.module.all("body") if s.kind == "Expr" and _registers(s) and s["value"].positional]
    bare = program.with_source(splice(program.source, map(delete, calls)))
    needed = {statement.name for statement in Liveness(bare.tree, pins).live if statement.kind == "ClassDef"}
    others = [call for call in calls if _is_own_class(cls := call["value"].positional[0]) and cls.text not in needed]
    return program.with_source(splice(program.source, map(delete, others)))


def _is_own_class(node: Node) -> bool:
    return node.kind == "Name" and not node.qualified


def _registers(statement: Node) -> bool:
    return any(call.callee.startswith("jax.tree_util.register_") for call in statement.find("Call"))


def _sets_the_stage(statement: Node) -> bool:
    """Those of these that the class does not need are swept away afterwards."""
    return (
        statement.kind in (*DEFINITIONS, *ASSIGNMENTS) or statement.text.startswith(SETTINGS) or _registers(statement)
    )
