"""Runs `check`, `fix` and `reduce` once on each program of a batch: `python -m corpus.first_tries --help`."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from corpus.benchmark import REDUCE, run_ours, verdict_of
from corpus.cases import FOLDER, Case
from reducer.report.markdown import table

HEADINGS = ["program", "right line", "patch", "repro's lines", "confirmed", "title names it", "fast.py", "seconds"]
# A finding may name the line before or after the one that the case gives, as in a call that is wrapped.
NEAR = 1


def ask(case: Case, folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    """On a copy of the program. What it printed is kept, to be read."""
    settings, user = case.settings, folder / command[0]
    case.copy_to(user)
    words = [settings["program"], "--oracle", settings["oracle"], "--python", case.python(), *case.sides()]
    done = subprocess.run([REDUCE, *command, *words, "--", *settings["args"]], cwd=user, capture_output=True, text=True)
    (folder / f"{command[0]}.txt").write_text(done.stderr + done.stdout)
    return done


def line_found(case: Case, folder: Path) -> str:
    findings = json.loads(ask(case, folder, "check", "--json").stdout or "{}").get("findings")
    if not findings:
        return "no"
    file, _, line = findings[0]["place"].rpartition(":")
    wanted = (place.rpartition(":") for place in case.settings["lines"])
    if not any(file == name and abs(int(line) - int(number)) <= NEAR for name, _, number in wanted):
        return "no"
    return "yes" if findings[0]["abnormal"] else "called ordinary"


def patch_found(case: Case, folder: Path) -> str:
    done = ask(case, folder, "fix")
    return "yes" if done.returncode == 0 else "advice" if "\nAdvice for " in done.stderr else "no"


def first_try(case: Case, folder: Path) -> list[str]:
    cells = [Path(case.name).name, line_found(case, folder), patch_found(case, folder)]
    row, out = run_ours(case, folder, budget=""), folder / "out"
    if "problem" in row:
        return [*cells, "-", verdict_of(row), "-", "-", f"{row['seconds']:.0f}"]
    is_named = re.search(case.settings["named"], json.loads((out / "result.json").read_text())["title"], re.IGNORECASE)
    facts = ["yes" if holds else "no" for holds in (is_named, (out / "fast.py").exists())]
    return [*cells, str(row["after"][0]), verdict_of(row), *facts, f"{row['seconds']:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m corpus.first_tries")
    parser.add_argument("batch", help="a folder of cases in corpus/, such as batch_1")
    parser.add_argument("cases", nargs="*", help="default: all of the batch")
    options = parser.parse_args()
    known = sorted(file.parent.name for file in (FOLDER / options.batch).glob("*/case.toml"))
    if not known or set(options.cases) - set(known):
        parser.error(f"the cases of corpus/{options.batch} are: {', '.join(known) or 'none'}")
    rows = []
    for name in options.cases or known:
        folder = Path(tempfile.mkdtemp(prefix=f"first-try-{name}-"))
        rows.append(first_try(Case.named(f"{options.batch}/{name}"), folder))
        print(f"{' | '.join(rows[-1])} | in {folder}", file=sys.stderr)
    print(table(HEADINGS, rows))


if __name__ == "__main__":
    main()
