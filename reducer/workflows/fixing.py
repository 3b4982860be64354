"""`reduce fix`: try the remedies on copies of the user's files, and offer only what was measured to work."""

import contextlib
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from oracles import Sides
from oracles.builtin import CallRatio, lead_of
from oracles.faults import Wrong
from oracles.gauges import gauge_for
from oracles.gauges.base import ROOM, TIMING_NOISE
from oracles.reading import Stop
from oracles.units import show
from reducer import remedies
from reducer.errors import ReduceError
from reducer.program.entry import read_source
from reducer.program.place import PROGRAM_FILE
from reducer.progress import Progress
from reducer.remedies import flags
from reducer.remedies.case import Case, File, Patch
from reducer.report import causes, diffs
from reducer.search.runs import run_with_script
from reducer.trials import environment
from reducer.trials.runner import Runner
from reducer.trials.trial import Job, Trial
from reducer.workflows import reducing
from reducer.workflows.agreement import TOLERANCE, Agreement
from reducer.workflows.baseline import Baseline
from reducer.workflows.checking import FIRST_RUN, as_checked, changed_packages, local_runner, measured
from reducer.workflows.options import Options
from reducer.workflows.subject import Subject, prepare

# A change that gains less than this is taken for noise.
LEAST_GAIN = 1 + 2 * TIMING_NOISE
MAX_REMEDIES = 3


@dataclass(frozen=True)
class Fixed:
    status: str
    """fixed, not_slow or unfixed."""
    lines: list[str]
    diff: bytes = b""


def fix(options: Options, progress: Progress) -> Fixed:
    subject, started = prepare(options, progress), time.monotonic()
    if isinstance(subject.oracle, Wrong):
        raise ReduceError(
            f"`reduce fix` mends only slowdowns. For '{subject.oracle}', `reduce check` names the line, "
            "and `reduce` makes a repro."
        )
    end = started + (options.budget_seconds or reducing.DEFAULT_BUDGET)
    with local_runner(subject, progress) as runner:
        baseline = measured(subject, runner, progress, replace(FIRST_RUN, diagnose=True, results=True))
        checked = as_checked(subject, baseline, runner.trials)
        if not baseline.verdict.holds:
            return Fixed("not_slow", [checked.message])
        mender = _Mender(subject, baseline, runner, progress, end)
        is_cured = mender.mend()
    lines = [
        checked.message,
        *causes.sentences(checked.result["diagnosis"]),
        *dict.fromkeys(mender.refused),
        *_release(subject),
    ]
    if is_cured:
        where = [f"Its paths begin at {mender.root}: apply it there."] * (mender.root != subject.cwd)
        return Fixed("fixed", [*lines, mender.summary, *where], mender.diff)
    lines.append("No patch was found that makes it fast and keeps its results.")
    if not changed_packages(subject) and end - time.monotonic() > reducing.PATIENCE_RUNS * baseline.seconds:
        oracle = options.oracle if ".py:" in options.oracle or options.test else str(baseline.oracle)
        lines += _on_a_repro(replace(options, oracle=oracle, budget=f"{end - time.monotonic():.0f}"), progress)
    return Fixed("unfixed", lines)


def _release(subject: Subject) -> list[str]:
    changed = changed_packages(subject)[:1]
    versions = environment.inspect(subject.sides["a"].python).versions if changed else {}
    return [
        f"It is fast with {name}=={versions[name]}; `reduce bisect` finds the release that made it slow."
        for name in changed
    ]


def _on_a_repro(options: Options, progress: Progress) -> list[str]:
    """A rewrite that no rule can make safely in the user's code may still be shown, and measured, on a few lines."""
    with TemporaryDirectory(prefix="reduce-") as folder:
        reduced = reducing.reduce_program(replace(options, out=f"{folder}/repro", keep_names=True), progress)
    why = reduced.result.get("explanation", {})
    if not why.get("rewrites"):
        return ["Nor does a known rewrite help its repro."] if reduced.out else []
    lines = [
        "",
        "Reduced, the program is:",
        "",
        reduced.repro,
        "Those lines stand for these of yours:",
        *reduced.origins,
    ]
    for item in why["rewrites"]:
        before, after = (show(figure, reduced.result["unit"]) for figure in (why["figure"], item["figure"]))
        lines += ["", f"At a small size, it goes from {before} to {after} if you {item['rewrite']}:", item["diff"]]
    return lines


