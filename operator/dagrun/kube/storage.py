"""What a run stores beside its status: the accepted definition, and the pages of a large node table.

Each is an immutable ControllerRevision that is named after its content. A status names the ones that belong to it,
so the status write alone commits a checkpoint, and a crash before it leaves the previous checkpoint whole.
"""

import base64
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache

from pydantic import TypeAdapter

from dagrun.api.base import Json
from dagrun.api.names import GROUP, owned_name
from dagrun.api.status import STORAGE_FORMAT, NodeStatus
from dagrun.definition.model import Source
from dagrun.kube.api import Api
from dagrun.kube.kinds import REVISION
from dagrun.kube.owner import Owner

_LABEL_ROLE = f"{GROUP}/holds"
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
    name: str
    role: Role
    content: bytes


@cache
def _rows() -> TypeAdapter[list[NodeStatus]]:
    return TypeAdapter(list[NodeStatus])


def _blob(owner: Owner, role: Role, content: bytes) -> Blob:
    return Blob(owned_name(owner.name, owner.uid, role, content.decode()), role, content)


def definition_blob(owner: Owner, source: Source) -> Blob:
    document = {"spec": source.spec, "template": source.template}
    text = json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return _blob(owner, Role.DEFINITION, text.encode())


def page_blobs(owner: Owner, rows: Sequence[NodeStatus]) -> list[Blob]:
    """One page, or as many as it takes for each to fit."""
    content = _rows().dump_json(list(rows), exclude_none=True)
    if len(content) <= _PAGE_BYTES or len(rows) == 1:
        return [_blob(owner, Role.NODES, content)]
    return page_blobs(owner, rows[: len(rows) // 2]) + page_blobs(owner, rows[len(rows) // 2 :])


async def put(api: Api, owner: Owner, blob: Blob) -> None:
    data = {"format": STORAGE_FORMAT, "zlib": base64.b64encode(zlib.compress(blob.content)).decode()}
    manifest = owner.manifest(REVISION, blob.name)
    manifest |= {"revision": 1, "data": data}
    manifest["metadata"]["labels"][_LABEL_ROLE] = blob.role.value
    await api.ensure(REVISION, owner.namespace, manifest)


async def stored_names(api: Api, owner: Owner) -> set[str]:
    revisions = await api.items(REVISION, owner.namespace, labels=owner.selector)
    return {revision["metadata"]["name"] for revision in revisions}


async def _read(api: Api, namespace: str, name: str) -> Json:
    revision = await api.get(REVISION, namespace, name)
    if revision is None:
        raise StateLostError(f"ControllerRevision {name} is missing")
    try:
        return json.loads(zlib.decompressobj().decompress(base64.b64decode(revision["data"]["zlib"]), _LARGEST_CONTENT))
    except (KeyError, TypeError, ValueError, zlib.error) as error:
        raise StateLostError(f"ControllerRevision {name} is unreadable: {error}") from error


async def read_source(api: Api, namespace: str, name: str) -> Source:
    document = await _read(api, namespace, name)
    return Source(document["spec"], document["template"])


async def read_page(api: Api, namespace: str, name: str) -> list[NodeStatus]:
    return _rows().validate_python(await _read(api, namespace, name))


async def read_pages(api: Api, namespace: str, names: Sequence[str] | None) -> list[NodeStatus]:
    return [row for name in names or () for row in await read_page(api, namespace, name)]
