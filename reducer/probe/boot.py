"""The script that the user's interpreter starts: `boot.py serve|run|inspect ARGUMENT ...`.

The tool is not installed there, so this loads its own folder as a package under a private name.
"""

import importlib
import importlib.util
import os
import sys

PACKAGE = "_reduce_probe"
COMMANDS = {"serve": "server", "run": "trial", "inspect": "interpreter"}

if __name__ == "__main__":
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(folder)]
    spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(folder, "__init__.py"))
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{PACKAGE}.{COMMANDS[sys.argv[1]]}").main(*sys.argv[2:])
