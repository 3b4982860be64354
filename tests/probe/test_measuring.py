import json
from types import SimpleNamespace

import jax
import pytest
from helpers import write

from oracles.reading import Stop
from reducer.probe import compile_cache, load
from reducer.probe.quiet import Quiet
from reducer.probe.recorder import Record, Recorder, Span, columns, covered
from reducer.program.place import PROGRAM_FILE

embeds_constants = pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="this jax passes constants as arguments")
has_profiles = pytest.mark.skipif(not hasattr(jax.profiler, "ProfileData"), reason="this jax cannot read a profile")
has_refs = pytest.mark.skipif(not hasattr(jax, "new_ref"), reason="this jax has no Refs")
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
    assert trial.stopped == "enough" and trial.measurement["trace_time"] > 0


def test_a_program_that_would_run_for_hours_stops_once_the_oracle_is_met(run_trial):
    trial = run_trial(SIN + "while True: f(1.0)", {"focus": "compiles"}, stop=Stop(0.5, 0.1, 99))
    assert trial.stopped == "grace" and trial.measurement["compiles"] == 1


def test_a_rival_that_comes_first_does_not_end_the_trial(run_trial):
    source = "import jax\nfor i in range(9):\n    jax.jit(lambda: 1)()\nwhile True:\n    jax.jit(lambda: 2)()"
    trial = run_trial(source, {"focus": "compiles"}, stop=Stop(3, None, 3, culprit_only=True, rival_lines=(3,)))
    compiles = {found.stack[-1][1]: found.compiles for found in trial.measurement.computations}
    assert trial.stopped == "enough" and compiles[3] == 9 and compiles[5] >= 3


def test_a_known_module_is_credited_with_its_cost_whatever_its_name(run_trial, tmp_path):
    setup = {"compile_cache": tmp_path}
    run_trial(SIN + "f(1.0)", setup)
    (cost_file,) = tmp_path.glob("b/*.cost.json")
    cost_file.write_text(json.dumps(json.loads(cost_file.read_text()) | {"seconds": 1e6}))
    renamed = "import jax\ndef other(y):\n    return jax.numpy.sin(y)\njax.jit(other)(2.0)"
    assert run_trial(renamed, setup, reuse_compiles=True).measurement["xla_time"] == pytest.approx(1e6, rel=1e-3)
    assert run_trial(renamed, setup).measurement["xla_time"] < 900
    other_options = renamed.replace("(other)", "(other, compiler_options={'xla_cpu_enable_fast_math': True})")
    assert run_trial(other_options, setup, reuse_compiles=True).measurement["xla_time"] < 900


def test_a_known_cost_is_that_of_one_level_of_effort_and_one_set_of_libtpus_flags(monkeypatch):
    def file_for(**options):
        moved = SimpleNamespace(env_option_overrides=[], executable_build_options=SimpleNamespace(**options))
        return compile_cache.cost_file("cache", "module", (moved,))

    files = {file_for(), file_for(), file_for(optimization_level=0), file_for(memory_fitting_level=3)}
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--xla_tpu_scoped_vmem_limit_kib=1")
    assert len({*files, file_for()}) == 4


def test_a_devices_peak_memory_always_has_a_real_compile_in_it(run_trial, tmp_path):
    as_a_gpu = "sys.modules['_reduce_probe.recorder'].Recorder.is_on_an_accelerator = True"
    source, setup = f"import sys\n{as_a_gpu}\n{SIN}f(1.0)", {"compile_cache": tmp_path, "focus": "peak_memory"}
    run_trial(source, setup)
    (cost_file,) = tmp_path.glob("b/*.cost.json")
    cost_file.write_text(json.dumps(json.loads(cost_file.read_text()) | {"seconds": 1000}))
    assert run_trial(source, setup, reuse_compiles=True).measurement["xla_time"] < 900


@embeds_constants
def test_large_constants_are_weighed_and_their_values_tell_modules_apart(run_trial):
    source = "import jax, numpy as np\nc = np.arange(9999, dtype='f') * {}\njax.jit(lambda x: x + c)(1.0)"
    culprits = [run_trial(source.format(n)).measurement.culprit("xla_time") for n in (1, 1, 2)]
    assert culprits[0].constant_bytes == 4 * 9999
    assert culprits[0].fingerprint == culprits[1].fingerprint != culprits[2].fingerprint


