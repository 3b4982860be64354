"""Writes one slowdown inside a project of any size: `python -m corpus.large_project FOLDER FILES`.

Each file has 125 lines. Half of the files' functions run, on NumPy arrays that feed the slow call.
"""

import sys
from pathlib import Path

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


if __name__ == "__main__":
    write_project(Path(sys.argv[1]), int(sys.argv[2]))
