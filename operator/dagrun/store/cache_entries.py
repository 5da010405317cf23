"""Reads and writes the entries of a namespace's cache.

Namespaces may share a bucket and its credentials. So each entry is encrypted, with a key that comes from the UID of the
DagStore: only those who may read that object can read an entry, or make one that is taken.
"""

import hashlib
import hmac
import os
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from dagrun.store import documents, layout
from dagrun.store.errors import DamagedError, MissingError
from dagrun.store.namespace_store import NamespaceStore

ENTRIES = "entries"
LATEST = "latest"
_HEADER = b"dagrun-cache-1\n"
_NONCE_BYTES = 12


class CacheEntries:
    """Stores documents under secret names, in one of the cache's two folders."""

    def __init__(self, store: NamespaceStore, folder: str) -> None:
        self._bucket = store.bucket
        self._folder = folder
        self._secret = hashlib.sha256(_HEADER + store.uid.encode()).digest()

    async def read(self, name: str) -> bytes | None:
        try:
            return await self._bucket.read(self._key(name))
        except MissingError:
            return None

    async def write(self, name: str, content: bytes) -> None:
        await self._bucket.write(self._key(name), content)

    def seal(self, name: str, document: dict[str, Any]) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return (
            _HEADER + nonce + AESGCM(self._secret).encrypt(nonce, documents.encode(document), self._key(name).encode())
        )

    def unseal(self, name: str, content: bytes) -> dict[str, Any]:
        """Returns the document, or raises DamagedError if this namespace did not store it under this name."""
        key, body = self._key(name), content.removeprefix(_HEADER)
        try:
            plain = AESGCM(self._secret).decrypt(body[:_NONCE_BYTES], body[_NONCE_BYTES:], key.encode())
        except (InvalidTag, ValueError):
            raise DamagedError(f"{self._bucket.url(key)} was not written by this namespace's operator") from None
        return documents.decode(plain, self._bucket.url(key))

    def _key(self, name: str) -> str:
        hidden = hmac.new(self._secret, f"name {name}".encode(), "sha256").hexdigest()
        return f"{layout.CACHE}/{self._folder}/{hidden}"
