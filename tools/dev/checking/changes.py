"""Asks git which files are new."""

import subprocess
from pathlib import Path

# With no branch to compare with, the commits this close to HEAD count as one piece of work.
RECENT_SECONDS = 6 * 3600


def git(*arguments: str) -> str:
    """Returns what git prints, or nothing if it fails."""
    process = subprocess.run(["git", *arguments], capture_output=True, text=True)
    return process.stdout.strip() if process.returncode == 0 else ""


def base_commit() -> str:
    """The last commit that is not new, or nothing if all are."""
    fork = git("merge-base", "HEAD", "origin/main")
    if fork and fork != git("rev-parse", "HEAD"):
        return fork
    head_time = int(git("show", "--no-patch", "--format=%ct", "HEAD") or 0)
    return git("rev-list", "-1", f"--min-age={head_time - RECENT_SECONDS}", "HEAD")


def changed_files(base: str) -> set[Path]:
    """The files of the working tree that differ from commit `base`; all of them without a base."""
    tracked = git("diff", "-z", "--name-only", base) if base else git("ls-files", "-z")
    untracked = git("ls-files", "-z", "--others", "--exclude-standard")
    paths = (Path(name).resolve() for name in f"{tracked}\0{untracked}".split("\0"))
    return {path for path in paths if path.is_file()}
