"""`reduce fix`: try the remedies on copies of the user's files, and offer only what was measured to work."""

import contextlib
import functools
import os
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from oracles import Sides
from oracles.builtin import CallRatio, lead_of
from oracles.faults import Wrong
from oracles.gauges import gauge_for
from oracles.gauges.base import ROOM
from oracles.units import show
from reducer import deadline, remedies
from reducer.acceptance.agreement import Agreement, why_unfinished
from reducer.acceptance.closeness import TOLERANCE
from reducer.acceptance.gain import no_gain
from reducer.acceptance.harm import harm
from reducer.errors import ReduceError
from reducer.program.place import PROGRAM_FILE
from reducer.progress import Progress
from reducer.remedies import flags
from reducer.remedies.case import Case, Patch
from reducer.remedies.file import File
from reducer.report import diffs
from reducer.trials import environment
from reducer.trials.runner import Runner
from reducer.workflows import reducing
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
from reducer.workflows.options import Options
from reducer.workflows.patch_runs import PatchRuns, Texts
from reducer.workflows.subject import Subject

MAX_REMEDIES = 3
OUT_OF_BUDGET = "The budget ran out before every remedy was tried and checked. Give a larger --budget."
TOO_LONG = (
    "The program did not end within the budget, so no patch's results could be compared. "
    "Give a larger --budget, or arguments for a shorter run."
)


@dataclass(frozen=True)
class Fixed:
    status: str
    """fixed, not_slow or unfixed."""
    lines: list[str]
    diff: bytes = b""


def fix(options: Options, progress: Progress) -> Fixed:
    options = replace(options, budget=f"{options.budget_seconds or reducing.DEFAULT_BUDGET:f}")
    started, seconds_left = time.monotonic(), options.countdown()
    subject = prepared_in_time(options, progress)
    if isinstance(subject.oracle, Wrong):
        raise ReduceError(
            f"`reduce fix` mends only slowdowns. For '{subject.oracle}', `reduce check` names the line, "
            "and `reduce` makes a repro."
        )
    with local_runner(subject, progress) as runner, TemporaryDirectory(prefix="reduce-") as folder:
        baseline, found = diagnosed(subject, runner, progress, replace(WITHIN_BUDGET, diagnose=True), started)
        checked = as_checked(subject, baseline, found, runner.trials)
        verdict, diagnosis = checked.message, _why(checked)
        if baseline.timed_out:
            return Fixed("unfixed", [verdict, *diagnosis, TOO_LONG])
        if not baseline.verdict.holds:
            return Fixed("not_slow", [verdict])
        mender = _Mender(subject, baseline, runner, progress, Path(folder).resolve())
        with deadline.within(seconds_left):
            is_cured = mender.mend()
        lines = [verdict, *diagnosis, *dict.fromkeys(mender.refused), *_release(subject)]
        if is_cured:
            where = [f"Its paths begin at {mender.root}: apply it there."] if mender.root != subject.cwd else []
            return Fixed("fixed", [*lines, mender.summary, *where], mender.diff)
    lines.append("No patch was found that makes it fast and keeps its results.")
    if not changed_packages(subject) and seconds_left() > reducing.PATIENCE_RUNS * baseline.seconds:
        oracle = options.oracle if ".py:" in options.oracle or options.test else str(baseline.oracle)
        rest = replace(options, oracle=oracle, budget=f"{seconds_left():.0f}")
        lines += _on_a_repro(rest, progress, mender.unsafe)
    return Fixed("unfixed", lines)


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


def _on_a_repro(options: Options, progress: Progress, unsafe: Collection[str]) -> list[str]:
    """A rewrite that no rule can make safely in the user's code may still be shown, and measured, on a few lines."""
    with TemporaryDirectory(prefix="reduce-") as folder:
        reduced = reducing.reduce_program(replace(options, out=f"{folder}/repro", keep_names=True), progress)
    why = reduced.result.get("explanation", {})
    if not (rewrites := [item for item in why.get("rewrites", ()) if item["rewrite"] not in unsafe]):
        return ["Nor does another known rewrite help its repro."] if reduced.out else []
    lines = [
        "",
        "Reduced, the program is:",
        "",
        reduced.repro,
        "Those lines stand for these of yours:",
        *reduced.origins,
    ]
    for item in rewrites:
        before, after = (show(figure, reduced.result["unit"]) for figure in (why["figure"], item["figure"]))
        lines += ["", f"At a small size, it goes from {before} to {after} if you {item['rewrite']}:", item["diff"]]
    return lines


