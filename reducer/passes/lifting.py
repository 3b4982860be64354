"""Programs from what the probe made of the culprit's jaxpr."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from reducer.program.canonical import canonicalize
from reducer.program.precedence import atom
from reducer.program.program import Program
from reducer.program.values import Value

SETTING = re.compile(r"^(os\.environ\[.*\] = .*|jax\.config\.update\(.*\))$", re.MULTILINE)


def programs(lifted: Mapping[str, Any], before: Program) -> Iterator[Program]:
    """The plainest first. Synthetic arrays take the place of the user's, and the old program's settings stay."""
    if before.timed or before.kept_lines or before.kept_imports:
        return
    values = [Value.from_json(raw) for raw in lifted.get("values", ())]
    settings = SETTING.findall(before.source)
    variables = "".join(f"{line}\n" for line in settings if line.startswith("os."))
    options = "".join(f"{line}\n" for line in settings if line.startswith("jax."))
    for source in lifted.get("sources", ()):
        x64 = "enable_x64" in source
        spelled = [atom(value.spelled(x64) or "None") for value in values]
        pieces = re.split(r"\bVALUE_(\d+)", source)
        source = "".join(spelled[int(piece)] if position % 2 else piece for position, piece in enumerate(pieces))
        source = source.replace("import jax\n", "import jax\n" + options, 1)
        yield Program(canonicalize("import os\n" * bool(variables) + variables + source)[0])
