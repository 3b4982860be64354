"""Small git repositories in the working directory."""

import subprocess
from pathlib import Path

from helpers import write


def git(*words, stdin=None):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True, input=stdin).stdout.strip()


def commit(files, subject="Change"):
    """Returns its id, as short as the tool shows it."""
    if not Path(".git").exists():
        git("init", "--initial-branch=main")
    write(Path.cwd(), files)
    git("add", "--all")
    git("commit", "--allow-empty", "-m", subject)
    return git("rev-parse", "HEAD")[:10]


def everything_in(folder):
    """With all of `.git`."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
