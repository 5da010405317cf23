"""Offers the few calls that dagrun makes to an object store. Every failure is a `StoreError`.

The library is loaded at the first use, so that it costs nothing without a DagStore.
"""

import os
import re
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from dagrun.api.names import STORE_SECRET
from dagrun.api.urls import ObjectUrl
from dagrun.store.credentials import provider_config
from dagrun.store.errors import MissingError, StoreError

PART_BYTES = 8 * 2**20
PARTS_AT_ONCE = 4
# S3 takes 10,000 parts for one object.
_MOST_PARTS = 9000
_STATUS = re.compile(r"status code: (\d{3})")
_SERVER_WORDS = re.compile(r"<Code>(.*?)</Code>\s*<Message>(.*?)</Message>", re.DOTALL)
_CREDENTIALS = f"; check the credentials in the Secret {STORE_SECRET}"
_ADVICE = {401: _CREDENTIALS, 403: f"{_CREDENTIALS}, and what they allow"}


class ObjectInfo(NamedTuple):
    key: str
    size: int
    modified_at: float
    etag: str | None


@dataclass(frozen=True, slots=True)
class Access:
    """Holds what it takes to reach one provider's buckets."""

    provider: str | None
    endpoint: str | None = None
    region: str | None = None
    ca_bundle: str | None = None
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    seconds: float = 30
    """How long one call may take."""
    _clients: dict[tuple[str, str], Any] = field(default_factory=dict, repr=False, compare=False)

    def open(self, url: str) -> "Bucket":
        """Returns the folder at this URL. The first of a bucket takes a moment, to load certificates."""
        place = ObjectUrl.parse(url)
        if (place.scheme, place.bucket) not in self._clients:
            self._clients[place.scheme, place.bucket] = self._connect(place)
        return Bucket(self._clients[place.scheme, place.bucket], place, self.endpoint or f"{place.scheme}://")

    def _connect(self, place: ObjectUrl) -> Any:
        from obstore.store import from_url

        is_own = place.provider == self.provider
        config: Any = provider_config(
            place.provider, self.credentials, os.environ, self.endpoint if is_own else None, self.region
        )
        options: Any = {
            "allow_http": is_own and (self.endpoint or "").startswith("http:"),
            "timeout": timedelta(seconds=self.seconds),
            "connect_timeout": timedelta(seconds=min(self.seconds, 5)),
        } | ({"root_certificate": self.ca_bundle} if self.ca_bundle else {})
        pauses = {"init_backoff": timedelta(seconds=0.1), "max_backoff": timedelta(seconds=1), "base": 2}
        retries: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=self.seconds), "backoff": pauses}
        root = f"{place.scheme}://{place.bucket}"
        try:
            return from_url(root, config=config, client_options=options, retry_config=retries)
        except Exception as error:  # It raises its own errors, and several of Python's.
            raise StoreError(f"cannot open {root}: {_first_words(error)}{_CREDENTIALS}") from error


