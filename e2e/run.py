"""Runs end-to-end tests on one cluster: most side by side, and then the exclusive ones in turn."""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from pytest import ExitCode

from e2e.cluster.tools import CHECKOUT, ClusterError
from e2e.harness.commands import tied
from e2e.harness.session import own_cluster


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="python -m e2e.run", description=__doc__, epilog="Other arguments go to pytest.", allow_abbrev=False
    )
    root.add_argument("--workers", type=int, default=4, help="how many tests run at once")
    root.add_argument("-m", dest="markers", help="only the tests that match this expression of markers")
    root.add_argument("--kubeconfig", type=Path, help="test on this cluster instead of starting one")
    return root


def exit_code(passes: list[int]) -> int:
    """Returns the first failure. A pass that selects no test is one only if every pass does so."""
    ran = [code for code in passes if code != ExitCode.NO_TESTS_COLLECTED]
    return next(filter(None, ran), ExitCode.OK) if ran else ExitCode.NO_TESTS_COLLECTED


def main(options: argparse.Namespace, arguments: list[str]) -> int:
    with ExitStack() as stack:
        kubeconfig = options.kubeconfig or stack.enter_context(own_cluster()).kubeconfig

        def run_pass(markers: str, *flags: str) -> int:
            selection = f"({options.markers}) and {markers}" if options.markers else markers
            command = [sys.executable, "-m", "pytest", "-o", "testpaths=e2e", "-ra", "-m", selection, *flags]
            return subprocess.run(tied(*command, f"--kubeconfig={kubeconfig}", *arguments), cwd=CHECKOUT).returncode

        together = run_pass("not exclusive", f"--numprocesses={options.workers}", "--dist=worksteal")
        return exit_code([together, run_pass("exclusive")])


if __name__ == "__main__":
    try:
        sys.exit(main(*parser().parse_known_args()))
    except ClusterError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
