"""One pytest test as a script. pytest itself collects and runs it, so its file is a local module like any other."""

import importlib.util
import os
import re
from pathlib import Path

# The user's `addopts` may ask for workers or coverage. Rewriting assertions would load modules behind the tool's back.
# The rest comes after `PYTEST_ADDOPTS`, so that the summary that `PASSED` looks for is there, and plain.
OPTIONS = ("-s", "-rs", "--assert=plain", "--override-ini=addopts=", "--verbosity=-1", "--color=no")
PASSED = re.compile(r"\b\d+ passed\b")


def driver(path: Path, test: str, has_pytest: bool) -> str:
    """An interpreter that has no pytest borrows the tool's."""
    spec = importlib.util.find_spec("pytest")
    assert spec is not None and spec.origin is not None
    lines = [
        "import os",
        "import sys",
        *([] if has_pytest else [f"sys.path.append({str(Path(spec.origin).parent.parent)!r})"]),
        "import tempfile",
        "import pytest",
        "sys.path.insert(0, os.getcwd())",
        # The user's own cache would count as data that the test reads, and changes whenever they run pytest.
        "cache = '--override-ini=cache_dir=' + tempfile.mkdtemp()",
        f"sys.exit(int(pytest.main({[f'{os.path.relpath(path)}::{test}', *OPTIONS]!r} + [cache])))",
    ]
    return "".join(f"{line}\n" for line in lines)
