"""Tries the findings' patches on copies of the user's files, and keeps those that help and do no damage."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from oracles import Sides
from oracles.builtin import lead_of
from oracles.units import show
from reducer import deadline
from reducer.acceptance.agreement import CHANGES, Agreement, why_unfinished
from reducer.acceptance.gain import no_gain
from reducer.acceptance.harm import harm
from reducer.findings.finding import Finding
from reducer.progress import Progress
from reducer.remedies import flags
from reducer.remedies.case import Patch
from reducer.report import diffs
from reducer.targets.shrinking import NO_SIZE_RUNS
from reducer.trials.runner import Runner
from reducer.workflows.baseline import Baseline
from reducer.workflows.patch_runs import PatchRuns
from reducer.workflows.users_files import Texts, UsersFiles

MAX_REMEDIES = 3
# Measuring the gain of a piece of advice costs a run of the program, so only so many are tried, and shown.
ADVICE_TRIED, ADVICE_SHOWN = 4, 2
# A time below this share of the threshold, or as far above it, is not measured again.
CLEARLY_BELOW = 2 / 3
OUT_OF_BUDGET = "The budget ran out before every remedy was tried and checked. Give a larger --budget."
TOO_LONG = (
    "The program did not end within the budget, so no patch's results could be compared. "
    "Give a larger --budget, or arguments for a shorter run."
)


class Part(NamedTuple):
    """Of the whole patch."""

    finding: Finding
    advice: str


class Mender:
    """Remedies that each help are taken one after another, until the oracle no longer holds."""

    def __init__(
        self,
        files: UsersFiles,
        findings: Sequence[Finding],
        baseline: Baseline,
        runner: Runner,
        progress: Progress,
        folder: Path,
    ) -> None:
        self.files, self.findings, self.oracle, self.progress = files, findings, baseline.oracle, progress
        self.written = files.written
        self.runs = PatchRuns(files.subject, baseline, self.written, runner, folder)
        self.agreement = Agreement(folder, functools.partial(self.runs.outcome, self.written))
        self.texts: Texts = self.written
        self.refused, self.taken = list[str](), list[Part]()
        self._doubtful: dict[str, tuple[Part, Patch, Texts]] = {}
        """By their text, those that only the user can judge, each with the texts that it was made for."""

    def mend(self) -> bool:
        if problem := self._nothing_to_compare_with():
            self.refused.append(problem)
            return False
        deciding = None
        try:
            while len(self.taken) < MAX_REMEDIES and any(self._try(*each) for each in self._patches()):
                deciding = None  # the last one was of a shorter patch
                if self._is_cured(deciding := self._deciding_run()):
                    self._drop_needless_parts()
                    return True
        except deadline.OutOfTime:
            self.refused.append(OUT_OF_BUDGET)
        if self.taken:
            figures = self._figures(self.written, deciding or self._sides(self.texts))
            self.refused.append(f"It helps, but not enough, to {self._advice}{figures}.")
        return False

    def _drop_needless_parts(self) -> None:
        """A later part may do an earlier one's work too. The others are then made anew without it, and judged again."""
        for part in self.taken[:-1]:
            whole, refused = (self.texts, self.taken), list(self.refused)
            others = set(self.taken) - {part}
            self.texts, self.taken, is_cured = self.written, [], False
            with contextlib.suppress(deadline.OutOfTime):  # the whole patch has passed, and stands
                while not is_cured and len(self.taken) < MAX_REMEDIES:
                    if not any(self._try(other, patch) for other, patch in self._patches() if other in others):
                        break
                    is_cured = self._is_cured(self._deciding_run())
            self.refused = refused
            if not is_cured:
                self.texts, self.taken = whole

    def advice(self) -> list[str]:
        """What may change the results, at the user's line and with its gain. The sandbox keeps such a run harmless."""
        options, found = self.files.subject.options, dict[Part, list[str]]()
        if options.allow_write or options.allow_network:
            return []
        with contextlib.suppress(deadline.OutOfTime):
            for part, patch, before in list(self._doubtful.values())[:ADVICE_TRIED]:
                if part in found or len(found) == ADVICE_SHOWN:
                    continue
                deadline.check(needed=self.runs.original.seconds)
                self.progress.stage(f"measuring the advice to {patch.advice}")
                after = {**before, patch.file.path: patch.text}
                if not self._does_not_help(part, before, after):
                    gain = self._figures(before, self.runs.sides(after), " It goes from {} to {}.")
                    why = "It changes the results" if patch.changes_results else "Only you can tell whether it is safe"
                    said = f"Advice for {self.files.place(part.finding.place)}: {patch.advice}.{gain} {why}."
                    found[part] = ["", said, "", *diffs.changed_lines(patch.file.text, patch.text)]
        return [line for lines in found.values() for line in lines]

    def _nothing_to_compare_with(self) -> str:
        try:
            if self.runs.sides(self.written):
                return "" if self.runs.shrinking else NO_SIZE_RUNS
        except deadline.OutOfTime:
            return TOO_LONG
        return f"No patch's results could be compared: {why_unfinished(self.runs.original)}"

    @property
    def _advice(self) -> str:
        return ", and ".join(dict.fromkeys(part.advice for part in self.taken))

    def _sides(self, texts: Texts) -> Sides:
        sides = self.runs.sides(texts)
        assert sides, "only of texts that have run"
        return sides

    def _patches(self) -> Iterator[tuple[Part, Patch]]:
        for finding, patch in self.files.patches(self.findings, self.texts, self._sides(self.texts).b):
            if (part := Part(finding, patch.advice)) not in self.taken:
                yield part, patch

    def _try(self, part: Part, patch: Patch) -> bool:
        if patch.is_only_advice:
            self._doubtful.setdefault(patch.text, (part, patch, self.texts))
            self.refused.append(f"It may not be safe to {patch.advice}: {patch.objection or 'it changes the results'}.")
            return False
        deadline.check(needed=self.runs.original.seconds)
        if patch.xla_flag and flags.is_unheeded(patch.xla_flag, self.runs.stderr_with(patch.xla_flag)):
            return False
        self.progress.stage(f"trying to {patch.advice}")
        texts = {**self.texts, patch.file.path: patch.text}
        if problem := self._does_not_help(part, self.texts, texts) or self._does_damage(part, patch, texts):
            self.refused.append(f"Tried to {patch.advice}: {problem}.")
            return False
        self.texts = texts
        self.taken.append(part)
        return True

    def _does_not_help(self, part: Part, old: Texts, new: Texts) -> str:
        if (trial := self.runs.watched(new)).error and not trial.stopped:
            return "the program fails with it"
        before, after = (functools.partial(self.runs.sides, each) for each in (old, new))
        problem = no_gain(self.oracle, before, after, part.finding.function)
        return problem and problem + self._figures(old, after(0))

    def _does_damage(self, part: Part, patch: Patch, texts: Texts) -> str:
        """Against the user's own files, so that small changes cannot add up."""
        if difference := self.agreement.difference(self.runs.outcome(texts)):
            doubtful = replace(patch, changes_results=difference.startswith(CHANGES))
            self._doubtful.setdefault(patch.text, (part, doubtful, self.texts))
            return difference
        return harm(*(functools.partial(self.runs.timed, each) for each in (self.written, texts)))

    def _is_cured(self, sides: Sides | None) -> bool:
        return sides is not None and not self.oracle.judge(sides).holds

    def _deciding_run(self) -> Sides | None:
        """Of the patch so far. A time that is near the threshold is measured until two runs agree."""
        first = self._sides(self.texts)
        verdict = self.oracle.judge(first)
        if not verdict.noisy or not CLEARLY_BELOW <= verdict.margin <= 1 / CLEARLY_BELOW:
            return first
        second = self.runs.sides(self.texts, 1)
        if second is None or self.oracle.judge(second).holds == verdict.holds:
            return second
        return self.runs.sides(self.texts, 2)

    def _figures(self, before: Texts, after: Sides | None, template: str = " ({} before, {} after)") -> str:
        lead, old = lead_of(self.oracle), self.runs.sides(before)
        if not (lead and old and after):
            return ""
        return template.format(show(lead.figure(old), lead.unit), show(lead.figure(after), lead.unit))

    @property
    def summary(self) -> str:
        gain = self._figures(self.written, self._deciding_run(), " It goes from {} to {}.")
        return (
            f"The patch: {self._advice}.{gain} "
            f"`{self.oracle}` no longer holds, and no phase is slower. All that the program prints, writes and "
            "ends with agrees, but for rounding and its own noise."
        )
