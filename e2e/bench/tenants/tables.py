"""Prints the scenarios' figures as Markdown, with one table for each question."""

import math
from statistics import median

from e2e.bench.report import table
from e2e.bench.tenants.figures import OTHER, SAME, Figures
from e2e.bench.tenants.trial import SMALL_RUN_PATIENCE

NO_LOAD = "No load"
_HEADER = [
    "Load",
    "Longest stall, ms",
    "With waits for a core",
    "Leases lost",
    "Small run, s: same namespace",
    "Small run, s: another",
    "From its watch event, s",
    "From a leader's start, s: same namespace",
    "From a leader's start, s: another",
    "Peak memory, MB",
    "Targets",
]


def _alone(figures: dict[str, Figures]) -> float:
    return median([seconds for times in figures[NO_LOAD].beside.values() for seconds in times] or [0])


def _seconds(seconds: float | None, digits: int) -> str:
    if seconds is None:
        return "-"
    return f"over {SMALL_RUN_PATIENCE}" if math.isinf(seconds) else f"{seconds:.{digits}f}"


def _yes(value: bool) -> str:
    return "yes" if value else "no"


def _holds(value: bool) -> str:
    return "holds" if value else "missed"


def verdict(load: str, figures: dict[str, Figures]) -> str:
    missed = figures[load].missed(_alone(figures))
    return " ".join(f"missed: {', '.join(missed)}".replace("|", "/").split()) if missed else "hold"


def _row(load: str, figures: dict[str, Figures]) -> list[object]:
    own = figures[load]
    return [
        load,
        f"{1000 * own.stall:,.0f}",
        f"{1000 * own.slowest_answer:,.0f}",
        own.leases_lost,
        *(_seconds(max(own.beside.get(place, ()), default=None), 2) for place in (SAME, OTHER)),
        _seconds(own.after_announcement, 2),
        *(_seconds(own.after_start.get(place), 1) for place in (SAME, OTHER)),
        f"{own.megabytes:,.0f}",
        verdict(load, figures),
    ]


def show(figures: dict[str, Figures], size: float) -> None:
    scaled = "" if size == 1 else f", at {size:g} of each load's size"
    title = f"One tenant against all{scaled}. Alone, a small run has its Job in {_seconds(_alone(figures), 2)} s"
    table(title, _HEADER, [_row(load, figures) for load in figures])
    if costs := [each for own in figures.values() for each in own.controls]:
        sizes = [f"On {max(round(nodes * size), 2):,} nodes" for nodes in (1000, 10_000)]
        rows = [
            [
                each.action,
                f"{1000 * each.small:.0f}",
                f"{1000 * each.large:.0f}",
                f"{each.large / each.small:.1f}",
                _holds(each.holds),
            ]
            for each in costs
        ]
        table("The operator's CPU for one action, in ms", ["Action", *sizes, "Ratio", "Target"], rows)
    if refusals := [each for own in figures.values() for each in own.refusals]:
        rows = [[each.limit, f"{each.seconds:.1f}", _yes(each.named), _holds(each.holds)] for each in refusals]
        table("A run past a limit", ["Limit", "Refused after, s", "Names the limit", "Target"], rows)
    if objects := [each for own in figures.values() for each in own.unreadable]:
        rows = [[each.description, _yes(each.logged), _yes(each.counted), _holds(each.holds)] for each in objects]
        table("An object that cannot be read", ["Object", "Log line", "Metric", "Target"], rows)
