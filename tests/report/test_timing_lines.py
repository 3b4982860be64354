import pytest
from helpers import measurement, program_of

from oracles import Call, Computation, Sides
from oracles.parse import parse
from reducer.editing.presenting import laid_out, present
from reducer.program.evidence import Evidence
from reducer.program.size import count_tokens
from reducer.report import leaks

HEADER = "import jax\nf = jax.jit(abs)\ng = jax.jit(abs)\n"


def presented(code, oracle, compile_time=0.0, a=None):
    program = program_of(HEADER + code, timed=parse(oracle).needs.calls)
    b = measurement(compile_time=compile_time, calls=dict.fromkeys("fg", Call(0.1, 0.0)))
    culprit = Computation("f", stack=[("", program.source.count("\n"))], columns=[(0, 0)])
    return present(program, oracle=parse(oracle), evidence=Evidence(program, culprit=culprit), sides=Sides(b, a))


@pytest.mark.parametrize(
    "code, oracle, most",
    [
        *(("f(1.0)", oracle, 45) for oracle in ("run_time>1", "compile_time>1", "compiles>3", "peak_memory>1GB")),
        ("f(1.0)\ng(1.0).block_until_ready()", "time(f)/time(g)>2", 50),
    ],
)
def test_timing_takes_a_few_plain_and_public_lines(code, oracle, most):
    repro = presented(code, oracle, compile_time=0.5)
    assert 0 < count_tokens(repro) - count_tokens(laid_out(HEADER + code)) <= most
    assert "monitoring" not in repro and repro.count("f(1.0)") == 1
    assert [leak.text for leak in leaks.find({"repro.py": repro.encode()}, leaks.Private.of([], ()))] in ([], ["977"])


def test_a_call_is_warmed_up_only_if_compiling_would_show():
    assert "warm-up" not in presented("f(1.0)", "run_time>1", compile_time=0.05)
    assert "warm-up" in presented("f(1.0)", "run_time>1", compile_time=0.5)
    assert "warm-up" in presented("f(1.0)", "b.run_time/a.run_time>3", a=measurement(compile_time=0.05, run_time=0.1))


@pytest.mark.parametrize(
    "code",
    [
        "for i in range(9):\n    f(i)",
        "jax.jit(jax.grad(abs))(1.0)",
        "jax.lax.while_loop(lambda x: x < 9, lambda x: x + 1, 0)",
        "f = jax.jit(abs, donate_argnums=0)\nf(x)",
    ],
)
def test_a_loop_or_a_call_that_would_compile_or_fail_the_second_time_is_timed_once(code):
    repro = presented(code, "run_time>1", compile_time=0.5)
    assert "warm-up" not in repro and repro.count("perf_counter") == 2


def test_the_warm_up_takes_the_compile_and_both_calls_print_their_time(run_trial):
    trial = run_trial(presented("f(1.0)", "run_time>1", compile_time=0.5))
    assert [line.split()[0] for line in trial.measurement.stdout.splitlines()] == ["warm-up", "timed"]
    assert trial.measurement["compiles"] == 1


def test_jax_itself_tells_of_each_compile(run_trial):
    trial = run_trial(presented("f(1.0)\nf(1)", "compiles>1"))
    assert trial.details["stderr"].count("Finished XLA compilation") == trial.measurement["compiles"] == 2
