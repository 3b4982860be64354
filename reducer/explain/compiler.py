"""What XLA did with the repro: its costliest passes, and its modules without names or paths."""

import re
from collections import defaultdict
from typing import Any

from reducer.explain.lab import Lab
from reducer.search.runs import Run
from reducer.trials.trial import Job

# XLA logs each pass as it begins, with a time stamp.
PASS_LOGGING = (("TF_CPP_MIN_LOG_LEVEL", "0"), ("TF_CPP_VMODULE", "hlo_pass_pipeline=1"))
LOGGED = re.compile(
    r"(\d\d):(\d\d):(\d\d\.\d+).*hlo_pass_pipeline\.cc:\d+\]\s+(?:HLO pass:? ([\w-]+)|Running HLO pass pipeline "
    r"on module (\S+):)"
)
SHOWN_PASSES = 4


def costliest_passes(lab: Lab, base: Run) -> list[dict[str, Any]]:
    job = Job("", fresh=True, variables=PASS_LOGGING, output_limit=8_000_000)
    outcome = lab.run(base.program, base.trial.seconds + 1.5, job)
    if outcome is None:
        return []
    seconds = pass_times(outcome.trial.details["stderr"])
    if not seconds:
        return []
    rest = max(0.0, outcome.sides.b["xla_time"] - sum(seconds.values()))
    ranked = sorted([*seconds.items(), ("code generation and the rest", rest)], key=lambda item: -item[1])
    return [
        {"pass": name, "seconds": round(time, 4)} for name, time in ranked[:SHOWN_PASSES] if time > ranked[0][1] / 50
    ]


def pass_times(log: str) -> dict[str, float]:
    """A pass lasts until the next line of its module. The last one's end is not logged, so it is left to the rest."""
    seconds: dict[str, float] = defaultdict(float)
    running, since, module = "", 0.0, ""
    for hours, minutes, second, name, new_module in LOGGED.findall(log):
        now = 3600 * int(hours) + 60 * int(minutes) + float(second)
        if running and new_module in ("", module):
            seconds[running] += max(0.0, now - since)
        running, since, module = name, now, new_module or module
    return seconds


def without_names(hlo: str) -> str:
    """Drops source locations, and the data of constants that are not scalars."""
    hlo = re.sub(r"^(FileNames|FunctionNames|FileLocations|StackFrames)\n(.+\n)*\n*", "", hlo, flags=re.MULTILINE)
    hlo = re.sub(r',? metadata=\{(?:"(?:\\.|[^"\\])*"|[^}"])*\}', "", hlo)
    hlo = re.sub(r' loc\(.*?\)+| \{jax\.(result|arg)_info = "[^"]*"\}', "", hlo)
    return re.sub(r'dense<"0x[0-9A-F]+">', "dense_resource<__elided__>", hlo)
