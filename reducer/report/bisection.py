"""What a bisection of releases found, as sentences."""

from typing import Any, NamedTuple

from packaging.version import Version

from oracles.units import show
from reducer.report.diagnosis import WORDS


class Words(NamedTuple):
    good: str
    bad: str


OF_A_COST, OF_A_FAULT = Words("fast", "slow"), Words("good", "bad")


def found(result: dict[str, Any], words: Words) -> list[str]:
    package, good, bad = result["package"], result["last_good"], result["first_bad"]
    first = f"The first {words.bad} {_kind(bad)} is {package} {bad}; the last {words.good} one is {good}."
    if skipped := [row["version"] for row in _between(result, good, bad)]:
        first += f" {', '.join(skipped)} {'lie' if skipped[1:] else 'lies'} between them and could not be tried."
    return [first, *_steps(result), *(_newest(row, package, words) for row in result["newest"])]


def _steps(result: dict[str, Any]) -> list[str]:
    if not (steps := result["steps"]):
        return []
    what = "ratio" if steps[0]["unit"] == "ratio" else WORDS[result["metric"]]
    lines = [f"The {what} rises in {f'{len(steps)} steps' if steps[1:] else 'one step'}:"]
    for step in steps:
        (before, after), unit = step["costs"], step["unit"]
        times = f", {show(after / before, 'ratio')} as much" if before else ""
        is_gradual = any("figure" in row for row in _between(result, step["before"], step["after"]))
        how = ", little by little" if is_gradual else ""
        lines.append(
            f"  {step['before']} to {step['after']}{how}: from {show(before, unit)} to {show(after, unit)}{times}"
        )
    return lines


def _newest(row: dict[str, Any], package: str, words: Words) -> str:
    newest = f"The newest {_kind(row['version'])}, {package} {row['version']},"
    if "skipped" in row:
        return f"{newest} could not be tried: {row['skipped']}."
    return f"{newest} is {'still' if row['slow'] else 'no longer'} {words.bad}."


def no_good_release(package: str, last: str, tried: list[str]) -> str:
    if not tried:
        return f"The program could not be tried on any release before {package} {last}, so there is nothing to bisect."
    return f"No release that was tried, back to {package} {tried[0]}, does better than {last}."


def _between(result: dict[str, Any], before: str, after: str) -> list[dict[str, Any]]:
    return [row for row in result["tried"] if Version(before) < Version(row["version"]) < Version(after)]


def _kind(version: str) -> str:
    return "nightly build" if Version(version).is_devrelease else "release"
