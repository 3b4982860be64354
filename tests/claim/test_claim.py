"""What a finding asks of candidates."""

from dataclasses import replace

import pytest
from helpers import measurement

from oracles import Sides
from oracles.parse import parse
from reducer.claim.claim import Claim
from reducer.findings.finding import Finding, of_anomaly
from reducer.probe.costs.messages import Anomaly, Basis, Contrast, Cost, Line, Mechanism, Spot, Study


@pytest.mark.parametrize("rounds, least", [(6, 1.0), (60, 2.0)])
def test_a_short_loops_measured_gap_is_not_asked_of_a_count_of_its_copies(rounds, least):
    line, twin = Line("m.py", 5), Contrast(Basis.TWIN, 0.2, "`lax.scan`")
    loop = Finding(line, (line,), (), Mechanism.UNROLLED_LOOP, "compile_time", 3.0, 3.2, twin, count=rounds)
    assert Claim.of(parse("compile_time>1"), Sides(measurement(compile_time=3.2)), loop).least_gap(1.0) == least


@pytest.mark.parametrize(
    "primitive, peculiarity, is_same",
    [("dot", "of int16", True), ("dot", "of int8", False), ("sin", "of int16", False)],
)
def test_a_slow_kernel_must_stay_the_same_operation_of_the_same_kind(primitive, peculiarity, is_same):
    line, limit = Line("m.py", 5), Contrast(Basis.LIMIT, 0.1)
    anomaly = Anomaly(Mechanism.SLOW_KERNEL, line, Spot((line,), 3.0), limit, "dot", examples=("of int16",))
    study = Study(Cost.RUNNING, "f", (line,), 3.0)
    claim = Claim.of(parse("run_time>1"), Sides(measurement(run_time=3.0)), of_anomaly(anomaly, study, 3.0))
    study.anomalies = [replace(anomaly, subject=primitive, examples=(peculiarity,))]
    assert bool(claim.anomaly_in([study])) is is_same


@pytest.mark.parametrize("costliest, is_same", [((), True), (("gather",), True), (("sort",), False)])
def test_work_far_from_its_limit_may_not_turn_into_new_work_that_has_none(costliest, is_same):
    line, limit = Line("m.py", 5), Contrast(Basis.LIMIT, 0.1)
    anomaly = Anomaly(Mechanism.FAR_FROM_LIMIT, line, Spot((line,), 3.0), limit, "matmul", examples=("exp", "gather"))
    study = Study(Cost.RUNNING, "f", (line,), 3.0)
    claim = Claim.of(parse("run_time>1"), Sides(measurement(run_time=3.0)), of_anomaly(anomaly, study, 3.0))
    study.anomalies = [replace(anomaly, subject="other", examples=costliest)]
    assert bool(claim.anomaly_in([study])) is is_same