@pytest.mark.parametrize("body, folded, reader", [("x * c", False, "multiply"), ("x * c.sum(axis=1)", True, "reduce")])
@embeds_constants
def test_a_constant_that_xla_folds_is_told_from_one_that_it_embeds(run_trial, body, folded, reader):
    source = f"import jax, numpy as np\nc = jax.numpy.array(np.random.rand(20_000, 8))\njax.jit(lambda x: {body})(2.0)"
    (found,) = [c for c in run_trial(source).measurement.computations if c.constant_bytes]
    assert (found.folds_constants, found.constant_readers) == (folded, [reader])


def test_work_counts_every_call_of_a_nested_function_and_only_the_branches_that_xla_keeps(run_trial):
    source = """
import jax
inner = jax.jit(lambda x: jax.numpy.sin(x))
def f(x, i):
    for _ in range(5):
        x = jax.lax.switch(i, [inner, jax.numpy.cos], x) + jax.lax.switch(jax.numpy.int32(0), [inner, abs], x)
    return x
jax.jit(f)(1.0, 1)
"""
    (found,) = [c for c in run_trial(source).measurement.computations if c.name == "f"]
    assert (found.operations["sine"], found.inlined["sine"]) == (1, 10)
    assert (found.inlined["case"], found.control_flow["case"], found.control_flow_sites["case"]) == (10, 5, 2)


def test_the_operations_that_differentiation_made_are_told_apart(run_trial):
    source = "import jax\ng = jax.jit(lambda x: jax.numpy.tanh(x * x) * x * x)\njax.jit(lambda x: {}(x) + 1)(1.0)"
    found = [run_trial(source.format(f), {"focus": "xla_time"}) for f in ("g", "jax.grad(g)")]
    plain, derived = (trial.measurement.computations[0].derivatives for trial in found)
    assert plain == 0 and derived > 0.6


@pytest.mark.parametrize("wrap", ["jax.jit(g)", "jax.jit(g).lower(x).compile()", "jax.pmap(g)"])
def test_every_call_counts_as_run_time_however_it_was_compiled(run_trial, wrap):
    source = f"import jax, numpy as np\ng, x = lambda x: x * 2, np.ones(1, 'f')\nf = {wrap}\nfor _ in range(9): f(x)"
    assert max(c.runs for c in run_trial(source, {"await_every_run": True}).measurement.computations) == 9


def test_quick_calls_stay_on_jaxs_fast_path_unless_run_time_is_asked_for(run_trial):
    # What counts as quick is moved, so that on any machine the first call is slow and the others are not.
    hook = "import sys\nhook = sys.modules['_reduce_probe.run_hook']\n"
    slow_once = "hook.QUICK_RUN = -1\nf(1.0)\nhook.QUICK_RUN = 1e6\n"
    assert run_trial(SIN + hook + slow_once + "for _ in range(5000): f(1.0)").measurement["executions"] < 100


def test_a_librarys_own_settings_are_not_the_users_data(run_trial, project):
    library = f"open({str(project / 'settings.json')!r})\ndef load(path):\n    return open(path)\n"
    write(project, {"site-packages/lib.py": library, "settings.json": "", "data.csv": ""})
    trial = run_trial("import lib\nlib.load('data.csv')", {"search_path": (project / "site-packages",)})
    assert trial.details["reads"] == [str(project / "data.csv")]


@pytest.mark.parametrize(
    "body, hot", [("x.at[i].set(1.0)", "copy for dynamic-update-slice"), ("x", "copy for a result")]
)
@has_profiles
def test_a_copy_is_known_by_what_needs_it(run_trial, body, hot):
    source = f"import jax, numpy as np\njax.jit(lambda x, i: {body})(np.ones((999, 999), 'f'), 1)"
    assert hot in run_trial(source, {"focus": "run_time"}).measurement.culprit("run_time").operation_times


