"""Namespaces take turns at the event loop and at whatever else they share."""

import asyncio
import itertools

from dagrun.controller.runtime.turn_taking import FairLimit, Turns
from tests.simulator.clock import VirtualLoop


def rounds_of(seconds_each):
    """Has five callers each work for so long, and returns in which round of the loop each did."""
    loop, turns, rounds, seen = VirtualLoop(), Turns(), [0], []

    def count_round():
        rounds[0] += 1
        loop.call_soon(count_round)

    async def work(name):
        await turns.take(name)
        seen.append((name, rounds[0]))
        loop._time += seconds_each

    async def all_at_once():
        loop.call_soon(count_round)
        await asyncio.gather(*map(work, "abcde"))

    loop.run_until_complete(all_at_once())
    loop.close()
    assert [name for name, _ in seen] == list("abcde")
    return [number for _, number in seen]


def test_short_work_goes_on_without_waiting():
    assert len(set(rounds_of(0.0005))) == 1


def test_long_work_goes_in_order_with_polls_of_the_sockets_between():
    rounds = rounds_of(0.02)
    assert all(later - earlier > 3 for earlier, later in itertools.pairwise(rounds))


def test_whoever_has_used_little_goes_before_those_who_have_used_much():
    loop, turns, order = VirtualLoop(), Turns(), []

    async def heavy(name):
        for _ in range(5):
            await turns.take(name)
            order.append(name)
            loop._time += 0.05

    async def light():
        while len(order) < 12:
            await asyncio.sleep(0)
        await turns.take("light")
        order.append("light")

    async def all_at_once():
        await asyncio.gather(*map(heavy, "abcdefgh"), light())

    loop.run_until_complete(all_at_once())
    loop.close()
    assert order.index("light") <= 13


def test_one_user_does_not_wait_for_all_the_users_of_another_group():
    loop, turns, order = VirtualLoop(), Turns(), []

    async def work(name):
        await turns.take(name)
        order.append(name)
        loop._time += 0.01

    async def again():
        for _ in range(5):
            await work("other/0")

    async def all_at_once():
        await asyncio.gather(*(work(f"crowd/{index}") for index in range(100)), again())

    loop.run_until_complete(all_at_once())
    loop.close()
    assert order[:15].count("other/0") == 5


def test_a_light_user_of_a_much_used_group_does_not_wait_for_heavy_users_of_new_groups():
    loop, turns, order = VirtualLoop(), Turns(), []

    async def work(name, times, seconds):
        for _ in range(times):
            await turns.take(name)
            order.append(name)
            loop._time += seconds

    async def light():
        while len(order) < 90:
            await asyncio.sleep(0)
        await work("regular/last", 1, 0.001)

    async def all_in_turn():
        await asyncio.gather(*(work(f"regular/{index}", 1, 0.01) for index in range(50)))
        await asyncio.gather(*(work(f"new-{index}/heavy", 10, 0.03) for index in range(30)), light())

    loop.run_until_complete(all_in_turn())
    loop.close()
    assert order.index("regular/last") <= 93


def test_a_user_that_was_forgotten_goes_before_others_that_have_used_as_much():
    loop, turns, order = VirtualLoop(), Turns(), []

    async def heavy(name):
        for _ in range(3):
            await turns.take(name)
            order.append(name)
            loop._time += 0.05
            if len(order) == 16:
                turns.forget("f")

    async def all_at_once():
        await asyncio.gather(*map(heavy, "abcdefgh"))

    loop.run_until_complete(all_at_once())
    loop.close()
    assert order[16] == "f"


def test_a_namespace_with_much_waiting_does_not_stand_before_one_with_little():
    limit, order = FairLimit(total=1, each=1), []

    async def work(namespace):
        async with limit.slot(namespace):
            order.append(namespace)
            await asyncio.sleep(0)

    async def all_at_once():
        await asyncio.gather(*map(work, ["busy"] * 20 + ["quiet"]))

    asyncio.run(all_at_once())
    assert order.index("quiet") == 1
