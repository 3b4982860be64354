"""What `check` prints: the cost by line, as a line profiler shows it, and then the findings."""

import itertools
import os
import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from oracles.measurement import IN_BYTES, WITHOUT_RUNNING
from oracles.units import show
from reducer.findings.finding import Finding
from reducer.findings.listing import Row
from reducer.findings.sentences import Wording
from reducer.report.diagnosis import WORDS
from reducer.workflows.checking import Checked

TOTALS = ("wall_time", "compile_time", "run_time", "compiles", "peak_memory", "collective_bytes")
SPENT = {
    "run_time": "run",
    "compile_time": "compile",
    "compiles": "recompile",
    "trace_time": "trace",
    "wall_time": "Python",
    "peak_memory": "held",
    "collective_bytes": "sent",
}
SHOWN_FINDINGS = 3
# Of output that goes to a file or a log.
PLAIN_WIDTH = 120


def show_check(checked: Checked) -> None:
    console = Console(highlight=False)
    console.width = console.width if console.is_terminal else PLAIN_WIDTH
    diagnosis, wording, before = checked.diagnosis, checked.wording, checked.result["before"]
    compiled_for = f", compiled for {target}" if (target := checked.result.get("target")) else ""
    for side in filter(before.__contains__, "ab") if "found" not in before else ():
        shown = [m for m in TOTALS if m in before[side] and (not target or m in WITHOUT_RUNNING)]
        totals = ", ".join(f"{WORDS[m]} {show(before[side][m], m).partition(' compile')[0]}" for m in shown)
        _say(console, f"{f'Side {side.upper()}' if 'a' in before else 'In all'}{compiled_for}: {totals}.")
    if diagnosis.functions:
        _show_table(console, _by_function(diagnosis.functions, wording))
    if diagnosis.lines:
        _show_table(console, _by_line(diagnosis.lines, wording))
    abnormal = [finding for finding in diagnosis.findings if finding.is_abnormal]
    for finding in abnormal[:SHOWN_FINDINGS] or diagnosis.findings[:1]:
        _show_finding(console, finding, wording)
    console.print()
    _say(console, checked.message, "bold")


def _say(console: Console, text: str, style: str = "") -> None:
    """As text: users' words are never read as markup. A log keeps each sentence on one line."""
    console.print(Text(text, style=style), soft_wrap=not console.is_terminal)


def _show_table(console: Console, table: Table) -> None:
    """After an empty line, and without the spaces with which rich fills each row."""
    console.print()
    for segments in console.render_lines(table, pad=False):
        row = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        row.rstrip()
        console.print(row)


def _show_finding(console: Console, finding: Finding, wording: Wording) -> None:
    console.print()
    _say(console, wording.headline(finding), "bold red" if finding.is_abnormal else "bold")
    source = Table.grid(padding=(0, 1))
    source.add_column(style="dim", no_wrap=True)
    source.add_column(overflow="fold")
    source.add_row(f"  {wording.place(finding.place).rpartition(':')[2]} |", _code(finding.place.text))
    _show_table(console, source)
    console.print()
    for sentence in (*wording.explanation(finding), *wording.whose(finding)):
        _say(console, sentence)


def _code(line: str) -> Text:
    text = Syntax("", "python", theme="ansi_dark", background_color="default").highlight(textwrap.dedent(line))
    text.rstrip()
    text.no_wrap = None  # its column decides
    return text


def _table(rows: Sequence[Row]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in ("share", *(("cost",) if rows[0].on_side_a is None else ("side A", "side B"))):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("", no_wrap=True)
    return table


def _figures(row: Row) -> list[str]:
    unit = row.metric if row.metric in IN_BYTES else "time"
    costs = [show(cost, unit) for cost in (row.on_side_a, row.cost) if cost is not None]
    return [f"{'~' if row.is_estimate else ''}{row.share:.0%}", *costs, SPENT[row.metric]]


def _by_function(rows: Sequence[Row], wording: Wording) -> Table:
    table = _table(rows)
    table.add_column("function", overflow="fold")
    for row in rows:
        table.add_row(*_figures(row), Text(f"{row.function}, called at {wording.place(row.line)}"))
    return table


def _by_line(rows: Sequence[Row], wording: Wording) -> Table:
    table = _table(rows)
    table.add_column("line", justify="right", style="dim", no_wrap=True)
    table.add_column("", no_wrap=True, ratio=1)
    table.expand = True
    for file, own in itertools.groupby(rows, lambda row: wording.place(row.line).rpartition(":")[0]):
        table.add_row(*[""] * (len(table.columns) - 1), Text(os.path.normpath(file), style="underline"))
        for row in own:
            table.add_row(*_figures(row), wording.place(row.line).rpartition(":")[2], _code(row.line.text))
            if row.inside:
                table.add_row(*[""] * (len(table.columns) - 1), Text(f"  in {row.inside}", style="dim"))
    return table
