import pytest
from helpers import compiled, measurement

from oracles import Computation, Sides
from oracles.api import OracleError
from oracles.builtin import All, CallRatio, SideRatio, Threshold
from oracles.choose import decided
from oracles.parse import parse


@pytest.mark.parametrize(
    "text, oracle",
    [
        ("compile_time>30", Threshold("compile_time", 30)),
        (" xla_time > 500ms ", Threshold("xla_time", 0.5)),
        ("run_time>2min", Threshold("run_time", 120)),
        ("peak_memory>2GB", Threshold("peak_memory", 2e9)),
        ("b.run_time/a.run_time>3", SideRatio("run_time", 3)),
        ("time(f) / time(model.g)>5x", CallRatio("time", 5, "f", "g")),
        ("compile_time(f)/compile_time(g)>5", CallRatio("compile_time", 5, "f", "g")),
        ("compiles>9 and wall_time>1", All((Threshold("compiles", 9), Threshold("wall_time", 1)))),
    ],
)
def test_every_form_is_read_and_can_be_read_back(text, oracle):
    assert parse(text) == oracle
    assert parse(str(oracle)) == oracle


@pytest.mark.parametrize(
    "text, advice",
    [
        ("compile_tme>3", "Did you mean compile_time"),
        ("compile-time>3", "Did you mean compile_time"),
        ("compile_time<3", "with '>'"),
        ("compile_time>3GB", "500ms"),
        ("compile_time>", "positive number"),
        ("b.run_time/a.xla_time>2", "one metric with itself"),
        ("time(f)/time(f)>2", "different names"),
        ("nowhere.py:Slow", "no plugin file"),
    ],
)
def test_a_mistake_gets_advice(text, advice):
    with pytest.raises(OracleError, match=advice):
        parse(text)


def test_a_conjunction_needs_every_part():
    sides = Sides(measurement(compiled(xla=5)))
    assert parse("compile_time>4 and xla_time>4").judge(sides).holds
    assert not parse("compile_time>4 and compiles>4").judge(sides).holds


@pytest.mark.parametrize(
    "text, computation, picked",
    [
        ("compile_time", compiled(xla=50), "compile_time>25"),
        ("", compiled(xla=50), "compile_time>25"),
        ("", compiled(xla=1, run_time=40), "run_time>20"),
        ("", compiled(xla=9, compiles=30), "compiles>15"),
        ("", Computation("f", temp_bytes=2 * 10**9, input_bytes=10**6), "peak_memory>1GB"),
    ],
)
def test_what_is_left_open_is_picked_from_the_first_run(text, computation, picked):
    assert str(decided(parse(text), Sides(measurement(computation)))) == picked


def test_a_quick_program_is_not_called_slow_when_no_oracle_is_given():
    assert not parse("").judge(Sides(measurement(compiled(xla=0.2)))).holds


def test_ratio_picks_the_metric_that_differs_most():
    b, a = (measurement(compiled(xla=2, run_time=seconds), peak_memory=1) for seconds in (9, 1))
    assert decided(parse("ratio>3"), Sides(b, a)) == SideRatio("run_time", 3)