class Bucket:
    """Reads and writes the objects below one URL. An empty key names the object at that URL itself."""

    def __init__(self, client: Any, place: ObjectUrl, server: str) -> None:
        self._client = client
        self._place = place
        self._server = server

    def url(self, key: str = "") -> str:
        return f"{self._place.scheme}://{self._place.bucket}/{self._path(key)}".rstrip("/")

    async def read(self, key: str) -> bytes:
        with self._explained(key):
            return bytes(await (await self._client.get_async(self._path(key))).bytes_async())

    async def stream(self, key: str) -> AsyncIterator[bytes]:
        """Yields an object in parts, with a call for each, so that its reader may take any time."""
        size = (await self.info(key)).size
        for start in range(0, size, PART_BYTES):
            with self._explained(key):
                part = await self._client.get_range_async(
                    self._path(key), start=start, end=min(start + PART_BYTES, size)
                )
            yield bytes(part)

    async def write(self, key: str, content: bytes | AsyncIterator[bytes]) -> None:
        """Stores the object whole, or not at all."""
        with self._explained(key):
            await self._client.put_async(self._path(key), content, max_concurrency=1)

    async def info(self, key: str = "") -> ObjectInfo:
        with self._explained(key):
            return self._info(await self._client.head_async(self._path(key)))

    async def objects(self, folder: str = "") -> AsyncIterator[ObjectInfo]:
        """Yields all objects below a folder, at any depth."""
        with self._explained(folder):
            async for batch in self._client.list(self._path(folder) or None, chunk_size=500):
                for each in batch:
                    yield self._info(each)

    async def folders(self, folder: str = "") -> list[str]:
        """Returns the names of the folders directly within one."""
        with self._explained(folder):
            found = await self._client.list_with_delimiter_async(self._path(folder) or None)
        return sorted(each.rpartition("/")[2] for each in found["common_prefixes"])

    async def delete(self, keys: list[str]) -> None:
        if keys:
            with self._explained(keys[0]):
                await self._client.delete_async([self._path(key) for key in keys])

    # These block, and are for transfers in a pod or a thread.

    def upload(self, key: str, chunks: Iterable[bytes], size: int) -> str | None:
        """Stores about `size` bytes whole, or not at all if `chunks` raises. Returns the object's version."""
        content = b"".join(chunks) if size < PART_BYTES else iter(chunks)
        part_bytes = max(PART_BYTES, size // _MOST_PARTS)
        with self._explained(key):
            done = self._client.put(self._path(key), content, chunk_size=part_bytes, max_concurrency=PARTS_AT_ONCE)
        etag: str | None = done["e_tag"]
        return etag

    def stat(self, key: str = "") -> ObjectInfo:
        with self._explained(key):
            return self._info(self._client.head(self._path(key)))

    def walk(self) -> Iterator[ObjectInfo]:
        with self._explained(""):
            for batch in self._client.list(self._place.key or None, chunk_size=500):
                yield from map(self._info, batch)

    def part(self, found: ObjectInfo, start: int) -> memoryview:
        """Returns one part of exactly this version of an object."""
        options = {"range": (start, min(start + PART_BYTES, found.size))}
        with self._explained(found.key):
            version = {"if_match": found.etag} if found.etag else {}
            return memoryview(self._client.get(self._path(found.key), options=options | version).bytes())

    def _path(self, key: str) -> str:
        return "/".join(filter(None, (self._place.key, key)))

    def _info(self, meta: Mapping[str, Any]) -> ObjectInfo:
        key = meta["path"].removeprefix(self._place.key).lstrip("/")
        return ObjectInfo(key, meta["size"], meta["last_modified"].timestamp(), meta["e_tag"])

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, FileNotFoundError) as error:
            raise self._failure(key, error) from error

    def _failure(self, key: str, error: Exception) -> StoreError:
        text = str(error)
        status = int(found[1]) if (found := _STATUS.search(text)) else None
        words = _SERVER_WORDS.search(text)
        if words and words[1] == "NoSuchBucket":
            return StoreError(f"the store at {self._server} has no bucket {self._place.bucket}")
        if isinstance(error, FileNotFoundError):
            return MissingError(f"{self.url(key)} does not exist")
        if status is None:
            is_late = "timed out" in text.lower() or "TimedOut" in text
            cause = "it does not answer in time" if is_late else _innermost_cause(text) or _first_words(error)
            return StoreError(f"cannot reach the store at {self._server}: {cause}", transient=True)
        cause = f"{words[1]}: {words[2]}".rstrip(".") if words else f"status {status}"
        message = f"the store at {self._server} refuses {self.url(key)}: {cause}{_ADVICE.get(status, '')}"
        return StoreError(" ".join(message.split())[:600], transient=status >= 500 or status in (408, 412, 429))


def _first_words(error: Exception) -> str:
    return str(error).partition("\n")[0][:300]


def _innermost_cause(text: str) -> str | None:
    """Returns the system's or the TLS library's words. The library has them only in the debug text of its error."""
    found = re.findall(r'(?:message|error): "([^"]+)"|(InvalidCertificate)\(\s*(\w+)', text)
    return " ".join(filter(None, found[-1])) if found else None
