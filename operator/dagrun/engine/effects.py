"""Defines the effects that the engine asks the controller to carry out.

Each is pursued until it is answered or has lost its purpose.
"""

from dataclasses import dataclass

from dagrun.definition.model import Work
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import AttemptId, RunId, StopCause


@dataclass(frozen=True, slots=True)
class Launch:
    """Creates the attempt's Job, whose slot is reserved already."""

    attempt: AttemptState
    work: Work
    """The work as it was admitted. Resources that were tuned since then were not counted against the quota."""


@dataclass(frozen=True, slots=True)
class Abandon:
    """Gives up creating the attempt's Job, which no node waits for any longer."""

    attempt: AttemptState


@dataclass(frozen=True, slots=True)
class Stop:
    """Ends the attempt's containers, and keeps its Job as the record of why."""

    attempt: AttemptState
    cause: StopCause
    pods: tuple[str, ...]
    """The pods to end in place, so that their logs stay."""
    whole_job: bool
    """Disable the Job instead, which deletes its pods: there is no log to keep, and nothing more may start."""


@dataclass(frozen=True, slots=True)
class Read:
    """Reads the attempt's Job and pods from the API server, since a watch may lag."""

    attempt: AttemptId


@dataclass(frozen=True, slots=True)
class ReadLog:
    """Reads the end of a container's log, to explain a failure."""

    attempt: AttemptId
    pod: str
    container: str


@dataclass(frozen=True, slots=True)
class Store:
    """Writes the run's status, which may have changed."""

    run: RunId


@dataclass(frozen=True, slots=True)
class Load:
    """Loads an ended run back into memory, because its clean-up is due."""

    run: RunId


@dataclass(frozen=True, slots=True)
class Crashed:
    """Reports that the engine failed on a run. The run is unloaded and retried later, and the others go on."""

    run: RunId
    error: Exception


Effect = Launch | Abandon | Stop | Read | ReadLog | Store | Load | Crashed
