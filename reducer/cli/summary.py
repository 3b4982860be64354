"""What each command prints when it is done."""

from typing import Any

from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from oracles.units import show
from reducer.report import findings
from reducer.workflows.publishing import Reduced


def say(text: str, style: str = "", stderr: bool = False) -> None:
    """As text: users' words are never read as markup."""
    Console(stderr=stderr).print(Text(text, style=style), soft_wrap=True)


def show_repro(reduced: Reduced) -> None:
    console, summary = Console(), reduced.result
    say(f"\n{summary['title']}", "bold")
    if console.is_terminal:
        console.print(
            "", Syntax(reduced.repro.rstrip(), "python", theme="ansi_dark", line_numbers=True, word_wrap=True), ""
        )
    else:
        say(f"\n{reduced.repro}")
    for line in filter(None, _found(summary)):
        say(line)
    if reduced.has_a_patch:
        say("`reduce fix`, with the same program and oracle, knows an edit for this, and can try it on your own code.")
    before, after = summary["before"], summary["after"]
    say(
        f"\nFrom {before['lines']} lines to {after['lines']} ({before['tokens']} tokens to {after['tokens']}), in "
        f"{summary['seconds']:.0f} s and {summary['trials']} trials."
    )
    for line in findings.caveats(summary):
        say(line)
    _show_private(reduced)
    say(f"\nWrote {reduced.out}/: {', '.join([*summary['files'], 'result.json'])}", "bold")


def _found(summary: dict[str, Any]) -> list[str]:
    """The report in short."""
    lines = [findings.measured(summary), summary["after"].get("detail", ""), findings.oracles_contrast(summary)]
    if finding := summary["finding"]:
        lines.append(finding["says"])
    if finding and finding["matter"]:
        lines.append("Whose matter: {whose}'s, since {why}.".format(**finding["matter"]))
    lines += [findings.fast_twin(summary)] if summary["fast"] else []
    lines.append(findings.without_a_pass(summary))
    lines += [*findings.ingredients(summary), findings.growing(summary), *findings.other_versions(summary)]
    return lines


def _show_private(reduced: Reduced) -> None:
    if reduced.origins:
        say("\nWhere the repro's lines came from (not in the output folder):\n" + "\n".join(reduced.origins))
    names = [f"{new} was {old}" for old, new in reduced.renames.items() if new != "_" and old.isidentifier()]
    if names:
        say(f"Names: {', '.join(names)}.")


def show_bisection(found: dict[str, Any]) -> None:
    width = max((len(tried["version"]) for tried in found["tried"]), default=0)
    for tried in found["tried"]:
        if "skipped" in tried:
            outcome = f"skipped: {tried['skipped']}"
        elif found["unit"]:
            outcome = f"{show(tried['figure'], found['unit'])}  {'slow' if tried['slow'] else 'fast'}"
        else:
            outcome = "bad" if tried["slow"] else "good"
        say(f"{found['package']} {tried['version']:<{width}}  {outcome}")
    say(found["message"], "bold")
