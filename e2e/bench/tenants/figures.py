"""Holds what one scenario measured, and compares it with the targets."""

from dataclasses import dataclass, field

MOST_STALL = 0.25
MOST_DELAY = 1.0
MOST_AFTER_START = 5.0
MOST_MEGABYTES = 400
MOST_TO_REFUSAL = 5.0
# Work in proportion to the whole run would give 10.
MOST_CPU_RATIO = 3.0

SAME, OTHER = "same namespace", "another namespace"


@dataclass(frozen=True)
class ControlCost:
    """The operator's CPU seconds for one action, on a small run and on one of ten times as many nodes."""

    action: str
    small: float
    large: float

    @property
    def holds(self) -> bool:
        return self.large <= MOST_CPU_RATIO * self.small


@dataclass(frozen=True)
class Refusal:
    limit: str
    seconds: float
    named: bool

    @property
    def holds(self) -> bool:
        return self.named and self.seconds <= MOST_TO_REFUSAL


@dataclass(frozen=True)
class UnreadableObject:
    description: str
    logged: bool
    counted: bool

    @property
    def holds(self) -> bool:
        return self.logged and self.counted


@dataclass
class Figures:
    """Times are in seconds. A small run that got no Job has an infinite time."""

    slowest_answer: float = 0
    stall: float = 0
    """The slowest answer of /healthz, without the waits for a core."""
    leases_lost: int = 0
    megabytes: float = 0
    beside: dict[str, list[float]] = field(default_factory=dict)
    """Each small run's time to its Job, by SAME and OTHER."""
    after_announcement: float = 0
    """The slowest of those, counted from when the API server told a watch of the run."""
    after_start: dict[str, float] = field(default_factory=dict)
    controls: list[ControlCost] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    unreadable: list[UnreadableObject] = field(default_factory=list)
    gave_up: str | None = None

    def missed(self, alone: float) -> list[str]:
        """Returns the targets that do not hold. `alone` is a small run's time to its Job without a load."""
        holds = {
            "stall": self.stall <= MOST_STALL,
            "Lease": not self.leases_lost,
            "small run": all(max(times) <= alone + MOST_DELAY for times in self.beside.values()),
            "start": all(seconds <= MOST_AFTER_START for seconds in self.after_start.values()),
            "memory": self.megabytes <= MOST_MEGABYTES,
            "control": all(each.holds for each in self.controls),
            "refusal": all(each.holds for each in self.refusals),
            "unreadable": all(each.holds for each in self.unreadable),
        }
        missed = [target for target, held in holds.items() if not held]
        return [*missed, f"gave up ({self.gave_up})"] if self.gave_up else missed