class _Mender:
    """Remedies that each help are taken one after another, until the oracle no longer holds."""

    def __init__(self, subject: Subject, baseline: Baseline, runner: Runner, progress: Progress, end: float) -> None:
        self.subject, self.baseline, self.runner, self.progress, self.end = subject, baseline, runner, progress, end
        entry, self.refused, self.taken = subject.entry, list[str](), list[str]()
        paths = list(baseline.trials[0].details.get("modules", {}).values())
        self.written = {path: read_source(Path(path)) for path in paths}
        # A notebook's text, or a test's driver, is not that of any file.
        if not entry.written_in and entry.source == read_source(entry.path):
            self.written[str(entry.path)] = entry.source
        self.texts, self.sides = dict(self.written), baseline.sides

    def mend(self) -> bool:
        original = self._run(self.written) if self.baseline.trials[0].stopped else self.baseline.trials[0]
        if original.stopped:
            self.refused.append("The program did not end within the budget, so no patch's results could be compared.")
            return False
        self.sides = replace(self.sides, b=original.measurement) if self.baseline.trials[0].stopped else self.sides
        self.seconds, self.first = original.seconds, self.sides
        self.agreement = Agreement(original, lambda: self._run(self.written, repeat=1))
        while len(self.taken) < MAX_REMEDIES and any(map(self._try, self._patches())):
            if self._is_cured(self.texts, self.sides):
                return True
        if self.taken:
            self.refused.append(f"It helps, but not enough, to {self._advice}{self._figure(self.sides, ' ({})')}.")
        return False

    @property
    def _advice(self) -> str:
        return ", and ".join(dict.fromkeys(self.taken))

    def _patches(self) -> Iterator[Patch]:
        files, main = {}, str(self.subject.entry.path)
        for path, text in self.texts.items():
            with contextlib.suppress(SyntaxError):  # newer than this Python
                files[PROGRAM_FILE if path == main else path] = File(path, text)
        gauge = gauge_for(self.baseline.oracle, self.sides)
        culprit = gauge.cause.culprit if gauge.cause.culprit.stack else self.sides.b.culprit("wall_time")
        case = Case(files, self.sides.b, culprit, gauge.focus)
        for remedy in (*remedies.SAFE, flags.set_xla_flag):
            yield from remedies.patches(remedy, case)

    def _try(self, patch: Patch) -> bool:
        if time.monotonic() + self.seconds > self.end:
            return False
        self.progress.stage(f"trying to {patch.advice}")
        texts, oracle = self.texts | {patch.file.path: patch.text}, self.baseline.oracle
        trial = self._run(texts, 2 * self.seconds + 10)
        sides = replace(self.sides, b=trial.measurement)
        if trial.error or trial.stopped or len(sides.b.calls) < len(oracle.needs.calls):
            problem = "the program fails with it" if trial.error else "it does not help"
        elif not (before := self._clearly_beaten(texts, sides)):
            figures = self._figure(self.sides, " ({} before, ") + self._figure(sides, "{} after)")
            problem = f"it does not clearly help{figures if lead_of(oracle) is oracle else ''}"
        elif isinstance(lead := lead_of(oracle), CallRatio) and (
            lead.of(lead.slow, sides) * LEAST_GAIN > lead.of(lead.slow, before)
        ):
            problem = "it only makes the fast one slower"
        else:
            problem = self.agreement.difference(trial)
        if problem:
            self.refused.append(f"Tried to {patch.advice}: {problem}.")
            return False
        self.texts, self.sides = texts, sides
        self.taken.append(patch.advice)
        return True

    def _clearly_beaten(self, texts: dict[str, str], sides: Sides) -> Sides | None:
        """The last version; or the first, since a patch that completes the cure may itself add little."""
        judge = self.baseline.oracle.judge
        verdict = judge(sides)
        if verdict.margin * LEAST_GAIN <= judge(self.sides).margin:
            return self.sides
        is_clear = not verdict.noisy or verdict.margin * LEAST_GAIN <= judge(self.first).margin
        return self.first if is_clear and self._is_cured(texts, sides) else None

    def _is_cured(self, texts: dict[str, str], sides: Sides) -> bool:
        """A time that is near the threshold is measured once more."""
        verdict = self.baseline.oracle.judge(sides)
        if verdict.holds or not verdict.noisy or verdict.margin < 1 / ROOM:
            return not verdict.holds
        again = self._run(texts, repeat=1)
        return not (again.error or self.baseline.oracle.judge(replace(sides, b=again.measurement)).holds)

    def _run(self, texts: dict[str, str], seconds: float = float("inf"), repeat: int = 0) -> Trial:
        main = str(self.subject.entry.path)
        files = tuple((path, text) for path, text in texts.items() if path != main and text != self.written[path])
        job: Job = replace(
            self.baseline.job, source=texts.get(main, self.subject.entry.source), files=files, stop=Stop()
        )
        job = replace(
            job, repeat=self.baseline.job.repeat + 10 * repeat, time_limit=min(seconds, self.end - time.monotonic())
        )
        return run_with_script(self.runner.run, job, self.baseline.oracle, judged_later=True)

    def _figure(self, sides: Sides, template: str = "{}") -> str:
        lead = lead_of(self.baseline.oracle)
        return template.format(show(lead.figure(sides), lead.unit)) if lead else ""

    @property
    def summary(self) -> str:
        figures = self._figure(self.first, " It goes from {} ") + self._figure(self.sides, "to {}.")
        return (
            f"The patch: {self._advice}.{figures} "
            f"`{self.baseline.oracle}` no longer holds, and all results that were compared ({self.agreement.compared}) "
            f"agree to within {TOLERANCE}."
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
