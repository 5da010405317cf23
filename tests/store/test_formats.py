"""format_1.json holds what a real run left in its DagStore. It never changes: every release must read it."""

import asyncio
import base64
import json
from pathlib import Path

import pytest

from dagrun.client.archive import archived_pods, get_any_run, list_archived
from dagrun.client.attempts import Attempt
from dagrun.client.log_stream import read_log
from dagrun.client.session import Client
from dagrun.client.views import view_of
from dagrun.controller.data.expiry import expire
from dagrun.definition.cache_identity import CacheIdentity
from dagrun.definition.reports import ReportReader
from dagrun.definition.resolve import resolve
from dagrun.kube.api import Api, ApiError
from dagrun.store import documents
from dagrun.store.cache_entries import ENTRIES, CacheEntries
from dagrun.store.errors import DamagedError
from dagrun.store.namespace_store import NamespaceStore
from e2e.cluster.s3 import CREDENTIALS

STORED = json.loads(Path(__file__).with_name("format_1.json").read_text())


class OnlyAStore(Api):
    def __init__(self, manifest):
        self._manifest = manifest

    async def request(self, method, path, **options):
        if path.endswith("/dagstores"):
            return {"metadata": {"resourceVersion": "1"}, "items": [self._manifest]}
        if path.endswith("/secrets/dagrun-store"):
            return {"data": {key: base64.b64encode(value.encode()) for key, value in CREDENTIALS.items()}}
        raise ApiError(404, "NotFound", 'dagruns "any" not found')


@pytest.fixture
def manifest(store):
    for key, content in STORED["objects"].items():
        asyncio.run(store.access.open(store.spec.url).write(key, base64.b64decode(content)))
    return {
        "metadata": {"name": "default", "namespace": "stored", "uid": STORED["storeUid"]},
        "spec": store.spec.dump(),
    }


def test_its_archive_and_its_cache_entry_open_whole(manifest):
    async def read():
        client = Client(OnlyAStore(manifest), "stored")
        [listed], faults = await list_archived(client)
        view = await view_of(client, await get_any_run(client, listed.address))
        [row] = view.nodes
        assert (faults, list(view.graph.nodes), row.result, row.outputs_text) == ([], ["make"], 7, '{"v":1.10}')
        [pod] = await archived_pods(client, view.run, [row.job])
        assert [line.text async for line in read_log(client, Attempt.parse(pod))] == ["made"]

        key = CacheIdentity.of(resolve(view.run.manifest["spec"]).nodes["make"].work, {}, {}).key({})
        entries = CacheEntries(NamespaceStore.open(manifest, CREDENTIALS), ENTRIES)
        assert entries.unseal(key, await entries.read(key))["row"]["artifacts"] == row.dump()["artifacts"]
        assert ReportReader().read("7", STORED["report"]).fields["artifacts"] == row.artifacts

    asyncio.run(read())


def test_expiry_knows_each_of_its_objects(manifest):
    async def left(live, cutoff):
        bucket = NamespaceStore.open(manifest, CREDENTIALS).bucket
        await expire(bucket, live, cutoff, 0)
        return {each.key.partition("/")[0] async for each in bucket.objects()}

    uid = next(key for key in STORED["objects"] if "/artifacts/" in key).split("/")[3]
    assert asyncio.run(left(set(), 0)) == {"artifacts", "cache", "index", "logs", "runs", "uses"}
    assert asyncio.run(left({uid}, float("inf"))) == {"artifacts", "index", "logs", "runs"}
    assert asyncio.run(left(set(), float("inf"))) == set()


def test_a_newer_format_is_not_guessed_at():
    with pytest.raises(DamagedError, match="needs a newer dagrun"):
        documents.decode(documents.encode({"format": 2}), "url")
