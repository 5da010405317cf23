"""Defines DagQuota, which caps what a namespace runs at once and shows the queue of waiting nodes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Annotated, Self

from pydantic import Field, StrictBool, ValidationInfo, field_validator

from dagrun.api.base import IntOrString, Model, Quantity, SpecModel, Time, parse_quantity
from dagrun.api.names import is_label_key
from dagrun.api.node import Priority
from dagrun.api.status import Condition

NODES = "nodes"
REQUESTS_PREFIX = "requests."
_CAP = re.compile(r"nodes|requests\.(cpu|memory|ephemeral-storage|hugepages-\w+|[-a-z0-9.]+/[-\w.]+)")


_BY_RUN = ("Run", "run")


class QueueOrder(StrEnum):
    FIFO = "FIFO"
    FAIR_SHARE = "FairShare"


class DagQuotaSpec(SpecModel):
    hard: dict[str, Quantity] | None = None
    """The caps on residents: `nodes`, and `requests.` with `cpu`, `memory`, `ephemeral-storage`, `hugepages-<size>` or
    an extended resource."""
    suspend: StrictBool | None = None
    """Holds the queue: nothing new is admitted in the namespace."""
    order: QueueOrder | None = None
    """Who goes first among equal priorities. FIFO, the default: who was denied first.
    FairShare: who holds the smallest share of the caps."""
    share_by: str | None = None
    """With FairShare: the label whose value says which runs have one share. By default each run has its own."""
    max_priority: Priority | None = None
    """A higher priority counts as this one."""

    @field_validator("share_by")
    @classmethod
    def _check_share_by(cls, label: str | None, info: ValidationInfo) -> str | None:
        if label is not None and info.data.get("order", QueueOrder.FAIR_SHARE) is not QueueOrder.FAIR_SHARE:
            raise ValueError("needs order: FairShare")
        if label is not None and not is_label_key(label):
            raise ValueError("must be the key of a label of the runs, such as team or example.com/team")
        return label

    @field_validator("hard")
    @classmethod
    def _check_caps(cls, hard: dict[str, Quantity] | None) -> dict[str, Quantity] | None:
        for name, amount in (hard or {}).items():
            if not _CAP.fullmatch(name):
                raise ValueError(
                    f"{name!r} cannot be capped; use nodes, requests.cpu, requests.memory "
                    "or an extended resource such as requests.nvidia.com/gpu"
                )
            if name == NODES and parse_quantity(amount) % 1000:
                raise ValueError(f"nodes must be a whole number, not {amount!r}")
        return hard


@dataclass(frozen=True, slots=True)
class QueuePolicy:
    """Says how a namespace's queue is ordered."""

    is_fair: bool = False
    label: str | None = None
    """The label that runs share by; None if each run has its own share."""
    max_priority: int | None = None

    @classmethod
    def of(cls, spec: DagQuotaSpec) -> Self:
        label = None if spec.share_by in _BY_RUN else spec.share_by
        return cls(spec.order is QueueOrder.FAIR_SHARE, label, spec.max_priority)

    @classmethod
    def merged(cls, policies: Sequence[Self]) -> Self:
        """Returns the first order that is FairShare, with the lowest `maxPriority`."""
        lowest = min((each.max_priority for each in policies if each.max_priority is not None), default=None)
        return replace(next((each for each in policies if each.is_fair), cls()), max_priority=lowest)

    def priority(self, written: int) -> int:
        return written if self.max_priority is None else min(written, self.max_priority)

    def share_of(self, run: str, labels: Mapping[str, str]) -> str:
        """Names the share that a run belongs to. Under FIFO all runs have one."""
        if not self.is_fair:
            return ""
        if self.label is None:
            return run
        return f"{self.label}={labels[self.label]}" if labels.get(self.label) else f"(no {self.label})"


class Share(Model):
    name: str
    """A run's name, or `label=value`."""
    percent: float
    """How much it holds of the cap of which it holds most."""


class QueueEntry(Model):
    run: str
    """The DagRun that waits."""
    node: str
    """The node that waits; for a group, its first member."""
    size: int = 1
    """How many nodes start with this entry."""
    since: Time
    """When it began to wait."""
    priority: int | None = None
    """Its priority under `maxPriority`, unless that is 0."""
    share: str | None = None
    """Under FairShare, the share that it belongs to."""
    message: str | None = None
    """What it waits for."""


class Holder(Model):
    run: str
    """The DagRun, which may have been deleted since."""
    node: str
    """The node whose attempt is resident."""
    job: str
    """That attempt's Job."""


class QuotaStatus(Model):
    observed_generation: Annotated[int, Field(json_schema_extra={"x-keep-default": True})] = -1
    """The generation of the spec that this status answers."""
    hard: dict[str, IntOrString] | None = None
    """The caps in force."""
    used: dict[str, IntOrString] | None = None
    """What the residents of the namespace use of each cap."""
    queued: int | None = None
    """How many nodes wait."""
    queue: list[QueueEntry] | None = None
    """The first 20 entries of the queue."""
    holders: list[Holder] | None = None
    """The first 20 residents."""
    shares: list[Share] | None = None
    """Under FairShare, the 500 largest shares."""
    conditions: list[Condition] | None = None
    """Ready and Stalled. A quota that is not valid is Stalled, and holds the queue until it is corrected."""
