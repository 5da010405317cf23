"""Opens the folder that a namespace has in its DagStore."""

import base64
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from dagrun.api.store import DEFAULT_STORE, DagStoreSpec
from dagrun.api.urls import ObjectUrl
from dagrun.store import layout
from dagrun.store.bucket import Access, Bucket
from dagrun.store.credentials import SECRET_KEYS
from dagrun.store.errors import StoreError

Manifest = dict[str, Any]
_CALL_SECONDS = 20.0


def chosen_store(stores: Iterable[Manifest]) -> Manifest | None:
    """Returns the DagStore that a namespace uses: the one named `default`, or else the first by name."""
    return min(
        stores, key=lambda each: (each["metadata"]["name"] != DEFAULT_STORE, each["metadata"]["name"]), default=None
    )


def store_spec(store: Manifest | None, namespace: str) -> DagStoreSpec:
    """Returns the spec of a namespace's DagStore, or raises StoreError if it has none that is valid."""
    if store is None:
        raise StoreError(f"the namespace {namespace} has no DagStore")
    try:
        return DagStoreSpec.model_validate(store.get("spec") or {})
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"spec.{'.'.join(map(str, first['loc'][:1]))}: {first['msg'].removeprefix('Value error, ')}"
        raise StoreError(f"DagStore {store['metadata']['name']} is not valid: {fault}") from None


def credentials_in(secret: Manifest | None) -> dict[str, str]:
    data = (secret or {}).get("data") or {}
    return {key: base64.b64decode(data[key]).decode(errors="replace") for key in SECRET_KEYS if key in data}


@dataclass(frozen=True, slots=True)
class NamespaceStore:
    """Holds an open DagStore."""

    uid: str
    spec: DagStoreSpec
    access: Access
    bucket: Bucket
    """The namespace's own folder."""

    @classmethod
    def open(cls, store: Manifest, credentials: dict[str, str]) -> "NamespaceStore":
        """Opens the store, with no call to it yet. This takes a moment, to load a library and certificates."""
        namespace = store["metadata"]["namespace"]
        spec = store_spec(store, namespace)
        endpoint = spec.endpoint if "KUBERNETES_SERVICE_HOST" in os.environ else spec.external_endpoint or spec.endpoint
        seconds = min(spec.timeout_seconds, _CALL_SECONDS)
        access = Access(ObjectUrl.parse(spec.url).provider, endpoint, spec.region, spec.ca_bundle, credentials, seconds)
        return cls(store["metadata"]["uid"], spec, access, access.open(layout.namespace_url(spec.url, namespace)))
