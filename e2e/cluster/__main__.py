"""Starts, stops and serves a throwaway cluster."""

import argparse
import shlex
import sys
from pathlib import Path

from e2e.cluster import launchers
from e2e.cluster.instance import Cluster, Options
from e2e.cluster.packages import install_for_tests, install_python
from e2e.cluster.tools import ClusterError, program_directories, say, wanted_version


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="python -m e2e.cluster", description=__doc__)
    root.add_argument("--state", type=Path, default=launchers.DEFAULT_STATE, help="the cluster's own directory")
    commands = root.add_subparsers(dest="command", required=True)
    up = commands.add_parser("up", help="start it, unless it runs; $KUBERNETES chooses the version")
    up.add_argument("--launcher", choices=launchers.LAUNCHERS, help="default: $CLUSTER, or the first that works here")
    up.add_argument("--qps", type=int, help="the request rate of the controller manager and the scheduler")
    commands.add_parser("down", help="stop it and the demo's operator, and delete its directory")
    commands.add_parser("env", help="print the shell line that points kubectl and dagrun at it")
    commands.add_parser("import", help="load an image archive").add_argument("archive", type=Path)
    commands.add_parser("stop-api", help="kill the API server; etcd and the containers go on")
    commands.add_parser("start-api", help="start the API server again")
    commands.add_parser("tools", help="only install the programs that the tests use")
    commands.add_parser("python", help="install that version of Python, and print its path").add_argument("version")
    return root


def environment(cluster: Cluster) -> str:
    programs = shlex.quote(":".join(program_directories(cluster.version)))
    return f'export KUBECONFIG={shlex.quote(str(cluster.kubeconfig))} PATH={programs}:"$PATH"'


def running(state: Path) -> Cluster:
    cluster = launchers.find(state)
    if cluster is None or not cluster.running():
        raise ClusterError(f"no cluster runs in {state}; start one with `make cluster-up`")
    return cluster


def main(arguments: argparse.Namespace) -> None:
    match arguments.command:
        case "up":
            cluster = launchers.start(arguments.state, arguments.launcher, Options(qps=arguments.qps))
            say(f"Kubernetes {cluster.version} is ready. To use it:\n  {environment(cluster)}")
        case "down":
            if cluster := launchers.find(arguments.state):
                cluster.down()
            say(f"Stopped the {cluster.launcher} cluster." if cluster else "There is no cluster to stop.")
        case "env":
            print(environment(running(arguments.state)))
        case "import":
            if not arguments.archive.is_file():
                raise ClusterError(f"there is no file {arguments.archive}")
            running(arguments.state).import_image(arguments.archive)
        case "stop-api":
            running(arguments.state).stop_api()
        case "start-api":
            running(arguments.state).start_api()
        case "tools":
            install_for_tests(wanted_version())
        case "python":
            print(install_python(arguments.version))


if __name__ == "__main__":
    try:
        main(parser().parse_args())
    except ClusterError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
