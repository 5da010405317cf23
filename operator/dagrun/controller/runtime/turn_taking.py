"""Shares the event loop fairly between all namespaces, and keeps any round of it short.

Work that takes CPU, such as a pass or the encoding of a status, first takes a turn. While the loop has time to spare
that costs nothing. Otherwise the next turn goes to whoever has used the least of late, with a few polls of the
sockets between turns. So a small run waits for one turn of a large one, however many of those wait. Thousands of
small runs would each have used next to nothing, so what those use also counts against their group. Every other
turn disregards that, or a group with a steady stream of small runs would wait for large runs in many new groups.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

_SLICE = 0.005
_NEGLIGIBLE = 0.02
_HALF_LIFE = 30.0
# An answer from the API server takes about this many rounds of the loop to reach its caller.
_POLLS_BETWEEN = 6


class Turns:
    """Lets callers go on until the present round of the event loop has taken its slice of time."""

    def __init__(self) -> None:
        self._began_at: float | None = None
        self._waiting: dict[str, dict[str, deque[asyncio.Future[None]]]] = {}
        """By group and user, each in the order of their turns."""
        self._used: dict[str, float] = {}
        """The seconds that each user, and each group's light users, have taken in turns. They halve now and then."""
        self._halved_at = 0.0
        self._ranks_by_group = False

    async def take(self, user: str) -> None:
        """Waits until the caller may work. Its turn lasts until it next awaits. A user's name is `GROUP/NAME`."""
        loop = asyncio.get_running_loop()
        if self._began_at is None:
            self._begin(loop)
            loop.call_soon(self._end, loop, None)
        elif self._waiting or loop.time() - self._began_at > _SLICE:
            group = self._waiting.setdefault(_group_of(user), {})
            group.setdefault(user, deque()).append(turn := loop.create_future())
            await turn

    def forget(self, user: str) -> None:
        """Counts the user's next turn as its first, and as its group's."""
        self._used.pop(user, None)
        self._used.pop(_group_of(user), None)

    def _begin(self, loop: asyncio.AbstractEventLoop) -> None:
        self._began_at = loop.time()

    def _end(self, loop: asyncio.AbstractEventLoop, user: str | None) -> None:
        assert self._began_at is not None
        took = (now := loop.time()) - self._began_at
        if now > self._halved_at + _HALF_LIFE:
            self._used = {each: seconds / 2 for each, seconds in self._used.items() if seconds > _SLICE}
            self._halved_at = now
        if user:
            used, group = self._used.get(user, 0), _group_of(user)
            self._used[user] = used + took
            self._used[group] = self._used.get(group, 0) + max(min(took, _NEGLIGIBLE - used), 0)
        self._pass_on(loop, _POLLS_BETWEEN if took > _SLICE else 0)

    def _pass_on(self, loop: asyncio.AbstractEventLoop, polls: int) -> None:
        if polls:
            loop.call_soon(self._pass_on, loop, polls - 1)
            return
        self._began_at = None
        while self._waiting and self._began_at is None:
            user, turn = self._next()
            if not turn.done():
                # The caller wakes between these two calls, so it is charged for no one else's work.
                self._begin(loop)
                loop.call_soon(self._begin, loop)
                turn.set_result(None)
                loop.call_soon(self._end, loop, user)

    def _next(self) -> tuple[str, asyncio.Future[None]]:
        """Takes the next turn out of its line, and moves its user and its group to the back."""
        firsts = map(self._least_used, self._waiting.values())
        self._ranks_by_group = not self._ranks_by_group
        if self._ranks_by_group:
            user = min(firsts, key=lambda each: max(self._rank(each), self._rank(_group_of(each))))
        else:
            user = min(firsts, key=lambda each: self._used.get(each, 0))
        group = self._waiting.pop(name := _group_of(user))
        line = group.pop(user)
        turn = line.popleft()
        if line:
            group[user] = line
        if group:
            self._waiting[name] = group
        return user, turn

    def _least_used(self, users: Iterable[str]) -> str:
        """Returns the first of those who have used about the least."""
        first, least = "", math.inf
        for user in users:
            if (used := self._rank(user)) < least:
                first, least = user, used
            if not least:
                break
        return first

    def _rank(self, user: str) -> float:
        return self._used.get(user, 0) // _NEGLIGIBLE


def _group_of(user: str) -> str:
    return user.rpartition("/")[0] + "/"


class FairLimit:
    """Limits how much work of one kind is under way. Namespaces take turns, however much each has waiting."""

    def __init__(self, total: int, each: int) -> None:
        self._all = asyncio.Semaphore(total)
        self._each = each
        self._by_namespace: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()

    @asynccontextmanager
    async def slot(self, namespace: str) -> AsyncIterator[None]:
        async with self._by_namespace.setdefault(namespace, asyncio.Semaphore(self._each)), self._all:
            yield
