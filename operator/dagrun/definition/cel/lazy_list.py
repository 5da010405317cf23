"""Represents a list that is too large to hold parsed, such as the result of a fan-out."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dagrun.api.base import Json

_CACHED_TEXT = 2_000_000


@dataclass(frozen=True, slots=True, eq=False)
class LazyList:
    """An immutable list whose elements are parsed from JSON text each time that they are read.

    It may stand in an expression's bindings wherever a list may.
    """

    length: int
    element: Callable[[int], Json]
    text_size: Callable[[int], int]
    """Returns the length of the text that `element` parses, or 0 if reading that element costs nothing."""

    def __len__(self) -> int:
        return self.length


class Reference(NamedTuple):
    """Points at an element of a LazyList, or at the part of it that `keys` lead to."""

    source: LazyList
    position: int
    keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class LazyView:
    """What `filter` or `map` makes of a LazyList. Its large elements are References, so that they stay unparsed."""

    entries: Sequence[Json | Reference]

    def __len__(self) -> int:
        return len(self.entries)


LAZY = (LazyList, LazyView)


def entry(elements: LazyList | LazyView, position: int) -> Json | Reference:
    """Returns the element if it is held as a value, and otherwise a Reference to it."""
    return Reference(elements, position) if isinstance(elements, LazyList) else elements.entries[position]


class ElementReader:
    """Parses the elements of lazy lists for one evaluation. Keeps a few of those that are read more than once."""

    def __init__(self) -> None:
        self._parsed: dict[LazyList, set[int]] = {}
        self._cache: OrderedDict[tuple[LazyList, int], Json] = OrderedDict()
        self._cached_text = 0

    def read(self, elements: LazyList | LazyView, position: int, charge: Callable[[int, bool], None]) -> Json:
        """Returns an element. Before parsing, gives `charge` the size of the text and whether it was parsed before."""
        found = entry(elements, position)
        if not isinstance(found, Reference):
            return found
        value = self._parse(found.source, found.position, charge)
        for key in found.keys:
            value = value[key]
        return value

    def _parse(self, source: LazyList, position: int, charge: Callable[[int, bool], None]) -> Json:
        if (source, position) in self._cache:
            self._cache.move_to_end((source, position))
            return self._cache[source, position]
        if not (size := source.text_size(position)):
            return source.element(position)
        parsed = self._parsed.setdefault(source, set())
        is_repeated = position in parsed
        parsed.add(position)
        charge(size, is_repeated)
        value = source.element(position)
        if is_repeated:
            self._cache[source, position] = value
            self._cached_text += size
            while self._cached_text > _CACHED_TEXT and len(self._cache) > 1:
                (evicted, at), _ = self._cache.popitem(last=False)
                self._cached_text -= evicted.text_size(at)
        return value
