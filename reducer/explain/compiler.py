"""XLA's modules of the repro: without names or paths, and how those of two sides differ."""

import re
from collections import Counter
from typing import Any

INSTRUCTION = re.compile(r"^ +(?:ROOT )?\S+ = (?P<type>.*?[\]})]) (?P<opcode>[a-z][\w-]*)\((?P<rest>.*)", re.MULTILINE)
# What says which code runs for a call or a fusion, the most exact first.
VARIETIES = (r'custom_call_target="([\w$.-]+)"', r'"kind":"(\w+)"', r"\bkind=(\w+)")
# These only name or pass on values.
PLUMBING = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast")


def without_names(hlo: str) -> str:
    """Drops source locations, and the data of constants that are not scalars."""
    hlo = re.sub(r"^(FileNames|FunctionNames|FileLocations|StackFrames)\n(.+\n)*\n*", "", hlo, flags=re.MULTILINE)
    hlo = re.sub(r',? metadata=\{(?:"(?:\\.|[^"\\])*"|[^}"])*\}', "", hlo)
    hlo = re.sub(r' loc\(.*?\)+| \{jax\.(result|arg)_info = "[^"]*"\}', "", hlo)
    return re.sub(r'dense<"0x[0-9A-F]+">', "dense_resource<__elided__>", hlo)


def compared(a: str, b: str) -> dict[str, Any]:
    """Of two optimised modules: whether they are the `same`, and the `counts` that differ, the widest first."""
    on_a, on_b = _operations(a), _operations(b)
    counts = [{"operation": name, "a": on_a[name], "b": on_b[name]} for name in _widest_first(on_a, on_b)]
    return {"same": _nameless(a) == _nameless(b), "counts": counts}


def _widest_first(a: Counter[str], b: Counter[str]) -> list[str]:
    return sorted((a - b) | (b - a), key=lambda name: (-abs(a[name] - b[name]), name))


def _operations(hlo: str) -> Counter[str]:
    found = (instruction for instruction in INSTRUCTION.finditer(hlo) if instruction["opcode"] not in PLUMBING)
    return Counter(_operation(instruction["opcode"], instruction["rest"]) for instruction in found)


def _operation(opcode: str, rest: str) -> str:
    varieties = (found[1] for pattern in VARIETIES if (found := re.search(pattern, rest)))
    variety = next(varieties, "") if opcode in ("fusion", "custom-call") else ""
    return f"{opcode} {variety}".rstrip()


def _nameless(hlo: str) -> list[tuple[str, str, str]]:
    """Its instructions in order. Releases name them differently, and only older ones print an operand's type."""
    return [
        (found["type"], found["opcode"], re.sub(r"(\w+\[[\d,]*\]\S* )?%[\w.-]+", "%", found["rest"]))
        for found in INSTRUCTION.finditer(hlo)
    ]
