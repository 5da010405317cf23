"""Turns the keys of the Secret `dagrun-store` into a provider's settings.

A namespace's users may edit that Secret, and the operator acts on it. So it can hold credentials only, and no address.
"""

import json
from collections.abc import Mapping

from dagrun.store.errors import StoreError

_KEYS = {
    "s3": ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
    "gcs": ("GOOGLE_SERVICE_ACCOUNT_KEY",),
    "azure": ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_KEY"),
}
NETRC = "NETRC"
"""The key with logins for HTTP and Git servers."""
SECRET_KEYS = (*(key for keys in _KEYS.values() for key in keys), NETRC)

_S3_IDENTITIES = ("AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
_OF_A_SERVICE_ACCOUNT = ("private_key", "private_key_id", "client_email")


def provider_config(
    provider: str | None,
    secret: Mapping[str, str],
    environment: Mapping[str, str],
    endpoint: str | None,
    region: str | None,
) -> dict[str, str | bool]:
    """Returns the library's settings. What the Secret leaves out, the library takes from the workload's identity."""
    given = {key: text for key in _KEYS.get(provider or "", ()) if (text := secret.get(key, "").strip())}
    if "GOOGLE_SERVICE_ACCOUNT_KEY" in given:
        given["GOOGLE_SERVICE_ACCOUNT_KEY"] = _service_account(given["GOOGLE_SERVICE_ACCOUNT_KEY"])
    if not all(text.isascii() and text.isprintable() for text in given.values()):
        raise StoreError("a key of the Secret dagrun-store holds characters that no credential has")
    if not given.get("AZURE_STORAGE_ACCOUNT_NAME", "a").isalnum():
        raise StoreError("AZURE_STORAGE_ACCOUNT_NAME must be letters and digits")
    config: dict[str, str | bool] = {key.lower(): text for key, text in given.items()}
    if endpoint:
        config["base_url" if provider == "gcs" else "endpoint"] = endpoint
    if provider != "s3":
        return config
    # Without credentials the library asks the cloud's metadata service, whose answer is of no use to another server.
    if endpoint and not given and not any(map(environment.get, _S3_IDENTITIES)):
        raise StoreError(
            "there are no credentials; put AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the Secret dagrun-store"
        )
    # Artifacts are checked against their digest, so a second hash for the signature would only cost time.
    return config | {"unsigned_payload": True} | ({"region": region} if region else {})


def _service_account(text: str) -> str:
    try:
        key = json.loads(text)
        return json.dumps({name: key[name] for name in _OF_A_SERVICE_ACCOUNT})
    except (ValueError, LookupError, TypeError, RecursionError):
        raise StoreError("GOOGLE_SERVICE_ACCOUNT_KEY is not the JSON key of a service account") from None
