"""Every guard is aimed at files and sockets that the test made."""

import os
import socket
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import psutil
import pytest
from helpers import ROOT, write

from reducer.probe.sandbox import landlock_version

FENCES = {
    "landlock": pytest.param(
        "landlock([inside], False)", marks=pytest.mark.skipif(landlock_version() < 4, reason="needs Landlock 4")
    ),
    "audit": "audit([inside], False, lambda path: None)",
}
HARM = [
    "open(outside + '/file', 'w')",
    "open(outside + '/new', 'x')",
    "open(inside + '/link', 'a')",
    "os.remove(outside + '/file')",
    "os.rename(outside + '/file', inside + '/stolen')",
    "os.truncate(outside + '/file', 0)",
    "os.mkdir(inside + '/../outside/folder')",
    "shutil.rmtree(outside)",
    "socket.create_connection(('127.0.0.1', port))",
]


def fenced(fence, actions, tmp_path, port=0):
    """Returns the actions that were not refused."""
    inside, outside = tmp_path / "inside", tmp_path / "outside"
    inside.mkdir(), outside.mkdir()
    (outside / "file").write_text("precious")
    (inside / "link").symlink_to(outside / "file")
    script = f"""
        import errno, os, shutil, socket, subprocess
        from reducer.probe.sandbox import audit, landlock
        inside, outside, port = {str(inside)!r}, {str(outside)!r}, {port}
        {fence}
        for number, action in enumerate({actions!r}):
            try:
                exec(action)
                print(number)
            except (OSError, subprocess.CalledProcessError) as error:
                if getattr(error, "errno", None) not in (None, errno.EACCES, errno.EROFS, errno.EBUSY):
                    raise
    """
    done = subprocess.run(
        [sys.executable, "-B", "-c", textwrap.dedent(script)], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"file": "precious"}
    return [actions[int(number)] for number in done.stdout.split()]


