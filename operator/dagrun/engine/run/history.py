"""Defines the state that a run hands to each new frontier."""

from dataclasses import dataclass

from dagrun.api.phases import Halt
from dagrun.engine.events import EventLog
from dagrun.engine.facts import RunId
from dagrun.engine.nodes.waves import Waves


@dataclass(slots=True)
class History:
    """Holds what a run keeps when its frontier is rebuilt: its events, its waves and whether it ever had a Job."""

    run: RunId
    event_log: EventLog
    waves: Waves
    had_job: bool = False


@dataclass(frozen=True, slots=True)
class Mode:
    """Says what holds a frontier back. A new mode builds a new frontier from the same rows."""

    suspended: bool = False
    halt: Halt | None = None
    halted_at: float = 0.0
    frozen: frozenset[str] = frozenset()
    """The declared nodes that an amendment is about to change."""
