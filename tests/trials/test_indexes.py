"""uv itself, on indexes of empty wheels that these tests write and serve."""

import functools
import http.server
import os
import sys
import threading
import zipfile

import pytest
from helpers import write

from reducer.errors import ReduceError
from reducer.progress import Progress
from reducer.trials import environment, releases
from reducer.trials.environment import Interpreter

BASE = Interpreter(sys.executable, "{}.{}.0".format(*sys.version_info), {"jax": "1.0.0"}, {}, [], [], {}, None)
NIGHTLIES = ["1.0.3.dev20300102", "1.0.3.dev20300101", "1.0.1.dev20290101"]


def publish(index, name, version, requires=(), code="", yanked=False):
    (index / name).mkdir(parents=True, exist_ok=True)
    file, info = f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {line}\n" for line in requires)
    files = {f"{name}/{module}.py": code for module in ("__init__", "numpy", "random")}
    files[f"{info}/METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}"
    files[f"{info}/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    with zipfile.ZipFile(index / name / file, "w") as wheel:
        for path, text in (files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}).items():
            wheel.writestr(path, text)
    with open(index / name / "index.html", "a") as page:
        page.write(f'<a href="{file}"{" data-yanked" * yanked}>{file}</a>\n')


def publish_jax(index, version, **options):
    publish(index, "jaxlib", version, yanked=options.get("yanked", False))
    publish(index, "jax", version, [f"jaxlib>={version},<={version}", "numpy"], **options)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("indexes")
    publish(root / "usual", "numpy", "1.0")
    for version in ("1.0.0", "1.0.1", "1.0.2"):
        publish_jax(root / "usual", version, yanked=version == "1.0.1", code="1 / 0" * (version == "1.0.0"))
    for version in NIGHTLIES:
        publish_jax(root / "nightly", version)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=root)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield root, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def the_projects_own_index(served, project, monkeypatch):
    """It is named only in the working directory, so every test here shows that uv reads its settings there."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(releases, "PYTHONS", (BASE.python.rpartition(".")[0],))
    write(project, {"uv.toml": f'[[index]]\nurl = "{served[1]}/usual"\ndefault = true\n'})


def built(pin, nightly=""):
    versions = environment.inspect(releases.build(BASE, [pin], (), Progress(), nightly)).versions
    return versions["jax"], versions["jaxlib"]


def test_a_yanked_release_is_listed_and_gets_its_own_jaxlib():
    assert list(releases.releases()) == ["1.0.2", "1.0.1", "1.0.0"]
    assert built("jax==1.0.1") == ("1.0.1", "1.0.1")


def test_nightly_builds_come_from_an_index_or_a_folder_and_the_rest_from_the_usual_index(served):
    root, address = served
    for index in (f"{address}/nightly", str(root / "nightly" / "jax")):
        assert list(releases.nightlies(index, "1.0.3")) == NIGHTLIES
    assert built(f"jax=={NIGHTLIES[1]}", f"{address}/nightly") == (NIGHTLIES[1], NIGHTLIES[1])
    with pytest.raises(releases.CannotInstall):
        next(releases.nightlies(f"{address}/mistyped"))
    with pytest.raises(ReduceError, match="There is no wheels"):
        next(releases.nightlies("wheels"))


def test_an_environment_in_which_jax_cannot_be_imported_is_not_kept():
    for _ in range(2):
        with pytest.raises(releases.CannotInstall, match="cannot be imported: ZeroDivisionError"):
            built("jax==1.0.0")


def test_a_pin_that_the_project_overrides_is_an_error(project):
    write(
        project,
        {"uv.toml": 'override-dependencies = ["jax==1.0.0", "jaxlib==1.0.0"]\n' + (project / "uv.toml").read_text()},
    )
    with pytest.raises(releases.CannotInstall, match="make it jax 1.0.0"):
        built("jax==1.0.2")
