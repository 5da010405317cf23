"""Where a measurement happens: a cluster, and in it a new namespace under a witness."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from e2e.bench.drivers import Place
from e2e.bench.http import open_http
from e2e.bench.witness import Witness
from e2e.cluster import launchers
from e2e.cluster.instance import Options
from e2e.cluster.tools import install_crds

# At its default of 20 a second, the Job controller's rate limit is all that a wide graph would measure.
QPS = 1000


@contextmanager
def own_cluster(launcher: str | None) -> Iterator[Path]:
    cluster = launchers.start(launchers.STATES / f"bench-{os.getpid()}", launcher, Options(qps=QPS, ephemeral=True))
    try:
        if launcher is None and not cluster.runs_containers:
            raise ValueError("no launcher can run real pods here; name a cluster with --kubeconfig, or pass --only")
        install_crds(cluster.kubeconfig)
        yield cluster.kubeconfig
    finally:
        cluster.down()


@asynccontextmanager
async def arena(
    kubeconfig: Path,
    cap: int | None = None,
    *,
    tidy: bool = False,
    order: str = "FIFO",
    watched: bool = True,
    hours: float = 1,
) -> AsyncIterator[tuple[Place, Witness]]:
    """With `tidy`, its pods are gone before the next measurement begins. Unless `watched`, the witness is idle.

    A measurement that takes more than `hours` fails.
    """
    name = f"bench-{secrets.token_hex(3)}"
    async with open_http(kubeconfig) as http:
        place, witness = Place(http, kubeconfig, name, cap), Witness(http, name)
        await http.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        for needed in ("serviceaccounts/default", "configmaps/kube-root-ca.crt"):
            while not await http.exists(place.path(needed, "/api/v1")):
                await asyncio.sleep(0.1)
        if cap:
            await place.create("DagQuota", "default", {"hard": {"nodes": cap}, "order": order})
        try:
            async with asyncio.timeout(3600 * hours), asyncio.TaskGroup() as tasks:
                watches = [tasks.create_task(each()) for each in (witness.watch_jobs, witness.watch_pods) if watched]
                yield place, witness
                for watch in watches:
                    watch.cancel()
        finally:
            if tidy:
                await http.call("DELETE", f"/api/v1/namespaces/{name}")
                while await http.exists(f"/api/v1/namespaces/{name}"):
                    await asyncio.sleep(0.5)
