"""Reads and checks the field `lock`, in each of its three forms."""

from collections.abc import Iterator
from typing import NamedTuple

from dagrun.api.base import Json, JsonObject
from dagrun.api.node import LockPolicy
from dagrun.api.spec import MAX_NAME_LENGTH
from dagrun.definition.problems import Path, Problem, quote

MOST_LOCKS = 10


class LockSpec(NamedTuple):
    name: str
    limit: int = 1
    replaces: bool = False


def _entries(lock: Json, path: Path = ()) -> Iterator[tuple[JsonObject, Path]]:
    listed = [(each, (*path, index)) for index, each in enumerate(lock)] if isinstance(lock, list) else [(lock, path)]
    return (({"name": each} if isinstance(each, str) else each, place) for each, place in listed if each is not None)


def locks_of(lock: Json) -> tuple[LockSpec, ...]:
    """Returns the locks that a well-typed value names."""
    return tuple(
        LockSpec(each["name"], each.get("limit") or 1, each.get("policy") == LockPolicy.REPLACE)
        for each, _ in _entries(lock)
    )


def lock_problems(lock: Json, path: Path, *, of_run: bool) -> Iterator[Problem]:
    """Yields what is wrong with a well-typed value."""
    if isinstance(lock, list) and len(lock) > MOST_LOCKS:
        yield Problem(path, f"has {len(lock):,} entries; the most is {MOST_LOCKS}")
        return
    seen = set()
    for entry, place in _entries(lock, path):
        name = entry["name"]
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
            yield Problem(place, f"a lock's name must be printable text of 1 to {MAX_NAME_LENGTH} characters")
        elif name in seen:
            yield Problem(place, f"{quote(name)} is in the list twice")
        seen.add(name)
        if entry.get("policy") == LockPolicy.REPLACE and not of_run:
            yield Problem((*place, "policy"), "Replace cancels whole runs, so it works only on a run's own lock")
