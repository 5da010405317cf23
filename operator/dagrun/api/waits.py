"""Puts each `WaitReason` in words: for a row's message, and for the command and the dashboard."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import assert_never

from dagrun.api.messages import some
from dagrun.api.phases import WaitReason

SUSPENDED = "the run is suspended"
WAITS_FOR_WORKER = "waits for a free worker"
OF_LARGE_RUN = "a run of this size"
"""Is in the message of a node that waits for its own run's Jobs, and not for a slot."""
_OUTRANKS_SUSPEND = (WaitReason.AMENDMENT, WaitReason.PREVIOUS_ATTEMPT, WaitReason.FAILED_DEPENDENCY)


@dataclass(frozen=True, slots=True)
class Wait:
    """Holds why a Pending node waits, with those particulars that its reader knows."""

    reason: WaitReason
    suspended: bool = False
    """Whether the run is suspended."""
    nodes: Sequence[str] = ()
    """The dependency that failed, the members of its group that are not ready, its service, or who lacks a lock."""
    awaited: Sequence[str] = ()
    """The nodes that those members wait for."""
    limit: int | None = None
    """The `maxParallel` that holds it."""
    in_use: int = 0
    """How many nodes count against that limit."""
    fan_out: str | None = None
    """The fan-out or sub-graph whose limit it is; None for the run's."""
    cause: str | None = None
    """What is wrong with the store, or which equal node runs."""

    def message(self) -> str:
        """Returns the words for the row's `message`."""
        if self.suspended and self.reason not in _OUTRANKS_SUSPEND:
            return SUSPENDED
        match self.reason:
            case WaitReason.AMENDMENT:
                return "waits for an amendment that changes it"
            case WaitReason.PREVIOUS_ATTEMPT:
                return "waits for its previous attempt to stop"
            case WaitReason.FAILED_DEPENDENCY:
                return f"will be skipped once the run is quiet, unless {some(self.nodes) or 'a dependency'} is revived"
            case WaitReason.GROUP:
                return "waits for its group" + (f": {some(self.nodes)}" if self.nodes else "")
            case WaitReason.SERVICE:
                return f"waits for {f'the service {some(self.nodes)}' if self.nodes else 'a service'} to be ready"
            case WaitReason.BACKLOG:
                return "waits for the nodes of earlier items to get their slots"
            case WaitReason.SUB_GRAPH:
                return "waits for its sub-graph to start again"
            case WaitReason.FAN_OUT_MAX_PARALLEL | WaitReason.SUB_GRAPH_MAX_PARALLEL | WaitReason.MAX_PARALLEL:
                return "held by maxParallel" + (f": {self.limit}" if self.limit else "")
            case WaitReason.LOCK:
                return "waits for a lock"
            case WaitReason.ENCLOSING_LOCK:
                return f"waits for {some(self.nodes) or 'the run'} to get its lock"
            case WaitReason.EARLIER_ITEM:
                return f"waits for {some(self.nodes) or 'an earlier item'} to get the lock first"
            case WaitReason.CACHE:
                return f"waits for the cache: {self.cause}" if self.cause else "waits for the cache to answer"
            case WaitReason.EQUAL_NODE:
                return f"waits for the outcome of {self.cause or 'another node'}, which does the same work"
            case WaitReason.READY:
                return "waits for the Jobs ahead of it to be created"
            case _:
                assert_never(self.reason)

    def explanation(self) -> str | None:
        """Returns the fuller words of the command and the dashboard, or None where they would add nothing."""
        if self.reason is WaitReason.FAILED_DEPENDENCY and self.nodes:
            return f"{self.nodes[0]} failed; retry it, or this node will be skipped"
        if self.reason is WaitReason.GROUP and self.awaited:
            return f"starts together with {some(self.nodes)}, still waiting for {some(self.awaited)}"
        if self.suspended and self.reason not in _OUTRANKS_SUSPEND:
            return SUSPENDED
        if self.limit:
            holder = "the run's maxParallel" if self.fan_out is None else f"maxParallel of {self.fan_out}"
            return f"held by {holder}: {self.in_use} of {self.limit} in use"
        return None
