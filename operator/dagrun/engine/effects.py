"""What the engine asks of the cluster. Each is carried out until it is answered or has lost its purpose."""

from dataclasses import dataclass

from dagrun.definition.model import Work
from dagrun.engine.attempt_state import AttemptState
from dagrun.engine.facts import AttemptId, RunId, StopCause


@dataclass(frozen=True, slots=True)
class Launch:
    """Create the attempt's Job. Its slot is reserved already."""

    attempt: AttemptState
    work: Work
    """As it was admitted: resources that are tuned meanwhile were not counted."""


@dataclass(frozen=True, slots=True)
class Abandon:
    """Give up creating the attempt's Job, which no node waits for any longer."""

    attempt: AttemptState


@dataclass(frozen=True, slots=True)
class Stop:
    """End the attempt's containers, and keep its Job as the record of why."""

    attempt: AttemptState
    cause: StopCause
    pods: tuple[str, ...]
    """The pods to end in place, so that their logs stay."""
    whole_job: bool
    """Disable the Job instead, which deletes its pods: there is no log to keep, and nothing more may start."""


@dataclass(frozen=True, slots=True)
class Read:
    """Read the attempt's Job and pods directly."""

    attempt: AttemptId


@dataclass(frozen=True, slots=True)
class ReadLog:
    attempt: AttemptId
    pod: str
    container: str


@dataclass(frozen=True, slots=True)
class Store:
    """The run may have changed."""

    run: RunId


@dataclass(frozen=True, slots=True)
class Load:
    """An ended run that is not in memory has something due."""

    run: RunId


@dataclass(frozen=True, slots=True)
class Crashed:
    """The engine failed on this run, and has put it aside so that the others go on."""

    run: RunId
    error: Exception


Effect = Launch | Abandon | Stop | Read | ReadLog | Store | Load | Crashed
