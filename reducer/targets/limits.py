"""What cannot be measured without the device, and what a trial had to leave out."""

from collections.abc import Callable
from typing import Any

from oracles import Oracle
from oracles.builtin import CallRatio, Comparison, parts_of
from oracles.choose import Undecided
from oracles.faults import Fails, Wrong
from oracles.measurement import WITHOUT_RUNNING
from reducer.errors import ReduceError
from reducer.trials.releases import CannotInstall
from reducer.trials.trial import Trial

Place = Callable[[str, int], tuple[str, int]]
"""From a trial's file and line to the user's."""


class NoCompiler(CannotInstall):
    """The target's compiler cannot be had for this release or system, or does not start."""


def check_oracle(oracle: Oracle) -> None:
    for part in parts_of(oracle):
        if what := _needs_the_device(part.template or part if isinstance(part, Undecided) else part):
            raise ReduceError(
                f"Measuring {what} needs the device: with --target, the program is compiled for it, and not run on it. "
                f"Ask for {', '.join(WITHOUT_RUNNING)} or error, or drop --target and run this on the device."
            )


def _needs_the_device(part: Oracle) -> str:
    if isinstance(part, Comparison):
        what = "run time" if isinstance(part, CallRatio) else part.metric
        return "" if part.metric in WITHOUT_RUNNING else what
    if isinstance(part, Wrong):
        return "" if isinstance(part, Fails) else part.needs.focus
    return "run_time" if not isinstance(part, Undecided) and "run_time" in (part.needs.focus, *part.needs.reads) else ""


def check_the_compiler(trial: Trial) -> None:
    if problem := trial.details.get("stood_in", {}).get("problem"):
        raise NoCompiler(
            f"The compiler for --target {trial.measurement.target} does not start: {problem}\n"
            "Its plugin must be of jaxlib's release, and a target's file must not be from a newer one."
        )
    if trial.measurement.target and trial.measurement.platform == "cpu" and not trial.error:
        raise ReduceError("The program puts all its work on the CPU, so nothing was compiled for the --target.")


def not_run(trial: Trial, place: Place) -> list[dict[str, Any]]:
    """As `check --json` lists them."""
    return [
        {"function": each["function"], "place": "{}:{}".format(*place(*each["place"])), "why": each["why"]}
        for each in trial.details.get("stood_in", {}).get("not_run", ())
    ]


def left_out(trial: Trial, place: Place) -> list[str]:
    """In sentences."""
    said = ["`{function}` ({place}) was compiled and not run: {why}.".format(**each) for each in not_run(trial, place)]
    if said:
        said[-1] += " Nor was anything that is computed from such a result, all of which reads as zeros."
    return [*said, *filter(None, [why_cut_short(trial, place)])]


def why_cut_short(trial: Trial, place: Place) -> str:
    if not (needed := trial.details.get("stood_in", {}).get("needed")):
        return ""
    return (
        "At {}:{}, the program's control flow needs a result of `{}`, which was not run. "
        "Nothing after that was measured. To measure more, give it a size that runs here."
    ).format(*place(*needed["place"]), needed["function"])
