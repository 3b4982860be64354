"""What needs no plugin. In the trials, the CPU's own compiler stands in for libtpu."""

import json
import sys
from dataclasses import replace

import pytest
from helpers import cli, measurement, program_of, write

from oracles.parse import parse
from reducer.editing import inspecting
from reducer.errors import ReduceError
from reducer.probe.collectives import bytes_by_kind
from reducer.probe.target.decisions import decides
from reducer.program.edit import splice
from reducer.progress import Progress
from reducer.targets import compilers, limits
from reducer.targets.gpus import GPUS
from reducer.targets.parsing import parse_target
from reducer.targets.shrinking import to_a_size_that_runs
from reducer.trials import environment
from reducer.trials.environment import Side
from reducer.trials.trial import Job, Trial

LIBTPU = """
import json, math, os, types
import jax, jax.numpy as jnp
from jax._src.lib import xla_client
from jax.experimental import topologies

def get_topology_desc(name, platform, chips_per_host_bounds):
    print(json.dumps([name, platform, chips_per_host_bounds, os.environ.get("TPU_SKIP_MDS_QUERY")]))
    client = xla_client.make_cpu_client(num_devices=math.prod(chips_per_host_bounds))
    def compile(module, chips, options):
        return client.compile_and_load(module, xla_client.DeviceList(tuple(client.devices()[: len(chips)])), options)
    compiler = types.SimpleNamespace(compile=compile)
    described = {"client": compiler, "platform": "tpu", "device_kind": "TPU stand-in"}
    return types.SimpleNamespace(devices=[type("Chip", (), described)() for _ in client.devices()])

topologies.get_topology_desc = get_topology_desc
"""
TOO_LARGE = "total = jax.jit(lambda x: jnp.sort(x[:, None] * x).sum(1))(jnp.ones(100_000))\n"


@pytest.fixture
def on_a_tpu(run_trial):
    side = Side(sys.executable, target=parse_target("v5e:2x1"))

    def run(source, setup=None, **job):
        return run_trial(LIBTPU + source, {"sides": {"b": side}, "focus": "peak_memory"} | (setup or {}), **job)

    return run


def test_a_program_sees_the_tpus_and_gets_true_results_and_no_metadata_server_is_asked(on_a_tpu):
    trial = on_a_tpu(
        "mesh = jax.sharding.Mesh(jax.devices('tpu'), 'x')\n"
        "x = jax.device_put(jnp.arange(8.0), jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec('x')))\n"
        "print(jax.default_backend(), mesh.size, jax.devices('cpu')[0].platform, jax.jit(jnp.sum)(x))"
    )
    asked, printed = trial.measurement.stdout.splitlines()
    assert json.loads(asked) == ["v5e:2x1", "tpu", [2, 1, 1], "1"]
    assert printed == "tpu 2 cpu 28.0", trial.error
    assert (trial.details["device"], trial.measurement["collective_bytes"]) == ("TPU stand-in", 4)


def test_a_child_process_asks_no_metadata_server_either_though_the_compiler_never_started(on_a_tpu):
    assert on_a_tpu("os.system('echo $TPU_SKIP_MDS_QUERY')").measurement.stdout == "1\n"


def test_a_targets_modules_are_kept_for_later_trials_and_apart_for_each_set_of_flags(on_a_tpu, tmp_path):
    source = (
        "for flags in 'a', 'b', 'a':\n    os.environ['LIBTPU_INIT_ARGS'] = flags\n"
        "    jax.jit(lambda x: -x).lower(1.0).compile()\n"
    )
    trial = on_a_tpu(source, {"compile_cache": tmp_path / "cache"}, reuse_compiles=True)
    assert len([file for file in (tmp_path / "cache/b").iterdir() if not file.suffix]) == 2, trial.error


def test_what_is_too_large_is_compiled_and_named_and_reads_as_zeros(on_a_tpu):
    trial = on_a_tpu(TOO_LARGE + "print(float(jax.device_put(total + 1, jax.devices()[1]).max()), jnp.ones(()) + 1)")
    assert trial.measurement.stdout.splitlines()[-1] == "0.0 2.0", trial.error
    assert trial.measurement["peak_memory"] >= 4e10
    (sentence,) = limits.left_out(trial, lambda file, line: ("m.py", 1))
    assert sentence.startswith("`<lambda>` (m.py:1) was compiled and not run: it needs")


def test_control_flow_that_needs_such_a_result_ends_the_trial_with_its_line(on_a_tpu):
    trial = on_a_tpu(TOO_LARGE + "while total[0] < 1:\n    pass\n")
    line = (LIBTPU + TOO_LARGE).count("\n") + 1
    assert not trial.error and not trial.stopped
    assert f"At m.py:{line}, the program's control flow" in limits.why_cut_short(trial, lambda _, n: ("m.py", n))


