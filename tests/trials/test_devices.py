"""Accelerators, with stand-ins for their device files."""

import contextlib
import errno
import math
import os
from types import SimpleNamespace

import pytest
from helpers import cli, write

import reducer
from reducer.probe import memory
from reducer.probe.sandbox import TPU_LOCK, Host, or_by_copying, rules_for
from reducer.progress import Progress
from reducer.trials import host
from reducer.trials.local import room_on_the_device
from reducer.workflows import doctor
from reducer.workflows.options import Options


@pytest.mark.parametrize(
    "devices, tcp, proc, lock",
    [
        (["null", "vfio/vfio"], False, False, False),
        (["nvidia0", "nvidiactl"], True, True, False),
        (["kfd"], True, True, False),
        (["accel"], False, False, False),
        (["accel0"], True, False, True),
        (["vfio/0"], True, False, True),
    ],
)
def test_the_rules_follow_from_the_hosts_devices(tmp_path, devices, tcp, proc, lock):
    write(tmp_path, dict.fromkeys(devices, ""))
    rules = rules_for(Host.found(str(tmp_path), landlock=6), ["scratch"], network=False)
    assert (rules.native_tcp, "/proc" in rules.existing_files, TPU_LOCK in rules.writable) == (tcp, proc, lock)
    assert str(tmp_path / devices[0]) in rules.writable and not rules.moves_by_copying


def test_under_the_first_landlock_a_file_is_moved_across_folders_by_copying(tmp_path):
    def refused(source, target):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    write(tmp_path, {"a/file": "text", "b/other": ""})
    or_by_copying(refused)(tmp_path / "a/file", tmp_path / "b/file")
    assert (tmp_path / "b/file").read_text() == "text" and not (tmp_path / "a/file").exists()
    assert rules_for(Host((), landlock=1), [], network=False).moves_by_copying


def test_memory_is_that_of_the_fullest_device():
    devices = [
        SimpleNamespace(memory_stats=lambda n=n: {"bytes_in_use": n, "peak_bytes_in_use": 2 * n}) for n in (1, 5)
    ]
    first = SimpleNamespace(platform="gpu", client=SimpleNamespace(local_devices=lambda: devices))
    assert memory.device_statistics(first)["peak_bytes_in_use"] == 10


def test_the_variables_that_choose_devices_hold_in_every_trial(
    project, tmp_path, monkeypatch, quick_compiles, few_passes
):
    (seen := tmp_path / "seen").mkdir()
    names = "[os.getenv(name) for name in ('CUDA_VISIBLE_DEVICES', 'XLA_PYTHON_CLIENT_PREALLOCATE')]"
    noting = f"os.path.isdir('{seen}') and open(f\"{seen}/{{{names}}}\", 'w')  # reduce: keep\n"
    recompiling = "import jax\nf = jax.jit(abs, static_argnums=0)\nfor n in range(3):\n    f(n)\n"
    write(project, {"m.py": "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = '3'\n" + noting + recompiling})
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    done = cli(project, "m.py", "--oracle=compiles>2", "--no-explain", "--keep-names", f"--allow-write={seen}")
    assert done.returncode == 0 and '= "3"' not in done.stdout, done.stderr
    assert os.listdir(seen) == ["['3', 'false']"]


def test_a_library_is_imported_inside_the_sandbox_and_after_the_programs_settings(run_trial, tmp_path, monkeypatch):
    library = f"import os\nBACKEND = os.environ.get('BACKEND')\nos.system('touch {tmp_path}/settings 2>/dev/null')"
    write(tmp_path, {"site-packages/somelib.py": library})
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    trial = run_trial("import os\nos.environ['BACKEND'] = 'jax'\nimport somelib\nprint(somelib.BACKEND)")
    assert trial.measurement.stdout == "jax\n" and (tmp_path / "settings").exists() == (not Host.found().landlock)


