"""What `result.json` holds, as sentences for the report and the terminal alike."""

import re
from typing import Any

from oracles.measurement import IN_BYTES, PHASES
from oracles.units import show
from reducer.editing.presenting import WARM_UP
from reducer.explain.variants import LOOP, cures
from reducer.report import targets
from reducer.report.diagnosis import WORDS

# A smaller part of a printed time is not worth a sentence.
NOTABLE_PART = 0.1


def side_label(side: dict[str, Any], other: dict[str, Any]) -> str:
    """What it has that the other has not."""
    changes = [
        f"{name} {version}"
        for name, version in side["packages"].items()
        if other["packages"].get(name) != version and (name, version) != ("jaxlib", side["packages"].get("jax"))
    ]
    changes += [
        f"`{name}={value}`" for name, value in side["variables"].items() if other["variables"].get(name) != value
    ]
    return ", ".join(changes)


def has_two_files(summary: dict[str, Any]) -> bool:
    """The sides were two forms of the program, and `fast.py` is side A's."""
    return summary["notes"].get("side_a") == "fast.py"


def file_of(side: str, summary: dict[str, Any]) -> str:
    return "fast.py" if side == "a" and has_two_files(summary) else "repro.py"


def measured(summary: dict[str, Any]) -> str:
    runs = summary["after"]["runs"]
    if "found" in summary["after"]:
        return f"`{summary['oracle']}` holds in fresh processes, with {summary['after']['found']}."
    if not runs:
        return f"`{summary['oracle']}` holds in fresh processes."
    figure, low, high = (
        show(value, summary.get("unit", "")) for value in (summary["after"]["figure"], min(runs), max(runs))
    )
    if len(runs) == 1:  # the others were stopped once they had met the oracle
        return f"`{summary['oracle']}` holds in fresh processes: {figure}."
    spread = "the same in" if low == high else f"{low} to {high} over"
    return f"`{summary['oracle']}` holds: {figure} ({spread} {len(runs)} fresh processes)."


def about_the_printed(summary: dict[str, Any]) -> str:
    """Why what the repro prints is not the oracle's figure, if it is not."""
    metric, b = summary.get("metric"), summary["after"]["b"]
    if "calls" in summary["after"]:
        return "Those are seconds, for as many calls as `number` says."
    if metric == "run_time" and WARM_UP in summary["prints"]:
        return "The warm-up call compiles too. Run time counts the running of both calls."
    if metric == "run_time" and b["compile_time"] > NOTABLE_PART * b["run_time"]:
        return f"Its clock also counts compiling, which takes {show(b['compile_time'], 'time')}."
    if metric in ("compile_time", *PHASES):
        return "Its clock counts the whole first call, and in this run also the cost of being measured."
    if metric in IN_BYTES and summary["environment"]["platform"] in ("", "cpu"):
        return "`ru_maxrss` counts KiB on Linux and bytes on macOS, so change its divisor on the other system."
    return ""


def timed_names(summary: dict[str, Any]) -> list[str]:
    """Of a pair: the slow one, then the fast one."""
    return re.findall(r"time\((\w+)\)", summary["oracle"])[:2]


def oracles_contrast(summary: dict[str, Any]) -> str:
    """The two costs behind a ratio."""
    after, sides, metric = summary["after"], summary["environment"]["sides"], summary.get("metric", "")
    if "calls" in after:
        slow, fast = timed_names(summary)
        costs = {role: show(seconds, "time") for role, seconds in after["calls"].items()}
        return f"The {WORDS[metric]} is {costs['slow']} for `{slow}`, and {costs['fast']} for `{fast}`."
    if "a" not in after or metric not in after["a"]:
        return ""

    def on(name: str, other: str) -> str:
        label = f"`{file_of(name, summary)}`" if has_two_files(summary) else side_label(sides[name], sides[other])
        return f"{show(after[name][metric], metric)} on side {name.upper()}" + (f" ({label})" if label else "")

    text = f"The {WORDS[metric]} is {on('b', 'a')}, and {on('a', 'b')}."
    if metric == "compile_time":
        phase = max(PHASES, key=lambda phase: after["b"][phase] - after["a"][phase])
        figures = " against ".join(show(after[name][phase], phase) for name in "ba")
        text += f" It differs most in {WORDS[phase]}: {figures}."
    return text


def fast_twin(summary: dict[str, Any]) -> str:
    fast = summary["fast"]
    if has_two_files(summary):
        results = "were not seen to agree" if fast["changes_results"] else "agree"
        return f"`fast.py` is the form that side A has, reduced along with the repro. Their results {results}."
    text = f"`fast.py` is the repro with one edit: {fast['edit']}"
    text += ", which changes the results." if fast["changes_results"] else "."
    if fast["figure"] is None:
        return text
    now, before = (show(fast[key], summary["metric"]).partition(" compile")[0] for key in ("figure", "repro_figure"))
    return f"{text} That takes the {WORDS[summary['metric']]} from {before} to {now}."


