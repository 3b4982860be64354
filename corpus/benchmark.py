"""Reduces corpus cases and prints how small, how soon and at what cost: `python -m corpus.benchmark --help`."""

import argparse
import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from corpus.cases import FOLDER, Case, all_cases
from oracles.measurement import FAULTS
from oracles.units import parse_quantity
from reducer.program.size import count_lines, count_tokens
from reducer.report.markdown import table

REDUCE = str(Path(sys.executable).with_name("reduce"))
PEER_OPTIONS = "--no-llm --ui basic --parallelism 1 --memory-limit 0 --no-history --formatter none --timeout 120"
POLL = 0.25


def watch(command: list[str], cwd: Path, current: Callable[[], Path | None], limit: float) -> dict[str, Any]:
    """Runs a reducer, and samples its own process and the size of its best so far."""
    started, sizes, own_seconds, own_memory = time.monotonic(), list[list[float]](), 0.0, 0
    with open(cwd.parent / "output.txt", "w") as output:
        process = psutil.Popen(command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    while process.poll() is None and time.monotonic() - started < limit:
        with contextlib.suppress(psutil.Error, OSError):
            own_seconds, own_memory = sum(process.cpu_times()[:2]), max(own_memory, process.memory_info().rss)
            if (
                (file := current())
                and (tokens := count_tokens(file.read_text()))
                and [tokens] != [s[1] for s in sizes[-1:]]
            ):
                sizes.append([round(time.monotonic() - started, 1), tokens])
        time.sleep(POLL)
    with contextlib.suppress(psutil.Error):
        for running in (*process.children(recursive=True), process):
            running.kill()
    return {"seconds": time.monotonic() - started, "own_seconds": own_seconds, "own_memory": own_memory, "sizes": sizes}


def run_ours(case: Case, folder: Path, budget: str) -> dict[str, Any]:
    user, out, settings = folder / "user", folder / "out", case.settings
    case.copy_to(user)
    python, needed = case.python(), case.python(bare=not settings.get("library_is_the_cause"))
    started = time.monotonic()
    subprocess.run(
        [
            python,
            "-B",
            str(FOLDER / case.name / settings.get("script", settings["program"])),
            *settings["args"],
        ],
        cwd=user,
        capture_output=True,
        check=settings["oracle"].partition("(")[0] not in FAULTS,
    )
    plain_run = time.monotonic() - started
    words = [
        REDUCE,
        settings["program"],
        "--oracle",
        settings["oracle"],
        "--python",
        python,
        "--out",
        str(out),
        *case.sides(),
    ]
    words += ["--budget", budget] * bool(budget) + ["--", *settings["args"]]
    row = watch(words, user, lambda: next(user.glob(".reduce/*/best.py"), None), limit=3600)
    row |= {"plain_run": plain_run, "reference": [count_lines(case.reference), count_tokens(case.reference)]}
    if not (out / "repro.py").exists():
        return row | {"problem": (folder / "output.txt").read_text().strip().splitlines()[-2:]}
    repro, result = (out / "repro.py").read_text(), json.loads((out / "result.json").read_text())
    (folder / "alone").mkdir()
    shutil.copy(out / "repro.py", folder / "alone")
    again = [
        REDUCE,
        "check",
        "--no-explain",
        "repro.py",
        "--oracle",
        result["oracle"],
        "--python",
        needed,
        *case.sides(),
    ]
    confirmed = subprocess.run(again, cwd=folder / "alone", capture_output=True).returncode == 0
    row["sizes"].append([round(row["seconds"], 1), count_tokens(repro)])
    same_cause = all(re.search(pattern, repro) for pattern in settings["ingredients"])
    sizes = {
        "before": [result["before"]["lines"], result["before"]["tokens"]],
        "after": [count_lines(repro), count_tokens(repro)],
    }
    return row | sizes | {"trials": result["trials"], "confirmed": confirmed, "same_cause": same_cause}


def run_peer(case: Case, folder: Path, shrinkray: str, seconds: float) -> dict[str, Any]:
    """Its test is `reduce check`, so that both reducers answer to one oracle."""
    user, settings = folder / "user", case.settings
    case.copy_to(user)
    # Given a .py name, it would try to download a grammar.
    candidate, test = Path(shutil.copy(user / settings["program"], folder / "program.src")), folder / "test.sh"
    check = [
        REDUCE,
        "check",
        "--no-explain",
        settings["program"],
        "--oracle",
        settings["oracle"],
        "--python",
        case.python(),
        *case.sides(),
    ]
    test.write_text(
        f'#!/bin/sh\ncp "$1" {shlex.quote(str(user / settings["program"]))}\ncd {shlex.quote(str(user))}\n'
        f"exec {shlex.join(check)}\n"
    )
    test.chmod(0o755)
    row = watch([shrinkray, *PEER_OPTIONS.split(), str(test), str(candidate)], user, lambda: candidate, seconds)
    row["sizes"].append([round(row["seconds"], 1), count_tokens(candidate.read_text())])
    return row


def verdict_of(row: dict[str, Any]) -> str:
    if "problem" in row:
        return "no repro"
    if not row["confirmed"]:
        return "no"
    return "yes" if row["same_cause"] else "other cause"


def as_table(results: dict[str, Any]) -> str:
    rows = []
    for name, row in sorted(results["reduce"].items()):
        sizes = [" / ".join(map(str, row[key])) if key in row else "-" for key in ("before", "after", "reference")]
        cost = [f"{row['seconds']:.0f}", f"{row['seconds'] / row['plain_run']:.1f}", str(row.get("trials", "-"))]
        own = [f"{row['own_seconds'] / row['seconds']:.0%}", f"{row['own_memory'] / 1e6:.0f} MB"]
        rows.append([name, *sizes, *cost, *own, verdict_of(row)])
    rows += [
        [
            f"{name} (Shrink Ray)",
            f"- / {row['sizes'][0][1]}",
            f"- / {row['sizes'][-1][1]}",
            "",
            f"{row['seconds']:.0f}",
            *[""] * 5,
        ]
        for name, row in results["peer"].items()
    ]
    return table(
        ["case", "program", "repro", "reference", "seconds", "runs", "trials", "own time", "own memory", "confirmed"],
        rows,
    )


def plot(results: dict[str, Any], file: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for color, name in enumerate(results["peer"]):
        for tool, label, style in (("reduce", "reduce", "-"), ("peer", "Shrink Ray", "--")):
            seconds, tokens = zip(*results[tool][name]["sizes"], strict=True)
            axes.step(
                [0, *seconds], [tokens[0], *tokens], style, where="post", color=f"C{color}", label=f"{name}, {label}"
            )
    axes.set(xlabel="seconds", ylabel="tokens", yscale="log", title="Size of the best candidate over time")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(file, metadata={"Software": None})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m corpus.benchmark", description="Sizes are lines / tokens.")
    parser.add_argument("cases", nargs="*", help="default: all that need no accelerator; with --plot, none")
    parser.add_argument("--budget", default="", help="the time limit of both reducers")
    parser.add_argument("--peer", metavar="SHRINKRAY", help="run this executable of Shrink Ray instead, for --budget")
    parser.add_argument("--results", type=Path, default=Path("build/benchmark.json"), help="each run adds to it")
    parser.add_argument("--plot", type=Path, help="draw size against time for the cases that the peer has run")
    options = parser.parse_args()
    known = {case.name: case for case in all_cases()}
    if unknown := set(options.cases) - known.keys():
        parser.error(f"there is no case {min(unknown)}; there are {', '.join(known)}")
    results = json.loads(options.results.read_text()) if options.results.exists() else {"reduce": {}, "peer": {}}
    on_a_cpu = [name for name, case in known.items() if case.settings.keys().isdisjoint(("hardware", "target"))]
    everything = [] if options.plot else on_a_cpu
    options.results.parent.mkdir(parents=True, exist_ok=True)
    for name in options.cases or everything:
        folder = Path(tempfile.mkdtemp(prefix=f"benchmark-{name}-"))
        print(f"{name}: working in {folder}", file=sys.stderr)
        if options.peer:
            results["peer"][name] = run_peer(
                known[name], folder, options.peer, parse_quantity(options.budget or "20m", "--budget")
            )
        else:
            results["reduce"][name] = run_ours(known[name], folder, options.budget)
        options.results.write_text(json.dumps(results))
    print(as_table(results))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
