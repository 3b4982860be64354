"""Going on from the culprit's computation, written out as plain JAX."""

from dataclasses import replace

from oracles.gauges.base import GROWTH
from oracles.reading import Stop
from reducer.passes import lifting, repetition
from reducer.program import knob
from reducer.search.delta import cut
from reducer.search.door import Ruling
from reducer.search.scaling import Scaler


def lift(scaler: Scaler) -> str:
    """Moves the scaler's trail to the lifted program, with a knob if it had one. Returns why it cannot, or nothing."""
    trail = scaler.trail
    door, scale, before = trail.door, trail.step.bar.scale, trail.program
    if scale and before.knob and scale.value < repetition.VISIBLE_REPEATS and scale.granule == 1:
        bar = replace(trail.step.bar, scale=replace(scale, value=repetition.VISIBLE_REPEATS), spare=1.0)
        trail.offer("showing the repeats", knob.turned(before, repetition.VISIBLE_REPEATS), bar)
    bar, to_the_end = trail.step.bar, Stop(culprit=trail.outcome().run.reading.culprit.name)
    job = replace(door.job(trail.program, bar), lift=True, observe=False, stop=to_the_end)
    lifted = door.bench.run_b(trail.program, job).trial.details.get("lifted", {})
    problem = lifted.get("problem", "") if lifted else "the program did not get as far as a compiled culprit"
    for program in lifting.programs(lifted, before):
        outcome = trail.offer("lifted", program, replace(bar, place=None, seconds=GROWTH * bar.seconds, spare=1.0))
        if outcome.accepted:
            libraries = ", ".join(sorted(set(before.libraries.values())))
            trail.state.steps[-1] = replace(trail.step, lifted_from=libraries)
            cut(trail, [repetition.roll_repeats])
            if scale:
                scaler.find_knob()
            return "" if trail.program.knob or not scale else "no size drives its plain-JAX form"
        fails = outcome.ruling is Ruling.BROKE
        problem = f"its computation, written in plain JAX, {'fails' if fails else 'does not show the slowdown'}"
    return problem or "the lines or calls that must stay use it"