def test_a_number_decides_if_a_condition_of_its_function_reads_it(tmp_path):
    source = "def f(x):\n    loss = float(x)\n    shown = float(x)\n    if loss < 1 or float(x):\n        print(shown)"
    write(tmp_path, {"m.py": source})
    assert [line for line in range(2, 6) if decides(str(tmp_path / "m.py"), line)] == [2, 4]


@pytest.mark.parametrize(
    "text, topology", [("h100", "1x1x1"), ("B200:4", "1x1x4"), ("l4:32", "1x4x8"), ("v5p:2x2x4", "v5p:2x2x4")]
)
def test_a_targets_name_gives_its_topology(text, topology):
    assert parse_target(text).topology == topology


def test_a_file_describes_a_gpu_and_its_name_stays_private(project):
    write(project, {"acme.txt": GPUS["a100"].description})
    assert parse_target("acme.txt:2") == replace(parse_target("a100:2"), name="FILE:2")


@pytest.mark.parametrize(
    "words, said",
    [
        (["--target=h1000"], "Give one of a100"),
        (["--target=h100:12"], "a multiple of 8"),
        (["--target=m.py"], "does not describe a GPU"),
        (["--target=h100", "--oracle=run_time>1"], "run_time needs the device"),
        (["--target=h100", "--oracle=time(f)/time(g)>2"], "run time needs the device"),
        (["--target=h100", "--oracle=nan"], "nan needs the device"),
    ],
)
def test_what_a_target_cannot_do_is_named(project, words, said):
    write(project, {"m.py": "import jax"})
    done = cli(project, "check", "m.py", *words)
    assert done.returncode == 2 and said in done.stderr


@pytest.mark.parametrize("oracle", ["error", "ratio>2", "peak_memory", "compile_time(f)/compile_time(g)>2"])
def test_what_the_compiler_tells_may_be_asked(oracle):
    assert limits.check_oracle(parse(oracle)) is None


def test_an_old_release_and_another_system_are_named_with_those_that_work(monkeypatch):
    old = replace(environment.inspect(sys.executable), versions={"jax": "0.4.38"})
    monkeypatch.setattr(compilers, "inspect", lambda python: old)
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(ReduceError, match=f"jax {compilers.OLDEST_RELEASE} and newer, and this is 0.4.38"):
        compilers.equipped(Side(""), parse_target("h100"), Progress())
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(ReduceError, match="only for Linux on x86_64 or aarch64"):
        compilers.equipped(Side(""), parse_target("h100"), Progress())


def test_collectives_count_once_each_and_in_every_round_of_their_loop():
    module = """
%inner (p: f32[8]) -> f32[2] {
  ROOT %rs = f32[2]{0} reduce-scatter(%p), to_apply=%add
}
%body (p: f32[8]) -> f32[8] {
  %start = (f32[2]{0}, f32[8]{0}) all-gather-start(%p), dimensions={0}
  %done = f32[8]{0} all-gather-done(%start)
  %rs-start = ((f32[8]{0}), f32[2]{0}) async-start(%done), calls=%inner
  %rs-done = f32[2]{0} async-done(%rs-start), calls=%inner
}
ENTRY %main (x: f32[8]) -> f32[8] {
  %loop = f32[8]{0} while(%x), condition=%test, body=%body, backend_config={"known_trip_count":{"n":"10"}}
  ROOT %sum = (bf16[4,4]{1,0}, pred[3]{0}) all-reduce(%a, %b), to_apply=%add
}"""
    assert bytes_by_kind(module) == {"reduce-scatter": 80, "all-gather": 320, "all-reduce": 35}


@pytest.mark.parametrize(
    "source, compiled",
    [
        ("@jax.jit\ndef f(x):\n    return x\nf(1, y=2)", "f.lower(1, y=2).compile()"),
        ("jax.jit(abs).lower(1).compile()", "jax.jit(abs).lower(1).compile()"),
        ("def f(x):\n    return x\nf(1)", ""),
    ],
)
def test_a_repro_prints_its_memory_without_running_if_its_function_is_jitted(source, compiled):
    program = program_of("import jax\n" + source)
    text = splice(program.source, inspecting.print_memory(program.tree.find("Expr")[-1], in_results=False))
    assert (f"print({compiled}.memory_analysis()" in text) == bool(compiled) == ("print" in text)


def test_fix_shrinks_the_sizes_of_what_was_not_run_until_it_runs():
    def trial(*not_run):
        return Trial(measurement(), 0.0, details={"stood_in": {"not_run": not_run}})

    too_large, job = trial({"dimensions": [16, 40_000, 3000]}), Job("f(40_000, 16, 500, 1.40000)")
    shrinking = to_a_size_that_runs(
        too_large, [job.source], ("--n=3000",), lambda tried: too_large if tried.sizes[40_000] > 1000 else trial()
    )
    assert (shrinking.applied(job).source, shrinking.applied(job).args) == ("f(624, 16, 500, 1.40000)", ("--n=40",))
    assert to_a_size_that_runs(too_large, ["f(n)"], (), lambda tried: trial()) is None
