"""Where packages come from: the index that pip is set to, and one with nightly builds."""

import configparser
import os
import sys
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from reducer.errors import ReduceError


def index_variables(base_python: str) -> dict[str, str]:
    """pip's index, which uv would not look for. One that uv's own variables give comes first."""
    config = configparser.RawConfigParser()
    config.optionxform = lambda key: key.lower().replace("_", "-")  # type: ignore[method-assign, assignment]
    try:
        config.read(_pip_files(base_python))
    except (configparser.Error, UnicodeError) as error:
        raise ReduceError(f"Cannot tell from pip's settings which index to use: {error}\nMend that file.") from None
    found = [config.get(section, "index-url", fallback="") for section in ("install", "global")]
    index = os.environ.get("PIP_INDEX_URL") or next(filter(None, found), "")
    return {"UV_INDEX_URL": index} if index and not {"UV_INDEX_URL", "UV_DEFAULT_INDEX"} & os.environ.keys() else {}


def _pip_files(base_python: str) -> list[str]:
    """In pip's order, in which a later one overrides an earlier."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    machines = [*platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep), "/etc"]
    users = platformdirs.user_config_dir("pip")
    if sys.platform == "darwin" and not os.path.isdir(users):
        users = "~/.config/pip"
    folders = [*machines, *([] if os.path.exists(named) else ["~/.pip", users]), str(Path(base_python).parents[1])]
    return [*(os.path.expanduser(os.path.join(folder, "pip.conf")) for folder in folders), named]


def with_nightlies(index: str) -> tuple[str, ...]:
    """uv's options for a nightly build, which needs releases of other packages from the usual index."""
    source = f"--find-links={index}" if _is_flat(index) else f"--index={index}"
    return source, "--index-strategy=unsafe-best-match", "--prerelease=allow"


def only_nightlies(index: str) -> tuple[str, ...]:
    """uv's options for listing what that index has."""
    if _is_flat(index):
        return f"--find-links={index}", "--no-index", "--prerelease=allow"
    return f"--index={index}", f"--default-index={index}", "--prerelease=allow"


def _is_flat(index: str) -> bool:
    """A folder of wheels or one page of links, as opposed to an index with a page for each package."""
    if not (urlsplit(index).scheme or os.path.isdir(index)):
        raise ReduceError(f"--nightly takes the address of an index, or a folder of wheels. There is no {index}.")
    return os.path.isdir(index) or urlsplit(index).path.endswith(".html")
