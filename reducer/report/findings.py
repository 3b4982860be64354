"""A result's findings as sentences, for the report and the terminal alike."""

import re
from typing import Any

from oracles.units import show
from reducer.explain.growth import LEAST_POINTS
from reducer.explain.variants import LOOP, cures
from reducer.report.causes import listed
from reducer.report.diagnosis import WORDS


def title(summary: dict[str, Any]) -> str:
    """It names only the ingredients that were measured to matter."""
    sides, after, why = summary["environment"]["sides"], summary["after"], summary["explanation"]
    release = f"jax {sides['b']['packages']['jax']}"
    is_ratio = summary.get("unit") == "ratio"
    needed = [item["without"] for item in why.get("ingredients", ()) if cures(item, why, is_ratio)]
    named = ["a Python loop" if name == LOOP else f"`{name}`" for name in needed[:3]]
    subject = re.sub("^a", "A", " + ".join(named)) or f"A program of {after['lines']} lines"
    where = f"{release}, {summary['environment']['platform'].upper() or 'CPU'}"
    if "metric" not in summary:
        return f"{subject}: {after.get('found', summary['oracle']).partition(', where')[0]} ({where})"
    metric, figure = WORDS[summary["metric"]], show(after["figure"], summary["unit"])
    if "a" in sides:
        return f"{subject}: {figure} the {metric} of {side_label(sides['a'], sides['b'])} ({where})"
    if is_ratio:
        return f"{subject}: {figure} the {metric} of another form ({where})"
    return f"{subject}: {figure}{'' if summary['metric'] == 'compiles' else f' of {metric}'} ({where})"


def side_label(side: dict[str, Any], other: dict[str, Any]) -> str:
    """How it differs from the other."""
    changes = [
        f"{name} {version}"
        for name, version in side["packages"].items()
        if other["packages"].get(name) != version and (name, version) != ("jaxlib", side["packages"].get("jax"))
    ]
    changes += [f"{name}={value}" for name, value in side["variables"].items() if other["variables"].get(name) != value]
    return ", ".join(changes) or "the base environment"


def measured(summary: dict[str, Any]) -> str:
    runs = summary["after"]["runs"]
    if "found" in summary["after"]:
        return f"`{summary['oracle']}` holds in fresh processes, with {summary['after']['found']}."
    if not runs:
        return f"`{summary['oracle']}` holds in fresh processes."
    figure, low, high = (
        show(value, summary.get("unit", "")) for value in (summary["after"]["figure"], min(runs), max(runs))
    )
    spread = "the same in" if low == high else f"{low} to {high} over"
    return f"`{summary['oracle']}` holds: {figure} ({spread} {len(runs)} fresh processes)."


def hot_spots(summary: dict[str, Any]) -> list[str]:
    if "found" in summary["before"]:
        return [f"The program had {summary['before']['found']}."]
    if not summary["before"]["hot_spot"]:
        return []
    heading = "What the two have in common in" if "calls" in summary["before"] else "Hot spot of"
    return [
        f"{heading} the {which}: {listed(summary[key]['hot_spot']) or 'none stands out'}."
        for which, key in (("program", "before"), ("repro", "after"))
    ]


def growth_law(curve: dict[str, Any]) -> str:
    if "cliff" in curve:
        return "jumps between n = {:,} and n = {:,}".format(*curve["cliff"])
    if "bend" in curve:
        return "grows as n^{1:.1f} up to n = {0:,}, and as n^{2:.1f} from there".format(
            curve["bend"], *curve["exponents"]
        )
    if "factor" in curve:
        return f"grows {curve['factor']:.1f}x with each step of n"
    if "exponent" in curve:
        return (
            "grows in line with n, on top of a fixed part"
            if "overhead" in curve
            else f"grows as n^{curve['exponent']:.1f}"
        )
    count = len(curve["points"])
    return f"was measured at {count} sizes, {'too few for a' if count < LEAST_POINTS else 'which show no simple'} law"


def scale_note(summary: dict[str, Any]) -> str:
    why = summary["explanation"]
    if "metric" not in summary:
        return "Run once each"
    size = ""
    if at := why.get("measured_at"):
        use = f" in `{why['growth']['size']}`" if "growth" in why else ""
        size = f"at a {'smaller' if at < summary['driving_size']['after'] else 'larger'} scale, n = {at:,}{use}, "
    has = show(why["figure"], summary["unit"])
    if summary["unit"] == "ratio":
        has += f", with the slow side at {show(why.get('cost', 0.0), summary['metric'])}"
    return f"Measured once each {size}where the repro has {has}{_of_the_culprit(summary)}"


def growing(summary: dict[str, Any]) -> str:
    """The sentence about growth."""
    curve = summary["explanation"]["growth"]
    return (
        f"The repro's {WORDS[summary['metric']]}{_of_the_culprit(summary)} {growth_law(curve)}, "
        f"with n as in `{curve['size']}`."
    )


def _of_the_culprit(summary: dict[str, Any]) -> str:
    """The oracle's figure for memory is that of the whole process, and those of the explanation are not."""
    if summary["metric"] != "peak_memory":
        return ""
    is_buffers = any(spot.startswith("one computation's") for spot in summary["after"]["hot_spot"])
    return " (XLA's buffers alone)" if is_buffers else " (without what jax takes by itself)"


def reasons(summary: dict[str, Any]) -> list[str]:
    """The short form: those that were measured at the scale of `scale_note`."""
    why, unit = summary["explanation"], summary.get("unit", "")
    lines = [
        f"The {item['changes']} of the argument `{item['argument']}` changes between compiles."
        for item in why.get("changing_arguments", ())
    ]
    for item in why.get("ingredients", ()):
        slow_side = f", with the slow side at {show(item['cost'], summary['metric'])}" if unit == "ratio" else ""
        change = "With one round of the loop" if item["without"] == LOOP else f"Without `{item['without']}`"
        outcome = show(item["figure"], unit) if unit else item.get("found", "it is gone")
        outcome = "it is still there" if outcome == summary["after"].get("found") else outcome
        verdict = ", which is no better" if unit and item["figure"] >= why["figure"] else ""
        lines.append(f"{change}: {outcome}{verdict}{slow_side}.")
    lines += [
        f"A way out, {'with the same result' if item['same_result'] else 'if the padding is masked'}: "
        f"{item['rewrite']}: {show(item['figure'], unit)}."
        for item in why.get("rewrites", ())
    ]
    return lines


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
    if summary["much_of_the_program"]:
        share = summary["after"]["tokens"] / summary["before"]["tokens"]
        lines.append(
            f"Not safe to share unread: the repro is still {share:.0%} of the program by size. "
            "Its names are changed, but its design shows."
        )
    if size and _is_more_than_rounded(size["before"], size["after"]) and "own_loop" not in notes:
        lines.append(
            f"The driving size grew from {size['before']:,} to {size['after']:,}, to pay for the code that was removed."
        )
    if "lifted" in notes:
        lines.append("This is the original's traced computation, written out as plain JAX and reduced.")
    if "stand_in" in notes:
        lines.append("The function stands in for one that a library jits, and that the original gives ever new shapes.")
    if "own_loop" in notes:
        lines.append(
            "The original has many different operations, none of which stands out. The repro repeats a few of them, in "
            "a loop that the original does not have."
        )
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
