"""Makes and renews the webhook's certificate, which all replicas share.

It lives in a Secret that only one of them can win the write to. The API server is told to trust it before it is served,
and keeps trusting the one before, so a replica that has not yet seen a renewal is still believed.
"""

import asyncio
import logging
import ssl
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from dagrun.adapters.webhook_trust import KeyPair, read_trust
from dagrun.controller.runtime.health import Health
from dagrun.controller.runtime.tasks import delays
from dagrun.kube.api import Api, ApiError

LIFETIME = timedelta(days=365)
_RENEW_BEFORE = LIFETIME / 3
_CLOCK_SKEW = timedelta(hours=1)
_CHECK_EVERY = 15.0
_AWAITED = "the webhook's certificate"
_PEM = serialization.Encoding.PEM

log = logging.getLogger(__name__)


def _alternative_name(host: str) -> x509.GeneralName:
    with suppress(ValueError):
        return x509.IPAddress(ip_address(host))
    return x509.DNSName(host)


def issue(hosts: Sequence[str], now: datetime, previous: bytes = b"") -> KeyPair:
    """Makes a key and a certificate for the hosts, with a bundle that also trusts the previous certificate.

    It is self-signed and no authority, so its key can vouch for nothing else.
    """
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # OpenSSL finds a trusted certificate by its subject, so two in one bundle must not share it.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"dagrun webhook {serial:x}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - _CLOCK_SKEW, now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName(map(_alternative_name, hosts)), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(_PEM)
    )
    private = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    with suppress(ValueError):
        return KeyPair(certificate, private, certificate + x509.load_pem_x509_certificate(previous).public_bytes(_PEM))
    return KeyPair(certificate, private, certificate)


def still_serves(pair: KeyPair, hosts: Sequence[str], now: datetime) -> bool:
    """Returns whether the pair is intact, covers the hosts, and is not yet due for renewal."""
    try:
        certificate = x509.load_pem_x509_certificate(pair.certificate)
        key = serialization.load_pem_private_key(pair.key, None)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, x509.ExtensionNotFound):
        return False
    return (
        key.public_key() == certificate.public_key()
        and pair.certificate in pair.bundle
        and all(_alternative_name(host) in names for host in hosts)
        and certificate.not_valid_before_utc <= now < certificate.not_valid_after_utc - _RENEW_BEFORE
    )


class Certificate:
    """Keeps a TLS context loaded with the webhook's current certificate."""

    def __init__(
        self, api: Api, namespace: str, name: str, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        """Takes one `name` for both the Secret and the ValidatingWebhookConfiguration."""
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._api = api
        self._namespace = namespace
        self._name = name
        self._clock = clock
        self._served: KeyPair | None = None

    async def keep(self, health: Health) -> None:
        """Refreshes the certificate until it is cancelled. The operator is not ready before the first success."""
        health.awaited.add(_AWAITED)
        pauses, said = delays(), None
        while True:
            try:
                await self.refresh()
            except ApiError as error:
                if error.status != 409 and error.message != said:
                    log.warning("cannot keep the webhook's certificate: %s", said := error.message)
                await asyncio.sleep(next(pauses))
                continue
            health.awaited.discard(_AWAITED)
            pauses, said = delays(), None
            await asyncio.sleep(_CHECK_EVERY)

    async def refresh(self) -> None:
        """Renews the stored certificate if necessary, has the API server trust it, and then serves it."""
        trust, now = await read_trust(self._api, self._namespace, self._name), self._clock()
        pair = trust.pair
        if not still_serves(pair, trust.hosts, now):
            pair = issue(trust.hosts, now, pair.certificate)
            await trust.store(self._api, pair)
            log.info("made a certificate for the webhook")
        await trust.publish(self._api, pair)
        if pair != self._served:
            # The ssl module reads keys from files only.
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(pair.key + pair.certificate)
                self.context.load_cert_chain(file.name)
            self._served = pair
