"""The picture of cost against size."""

import io
from typing import Any

from oracles.units import show
from reducer.report.diagnosis import WORDS
from reducer.report.findings import growth_law

INK, MUTED = "#1f5fa8", "#666666"


def growth(curve: dict[str, Any], metric: str) -> bytes:
    from matplotlib.figure import Figure  # slow to import, and needed only here

    sizes, costs = zip(*curve["points"], strict=True)
    figure = Figure(figsize=(6.4, 3.8), dpi=110, layout="constrained")
    axes = figure.subplots()
    axes.plot(sizes, costs, marker="o", color=INK)
    axes.set(
        xscale="linear" if "factor" in curve else "log",
        yscale="log",
        ylabel=WORDS[metric],
        ylim=(min(costs) / 1.6, max(costs) * 2),
    )
    axes.set_xlabel(f"n in {curve['size'][:60]}", parse_math=False)
    axes.set_title(f"{WORDS[metric][0].upper()}{WORDS[metric][1:]} {growth_law(curve)}", loc="left", fontsize=11)
    axes.minorticks_off()
    axes.set_xticks(sizes, [f"{size:,}" for size in sizes], fontsize=8)
    axes.set_yticks([])
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    for size, cost in curve["points"]:
        axes.annotate(
            show(cost, metric),
            (size, cost),
            xytext=(-4, 8),
            textcoords="offset points",
            ha="center",
            fontsize=9,
            color=MUTED,
        )
    picture = io.BytesIO()
    figure.savefig(picture, format="png", metadata={"Software": None})
    return picture.getvalue()
