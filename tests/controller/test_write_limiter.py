import asyncio

import pytest

from dagrun.controller.runs.write_limiter import WriteLimiter
from tests.simulator.clock import VirtualLoop


def turns(count, write_seconds, skip_at_once=()):
    """When each of so many runs that ask at once may write."""

    async def ask():
        write_limiter, loop, times = WriteLimiter(), asyncio.get_running_loop(), {}
        began_at = loop.time()
        for _ in range(50):
            write_limiter.note_write(write_seconds)

        async def wait(index):
            turn = asyncio.Event()
            if index in skip_at_once:
                loop.call_later(0.1, turn.set)
            await write_limiter.wait(turn)
            times[index] = loop.time() - began_at

        await asyncio.gather(*map(wait, range(count)))
        return [times[index] for index in range(count)]

    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(ask())


def test_a_few_runs_never_wait_for_each_other():
    assert max(turns(30, 0.01)) < 0.001


@pytest.mark.parametrize(("write_seconds", "gap"), [(0.01, 0.06), (0.1, 0.6), (5, 1)])
def test_many_runs_take_turns_in_order_and_more_slowly_under_a_slow_server(write_seconds, gap):
    times = turns(200, write_seconds)
    assert times == sorted(times)
    assert times[-1] - times[-2] == pytest.approx(gap, rel=0.01)


def test_a_run_with_news_leaves_the_line_and_delays_nobody():
    times = turns(100, 5, skip_at_once=range(10, 99))
    assert times[98] == pytest.approx(0.1, abs=0.001)
    assert times[99] == pytest.approx(turns(11, 5)[10])