def test_time_in_python_goes_to_the_line_and_the_function_of_jax_that_take_it(run_trial):
    source = "import jax.numpy as jnp\nrows = [[0.5] * 500] * 300\njnp.array(rows)"
    top = max(run_trial(source).measurement.python, key=lambda line: line.python_time)
    assert (top.name, top.stack) == ("jax.array", ((PROGRAM_FILE, 3),))


@pytest.mark.parametrize("keep, cached", [("f(Holder())", True), ("kept.append(Holder())", False)])
@pytest.mark.skipif(jax.__version_info__ < (0, 5), reason="this jax does not let go when its caches are cleared")
def test_memory_that_jaxs_caches_keep_alive_is_told_from_the_programs_own(run_trial, keep, cached):
    source = f"""
import jax, numpy as np
class Holder:
    def __init__(self):
        self.table = np.ones(5_000_000)
f, kept = jax.jit(lambda holder: 1, static_argnums=0), [jax.numpy.ones(1)]
for _ in range(4):
    {keep}
"""
    assert (run_trial(source, {"focus": "peak_memory"}).measurement["cached_memory"] > 1e8) == cached


def test_the_probe_keeps_no_function_alive_that_the_program_let_go(run_trial):
    source = "import gc, jax, weakref\nf = lambda x: x\nseen = weakref.ref(f)\njax.jit(f)(1)\ndel f\ngc.collect()"
    assert run_trial(source + "\nprint(seen())").measurement.stdout == "None\n"


@pytest.mark.parametrize("busy, lost", [(9, 2 / 3), (3, 0)])
def test_waiting_for_a_core_is_lost_time_only_if_another_process_had_it(monkeypatch, busy, lost):
    readings = {"_busy_seconds": [busy, 0], "_own_seconds": [3, 0], "_run_queue_seconds": [(4, 56), (1, 50)]}
    for name, values in readings.items():
        monkeypatch.setattr(load, name, values.pop)
    assert load.Load().crowding().share == pytest.approx(lost)


@pytest.mark.parametrize(
    "platform, cpu_seconds, quiet",
    [("cpu", 3, 3), ("cpu", 0, 6), ("cpu", 1, 5), ("cpu", 6, 6), ("gpu", 3, 6)],
    ids=["work", "sleep", "some of each", "a moment without the load", "a thread that spins for the device"],
)
def test_only_work_that_waited_for_a_core_is_quicker_on_a_quiet_machine(platform, cpu_seconds, quiet):
    recorder = Recorder(lambda file: True)
    recorder.load = SimpleNamespace(crowding=lambda: load.Crowding(share=0.5, cores=1))
    recorder.device = SimpleNamespace(platform=platform)
    compiling = Span("xla_time", 0, 14, cpu_start=0, cpu_end=2)
    record = Record("f", [], [compiling], run_time=6, run_cpu=cpu_seconds, compiles=4, credited=10)
    assert [Quiet(recorder).of(record, metric) for metric in ("run_time", "xla_time", "compiles")] == [quiet, 12, 4]


@pytest.mark.parametrize("around", ["jax.grad(loss)(3.0)", "jax.vmap(loss)(np.ones(2))"])
def test_a_trace_under_a_transformation_is_timed_and_is_the_programs(run_trial, around):
    source = f"import jax, time, numpy as np\n@jax.jit\ndef loss(x):\n    time.sleep(0.2)\n    return x * x\n{around}"
    own = [found for found in run_trial(source).measurement.computations if not found.eager]
    culprit = max(own, key=lambda found: found.trace_time)
    assert culprit.name == "loss" and culprit.trace_time > 0.1


@has_refs
def test_a_step_that_only_writes_to_a_ref_is_awaited(run_trial):
    source = """
import jax
ref = jax.new_ref(jax.numpy.ones(20_000))
@jax.jit
def step():
    ref[...] = jax.lax.fori_loop(0, 300, lambda i, x: jax.numpy.sin(x), ref[...])
step()
print(ref._refs._buf.is_ready())
"""
    assert run_trial(source).measurement.stdout == "True\n"


