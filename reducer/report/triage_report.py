"""Triage's findings as JUnit XML, Markdown, JSON and plain lines. Users' text stays text in each."""

import html
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from oracles.units import show
from reducer.report.markdown import fenced, table

FORMAT = 1
STEP_SUMMARY_BYTES = 1024 * 1024
SHORTENED = b"This is cut short. `summary.md` in triage's output folder has all of it.\n\n"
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

    @property
    def details(self) -> str:
        lines = [self.message, self.culprit and f"Culprit {self.culprit}{self.where and ': '}{self.where}"]
        return "\n".join(
            filter(
                None,
                [*lines, self.repro and f"Repro: {self.repro}/repro.py", self.problem and f"No repro: {self.problem}"],
            )
        )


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
            {key: value for key, value in vars(finding).items() if key not in ("options", "crashed")}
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
    return re.sub(r"[\\`*_\[\]|~@#$]", r"\\\g<0>", html.escape(" ".join(text.split()), quote=False))


def markdown(findings: list[Finding], files: Mapping[str, bytes]) -> str:
    rows = [[_inline(f.name), f.status, _inline(f.message.partition("\n")[0]), f.culprit] for f in findings]
    blocks = ["## reduce triage", table(["program", "status", "measured", "culprit"], rows)]
    for culprit, group in _groups(findings).items():
        first = group[0]
        blocks += [
            f"### Culprit {culprit}",
            _inline(f"{first.where or 'Seen'} in {', '.join(finding.name for finding in group)}."),
        ]
        if first.repro:
            blocks.append(fenced(files[f"{first.repro}/repro.py"].decode(), "python"))
        blocks += [fenced(f"No repro: {finding.problem}") for finding in group if finding.problem]
        if any(finding.status == "slow" for finding in group):
            blocks.append(f'To accept it, add `"{culprit}"` to `known`.')
    for finding in findings:
        if finding.status == "error":
            blocks += [f"### {_inline(finding.name)} could not be checked", fenced(finding.message)]
    return "\n\n".join(blocks) + "\n"


def for_a_step(summary: bytes, bytes_before: int) -> bytes:
    """Its beginning, which has the table, if GitHub would drop a step's summary of that size whole."""
    room = STEP_SUMMARY_BYTES - bytes_before
    return summary if len(summary) <= room else (SHORTENED + summary)[: max(0, room)].rpartition(b"\n")[0]


def plain(findings: list[Finding]) -> str:
    """No line begins with a user's text, which a CI runner could take for a command."""
    return "\n".join(
        f"{f.status:<6}{f.name}: {f.details}".replace("\r", "").replace("\n", "\n    | ").replace("##[", "# #[")
        for f in findings
    )
