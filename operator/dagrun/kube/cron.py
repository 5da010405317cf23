"""Reads CronDagRuns and their runs for the planner, and builds the DagRun for a scheduled time."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from dagrun.api.base import JsonObject, format_time
from dagrun.api.cron import CronDagRunSpec, CronStatus, Period, Periods
from dagrun.api.names import GROUP, label_value, short_hash
from dagrun.api.phases import RunPhase
from dagrun.definition.check import check_object
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.kube.kinds import CRON, RUN
from dagrun.kube.metadata import controller_of, seconds

LABEL_CRON = f"{GROUP}/cron"
LABEL_CRON_UID = f"{GROUP}/cron-uid"
LABEL_STARTED_BY = f"{GROUP}/started-by"
# With the minute after it, a run's name still fits a label.
_LONGEST_PREFIX = 52


class StartedBy(StrEnum):
    """Names the command that has started a run outside its schedule."""

    SUBMIT = "submit"
    BACKFILL = "backfill"


@dataclass(frozen=True, slots=True)
class ScheduledRun:
    """Holds what the planner needs to know of a run that a CronDagRun created."""

    name: str
    uid: str
    version: int
    scheduled_at: float
    outcome: RunPhase | None = None
    """Its final phase; None while it is live, or has an edit or a request that is not answered yet."""
    finished_at: float | None = None
    cancelled: bool = False
    started_by: StartedBy | None = None
    kept_until: float = 0.0
    """A backfilled run is older than the history that is kept, so it stays until its retention is over."""

    @property
    def is_regular(self) -> bool:
        return self.started_by is None

    @property
    def may_be_replaced(self) -> bool:
        """Returns whether `concurrencyPolicy: Replace` cancels it. No later run does the work of a backfilled one."""
        return not self.cancelled and self.started_by is not StartedBy.BACKFILL


def _second_of(run: JsonObject) -> int:
    """Returns the second within the minute for which a run was scheduled. Only `@every` gives another than 0."""
    params = (run.get("spec") or {}).get("params")
    found = re.search(r":([0-5][0-9])Z$", str(params.get("scheduledTime"))) if isinstance(params, dict) else None
    return int(found[1]) if found else 0


def scheduled_run(run: JsonObject) -> tuple[str, ScheduledRun] | None:
    """Returns the UID of the CronDagRun that made the run, and the run; None if no CronDagRun made it.

    The scheduled minute is read from the run's name, which no one can edit.
    """
    metadata, status = run["metadata"], run.get("status") or {}
    owner, minute = controller_of(metadata, CRON), metadata["name"].rpartition("-")[2]
    label = (metadata.get("labels") or {}).get(LABEL_STARTED_BY)
    started_by = next((each for each in StartedBy if each == label), None)
    is_by_hand = started_by is StartedBy.SUBMIT
    if owner is None or not (minute.isdigit() or is_by_hand):
        return None
    phase = RunPhase(status.get("phase", RunPhase.PENDING))
    ended = phase.ended and status.get("observedGeneration") == metadata["generation"]
    return owner["uid"], ScheduledRun(
        name=metadata["name"],
        uid=metadata["uid"],
        version=int(metadata["resourceVersion"]),
        scheduled_at=seconds(metadata["creationTimestamp"]) if is_by_hand else int(minute) * 60 + _second_of(run),
        outcome=phase if ended else None,
        finished_at=seconds(status["finishedAt"]) if ended and "finishedAt" in status else None,
        cancelled=(run.get("spec") or {}).get("cancel") is True,
        started_by=started_by,
        kept_until=seconds(status["expiresAt"]) if started_by is StartedBy.BACKFILL and "expiresAt" in status else 0,
    )


@dataclass(frozen=True, slots=True)
class CronDocument:
    """Holds one version of a CronDagRun, and parses its spec and status on demand."""

    namespace: str
    name: str
    uid: str
    generation: int
    version: int
    created_at: float
    deleted: bool
    _body: JsonObject

    @classmethod
    def of(cls, cron: JsonObject) -> "CronDocument":
        metadata = cron["metadata"]
        identity = metadata["namespace"], metadata["name"], metadata["uid"], metadata["generation"]
        version, created_at = int(metadata["resourceVersion"]), seconds(metadata["creationTimestamp"])
        return cls(*identity, version, created_at, "deletionTimestamp" in metadata, cron)

    @property
    def selector(self) -> str:
        """Returns the label selector for its runs."""
        return f"{LABEL_CRON_UID}={self.uid}"

    def status(self) -> CronStatus:
        return CronStatus.model_validate(self._body.get("status") or {})

    def had_runs(self) -> Periods:
        """Returns the times that have had a run. Earlier releases kept no record, and are taken to have missed none."""
        status = self.status()
        if status.had_runs is None and status.last_schedule_time is not None:
            return Periods(
                [Period(first=min(self.created_at, status.last_schedule_time), last=status.last_schedule_time)]
            )
        return Periods(status.had_runs or ())

    def own_runs(self, runs: Iterable[JsonObject]) -> list[ScheduledRun]:
        """Returns those of the runs that it owns, by their scheduled times."""
        found = filter(None, map(scheduled_run, runs))
        return sorted((run for owner, run in found if owner == self.uid), key=lambda run: run.scheduled_at)

    def spec(self) -> CronDagRunSpec:
        """Returns the validated spec, or raises InvalidDefinitionError.

        What depends on a DagTemplate is judged for each run, against the template as it is then.
        """
        if problems := check_object(self._body | {"kind": CRON.name}, lambda _: None):
            raise InvalidDefinitionError(problems)
        return CronDagRunSpec.model_validate(self._body["spec"])

    def run_name(self, scheduled_at: float) -> str:
        """Names the run for a scheduled time.

        The same time gives the same name, so the API server refuses a second run for it.
        """
        return f"{self._prefix}-{int(scheduled_at // 60)}"

    @property
    def _prefix(self) -> str:
        if len(self.name) <= _LONGEST_PREFIX:
            return self.name
        return f"{self.name[: _LONGEST_PREFIX - 11].rstrip('.-')}-{short_hash(self.name)}"

    def run_manifest(self, scheduled_at: float, started_by: StartedBy | None = None) -> JsonObject:
        """Builds the DagRun for a scheduled time.

        It inherits no label or annotation from the CronDagRun, whose own belong to whoever applies that.
        """
        template = self._body["spec"]["runTemplate"]
        written, spec = template.get("metadata") or {}, template["spec"]
        owner = {"apiVersion": CRON.api_version, "kind": CRON.name, "name": self.name, "uid": self.uid}
        labels = {LABEL_CRON: label_value(self.name), LABEL_CRON_UID: self.uid}
        labels |= {LABEL_STARTED_BY: started_by.value} if started_by else {}
        is_by_hand = started_by is StartedBy.SUBMIT
        metadata = {
            **({"generateName": f"{self._prefix}-now-"} if is_by_hand else {"name": self.run_name(scheduled_at)}),
            "labels": (written.get("labels") or {}) | labels,
            "annotations": written.get("annotations") or {},
            "ownerReferences": [owner | {"controller": True}],
        }
        params = (spec.get("params") or {}) | {"scheduledTime": format_time(scheduled_at)}
        return {
            "apiVersion": RUN.api_version,
            "kind": RUN.name,
            "metadata": metadata,
            "spec": spec | {"params": params},
        }
