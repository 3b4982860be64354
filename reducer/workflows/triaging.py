"""`reduce triage`: check many programs, and reduce the slow ones within one budget."""

import contextlib
import logging
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from oracles.parse import parse
from reducer.errors import Crash, ReduceError
from reducer.gate import stored
from reducer.gate.figures import Figures
from reducer.progress import Progress
from reducer.report import folder, leaks, triage_report
from reducer.report.blame import Blame
from reducer.report.public_words import Libraries
from reducer.report.triage_report import Finding
from reducer.trials import environment
from reducer.workflows import bases, blaming, gating, reducing
from reducer.workflows.gating import Allowance
from reducer.workflows.isolation import Overtime, in_own_process, shared_log
from reducer.workflows.options import Options
from reducer.workflows.publishing import Reduced
from reducer.workflows.triage_config import Config, Entry, folder_name, read_config
from reducer.workflows.workspace import private_root, write_atomically

log = logging.getLogger(__name__)

LEAST_BUDGET = 5.0
# Seconds past the deadline in which work that kept to it may still report, before it is ended from outside.
TO_REPORT = 4.0
# Of the time that is left once all programs are checked. The guilty hunk tells an author more than a repro does.
BISECTING_SHARE = 0.75
OUT_OF_BUDGET = "the budget ran out"
NO_TIME_LEFT = "The budget ran out before it was measured. Raise `budget`."


@dataclass(frozen=True)
class Triaged:
    result: dict[str, Any]
    summary: str
    exit_code: int
    annotations: tuple[str, ...] = ()
    """Lines for the log of GitHub's runner."""


def triage(config_file: str, overrides: Mapping[str, Any], save_baseline: bool, progress: Progress) -> Triaged:
    config = read_config(config_file, overrides)
    with contextlib.chdir(config.folder), shared_log():
        deadline = time.monotonic() + config.budget
        if save_baseline:
            return _save_baseline(config, deadline, progress)
        folder.check_replaceable(config.out)
        baseline = stored.read(config.baseline) if config.baseline else None
        findings = []
        for entry, label, allowance in _turns(config, deadline):
            progress.note(f"Checking {label}")
            findings.append(_check(entry, label, baseline, allowance))
        _bisect_slow_ones(findings, config, deadline, progress)
        repros = _reduce_slow_ones(findings, config, deadline, progress)
        return _report(findings, repros, config, progress)


def _report(findings: list[Finding], repros: dict[str, bytes], config: Config, progress: Progress) -> Triaged:
    """The repros have been through the leak check, and now all else goes."""
    quoted = [text for f in findings for text in (f.message if f.status == "error" else "", f.problem, f.no_change)]
    quoted += [entry.options.oracle.partition("~")[2] for entry in config.programs]
    deny = [word for entry in config.programs for word in entry.options.deny]
    named = [entry.name for entry in config.programs] if config.strict else []
    private = leaks.Private.of([*quoted, *named], deny, Libraries(_interpreters(config)))
    result, summary = triage_report.as_json(findings), triage_report.markdown(findings, repros)
    own = {"junit.xml": triage_report.junit(findings), "summary.md": summary.encode(errors="backslashreplace")}
    written = own | {folder.RESULT: folder.as_bytes(result)}
    found = leaks.find({name: triage_report.without_ids(data, findings) for name, data in written.items()}, private)
    listing = "".join(f"\n  {leak}" for leak in found)
    statuses = {finding.status for finding in findings}
    exit_code = 1 if "slow" in statuses else 4 if any(f.crashed for f in findings) else 2 if "error" in statuses else 0
    if found and config.strict:
        log.debug("may be private:%s", listing)
        withheld = {"format": triage_report.FORMAT, "status": result["status"]}
        return Triaged(withheld, "strict: nothing was written; .reduce/triage.log says why.", exit_code or 2)
    if found:
        progress.note(f"Read these before you share {config.out.name}/; they may be private:{listing}")
    result = folder.write(config.out, repros | own, result | {"leaks": [leak.as_json() for leak in found]})
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(step_summary, "ab") as file:
            file.write(triage_report.for_a_step(own["summary.md"], file.tell()))
    annotations = triage_report.annotations(findings) if os.environ.get("GITHUB_ACTIONS") == "true" else []
    return Triaged(result, triage_report.plain(findings), exit_code, tuple(annotations))


