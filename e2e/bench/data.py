"""Data: transfers against rclone, what an artifact and the cache do to a run's time, and listing a large archive."""

import asyncio
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

from dagrun.api.base import format_time
from dagrun.api.helper import plan_variables
from dagrun.store import documents, layout
from dagrun.store.bucket import Access
from e2e.bench import drivers, graphs
from e2e.bench.arena import arena, own_cluster
from e2e.bench.report import in_turn, progress, ratio, spread, table
from e2e.cluster import launchers
from e2e.cluster.packages import install_tools
from e2e.cluster.s3 import BUCKET, CREDENTIALS, LocalServer, S3Server, server_for
from e2e.cluster.tools import TOOLS, call, search_path
from e2e.harness import image

_HELPER, _RCLONE = "helper", "rclone"
# As in a pod, but the report goes to standard output.
_CARRY_OUT = (
    "import json, os, sys; from dagrun.api.helper import read_plan; from dagrun.helper.__main__ import carry_out; "
    "print(json.dumps(carry_out(sys.argv[1], read_plan(os.environ))))"
)
_STEPS = 10
_RUNS_A_DAY = 100


def _timed(command: list, environment: dict[str, str]) -> tuple[float, float, str]:
    """Returns a process's seconds, its peak memory in MB, and its last line."""
    os.sync()
    began_at = time.monotonic()
    with subprocess.Popen(
        command, env=environment | {"PATH": search_path()}, stdout=subprocess.PIPE, text=True
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status or '"error"' in output:
        raise RuntimeError(f"{command[0]} failed: {output}")
    return time.monotonic() - began_at, usage.ru_maxrss * 1024 / 1e6, output.rstrip().rpartition("\n")[2]


def _by_helper(server: S3Server, source: Path, scratch: Path) -> list[tuple[float, float, str]]:
    def carry_out(command: str, plan: dict) -> tuple[float, float, str]:
        plan |= {"volume": str(scratch), "store": {"provider": "s3", "endpoint": server.endpoint}}
        variables = {each["name"]: each["value"] for each in plan_variables(plan)}
        return _timed([sys.executable, "-c", _CARRY_OUT, command], {**os.environ, **CREDENTIALS, **variables})

    (scratch / "code").write_text("0")
    plan = {"root": "", "exitCode": str(scratch / "code"), "wrapped": False, "outputs": {}}
    up = carry_out("collect", plan | {"produces": {"it": {"path": str(source)}}, "prefix": f"s3://{BUCKET}/transfer"})
    wanted = {"path": "/in", "to": "copy", "source": json.loads(up[2])["artifacts"]["it"]}
    return [up, carry_out("fetch", {"folders": [], "consumes": [wanted]})]


def _by_rclone(server: S3Server, source: Path, scratch: Path) -> list[tuple[float, float, str]]:
    settings = {"RCLONE_S3_ENDPOINT": server.endpoint, "RCLONE_S3_PROVIDER": "Minio", "RCLONE_S3_ENV_AUTH": "true"}
    remote, environment = f":s3:{BUCKET}/transfer-{secrets.token_hex(4)}", CREDENTIALS | settings
    ways = (source, remote), (remote, scratch / "copy")
    return [_timed(["rclone", "--config=/dev/null", "copyto", *way], environment) for way in ways]


def measure_transfers(file_bytes: int, files: int, repeats: int) -> None:
    install_tools("rclone")
    with tempfile.TemporaryDirectory(dir=TOOLS) as directory:
        root = Path(directory)
        with (root / "file").open("wb") as file:
            file.writelines(os.urandom(min(2**20, file_bytes - at)) for at in range(0, file_bytes, 2**20))
        for number in range(files):
            (root / "folder" / str(number // 100)).mkdir(parents=True, exist_ok=True)
            (root / "folder" / str(number // 100) / str(number)).write_bytes(os.urandom(4096))
        rows = []
        for source, label in (
            ("file", f"A file of {file_bytes / 1e6:,.0f} MB"),
            ("folder", f"{files:,} files of 4 KiB"),
        ):
            seconds, megabytes = defaultdict(list), defaultdict(list)
            for tool in (each for repeat in range(repeats) for each in in_turn([_HELPER, _RCLONE], repeat)):
                (scratch := root / "scratch").mkdir()
                server = LocalServer(scratch)
                try:
                    server.start()
                    taken = (_by_helper if tool == _HELPER else _by_rclone)(server, root / source, scratch)
                finally:
                    server.close()
                call("diff", "--recursive", root / source, scratch / "copy")
                shutil.rmtree(scratch)
                for way, (took, memory, _) in zip(("up", "down"), taken, strict=True):
                    seconds[tool, way].append(took)
                    megabytes[tool, way].append(memory)
                    progress(f"{label}, {way}", tool, took)
            for way in ("up", "down"):
                ours, theirs = seconds[_HELPER, way], seconds[_RCLONE, way]
                peak = f"{max(megabytes[_HELPER, way]):.0f}"
                rows.append([f"{label}, {way}", spread(ours, 2), spread(theirs, 2), ratio(ours, theirs), peak])
    header = ["Transfer", "Helper", "rclone", "Helper / rclone", "The helper's peak, MB"]
    table(f"Transfers: seconds, median and range of {repeats}", header, rows)


@asynccontextmanager
async def _namespace_with_store(kubeconfig: Path, server: S3Server):
    async with arena(kubeconfig, tidy=True) as (place, witness):
        secret, store = server.manifests()
        await place.http.call("POST", place.path("secrets", "/api/v1"), secret)
        await place.create("DagStore", "default", store["spec"])
        yield place, witness


async def _run(place: drivers.Place, name: str, nodes: list[dict], **defaults) -> float:
    """Returns the seconds from a run's creation until its status says that it has succeeded."""
    began_at = time.monotonic()
    await place.create("DagRun", name, {"defaults": {"image": graphs.IMAGE, **defaults}, "nodes": nodes})
    async for run in place.http.watch(place.path("dagruns")):
        if run["metadata"]["name"] == name and "finishedAt" in run["status"]:
            break
    if run["status"]["phase"] != "Succeeded":
        raise RuntimeError(f"{name} did not succeed: {run['status']['message']}")
    return time.monotonic() - began_at


async def _steps(kubeconfig: Path, server: S3Server, steps: int, repeats: int) -> None:
    plain = [
        {"name": name, "dependsOn": before, "script": "true"} for name, before in graphs.chain(steps).edges.items()
    ]
    passing = [
        each
        | {
            "script": "cat /in >/out/f",
            "produces": {"f": "/out/f"},
            "consumes": {"/in": f"nodes.n{index - 1}.artifacts.f"},
        }
        for index, each in enumerate(plain)
    ]
    passing[0] = plain[0] | {"script": "echo small >/out/f", "produces": {"f": "/out/f"}}
    chains, seconds = {"plain": plain, "artifacts": passing}, defaultdict(list)
    async with _namespace_with_store(kubeconfig, server) as (place, _), drivers.start(drivers.DAGRUN, place):
        await _run(place, "warm-up", passing[:2])
        for number, name in enumerate(each for repeat in range(repeats) for each in in_turn(list(chains), repeat)):
            seconds[name].append(await _run(place, f"{name}-{number}", chains[name]) / steps)
    more = [ours - base for ours, base in zip(seconds["artifacts"], seconds["plain"], strict=True)]
    row = [spread(seconds["plain"], 2), spread(seconds["artifacts"], 2), spread(more, 2)]
    title = f"A step in a chain of {steps}: seconds, median and range of {repeats}"
    table(title, ["Plain", "With an artifact in and one out", "Difference"], [row])


async def _cached(kubeconfig: Path, server: S3Server, count: int, repeats: int) -> None:
    edges = graphs.layered(count, width=max(count // 10, 2)).edges
    nodes = [
        {"name": name, "dependsOn": before, "script": f'echo {name} >"$DAGRUN_RESULT"'}
        for name, before in edges.items()
    ]
    first, again, jobs = [], [], 0
    for _ in range(repeats):
        async with _namespace_with_store(kubeconfig, server) as (place, witness), drivers.start(drivers.DAGRUN, place):
            first.append(await _run(place, "first", nodes, cache=True))
            again.append(await _run(place, "again", nodes, cache=True))
            jobs += len(witness.created["again"])
    header = ["The first time", "All cached", "First / cached", "Jobs when cached"]
    title = f"A run of {count} nodes in ten layers: seconds, median and range of {repeats}"
    table(title, header, [[spread(first), spread(again, 2), ratio(first, again), jobs]])


async def _fill_archive(server: S3Server, namespace: str, count: int) -> None:
    """Writes the summaries of `count` runs, the same number for each day up to today."""
    access = Access("s3", server.external_endpoint, credentials=CREDENTIALS)
    bucket, numbers, now = (
        access.open(layout.namespace_url(f"s3://{BUCKET}", namespace)),
        iter(range(count)),
        time.time(),
    )

    async def write_on() -> None:
        for number in numbers:
            name, uid, at = f"run-{number}", f"{number:08x}-0", int(now - (number + 0.5) * 86400 / _RUNS_A_DAY)
            metadata = {"name": name, "namespace": namespace, "uid": uid, "generation": 1, "resourceVersion": "1"}
            status = {"phase": "Succeeded", "observedGeneration": 1, "message": "1 node succeeded"}
            run = {"metadata": metadata | {"creationTimestamp": format_time(at)}, "status": status}
            await bucket.write(layout.index_key(name, at, uid), documents.encode({"run": run}))

    await asyncio.gather(*(write_on() for _ in range(16)))


async def _listing(kubeconfig: Path, server: S3Server, few: int, many: int, repeats: int) -> None:
    seconds, listed = defaultdict(list), {}
    async with (
        _namespace_with_store(kubeconfig, server) as (one, _),
        _namespace_with_store(kubeconfig, server) as (other, _),
    ):
        namespaces = {few: one.namespace, many: other.namespace}
        for count, namespace in namespaces.items():
            await _fill_archive(server, namespace, count)
        for count in (each for repeat in range(3 * repeats) for each in in_turn([few, many], repeat)):
            began_at = time.monotonic()
            lines = call(
                "dagrun", "list", "--archived", "--since=1d", f"--kubeconfig={kubeconfig}", "-n", namespaces[count]
            )
            seconds[count].append(time.monotonic() - began_at)
            listed[count] = len(lines.splitlines()) - 1
    rows = [
        [f"{count:,}", listed[count], spread(seconds[count], 2), ratio(seconds[count], seconds[few])]
        for count in namespaces
    ]
    title = f"`dagrun list --archived --since 1d`: median and range of {3 * repeats}"
    table(title, ["Archived runs", "Listed", "Seconds", "Ratio"], rows)


def measure_on_cluster(sized, repeats: int) -> None:
    os.environ["DAGRUN_HELPER_IMAGE"] = image.NAME
    with own_cluster(None) as kubeconfig:
        cluster = launchers.find(kubeconfig.parent)
        image.provide(cluster)
        server = server_for(cluster)
        try:
            server.start()
            asyncio.run(_steps(kubeconfig, server, sized(_STEPS), repeats))
            asyncio.run(_cached(kubeconfig, server, sized(200), repeats))
            asyncio.run(_listing(kubeconfig, server, sized(1000), sized(10_000), repeats))
        finally:
            server.close()
