"""What the tasks of one namespace work with."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from dagrun.api.base import JsonObject
from dagrun.controller.runs.backoff import SharedBackoff
from dagrun.controller.runs.pending_creates import PendingCreates
from dagrun.controller.runs.write_limiter import WriteLimiter
from dagrun.controller.runtime.tasks import Tasks
from dagrun.engine.scheduler import Scheduler
from dagrun.kube.api import Api
from dagrun.kube.kinds import Kind

_CREATES_AT_ONCE = 32
_WRITES_AT_ONCE = 4
_OTHER_CALLS_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class Leadership:
    """What one term of one leader has."""

    api: Api
    identity: str
    clock: Callable[[], float]
    lease: str | None = None
    """The Lease that it holds, as `namespace/name`."""
    draining: asyncio.Event = field(default_factory=asyncio.Event)
    """The term is about to end: decide nothing more, and store what is known."""


@dataclass(frozen=True, slots=True)
class Services:
    namespace: str
    leadership: Leadership
    scheduler: Scheduler
    tasks: Tasks
    wake: Callable[[], None]
    """Asks for a pass of the scheduler."""
    report: Callable[[Kind, JsonObject], None]
    """Takes in an object that a call returned, as if a watch had."""
    # Separate limits, so that neither status writes nor clean-up ever stand in front of a Job.
    creates: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CREATES_AT_ONCE))
    writes: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_WRITES_AT_ONCE))
    other_calls: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_OTHER_CALLS_AT_ONCE))
    write_limiter: WriteLimiter = field(default_factory=WriteLimiter)
    pending_creates: PendingCreates = field(default_factory=PendingCreates)
    job_quota: SharedBackoff = field(default_factory=SharedBackoff)
    """Holds back the namespace's creates while a ResourceQuota refuses Jobs."""

    @property
    def api(self) -> Api:
        return self.leadership.api

    def now(self) -> float:
        return self.leadership.clock()
