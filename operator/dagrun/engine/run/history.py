"""What a run keeps while its executions come and go."""

from dataclasses import dataclass

from dagrun.api.phases import Halt
from dagrun.engine.events import EventLog
from dagrun.engine.facts import RunId
from dagrun.engine.nodes.waves import Waves


@dataclass(slots=True)
class History:
    run: RunId
    event_log: EventLog
    waves: Waves
    had_job: bool = False


@dataclass(frozen=True, slots=True)
class Mode:
    """What holds an execution back. A new mode makes a new execution from the same rows."""

    suspended: bool = False
    halt: Halt | None = None
    halted_at: float = 0.0
    frozen: frozenset[str] = frozenset()
    """The declared nodes that an amendment is about to change."""
