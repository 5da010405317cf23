"""Deletes the Jobs that a run's stored status has made needless, as far as the archive has their logs."""

import asyncio
from collections.abc import Callable, Iterable

from dagrun.api.phases import NodePhase
from dagrun.api.spec import KeepJobs
from dagrun.api.status import RunStatus
from dagrun.controller.data.log_archive import LogArchive
from dagrun.controller.runs.services import Services
from dagrun.controller.runs.warning_events import WarningEvents
from dagrun.controller.runtime.tasks import Tasks
from dagrun.engine.effects import Snapshot
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import JOB
from dagrun.kube.owner import Owner
from dagrun.store.errors import StoreError

# More than a run's creates, or a large run would mostly wait for its deletes.
_DELETES_AT_ONCE = 16
# A log that is on its way to the archive has arrived by then.
_ARCHIVE_PATIENCE = 10.0


class JobCleaner:
    """Deletes one run's Jobs, for `keepJobs: Failed`, for its workers, and because the run is large."""

    def __init__(
        self,
        services: Services,
        owner: Owner,
        stored: RunStatus,
        logs: LogArchive,
        warnings: WarningEvents,
        tasks: Tasks,
    ) -> None:
        self.on_archived: Callable[[], None] = lambda: None
        """Is called when Jobs that had to stay for the archive may go."""
        self._services = services
        self._owner = owner
        self._logs = logs
        self._warnings = warnings
        self._tasks = tasks
        self._deleted: set[str] = set()
        self._unarchived: set[str] = set()
        self._is_archiving = False
        # The succeeded Jobs of a run that was unloaded are not listed, so they may exist without being known.
        self._kept_all = stored.state is not None and stored.state.keep_jobs is KeepJobs.ALL

    async def clean(self, taken: Snapshot, gives_way: Callable[[], bool]) -> None:
        """Deletes the Jobs that may go now that this snapshot is stored. It stops early once `gives_way` is true."""
        needless = dict.fromkeys([*self._of_succeeded_rows(taken), *taken.spent_jobs])
        self._deleted &= needless.keys()
        due = [job for job in needless if job not in self._deleted]
        # A large run waits for its Jobs to go, so it cannot leave their logs until it has ended.
        self._unarchived = self._lacking_logs(due) if taken.is_large and not taken.ending else set()
        if self._unarchived and not self._is_archiving:
            self._is_archiving = True
            self._tasks.spawn(self._archive_logs())
        remaining = iter(due)

        async def delete_some() -> None:
            for job in remaining:
                await self._delete(job)
                if gives_way():
                    return

        deleting = [delete_some() for _ in due[:_DELETES_AT_ONCE]]
        for outcome in await asyncio.gather(*deleting, return_exceptions=True):
            if outcome is not None:
                raise outcome

    def _of_succeeded_rows(self, taken: Snapshot) -> Iterable[str]:
        if taken.status.state is None or taken.status.state.keep_jobs is not KeepJobs.FAILED:
            return ()
        rows = (each.first for each in taken.rows.ranges)
        jobs = (row.job for row in rows if row.job and row.phase is NodePhase.SUCCEEDED and not row.worker)
        return (job for job in jobs if self._kept_all or self._services.scheduler.has_job(job))

    def _may_delete(self, job: str) -> bool:
        return not self._services.scheduler.awaits_archive(self._owner.uid) or self._logs.has_logs(self._owner.uid, job)

    def _lacking_logs(self, jobs: Iterable[str]) -> set[str]:
        return {job for job in jobs if not self._may_delete(job) and self._services.scheduler.has_job(job)}

    async def _delete(self, job: str) -> None:
        if self._may_delete(job):
            await self._services.api.delete(JOB, self._services.namespace, job)
            self._deleted.add(job)

    async def _archive_logs(self) -> None:
        """Archives the logs that were missed when their pods ended, and tries until the store has them."""
        while waiting := self._unarchived:
            await asyncio.sleep(_ARCHIVE_PATIENCE)
            try:
                if lacking := self._lacking_logs(waiting):
                    await self._logs.store_jobs(self._owner, lacking)
            except (ApiError, StoreError) as error:
                self._warnings.post("ArchiveFailed", f"its ended Jobs stay until their logs are archived: {error}")
            else:
                break
        self._is_archiving = False
        self.on_archived()
