import asyncio
import ssl
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from dagrun.adapters.webhook_trust import SECRET, WEBHOOKS, KeyPair, read_trust
from dagrun.controller.webhook.certificate import LIFETIME, Certificate
from dagrun.kube.api import ApiError
from tests.controller.objects import Objects

SECRET_PATH, WEBHOOKS_PATH = SECRET.path("home", "w"), WEBHOOKS.path(None, "w")


@pytest.fixture
def api():
    api = Objects()
    api.add(SECRET_PATH, {"metadata": {"name": "w", "namespace": "home"}})
    webhook = {"name": "v", "clientConfig": {"service": {"name": "dagrun", "namespace": "home"}}}
    api.add(WEBHOOKS_PATH, {"metadata": {"name": "w"}, "webhooks": [webhook]})
    return api


def client_config(api):
    return api.by_path[WEBHOOKS_PATH]["webhooks"][0]["clientConfig"]


def refreshed(api, ago=timedelta()):
    replica = Certificate(api, "home", "w", lambda: datetime.now(UTC) - ago)
    asyncio.run(replica.refresh())
    return replica


def trusted(api, replica, host="dagrun.home.svc"):
    """A handshake in memory, by a client that trusts the published bundle alone."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=b64decode(client_config(api)["caBundle"]).decode())
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = context.wrap_bio(down, up, server_hostname=host), replica.context.wrap_bio(up, down, True)
    try:
        for side in (client, server, client, server):
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLCertVerificationError:
        return False
    return bool(client.getpeercert())


def test_replicas_share_one_certificate_and_then_write_nothing(api):
    first = refreshed(api)
    writes = len(api.writes)
    assert trusted(api, first)
    assert trusted(api, refreshed(api))
    assert not trusted(api, first, "other.home.svc")
    assert len(api.writes) == writes


def test_of_two_replicas_that_make_one_at_once_only_one_stores_it(api):
    stale = asyncio.run(read_trust(api, "home", "w"))
    winner = refreshed(api)
    for write in (stale.store, stale.publish):
        with pytest.raises(ApiError):
            asyncio.run(write(api, KeyPair(b"c", b"k", b"b")))
    assert trusted(api, winner)


def test_a_renewal_comes_before_the_end_and_keeps_the_other_replica_trusted(api):
    old = refreshed(api, ago=LIFETIME * 0.7)
    before = dict(api.by_path[SECRET_PATH]["data"])
    new = refreshed(api)
    assert api.by_path[SECRET_PATH]["data"]["tls.key"] != before["tls.key"]
    assert trusted(api, old)
    assert trusted(api, new)


def test_a_running_replica_replaces_a_certificate_that_has_expired(api):
    ago = [2 * LIFETIME]
    replica = Certificate(api, "home", "w", lambda: datetime.now(UTC) - ago[0])
    asyncio.run(replica.refresh())
    assert not trusted(api, replica)
    ago[0] = timedelta()
    asyncio.run(replica.refresh())
    assert trusted(api, replica)


@pytest.mark.parametrize("key", ["tls.crt", "tls.key", "ca.crt"])
def test_a_damaged_secret_is_filled_anew(api, key):
    refreshed(api)
    api.by_path[SECRET_PATH]["data"][key] = b64encode(b"damaged").decode()
    assert trusted(api, refreshed(api))


def test_a_replaced_configuration_gets_a_bundle_for_its_own_address(api):
    refreshed(api)
    api.by_path[WEBHOOKS_PATH]["webhooks"][0]["clientConfig"] = {"url": "https://127.0.0.1:9443/validate"}
    assert trusted(api, refreshed(api), "127.0.0.1")
