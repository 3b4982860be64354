"""From a confirmed repro to the output folder, by way of the leak check."""

import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from oracles import Oracle
from oracles.builtin import parts_of, renamed
from oracles.gauges import Gauge
from oracles.plugins import Plugin
from reducer.explain.explanation import Explanation
from reducer.program import knob
from reducer.program.vocabulary import SIZE_DIGITS, has_digits
from reducer.report import folder, leaks, origins, result, titles
from reducer.report.files import output_files
from reducer.report.public_words import Libraries
from reducer.stages.closing import Repro
from reducer.trials import environment
from reducer.workflows.checking import Checked
from reducer.workflows.sources import Sources
from reducer.workflows.subject import Subject
from reducer.workflows.workspace import Workspace, write_atomically

WHOLE_NUMBER = re.compile(r"(?<![\w.])[0-9][0-9_]{0,30}(?![\w.])")


@dataclass(frozen=True)
class Reduced:
    result: dict[str, Any]
    message: str = ""
    """Why there is no repro, or what to read before sharing it."""
    repro: str = ""
    out: Path | None = None
    origins: list[str] = field(default_factory=list)
    """For the user's eyes only, like `renames`."""
    renames: dict[str, str] = field(default_factory=dict)
    checked: Checked | None = None
    """Of a program in which nothing is abnormal."""
    unfinished: bool = False
    """The budget ended the search, so its checkpoint is kept."""
    has_a_patch: bool = False
    """`fix` can write the finding's twin into the user's files."""


@dataclass(frozen=True)
class Publisher:
    subject: Subject
    sources: Sources
    workspace: Workspace
    gauge: Gauge

    def publish(self, out: Path, repro: Repro, explanation: Explanation, effort: dict[str, Any]) -> Reduced:
        subject, workspace, confirmed = self.subject, self.workspace, repro.confirmed
        oracle = self.gauge.oracle
        oracle = renamed(oracle, dict(zip(oracle.needs.calls, confirmed.program.timed, strict=True)))
        sides = {
            name: (environment.inspect(side.python), side.variables)
            for name, side in subject.setup(oracle).sides.items()
            if name == "b" or self.gauge.original.a
        }
        summary = result.of_repro(self.gauge, oracle, self.sources.whole, repro, sides, workspace.state.notes)
        summary |= {"oracle": self._shown(oracle), "explanation": explanation.as_json(), **effort}
        summary["title"] = titles.title(summary, repro.finding, confirmed.text)
        if fast := summary["fast"]:
            summary["explanation"] |= _as_a_rewrite(fast)
        files = output_files(summary, repro, explanation)
        files |= {name: (subject.cwd / name).read_bytes() for name in confirmed.data}
        private = self._private(oracle, repro, Libraries(tuple(found for found, _ in sides.values())))
        found = leaks.find(files | {folder.RESULT: folder.as_bytes(summary)}, private, confirmed.data)
        summary["leaks"] = [leak.as_json() for leak in found]
        first = None if repro.step.lifted_from else self.sources.bundle
        lines = origins.trace_back(first, subject.entry, repro, workspace.state.origins)
        write_atomically(workspace.folder / "origins.txt", "".join(f"{line}\n" for line in lines))
        write_atomically(workspace.folder / "renames.json", json.dumps(repro.renames, indent=2))
        listing = "".join(f"\n  {leak}" for leak in found)
        if subject.options.strict and (found or summary["much_of_the_program"]):
            write_atomically(workspace.best, confirmed.text)
            why = f"private text could not be removed:{listing}" if found else "the repro is still much of the program."
            message = f"--strict: nothing was written, since {why}\nThe repro is in {workspace.best}."
            return Reduced(summary | {"status": "withheld"}, message)
        message = f"Read these before you share the folder; they may be private:{listing}" if found else ""
        own_names = set(re.findall(r"\w+", self.sources.whole))
        renames = {old: new for old, new in repro.renames.items() if old in own_names}
        return Reduced(folder.write(out, files, summary), message, confirmed.text, out, lines, renames)

    def _shown(self, oracle: Oracle) -> str:
        hides = self.subject.options.strict
        return " and ".join("a plugin" if hides and isinstance(p, Plugin) else str(p) for p in parts_of(oracle))

    def _private(self, oracle: Oracle, repro: Repro, libraries: Libraries) -> leaks.Private:
        """From all that the user gave. The repro is among it, for what it took from configs and data."""
        options, entry, project = self.subject.options, self.subject.entry, self.sources.project
        variables = [item for side in self.subject.setup(oracle).sides.values() for item in side.variables.items()]
        texts = [*(f'{name} "{value}"' for name, value in variables), *map(str, parts_of(oracle))]
        if not options.keep_names:
            texts += [*project.texts.values(), *project.texts, *entry.args, entry.name, repro.confirmed.text]
            texts.append(repro.confirmed.text_a)
        plugins = [] if options.keep_names else [part for part in parts_of(oracle) if isinstance(part, Plugin)]
        private = leaks.Private.of(texts, options.deny, libraries, is_anonymous=not options.keep_names)
        private = private.with_variables(variables).with_names({str(part): "a plugin's name" for part in plugins})
        given = [*project.texts.values(), *entry.args]
        written = frozenset(re.findall(r"\w+", " ".join(given)))
        return replace(private, sizes=_harmless_sizes(repro, given), written=written)


def _as_a_rewrite(fast: dict[str, Any]) -> dict[str, Any]:
    """Under the keys that `result.json` has for a way out."""
    twin, is_the_same = {key: fast[key] for key in ("figure", "diff")}, not fast["changes_results"]
    rewrites = [{"rewrite": fast["edit"], "same_result": is_the_same, **twin}]
    return {"rewrites": rewrites, "fast_twin": twin} if is_the_same else {"rewrites": rewrites}


def _harmless_sizes(repro: Repro, given: list[str]) -> frozenset[int]:
    """Its dimensions and counts, and what the tool wrote in at the end. A long one that the user gave may be an ID."""
    program = repro.confirmed.program
    searched = _whole_numbers([knob.turned(program, 0).source if program.knob else program.source])
    sizes = repro.sizes | _whole_numbers([repro.confirmed.text]) - searched
    if repro.fast:
        sizes |= _whole_numbers([repro.fast.text]) - searched
    return sizes - {number for number in _whole_numbers(given) if not has_digits(number, SIZE_DIGITS)}


def _whole_numbers(texts: list[str]) -> set[int]:
    return {int(found.replace("_", "")) for text in texts for found in WHOLE_NUMBER.findall(text)}
