"""Supports the `oidc` auth-provider, the only one that kubectl still has.

A refresh may use up the refresh token, so whoever refreshes must lock and rewrite the kubeconfig. That is left to
kubectl, and dagrun never writes the file.
"""

import base64
import json
import time

from dagrun.kube.kubeconfig.exec_plugin import run_program
from dagrun.kube.kubeconfig.loading import Selection
from dagrun.kube.kubeconfig.schema import AuthProvider, ConfigError, User

# kubectl refreshes a token that has less than this many seconds left.
_MARGIN = 10
_SUCCESSORS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


def check_provider(provider: AuthProvider) -> None:
    """Refuses an `auth-provider` section that kubectl refuses."""
    if provider.name != "oidc":
        successor = _SUCCESSORS.get(provider.name, "a credential plugin")
        raise ConfigError(f'auth-provider: "{provider.name}" is not supported; use exec with {successor}')
    for key in ("idp-issuer-url", "client-id"):
        if not provider.config.get(key):
            raise ConfigError(f"auth-provider.config.{key} is missing")


async def id_token(selection: Selection, user: User) -> tuple[str, float]:
    """Returns a valid ID token, and the time at which to ask for the next."""
    if found := _valid_token(user) or _valid_token(selection.reread_user()):
        return found
    fault = "auth-provider: the id-token is missing or has expired"
    try:
        await run_program(["kubectl", *selection.kubectl_flags, "version"], {}, interactive=False)
    except OSError as error:
        raise ConfigError(f"{fault}, and there is no kubectl to refresh it") from error
    if found := _valid_token(selection.reread_user()):
        return found
    raise ConfigError(f"{fault}, and kubectl did not refresh it; log in again")


def _valid_token(user: User | None) -> tuple[str, float] | None:
    token = user.auth_provider.config.get("id-token") if user and user.auth_provider else None
    if not token:
        return None
    try:
        _, claims, _ = token.split(".")
        renew_at = float(json.loads(base64.urlsafe_b64decode(claims + "=="))["exp"]) - _MARGIN
    except (ValueError, KeyError, TypeError) as error:
        raise ConfigError("auth-provider.config.id-token: it is no JWT with an expiry") from error
    return (token, renew_at) if time.time() < renew_at else None
