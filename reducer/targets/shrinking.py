"""Makes a program that is too large to run here smaller, so that `fix` can compare a patch's results with its own."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from reducer.trials.trial import Job, Trial

WHOLE_NUMBER = re.compile(r"(?<![\w.])[1-9]\d*(?:_\d+)*(?![\w.])")
# A smaller number is more likely a count of layers or of devices than the size that matters.
LEAST_SIZE = 64
DIVISORS = (8, 64, 512)
# So that a size still divides among a host's devices.
MULTIPLE = 8
NO_SIZE_RUNS = (
    "No patch's results could be compared: the program is too large to run here, and no number in it makes it small "
    "enough. Give it arguments for a size that runs, and an oracle that it meets there."
)


@dataclass(frozen=True)
class Shrinking:
    sizes: Mapping[int, int]
    """Each that changes, with what it becomes."""
    args: tuple[str, ...]

    def applied(self, job: Job) -> Job:
        files = tuple((path, self._in(text)) for path, text in job.files)
        return replace(job, source=self._in(job.source), files=files, args=tuple(map(self._in, self.args)))

    def _in(self, text: str) -> str:
        return WHOLE_NUMBER.sub(lambda found: str(self.sizes.get(int(found[0]), found[0])), text)

    def __str__(self) -> str:
        return " and ".join(f"{new:,} in place of {old:,}" for old, new in self.sizes.items())


def caveat(shrinking: Shrinking) -> str:
    at_size = f", with {shrinking}" if shrinking.sizes else ""
    return f"The results were compared on the CPU{at_size}. Run time on the target was not measured."


def ran_all_of_it(trial: Trial) -> bool:
    return not trial.details.get("stood_in", {}).get("not_run")


def to_a_size_that_runs(
    original: Trial, texts: Collection[str], args: tuple[str, ...], run: Callable[[Shrinking], Trial]
) -> Shrinking | None:
    """Only sizes that the program or its arguments spell out can be changed. None if that is not enough."""
    if ran_all_of_it(original):
        return Shrinking({}, args)
    dimensions = {size for each in original.details["stood_in"]["not_run"] for size in each["dimensions"]}
    written = {int(number) for text in (*texts, *args) for number in WHOLE_NUMBER.findall(text)}
    sizes = sorted(size for size in dimensions & written if size >= LEAST_SIZE)
    for divisor in DIVISORS if sizes else ():
        shrinking = Shrinking({size: MULTIPLE * max(1, size // divisor // MULTIPLE) for size in sizes}, args)
        if not ((trial := run(shrinking)).error or trial.stopped) and ran_all_of_it(trial):
            return shrinking
    return None