class _Mender:
    """Remedies that each help are taken one after another, until the oracle no longer holds."""

    def __init__(self, subject: Subject, baseline: Baseline, runner: Runner, progress: Progress, folder: Path) -> None:
        self.subject, self.oracle, self.progress = subject, baseline.oracle, progress
        self.runs = PatchRuns(subject, baseline, runner, folder)
        self.written = self.runs.written
        self.agreement = Agreement(folder, functools.partial(self.runs.outcome, self.written))
        self.texts: Texts = self.written
        self.refused, self.taken = list[str](), list[str]()
        self.unsafe = set[str]()
        """The advice that might break this program, however well it does on a repro."""

    def mend(self) -> bool:
        if problem := self._nothing_to_compare_with():
            self.refused.append(problem)
            return False
        try:
            while len(self.taken) < MAX_REMEDIES and any(map(self._try, self._patches())):
                if self._is_cured():
                    self._drop_needless_parts()
                    return True
        except deadline.OutOfTime:
            self.refused.append(OUT_OF_BUDGET)
        if self.taken:
            self.refused.append(
                f"It helps, but not enough, to {self._advice}{self._figures(self.written, self.texts)}."
            )
        return False

    def _drop_needless_parts(self) -> None:
        """A later part may do an earlier one's work too. The others are then made anew without it, and judged again."""
        for part in list(dict.fromkeys(self.taken))[:-1]:
            whole, refused = (self.texts, self.taken), list(self.refused)
            others = set(self.taken) - {part}
            self.texts, self.taken, is_cured = self.written, [], False
            with contextlib.suppress(deadline.OutOfTime):  # the whole patch has passed, and stands
                while not is_cured and len(self.taken) < MAX_REMEDIES:
                    if not any(self._try(patch) for patch in self._patches() if patch.advice in others):
                        break
                    is_cured = self._is_cured()
            self.refused = refused
            if not is_cured:
                self.texts, self.taken = whole

    def _nothing_to_compare_with(self) -> str:
        try:
            if self.runs.sides(self.written):
                return ""
        except deadline.OutOfTime:
            return TOO_LONG
        return f"No patch's results could be compared: {why_unfinished(self.runs.original)}"

    @property
    def _advice(self) -> str:
        return ", and ".join(dict.fromkeys(self.taken))

    def _sides(self, texts: Texts) -> Sides:
        sides = self.runs.sides(texts)
        assert sides, "only of texts that have run"
        return sides

    def _patches(self) -> Iterator[Patch]:
        files, main, sides = {}, str(self.subject.entry.path), self._sides(self.texts)
        for path, text in self.texts.items():
            with contextlib.suppress(SyntaxError):  # newer than this Python
                files[PROGRAM_FILE if path == main else path] = File(path, text)
        gauge = gauge_for(self.oracle, sides)
        culprit = gauge.cause.culprit if gauge.cause.culprit.stack else sides.b.culprit("wall_time")
        if isinstance(lead := lead_of(self.oracle), CallRatio):
            culprit = next((each for each in sides.b.computations if each.name == lead.slow), culprit)
        jaxlib = environment.inspect(self.subject.sides["b"].python).versions.get("jaxlib", "")
        case = Case(files, sides.b, culprit, gauge.focus, jaxlib)
        for remedy in (*remedies.SAFE, flags.set_xla_flag):
            yield from remedies.patches(remedy, case)

    def _try(self, patch: Patch) -> bool:
        if patch.objection:
            self.unsafe.add(patch.advice)
            self.refused.append(f"It may not be safe to {patch.advice}: {patch.objection}.")
            return False
        deadline.check(needed=self.runs.original.seconds)
        if patch.xla_flag and flags.is_unheeded(patch.xla_flag, self.runs.stderr_with(patch.xla_flag)):
            return False
        self.progress.stage(f"trying to {patch.advice}")
        texts = {**self.texts, patch.file.path: patch.text}
        problem = self._does_not_help(texts)
        if not problem and (problem := self._does_damage(texts)):
            self.unsafe.add(patch.advice)
        if problem:
            self.refused.append(f"Tried to {patch.advice}: {problem}.")
            return False
        self.texts = texts
        self.taken.append(patch.advice)
        return True

    def _does_not_help(self, texts: Texts) -> str:
        if (trial := self.runs.watched(texts)).error and not trial.stopped:
            return "the program fails with it"
        before, after = (functools.partial(self.runs.sides, each) for each in (self.texts, texts))
        problem = no_gain(self.oracle, before, after)
        return problem and problem + self._figures(self.texts, texts)

    def _does_damage(self, texts: Texts) -> str:
        """Against the user's own files, so that small changes cannot add up."""
        before, after = (functools.partial(self.runs.timed, each) for each in (self.written, texts))
        return self.agreement.difference(self.runs.outcome(texts)) or harm(before, after)

    def _is_cured(self) -> bool:
        """A time that is near the threshold is measured once more."""
        verdict = self.oracle.judge(self._sides(self.texts))
        if verdict.holds or not verdict.noisy or verdict.margin < 1 / ROOM:
            return not verdict.holds
        again = self.runs.sides(self.texts, 1)
        return again is not None and not self.oracle.judge(again).holds

    def _figures(self, before: Texts, after: Texts, template: str = " ({} before, {} after)") -> str:
        lead, old, new = lead_of(self.oracle), self.runs.sides(before), self.runs.sides(after)
        if not (lead and old and new):
            return ""
        return template.format(show(lead.figure(old), lead.unit), show(lead.figure(new), lead.unit))

    @property
    def summary(self) -> str:
        return (
            f"The patch: {self._advice}.{self._figures(self.written, self.texts, ' It goes from {} to {}.')} "
            f"`{self.oracle}` no longer holds, and no phase is slower. All that the program prints, writes and "
            f"ends with agrees, each number to within {TOLERANCE:.2%} or its own noise."
        )

    @property
    def _changed(self) -> list[str]:
        return [path for path, text in self.texts.items() if text != self.written[path]]

    @property
    def root(self) -> Path:
        """`patch` takes no path that leads out of its folder."""
        return Path(os.path.commonpath([self.subject.cwd, *(Path(path).resolve().parent for path in self._changed)]))

    @property
    def diff(self) -> bytes:
        return b"".join(diffs.unified(Path(p), self.written[p], self.texts[p], self.root) for p in self._changed)
