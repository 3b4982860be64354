"""The corpus's cases, and the environments that they run in."""

import shutil
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reducer.progress import Progress
from reducer.trials import releases
from reducer.trials.environment import inspect

FOLDER = Path(__file__).parent
NOT_THE_USERS = ("reference.py", "case.toml", "as_script.py", "cured", "__pycache__")


@dataclass(frozen=True)
class Case:
    name: str
    settings: dict[str, Any]

    @classmethod
    def named(cls, name: str) -> "Case":
        return cls(name, tomllib.loads((FOLDER / name / "case.toml").read_text()))

    @property
    def reference(self) -> str:
        return (FOLDER / self.name / "reference.py").read_text()

    @property
    def is_for_a_gpu(self) -> bool:
        return self.settings.get("hardware") == "gpu" or "target" in self.settings

    def copy_to(self, folder: Path) -> None:
        shutil.copytree(FOLDER / self.name, folder, ignore=shutil.ignore_patterns(*NOT_THE_USERS))

    def python(self, bare: bool = False) -> str:
        """`bare` has jax and nothing else."""
        pins = [pin for pin in self.settings["requires"] if not bare or pin.startswith("jax")]
        return releases.build(inspect(sys.executable), pins, (), Progress())

    def sides(self) -> list[str]:
        return ["--a", self.settings["a"]] if "a" in self.settings else []


def all_cases() -> list[Case]:
    return [Case.named(file.parent.name) for file in sorted(FOLDER.glob("*/case.toml"))]
