"""Creates and observes the tenants' objects, and deletes them between scenarios."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from dagrun.api.names import LABEL_RUN
from dagrun.kube.kinds import JOB, LIMIT_RANGE, POD, QUOTA, REVISION, RUN, Kind
from e2e.bench.graphs import IMAGE
from e2e.bench.http import METADATA_ONLY, Http
from e2e.bench.tenants.waiting import GaveUpError, until

TENANT, NEIGHBOUR = "tenant", "neighbour"
SLEEP = ["sleep", "3600"]
_KINDS = (RUN, QUOTA, LIMIT_RANGE, JOB, POD, REVISION)
# Past this many objects, a new cluster is quicker than deleting them.
_MOST_DELETED = 600
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}


def spec_of(nodes: list[dict], **fields: object) -> dict:
    return {"defaults": {"image": IMAGE, "command": ["true"]}, "nodes": nodes, **fields}


class Cluster:
    def __init__(self, http: Http, kubeconfig: Path) -> None:
        self.http = http
        self.kubeconfig = kubeconfig
        self._jobs: defaultdict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        """When each Job was first seen, by namespace and run."""
        self.announced_at: dict[str, float] = {}
        """When the API server first told a watch of each run, by name."""
        self._namespaces: list[str] = []

    async def watch_jobs(self) -> None:
        async for job in self.http.watch(JOB.path(None), accept=METADATA_ONLY):
            metadata = job["metadata"]
            run = metadata["namespace"], metadata["labels"][LABEL_RUN]
            self._jobs[run].setdefault(metadata["name"], time.monotonic())

    async def watch_runs(self) -> None:
        async for run in self.http.watch(RUN.path(None), accept=METADATA_ONLY):
            self.announced_at.setdefault(run["metadata"]["name"], time.monotonic())

    def job_times(self, namespace: str, run: str) -> list[float]:
        return list(self._jobs[namespace, run].values())

    async def add_namespaces(self, *names: str) -> None:
        for name in names:
            if not await self.http.exists(f"/api/v1/namespaces/{name}"):
                await self.http.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for name in names:
            account = f"/api/v1/namespaces/{name}/serviceaccounts/default"
            await until(f"namespace {name}", lambda account=account: self.http.exists(account), pause=0.05)
        self._namespaces += names

    async def create(self, kind: Kind, name: str, spec: dict, namespace: str = TENANT) -> dict:
        """Returns the new object's metadata."""
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec}
        return json.loads(await self.http.call("POST", kind.path(namespace), body, accept=METADATA_ONLY))["metadata"]

    async def put_status(self, kind: Kind, metadata: dict, status: dict) -> None:
        version = {key: metadata[key] for key in ("name", "resourceVersion")}
        body = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": version, "status": status}
        path = kind.path(metadata["namespace"], metadata["name"], "status")
        await self.http.call("PUT", path, body, accept=METADATA_ONLY)

    async def patch_run(self, name: str, **spec: object) -> None:
        await self.http.call("PATCH", RUN.path(TENANT, name), {"spec": spec}, accept=METADATA_ONLY)

    async def status_when(self, run: str, what: str, check: Callable[[dict], object], namespace: str = TENANT) -> dict:
        """Returns the run's status once it passes the check. It gives up on a run that has ended without doing so."""

        async def passing() -> dict | None:
            began_at = time.monotonic()
            found = json.loads(await self.http.call("GET", RUN.path(namespace, run)))
            status = found["status"]
            if status["observedGeneration"] == found["metadata"]["generation"]:
                if check(status):
                    return status
                if "finishedAt" in status:
                    raise GaveUpError(f"run {run} ended as {status['phase']}: {status.get('message', '')[:200]}")
            # A large run is read less often, so that reading it does not become a load.
            await asyncio.sleep(min(4 * (time.monotonic() - began_at), 0.75))
            return None

        return await until(f"run {run} {what}", passing)

    async def counted(self, run: str, namespace: str = TENANT, **least: int) -> None:
        """Waits until the run's status counts at least this many nodes, by phase or in `total`."""

        def enough(status: dict) -> bool:
            return all(status.get("counts", {}).get(phase, 0) >= count for phase, count in least.items())

        what = ", ".join(f"{count:,} {phase}" for phase, count in least.items())
        await self.status_when(run, f"to count {what}", enough, namespace)

    async def has_jobs(self, count: int, *runs: str) -> None:
        """Waits until these runs together have had this many Jobs."""

        async def enough() -> bool:
            return sum(len(self._jobs[TENANT, run]) for run in runs) >= count

        await until(f"the load's Job number {count:,}", enough, pause=0.1)

    async def clean(self) -> bool:
        """Deletes what the scenario has left. Returns False, and deletes nothing, where a new cluster is quicker."""
        if await self._objects() > _MOST_DELETED:
            return False
        for kind in _KINDS:
            paths = [kind.path(namespace) for namespace in self._namespaces]
            await asyncio.gather(*(self.http.call("DELETE", path, _AT_ONCE) for path in paths))

        async def empty() -> bool:
            return not await self._objects()

        try:
            return await until("the cluster to be empty", empty)
        except GaveUpError:
            return False

    async def _objects(self) -> int:
        pages = [json.loads(await self.http.call("GET", kind.path(None), limit="1")) for kind in _KINDS]
        return sum(len(page["items"]) + page["metadata"].get("remainingItemCount", 0) for page in pages)
