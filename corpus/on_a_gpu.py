"""Runs `reduce doctor` and the corpus's GPU cases on a real GPU, and prints the tables for docs/benchmark.md."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

from corpus.benchmark import REDUCE
from corpus.cases import Case, all_cases
from oracles.api import OracleError
from oracles.units import parse_quantity, show
from reducer.errors import ReduceError
from reducer.report.markdown import table
from reducer.trials import environment, host

# With the time to end the last case and to print, it stays under ten minutes.
DEFAULT_BUDGET = "570s"
DOCTORS_SHARE = 0.25
# A command may take some seconds more than its own budget.
OVERRUN_SECONDS = 15.0
DESCRIBE = "import jax; d = jax.devices(); print(d[0].platform, f'{len(d)} x {d[0].device_kind}, jax', jax.__version__)"
OUTCOMES = {"confirmed": "confirmed", "not_slow": "the oracle does not hold", "unconfirmed": "no repro"}
HEADER = ["case", "oracle", "program's figure", "repro's figure", "repro", "seconds", "outcome", "title"]


class Ended(NamedTuple):
    status: int | None
    """None if it had to be stopped."""
    stdout: str
    stderr: str

    @property
    def last_words(self) -> str:
        return "it was stopped" if self.status is None else self.stderr.strip().rpartition("\n")[2]


class Row(NamedTuple):
    cells: list[str]
    is_an_answer: bool


def run(command: list[str], seconds: float, cwd: Path | None = None) -> Ended:
    """If it is killed, its trials end by themselves."""
    try:
        done = subprocess.run(
            command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=seconds
        )
    except subprocess.TimeoutExpired as late:
        return Ended(None, (late.stdout or b"").decode(errors="replace"), "")
    return Ended(done.returncode, done.stdout, done.stderr)


def the_gpu(python: str, seconds: float) -> str:
    ended = run([python, "-c", DESCRIBE], seconds)
    platform, _, devices = ended.stdout.strip().rpartition("\n")[2].partition(" ")
    if platform != "gpu":
        found = f"finds only {devices}" if ended.status == 0 else f"cannot start jax ({ended.last_words})"
        raise ReduceError(
            f"This needs a GPU, and {python} {found}. Run it on a machine that has one, with jax's GPU plugin "
            "installed (`pip install 'jax[cuda12]'`), or give another interpreter with --python."
        )
    return f"{devices}, NVIDIA driver {driver}" if (driver := host.nvidia_driver()) else devices


def gpu_cases() -> list[Case]:
    """Last come those that install releases, so that they get the time that the others leave."""
    cases = [case for case in all_cases() if case.is_for_a_gpu]
    return sorted(cases, key=lambda case: "a" in case.settings)


def reduced(case: Case, python: str, folder: Path, seconds: float) -> Row:
    settings = case.settings | case.settings.get("on_a_gpu", {})
    sides = [*case.sides(), "--b", settings["requires"][0]] if case.sides() else []
    words = [REDUCE, settings["program"], "--oracle", settings["oracle"], "--python", python, *sides, "--json"]
    start, budget = [case.name, f"`{settings['oracle']}`"], seconds - OVERRUN_SECONDS
    if budget < 1:
        return Row([*start, "-", "-", "-", "-", "no time was left", ""], False)
    case.copy_to(folder)
    ended = run([*words, "--budget", f"{budget:.0f}s", "--", *settings["args"]], seconds, folder)
    (folder / "stderr.txt").write_text(ended.stderr)
    if ended.status is None or not ended.stdout.strip():
        return Row([*start, "-", "-", "-", "-", f"failed: {ended.last_words}", ""], False)
    result = json.loads(ended.stdout)
    return Row([*start, *_cells(result)], result["status"] == "confirmed" or _is_not_slow(result))


def _is_not_slow(result: dict[str, Any]) -> bool:
    return result["status"] == "not_slow" and not result["timed_out"]


def _cells(result: dict[str, Any]) -> list[str]:
    figures = [show(result[key]["figure"], result["unit"]) if key in result else "-" for key in ("before", "after")]
    size = f"{result['after']['lines']} / {result['after']['tokens']}" if "after" in result else "-"
    outcome = OUTCOMES[result["status"]] + (", at the end of its budget" if result["timed_out"] else "")
    return [*figures, size, f"{result['seconds']:.0f}", outcome, result.get("title", "")]


def tables(python: str, seconds: float, folder: Path) -> tuple[str, bool]:
    """With whether the doctor's checks passed and each case got an answer."""
    end = time.monotonic() + seconds
    gpu = the_gpu(python, DOCTORS_SHARE * seconds)
    doctor = run([REDUCE, "doctor", "--python", python], DOCTORS_SHARE * seconds)
    checks = []
    for line in doctor.stdout.splitlines():
        verdict, rest = line.split(maxsplit=1)
        check, _, details = rest.partition(": ")
        checks.append([check, verdict, details])
    if doctor.status != 0 and not any(verdict == "FAILS" for _, verdict, _ in checks):
        checks.append(["the rest", "FAILS", doctor.last_words])
    cases, rows = gpu_cases(), list[Row]()
    for case in cases:
        print(f"{case.name}: working in {folder / case.name}", file=sys.stderr)
        rows.append(reduced(case, python, folder / case.name, (end - time.monotonic()) / (len(cases) - len(rows))))
    blocks = [
        f"On {gpu}. Sizes are lines / tokens.",
        table(["`reduce doctor`", "result", "details"], _escaped(checks)),
        table(HEADER, _escaped([row.cells for row in rows])),
    ]
    return "\n\n".join(blocks), doctor.status == 0 and all(row.is_an_answer for row in rows)


def _escaped(rows: list[list[str]]) -> list[list[str]]:
    return [[cell.replace("|", "\\|") for cell in row] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m corpus.on_a_gpu", description=__doc__)
    parser.add_argument("--python", default=environment.default_python(), help="an interpreter whose jax has the GPU")
    parser.add_argument("--budget", default=DEFAULT_BUDGET, help=f"for all of it; default: {DEFAULT_BUDGET}")
    options = parser.parse_args()
    try:
        python, seconds = environment.find_python(options.python), parse_quantity(options.budget, "--budget")
        text, is_complete = tables(python, seconds, Path(tempfile.mkdtemp(prefix="on-a-gpu-")))
    except (ReduceError, OracleError) as error:
        parser.exit(2, f"{error}\n")
    print(text)
    sys.exit(0 if is_complete else 1)


if __name__ == "__main__":
    main()
