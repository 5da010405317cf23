"""Checks a user entry, and reads what the entry itself gives: a token, a password, a certificate, impersonation."""

import base64
import re
from urllib.parse import quote

from dagrun.kube.kubeconfig.exec_plugin import check_exec
from dagrun.kube.kubeconfig.oidc import check_provider
from dagrun.kube.kubeconfig.schema import ConfigError, User, read_file
from dagrun.kube.kubeconfig.server import KeyPair

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
# Besides letters and digits, these may stand in a header's name. The server decodes the percent sign.
_HEADER_PUNCTUATION = "!#$&'*+-.^_`|~"


def check_user(user: User) -> None:
    """Refuses an entry that has no credentials, or fields that contradict each other."""
    exclusive = {
        ("token", "username and password"): (user.token, user.username or user.password),
        ("tokenFile", "username"): (user.token_file, user.username),
        ("client-certificate", "client-certificate-data"): (user.client_certificate, user.client_certificate_data),
        ("client-key", "client-key-data"): (user.has_certificate and user.client_key, user.client_key_data),
        ("exec", "auth-provider"): (user.exec, user.auth_provider),
    }
    for (first, second), values in exclusive.items():
        if all(values):
            raise ConfigError(f"{first} cannot be combined with {second}")
    if user.has_certificate and not (user.client_key or user.client_key_data):
        raise ConfigError("client-certificate needs client-key or client-key-data")
    if user.exec:
        check_exec(user.exec)
    elif user.auth_provider:
        check_provider(user.auth_provider)
    elif not (user.has_authorization or user.has_certificate):
        raise ConfigError("the entry is missing, or has none of token, tokenFile, client-certificate, exec, username")


def impersonation_headers(user: User) -> list[tuple[str, str]]:
    """Returns the headers that ask the server to treat each call as another user's."""
    if not user.as_user:
        if user.as_uid or user.as_groups or user.as_user_extra:
            raise ConfigError("as-uid, as-groups and as-user-extra need a user in `as`")
        return []
    headers = [("Impersonate-User", _header_value("as", user.as_user))]
    if user.as_uid:
        headers.append(("Impersonate-Uid", _header_value("as-uid", user.as_uid)))
    headers += [("Impersonate-Group", _header_value("as-groups", group)) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        name = f"Impersonate-Extra-{quote(key, safe=_HEADER_PUNCTUATION)}"
        headers += [(name, _header_value("as-user-extra", value)) for value in values]
    return headers


def bearer(field: str, token: str) -> str:
    """Returns the Authorization header for a token."""
    return f"Bearer {_header_value(field, token)}"


def read_authorization(user: User, fallback: str | None) -> str | None:
    """Returns the Authorization header. A `tokenFile` outranks a `token`.

    While that file is unreadable or empty, as it may be during a rotation, `fallback` or else the `token` is used.
    """
    if user.username:
        return f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
    if user.token_file:
        try:
            if token := read_file("tokenFile", user.token_file).decode(errors="replace").strip():
                return bearer("tokenFile", token)
            raise ConfigError(f"tokenFile: {user.token_file} is empty")
        except ConfigError:
            if fallback:
                return fallback
            if not user.token:
                raise
    return bearer("token", user.token) if user.token else None


def read_key_pair(user: User) -> KeyPair | None:
    """Returns the entry's client certificate, if it has one."""
    if not user.has_certificate:
        return None
    return KeyPair(
        user.client_certificate_data or read_file("client-certificate", user.client_certificate),
        user.client_key_data or read_file("client-key", user.client_key),
    )


def _header_value(field: str, text: str) -> str:
    if _CONTROL_CHARACTER.search(text):
        raise ConfigError(f"{field}: it holds a line break or another control character")
    return text
