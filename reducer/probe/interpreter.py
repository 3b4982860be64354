"""Says what an interpreter has installed. Imports neither jax nor anything of the user's."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import json
import os
import platform
import sys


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


def main(module: str = "") -> None:
    distributions = [found for found in importlib.metadata.distributions() if found.metadata["Name"]]
    facts = {
        "python": platform.python_version(),
        "versions": {found.metadata["Name"].lower().replace("_", "-"): found.version for found in distributions},
        "providers": importlib.metadata.packages_distributions(),
        "editable_paths": [
            path
            for path in sys.path
            if os.path.isdir(path) and not path.startswith((sys.prefix, sys.base_prefix)) and "-packages" not in path
        ],
        "module_file": find_module(module) if module else None,
    }
    print(json.dumps(facts))