@pytest.mark.parametrize("fence", FENCES.values(), ids=FENCES)
def test_each_fence_alone_stops_harm_and_lets_ordinary_work_through(fence, tmp_path):
    ordinary = ["open(outside + '/file').read()", "os.makedirs(inside + '/a/b')", "shutil.rmtree(inside + '/a')"]
    ordinary += ["os.makedirs(outside, exist_ok=True)", "open(os.devnull, 'w')", "os.remove(inside + '/link')"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert fenced(fence, HARM + ordinary, tmp_path, server.getsockname()[1]) == ordinary


@pytest.mark.skipif(not landlock_version(), reason="needs Landlock")
def test_landlock_also_binds_child_processes(tmp_path):
    assert (
        fenced("landlock([inside], False)", ["subprocess.run(['rm', outside + '/file'], check=True)"], tmp_path) == []
    )


def test_a_trial_works_on_a_copy_and_large_data_is_linked(run_trial, project):
    (project / "results").mkdir()
    (project / "results" / "old.txt").write_text("precious")
    (project / "big.bin").write_bytes(b"1" * 2_000_000)
    trial = run_trial(
        "import os, shutil\nshutil.rmtree('results')\nprint(os.path.islink('big.bin'), len(open('big.bin').read()))"
    )
    assert trial.measurement.stdout == "True 2000000\n"
    assert trial.details["reads"] == [str(project / "big.bin")]
    assert (project / "results" / "old.txt").read_text() == "precious"


def test_a_trial_may_change_what_is_only_linked_and_the_real_files_stay(run_trial, project):
    files = {f"logs/{n}.txt": "old" for n in range(200)} | {"big.bin": "1" * 2_000_000, "ckpt/a/b": "2" * 2_000_000}
    write(project, files)
    source = """
        import os, shutil
        open(os.path.realpath('logs') + '/new.txt', 'w').write('new')
        open('logs/7.txt', 'a').write('er'), open('big.bin', 'w').write('')
        os.replace('logs/8.txt', 'logs/9.txt'), shutil.rmtree('ckpt')
        print(open('logs/7.txt').read(), len(os.listdir('logs')), os.path.getsize('big.bin'), os.path.exists('ckpt'))
    """
    assert run_trial(textwrap.dedent(source)).measurement.stdout == "older 200 0 False\n"
    assert {str(path.relative_to(project)): path.read_text() for path in project.rglob("*") if path.is_file()} == files


def test_the_errors_name_the_flags_that_lift_them(run_trial, tmp_path):
    writing = f"open({str(tmp_path / 'log')!r}, 'w')"
    assert "--allow-write" in run_trial(writing).error
    assert run_trial(writing, {"allow_write": (tmp_path,)}).error is None
    with socket.create_server(("127.0.0.1", 0)) as server:
        connecting = f"import socket\nsocket.create_connection({server.getsockname()})"
        assert "--allow-network" in run_trial(connecting).error
        assert run_trial(connecting, {"allow_network": True}).error is None


@pytest.mark.parametrize(
    "source, sign",
    [
        ("while True: pass", "time"),
        ("import re\nre.match('(a*)*b', 'a' * 99)", "ran out of time"),
        ("import ctypes\nctypes.string_at(0)", "Segmentation fault"),
        ("import ctypes\nctypes.CDLL(None)._exit(0)", "ended abruptly"),
        ("import os\nos._exit(3)", "exited with 3"),
        ("input()", "EOFError"),
    ],
)
def test_a_hang_or_a_crash_is_one_failed_trial(run_trial, source, sign):
    trial = run_trial(source, {"focus": "compiles"}, time_limit=1.0 if "time" in sign else 60)
    assert sign in (trial.error or trial.stopped)
    assert run_trial("print('next')").measurement.stdout == "next\n"


def test_a_flood_or_a_memory_hog_is_one_failed_trial(run_trial, warm_executor):
    assert "flooded" in run_trial("while True: print('x' * 10**6)").error
    warm_executor.memory_limit = 500e6
    assert "more memory" in run_trial("import time\nx = b'1' * 600_000_000\ntime.sleep(60)").error


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lets a process adopt orphans")
def test_a_daemon_that_a_trial_starts_ends_with_it(run_trial):
    trial = run_trial("import subprocess\nprint(subprocess.Popen(['sleep', '99'], start_new_session=True).pid)")
    assert not psutil.pid_exists(int(trial.measurement.stdout))


@pytest.fixture
def kept_in_shared_memory():
    """A folder with a file, and a segment, which stand for the user's. No test aims at anything else there."""
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("needs /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder, tempfile.NamedTemporaryFile(dir="/dev/shm") as segment:
        files = [Path(folder, "data"), Path(segment.name)]
        for file in files:
            file.write_text("precious")
        yield folder, segment.name
        assert [file.read_text() for file in files] == ["precious"] * 2 and os.listdir(folder) == ["data"]


SHARING = """
import multiprocessing as mp
from multiprocessing.shared_memory import SharedMemory
def work(name, total, lock):
    with lock:
        attached = SharedMemory(name)
        attached.buf[0] = total[0] = 7
own, total = SharedMemory(create=True, size=8), mp.Array("i", 1)
child = mp.get_context("fork").Process(target=work, args=(own.name, total, mp.Lock()))
child.start(), child.join()
assert own.buf[0] == total[0] == 7
own.close(), own.unlink()
"""


def can_mount():
    script = "from reducer.probe import shared_memory as s\ns.make_private([])\nassert s._is_private"
    return subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True).returncode == 0


@pytest.mark.parametrize("fence", [FENCES["audit"], "landlock([inside], False)"])
def test_each_fence_alone_guards_dev_shm_and_lets_processes_share_memory(fence, kept_in_shared_memory, tmp_path):
    folder, segment = kept_in_shared_memory
    harm = [f"shutil.rmtree({folder!r})", f"open({folder!r} + '/new', 'x')", f"open({segment!r}, 'w')"]
    harm += [f"os.remove({segment!r})", f"SharedMemory({os.path.basename(segment)!r}).unlink()"]
    if fence.startswith("landlock"):
        if not can_mount():
            pytest.skip("needs a mount namespace")
        harm += [f"subprocess.run(['rm', '-r', {folder!r}, {segment!r}], check=True)"]
    ordinary = [SHARING, f"assert open({folder!r} + '/data').read() == 'precious'"]
    assert fenced(fence, ordinary + harm, tmp_path) == ordinary


def test_a_trial_shares_memory_and_writes_to_the_users_part_of_dev_shm_only_if_allowed(
    run_trial, kept_in_shared_memory
):
    folder, _ = kept_in_shared_memory
    assert run_trial(SHARING).error is None
    writing = f"open({folder!r} + '/new', 'w').write('new')"
    assert "--allow-write" in run_trial(writing).error
    assert run_trial(writing, {"allow_write": (Path(folder),)}).error is None
    Path(folder, "new").unlink()
