"""What a connection sends, and which answers make it repeat a call."""

import asyncio
import os
from contextlib import aclosing

import pytest

from dagrun.kube import connection
from dagrun.kube.api import NO_CREDENTIALS, ApiError
from dagrun.kube.connection import Connection, authenticate, connect
from dagrun.kube.kinds import POD
from tests.kube.kubeconfig.cases import TOKEN, credential, one, plugin, write

PATH = POD.path("default")


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The waits that were asked for. None takes any time."""
    asked, sleep = [], asyncio.sleep

    async def record(seconds):
        asked.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(connection.asyncio, "sleep", record)
    return asked


def call(method, fenced=False, **options):
    async def run():
        async with authenticate() as authenticator, aclosing(Connection(authenticator, fenced=fenced)) as api:
            if method != "WATCH":
                return await api.request(method, PATH, **options)
            async with api.stream(PATH, {"watch": "true"}) as chunks:
                return [chunk async for chunk in chunks]

    return asyncio.run(run())


def refuse(servers, status, headers, times=1):
    servers.judge = lambda _: (status, headers) if len(servers.callers) <= times else None


def test_a_body_is_compact_json_in_its_own_order(enter, servers):
    enter(one(""))
    call("POST", body={"b": [1, "x y"], "a": {"c": None}})
    assert servers.callers[0].body == b'{"b":[1,"x y"],"a":{"c":null}}'


@pytest.mark.parametrize(
    ("method", "status"), [("GET", 429), ("POST", 429), ("WATCH", 429), ("POST", 503), ("GET", 504)]
)
def test_a_call_is_repeated_after_its_retry_after(method, status, enter, servers, pauses):
    enter(one(""))
    refuse(servers, status, {"Retry-After": "3"}, times=2)
    assert call(method)
    assert (len(servers.callers), pauses) == (3, [3, 3])


@pytest.mark.parametrize(
    ("method", "status", "retry_after", "sent"),
    [("GET", 429, "1", 11), ("GET", 429, "", 1), ("GET", 429, "3600", 1), ("GET", 403, "1", 1), ("POST", 504, "1", 1)],
)
def test_repeats_end_and_never_double_a_write(method, status, retry_after, sent, enter, servers):
    enter(one(""))
    refuse(servers, status, {"Retry-After": retry_after}, times=100)
    with pytest.raises(ApiError, match=f"refused with {status}"):
        call(method)
    assert len(servers.callers) == sent


def test_a_leaders_write_waits_out_retry_after_and_is_left_to_the_leader_to_repeat(enter, servers, pauses):
    enter(one(""))
    refuse(servers, 429, {"Retry-After": "3"})
    with pytest.raises(ApiError, match="429"):
        call("POST", fenced=True)
    assert (len(servers.callers), pauses) == (1, [3])


def test_a_leaders_write_is_not_sent_late_because_a_plugin_is_slow(enter, servers, tmp_path):
    expired = credential(token="old", expirationTimestamp="2020-01-01T00:00:00Z")
    enter(one("", user=plugin(), files={"answer": expired}))

    async def run():
        async with authenticate() as authenticator, aclosing(Connection(authenticator, fenced=True)) as api:
            (tmp_path / "answer").unlink()
            os.mkfifo(tmp_path / "answer")
            with pytest.raises(ApiError) as refusal:
                await api.request("POST", PATH, timeout=0.02)
            assert (refusal.value.reason, refusal.value.transient, servers.callers) == (NO_CREDENTIALS, True, [])
            await asyncio.to_thread(write, tmp_path / "answer", TOKEN, {})
            await api.request("POST", PATH)

    asyncio.run(run())
    assert [each.authorization for each in servers.callers] == ["Bearer t"]


def test_a_redirect_is_not_followed_as_somebody_else(enter, servers):
    enter(one(""))
    refuse(servers, 302, {"Location": f"http://{servers.values['plain']}{PATH}"})
    with pytest.raises(ApiError, match=r"the kubeconfig's server \S+ redirects to http://"):
        call("GET")
    assert len(servers.callers) == 1


def test_a_web_page_is_not_taken_for_an_answer(enter, servers):
    enter(one(""))
    refuse(servers, 200, {"Content-Type": "text/html"})
    with pytest.raises(ApiError, match="answers with a web page"):
        call("GET")


def test_a_child_kubectl_is_given_the_same_file_and_context(enter, tmp_path):
    async def flags():
        async with connect(kubeconfig="config") as api:
            return api.kubectl_flags

    enter(one(""))
    assert asyncio.run(flags()) == [f"--kubeconfig={tmp_path}/config", "--context=staging"]
