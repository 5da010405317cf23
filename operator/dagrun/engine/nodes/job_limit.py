"""Keeps the Jobs of a large run from piling up in the cluster, and so in etcd and in the operator's memory."""

from collections.abc import Sized

from dagrun.api.phases import NodePhase
from dagrun.api.waits import OF_LARGE_RUN
from dagrun.engine.nodes.table import NodeTable
from dagrun.engine.queueing.usage import Usage

MOST_STARTING = 1000
# This includes the Jobs that failed nodes keep, so it must stay well above `KEPT_FAILURES`.
MOST_ENDED = 3000


class JobLimit:
    """Says when a large run has too many Jobs that have not started, or that have ended and are not gone."""

    def __init__(self, usage: Usage, run_uid: str, table: NodeTable, unclaimed: Sized) -> None:
        """The `unclaimed` attempts do not count: their Jobs are only deleted once the run has gone on."""
        self._usage = usage
        self._run_uid = run_uid
        self._table = table
        self._unclaimed = unclaimed

    @property
    def cause(self) -> str | None:
        """Says why the run gets no further Job for now, or returns None if it may have one."""
        if self._usage.ended(self._run_uid) - len(self._unclaimed) >= MOST_ENDED:
            return f"waits for ended Jobs and their pods to be deleted; {OF_LARGE_RUN} keeps at most {MOST_ENDED}"
        if self._table.counts[NodePhase.STARTING] >= MOST_STARTING:
            return f"waits for earlier Jobs to start; {OF_LARGE_RUN} starts at most {MOST_STARTING} at once"
        return None
