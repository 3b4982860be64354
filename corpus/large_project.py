"""Reduces one slowdown inside a small and a large project: `python -m corpus.large_project`.

Each file has 125 lines. Half of the files' functions run, on NumPy arrays that feed the slow call.
"""

import json
import tempfile
from pathlib import Path

from corpus.benchmark import REDUCE, watch

FUNCTIONS_PER_FILE = 12

STAGE = '''
def stage_{file}_{number}(values, gain={number}.5):
    """Step {number} of the calibration chain."""
    centred = values - values.mean()
    spread = np.abs(centred).max() + OFFSET
    if spread > 1e6:
        raise ValueError("calibration {file}.{number} diverged")
    shaped = np.tanh(gain * centred / spread)
    return shaped + {file} / 100

'''
MAIN = """import jax
import jax.numpy as jnp
import numpy as np

{imports}


@jax.jit
def score(readings, weights):
    return jnp.tanh(readings * weights[0]).sum()


def main(extended=False):
    values = np.linspace(0, 1, 64)
{calls}
    for length in range(20, 50):
        print(length, float(score(values[:length], np.ones(3))))


main()
"""


def write_project(folder: Path, files: int) -> None:
    (folder / "chain").mkdir(parents=True)
    (folder / "chain" / "__init__.py").touch()
    for file in range(files):
        stages = "".join(STAGE.format(file=file, number=number) for number in range(FUNCTIONS_PER_FILE))
        names = ", ".join(f"stage_{file}_{number}" for number in range(FUNCTIONS_PER_FILE))
        runner = f"\ndef run(values):\n    for stage in ({names}):\n        values = stage(values)\n    return values\n"
        (folder / "chain" / f"part{file}.py").write_text(
            f"import numpy as np\nOFFSET = {file + 1}e-3\n{stages}{runner}"
        )
    imports = "\n".join(f"from chain import part{file}" for file in range(files))
    calls = "\n".join(
        f"    values = part{file}.run(values)" + " if extended else values" * (file % 2) for file in range(files)
    )
    (folder / "main.py").write_text(MAIN.format(imports=imports, calls=calls))


def main() -> None:
    print("files  lines  trials  seconds  own CPU seconds  own memory  repro tokens")
    for files in (3, 40):
        folder = Path(tempfile.mkdtemp(prefix="benchmark-project-"), "user")
        write_project(folder, files)
        lines = sum(file.read_text().count("\n") for file in folder.rglob("*.py"))
        row = watch([REDUCE, "main.py", "--oracle", "compiles>20", "--no-explain"], folder, lambda: None, 3600)
        result = json.loads((folder / "main-repro" / "result.json").read_text())
        own = f"{row['own_seconds']:15.1f}  {row['own_memory'] / 1e6:7.0f} MB"
        print(
            f"{files:5}  {lines:5}  {result['trials']:6}  {row['seconds']:7.0f}  {own}  {result['after']['tokens']:12}"
        )


if __name__ == "__main__":
    main()
