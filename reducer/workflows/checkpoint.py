"""A search's state as JSON, and the migration from earlier formats."""

import dataclasses
import math
from typing import Any

from oracles.gauges.base import GROWTH
from reducer.editing.knobs import DISTINCTIVE
from reducer.passes.sizes import numbers
from reducer.program import knob
from reducer.program.place import Place, Site
from reducer.program.program import Program
from reducer.search.bar import Bar, Scale
from reducer.search.beliefs import Beliefs
from reducer.search.trail import State, Step

FORMAT = 2


def state_to(state: State) -> dict[str, Any]:
    steps = [
        {
            "program": [step.program.source, sorted(step.program.kept_imports), step.program.timed, step.program.knob],
            "bar": _finite(dataclasses.asdict(dataclasses.replace(step.bar, source=""))),
            "edits": step.edits,
            "lifted_from": step.lifted_from,
        }
        for step in state.steps
    ]
    return {**vars(state), "steps": steps, "beliefs": vars(state.beliefs)}


def state_from(stored: dict[str, Any], version: int) -> State:
    state = State(**{**stored, "steps": [], "beliefs": Beliefs(**stored["beliefs"])})
    if version == 1:
        lifted_from = state.notes.pop("lifted", "")
        state.steps = [_step_of_format_1(step, lifted_from) for step in stored["steps"]]
        if "cutting on evidence" in state.finished_stages:
            state.finished_stages.append("freezing inputs")  # they were one stage
    else:
        state.steps = list(map(_step, stored["steps"]))
    return state


def _finite(fields: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, which is the default wherever it is used."""
    return {name: _finite(v) if isinstance(v, dict) else v for name, v in fields.items() if v != math.inf}


def _step(stored: dict[str, Any]) -> Step:
    (source, kept_imports, timed, name), bar = stored["program"], stored["bar"]
    scale, place = bar["scale"] and Scale(**bar["scale"]), bar["place"]
    place = place and Place(_site(place["culprit"]), tuple(map(_site, place["rivals"])))
    return Step(
        Program(source, frozenset(kept_imports), tuple(timed), name),
        Bar(**{**bar, "scale": scale, "place": place, "source": source}),
        tuple(stored["edits"]),
        stored["lifted_from"],
    )


def _site(stored: dict[str, Any]) -> Site:
    return Site(tuple(stored["lines"]), stored["name"], tuple(stored["operations"]))


def _step_of_format_1(stored: dict[str, Any], lifted_from: str) -> Step:
    """Its knob was a number wherever that stood, and its bar a floor on the cost at that number."""
    (source, kept_imports, timed), bar, old = stored["program"], stored["bar"], stored["scale"]
    program, scale = Program(source, frozenset(kept_imports), tuple(timed)), None
    if old:
        value, reach, granule = old["knob"]["value"], old["knob"]["reach"], old["granule"]
        related = reach != "loops" and value >= DISTINCTIVE
        places = [
            (node, n)
            for node, n in numbers(program)
            if n == value or related and (n % value == 0 or abs(n - value) == 1)
            if reach != "loops" or node.parent.parent.callee == "range"
        ]
        program = knob.introduced(program, value, places)
        lower = min(value - 1, max(granule, round(value / 3 ** (1 / old["exponent"]) / granule) * granule))
        scale = Scale(value, lower, old["full_value"], exponent=old["exponent"], granule=granule)
        if bar["relative"]:
            scale = dataclasses.replace(scale, limit=GROWTH * old["full_value"])
            scale = dataclasses.replace(scale, goal=scale.projected(bar["floor"] / bar["leniency"], value))
    new_bar = Bar(scale, source=program.source, seconds=bar["seconds"], finishes=bar["must_finish"])
    return Step(program, new_bar, tuple(stored["edits"]), "" if program.libraries else lifted_from)