@has_refs
@pytest.mark.parametrize("call", ["jax.jit(step)(ref)", "jax.jit(lambda: step(ref))()"])
def test_a_watcher_follows_a_nan_through_a_ref(run_trial, call):
    source = "import jax\nref = jax.new_ref(-jax.numpy.ones(2))\ndef step(r):\n    r[...] = jax.numpy.log(r[...])\n"
    trial = run_trial(f"{source}{call}\nprint(ref[...])", {"focus": "nan"})
    assert trial.error is None and trial.measurement.fault.what == "log"


def test_a_program_that_lets_jax_profile_its_runs_still_runs(run_trial):
    source = f"import os\nos.environ['JAX_ENABLE_PGLE'] = '1'\n{SIN}for _ in range(2): f(1.0)"
    trial = run_trial(source, {"focus": "run_time", "await_every_run": True})
    assert trial.error is None and trial.measurement["executions"] == 2


def test_a_plain_run_watches_no_call(run_trial):
    trial = run_trial(SIN + "for _ in range(9): f(1.0)", {"await_every_run": True}, plain=True)
    assert (trial.measurement["executions"], trial.measurement["compiles"]) == (0, 1)


@pytest.mark.parametrize("work, is_seen", [("abs(-1)", False), ("jax.eval_shape(f, 1.0)", True)])
def test_a_fork_counts_as_a_worker_only_if_it_does_jax_work(run_trial, work, is_seen):
    source = f"{SIN}import os, time\nif not os.fork():\n    {work}\n    time.sleep(0.3)\n    os._exit(0)\nos.wait()"
    details = run_trial(source).details
    assert (details["has_working_forks"], details["has_workers"]) == (is_seen, False)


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


def test_a_diagnosis_has_the_closed_over_array_and_the_variable_that_changed(run_trial):
    source = (
        "import jax\ntable = jax.numpy.ones(2000)\ndef f(x, k):\n    return jax.numpy.sin(table * x) * k\n"
        "for k in range(3):\n    y = jax.jit(f, static_argnums=1)(1.0, k)"
    )
    trial = run_trial(source, diagnose=True)
    culprit = trial.measurement.culprit("compiles")
    assert (culprit.closed_over, culprit.varying) == (["table"], ["k"])


def test_time_in_a_library_that_calls_back_goes_by_the_way_in(run_trial, tmp_path):
    library = "import time\ndef apply(f): f()\ndef layer(): time.sleep(0.2)"
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "somenet.py").write_text(library)
    source = (
        f"import jax, sys\nsys.path.append('{folder}')\nnet = __import__('somenet')\nnet.apply(lambda: net.layer())"
    )
    assert {line.name for line in run_trial(source).measurement.python if "somenet" in line.name} == {"somenet.apply"}


def test_code_that_is_loaded_by_its_path_counts_as_data_if_it_is_there(run_trial, project):
    (project / "settings.py").write_text("x = 1")
    loading = "with contextlib.suppress(OSError): importlib.machinery.SourceFileLoader('c', name).get_code('c')"
    source = f"import contextlib, importlib.machinery\nfor name in ('settings.py', 'missing.py'):\n    {loading}"
    assert run_trial(source).details["reads"] == [str(project / "settings.py")]


def test_a_trial_whose_culprit_is_gone_does_not_wait_for_it_for_ever(run_trial):
    stop = Stop(3, None, 3, culprit_only=True, culprit="step", rivals_cost=6)
    trial = run_trial("import jax\nwhile True:\n    jax.jit(lambda: 1)()", {"focus": "compiles"}, stop=stop)
    assert trial.stopped == "enough" and trial.measurement["compiles"] > 6


def test_branches_that_a_recursion_made_count_as_those_of_a_few_places(run_trial):
    source = """
import jax
def f(x, depth=5):
    if not depth:
        return jax.lax.cond(x > 0, abs, lambda y: y, x)
    x = f(x, depth - 1)
    return f(x, depth - 1)
jax.jit(f)(1.0)
"""
    (found,) = [c for c in run_trial(source).measurement.computations if c.name == "f"]
    assert (found.inlined["case"], found.control_flow_sites["case"]) == (32, 3)


def test_a_sample_may_catch_a_frame_that_has_not_begun_to_run():
    code = compile("print(1)", "program.py", "exec")
    assert columns(code, -1) == columns(code, 0)
