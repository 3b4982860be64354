"""With XLA's real compiler for GPUs. Where it is missing, they run only if `.ci/run` asks: it is a large install."""

import importlib.util
import json
import os

import pytest
from helpers import cli, write

pytestmark = pytest.mark.skipif(
    not (importlib.util.find_spec("jax_cuda12_plugin") or os.environ.get("REDUCE_TESTS_NEED_THE_PLUGIN")),
    reason="needs jax-cuda12-plugin",
)

GATHERS = """
import jax
import jax.numpy as jnp

def spectrum(x):
    return jnp.fft.fft(x)

mesh = jax.sharding.Mesh(jax.devices("gpu"), "x")
x = jax.ShapeDtypeStruct((8192, 65536), "complex64", sharding=jax.NamedSharding(mesh, jax.P("x")))
jax.jit(spectrum).lower(x).compile()
"""


def test_check_finds_an_all_gather_on_eight_gpus_that_are_not_here(project):
    write(project, {"m.py": GATHERS})
    done = cli(project, "check", "m.py", "--target=h100:8", "--oracle=collective_bytes>1GB", "--json")
    assert done.returncode == 0, done.stderr
    checked = json.loads(done.stdout)
    finding = checked["findings"][0]
    assert (checked["target"], checked["before"]["figure"]) == ("h100:8", 8192 * 65536 * 8)
    assert (finding["place"], finding["mechanism"]) == ("m.py:6", "gathered_whole")
    assert finding["parts"][0]["what"] == "`all-gather` of c64[8192,65536]"
