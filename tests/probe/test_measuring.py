import pytest

from reducer.probe.recorder import Span, covered
from reducer.trials.trial import PROGRAM_FILE, Stop

SIN = "import jax\nf = jax.jit(lambda x: jax.numpy.sin(x))\n"


def test_overlapping_phases_count_once_and_one_in_flight_counts_up_to_now():
    spans = [Span("trace_time", 0, 4), Span("xla_time", 1, 2), Span("xla_time", 6)]
    assert (covered(spans, "compile_time", now=9), covered(spans, "xla_time", now=9)) == (7, 4)


@pytest.mark.parametrize(
    "call, reason",
    [
        ("f(np.ones(i))", "new shapes"),
        ("g(i)", "new static values"),
        ("jax.jit(lambda x: x)(1)", "a new function"),
    ],
)
def test_the_culprit_has_its_line_its_count_and_why_it_recompiles(run_trial, call, reason):
    source = f"{SIN}import numpy as np\ng = jax.jit(lambda n: n, static_argnums=0)\nfor i in range(4):\n    {call}\n"
    culprit = run_trial(source).measurement.culprit("compiles")
    assert (culprit.compiles, culprit.stack, culprit.recompiled_for) == (4, ((PROGRAM_FILE, 6),), reason)


@pytest.mark.parametrize("fresh", [False, True])
def test_settings_made_before_importing_jax_count_in_a_fork_too(run_trial, fresh):
    source = """
import os
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=3"
os.environ["JAX_ENABLE_X64"] = "1"
import jax
print(jax.device_count("cpu"), jax.numpy.ones(1).dtype)
"""
    assert run_trial(source, fresh=fresh).measurement.stdout == "3 float64\n"


def test_a_trial_stops_in_the_middle_of_a_phase_that_would_never_end(run_trial):
    source = "import jax, time\njax.jit(lambda: time.sleep(999))()"
    trial = run_trial(source, {"focus": "compile_time"}, stop=Stop(0.1, None, 0.2))
    assert trial.stopped == "enough" and trial.measurement["trace_time"] >= 0.2


def test_a_program_that_would_run_for_hours_stops_once_the_oracle_is_met(run_trial):
    trial = run_trial(SIN + "while True: f(1.0)", {"focus": "compiles"}, stop=Stop(0.5, 0.1, 99))
    assert trial.stopped == "grace" and trial.measurement["compiles"] == 1


def test_a_known_module_is_credited_with_its_cost_whatever_its_name(run_trial, tmp_path):
    setup = {"compile_cache": tmp_path}
    run_trial(SIN + "f(1.0)", setup)
    (cost_file,) = tmp_path.glob("b/*.cost")
    cost_file.write_text("1000")
    renamed = "import jax\ndef other(y):\n    return jax.numpy.sin(y)\njax.jit(other)(2.0)"
    assert run_trial(renamed, setup, reuse_compiles=True).measurement["xla_time"] >= 1000
    assert run_trial(renamed, setup).measurement["xla_time"] < 1000


def test_large_constants_are_weighed_and_their_values_tell_modules_apart(run_trial):
    source = "import jax, numpy as np\nc = np.arange(9999, dtype='f') * {}\njax.jit(lambda x: x + c)(1.0)"
    culprits = [run_trial(source.format(n)).measurement.culprit("xla_time") for n in (1, 1, 2)]
    assert culprits[0].constant_bytes == 4 * 9999
    assert culprits[0].fingerprint == culprits[1].fingerprint != culprits[2].fingerprint


def test_a_large_constant_that_xla_keeps_is_not_called_folded(run_trial):
    source = "import jax, numpy as np\nc = np.random.rand(20_000, 8)\njax.jit(lambda x: x * c)(2.0)"
    assert [c.folds_constants for c in run_trial(source).measurement.computations if c.constant_bytes] == [False]


def test_the_users_compilation_cache_is_not_used(run_trial):
    settings = (
        "jax.config.update('jax_compilation_cache_dir', 'c')\n"
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0)\n"
    )
    assert run_trial(f"{SIN}{settings}f(1.0)\nimport glob\nprint(glob.glob('c/*'))").measurement.stdout == "[]\n"


def test_any_callable_is_timed_by_name_also_when_it_is_handed_to_a_helper(run_trial):
    source = f"{SIN}aot = f.lower(1.0).compile()\nplain = lambda x: f(x)\nfor g in (aot, plain):\n    g(1.0)"
    calls = run_trial(source, {"repeat_calls": True}, calls=("aot", "plain")).measurement.calls
    assert calls["aot"].outputs == calls["plain"].outputs == [[1, pytest.approx(0.84147, abs=1e-4)]]
    assert calls["aot"].jitted
    assert calls["aot"].time > 0 == calls["aot"].compile_time


def test_threads_loader_processes_and_exit_zero_are_ordinary(run_trial):
    source = f"""
import multiprocessing, sys, threading
with multiprocessing.get_context("fork").Pool(1) as pool:
    data = pool.map(abs, [-1.0])
{SIN}
threading.Thread(target=f, args=data).start()
sys.exit(0)
"""
    trial = run_trial(source)
    assert trial.error is None and trial.measurement["compiles"] == 1


def test_on_a_jax_that_the_hooks_do_not_fit_public_measurements_stand_in(run_trial):
    misfit = "import sys\nsys.modules['_reduce_probe.jax_hooks'].Hooks.__init__ = lambda self, *_: self.gone\n"
    trial = run_trial(misfit + SIN + "f(1.0)")
    assert trial.measurement["compiles"] == 1 and "does not fit" in trial.details["warnings"][0]
