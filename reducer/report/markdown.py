"""`report.md`, in the shape of JAX's bug report form: a description, then system info."""

import re
import shlex
from typing import Any

from oracles.measurement import METRICS, PHASES
from oracles.units import show
from reducer.report import findings
from reducer.report.diagnosis import WORDS
from reducer.trials.requirements import ACCELERATOR_EXTRAS, ACCELERATOR_PACKAGES

# Figures are shown to three digits.
ROUNDED = 1.01


def fenced(text: str, language: str = "") -> str:
    """The fence is longer than any run of backticks inside, so the text stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def report(summary: dict[str, Any], repro: str, module_files: list[str]) -> str:
    blocks = [
        f"# {findings.title(summary)}",
        "### Description",
        fenced(repro, "python"),
        findings.measured(summary),
        _printed(summary),
        fenced(detail) if (detail := summary["after"].get("detail")) else "",
        "" if "found" in summary["after"] else _phases(summary),
        _bullets(findings.hot_spots(summary)),
        " ".join(findings.caveats(summary)),
        "To run it:",
        fenced(
            "\n".join(
                _command(name, side, len(summary["environment"]["sides"]))
                for name, side in summary["environment"]["sides"].items()
            ),
            "sh",
        ),
        *_why(summary, module_files),
        "### System info (python version, jaxlib version, accelerator, etc.)",
        fenced(_system(summary["environment"])),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _printed(summary: dict[str, Any]) -> str:
    # The repro's own clock runs on while its modules are read, and the probe's does not.
    caveat = " (this includes the cost of being measured)" * summary.get("metric", "").endswith("_time")
    return f"It printed{caveat}:\n\n{fenced(summary['prints'])}" if summary["prints"].strip() else ""


def _phases(summary: dict[str, Any]) -> str:
    after, sides = summary["after"], summary["environment"]["sides"]
    # Awaiting every call bends the wall time, and without that the run time misses the quick ones.
    bent = "wall_time" if summary.get("metric") == "run_time" else "run_time" if "calls" in after else ""
    metrics = [metric for metric in METRICS if metric != bent]
    header = ["median", *(["side B", "side A"] if "a" in sides else ["repro"])]
    rows = [
        [WORDS[metric], *(show(after[side][metric], metric).partition(" compile")[0] for side in sides)]
        for metric in metrics
    ]
    names = re.findall(r"time\((\w+)\)", summary["oracle"])
    calls = [
        [f"{WORDS[summary['metric']]} of `{name}`", show(seconds, "time")]
        for name, seconds in zip(names, after.get("calls", {}).values(), strict=False)
    ]
    overlap = any(sum(after[side][phase] for phase in PHASES) > ROUNDED * after[side]["compile_time"] for side in sides)
    why = "\n\nThe phases need not add up: each is a median, and one that runs inside another counts in both."
    return table(header, calls + rows) + why * overlap


def _command(name: str, side: dict[str, Any], sides: int) -> str:
    variables = [f"{variable}={shlex.quote(value)}" for variable, value in side["variables"].items()]
    own = [f"{name}==" for name in side["not_known_to_be_public"]]
    # The plugin alone lacks the accelerator's libraries, which jax's extra brings.
    extras = ",".join(ACCELERATOR_EXTRAS[package][0] for package in side["packages"] if package in ACCELERATOR_EXTRAS)
    pins = [f"{p}{f'[{extras}]' if p == 'jax' and extras else ''}=={v}" for p, v in side["packages"].items()]
    packages = [f"--with {shlex.quote(pin)}" for pin in pins if not pin.startswith((*ACCELERATOR_PACKAGES, *own))]
    words = [*variables, "uv run --no-project --python", side["python"].rpartition(".")[0], *packages, "repro.py"]
    # A private name must not be asked of a public index, where anyone may have taken it.
    also = f"# It also needs {', '.join(side['not_known_to_be_public'])}, from where you trust.\n" * bool(own)
    return f"# side {name.upper()}\n" * (sides > 1) + also + " ".join(words)


def _why(summary: dict[str, Any], module_files: list[str]) -> list[str]:
    why, blocks = summary["explanation"], []
    if reasons := findings.reasons(summary):
        heading = "What it takes" if "found" in summary["after"] else "Why it is slow"
        blocks += [f"#### {heading}", f"{findings.scale_note(summary)}:", _bullets(reasons)]
    shown = [item["diff"] for item in why.get("rewrites", ())]
    blocks += [f"To {item['rewrite']}:\n\n{fenced(item['diff'], 'diff')}" for item in why.get("rewrites", ())]
    if twin := why.get("fast_twin"):
        diff = "the rewrite above." if shown == [twin["diff"]] else f"\n\n{fenced(twin['diff'], 'diff')}"
        blocks.append(
            f"The nearest fast twin has {show(twin['figure'], summary['unit'])}: {diff}".replace(
                " \n", "\n", diff[0] == "\n"
            )
        )
    if curve := why.get("growth"):
        rows = [[f"{size:,}", show(cost, summary["metric"])] for size, cost in curve["points"]]
        law = findings.growing(summary)
        blocks += ["#### Growth", law, table(["n", WORDS[summary["metric"]]], rows), "![Cost against size](growth.png)"]
    at_scale = f" (at n = {why['measured_at']:,})" if "measured_at" in why else ""
    if why.get("xla_passes") or module_files:
        blocks.append(f"#### In the compiler{at_scale}")
    if passes := why.get("xla_passes"):
        blocks.append(table(["XLA pass", "time"], [[item["pass"], show(item["seconds"], "time")] for item in passes]))
    if module_files:
        files = " and ".join(f"`{name}`" for name in module_files)
        blocks.append(f"The costliest computation's modules are in {files}.")
    if versions := findings.other_versions(summary):
        blocks += ["#### Other versions and flags", "The repro as above, run once with each:", _bullets(versions)]
    return blocks


def _system(environment: dict[str, Any]) -> str:
    lines = []
    for name, side in environment["sides"].items():
        lines += [f"side {name.upper()}"] * (len(environment["sides"]) > 1)
        lines += [
            f"{package}: {version}" for package, version in {**side["packages"], "python": side["python"]}.items()
        ]
    return "\n".join(
        [
            *lines,
            f"device: {environment['devices']} x {environment['device'] or 'cpu'} {environment['runtime']}".rstrip(),
            f"platform: {environment['system']}, {environment['cores']} cores",
        ]
    )
