"""Bare HTTP to the API server, so that neither the floor nor the witness pays for a client library."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from dagrun.kube.connection import authenticate
from e2e.cluster.client import FROM_THE_START

METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class RefusedError(RuntimeError):
    """The API server answered with an error."""


class Http:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def call(self, method: str, path: str, body: dict | None = None, accept: str = "*/*", **query: str) -> bytes:
        headers = {"Accept": accept} | ({"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {})
        async with self._session.request(method, path, json=body, params=query, headers=headers) as response:
            answer = await response.read()
        if not response.ok:
            raise RefusedError(f"{method} {path}: {response.status} {answer[:500].decode()}")
        return answer

    async def items(self, path: str, **query: str) -> list[dict]:
        return json.loads(await self.call("GET", path, **query))["items"]

    async def exists(self, path: str) -> bool:
        async with self._session.get(path) as response:
            return response.ok

    async def watch(self, path: str, accept: str = "*/*") -> AsyncIterator[dict]:
        """Every object, and then every change. The server drops a watch that lags, so this goes on where it was."""
        query = dict(FROM_THE_START)
        while True:
            async with self._session.get(path, params=query, headers={"Accept": accept}) as response:
                if response.status == 429:  # The server is still filling its cache of this kind.
                    await asyncio.sleep(0.2)
                    continue
                response.raise_for_status()
                async for line in response.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        query = dict(FROM_THE_START)
                        break
                    query["resourceVersion"] = event["object"]["metadata"]["resourceVersion"]
                    yield event["object"]


@asynccontextmanager
async def open_http(kubeconfig: Path) -> AsyncIterator[Http]:
    async with authenticate(kubeconfig=str(kubeconfig)) as authenticator:
        credentials = await authenticator.current()
        authorization = [("Authorization", credentials.authorization)] if credentials.authorization else []
        async with aiohttp.ClientSession(
            authenticator.server.url,
            headers=[*authorization, *authenticator.impersonation],
            connector=aiohttp.TCPConnector(ssl=credentials.tls, limit=0),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 21,
        ) as session:
            yield Http(session)


def exit_of(pod: dict) -> dict | None:
    """The end of the pod's last container by name, which is `main` where it has helpers too."""
    statuses = pod["status"].get("containerStatuses")
    return statuses[-1]["state"].get("terminated") if statuses else None
