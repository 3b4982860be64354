"""What a finding asks of candidates."""

import pytest
from helpers import measurement

from oracles import Sides
from oracles.parse import parse
from reducer.claim.claim import Claim
from reducer.findings.finding import Finding
from reducer.probe.costs.messages import Basis, Contrast, Line, Mechanism


@pytest.mark.parametrize("rounds, least", [(6, 1.0), (60, 2.0)])
def test_a_short_loops_measured_gap_is_not_asked_of_a_count_of_its_copies(rounds, least):
    line, twin = Line("m.py", 5), Contrast(Basis.TWIN, 0.2, "`lax.scan`")
    loop = Finding(line, (line,), (), Mechanism.UNROLLED_LOOP, "compile_time", 3.0, 3.2, twin, count=rounds)
    assert Claim.of(parse("compile_time>1"), Sides(measurement(compile_time=3.2)), loop).least_gap(1.0) == least