def _interpreters(config: Config) -> tuple[environment.Interpreter, ...]:
    found = []
    for python in {entry.options.python for entry in config.programs}:
        with contextlib.suppress(ReduceError):  # its programs are reported as errors
            found.append(
                environment.inspect(environment.find_python(python) if python else environment.default_python())
            )
    return tuple(found)


def _turns(config: Config, deadline: float) -> Iterator[tuple[Entry, str, Allowance | None]]:
    """Each program with its name in reports, and its share of the time that is left once it is its turn."""
    for number, entry in enumerate(config.programs, 1):
        left, programs_left = deadline - time.monotonic(), len(config.programs) - number + 1
        seconds = min(left, entry.options.budget_seconds or max(LEAST_BUDGET, left / programs_left))
        is_enough = seconds >= (1 if entry.options.budget else LEAST_BUDGET)
        label = f"program-{number}" if config.strict else entry.name
        yield entry, label, Allowance(seconds, deadline) if is_enough else None


def _check(
    entry: Entry, label: str, baseline: Mapping[str, stored.Stored] | None, allowance: Allowance | None
) -> Finding:
    if allowance is None:
        return Finding(label, "error", NO_TIME_LEFT)
    try:
        return in_own_process(partial(gating.check, entry, label, baseline, allowance), allowance.deadline + TO_REPORT)
    except Overtime:
        return Finding(label, "error", NO_TIME_LEFT)
    except ReduceError as error:
        log.debug("%s: %s", entry.name, error)
        message = "It could not be checked; .reduce/triage.log says why." if entry.options.strict else str(error)
        return Finding(label, "error", message, crashed=isinstance(error, Crash))


def _quickest_by_culprit(findings: list[Finding], indexes: Iterable[int]) -> list[int]:
    """Of these findings, for each culprit that of the program which shows it soonest."""
    return sorted({findings[i].culprit: i for i in sorted(indexes, key=lambda i: -findings[i].seconds)}.values())


def _bisect_slow_ones(findings: list[Finding], config: Config, deadline: float, progress: Progress) -> None:
    """Finds the guilty change of each culprit that is new since a commit."""
    chosen = _quickest_by_culprit(findings, (i for i, finding in enumerate(findings) if finding.to_bisect))
    end = deadline - (1 - BISECTING_SHARE) * (deadline - time.monotonic())
    for done, index in enumerate(chosen):
        finding, options = findings[index], findings[index].to_bisect
        share = min((end - time.monotonic()) / (len(chosen) - done), options.budget_seconds or config.budget)
        found: Blame | str = OUT_OF_BUDGET
        if share > LEAST_BUDGET + finding.seconds:
            progress.note(f"Finding the change that made {finding.name} slow, for at most {share:.0f} s")
            found = _blame(replace(options, budget=f"{share:.0f}"), config.programs[index].known_ids, deadline)
        outcome: dict[str, Any] = {"no_change": found}
        if isinstance(found, Blame):
            findings[index] = replace(finding, pair=bases.as_a_pair(options, found))
            outcome = {"change": found.without_private_text() if config.strict else found}
        findings[:] = [replace(each, **outcome) if each.culprit == finding.culprit else each for each in findings]


def _blame(options: Options, known: tuple[str, ...], deadline: float) -> Blame | str:
    """Or why it could not be looked for."""
    work = partial(blaming.blame, options, bases.commit_in(options.a), bases.commit_in(options.b), Progress(), known)
    try:
        found: Blame = in_own_process(work, deadline + TO_REPORT)
    except Overtime:
        return OUT_OF_BUDGET
    except ReduceError as error:
        log.debug("%s: %s", options.program, error)
        return "see .reduce/triage.log" if options.strict else str(error)
    log.debug("%s: %s", options.program, "\n".join([*found.sentences, *found.notes, found.diff]))
    return found


