"""Names the pass behind a slow compile for an accelerator, where no pass has the time itself."""

from typing import Any

from reducer.claim.runs import Run
from reducer.explain.lab import Lab
from reducer.explain.variants import FAST
from reducer.findings.compiler import PASSES_OFF, shaping_passes
from reducer.program.program import Program
from reducer.trials.trial import Job

TURN_OFF = 'import os\nos.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + {flag!r}\n'


def shaping_pass(lab: Lab, base: Run) -> dict[str, Any] | None:
    """One without which the repro compiles fast, and its figure then."""
    if base.sides.b.platform in ("", "cpu") or not (lab.gauge.measures_compiling and lab.gauge.absolute):
        return None
    for name in shaping_passes(base.reading.culprit.pass_times):
        program = Program(TURN_OFF.format(flag=f" --{PASSES_OFF}={name}") + base.program.source)
        run = lab.run(program, base.trial.seconds, Job("", fresh=True))
        if run and lab.figure(run) <= FAST * lab.figure(base):
            return {"pass": name, "figure": lab.figure(run)}
    return None
