"""Turns a cluster entry into the server's URL, the proxy on the way to it, and the TLS settings."""

import os
import posixpath
import ssl
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yarl import URL

from dagrun.kube.kubeconfig.proxy import choose_proxy
from dagrun.kube.kubeconfig.schema import Cluster, ConfigError, read_file


@dataclass(frozen=True, slots=True)
class KeyPair:
    """A client certificate and its private key, both as PEM."""

    certificate: bytes
    key: bytes = field(repr=False)


class _TlsContext(ssl.SSLContext):
    """Applies `tls-server-name` to every handshake, also to those that a SOCKS connector starts."""

    server_name = ""

    def wrap_bio(  # type: ignore[override]
        self, *arguments: Any, server_hostname: str | None = None, **options: Any
    ) -> ssl.SSLObject:
        options["server_hostname"] = self.server_name or server_hostname
        return super().wrap_bio(*arguments, **options)


class Server:
    """Checks a cluster entry, and holds the URL, the proxy and the TLS settings that follow from it."""

    def __init__(self, cluster: Cluster) -> None:
        url = _parse_url(cluster)
        self.entry = cluster
        self.url = str(url).rstrip("/")
        self.uses_tls = url.scheme == "https"
        self.proxy = choose_proxy(cluster.proxy_url, url, os.environ)
        self.authority = _read_authority(cluster)
        """The PEM certificates that the server's must chain to. With none, the system's are used."""
        if self.authority and cluster.insecure_skip_tls_verify and self.uses_tls:
            raise ConfigError("insecure-skip-tls-verify cannot be combined with certificate-authority")
        self._anonymous_tls = self._new_tls_context()

    def tls_context(self, pair: KeyPair | None) -> ssl.SSLContext:
        """Returns TLS settings that show this client certificate. Raises `ssl.SSLError` if the pair is unusable."""
        if pair is None:
            return self._anonymous_tls
        context = self._new_tls_context()
        # The ssl module takes a key only from a file. This one is private, and gone before any call is made.
        with tempfile.TemporaryDirectory(prefix="dagrun-") as folder:
            certificate, key = Path(folder, "certificate"), Path(folder, "key")
            certificate.write_bytes(pair.certificate)
            key.write_bytes(pair.key)
            # Without a password, OpenSSL would ask the terminal for that of an encrypted key.
            context.load_cert_chain(certificate, key, password="")
        return context

    def _new_tls_context(self) -> ssl.SSLContext:
        context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
        # Go trusts any listed certificate, not only a root. It does not demand key identifiers, as the default
        # context does from Python 3.13, and it never takes the common name for a host name.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        context.hostname_checks_common_name = False
        if not self.uses_tls:
            # Only an https:// proxy can need these settings, and the entry's fields are not about it.
            if self.proxy:
                context.load_default_certs()
            return context
        context.server_name = self.entry.tls_server_name
        if self.entry.insecure_skip_tls_verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif not self.authority:
            context.load_default_certs()
        else:
            try:
                context.load_verify_locations(cadata=self.authority.decode("ascii", errors="ignore"))
            except (ssl.SSLError, ValueError) as error:
                raise ConfigError("certificate-authority: it holds no PEM certificate") from error
        return context


def _parse_url(cluster: Cluster) -> URL:
    """Returns the server's URL with any path, which goes before that of every call.

    As in kubectl, no scheme means http.
    """
    has_scheme = "://" in cluster.server
    try:
        url = URL(cluster.server if has_scheme else f"http://{cluster.server}")
    except ValueError as error:
        raise ConfigError(f"server: it is no URL: {error}") from None
    if url.user or url.password:
        raise ConfigError("server: move the name and password from the URL to the user's username and password")
    if url.scheme not in ("http", "https") or not url.host or (not has_scheme and url.path != "/"):
        raise ConfigError(f'server: "{cluster.server}" is no URL such as https://HOST:PORT')
    expects_tls = cluster.certificate_authority or cluster.certificate_authority_data
    if not has_scheme and (expects_tls or cluster.insecure_skip_tls_verify):
        raise ConfigError(f"server: with no scheme it means plain HTTP; write https://{cluster.server}")
    return url.with_path(posixpath.normpath("/" + url.raw_path.lstrip("/")), encoded=True)


def _read_authority(cluster: Cluster) -> bytes:
    if not cluster.certificate_authority:
        return cluster.certificate_authority_data
    if cluster.certificate_authority_data:
        raise ConfigError("certificate-authority cannot be combined with certificate-authority-data")
    if authority := read_file("certificate-authority", cluster.certificate_authority):
        return authority
    raise ConfigError(f"certificate-authority: {cluster.certificate_authority} is empty")
