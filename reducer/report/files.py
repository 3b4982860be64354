"""The files of the output folder, but for `result.json`."""

from typing import Any

from reducer.explain.explanation import Explanation
from reducer.report import markdown, plot


def output_files(summary: dict[str, Any], repro: str, explanation: Explanation) -> dict[str, bytes]:
    texts = {
        "repro.py": repro,
        "report.md": markdown.report(summary, repro, list(explanation.modules)),
        **explanation.modules,
    }
    files = {name: text.encode() for name, text in texts.items()}
    if explanation.growth:
        files["growth.png"] = plot.growth(explanation.growth, summary["metric"])
    return files
