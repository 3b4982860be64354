"""The files of the output folder, but for `result.json`."""

from typing import Any

from reducer.explain.explanation import Explanation
from reducer.report import findings, markdown, plot
from reducer.stages.closing import Repro


def output_files(summary: dict[str, Any], repro: Repro, explanation: Explanation) -> dict[str, bytes]:
    texts = {"repro.py": repro.confirmed.text}
    if repro.fast:
        texts["fast.py"] = repro.fast.text
    texts["report.md"] = markdown.report(summary, repro.finding, repro.confirmed.text, explanation.modules)
    files = {name: text.encode() for name, text in (texts | explanation.modules).items()}
    if explanation.growth and findings.has_a_law(explanation.growth):
        files["growth.png"] = plot.growth(explanation.growth, summary["metric"])
    return files
