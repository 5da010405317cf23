import asyncio
from types import SimpleNamespace

import pytest

from dagrun.controller.leader import lease as lease_module
from dagrun.controller.leader.lease import LeaderApi, Lease
from dagrun.kube.api import Api, ApiError
from tests.controller.objects import Objects
from tests.simulator.clock import VirtualLoop


class Recorder(Api):
    """Has no Lease, and accepts whatever it is sent."""

    def __init__(self):
        self.paths = []

    async def request(self, method, path, *, body=None, **options):
        self.paths.append(path)
        if method == "GET" and "leases" in path:
            raise ApiError(404, "NotFound", "no Lease")
        return body


@pytest.mark.parametrize("clock", ["monotonic", "time"])
def test_a_leader_that_was_paused_or_asleep_writes_nothing_before_a_standby_may_start(clock, monkeypatch):
    now = {"monotonic": 0.0, "time": 0.0}
    clocks = SimpleNamespace(monotonic=lambda: now["monotonic"], time=lambda: now["time"])
    monkeypatch.setattr(lease_module, "time", clocks)
    server = Recorder()
    lease = Lease(server, "ns", "dagrun", "me", 16)
    api = LeaderApi(server, lease)

    async def scenario():
        await lease.acquire()
        now[clock] = 11
        await api.request("POST", "/in-time")
        now[clock] = 13
        with pytest.raises(ApiError, match="no longer holds"):
            await api.request("POST", "/too-late")

    asyncio.run(scenario())
    assert server.paths[-1] == "/in-time"


@pytest.fixture
def play(monkeypatch):
    """Runs a coroutine on a loop whose time jumps, and which the Lease's clocks follow."""
    loop = VirtualLoop()
    monkeypatch.setattr(lease_module, "time", SimpleNamespace(monotonic=loop.time, time=loop.wall_time))
    yield loop.run_until_complete
    loop.close()


async def seconds_until(work):
    began_at = asyncio.get_running_loop().time()
    await work
    return asyncio.get_running_loop().time() - began_at


def rivals():
    server = Objects()
    return server, Lease(server, "ns", "dagrun", "first", 10), Lease(server, "ns", "dagrun", "second", 10)


def test_a_standby_takes_over_only_when_the_lease_has_stood_still_for_its_duration(play):
    _, first, second = rivals()
    play(first.acquire())
    assert 10 < play(seconds_until(second.acquire())) <= 11
    assert (first.held, second.held) == (False, True)


def test_a_lease_that_is_renewed_is_never_taken_and_one_that_is_released_is_taken_at_once(play):
    _, first, second = rivals()

    async def scenario():
        await first.acquire()
        holding, waiting = asyncio.create_task(first.hold()), asyncio.create_task(second.acquire())
        await asyncio.sleep(100)
        assert (first.held, waiting.done()) == (True, False)
        holding.cancel()
        await first.release()
        return await seconds_until(waiting)

    assert play(scenario()) <= 0.5


def test_a_lease_that_is_deleted_under_its_holder_is_waited_out_too(play):
    server, first, second = rivals()

    async def scenario():
        await first.acquire()
        asyncio.get_running_loop().call_later(1, server.by_path.clear)
        return await seconds_until(second.acquire())

    assert play(scenario()) > 10


def test_a_holder_that_finds_another_in_its_place_gives_up_before_its_own_deadline(play):
    server, first, _ = rivals()
    play(first.acquire())
    ((path, stored),) = server.by_path.items()
    server.add(path, stored | {"spec": {"holderIdentity": "usurper"}})
    assert play(seconds_until(first.hold())) < 3
    assert not first.held


def test_a_renewal_whose_answer_is_lost_does_not_cost_the_lease(play):
    server, first, _ = rivals()

    async def scenario():
        await first.acquire()
        server.failing_write = 2
        await asyncio.wait([holding := asyncio.create_task(first.hold())], timeout=100)
        assert (holding.done(), first.held) == (False, True)
        holding.cancel()
        await asyncio.wait([holding])

    play(scenario())
