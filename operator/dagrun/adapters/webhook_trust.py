"""Reads and writes the Secret with the webhook's key, and the ValidatingWebhookConfiguration that trusts it.

Both must exist already, since RBAC cannot limit a create to one name. Each write is conditional on what was read.
"""

from base64 import b64decode, b64encode
from dataclasses import astuple, dataclass, field
from urllib.parse import urlsplit

from dagrun.api.base import JsonObject
from dagrun.kube.api import Api
from dagrun.kube.kinds import Kind

SECRET = Kind("v1", "Secret", "secrets")
WEBHOOKS = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
_KEYS = ("tls.crt", "tls.key", "ca.crt")
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"


@dataclass(frozen=True, slots=True)
class KeyPair:
    """Holds the webhook's certificate, its key and the CA bundle, in PEM."""

    certificate: bytes
    key: bytes = field(repr=False)
    bundle: bytes
    """What the API server is to trust."""


@dataclass(frozen=True, slots=True, repr=False)
class Trust:
    """Holds the Secret and the ValidatingWebhookConfiguration as they were read."""

    _configuration: JsonObject
    _secret: JsonObject

    @property
    def hosts(self) -> list[str]:
        """Returns the names by which the API server calls the webhook."""
        return sorted({_host(webhook["clientConfig"]) for webhook in self._configuration.get("webhooks") or ()})

    @property
    def pair(self) -> KeyPair:
        data = self._secret.get("data") or {}
        return KeyPair(*(b64decode(data.get(key, "")) for key in _KEYS))

    async def store(self, api: Api, pair: KeyPair) -> None:
        """Writes the pair to the Secret, unless the Secret has changed since it was read."""
        metadata = self._secret["metadata"]
        data = {key: b64encode(value).decode() for key, value in zip(_KEYS, astuple(pair), strict=True)}
        changes = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "data": data}
        await api.patch(SECRET, metadata["namespace"], metadata["name"], changes)

    async def publish(self, api: Api, pair: KeyPair) -> None:
        """Sets each webhook's `caBundle` to the pair's bundle, unless the configuration changed since it was read."""
        metadata, bundle = self._configuration["metadata"], b64encode(pair.bundle).decode()
        webhooks = [
            {"name": webhook["name"], "clientConfig": {"caBundle": bundle}}
            for webhook in self._configuration.get("webhooks") or ()
            if webhook["clientConfig"].get("caBundle") != bundle
        ]
        if webhooks:
            changes = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "webhooks": webhooks}
            path = WEBHOOKS.path(None, metadata["name"])
            await api.request("PATCH", path, body=changes, content_type=_STRATEGIC_PATCH)


def _host(client: JsonObject) -> str:
    if service := client.get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return urlsplit(client["url"]).hostname or ""


async def read_trust(api: Api, namespace: str, name: str) -> Trust:
    # In this order, no bundle that is published can be older than the one it replaces.
    configuration = await api.request("GET", WEBHOOKS.path(None, name))
    return Trust(configuration, await api.request("GET", SECRET.path(namespace, name)))
