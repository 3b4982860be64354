"""`reduce triage`: check many programs, and reduce the slow ones within one budget."""

import contextlib
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import multiprocessing_logging

from oracles import Measurement, Sides
from oracles.builtin import SideRatio, Threshold, all_of, parts_of
from oracles.choose import NOTABLE, decided, round_down
from oracles.parse import parse
from reducer.errors import ReduceError
from reducer.probe.processes import die_with_parent
from reducer.progress import Progress
from reducer.report import folder, triage_report
from reducer.report.triage_report import Finding
from reducer.workflows import checking, reducing
from reducer.workflows.options import Options, clear_errors
from reducer.workflows.triage_config import Config, Entry, folder_name, read_baseline, read_config, write_baseline
from reducer.workflows.workspace import LOG_FORMAT, digest, private_root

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
    with contextlib.chdir(config.folder), _shared_log():
        if save_baseline:
            return _save_baseline(config, progress)
        deadline = time.monotonic() + config.budget
        folder.check_replaceable(config.out)
        stored = read_baseline(config.baseline) if config.baseline else {}
        findings = []
        for number, entry in enumerate(config.programs, 1):
            label = f"program-{number}" if config.strict else entry.name
            progress.note(f"Checking {label}")
            findings.append(_check(entry, label, config, stored.get(entry.name), deadline - time.monotonic()))
        files = _reduce_slow_ones(findings, config, deadline, progress)
    result, summary = triage_report.as_json(findings), triage_report.markdown(findings, files)
    files |= {"junit.xml": triage_report.junit(findings), "summary.md": summary.encode()}
    result = folder.write(config.out, files, result)
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(step_summary, "a", encoding="utf-8") as file:
            file.write(summary)
    statuses = {finding.status for finding in findings}
    return Triaged(result, triage_report.plain(findings), 1 if "slow" in statuses else 2 if "error" in statuses else 0)


def _check(entry: Entry, label: str, config: Config, stored: dict[str, float] | None, seconds_left: float) -> Finding:
    options = entry.options
    options = replace(options, oracle=options.oracle or DEFAULT_COMPARISON)
    try:
        if seconds_left < LEAST_BUDGET:
            raise ReduceError("The budget ran out before it was checked. Raise `budget`.")
        options = replace(options, budget=f"{min(options.budget_seconds or seconds_left, seconds_left):.0f}")
        checked, oracle = _in_own_process(lambda: _compare(options, stored, bool(config.baseline)))
    except ReduceError as error:
        log.debug("%s: %s", entry.name, error)
        return Finding(
            label, "error", "It could not be checked; .reduce/triage.log says why." if config.strict else str(error)
        )
    result = checked.result
    finding = Finding(
        label,
        "ok",
        triage_report.verdict(result, config.strict),
        result["seconds"],
        result["before"]["figure"],
        result.get("unit", ""),
    )
    if result["status"] != "slow":
        return finding
    culprit = next(iter(result["computations"]), {"name": entry.name, "file": "", "line": 0})
    # Without the line, so that it outlives edits around it.
    identity = digest(result.get("metric"), culprit["name"], culprit.get("defined_in"))[:8]
    where = "" if config.strict or not culprit["file"] else f"{culprit['name']} ({culprit['file']}:{culprit['line']})"
    status = "known" if entry.known or identity in config.known else "slow"
    return replace(finding, status=status, culprit=identity, where=where, options=replace(entry.options, oracle=oracle))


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
    now = checking.check_program(replace(options, oracle=ONLY_MEASURE), Progress()).result["before"]["b"]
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
                reduced = _in_own_process(partial(reducing.reduce_program, options, Progress()))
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
            figures[entry.name] = _in_own_process(partial(checking.check_program, options, Progress())).result[
                "before"
            ]["b"]
        except ReduceError as error:
            problems.append(f"{label} fails." if config.strict else str(error))
    if problems:
        raise ReduceError("\n".join([*problems, "The baseline was left as it was."]))
    write_baseline(config.baseline, figures)
    return Triaged(
        {"format": triage_report.FORMAT, "status": "saved"}, f"Stored the figures of {len(figures)} programs.", 0
    )


@contextlib.contextmanager
def _shared_log() -> Iterator[None]:
    """One file for this process and its workers."""
    logger, handler = logging.getLogger("reducer"), logging.FileHandler(private_root() / "triage.log", encoding="utf-8")
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    if _can_fork():
        multiprocessing_logging.install_mp_handler(logger)
    try:
        yield
    finally:
        for installed in list(logger.handlers):
            logger.removeHandler(installed)
            installed.close()


def _can_fork() -> bool:
    """multiprocessing-logging needs fork to be the start method, and starts the only other thread."""
    others = [
        thread for thread in threading.enumerate()[1:] if not thread.name.startswith(("mp-handler", "QueueFeeder"))
    ]
    return sys.platform == "linux" and multiprocessing.get_start_method() == "fork" and not others


def _in_own_process(work: Callable[[], Any]) -> Any:
    """So that whatever one program does to the tool, the others are still reported."""
    if not _can_fork():
        with clear_errors():
            return work()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    worker = multiprocessing.Process(target=_serve, args=(work, sender))
    worker.start()
    sender.close()
    try:
        succeeded, value = receiver.recv()
    except EOFError:
        raise ReduceError("The tool's worker for it ended abruptly.") from None
    except KeyboardInterrupt:
        worker.terminate()
        raise KeyboardInterrupt(
            f"Interrupted. The best so far is kept in {private_root()}, and the same command resumes."
        ) from None
    finally:
        worker.join()
    if not succeeded:
        raise ReduceError(value)
    return value


def _serve(work: Callable[[], Any], sender: Connection) -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent passes it on, once
    try:
        with clear_errors():
            sender.send((True, work()))
    except KeyboardInterrupt:
        pass
    except Exception as error:
        if not isinstance(error, ReduceError):
            log.exception("the tool failed")
        sender.send((False, str(error) or repr(error)))
