"""The command for a real GPU, with made-up answers from the commands that it runs."""

import json
import sys

import pytest

from corpus import on_a_gpu
from corpus.on_a_gpu import Ended
from reducer.errors import ReduceError

COMMON = {"unit": "compile_time", "seconds": 41.2, "timed_out": False, "before": {"figure": 3.5}}
CONFIRMED = COMMON | {"status": "confirmed", "title": "a | b", "after": {"figure": 2.5, "lines": 9, "tokens": 80}}


@pytest.fixture
def tables(monkeypatch, tmp_path):
    def of(answer, devices="gpu 1 x NVIDIA H100, jax 0.10.2", takes=0.0):
        clock, commands = [0.0], []

        def run(command, seconds, cwd=None):
            clock[0] += takes * seconds
            commands.append(command)
            if "--oracle" in command:
                return answer
            return Ended(0, "ok    fork: a trial takes 0.9 s\n" if "doctor" in command else devices, "")

        monkeypatch.setattr(on_a_gpu, "run", run)
        monkeypatch.setattr(on_a_gpu, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
        return *on_a_gpu.tables(sys.executable, 570, tmp_path), commands, clock[0]

    return of


def test_it_refuses_without_a_gpu(tables):
    with pytest.raises(ReduceError, match="needs a GPU.* finds only 1 x cpu"):
        tables(None, devices="cpu 1 x cpu, jax 0.10.2")


def test_each_gpu_case_gets_a_row_and_its_size_for_a_real_device(tables):
    text, is_complete, commands, _ = tables(Ended(0, json.dumps(CONFIRMED), ""))
    assert is_complete and "| fork | ok | a trial takes 0.9 s |" in text and "tpu_" not in text
    assert "| beam_deposit | `compile_time>1.7` | 3.5 s | 2.5 s | 9 / 80 | 41 | confirmed | a \\| b |" in text
    assert ["--depots", "10000"] in [command[-2:] for command in commands]
    assert "--a jax==0.4.35 --b jax==0.4.36" in " ".join(commands[-1])


@pytest.mark.parametrize(
    "answer, outcome, is_an_answer",
    [
        (Ended(1, json.dumps(COMMON | {"status": "not_slow"}), ""), "the oracle does not hold", True),
        (Ended(3, '{"status": "unconfirmed", "seconds": 9, "timed_out": true}', ""), "end of its budget", False),
        (Ended(2, "", "It ran out of memory.\n"), "failed: It ran out of memory.", False),
        (Ended(None, "", ""), "failed: it was stopped", False),
    ],
)
def test_it_ends_in_time_and_tells_how_each_case_ended(tables, answer, outcome, is_an_answer):
    text, is_complete, _, seconds = tables(answer, takes=1.0)
    assert text.count(outcome) == len(on_a_gpu.gpu_cases()) and is_complete == is_an_answer and seconds < 571
