"""Stores and reads what a run keeps beside its status: the accepted definition, and the pages of a large node table.

Each is an immutable ControllerRevision that is named after its content. A status names the ones that belong to it,
so the status write alone commits a checkpoint, and a crash before it leaves the previous checkpoint whole.
Where the cluster refuses to create one, the status embeds its content.
"""

import base64
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from pydantic import TypeAdapter

from dagrun.api.base import Json, JsonObject
from dagrun.api.names import GROUP, owned_name
from dagrun.api.status import NodeStatus
from dagrun.definition.model import Source
from dagrun.kube.api import Api
from dagrun.kube.kinds import REVISION
from dagrun.kube.owner import Owner

LABEL_ROLE = f"{GROUP}/holds"
# The API server can patch only a revision whose `data` was sent without spaces.
# See adapters/revision_migration.py.
LABEL_ENCODING = f"{GROUP}/encoding"
COMPACT = "compact"
# Text that does not compress grows by a third in base64, and a page must stay under 1 MB.
_PAGE_BYTES = 600_000
_LARGEST_CONTENT = 16 * 2**20


class Role(StrEnum):
    DEFINITION = "definition"
    NODES = "nodes"


class StateLostError(Exception):
    """An object that a status names is missing or unreadable."""


@dataclass(frozen=True, slots=True)
class Blob:
    """Holds the name and the uncompressed content of one ControllerRevision."""

    name: str
    role: Role
    content: bytes
    format: int = 1
    """It is 2 where it holds called templates, or the rows of nodes that format 1 did not have."""

    def packed(self) -> str:
        return base64.b64encode(zlib.compress(self.content)).decode()


Embedded = Mapping[str, str] | None


@cache
def _rows() -> TypeAdapter[list[NodeStatus]]:
    return TypeAdapter(list[NodeStatus])


def _blob(owner: Owner, role: Role, content: bytes, *, is_new: bool) -> Blob:
    return Blob(owned_name(owner.name, owner.uid, role, content.decode()), role, content, 2 if is_new else 1)


def definition_blob(owner: Owner, source: Source) -> Blob:
    document = {"spec": source.spec, "template": source.template} | ({"called": source.called} if source.called else {})
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return _blob(owner, Role.DEFINITION, text.encode(), is_new=bool(source.called))


def page_blobs(owner: Owner, rows: Sequence[NodeStatus]) -> list[Blob]:
    """Splits the rows into as many pages as it takes for each to fit in a ControllerRevision."""
    content = _rows().dump_json(list(rows), exclude_none=True)
    if len(content) <= _PAGE_BYTES:
        is_new = any(row.kind or row.computed or row.outputs or row.artifacts or row.cache for row in rows)
        return [_blob(owner, Role.NODES, content, is_new=is_new)]
    if len(rows) > 1:
        return page_blobs(owner, rows[: len(rows) // 2]) + page_blobs(owner, rows[len(rows) // 2 :])
    text, starts = content.decode("latin-1"), range(0, len(content), _PAGE_BYTES)
    parts = [{"part": text[start : start + _PAGE_BYTES], "isLast": start == starts[-1]} for start in starts]
    return [_blob(owner, Role.NODES, json.dumps(each).encode(), is_new=True) for each in parts]


async def put(api: Api, owner: Owner, blob: Blob) -> None:
    """Creates the blob's ControllerRevision, unless it exists."""
    manifest = owner.manifest(REVISION, blob.name)
    # The keys of `data` are in sorted order, as the API server encodes them when it compares.
    manifest |= {"revision": 1, "data": {"format": blob.format, "zlib": blob.packed()}}
    manifest["metadata"]["labels"] |= {LABEL_ROLE: blob.role.value, LABEL_ENCODING: COMPACT}
    await api.ensure(REVISION, owner.namespace, manifest)


def backup_name(name: str) -> str:
    """Returns the name of the copy that stands in for a revision while that is being replaced."""
    return f"{name}-backup"


async def stored_names(api: Api, owner: Owner) -> set[str]:
    """Returns the names of the run's ControllerRevisions in the cluster."""
    pages = api.pages(REVISION, owner.namespace, labels=owner.selector, table=True)
    return {row["object"]["metadata"]["name"] async for page in pages for row in page.get("rows") or ()}


async def _find(api: Api, namespace: str, name: str) -> JsonObject:
    # A replacement may end between the first two reads.
    for each in (name, backup_name(name), name):
        if revision := await api.get(REVISION, namespace, each):
            return revision
    raise StateLostError(f"ControllerRevision {name} is missing")


async def fetch(api: Api, namespace: str, name: str, embedded: Embedded = None) -> str:
    """Returns the packed content of a revision, or raises StateLostError."""
    with _reading(name):
        packed: str = (embedded or {}).get(name) or (await _find(api, namespace, name))["data"]["zlib"]
        return packed


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (KeyError, AttributeError, TypeError, ValueError, zlib.error) as error:
        raise StateLostError(f"ControllerRevision {name} is unreadable: {error}") from error


def _unpack(packed: str) -> Json:
    return json.loads(zlib.decompressobj().decompress(base64.b64decode(packed), _LARGEST_CONTENT))


def parse_source(name: str, packed: str) -> Source:
    """Returns the specs of an accepted definition, or raises StateLostError."""
    with _reading(name):
        stored = _unpack(packed)
        return Source(stored["spec"], stored["template"], stored.get("called", {}))


class RowPart(NamedTuple):
    """Holds a piece of a row that is larger than a page."""

    content: bytes
    is_last: bool


Page = list[NodeStatus] | RowPart


def parse_page(name: str, packed: str) -> Page:
    """Returns one page of the node table, or raises StateLostError."""
    with _reading(name):
        if isinstance(stored := _unpack(packed), dict):
            return RowPart(stored["part"].encode("latin-1"), stored["isLast"])
        return _rows().validate_python(stored)


class PageJoiner:
    """Takes the pages of a node table in order, and puts large rows together again."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def rows(self, name: str, page: Page) -> list[NodeStatus]:
        """Returns the rows that end on this page, or raises StateLostError."""
        if not isinstance(page, RowPart):
            return page
        self._parts.append(page.content)
        if not page.is_last:
            return []
        content, self._parts = b"".join(self._parts), []
        with _reading(name):
            return _rows().validate_python(json.loads(content))


async def read_source(api: Api, namespace: str, name: str, embedded: Embedded = None) -> Source:
    return parse_source(name, await fetch(api, namespace, name, embedded))


async def read_page(api: Api, namespace: str, name: str, embedded: Embedded = None) -> Page:
    return parse_page(name, await fetch(api, namespace, name, embedded))


async def read_pages(
    api: Api, namespace: str, names: Sequence[str] | None, embedded: Embedded = None
) -> list[NodeStatus]:
    joiner = PageJoiner()
    return [row for name in names or () for row in joiner.rows(name, await read_page(api, namespace, name, embedded))]
