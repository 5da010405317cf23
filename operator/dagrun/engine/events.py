"""Keeps the events in a run's status: at most 100, of which the oldest node events are dropped first."""

from collections import deque
from collections.abc import Sequence

from dagrun.api.base import Json, stored_size
from dagrun.api.messages import first_line
from dagrun.api.phases import EventType
from dagrun.api.status import Event
from dagrun.engine.effects import PendingEvent

MAX_EVENTS = 100
_EVENT_BYTES = 200
_MAX_NAMES = 50
_MAX_NAME_BYTES = 600
_MAX_PENDING_EVENTS = 20
_NODE_EVENTS = (EventType.NODE_QUEUED, EventType.NODE_FAILED, EventType.NODE_RETRIED)


class EventLog:
    """Collects a run's status events, and the Kubernetes Events that wait to be posted."""

    def __init__(self, events: Sequence[Event], count: int) -> None:
        self.count = count
        self.pending_events: list[PendingEvent] = []
        self._of_nodes = deque(event for event in events if event.type in _NODE_EVENTS)
        self._of_run = deque(event for event in events if event.type not in _NODE_EVENTS)

    def record(self, now: float, event_type: EventType, nodes: Sequence[str] = (), **fields: Json) -> None:
        """Adds an event for the run's status, with its message and list of nodes cut to size."""
        self.count += 1
        shown = _first_names(nodes)
        if fields.get("message"):
            fields["message"] = first_line(fields["message"])
        cut = len(nodes) if len(shown) < len(nodes) else None
        event = Event(seq=self.count, time=now, type=event_type, nodes=shown or None, node_count=cut, **fields)
        (self._of_nodes if event_type in _NODE_EVENTS else self._of_run).append(event)
        if len(self._of_nodes) + len(self._of_run) > MAX_EVENTS:
            (self._of_nodes or self._of_run).popleft()

    def skip_dropped(self, count: int) -> int:
        """Returns how many of `count` node events in a row would be dropped at once, and counts those as recorded."""
        dropped = max(count - MAX_EVENTS, 0)
        self.count += dropped
        return dropped

    def notify(self, reason: str, message: str, *, warning: bool = False, droppable: bool = False) -> None:
        """Queues a Kubernetes Event.

        A `droppable` one is dropped when many are pending, so a thousand failures at once make only a few Events.
        """
        if not droppable or len(self.pending_events) < _MAX_PENDING_EVENTS:
            self.pending_events.append(PendingEvent(reason, message, warning))

    def events(self, room: int) -> list[Event]:
        """Returns, in order, the events that fit in `room` bytes. Run events and newer ones are preferred."""
        kept = []
        for event in [*reversed(self._of_run), *reversed(self._of_nodes)]:
            room -= _EVENT_BYTES + stored_size([event.nodes, event.message])
            if room < 0:
                break
            kept.append(event)
        return sorted(kept, key=lambda event: event.seq)


def _first_names(names: Sequence[str]) -> list[str]:
    shown: list[str] = []
    room = _MAX_NAME_BYTES
    for name in names[:_MAX_NAMES]:
        room -= len(name.encode())
        if room < 0 and shown:
            break
        shown.append(name)
    return shown
