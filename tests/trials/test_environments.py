"""What goes into another side's environment. Nothing here reaches an index."""

import json
import sys

import pytest
from helpers import write

from reducer.progress import Progress
from reducer.trials import indexes, releases, requirements
from reducer.trials.environment import Interpreter, inspect


def installed(site, name, version="1.0", requires=(), origin=None):
    module, info = name.replace("-", "_"), f"{name.replace('-', '_')}-{version}.dist-info"
    metadata = f"Name: {name}\nVersion: {version}\n" + "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = {f"{module}/__init__.py": "", f"{info}/METADATA": metadata}
    files |= {f"{info}/direct_url.json": json.dumps(origin)} if origin else {}
    write(site, files | {f"{info}/RECORD": "".join(f"{file},,\n" for file in files)})


def base_with(site, plugin="jax-cuda12-plugin"):
    installed(site, "flax")
    installed(site, "optax", origin={"url": "https://example.invalid/fork", "vcs_info": {}})
    installed(site, "acme-models", "1.0-odd_", ["acme-core", "equinox", "torch; extra == 'torch'"])
    for name in ("acme-core", "equinox", "torch", "jaxtyping"):
        installed(site, name)
    names = ("flax", "optax", "acme-models", "acme-core", "equinox", "torch", "jaxtyping")
    versions = dict.fromkeys(names, "1.0") | {"jax": "0.8.0", plugin: "0.8.0", "acme-models": "1.0-odd_"}
    python = "{}.{}.0".format(*sys.version_info)
    return Interpreter(
        sys.executable, python, versions, {n.replace("-", "_"): [n] for n in names}, [str(site)], [], {}, None
    )


def test_a_private_package_or_fork_is_linked_and_never_asked_of_an_index(project, tmp_path):
    write(project, {"lib/__init__.py": "from flax import linen\nimport os, optax, acme_models"})
    base = base_with(tmp_path / "site")
    plan = requirements.plan(base, ["jax==0.4.31"], releases.imported_packages("import jax, lib", [project]))
    assert plan.requirements("cuda12") == ["equinox", "flax", "jax[cuda12]==0.4.31", "jaxlib<=0.4.31"]
    assert sorted(plan.borrowed) == ["acme-core", "acme-models", "optax"]
    assert "jaxtyping==1.0" in requirements.preferences(base) and "odd" not in requirements.preferences(base)


@pytest.mark.parametrize(
    "plugin, release, extra, link",
    [
        ("jax-cuda13-plugin", "0.4.31", "cuda12", False),
        ("libtpu", "0.4.31", "tpu", True),
        ("jax-rocm10-plugin", "0.9.0", "rocm7", False),
    ],
)
def test_a_release_gets_an_extra_that_it_has(tmp_path, monkeypatch, plugin, release, extra, link):
    def resolve(wanted, python, preferred, base, *options):
        asked.append((wanted, options))
        return "jax-cuda12-plugin==1\nlibtpu-nightly==1" if f"jax[{extra}]=={release}" in wanted else "jax==1"

    def uv(base, *words, stdin=""):
        if words[0] == "venv":
            write(
                tmp_path, {f"{words[-1]}/lib/python/site-packages/jax.py": "", f"{words[-1]}/bin/python": "#!/bin/sh"}
            )
            (tmp_path / words[-1] / "bin" / "python").chmod(0o755)

    asked, base = [], base_with(tmp_path / "site", plugin)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for name, fake in {"_resolve": resolve, "run_uv": uv, "inspect": lambda python: base}.items():
        monkeypatch.setattr(releases, name, fake)
    releases.build(base, [f"jax=={release}"], ["acme_models"], Progress())
    assert f"jax[{extra}]=={release}" in asked[-1][0] and bool(asked[-1][1]) == link
    assert [path.is_symlink() for path in tmp_path.glob("jax-reduce/*/*/lib/*/*/acme_core")] == [True]


@pytest.mark.parametrize("file, key", [("pip.conf", "index-url"), ("settings/pip/pip.conf", "index_url")])
def test_pips_index_is_passed_on_unless_uv_has_its_own(tmp_path, monkeypatch, file, key):
    write(tmp_path, {file: f"[global]\n{key} = http://localhost:1/simple"})
    for name in ("PIP_INDEX_URL", "PIP_CONFIG_FILE", "UV_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    assert indexes.index_variables(str(tmp_path / "bin" / "python")) == {"UV_INDEX_URL": "http://localhost:1/simple"}
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://localhost:2/simple")
    assert indexes.index_variables(str(tmp_path / "bin" / "python")) == {}


def test_of_two_installed_copies_the_one_that_is_imported_is_named(tmp_path, monkeypatch):
    installed(tmp_path, "typer", "0.0.1")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert inspect.__wrapped__(sys.executable).versions["typer"] == "0.0.1"
