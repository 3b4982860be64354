"""What triage does about a side A that is a commit: the *base* of the change that is checked."""

from dataclasses import replace

from oracles.parse import parse
from reducer.history.repository import Repository
from reducer.progress import Progress
from reducer.report.blame import Blame
from reducer.workflows import tree_runs
from reducer.workflows.options import Options
from reducer.workflows.subject import prepare

GIT = "git:"


def commit_in(side: tuple[str, ...]) -> str:
    """Its `git:REF`, if it has one."""
    return next((spec for spec in reversed(side) if spec.startswith(GIT)), "")


def without_commit(side: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(spec for spec in side if not spec.startswith(GIT))


def side_a(options: Options) -> tuple[str, ...]:
    """With the releases that the base pins, where the change has moved a pin. Else both sides would run the new one."""
    base, tip = commit_in(options.a), commit_in(options.b)
    if not base:
        return options.a
    if not parse(options.oracle).needs.two_sides:
        # The base is then only where the search for the guilty change begins.
        return without_commit(options.a)
    subject = prepare(replace(options, oracle="", a=()), Progress())
    with Repository.around(subject.entry.path.parent) as repository:
        good = repository.commit(ref_of(base)).tree
        bad = (repository.commit(ref_of(tip)) if tip else repository.working_tree([])).tree
        pinned = tree_runs.pins_between(repository, good, bad, subject).of(good)
    wanted = {name: pinned[name] for name in pinned and pinned.keys() & tree_runs.installable(subject)}
    return (*tree_runs.pins_to_install(subject, wanted), *options.a)


def as_a_pair(options: Options, found: Blame) -> Options | None:
    """Sides that differ in the guilty hunks alone, so that no other change of the branch gets into the repro."""
    if not (found.pair_oracle and found.stretch):
        return None
    shared, commit = without_commit(options.b), GIT + found.stretch.good.id
    a, b = ((*shared, *found.forms[side].pins, commit) for side in "ab")
    patches = {side: form.patch for side, form in found.forms.items()}
    return replace(options, oracle=found.pair_oracle, a=a, b=b, patches=patches, in_one_function=bool(found.function))


def ref_of(spec: str) -> str:
    return spec.removeprefix(GIT) or "HEAD"
