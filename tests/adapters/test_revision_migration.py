"""A revision of the first release is replaced, and can be read at every moment of that."""

import asyncio
import json
from copy import deepcopy
from pathlib import Path

import pytest

from dagrun.controller.leader.migration import migrate
from dagrun.kube import storage
from dagrun.kube.api import Api, ApiError
from dagrun.kube.kinds import REVISION
from tests.simulator.server import Server

OBJECTS = json.loads(Path(__file__).with_name("format_1.json").read_text())
PAGE = next(each for each in OBJECTS if each["metadata"].get("labels", {}).get(storage.LABEL_ROLE) == "nodes")
NAMESPACE, NAME = PAGE["metadata"]["namespace"], PAGE["metadata"]["name"]


class Killed(BaseException):
    pass


class Cluster(Api):
    def __init__(self):
        self.server = Server(lambda: 0)
        self.server.create(REVISION, NAMESPACE, deepcopy(PAGE))
        self.writes_left = None
        self.refusals = 0

    async def request(self, method, path, *, query=None, body=None, **_):
        if method != "GET" and self.refusals:
            self.refusals -= 1
            raise ApiError(403, "Forbidden", "exceeded quota")
        if method != "GET" and self.writes_left is not None:
            if not self.writes_left:
                raise Killed
            self.writes_left -= 1
        return self.server.serve(method, path, query, body)

    def rows(self):
        return asyncio.run(storage.read_page(self, NAMESPACE, NAME))

    def check_replaced(self):
        (revision,) = self.server.all(REVISION)
        assert revision["metadata"]["labels"] == PAGE["metadata"]["labels"] | {storage.LABEL_ENCODING: "compact"}
        for field in ("name", "ownerReferences"):
            assert revision["metadata"][field] == PAGE["metadata"][field]
        assert revision["data"] == PAGE["data"]


@pytest.mark.parametrize("writes", range(4))
def test_a_leader_that_dies_at_any_step_loses_nothing_and_the_next_one_finishes(writes):
    cluster = Cluster()
    rows, cluster.writes_left = cluster.rows(), writes
    with pytest.raises(Killed):
        asyncio.run(migrate(cluster, None))
    assert cluster.rows() == rows
    cluster.writes_left = None
    asyncio.run(migrate(cluster, None))
    cluster.check_replaced()


def test_a_refusal_is_waited_out_and_a_replaced_revision_is_left_alone():
    cluster = Cluster()
    cluster.refusals = 1
    asyncio.run(migrate(cluster, NAMESPACE))
    cluster.writes_left = 0
    asyncio.run(migrate(cluster, NAMESPACE))
    cluster.check_replaced()
