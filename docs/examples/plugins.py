"""Two custom oracles. Use one with `--oracle docs/examples/plugins.py:StillNaN`."""

import re

from oracles import Needs, Oracle, Sides, Verdict


class CopyInLoop(Oracle):
    """The optimised HLO still has a copy inside a while loop."""

    needs = Needs(focus="run_time", hlo=True)

    def judge(self, sides: Sides) -> Verdict:
        hlo = sides.b.optimized_hlo
        names = re.findall(r"body=%?([\w.-]+)", hlo)
        bodies = [re.search(rf"^%?{re.escape(name)} .*?^}}", hlo, re.MULTILINE | re.DOTALL) for name in names]
        return Verdict(any(body and " copy(" in body[0] for body in bodies))


def count_nans(outputs: list, variables: dict) -> float:
    import numpy  # this function is sent to the trial alone, so it imports what it needs

    return sum(int(numpy.isnan(output).sum()) for output in outputs)


class StillNaN(Oracle):
    """The last computation's result still has a NaN."""

    needs = Needs(metrics={"nans": count_nans})

    def judge(self, sides: Sides) -> Verdict:
        return Verdict(sides.b["nans"] > 0)
