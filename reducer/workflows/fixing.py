"""`reduce fix`: write the twins of the program's findings into its source, and offer only what was measured to work."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from oracles.builtin import SideRatio, lead_of
from oracles.faults import Wrong
from reducer import deadline
from reducer.errors import ReduceError
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Basis
from reducer.progress import Progress
from reducer.remedies import LESS_CONTROL_FLOW, REMEDIES
from reducer.trials import environment
from reducer.trials.runner import Runner
from reducer.workflows.baseline import Baseline
from reducer.workflows.checking import (
    WITHIN_BUDGET,
    Checked,
    as_checked,
    changed_packages,
    diagnosed,
    local_runner,
    prepared_in_time,
)
from reducer.workflows.investigating import Diagnosis, inquiry_for
from reducer.workflows.mending import TOO_LONG, Mender
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject
from reducer.workflows.users_files import UsersFiles

DEFAULT_BUDGET = 600.0
# A check leaves out experiments to answer quickly. Here one more twin is worth this share of the budget.
EXPERIMENTS_SHARE = 0.25


@dataclass(frozen=True)
class Fixed:
    status: str
    """fixed, not_slow or unfixed."""
    lines: list[str]
    diff: bytes = b""


def fix(options: Options, progress: Progress) -> Fixed:
    options = replace(options, budget=f"{options.budget_seconds or DEFAULT_BUDGET:f}", explain=True)
    started, seconds_left = time.monotonic(), options.countdown()
    subject = prepared_in_time(options, progress)
    if isinstance(subject.oracle, Wrong):
        raise ReduceError(
            f"`reduce fix` mends only slowdowns. For '{subject.oracle}', `reduce check` names the line, "
            "and `reduce` makes a repro."
        )
    with local_runner(subject, progress) as runner, TemporaryDirectory(prefix="reduce-") as folder:
        baseline, found = _diagnosed_in_depth(subject, runner, progress, started)
        checked = as_checked(subject, baseline, found, runner.trials)
        lines = [checked.message, *_why(checked)]
        if baseline.timed_out:
            return Fixed("unfixed", [*lines, TOO_LONG])
        if not baseline.verdict.holds:
            return Fixed("not_slow", [checked.message])
        findings = [*_of_side_b_alone(subject, baseline, found.findings, progress, started), *found.findings]
        files = UsersFiles(subject, baseline)
        mender = Mender(files, findings, baseline, runner, progress, Path(folder).resolve())
        with deadline.within(seconds_left):
            is_cured = mender.mend()
            lines += [*dict.fromkeys(mender.refused), *_release(subject)]
            if not is_cured:
                return Fixed(
                    "unfixed",
                    [*lines, "No patch was found that makes it fast and keeps its results.", *mender.advice()],
                )
        root = files.root(mender.texts)
        where = [f"Its paths begin at {root}: apply it there."] if root != subject.cwd else []
        return Fixed("fixed", [*lines, mender.summary, *where], files.diff(mender.texts))


def has_a_patch(subject: Subject, baseline: Baseline, finding: Finding) -> bool:
    """Whether `fix` has a sound patch to try on the user's own files, for a finding whose way out is known.

    It runs nothing. A difference between two sides and a distance from a limit have only guesses, which do not count.
    """
    if finding.contrast is None or finding.contrast.basis is Basis.SIDE:
        return False
    is_a_guess = REMEDIES.get(finding.mechanism) is LESS_CONTROL_FLOW
    files = UsersFiles(subject, baseline)
    found = files.patches([finding], files.written, baseline.sides.b)
    return not is_a_guess and any(not patch.is_only_advice for _, patch in found)


def _diagnosed_in_depth(
    subject: Subject, runner: Runner, progress: Progress, started: float, suspects: tuple[str, ...] = ()
) -> tuple[Baseline, Diagnosis]:
    with inquiry_for(subject, suspects, EXPERIMENTS_SHARE * (subject.options.budget_seconds or 0.0)) as inquiry:
        return diagnosed(subject, runner, progress, replace(WITHIN_BUDGET, diagnose=True, inquiry=inquiry), started)


def _of_side_b_alone(
    subject: Subject, baseline: Baseline, differences: Sequence[Finding], progress: Progress, started: float
) -> list[Finding]:
    """Under two sides, no twin or setting of XLA's is tried. So they are sought here, for the functions that differ."""
    differing = tuple(dict.fromkeys(finding.function for finding in differences))
    if not (differing and isinstance(lead_of(baseline.oracle), SideRatio)):
        return []
    alone = replace(subject, sides={"b": subject.sides["b"]}, oracle=baseline.against_threshold().oracle)
    with local_runner(alone, progress) as runner:
        findings = _diagnosed_in_depth(alone, runner, progress, started, differing)[1].findings
    return [finding for finding in findings if finding.function in differing]


def _why(checked: Checked) -> list[str]:
    """The first finding, and whose matter it is."""
    if not checked.diagnosis.findings:
        return []
    finding = checked.diagnosis.findings[0]
    return [checked.wording.says(finding), *checked.wording.whose(finding)]


def _release(subject: Subject) -> list[str]:
    changed = changed_packages(subject)[:1]
    versions = environment.inspect(subject.sides["a"].python).versions if changed else {}
    return [
        f"It is fast with {name}=={versions[name]}; `reduce bisect` finds the release that made it slow."
        for name in changed
    ]
