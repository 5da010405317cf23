"""Finds the places at which two JSON values differ, within a fixed amount of work."""

import marshal
from typing import NamedTuple

from dagrun.api.base import Json, JsonObject
from dagrun.definition.fingerprint import canonical
from dagrun.definition.problems import Path
from dagrun.definition.rules.pods import by_name

MOST_PATHS = 6
# A step is one entry of a map. Comparing this many bytes as a whole takes about as long.
_BYTES_PER_STEP = 200
_MOST_STEPS = 12_000
# A larger map is first compared as a whole, which is far quicker than going through its entries.
_FEW_ENTRIES = 16
_COLLECTIONS = (dict, list)


class Differences(NamedTuple):
    paths: tuple[Path, ...]
    """The first `MOST_PATHS` places."""
    total: int


_NONE = Differences((), 0)
_WHOLE = Differences(((),), 1)


class Comparison:
    """Compares values that may share large parts, and compares each pair of parts only once.

    When its steps are spent it no longer looks inside a value, and gives the value itself as the place.
    """

    def __init__(self) -> None:
        self._steps = _MOST_STEPS
        # The values are kept too, so that no other can get their ids.
        self._known: dict[tuple[int, int], tuple[Differences, Json, Json]] = {}

    def spend(self, steps: int) -> bool:
        """Takes the steps and returns true, if that many are left."""
        if steps > max(self._steps, 0):
            return False
        self._steps -= steps
        return True

    def of_fields(self, old: JsonObject, new: JsonObject) -> Differences:
        """Returns the innermost places at which two maps differ, with the entries of a list such as `env` by name."""
        paths: list[Path] = []
        total = 0
        for key in old | new:
            found = self._of_values(old.get(key), new.get(key))
            total += found.total
            if found.total and len(paths) < MOST_PATHS:
                paths += [(key, *path) for path in found.paths]
        return Differences(tuple(paths[:MOST_PATHS]), total)

    def _of_values(self, old: Json, new: Json) -> Differences:
        if not (isinstance(old, _COLLECTIONS) and isinstance(new, _COLLECTIONS)):
            return _NONE if type(old) is type(new) and old == new else _WHOLE
        key = id(old), id(new)
        if key not in self._known:
            self._known[key] = self._of_collections(old, new), old, new
        return self._known[key][0]

    def _of_collections(self, old: Json, new: Json) -> Differences:
        entries = max(len(old), len(new))
        may_enter = entries < self._steps
        if entries > _FEW_ENTRIES and self._same(old, new):
            return _NONE
        before, after = (by_name(old), by_name(new)) if may_enter else (None, None)
        if isinstance(before, dict) and isinstance(after, dict):
            self._steps -= entries + 1
            if (inner := self.of_fields(before, after)).total:
                return inner
            # No entry differs, but a key may be null on one side only, or a list may be in another order.
            if isinstance(old, dict) and isinstance(new, dict):
                return _NONE if old.keys() == new.keys() else _WHOLE
            if type(old) is type(new) and len(old) == len(before) == len(new):
                return _NONE if list(before) == list(after) else _WHOLE
        return _NONE if entries <= _FEW_ENTRIES and self._same(old, new) else _WHOLE

    def _same(self, old: Json, new: Json) -> bool:
        """Returns whether two values are the same JSON. To Python, `true` equals 1."""
        # marshal is several times as quick as json, but keeps the order of keys. Version 2 ignores object identity.
        before, after = marshal.dumps(old, 2), marshal.dumps(new, 2)
        self._steps -= (len(before) + len(after)) // _BYTES_PER_STEP
        if before == after or len(before) != len(after) or old != new:
            return before == after
        self._steps -= 8 * len(before) // _BYTES_PER_STEP
        return canonical(old) == canonical(new)
