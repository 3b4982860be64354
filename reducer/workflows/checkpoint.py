"""A search's state as JSON, and the migration from earlier formats."""

import dataclasses
import math
from typing import Any

from oracles.gauges.base import GROWTH
from reducer.claim.candidate import Seen, Step
from reducer.claim.scale import Scale
from reducer.editing.knobs import DISTINCTIVE
from reducer.passes.sizes import numbers
from reducer.program import knob
from reducer.program.place import Place, Site
from reducer.program.program import Program
from reducer.search.beliefs import Beliefs
from reducer.search.trail import State

FORMAT = 3


def state_to(state: State) -> dict[str, Any]:
    steps = [
        {
            "program": [step.program.source, sorted(step.program.kept_imports), step.program.timed, step.program.knob],
            "scale": step.scale and _finite(step.scale),
            "seen": _finite(step.seen),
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
        state.steps = [_step(_from_format_2(step) if version == 2 else step) for step in stored["steps"]]
    return state


def _finite(record: Scale | Seen) -> dict[str, Any]:
    """JSON has no infinity. Where that is not the default, the default asks no more."""
    return {name: value for name, value in dataclasses.asdict(record).items() if value != math.inf}


def _step(stored: dict[str, Any]) -> Step:
    (source, kept_imports, timed, name), seen = stored["program"], stored["seen"]
    place = seen["place"] and Place(_site(seen["place"]["culprit"]), tuple(map(_site, seen["place"]["rivals"])))
    return Step(
        Program(source, frozenset(kept_imports), tuple(timed), name),
        stored["scale"] and Scale(**stored["scale"]),
        Seen(**{**seen, "place": place, "modules": tuple(seen["modules"])}),
        tuple(stored["edits"]),
        stored["lifted_from"],
    )


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    """It had one `bar` for a step's scale, what its trials showed, and rules that the claim has replaced."""
    bar = stored["bar"]
    seen = {name: bar[name] for name in ("place", "marks", "seconds", "finishes") if name in bar}
    scale = bar["scale"] and {name: value for name, value in bar["scale"].items() if name != "give"}
    return stored | {"scale": scale, "seen": seen | {"modules": (bar["module"], bar["lower_module"])}}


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
    seen = Seen(seconds=bar["seconds"], finishes=bar["must_finish"])
    return Step(program, scale, seen, tuple(stored["edits"]), "" if program.libraries else lifted_from)
