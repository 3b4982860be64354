"""Says what an interpreter has installed. Imports neither jax nor anything of the user's."""

from __future__ import annotations

import contextlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import sys
from typing import Any
from urllib.parse import unquote, urlparse


def find_module(name: str) -> str | None:
    """The file that `python -m name` would run."""
    top, *rest = name.split(".")
    sys.path.insert(0, os.getcwd())
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    if spec is None:
        return None
    if spec.submodule_search_locations is None:
        return None if rest else spec.origin
    stems = [os.path.join(folder, *rest) for folder in spec.submodule_search_locations]
    paths = [path for stem in stems for path in (os.path.join(stem, "__main__.py"), stem + ".py")]
    return next(filter(os.path.isfile, paths), None)


def _direct_url(distribution: Any) -> dict[str, Any]:
    """Empty for one that came from an index."""
    return json.loads(distribution.read_text("direct_url.json") or "{}")


def _checkouts(distributions: dict[str, Any]) -> dict[str, str]:
    roots = dict.fromkeys(("jax", "jaxlib"), "")
    for name, found in distributions.items():
        if (origin := _direct_url(found)).get("dir_info", {}).get("editable"):
            modules = (found.read_text("top_level.txt") or name.replace("-", "_")).split()
            roots = dict.fromkeys(modules, unquote(urlparse(origin["url"]).path)) | roots
    places = {}
    for module, root in roots.items():
        with contextlib.suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(module)
            for place in (spec.submodule_search_locations or [spec.origin or ""]) if spec else ():
                if "-packages" not in place and os.path.exists(place):
                    places[os.path.realpath(place)] = root and os.path.realpath(root)
    return places


def main(module: str = "") -> None:
    # Of two copies, Python imports the first.
    distributions = {
        re.sub(r"[-_.]+", "-", found.metadata["Name"]).lower(): found
        for found in reversed(list(importlib.metadata.distributions()))
        if found.metadata["Name"]
    }
    facts = {
        "python": platform.python_version(),
        "versions": {name: found.version for name, found in distributions.items()},
        "paths": [path for path in sys.path if os.path.isdir(path)],
        "checkouts": _checkouts(distributions),
        "providers": importlib.metadata.packages_distributions(),
        "editable_paths": [
            path
            for path in sys.path
            if os.path.isdir(path) and not path.startswith((sys.prefix, sys.base_prefix)) and "-packages" not in path
        ],
        "module_file": find_module(module) if module else None,
    }
    print(json.dumps(facts))
