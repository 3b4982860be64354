"""What `check` gives out about a program. It names the user's code, so it is printed and never put in a folder."""

from collections.abc import Sequence
from typing import Any

from oracles import Oracle, Sides
from oracles.builtin import lead_of, parts_of
from oracles.faults import Wrong
from oracles.units import show
from reducer.findings.finding import Finding
from reducer.findings.listing import Row
from reducer.findings.sentences import Wording

WORDS = {
    "compile_time": "compile time",
    "trace_time": "tracing time",
    "lower_time": "lowering time",
    "xla_time": "XLA's compile time",
    "run_time": "run time",
    "wall_time": "wall time",
    "time": "time per call",
    "compiles": "compile count",
    "peak_memory": "peak memory",
    "memory_growth": "memory growth per iteration",
    "collective_bytes": "collective traffic",
}


def verdict(name: str, oracle: Oracle, sides: Sides, stopped_after: float | None) -> str:
    holds = oracle.judge(sides).holds
    failing = next((part for part in parts_of(oracle) if not part.judge(sides).holds), oracle)
    text = f"{name} {'meets' if holds else 'does not meet'} {oracle}"
    if isinstance(oracle, Wrong):
        text += ": " + ": ".join(filter(None, [f"it has {oracle.headline(sides)}", oracle.detail(sides).rstrip(".")]))
    if lead := lead_of(failing):
        subject = f"its {WORDS[lead.metric]}" if lead.unit != "ratio" else f"the ratio of {WORDS[lead.metric]}"
        text += f": {subject} is {show(lead.figure(sides), lead.unit).partition(' compile')[0]}"
    advice = "" if holds or not lead else "\nWithout --oracle, it looks for whatever is abnormal."
    return f"{text}.{_stopped(stopped_after)}{advice}"


def nothing_abnormal(name: str, oracle: Oracle, sides: Sides, stopped_after: float | None) -> str:
    """`oracle` is for its largest cost."""
    text = f"Nothing abnormal was found in {name}.{_stopped(stopped_after)}"
    if not sides.b["compiles"]:
        return f"{text} It compiles nothing with jax in its main process."
    advice = f"\nTo reduce its largest cost all the same, give --oracle '{oracle}'."
    return text + advice if oracle.judge(sides).holds else text


def _stopped(seconds: float | None) -> str:
    return (
        "" if seconds is None else f" It was stopped after {seconds:.0f} s, before its end; --budget gives it longer."
    )


def finding_as_json(finding: Finding, wording: Wording) -> dict[str, Any]:
    contrast, matter = finding.contrast, wording.matter(finding)
    return {
        "place": wording.place(finding.place),
        "stack": list(map(wording.place, finding.stack)),
        "path": list(finding.path),
        "function": finding.function,
        "mechanism": finding.mechanism.value,
        "metric": finding.metric,
        "cost": round(finding.cost, 6),
        "share": round(finding.share, 3),
        "abnormal": finding.is_abnormal,
        "contrast": contrast
        and {
            "basis": contrast.basis.value,
            "expected": round(contrast.expected, 6),
            "edit": contrast.edit,
            "at": contrast.at and wording.place(contrast.at),
            "changes_results": contrast.changes_results,
            "results_compared": contrast.is_compared,
        },
        "xla_pass": finding.xla_pass and finding.xla_pass[0],
        "parts": [{"what": part.what, "count": part.count, "bytes": part.bytes} for part in finding.parts],
        "matter": matter and {"whose": matter[0], "why": matter[1]},
        "says": wording.says(finding),
    }


def rows_as_json(rows: Sequence[Row], wording: Wording) -> list[dict[str, Any]]:
    return [
        {
            "place": wording.place(row.line),
            "metric": row.metric,
            "cost": round(row.cost, 6),
            "share": round(row.share, 3),
        }
        | ({} if row.on_side_a is None else {"on_side_a": round(row.on_side_a, 6)})
        | {key: value for key, value in (("function", row.function), ("inside", row.inside)) if value}
        for row in rows
    ]
