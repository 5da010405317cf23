"""The things that run a graph. Each is started, and has settled, before the clock starts."""

import asyncio
import json
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from e2e.bench.graphs import IMAGE, Graph
from e2e.bench.http import Http
from e2e.cluster.tools import CHECKOUT
from e2e.harness.commands import tied

DAGRUN, FLOOR, BARRIER, TEKTON = "dagrun", "floor", "barrier", "Tekton"
TEKTON_API = "/apis/tekton.dev/v1"


@dataclass(frozen=True)
class Place:
    http: Http
    kubeconfig: Path
    namespace: str
    cap: int | None = None

    def path(self, plural: str, api: str = "/apis/dagrun.dev/v1alpha1") -> str:
        return f"{api}/namespaces/{self.namespace}/{plural}"

    async def create(self, kind: str, name: str, spec: dict, api_version: str = "dagrun.dev/v1alpha1") -> None:
        body = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        await self.http.call("POST", self.path(f"{kind.lower()}s", f"/apis/{api_version}"), body)


class Dagrun:
    def __init__(self, place: Place, pid: int) -> None:
        self.pid = pid
        self._place = place

    async def submit(self, run: str, graph: Graph, **fields) -> None:
        if graph.for_each and graph.steps:
            steps = [{"name": f"s{step}", "dependsOn": [f"s{step - 1}"] if step else []} for step in range(graph.steps)]
            nodes = [{"name": "item", "forEach": len(graph.edges) // graph.steps, "nodes": steps}]
        elif graph.for_each:
            nodes = [{"name": "item", "forEach": len(graph.edges)}]
        else:
            nodes = [
                {"name": name, "dependsOn": dependencies}
                | ({"command": graph.command(name)} if graph.seconds.get(name) else {})
                for name, dependencies in graph.edges.items()
            ]
        defaults = {"image": IMAGE, "command": ["true"]}
        await self._place.create("DagRun", run, {"defaults": defaults, "nodes": nodes} | fields)

    async def finished(self) -> list[dict]:
        """The runs, once the status of each says that it has succeeded."""
        while True:
            runs = await self._place.http.items(self._place.path("dagruns"))
            if all("finishedAt" in run["status"] for run in runs):
                if failed := [run["status"]["message"] for run in runs if run["status"]["phase"] != "Succeeded"]:
                    raise RuntimeError(f"a run did not succeed: {failed[0]}")
                return runs
            await asyncio.sleep(1)


class Loop:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.pid = process.pid
        self._process = process

    async def submit(self, run: str, graph: Graph) -> None:
        self._process.stdin.write(json.dumps([run, asdict(graph)]).encode() + b"\n")
        await self._process.stdin.drain()


class Tekton:
    def __init__(self, place: Place) -> None:
        self._place = place

    async def submit(self, run: str, graph: Graph) -> None:
        names = {name: f"t{index}" for index, name in enumerate(graph.edges)}
        tasks = [
            {
                "name": names[name],
                "runAfter": [names[each] for each in dependencies],
                "taskSpec": {"steps": [{"name": "main", "image": IMAGE, "command": graph.command(name)}]},
            }
            for name, dependencies in graph.edges.items()
        ]
        await self._place.create("PipelineRun", run, {"pipelineSpec": {"tasks": tasks}}, "tekton.dev/v1")


@asynccontextmanager
async def _process(place: Place, ready: bytes, *command: str) -> AsyncIterator[asyncio.subprocess.Process]:
    process = await asyncio.create_subprocess_exec(
        *tied(*command),
        cwd=CHECKOUT,
        env=os.environ | {"KUBECONFIG": str(place.kubeconfig)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    started = asyncio.Event()

    async def relay() -> None:
        async for line in process.stdout:
            if ready in line:
                started.set()
            elif b"INFO" not in line:
                sys.stderr.write(line.decode(errors="replace"))
        raise RuntimeError(f"{' '.join(command)} has ended")

    try:
        async with asyncio.TaskGroup() as tasks:
            relaying = tasks.create_task(relay())
            await started.wait()
            yield process
            relaying.cancel()
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


@asynccontextmanager
async def start(driver: str, place: Place) -> AsyncIterator[Dagrun | Loop | Tekton]:
    if driver == TEKTON:
        yield Tekton(place)
    elif driver == DAGRUN:
        command = [str(Path(sys.executable).with_name("dagrun")), "operator", f"--namespace={place.namespace}"]
        async with _process(place, b"leading", *command, f"--lease-namespace={place.namespace}") as process:
            yield Dagrun(place, process.pid)
    else:
        arguments = [str(place.kubeconfig), place.namespace, str(place.cap or 0), driver]
        async with _process(place, b"ready", sys.executable, "-m", "e2e.bench.floor", *arguments) as process:
            yield Loop(process)