def has_a_law(curve: dict[str, Any] | None) -> bool:
    return curve is not None and any(key in curve for key in ("cliff", "bend", "factor", "exponent"))


def growth_law(curve: dict[str, Any]) -> str:
    if "cliff" in curve:
        return "jumps between n = {:,} and n = {:,}".format(*curve["cliff"])
    if "bend" in curve:
        return "grows as n^{1:.1f} up to n = {0:,}, and as n^{2:.1f} from there".format(
            curve["bend"], *curve["exponents"]
        )
    if "factor" in curve:
        return f"grows {curve['factor']:.1f}x with each step of n"
    if "overhead" in curve:
        return "grows in line with n, on top of a fixed part"
    return f"grows as n^{curve['exponent']:.1f}"


def growing(summary: dict[str, Any]) -> str:
    """Empty if the sizes show no law."""
    curve = summary["explanation"].get("growth")
    if not has_a_law(curve):
        return ""
    return f"The {_cost_in_words(summary)} {growth_law(curve)}, with n as in `{curve['size']}`."


def _cost_in_words(summary: dict[str, Any]) -> str:
    """The oracle's figure for memory is that of the whole process, and those of the explanation are not."""
    is_of_the_process = summary["metric"] == "peak_memory" and "target" not in summary["environment"]
    return "memory beyond jax's own" if is_of_the_process else WORDS[summary["metric"]]


def at_size(summary: dict[str, Any]) -> str:
    """Where the explanation was measured, if that is not at the repro's own size."""
    size, own = summary["explanation"].get("measured_at"), summary.get("driving_size")
    return f" at a size of {size:,} in place of {own['after']:,}" if size and own else ""


def ingredients(summary: dict[str, Any]) -> list[str]:
    """Only those that the fault or the cost goes away with."""
    why, unit = summary["explanation"], summary.get("unit", "")

    def sentence(item: dict[str, Any]) -> str:
        change = "With one round of the loop" if item["without"] == LOOP else f"Without `{item['without']}`"
        if not unit:
            return f"{change}: it is gone."
        return f"{change}: {show(item['figure'], unit)}, down from {show(why['figure'], unit)}{at_size(summary)}."

    # A variant that costs nothing at all has only left out the work.
    found = [item for item in why.get("ingredients", ()) if not unit or item["figure"] > 0]
    return [sentence(item) for item in found if cures(item, why, is_ratio=unit == "ratio")]


def without_a_pass(summary: dict[str, Any]) -> str:
    why = summary["explanation"]
    if not (found := why.get("fast_without_pass")):
        return ""
    after, before = (show(figure, summary["unit"]) for figure in (found["figure"], why["figure"]))
    return f"With XLA's pass `{found['pass']}` turned off, it takes {after}, down from {before}{at_size(summary)}."


def other_versions(summary: dict[str, Any]) -> list[str]:
    return [
        f"Unchanged: {show(item['figure'], summary['unit'])}."
        if item["change"] == "no change"
        else f"With `{item['change']}`: "
        + (
            item.get("problem")
            or f"{show(item['figure'], summary['unit'])}, {'still slow' if item['still_slow'] else 'no longer slow'}"
        )
        + "."
        for item in summary["explanation"].get("versions", ())
    ]


def _is_more_than_rounded(before: int, after: int) -> bool:
    """A repro's size is rounded up to two digits that count."""
    return after - before >= 10.0 ** (len(str(before)) - 2)


def caveats(summary: dict[str, Any]) -> list[str]:
    notes, size, lines = summary["notes"], summary.get("driving_size"), []
    if compiled_only := targets.caveat(summary):
        lines.append(compiled_only)
    if summary["much_of_the_program"]:
        share = summary["after"]["tokens"] / summary["before"]["tokens"]
        lines.append(
            f"Not safe to share unread: the repro is still {share:.0%} of the program by size. "
            "Its names are changed, but its design shows."
        )
    if size and _is_more_than_rounded(size["before"], size["after"]):
        lines.append(
            f"A size grew from the original's {size['before']:,} to {size['after']:,}, to make up for removed code."
        )
    if "side_a" in notes and not has_two_files(summary):
        lines.append(f"`{notes['side_a']}` is the form that side A has, and the other function is side B's.")
    if "stand_in" in notes:
        lines.append("The function stands in for one that a library jits, and that is recompiled for the same reason.")
    if "not_lifted" in notes:
        lines.append(f"The repro is written from the program's trace, without: {notes['not_lifted']}.")
    if "library_is_the_cause" in notes:
        library = notes["library_is_the_cause"]
        lines.append(f"The cause is in {library}'s own code, so this belongs in {library}'s tracker, not in JAX's.")
    elif "kept_library" in notes:
        lines.append(
            f"The repro still imports a library, because no plain-JAX form was found: {notes['kept_library']}."
        )
    if summary["data"]:
        lines.append("Synthetic arrays did not show the slowdown, so the repro reads the data files beside it.")
    return lines