def test_a_failure_that_follows_from_a_refusal_names_it(project, tmp_path):
    source = f"try:\n    log = open('{tmp_path}/log', 'w')\nexcept OSError:\n    log = None\nlog.write('')"
    write(project, {"m.py": source})
    with pytest.raises(reducer.ReduceError, match=f"(?s)writing to {tmp_path}/log.*--allow-write"):
        reducer.check("m.py", "compiles>1")


def test_the_doctor_tries_each_part_and_notices_a_side_that_does_not_run(project):
    flags = "XLA_FLAGS=--xla_force_host_platform_device_count=2"
    done = cli(project, "doctor", "--b", flags, "--a", "JAX_PLATFORMS=none")
    verdicts = {line[6:].partition(":")[0]: line[:6].strip() for line in done.stdout.splitlines()}
    assert [verdicts[name] for name in ("fresh process", "fork", "memory", "collectives")] == ["ok"] * 4
    assert verdicts["side A, on the same platform"] == "FAILS" and done.returncode == 2


def test_the_doctor_fails_if_jax_went_on_without_its_plugin(project, tmp_path):
    write(tmp_path, {"jax_plugins/broken.py": "def initialize():\n    raise RuntimeError('cuDNN is too old')"})
    with contextlib.closing(doctor.examine(Options("", b=(f"PYTHONPATH={tmp_path}",)), Progress())) as findings:
        runs, accelerator = next(findings), next(findings)
    assert runs.works and not accelerator.works and "cuDNN is too old" in accelerator.details


@pytest.mark.parametrize(
    "platform, variables, room",
    [
        ("cpu", {}, math.inf),
        ("tpu", {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}, 1),
        ("gpu", {}, 1),
        ("gpu", {"XLA_PYTHON_CLIENT_PREALLOCATE": "False"}, math.inf),
        ("gpu", {"XLA_PYTHON_CLIENT_MEM_FRACTION": ".3"}, 3),
        ("gpu", {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}, 1),
    ],
)
def test_a_device_takes_as_many_trials_as_have_room_on_it(platform, variables, room):
    assert room_on_the_device(platform, variables) == room


@pytest.mark.parametrize(
    "files, starts", [([], 0), ([host.NVIDIA_VERSION], 1), ([host.NVIDIA_VERSION, "dev/nvidia-uvm"], 0)]
)
def test_cuda_is_started_outside_the_sandbox_if_it_has_yet_to_make_its_files(tmp_path, monkeypatch, files, starts):
    write(tmp_path, dict.fromkeys(files, "570.86"))
    commands = []
    monkeypatch.setattr(host.subprocess, "run", lambda command, **_: commands.append(command))
    host.make_the_gpus_files(tmp_path)
    assert len(commands) == starts


@pytest.mark.parametrize(
    "own, limited, names",
    [
        ("0::/", "", host.CGROUPS_2),
        ("0::/slurm/job_7/step_0", "slurm/job_7", host.CGROUPS_2),
        ("5:cpu:/other\n4:memory:/docker/abc", "", host.CGROUPS_1),
    ],
    ids=["a container", "a batch job", "a container with the first cgroups"],
)
def test_free_memory_is_what_the_containers_limit_leaves(tmp_path, own, limited, names):
    mount, limit, use, droppable = names
    write(tmp_path, {"proc/self/cgroup": own, f"{mount}/slurm/job_7/step_0/{limit}": "max"})
    assert host.free_memory(tmp_path) > 1000
    write(tmp_path / mount / limited, {limit: "1000", use: "700", "memory.stat": f"anon 500\n{droppable} 200"})
    assert host.free_memory(tmp_path) == 500


def test_memory_is_not_measured_on_a_device_that_keeps_no_count(project, forked_trials):
    stand_in = "import sys\nsys.modules['_reduce_probe.recorder'].Recorder.is_on_cpu = False\n"
    write(project, {"m.py": f"{stand_in}import jax\njax.jit(abs)(1)"})
    done = cli(project, "check", "m.py", "--oracle=peak_memory>1MB", "--no-explain")
    assert done.returncode == 2 and "keeps no count of its memory" in done.stderr
