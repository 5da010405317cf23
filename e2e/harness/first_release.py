"""Builds the first release of dagrun from this clone's history, with the dependencies that it had, into .tools/."""

import shutil
import sys
from pathlib import Path

from e2e.cluster.tools import CHECKOUT, TOOLS, ClusterError, call

COMMIT = "60d976e4a0a4f6a91d227e39a17d48f06046927e"


def build(clone: Path = CHECKOUT) -> Path:
    """Returns a directory with that commit's files, and the release installed in its `venv`."""
    try:
        call("git", "-C", clone, "cat-file", "-e", f"{COMMIT}^{{commit}}")
    except ClusterError:
        raise ClusterError(
            f"the upgrade test needs commit {COMMIT[:7]}, which is not in {clone}; "
            "in a shallow clone, run `git fetch --unshallow`"
        ) from None
    home = TOOLS / f"release-{COMMIT[:7]}"
    if not (home / "installed").exists():
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir(parents=True)
        call("git", "-C", clone, "archive", f"--output={home / 'source.tar'}", COMMIT)
        call("tar", "-xf", "source.tar", cwd=home)
        call(sys.executable, "-m", "venv", home / "venv")
        call(home / "venv/bin/pip", "install", "--constraint=constraints.txt", ".", cwd=home)
        (home / "installed").touch()
    return home
