"""What differs on a GPU or a TPU, with made-up profiles, and with a CPU that the probe takes for an accelerator."""

from types import SimpleNamespace

import jax
import pytest
from helpers import write

from reducer.probe import profiles
from reducer.probe.profiles import Event

MODULE = """
ENTRY %main (x: f32[8,8]) -> f32[8,8] {
  %x = f32[8,8] parameter(0)
  %custom-call.1 = f32[8,8] custom-call(%x, %x), custom_call_target="__cublas$gemm"
  ROOT %loop_add_fusion.2 = f32[8,8] fusion(%custom-call.1), kind=kLoop, calls=%fused_add
}
"""
LAUNCHES = [
    Event("/host:CPU", "python", "custom-call.1", 0, 1, {"hlo_op": "custom-call.1"}),
    Event("/host:CPU", "python", "loop_add_fusion.2", 1, 50, {"hlo_op": "loop_add_fusion.2"}),
    Event("/host:CPU", "python", "cuStreamSynchronize", 51, 70, {"correlation_id": 3}),
]
GPU = [
    Event("/device:GPU:0", "Stream #7", "sm90_xmma_gemm_f32f32", 1, 8, {"hlo_op": "custom-call.1"}),
    Event("/device:GPU:0", "Stream #7", "splitKreduce_kernel", 9, 1, {"hlo_op": "custom-call.1"}),
    Event("/device:GPU:0", "Stream #7", "loop_add_fusion_2", 10, 1, {"hlo_op": "loop_add_fusion.2"}),
]
TPU = [
    Event("/device:TPU:0", "XLA Ops", "%custom-call.1 = f32[8,8] custom-call(f32[8,8] %x)", 1, 9, {}),
    Event("/device:TPU:0", "XLA Ops", "%loop_add_fusion.2 = f32[8,8] fusion(%custom-call.1)", 10, 1, {}),
    Event("/device:TPU:0", "Framework Ops", "loop_add_fusion.2", 10, 1, {}),
]
# Each launch is printed, with whether a profiler was open. The first sleeps, as if it loaded kernels.
AS_AN_ACCELERATOR = """
import sys, time, jax, numpy as np
from jax._src.interpreters import pxla
probe = sys.modules["_reduce_probe.recorder"], sys.modules["_reduce_probe.profiles"]
probe[0].Recorder.is_on_cpu = False
sessions, launches, new_session = [], [], probe[1]._new_session
probe[1]._new_session = lambda: sessions.append(1) or new_session()
handle = pxla.InputsHandler.__call__
def launch(*args):
    time.sleep(0.3 * (not launches))
    launches.append(len(sessions))
    return handle(*args)
x = jax.device_put(np.ones(9, "f"))
pxla.InputsHandler.__call__ = launch
"""
RUN_TIME = {"focus": "run_time", "await_every_run": True}


def through_a_profile(events):
    def plane(event):
        times = {"start_ns": event.start * 1e9, "duration_ns": event.seconds * 1e9}
        own = SimpleNamespace(name=event.name, stats=iter(event.stats.items()), **times)
        return SimpleNamespace(name=event.plane, lines=[SimpleNamespace(name=event.line, events=[own])])

    return profiles.events_of_profile(SimpleNamespace(planes=map(plane, events)))


def through_a_trace(events):
    trace = []
    for pid, event in enumerate(events):
        times = {"ts": event.start * 1e6, "dur": event.seconds * 1e6}
        trace += [
            {"ph": "M", "pid": pid, "name": "process_name", "args": {"name": event.plane}},
            {"ph": "M", "pid": pid, "tid": 1, "name": "thread_name", "args": {"name": event.line}},
            {"ph": "X", "pid": pid, "tid": 1, "name": event.name, "args": event.stats, **times},
        ]
    return profiles.events_of_trace([*trace, {}])


@pytest.mark.parametrize("read", [through_a_profile, through_a_trace])
@pytest.mark.parametrize(
    "on_device, expected",
    [(GPU, {"custom-call": 9, "fusion": 1}), (TPU, {"custom-call": 9, "fusion": 1}), ([], {})],
    ids=["gpu", "tpu", "a device that the profiler cannot see"],
)
def test_an_instruction_takes_the_time_of_its_work_on_the_device_and_not_of_its_launch(read, on_device, expected):
    seconds = profiles.by_instruction(read([*LAUNCHES, *on_device]), ran_on_cpu=False)
    assert profiles.by_operation(seconds, MODULE) == pytest.approx(expected)


def test_the_kernels_and_driver_calls_of_autotuning_are_no_passes():
    a_pass = Event("/host:CPU", "python", "priority-fusion", 0, 2, {})
    assert profiles.by_pass([a_pass, *LAUNCHES, *GPU]) == {"priority-fusion": 2}


@pytest.mark.skipif(not hasattr(jax.profiler, "ProfileData"), reason="this jax cannot read a profile")
def test_on_an_accelerator_only_a_replay_is_profiled(run_trial):
    trial = run_trial(f"{AS_AN_ACCELERATOR}jax.jit(lambda x: -x)(x)\nprint(launches)", RUN_TIME)
    assert trial.measurement.stdout == "[0, 0, 0, 1]\n" and trial.measurement["executions"] == 1


def test_on_an_accelerator_loading_kernels_is_wall_time_and_no_run_time(run_trial):
    source = f"{AS_AN_ACCELERATOR}jax.jit(lambda x: -x)(np.ones(9))"
    measurement = run_trial(source, RUN_TIME).measurement
    assert measurement["run_time"] < 0.3 < measurement["wall_time"]


@pytest.mark.parametrize(
    "call", ["jax.jit(lambda x: -x, donate_argnums=0)(x)", "jax.jit(lambda x: jax.debug.callback(id, x) or -x)(x)"]
)
def test_a_run_that_donates_or_has_effects_is_not_replayed(run_trial, call):
    assert run_trial(f"{AS_AN_ACCELERATOR}{call}\nprint(launches)", RUN_TIME).measurement.stdout == "[0]\n"


@pytest.mark.parametrize("platforms, is_told", [("", True), ("cpu", False)])
def test_a_plugin_that_fails_to_start_is_told_of_and_its_start_is_not_timed(run_trial, project, platforms, is_told):
    plugin = """
        import sys
        def initialize():
            print(sys.modules["__main__"].clock.now() == sys.modules["__main__"].clock.now())
            raise RuntimeError("cuDNN is too old")
    """
    entry = {"gpu-1.dist-info/entry_points.txt": "[jax_plugins]\ngpu = gpu", "gpu-1.dist-info/METADATA": "Name: gpu"}
    write(project, {"gpu.py": plugin, **entry})
    source = (
        f"import jax, sys\njax.config.update('jax_platforms', {platforms!r})\n"
        "clock = sys._getframe(1).f_locals['self'].recorder.clock\njax.jit(abs)(1)"
    )
    trial = run_trial(source)
    assert ("cuDNN is too old" in "".join(trial.details["warnings"])) == is_told == bool(trial.details["fell_back"])
    assert trial.measurement.stdout == "True\n"
