"""Reports a run's progress by wave. Waves only describe: nothing that admits a node reads them."""

from collections import Counter
from collections.abc import Sequence

from dagrun.api.phases import EventType, NodePhase
from dagrun.api.status import NodeStatus, WaveStatus
from dagrun.engine.events import EventLog
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.nodes.table import NodeTable
from dagrun.engine.work_budget import Sliced

_MAX_WAVES = 100


def _all_ended(counts: Counter[NodePhase]) -> bool:
    return not any(count for phase, count in counts.items() if not phase.ended)


class Waves:
    """Tracks when each wave started and finished, and records the events for that."""

    def __init__(self, event_log: EventLog, rows: Sequence[NodeStatus] = (), stored: Sequence[WaveStatus] = ()) -> None:
        self._event_log = event_log
        self._admitted: dict[int, list[str]] = {}
        # A status holds only some waves, so the rows stand in for the others.
        self._started: dict[int, float] = {}
        self._finished: dict[int, float] = {}
        for row in rows:
            if row.admitted_at is not None and not row.is_container:
                self._started[row.wave] = min(row.admitted_at, self._started.get(row.wave, row.admitted_at))
            if row.finished_at is not None:
                self._finished[row.wave] = max(row.finished_at, self._finished.get(row.wave, row.finished_at))
        for wave in stored:
            self._started |= {} if wave.started_at is None else {wave.index: wave.started_at}
            self._finished |= {} if wave.finished_at is None else {wave.index: wave.finished_at}
        for row in rows:
            if not row.phase.ended:
                self._finished.pop(row.wave, None)

    def admit(self, node: NodeState) -> None:
        """Notes an admitted node for the next WaveStarted event."""
        self._admitted.setdefault(node.row.wave, []).append(node.name)

    def report_started(self, now: float) -> None:
        for index, names in sorted(self._admitted.items()):
            self._started.setdefault(index, now)
            self._finished.pop(index, None)
            self._event_log.record(now, EventType.WAVE_STARTED, names, wave=index)
        self._admitted.clear()

    def report_completed(self, table: NodeTable, now: float) -> Sliced[None]:
        for index in sorted(table.changed_waves):
            if not _all_ended(table.waves[index]):
                self._finished.pop(index, None)
            elif index not in self._finished:
                self._finished[index] = now
                if index in self._started:
                    self._event_log.record(now, EventType.WAVE_COMPLETED, wave=index)
            yield 0.2
        table.changed_waves.clear()

    def statuses(self, table: NodeTable) -> list[WaveStatus]:
        """Returns at most 100 waves for the status, preferring those under way and then the latest finished."""

        def interest(index: int) -> tuple[int, int]:
            if index in self._finished:
                return 1, -index
            return (0, index) if index in self._started else (2, index)

        return [
            self._status(index, table.waves[index]) for index in sorted(sorted(table.waves, key=interest)[:_MAX_WAVES])
        ]

    def _status(self, index: int, counts: Counter[NodePhase]) -> WaveStatus:
        return WaveStatus(
            index=index,
            total=counts.total(),
            succeeded=counts[NodePhase.SUCCEEDED],
            failed=counts[NodePhase.FAILED],
            skipped=counts[NodePhase.SKIPPED],
            cancelled=counts[NodePhase.CANCELLED],
            started_at=self._started.get(index),
            finished_at=self._finished.get(index),
        )
