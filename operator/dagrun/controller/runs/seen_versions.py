"""Remembers which resourceVersion of each object has been seen.

Watches, listings and direct reads all report the same objects, in any order. This lets only the newest version through,
and tells from a listing which deletions no watch has reported.
"""

from collections import defaultdict
from collections.abc import Container, Mapping

from dagrun.kube.kinds import Kind


class SeenVersions:
    """Tracks the latest version of a namespace's present and deleted objects, by kind and UID."""

    def __init__(self, listed: Mapping[Kind, int]) -> None:
        self._listed = dict(listed)
        self._present: defaultdict[Kind, dict[str, int]] = defaultdict(dict)
        self._deleted: defaultdict[Kind, dict[str, int]] = defaultdict(dict)

    @property
    def empty(self) -> bool:
        return not any(self._present.values()) and not any(self._deleted.values())

    def is_news(self, kind: Kind, uid: str, version: int, listed_at: int = 0) -> bool:
        """Returns whether this version of an object is newer than what is known.

        An unknown object that is older than the last listing was gone by then, unless it was seen at `listed_at`.
        """
        known = self._present[kind].get(uid)
        if known is None:
            last_listing = self._listed.get(kind, 0)
            known = max(self._deleted[kind].get(uid, 0), last_listing if listed_at < last_listing else 0)
        return version > known

    def see(self, kind: Kind, uid: str, version: int, listed_at: int = 0) -> bool:
        """Records a version of an object, and returns whether it is news."""
        if news := self.is_news(kind, uid, version, listed_at):
            self._present[kind][uid] = version
        return news

    def lose(self, kind: Kind, uid: str, version: int) -> bool:
        """Records that the object was gone at this version, and returns whether it had counted as present."""
        if self._present[kind].get(uid, 0) > version:
            return False
        self._deleted[kind][uid] = max(version, self._deleted[kind].get(uid, 0))
        return self._present[kind].pop(uid, None) is not None

    def missing(self, kind: Kind, version: int, listed: Container[str]) -> list[str]:
        """Takes in a whole listing, whose objects have been seen, and returns the known ones that it lacks."""
        self._listed[kind] = max(version, self._listed.get(kind, 0))
        self._deleted[kind] = {uid: at for uid, at in self._deleted[kind].items() if at > version}
        return [uid for uid, at in self._present[kind].items() if at <= version and uid not in listed]
