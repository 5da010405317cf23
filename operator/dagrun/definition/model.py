"""A definition once it is resolved: valid, with templates merged in and defaults filled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dagrun.api.base import JsonObject
from dagrun.api.node import Trigger
from dagrun.api.spec import FailurePolicy, KeepJobs, OnChange, Workspace
from dagrun.definition.problems import Problem

if TYPE_CHECKING:  # The client reads a Source, and need not wait for the expression runtime to load.
    from dagrun.definition.cel.expressions import Expression

DEFAULT_RETENTION = 7 * 86400.0
DEFAULT_START_TIMEOUT = 30 * 60.0


@dataclass(frozen=True, slots=True)
class Retries:
    limit: int = 0
    delay: float = 1.0
    factor: float = 2.0
    max_delay: float = 300.0
    exit_codes: frozenset[int] | None = None
    disruptions: int = 2


@dataclass(frozen=True, slots=True)
class Work:
    """What a node's Job runs. Nodes may share one, so nobody changes it."""

    pod: JsonObject
    """A PodTemplateSpec whose first container is `main`, with the node's container fields merged in."""
    script: str | None
    interpreter: tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class NodeDefinition:
    name: str
    index: int
    """Its place in the declaration."""
    wave: int
    depends_on: tuple[str, ...]
    """Without repeats."""
    group: tuple[str, ...]
    """Its whole `parallelWith` group in declaration order, itself included; empty if it has none."""
    trigger: Trigger
    condition: "Expression | None"
    for_each: "Expression | None"
    inputs: Mapping[str, "Expression"]
    work: Work
    allow_failure: bool
    max_parallel: int | None
    timeout: float | None
    start_timeout: float
    retries: Retries
    digest: str
    """Changes exactly when an amendment must rerun the node for its own sake: with its fields (tuning aside),
    its dependencies, its group, the workspace, or the value of a param that it reads."""


@dataclass(frozen=True, slots=True)
class CleanUp:
    retention: float = DEFAULT_RETENTION
    keep_jobs: KeepJobs = KeepJobs.ALL
    delete_after: float | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """What a definition was resolved from. This is what a run stores."""

    spec: JsonObject
    """The run's spec without `suspend`, `cancel` and `requests`."""
    template: JsonObject | None
    """The spec of the DagTemplate that `from` names, as the run first read it."""


@dataclass(frozen=True, slots=True)
class Definition:
    source: Source
    fingerprint: str
    nodes: Mapping[str, NodeDefinition]
    """In declaration order."""
    params: JsonObject
    workspace: Workspace | None
    max_parallel: int | None
    timeout: float | None
    failure_policy: FailurePolicy
    on_change: OnChange
    key: str | None
    clean_up: CleanUp

    @property
    def warnings(self) -> tuple[Problem, ...]:
        """What the definition will not do as its author expects. Each read works this out anew, in linear time."""
        from dagrun.definition.warnings import run_warnings

        return tuple(run_warnings(self.source.spec, self.source.template))
