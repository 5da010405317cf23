"""Says in which order the waiting nodes of a namespace get their turn: first denied, first admitted."""

from dataclasses import dataclass

from dagrun.engine.facts import RunId
from dagrun.engine.queueing.resources import PodRequests
from dagrun.engine.queueing.service_room import ServiceClaim

# The ticket of an entry that a former leader admitted, and died before it had made all the Jobs.
FRONT = 0


@dataclass(slots=True, eq=False)
class Entry:
    """Holds the place in the queue of a node, of a group that is admitted as a whole, or of a range of items."""

    ticket: int
    serial: int
    """Tells apart entries with the same ticket."""
    run: RunId
    nodes: tuple[str, ...]
    pods: tuple[PodRequests, ...]
    since: float
    length: int = 1
    """For a range, the number of its items. They are admitted one by one, and the other fields are the first one's."""
    claim: ServiceClaim | None = None
    """For a service, the room that it needs with its descendants."""


class FirstInFirstOut:
    """Gives out the tickets that record the queue's order in the rows, and ranks entries by them."""

    def __init__(self) -> None:
        self._last_ticket = FRONT

    def take_tickets(self, count: int, now: float, stored: int | None) -> int:
        """Returns the first of `count` consecutive tickets: at the back of the queue, or at a stored place."""
        # Microseconds, so that a new leader's tickets follow the stored ones that it has not read yet.
        first = max(self._last_ticket + 1, int(now * 1e6)) if stored is None else stored
        self._last_ticket = max(self._last_ticket, first + count - 1)
        return first

    @staticmethod
    def rank(entry: Entry) -> tuple[int, int]:
        """Returns the entry's sort key. The lowest goes first."""
        return entry.ticket, entry.serial
