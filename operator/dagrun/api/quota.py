"""Defines DagQuota, which caps what a namespace runs at once and shows the queue of waiting nodes."""

import re
from typing import Annotated

from pydantic import Field, StrictBool, field_validator

from dagrun.api.base import IntOrString, Model, Quantity, SpecModel, Time, parse_quantity
from dagrun.api.status import Condition

NODES = "nodes"
REQUESTS_PREFIX = "requests."
_CAP = re.compile(r"nodes|requests\.(cpu|memory|ephemeral-storage|hugepages-\w+|[-a-z0-9.]+/[-\w.]+)")


class DagQuotaSpec(SpecModel):
    hard: dict[str, Quantity] | None = None
    """The caps on residents: `nodes`, and `requests.` with `cpu`, `memory`, `ephemeral-storage`, `hugepages-<size>` or
    an extended resource."""
    suspend: StrictBool | None = None
    """Holds the queue: nothing new is admitted in the namespace."""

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


class QueueEntry(Model):
    run: str
    """The DagRun that waits."""
    node: str
    """The node that waits; for a group, its first member."""
    size: int = 1
    """How many nodes start with this entry."""
    since: Time
    """When it began to wait."""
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
    conditions: list[Condition] | None = None
    """Ready and Stalled. A quota that is not valid is Stalled, and holds the queue until it is corrected."""
