"""Looks for one pass or option of XLA's without which a computation is fast, by halving the list of them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from reducer.probe.costs.messages import Cost

FLAG = re.compile(r"^\s*--(xla_\w+)=(\S*)\s+(bool|string)\b", re.MULTILINE)
PASSES_OFF = "xla_disable_hlo_passes"
# A setting is the reason if the computation has at most this share of its cost without it.
LEFT_WITHOUT = 0.5
# Beyond this, turning settings off has done harm, which may hide the good that one of them does.
HARMFUL = 1.3
NEGLIGIBLE_RUN = 1e-3
SHAPING_PASSES = 2


@dataclass(frozen=True)
class Setting:
    name: str
    off: bool | str | None = None
    """The value that turns an option off. None for a pass."""

    def __str__(self) -> str:
        return (
            f'"{PASSES_OFF}": "{self.name}"' if self.off is None else f'"{self.name}": {self.off!r}'.replace("'", '"')
        )


@dataclass(frozen=True)
class Figures:
    compile_seconds: float
    run_seconds: float
    agrees: bool
    module: str = ""
    """A digest of the optimised module."""

    def cost(self, kind: Cost) -> float:
        return self.run_seconds if kind is Cost.RUNNING else self.compile_seconds


Measure = Callable[[dict[str, Any]], Figures | None]
"""Under these options of the compiler. None if it fails with them; TimeoutError once time is up."""


def options_in(help_text: str, platform: str) -> list[Setting]:
    """Those of the back end that can be turned off: what is on, and lists, whose default the help does not show."""
    return [
        Setting(name, False if kind == "bool" else "")
        for name, default, kind in FLAG.findall(help_text)
        if name.startswith(f"xla_{platform}_")
        if default == "true" or default == '""' and name.endswith(("_type", "_types", "_buffer"))
    ]


def shaping_passes(seconds: Mapping[str, float]) -> list[str]:
    """For an accelerator, most of a compile goes into the kernels, after all passes. The longest passes did most to
    shape those kernels, so each is worth turning off by itself."""
    return sorted(seconds, key=seconds.__getitem__, reverse=True)[:SHAPING_PASSES]


def turned_off(settings: Iterable[Setting]) -> dict[str, Any]:
    options: dict[str, Any] = {setting.name: setting.off for setting in settings if setting.off is not None}
    passes = ",".join(setting.name for setting in settings if setting.off is None)
    return options | {PASSES_OFF: passes} if passes else options


def search(groups: Iterable[Sequence[Setting]], kind: Cost, measure: Measure) -> tuple[Setting, float] | None:
    """The first setting that is the reason, and the share of the cost that is left without it."""
    baseline = measure({})
    if baseline is None:
        return None

    def confirmed(setting: Setting, first_share: float) -> tuple[Setting, float] | None:
        """Both are measured again, and the worse figure counts, so that noise alone does not blame XLA."""
        before, after = measure({}), measure(turned_off([setting]))
        if before is None or after is None:
            return None
        left = max(first_share, after.cost(kind) / before.cost(kind))
        # A quicker compile is no cure if the time only moves to the run.
        is_harmless = after.run_seconds <= HARMFUL * before.run_seconds + NEGLIGIBLE_RUN
        return (setting, left) if left <= LEFT_WITHOUT and is_harmless else None

    def among(settings: Sequence[Setting]) -> tuple[Setting, float] | None:
        figures = measure(turned_off(settings))
        if kind is Cost.RUNNING and figures and figures.module == baseline.module and settings[0].off is None:
            return None  # these passes change nothing, whatever the clock says
        left = figures.cost(kind) / baseline.cost(kind) if figures and figures.agrees else float("inf")
        if len(settings) == 1:
            return confirmed(settings[0], left) if left <= LEFT_WITHOUT else None
        if LEFT_WITHOUT < left < HARMFUL:
            return None
        half = len(settings) // 2
        return among(settings[:half]) or among(settings[half:])

    return next(filter(None, (among(group) for group in groups if group)), None)
