"""`reduce triage`: check many programs, and reduce the slow ones within one budget."""

import contextlib
import logging
import os
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from oracles import Measurement, Sides
from oracles.builtin import SideRatio, Threshold, all_of, parts_of
from oracles.choose import NOTABLE, decided, round_down
from oracles.parse import parse
from oracles.units import parse_quantity
from reducer.errors import Crash, ReduceError
from reducer.progress import Progress
from reducer.report import folder, leaks, triage_report
from reducer.report.public_words import Libraries
from reducer.report.triage_report import Finding
from reducer.trials import environment
from reducer.workflows import checking, reducing
from reducer.workflows.isolation import in_own_process, shared_log
from reducer.workflows.options import Options
from reducer.workflows.triage_config import Config, Entry, folder_name, read_baseline, read_config, write_baseline
from reducer.workflows.workspace import digest, private_root

log = logging.getLogger(__name__)

DEFAULT_COMPARISON = "ratio>2"
# Measures everything, and holds for no program.
ONLY_MEASURE = "run_time>1e9"
LEAST_BUDGET = 5.0
# A ratio of figures under this share of a notable one is noise.
NEGLIGIBLE = 0.1


@dataclass(frozen=True)
class Triaged:
    result: dict[str, Any]
    summary: str
    exit_code: int


def triage(config_file: str, overrides: Mapping[str, Any], save_baseline: bool, progress: Progress) -> Triaged:
    config = read_config(config_file, overrides)
    with contextlib.chdir(config.folder), shared_log():
        if save_baseline:
            return _save_baseline(config, progress)
        deadline = time.monotonic() + config.budget
        folder.check_replaceable(config.out)
        stored = read_baseline(config.baseline) if config.baseline else {}
        findings = []
        for number, entry in enumerate(config.programs, 1):
            label = f"program-{number}" if config.strict else entry.name
            progress.note(f"Checking {label}")
            left, programs_left = deadline - time.monotonic(), len(config.programs) - number + 1
            seconds = min(left, entry.options.budget_seconds or max(LEAST_BUDGET, left / programs_left))
            findings.append(_check(entry, label, config, stored.get(entry.name), seconds))
        repros = _reduce_slow_ones(findings, config, deadline, progress)
        return _report(findings, repros, config, progress)


def _report(findings: list[Finding], repros: dict[str, bytes], config: Config, progress: Progress) -> Triaged:
    """The repros have been through the leak check, and now all else goes."""
    quoted = [text for f in findings for text in (f.message * (f.status == "error"), f.problem)]
    quoted += [entry.options.oracle.partition("~")[2] for entry in config.programs]
    deny = [word for entry in config.programs for word in entry.options.deny]
    named = [entry.name for entry in config.programs] if config.strict else []
    private = leaks.Private.of([*quoted, *named], deny, Libraries(_interpreters(config)))
    result, summary = triage_report.as_json(findings), triage_report.markdown(findings, repros)
    own = {"junit.xml": triage_report.junit(findings), "summary.md": summary.encode(errors="backslashreplace")}
    found = leaks.find(own | {folder.RESULT: folder.as_bytes(result)}, private)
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
            file.write(own["summary.md"])
    return Triaged(result, triage_report.plain(findings), exit_code)


def _interpreters(config: Config) -> tuple[environment.Interpreter, ...]:
    found = []
    for python in {entry.options.python for entry in config.programs}:
        with contextlib.suppress(ReduceError):  # its programs are reported as errors
            found.append(
                environment.inspect(environment.find_python(python) if python else environment.default_python())
            )
    return tuple(found)


def _check(entry: Entry, label: str, config: Config, stored: dict[str, float] | None, seconds: float) -> Finding:
    options = replace(entry.options, oracle=entry.options.oracle or DEFAULT_COMPARISON, budget=f"{max(seconds, 1):.0f}")
    if seconds < LEAST_BUDGET and not entry.options.budget or seconds < 1:
        return Finding(label, "error", "The budget ran out before it was checked. Raise `budget`.")
    try:
        checked, oracle = in_own_process(partial(_compare, options, stored, bool(config.baseline)))
    except ReduceError as error:
        log.debug("%s: %s", entry.name, error)
        message = "It could not be checked; .reduce/triage.log says why." if config.strict else str(error)
        return Finding(label, "error", message, crashed=isinstance(error, Crash))
    result = checked.result
    verdict = triage_report.verdict(result, config.strict)
    finding = Finding(label, "ok", verdict, result["seconds"], result["before"]["figure"], result.get("unit", ""))
    if result["status"] == "slow":
        culprit, is_known = _culprit(result, entry.name, config.known)
        where = (
            "" if config.strict or not culprit["file"] else f"{culprit['name']} ({culprit['file']}:{culprit['line']})"
        )
        finding = replace(finding, status="known" if entry.known or is_known else "slow", where=where)
        finding = replace(finding, culprit=_ids(result, culprit)[0], options=replace(entry.options, oracle=oracle))
    if result["timed_out"] and finding.status != "slow":
        message = f"It was stopped after its share of the budget, {seconds:.0f} s, and so was not judged."
        return Finding(label, "error", f"{message} Mend the hang, or give it a `budget` of its own.", result["seconds"])
    return finding


