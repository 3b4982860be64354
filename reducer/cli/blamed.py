"""What `reduce bisect` prints of commits and hunks."""

import sys

from rich.console import Console
from rich.syntax import Syntax

from reducer.cli.summary import say, show_bisection
from reducer.report.blame import Blame


def show_blame(found: Blame) -> None:
    for line in (*found.rows(), *found.notes, ""):
        say(line)
    first, *rest = found.sentences
    say(first, "bold")
    if found.diff and (console := Console()).is_terminal:
        console.print("", Syntax(found.diff.rstrip("\n"), "diff", theme="ansi_dark", word_wrap=True), "")
    elif found.diff:
        sys.stdout.write(f"\n{found.diff}\n")  # as it is, tabs and all, for `git apply`
    for line in filter(None, [*rest, found.advice]):
        say(line)
    if found.releases:
        say("")
        show_bisection(found.releases)
