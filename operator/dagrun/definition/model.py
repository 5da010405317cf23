"""Defines the types of a resolved definition, which is valid and has its templates and defaults merged in."""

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
    """Describes what a node's Job runs. Several nodes may share one instance, so it must not be changed."""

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
    """The names of its dependencies, without repeats."""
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
    """A hash that changes exactly when an amendment must rerun the node for its own sake.

    It covers the node's fields (tuning aside), its dependencies, its group, the workspace, and the params that it
    reads.
    """


@dataclass(frozen=True, slots=True)
class CleanUp:
    retention: float = DEFAULT_RETENTION
    keep_jobs: KeepJobs = KeepJobs.ALL
    delete_after: float | None = None


@dataclass(frozen=True, slots=True)
class Source:
    """Holds the specs that a definition was resolved from. This is what a run stores."""

    spec: JsonObject
    """The run's spec without `suspend`, `cancel` and `requests`."""
    template: JsonObject | None
    """The spec of the DagTemplate that `from` names, as the run first read it."""


@dataclass(frozen=True, slots=True)
class Definition:
    source: Source
    fingerprint: str
    nodes: Mapping[str, NodeDefinition]
    """The nodes by name, in declaration order."""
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
        """The warnings about what the definition will not do as its author expects.

        Each read works them out anew, in linear time.
        """
        from dagrun.definition.warnings import run_warnings

        return tuple(run_warnings(self.source.spec, self.source.template))
