"""Triage's findings as JUnit XML, Markdown, JSON and plain lines. Users' text stays text in each."""

import html
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from oracles.units import show
from reducer.report.blame import Blame
from reducer.report.diffs import changed_lines
from reducer.report.markdown import fenced, table

FORMAT = 1
STEP_SUMMARY_BYTES = 1024 * 1024
SHORTENED = b"This is cut short. `summary.md` in triage's output folder has all of it.\n\n"
# A new file is one hunk, however long it is.
MOST_DIFF_LINES, LONGEST_LINE = 80, 300
NOT_IN_JSON = ("options", "crashed", "is_fault", "to_bisect", "pair")
NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


@dataclass(frozen=True)
class Finding:
    name: str
    status: str
    """ok, slow, known or error."""
    message: str
    seconds: float = 0.0
    figure: float | None = None
    unit: str = ""
    culprit: str = ""
    """An id that findings with the same culprit share."""
    where: str = ""
    repro: str = ""
    """Its folder."""
    problem: str = ""
    """Why a slow program has none."""
    options: Any = None
    """To reduce it with."""
    crashed: bool = False
    """The error is the tool's own."""
    title: str = ""
    """Of its repro's report."""
    is_fault: bool = False
    """Its oracle is about a wrong result or an error, and not a cost."""
    to_bisect: Any = None
    """The options for that, if side A is a commit."""
    change: Blame | None = None
    """What bisecting found."""
    no_change: str = ""
    """Why it could not be bisected."""
    pair: Any = None
    """The options that reduce the last fast commit with and without the guilty hunks."""

    @property
    def headline(self) -> str:
        rise = self.change.rise if self.change else ""
        state = "goes wrong" if self.is_fault and self.status == "slow" else f"is {self.status}"
        return f"{self.name} {state}: " + (rise or self.message.partition("\n")[0])

    @property
    def about_the_change(self) -> list[str]:
        if self.change:
            return [*self.change.sentences, *self.change.notes]
        return [f"Not bisected: {self.no_change}"] if self.no_change else []

    @property
    def no_repro(self) -> str:
        return self.problem if not self.problem or self.problem.startswith("No repro") else f"No repro: {self.problem}"

    @property
    def details(self) -> str:
        lines = [self.message, *self.about_the_change, _excerpt(self.change.diff) if self.change else ""]
        lines.append(self.culprit and f"Culprit {self.culprit}{self.where and ': '}{self.where}")
        return "\n".join(filter(None, [*lines, self.repro and f"Repro: {self.repro}/repro.py", self.no_repro]))


def _excerpt(diff: str) -> str:
    lines = [line[:LONGEST_LINE] for line in diff.splitlines() if not line.startswith("index ")]
    left_out = [f"... and {len(lines) - MOST_DIFF_LINES} more lines"] if len(lines) > MOST_DIFF_LINES else []
    return "\n".join([*lines[:MOST_DIFF_LINES], *left_out])


def verdict(oracle: str, holds: bool, figure: float | None, unit: str, strict: bool) -> str:
    if strict:
        oracle = re.sub(r"\S+\.py:\w+", "plugin", re.sub(r"\(\w+\)", "(...)", oracle))
        oracle = re.sub(r"(?<=error~).*|(?<=mismatch\().*(?=\))", "...", oracle, flags=re.DOTALL)
    text = f"{oracle} {'holds' if holds else 'does not hold'}"
    return text if figure is None else f"{text}: {show(figure, unit)}"


def _groups(findings: list[Finding]) -> dict[str, list[Finding]]:
    culprits = dict.fromkeys(finding.culprit for finding in findings if finding.culprit)
    return {culprit: [finding for finding in findings if finding.culprit == culprit] for culprit in culprits}


def as_json(findings: list[Finding]) -> dict[str, Any]:
    statuses = {finding.status for finding in findings}
    return {
        "format": FORMAT,
        "status": next((status for status in ("slow", "error") if status in statuses), "ok"),
        "programs": [
            {key: value for key, value in vars(finding).items() if key not in NOT_IN_JSON}
            | {"change": finding.change and finding.change.as_json()}
            for finding in findings
        ],
        "culprits": {culprit: [finding.name for finding in group] for culprit, group in _groups(findings).items()},
    }


def junit(findings: list[Finding]) -> bytes:
    def clean(text: str) -> str:
        return NOT_IN_XML.sub("?", text)

    tags = {"slow": "failure", "error": "error", "known": "skipped"}
    counts = {
        name: str(sum(f.status == status for f in findings))
        for status, name in (("slow", "failures"), ("error", "errors"), ("known", "skipped"))
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {"name": "reduce", "tests": str(len(findings)), **counts})
    for finding in findings:
        case = ElementTree.SubElement(
            suite, "testcase", classname="reduce", name=clean(finding.name), time=f"{finding.seconds:.1f}"
        )
        if finding.status in tags:
            ElementTree.SubElement(
                case, tags[finding.status], message=clean(finding.message.partition("\n")[0])
            ).text = clean(finding.details)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)


def _inline(text: str) -> str:
    return _escaped(" ".join(text.split()))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|~@#$]", r"\\\g<0>", html.escape(text, quote=False))


