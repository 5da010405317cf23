import secrets

import pytest

from dagrun.store.namespace_store import NamespaceStore
from e2e.cluster.s3 import BUCKET, CREDENTIALS, LocalServer
from e2e.harness.needs import require


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    require("minio")
    started = LocalServer(tmp_path_factory.mktemp("s3"))
    try:
        started.start()
        yield started
    finally:
        started.close()


@pytest.fixture
def store(server):
    spec = {"url": f"s3://{BUCKET}/{secrets.token_hex(4)}", "endpoint": server.endpoint}
    return NamespaceStore.open(
        {"metadata": {"name": "default", "namespace": "ns", "uid": "uid"}, "spec": spec}, CREDENTIALS
    )
