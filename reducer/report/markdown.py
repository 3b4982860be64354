"""`report.md`, in the shape of JAX's bug report form: a description, then system info."""

import re
import shlex
from collections.abc import Collection
from typing import Any

from packaging.version import Version

from reducer.explain.explanation import OPTIMIZED, OPTIMIZED_ON_A, STABLEHLO
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Basis
from reducer.report import findings, targets
from reducer.report.result import IN_THE_REPRO
from reducer.trials.requirements import ACCELERATOR_EXTRAS, ACCELERATOR_PACKAGES, OLD_LIBTPU

SHOWN_OPERATIONS = 6
# XLA's modules say nothing about these.
SPENT_IN_PYTHON = ("trace_time", "wall_time", "compiles", "memory_growth")


def fenced(text: str, language: str = "") -> str:
    """The fence is longer than any run of backticks inside, so the text stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def report(summary: dict[str, Any], finding: Finding | None, repro: str, files: Collection[str]) -> str:
    """`files` are the others in the folder."""
    target = summary["environment"].get("target", "")
    blocks = [
        f"# {summary['title']}",
        "### Description",
        fenced(repro, "python"),
        *_what_it_shows(summary),
        *_section("What it should cost", _contrast(summary, finding)),
        *_section("Why", [*_mechanism(finding, repro), *_experiments(summary), *_modules(summary, files)]),
        *_section("Other versions and flags", [_bullets(findings.other_versions(summary))]),
        "### System info (python version, jaxlib version, accelerator, etc.)",
        fenced(_system(summary["environment"])),
        "To run it on the device:" if target else "To run it:",
        fenced("\n".join(_command(name, summary) for name in summary["environment"]["sides"]), "sh"),
    ]
    if target:
        programs = dict.fromkeys(findings.file_of(side, summary) for side in "ba")
        sentence, command = targets.how_to_measure(summary, programs)
        blocks += [sentence, fenced(command, "sh")]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(heading: str, blocks: list[str]) -> list[str]:
    return [f"#### {heading}", *blocks] if any(blocks) else []


def _what_it_shows(summary: dict[str, Any]) -> list[str]:
    blocks = [findings.measured(summary)]
    if detail := summary["after"].get("detail"):
        blocks.append(fenced(detail))
    if summary["prints"].strip():
        blocks += ["It prints:", fenced(summary["prints"]), findings.about_the_printed(summary)]
    return [*blocks, " ".join(findings.caveats(summary))]


def _contrast(summary: dict[str, Any], finding: Finding | None) -> list[str]:
    blocks = [findings.oracles_contrast(summary)]
    if summary["fast"]:
        return [*blocks, findings.fast_twin(summary), fenced(summary["fast"]["diff"], "diff")]
    is_the_oracles_own = finding and finding.contrast and finding.contrast.basis is Basis.SIDE
    if finding and not is_the_oracles_own:
        blocks.append(IN_THE_REPRO.should(finding))
    return blocks


def _mechanism(finding: Finding | None, repro: str) -> list[str]:
    if finding is None:
        return []
    line = "".join(repro.splitlines()[finding.place.number - 1 : finding.place.number]).strip()
    return [IN_THE_REPRO.headline(finding), fenced(line, "python") if line else "", " ".join(IN_THE_REPRO.why(finding))]


def _experiments(summary: dict[str, Any]) -> list[str]:
    law = findings.growing(summary)
    plot = f"{law}\n\n![Cost against size](growth.png)" if law else ""
    return [findings.without_a_pass(summary), _bullets(findings.ingredients(summary)), plot]


def _modules(summary: dict[str, Any], files: Collection[str]) -> list[str]:
    compared, at_size = summary["explanation"].get("modules_compared"), findings.at_size(summary)
    if not compared:
        is_telling = STABLEHLO in files and OPTIMIZED in files and summary.get("metric") not in SPENT_IN_PYTHON
        return (
            [f"`{STABLEHLO}` and `{OPTIMIZED}` have what XLA is given and makes of it{at_size}."] if is_telling else []
        )
    modules = f"XLA's optimised modules{at_size} (`{OPTIMIZED}` of side B, `{OPTIMIZED_ON_A}` of side A)"
    if compared["same"]:
        return [f"{modules} have the same instructions."]
    if not compared["counts"]:
        return [f"{modules} have the same operations, and differ in their order, shapes, layouts or attributes."]
    rows = [[f"`{row['operation']}`", f"{row['b']:,}", f"{row['a']:,}"] for row in compared["counts"]]
    most = "most " if len(rows) > SHOWN_OPERATIONS else ""
    return [
        f"{modules} differ {most}in these counts:",
        table(["operation", "side B", "side A"], rows[:SHOWN_OPERATIONS]),
    ]


def _command(name: str, summary: dict[str, Any]) -> str:
    sides, file = summary["environment"]["sides"], findings.file_of(name, summary)
    side, target = sides[name], summary["environment"].get("target", "")
    variables = [f"{variable}={shlex.quote(value)}" for variable, value in side["variables"].items()]
    own = [f"{name}==" for name in side["not_known_to_be_public"]]
    # The plugin alone lacks the accelerator's libraries, which jax's extra brings.
    extras = ",".join(ACCELERATOR_EXTRAS[package][0] for package in side["packages"] if package in ACCELERATOR_EXTRAS)
    extras = extras or target and targets.extra_of_jax(target)
    pins = [f"{p}{f'[{extras}]' if p == 'jax' and extras else ''}=={v}" for p, v in side["packages"].items()]
    packages = [f"--with {shlex.quote(pin)}" for pin in pins if not pin.startswith((*ACCELERATOR_PACKAGES, *own))]
    if "tpu" in extras and Version(side["packages"]["jax"]) < Version("0.5"):
        packages += OLD_LIBTPU
    words = [*variables, "uv run --no-project --python", side["python"].rpartition(".")[0], *packages, file]
    # A private name must not be asked of a public index, where anyone may have taken it.
    also = [f"# It also needs {', '.join(side['not_known_to_be_public'])}, from where you trust."] if own else []
    return "\n".join([*([f"# side {name.upper()}"] if len(sides) > 1 else []), *also, " ".join(words)])


def _system(environment: dict[str, Any]) -> str:
    lines = []
    for name, side in environment["sides"].items():
        versions = {**side["packages"], "python": side["python"]}
        listed = ", ".join(f"{package} {version}" for package, version in versions.items())
        lines.append(f"side {name.upper()}: {listed}" if len(environment["sides"]) > 1 else listed)
    return "\n".join(
        [
            *lines,
            f"device: {environment['devices']} x {environment['device'] or 'cpu'} {environment['runtime']}".rstrip(),
            *([f"NVIDIA driver: {environment['driver']}"] if environment.get("driver") else []),
            f"platform: {environment['system']}, {environment['cores']} cores",
        ]
    )
