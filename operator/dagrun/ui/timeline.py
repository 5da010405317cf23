"""Works out where a run's time went: the stages of each node, and the chain of nodes that decided the run's length.

A list of stages has no gaps, since each stage lasts until the next begins. So they always add up to the whole.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import accumulate, pairwise
from typing import NamedTuple

from dagrun.api.phases import NodeKind, NodePhase
from dagrun.api.status import NodeStatus
from dagrun.client.graph import Graph
from dagrun.client.history import AttemptHistory
from dagrun.client.nodes import parts_of
from dagrun.definition import graph as graphs


class Stage(StrEnum):
    """Names what a node spends time on, in order from the furthest from running to running.

    The page has their names, in static/js/run/stages.js.
    """

    DEPENDENCIES = "dependencies"
    HELD = "held"
    UNRECORDED = "unrecorded"
    BACKOFF = "backoff"
    QUEUED = "queued"
    STARTING = "starting"
    RUNNING = "running"


class Mark(NamedTuple):
    """The moment at which a stage begins."""

    at: float
    stage: Stage
    outcome: NodePhase | None = None
    """For a running stage, the phase of its attempt."""


class Timeline:
    def __init__(self, rows: Sequence[NodeStatus], graph: Graph, started_at: float, history: AttemptHistory) -> None:
        self._rows = {row.name: row for row in rows}
        self._parts = {name: parts for name, parts in parts_of(rows).items() if parts}
        self._containers = {part.name: name for name, parts in self._parts.items() for part in parts}
        self._edges = {
            name: [each for each in vertex.depends_on if each in self._rows]
            for name, vertex in graph.nodes.items()
            if name in self._rows
        }
        self._started_at, self._history = started_at, history
        self.ready_at: Mapping[str, float] = self._ready_times()
        """When each node's last dependency ended. A node that still waits for one has no entry."""
        self.stages = {row.name: self._own_stages(row) for row in rows if row.name not in self._parts}
        """Each node's stages, from the run's start. The last stage lasts until the node's end, or until now."""
        for name in sorted(self._parts, key=len, reverse=True):
            self.stages[name] = self._furthest_stages(self._parts[name])

    def critical_path(self, now: float, within: str | None = None) -> list[str]:
        """Returns the chain of nodes that leads to what ended last or is still under way.

        A fan-out is on it as its last item, and a sub-graph as its own such chain.
        """
        if within is not None and self._rows[within].items:
            chain = [max(self._parts[within], key=self._lateness).name]
        else:
            edges = {name: each for name, each in self._edges.items() if self._containers.get(name) == within}
            spent = {name: self._spent(self._rows[name], now) for name in edges}
            chain = [name for name in graphs.critical_path(edges, spent) if spent[name]]
        return [each for name in chain for each in (self.critical_path(now, name) if name in self._parts else [name])]

    def path_stages(self, path: Sequence[str]) -> list[Mark]:
        """Returns the stages of the whole run: each moment belongs to the node of the path that had the turn."""
        marks, start = [], self._started_at
        for name in path:
            end, own = self._released(self._rows[name], math.inf), self.stages[name]
            for mark, until in _within(own, start, end):
                if mark.stage is Stage.HELD and (fan_out := self._fan_out_around(name)):
                    # What holds an item back is the other items, so their stages say where that time went.
                    marks += [each for each, _ in _within(self.stages[fan_out], mark.at, until)]
                else:
                    marks.append(mark)
            start = max(start, end)
        marks += [Mark(start, Stage.HELD)] if start < math.inf else []
        return _tidy([Mark(each.at, Stage.HELD if each.stage is Stage.DEPENDENCIES else each.stage) for each in marks])

    def _fan_out_around(self, name: str) -> str | None:
        if self._rows[name].kind in (NodeKind.APPROVAL, NodeKind.WAIT):
            return None
        container = self._containers.get(name)
        while container and not self._rows[container].items:
            container = self._containers.get(container)
        return container

    def _own_stages(self, row: NodeStatus) -> list[Mark]:
        ready_at = math.inf if row.phase is NodePhase.SKIPPED else self.ready_at.get(row.name, math.inf)
        marks: list[Mark] = []
        idle_since, number, failed = self._started_at, 0, False

        def wait(until: float, attempts_before: int) -> None:
            stage = Stage.UNRECORDED if attempts_before > number else Stage.BACKOFF if failed else Stage.HELD
            if ready_at > idle_since:
                marks.append(Mark(idle_since, Stage.DEPENDENCIES))
            if ready_at < until:
                marks.append(Mark(max(ready_at, idle_since), stage))

        for attempt in self._history.timed(row):
            queued_at = attempt.queued_at or idle_since
            wait(queued_at, attempt.number - 1)
            marks.append(Mark(queued_at, Stage.QUEUED))
            marks += [Mark(attempt.admitted_at, Stage.STARTING)] if attempt.admitted_at else []
            marks += [Mark(attempt.started_at, Stage.RUNNING, attempt.phase)] if attempt.started_at else []
            if attempt.finished_at is None:
                return _tidy(marks)
            idle_since, number = attempt.finished_at, attempt.number
            failed = attempt.phase in (NodePhase.FAILED, NodePhase.CANCELLED)
        if idle_since < (end := self._end(row, math.inf)):
            wait(end, row.attempt or 0 if row.has_pod else 0)
        return _tidy(marks)

    def _furthest_stages(self, items: Sequence[NodeStatus]) -> list[Mark]:
        """Returns the stages of a fan-out or a sub-graph: at each moment, that of the part which was furthest along."""
        changes: defaultdict[float, list[tuple[Stage, int]]] = defaultdict(list)
        for item in items:
            end = self._end(item, math.inf)
            marks = self.stages[item.name]
            for place, (at, stage, _) in enumerate(marks, start=1):
                changes[at].append((stage, 1))
                changes[marks[place].at if place < len(marks) else max(end, at)].append((stage, -1))
        changes.pop(math.inf, None)
        present, merged = dict.fromkeys(reversed(Stage), 0), list[Mark]()
        for moment in sorted(changes):
            for stage, step in changes[moment]:
                present[stage] += step
            furthest = next(filter(present.get, present), Stage.HELD)
            if not merged or merged[-1].stage is not furthest:
                merged.append(Mark(moment, furthest))
        return merged

    def _ready_times(self) -> dict[str, float]:
        ready: dict[str, float] = {}
        for name in sorted(self._rows, key=len):  # A container's name is shorter than those of its parts.
            container = self._containers.get(name)
            start = self._started_at if container is None else ready.get(container)
            ends = [self._released(self._rows[each], math.inf) for each in self._edges.get(name, ())]
            if start is not None and math.inf not in ends and (container or name in self._edges):
                ready[name] = max([start, *ends])
        return ready

    def _released(self, row: NodeStatus, now: float) -> float:
        """Returns when the node's dependents could start, which for a service is when it was ready."""
        return row.started_at if row.ip and row.started_at else self._end(row, now)

    @staticmethod
    def _end(row: NodeStatus, now: float) -> float:
        return (row.finished_at or 0) if row.phase.ended else now

    def _lateness(self, item: NodeStatus) -> tuple[float, bool]:
        return self._end(item, math.inf), item.phase.active

    def _spent(self, row: NodeStatus, now: float) -> int:
        # A skip can be put off until the run is quiet, and holds nothing up.
        idle = row.phase is NodePhase.SKIPPED or (row.phase is NodePhase.PENDING and not row.attempt)
        if row.name not in self.ready_at or idle:
            return 0
        # In whole milliseconds, so that chains that reach the same moment tie exactly and the path does not flicker.
        return max(round(self._released(row, now) * 1000) - round(self.ready_at[row.name] * 1000), 0)


def summed(marks: Sequence[Mark]) -> list[Mark]:
    """Returns a short list with the same time in each stage and the same last stage, for a view of the sums alone."""
    seconds: defaultdict[Stage, float] = defaultdict(float)
    for mark, following in pairwise(marks):
        seconds[mark.stage] += following.at - mark.at
    starts = accumulate(seconds.values(), initial=marks[0].at if marks else 0)
    return [*map(Mark, starts, seconds), *marks[-1:]]


def _within(marks: Sequence[Mark], start: float, end: float) -> Iterator[tuple[Mark, float]]:
    """Yields the part of each stage that lies between the two moments, with its end."""
    for mark, following in zip(marks, [*(each.at for each in marks[1:]), end], strict=False):
        if (at := max(mark.at, start)) < (until := min(following, end)):
            yield Mark(at, mark.stage, mark.outcome), until


def _tidy(marks: Sequence[Mark]) -> list[Mark]:
    """Drops the stages that took no time, and joins neighbours that are alike."""
    tidy: list[Mark] = []
    for mark in marks:
        if tidy and mark.at <= tidy[-1].at:
            mark = mark._replace(at=tidy.pop().at)
        if not tidy or tidy[-1][1:] != mark[1:]:
            tidy.append(mark)
    return tidy
