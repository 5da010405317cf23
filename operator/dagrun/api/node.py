"""Defines a node of a run, and the fields that a node shares with `defaults` and `templates`."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from dagrun.api.base import AnyJson, AnyObject, Duration, Quantity, SpecModel, untyped

Count = Annotated[StrictInt, Field(ge=0)]
Positive = Annotated[StrictInt, Field(ge=1)]


class Trigger(StrEnum):
    ALL_SUCCEEDED = "AllSucceeded"
    NONE_FAILED = "NoneFailed"
    ANY_FAILED = "AnyFailed"
    ALWAYS = "Always"


class EnvVar(SpecModel):
    name: str
    """The variable's name."""
    value: str | None = None
    """Its value. `$(NAME)` refers to an earlier variable, as on a container."""
    value_from: AnyObject | None = None
    """Where to read the value, as on a container."""


class Resources(SpecModel):
    requests: dict[str, Quantity] | None = None
    """What the container needs. A DagQuota counts these."""
    limits: dict[str, Quantity] | None = None
    """What the container may use. A request that is not set equals its limit."""
    claims: list[AnyObject] | None = None
    """The pod's resource claims that the container uses."""


class RetryPolicy(SpecModel):
    delay: Duration | None = None
    """The wait before the first retry. Default 1s."""
    factor: Annotated[float, Field(ge=1, strict=True, allow_inf_nan=False)] | None = None
    """Each further wait is this many times the last. Default 2."""
    max_delay: Duration | None = None
    """The longest wait. Default 5m."""
    exit_codes: list[Annotated[StrictInt, Field(ge=1, le=255)]] | None = None
    """Retry only these exit codes. By default every exit code and timeout is retried."""
    disruptions: Count | None = None
    """Further attempts after an eviction, a preemption or a lost pod or Job; these spend no `retries`.
    Default 2; 0 suits work that must not repeat."""


class NodeBody(SpecModel):
    image: str | None = None
    """The container's image."""
    command: list[str] | None = None
    """As on a container. Not with `script`."""
    args: list[str] | None = None
    """As on a container. With `script`, the script's arguments."""
    script: str | None = None
    """Up to 120 KiB that reach the interpreter byte for byte. Not with `command`."""
    interpreter: Annotated[str | list[str], untyped()] | None = None
    """The program that runs `script`, as words or a list: `python3`, `[bash, -eu]`. It gets the script as a file,
    or as an argument if its last word is `-c`, or `-e` and it is no shell. Default: `sh`, stopping at the first
    failing command."""
    env: list[EnvVar] | None = None
    """As on a container. Merges by name."""
    env_from: list[AnyObject] | None = None
    """As on a container."""
    resources: Resources | None = None
    """As on a container. Merges by resource."""
    service_account_name: str | None = None
    """As on a pod."""
    pod_template: AnyObject | None = None
    """Any PodTemplateSpec; the node's container is the one named `main`. Merges as a strategic merge patch."""
    inputs: dict[str, str] | None = None
    """Environment variable name to CEL expression. Strings arrive as they are, other values as JSON. Merges by name."""
    condition: Annotated[str | StrictBool, untyped()] | None = None
    """A CEL boolean, evaluated when the trigger is met. False skips the node.
    With `forEach`, a condition that reads `item` or `index` skips single items."""
    trigger: Trigger | None = None
    """Which outcomes of its dependencies let the node run. Default AllSucceeded."""
    for_each: Annotated[str | Count | list[AnyJson], untyped()] | None = None
    """A CEL list or count, or a plain one: an item node `name[i]` runs for each element.
    The node's result is the list of their results."""
    max_parallel: Positive | None = None
    """With `forEach`: how many items may be queued or resident at once."""
    timeout: Duration | None = None
    """The limit for one attempt, from the container's start."""
    start_timeout: Duration | None = None
    """The limit from the Job's creation to the container's start. Default 30m."""
    retries: Count | None = None
    """Further attempts after a failure. Default 0."""
    retry_policy: RetryPolicy | None = None
    """The waits between attempts, and which endings are retried."""
    allow_failure: StrictBool | None = None
    """A failure shows as Failed, but counts as success for dependents and for the run."""


class Node(NodeBody):
    name: str
    """Any printable text of 1 to 253 characters, unique in the run."""
    depends_on: list[str] | None = None
    """The nodes that must end before this one."""
    template: str | None = None
    """A key of `templates`. The node's own fields override it, and it overrides `defaults`."""
    parallel_with: list[str] | None = None
    """Nodes that start together with this one: the group gets all its slots or none."""