def markdown(findings: list[Finding], files: Mapping[str, bytes]) -> str:
    rows = [[_inline(f.name), f.status, _inline(f.message.partition("\n")[0]), f.culprit] for f in findings]
    blocks, groups = ["## reduce triage"], _groups(findings).values()
    for group in sorted(groups, key=lambda group: all(finding.status != "slow" for finding in group)):
        blocks += _about_a_culprit(group, files)
    blocks += ["### All programs"] * bool(groups) + [table(["program", "status", "measured", "culprit"], rows)]
    for finding in findings:
        if finding.status == "error":
            blocks += [f"### {_inline(finding.name)} could not be checked", fenced(finding.message)]
    return "\n\n".join(blocks) + "\n"


def for_a_step(summary: bytes, bytes_before: int) -> bytes:
    """Its beginning, which has the table, if GitHub would drop a step's summary of that size whole."""
    room = STEP_SUMMARY_BYTES - bytes_before
    return summary if len(summary) <= room else (SHORTENED + summary)[: max(0, room)].rpartition(b"\n")[0]


def _about_a_culprit(group: list[Finding], files: Mapping[str, bytes]) -> list[str]:
    """What the author of the change asks first comes first: what is slow, which of their lines did it, and why."""
    first = next((finding for finding in group if finding.status == "slow"), group[0])
    others = ", ".join(finding.name for finding in group if finding is not first)
    blocks = [f"### {_inline(first.headline)}"]
    if first.change and first.change.spots:
        headline, *rest = map(_inline, first.about_the_change)
        blocks += [f"**{headline}**", _the_hunks(first.change), " ".join(rest)]
    elif first.about_the_change:
        blocks.append(fenced("\n".join(first.about_the_change)))
    if made := next((finding for finding in group if finding.repro), None):
        blocks += _the_repro(made, files)
    blocks += [fenced(finding.no_repro) for finding in group if finding.problem]
    lines = [_inline(f"Culprit: {first.where}.")] if first.where else []
    lines += [_inline(f"The same culprit shows in {others}.")] if others else []
    if first.status == "slow":
        lines.append(f'If this is meant, add `"{first.culprit}"` to `known` in triage\'s config.')
    return [*blocks, " ".join(lines)] if lines else blocks


def _the_repro(finding: Finding, files: Mapping[str, bytes]) -> list[str]:
    repro, fast = (files.get(f"{finding.repro}/{name}", b"").decode() for name in ("repro.py", "fast.py"))
    blocks = [f"**Reduced:** {_inline_with_code(finding.title)}", f"`{finding.repro}/repro.py` shows it:"]
    blocks.append(fenced(repro, "python"))
    if fast:
        edit = textwrap.dedent("\n".join(changed_lines(repro, fast)))
        blocks += ["`fast.py` beside it is fast, and differs in this:", fenced(_excerpt(edit), "diff")]
    return blocks


def _the_hunks(change: Blame) -> str:
    if change.diff:
        return fenced(_excerpt(change.diff), "diff")
    if not (change.commit and change.commit.id):
        return "Under `strict`, the diff is only in `.reduce/triage.log`."
    ids = " ".join(f"-e {id}" for id in dict.fromkeys(spot.file_id for spot in change.spots))
    command = f"git ls-tree -r {change.commit.name} | grep {ids}"
    return f"Under `strict`, a file goes by its id in git. `{command}` gives its name."


def _inline_with_code(text: str) -> str:
    parts = re.split(r"(`[\w. ]+`)", text)
    return "".join(part if number % 2 else _escaped(part) for number, part in enumerate(parts))


def annotations(findings: list[Finding]) -> list[str]:
    """Workflow commands, which GitHub shows at the guilty lines of a pull request."""

    def as_data(text: str) -> str:
        return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")

    lines = []
    for group in _groups([finding for finding in findings if finding.status == "slow"]).values():
        first = group[0]
        message = as_data("\n".join(filter(None, [*first.about_the_change, first.title])))
        spots = first.change.spots if first.change and not first.change.ended_before_narrowing else ()
        places = [{"file": spot.file, "line": spot.line, "endLine": spot.end_line} for spot in spots if spot.file]
        for place in places or [{}] if message else []:
            properties = place | {"title": first.headline}
            # These two characters would end a property.
            escaped = {k: as_data(str(v)).replace(":", "%3A").replace(",", "%2C") for k, v in properties.items() if v}
            lines.append(f"::error {','.join(f'{key}={value}' for key, value in escaped.items())}::{message}")
    return lines


def without_ids(report: bytes, findings: list[Finding]) -> bytes:
    """For the leak check, to which a commit's id is the value of a variable such as `CI_COMMIT_SHORT_SHA`."""
    for id in {id for finding in findings if finding.change for id in finding.change.commit_ids}:
        report = report.replace(id.encode(), b"")
    return report


def plain(findings: list[Finding]) -> str:
    """No line begins with a user's text, which a CI runner could take for a command."""
    return "\n".join(
        f"{f.status:<6}{f.name}: {f.details}".replace("\r", "").replace("\n", "\n    | ").replace("##[", "# #[")
        for f in findings
    )
