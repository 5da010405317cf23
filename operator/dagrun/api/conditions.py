"""Builds status conditions in the form that `kubectl wait` and Flux's kstatus read."""

from collections.abc import Sequence

from dagrun.api.status import Condition

# Type, whether it holds, reason, message.
Verdict = tuple[str, bool, str, str]


def conditions(
    verdicts: Sequence[Verdict], previous: Sequence[Condition] | None, generation: int, now: float
) -> list[Condition]:
    """Turns verdicts into conditions. One whose status is unchanged keeps its `lastTransitionTime`."""
    since = {(each.type, each.status == "True"): each.last_transition_time for each in previous or ()}
    return [
        Condition(
            type=name,
            status="True" if holds else "False",
            reason=reason,
            message=message,
            observed_generation=generation,
            last_transition_time=since.get((name, holds), int(now)),
        )
        for name, holds, reason, message in verdicts
    ]
