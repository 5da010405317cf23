"""The floor: a bare loop that creates a Job the moment the containers it depends on have exited.

It stores nothing and survives nothing. With a barrier it starts a wave only when the one before has ended.
It runs as a process of its own, as the operator does, and reads its runs from standard input.
"""

import asyncio
import json
import sys
from collections import defaultdict, deque
from pathlib import Path

from dagrun.adapters.jobs import JobRequest, job_manifest
from dagrun.api import names
from dagrun.definition.graph import waves
from dagrun.definition.model import Work
from dagrun.engine.facts import AttemptId, RunId
from dagrun.kube.owner import Owner
from e2e.bench.graphs import IMAGE, Graph
from e2e.bench.http import Http, exit_of, open_http

_CREATES_AT_ONCE = 16


def with_barriers(edges: dict[str, list[str]]) -> dict[str, list[str]]:
    depth, members = waves(edges), defaultdict(list)
    for name, wave in depth.items():
        members[wave].append(name)
    return {name: members[wave - 1] for name, wave in depth.items()}


class Floor:
    def __init__(self, http: Http, namespace: str, tasks: asyncio.TaskGroup, cap: int | None, barrier: bool) -> None:
        self._http = http
        self._namespace = namespace
        self._tasks = tasks
        self._free = cap or sys.maxsize
        self._barrier = barrier
        self._graphs: dict[str, Graph] = {}
        self._turns: dict[str, asyncio.Semaphore] = {}
        self._unmet: dict[tuple[str, str], int] = {}
        self._dependents: dict[tuple[str, str], list[tuple[str, str]]] = {}
        self._ready: deque[tuple[str, str]] = deque()

    def submit(self, run: str, graph: Graph) -> None:
        self._graphs[run], self._turns[run] = graph, asyncio.Semaphore(_CREATES_AT_ONCE)
        edges = with_barriers(graph.edges) if self._barrier else graph.edges
        self._dependents |= {(run, name): [] for name in edges}
        for name, dependencies in edges.items():
            self._unmet[run, name] = len(dependencies)
            for dependency in dependencies:
                self._dependents[run, dependency].append((run, name))
        self._ready += [(run, name) for name, dependencies in edges.items() if not dependencies]
        self._admit()

    async def follow(self) -> None:
        async for pod in self._http.watch(f"/api/v1/namespaces/{self._namespace}/pods"):
            metadata = pod["metadata"]
            key = metadata["labels"][names.LABEL_RUN], metadata["annotations"][names.ANNOTATION_NODE]
            if exit_of(pod) and key in self._dependents:
                self._free += 1
                for dependent in self._dependents.pop(key):
                    self._unmet[dependent] -= 1
                    if not self._unmet[dependent]:
                        self._ready.append(dependent)
                self._admit()

    def _admit(self) -> None:
        while self._ready and self._free:
            self._free -= 1
            self._tasks.create_task(self._create(*self._ready.popleft()))

    async def _create(self, run: str, node: str) -> None:
        async with self._turns[run]:
            container = {"name": names.MAIN_CONTAINER, "image": IMAGE, "command": self._graphs[run].command(node)}
            attempt = AttemptId(RunId(run, run), node, 1, names.job_name(run, run, node, 1))
            order = JobRequest(attempt, Work({"spec": {"containers": [container]}}, None, None), {}, None, None, run)
            job = job_manifest(Owner(self._namespace, run, run), order)
            del job["metadata"]["ownerReferences"]
            await self._http.call("POST", f"/apis/batch/v1/namespaces/{self._namespace}/jobs", job)


async def main(kubeconfig: str, namespace: str, cap: str, mode: str) -> None:
    lines = asyncio.StreamReader(limit=1 << 26)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async with open_http(Path(kubeconfig)) as http, asyncio.TaskGroup() as tasks:
        floor = Floor(http, namespace, tasks, int(cap) or None, mode == "barrier")
        following = tasks.create_task(floor.follow())
        await http.call("GET", "/version")
        print("ready", flush=True)
        async for line in lines:
            run, graph = json.loads(line)
            floor.submit(run, Graph(**graph))
        following.cancel()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
