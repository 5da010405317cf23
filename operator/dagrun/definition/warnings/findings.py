"""Turns everything that the rules found into a short list of warnings."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dagrun.definition.problems import Path, Problem

MOST_WARNINGS = 20


class Finding(NamedTuple):
    cause: str
    """A key for the mistake. Findings that share it are one mistake, made in several places."""
    path: Path
    message: str


def fold(findings: Iterable[Finding]) -> list[Problem]:
    """Returns one warning for each cause, at its first place and with the number of its other places."""
    first: dict[str, Finding] = {}
    counts: Counter[str] = Counter()
    for finding in findings:
        first.setdefault(finding.cause, finding)
        counts[finding.cause] += 1
    kept = list(first.values())[:MOST_WARNINGS]
    return [Problem(each.path, each.message + _others(counts[each.cause] - 1)) for each in kept]


def _others(count: int) -> str:
    return f" (and in {count:,} more place{'s' * (count > 1)})" if count else ""