def _culprit(result: Mapping[str, Any], program: str, known: Collection[str]) -> tuple[Mapping[str, Any], bool]:
    """The costliest computation, and whether it is known. A known one does not hide another that is slow by itself."""
    first, *others = result["computations"] or [{"name": program, "file": "", "line": 0}]
    if set(_ids(result, first)).isdisjoint(known):
        return first, False
    metric, before = result.get("metric", ""), result["before"]
    threshold = re.match(r"[\w./]+>([^ ]+)", result["oracle"])
    if metric not in first or not threshold:
        return first, True
    # Under a ratio, by itself it must cost so many times as much as all of side A.
    least = parse_quantity(threshold[1], result["unit"]) * (before["a"][metric] if "a" in before else 1)
    new = [other for other in others if other[metric] > least and set(_ids(result, other)).isdisjoint(known)]
    return (new[0], False) if new else (first, True)


def _ids(result: Mapping[str, Any], culprit: Mapping[str, Any]) -> tuple[str, str]:
    """Without the line, so that they outlive edits around it. The second is of format 1, as users stored it."""
    parts = (result.get("metric"), culprit["name"], culprit.get("defined_in"))
    return digest(*parts, culprit.get("distinction"))[:8], digest(*parts)[:8]


def _compare(options: Options, stored: dict[str, float] | None, has_baseline: bool) -> tuple[checking.Checked, str]:
    """Also returns the oracle to reduce with."""
    oracle = parse(options.oracle)
    if not (has_baseline and oracle.needs.two_sides and not options.a):
        checked = checking.check_program(options, Progress())
        result = checked.result
        if "a" in result["before"] and result["before"]["b"].get(
            metric := result.get("metric", ""), 1e18
        ) < NEGLIGIBLE * NOTABLE.get(metric, 1.0):
            result["status"] = "not_slow"
        return checked, options.oracle if ".py:" in options.oracle else result["oracle"]
    if stored is None:
        raise ReduceError(
            "The baseline does not have this program. Store it again with `reduce triage --save-baseline`."
        )
    # Against stored figures, a ratio is a threshold.
    first = checking.check_program(replace(options, oracle=ONLY_MEASURE), Progress())
    now = first.result["before"]["b"]
    parts = parts_of(decided(oracle, Sides(Measurement(now), Measurement(stored))))
    least = {part: NEGLIGIBLE * NOTABLE.get(part.metric, 1.0) for part in parts if isinstance(part, SideRatio)}
    absolute = all_of(
        [
            Threshold(p.metric, round_down(max(stored[p.metric] * p.threshold, least[p])))
            if isinstance(p, SideRatio)
            else p
            for p in parts
        ]
    )
    if first.result["timed_out"] and not absolute.judge(Sides(Measurement(now))).holds:
        return first, options.oracle
    return checking.check_program(replace(options, oracle=str(absolute)), Progress()), str(absolute)


def _reduce_slow_ones(findings: list[Finding], config: Config, deadline: float, progress: Progress) -> dict[str, bytes]:
    """One repro for each culprit, from the program that shows it soonest. Returns their files."""
    slow = sorted(
        (i for i, finding in enumerate(findings) if finding.status == "slow"), key=lambda i: -findings[i].seconds
    )
    chosen = sorted({findings[i].culprit: i for i in slow}.values())
    files: dict[str, bytes] = {}
    for done, index in enumerate(chosen):
        finding, options = findings[index], findings[index].options
        assert options is not None
        share = min((deadline - time.monotonic()) / (len(chosen) - done), options.budget_seconds or config.budget)
        name = f"{folder_name(finding.name)}-{finding.culprit}"
        out, problem = private_root() / "triage" / name, "the budget ran out"
        if share > LEAST_BUDGET + 3 * finding.seconds:
            progress.note(f"Reducing {finding.name}, for at most {share:.0f} s")
            options = replace(options, out=str(out), budget=f"{share:.0f}")
            try:
                reduced = in_own_process(partial(reducing.reduce_program, options, Progress()))
                problem = "" if reduced.out else reduced.message
                if reduced.out and reduced.message:
                    progress.note(f"{name}: {reduced.message}")
            except ReduceError as error:
                problem = str(error)
        if problem:
            log.debug("%s: %s", name, problem)
            findings[index] = replace(finding, problem="see .reduce/triage.log" if config.strict else problem)
            continue
        files |= {f"{name}/{path.relative_to(out)}": path.read_bytes() for path in out.rglob("*") if path.is_file()}
        findings[:] = [replace(other, repro=name) if other.culprit == finding.culprit else other for other in findings]
    return files


def _save_baseline(config: Config, progress: Progress) -> Triaged:
    if config.baseline is None:
        raise ReduceError(
            '--save-baseline needs a file to write to. Add `baseline = "reduce-baseline.json"` to the config.'
        )
    figures, problems = {}, []
    for number, entry in enumerate(config.programs, 1):
        label = f"program-{number}" if config.strict else entry.name
        progress.note(f"Measuring {label}")
        options = replace(entry.options, oracle=ONLY_MEASURE, a=())
        try:
            result = in_own_process(partial(checking.check_program, options, Progress())).result
            figures[entry.name] = result["before"]["b"]
            problems += [f"{label} was stopped before its end. Give it a larger `budget`."] * result["timed_out"]
        except ReduceError as error:
            problems.append(f"{label} fails." if config.strict else str(error))
    if problems:
        raise ReduceError("\n".join([*problems, "The baseline was left as it was."]))
    write_baseline(config.baseline, figures)
    return Triaged(
        {"format": triage_report.FORMAT, "status": "saved"}, f"Stored the figures of {len(figures)} programs.", 0
    )
