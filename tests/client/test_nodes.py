import asyncio
import base64
import json
import zlib

import pytest

from dagrun.client.errors import ClientError
from dagrun.client.views import view_of
from dagrun.kube.api import ApiError
from tests.client.builders import Script, manifest, run

MISSING = ApiError(404, "NotFound", 'controllerrevisions.apps "old" not found')
DENIED = ApiError(403, "Forbidden", "may not get controllerrevisions")
SPEC = {"nodes": [{"name": "a"}, {"name": "b", "dependsOn": ["a"]}]}


def revision(content):
    return {"data": {"zlib": base64.b64encode(zlib.compress(json.dumps(content).encode())).decode()}}


def test_a_page_that_a_newer_status_replaced_is_read_from_that_status():
    newer = manifest(version="2", state={"pages": ["new"]}, nodesTruncated=True)
    script = Script([*[MISSING] * 3, newer, revision([{"name": "a"}, {"name": "b"}])])
    view = asyncio.run(view_of(script.client, run(state={"pages": ["old"]})))
    assert view.run.version == "2"
    assert [row["name"] for row in view.manifest()["status"]["nodes"]] == ["a", "b"]
    assert "nodesTruncated" not in view.manifest()["status"]


def test_a_page_is_read_once():
    script = Script([revision([{"name": "a"}])])
    views = [asyncio.run(view_of(script.client, run(state={"pages": ["same"]}))) for _ in range(2)]
    assert views[0].nodes == views[1].nodes
    assert len(script.calls) == 1


def test_without_the_right_to_read_revisions_a_run_is_shown_in_part_and_never_as_whole():
    cut = run(spec=SPEC, nodes=[{"name": "b"}], state={"pages": ["p"], "definition": "d"})
    view = asyncio.run(view_of(Script([DENIED, DENIED]).client, cut))
    assert [row.name for row in view.nodes] == ["b"]
    assert view.graph.nodes["b"].depends_on == ("a",)
    with pytest.raises(ClientError, match="controllerrevisions"):
        view.manifest()


def test_the_graph_is_the_accepted_one_and_not_a_refused_edit_s():
    accepted = {"defaults": {"image": "i"}, "nodes": [{"name": "first"}]}
    script = Script([revision({"spec": accepted, "template": None})])
    view = asyncio.run(view_of(script.client, run(spec=SPEC, state={"definition": "d"})))
    assert list(view.graph.nodes) == ["first"]


def test_revisions_that_the_cluster_refused_are_read_from_the_status():
    accepted = {"spec": {"defaults": {"image": "i"}, "nodes": [{"name": "first"}]}, "template": None}
    embedded = {"p": revision([{"name": "first"}])["data"]["zlib"], "d": revision(accepted)["data"]["zlib"]}
    view = asyncio.run(view_of(Script().client, run(state={"pages": ["p"], "definition": "d", "embedded": embedded})))
    assert [row.name for row in view.nodes] == list(view.graph.nodes) == ["first"]