def _reduce_slow_ones(findings: list[Finding], config: Config, deadline: float, progress: Progress) -> dict[str, bytes]:
    """One repro for each culprit, from the program that shows it soonest. Returns their files."""
    chosen = _quickest_by_culprit(findings, (i for i, finding in enumerate(findings) if finding.options))
    files: dict[str, bytes] = {}
    for done, index in enumerate(chosen):
        finding, options = findings[index], findings[index].options
        assert options is not None
        share = min((deadline - time.monotonic()) / (len(chosen) - done), options.budget_seconds or config.budget)
        name = f"{folder_name(finding.name)}-{finding.culprit}"
        out = private_root() / "triage" / name
        reduced: Reduced | str = OUT_OF_BUDGET
        if share > LEAST_BUDGET + 3 * finding.seconds:
            progress.note(f"Reducing {finding.name}, for at most {share:.0f} s")
            reduced = _first_repro([replace(way, out=str(out)) for way in _ways(finding)], share, deadline)
        if isinstance(reduced, str):
            is_private = config.strict and reduced != OUT_OF_BUDGET
            findings[index] = replace(finding, problem="see .reduce/triage.log" if is_private else reduced)
            continue
        if reduced.message:
            progress.note(f"{name}: {reduced.message}")
        files |= {f"{name}/{path.relative_to(out)}": path.read_bytes() for path in out.rglob("*") if path.is_file()}
        shared = {"repro": name, "title": reduced.result["title"]}
        findings[:] = [replace(other, **shared) if other.culprit == finding.culprit else other for other in findings]
    return files


def _ways(finding: Finding) -> list[Options]:
    """To reduce it, the best first. An oracle with one side can still be met where the two forms make no pair."""
    if finding.pair is None:
        return [finding.options]
    return [finding.pair] if parse(finding.options.oracle).needs.two_sides else [finding.pair, finding.options]


def _first_repro(ways: list[Options], seconds: float, deadline: float) -> Reduced | str:
    """Or why there is none."""
    end, problem = time.monotonic() + seconds, OUT_OF_BUDGET
    for done, options in enumerate(ways):
        options = replace(options, budget=f"{max(1.0, (end - time.monotonic()) / (len(ways) - done)):.0f}")
        try:
            reduced: Reduced = in_own_process(
                partial(reducing.reduce_program, options, Progress()), deadline + TO_REPORT
            )
            if reduced.out:
                return reduced
            problem = reduced.message
        except Overtime:
            return OUT_OF_BUDGET
        except ReduceError as error:
            problem = str(error)
        log.debug("%s, under %s: %s", options.program, options.oracle, problem)
    return problem


def _save_baseline(config: Config, deadline: float, progress: Progress) -> Triaged:
    if config.baseline is None:
        raise ReduceError(
            '--save-baseline needs a file to write to. Add `baseline = "reduce-baseline.json"` to the config.'
        )
    figures, problems = {}, []
    for entry, label, allowance in _turns(config, deadline):
        progress.note(f"Measuring {label}")
        found = _figures_to_store(entry, allowance)
        if isinstance(found, str):
            problems.append(f"{label}: {found}")
        else:
            figures[entry.name] = found
    if problems:
        raise ReduceError("\n".join([*problems, "The baseline was left as it was."]))
    write_atomically(config.baseline, stored.as_text(figures) + "\n")
    return Triaged(
        {"format": triage_report.FORMAT, "status": "saved"}, f"Stored the figures of {len(figures)} programs.", 0
    )


def _figures_to_store(entry: Entry, allowance: Allowance | None) -> Figures | str:
    """Or why there are none."""
    if allowance is None:
        return NO_TIME_LEFT
    try:
        return in_own_process(partial(gating.figures_to_store, entry, allowance), allowance.deadline + TO_REPORT)
    except Overtime:
        return NO_TIME_LEFT
    except ReduceError as error:
        log.debug("%s: %s", entry.name, error)
        return "It fails; .reduce/triage.log says why." if entry.options.strict else str(error)
