"""Opens the operator's optional HTTP ports: one for probes and metrics, and one for the webhook."""

import logging
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, CollectorRegistry, generate_latest

from dagrun.controller.runtime.health import Health
from dagrun.controller.runtime.metrics import Gauges

# A review holds the object twice, and the API server takes 3 MB for one.
_LARGEST_REQUEST = 8 * 2**20

log = logging.getLogger(__name__)


class ListenError(Exception):
    """The address is taken, or is not this machine's."""


@dataclass(frozen=True, slots=True)
class Address:
    """Holds a host and a port to listen on."""

    host: str
    """Empty for every interface."""
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, colon, port = text.rpartition(":")
        if not (colon and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) < 2**16):
            raise ValueError(f"{text!r} is no address; write HOST:PORT, or :PORT for every interface")
        return cls(host.strip("[]"), int(port))


@asynccontextmanager
async def listening(
    purpose: str, address: Address, routes: Sequence[web.RouteDef], tls: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    """Serves the routes while the context is open, or raises `ListenError`."""
    application = web.Application(client_max_size=_LARGEST_REQUEST)
    application.add_routes(routes)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address.host or None, address.port, ssl_context=tls).start()
        except OSError as error:
            raise ListenError(f"cannot serve {purpose} on {address.host}:{address.port}: {error.strerror}") from error
        log.info("serving %s on %s:%d", purpose, address.host, runner.addresses[0][1])
        yield
    finally:
        await runner.cleanup()


def monitoring_routes(health: Health, gauges: Gauges) -> list[web.RouteDef]:
    """Returns the routes for `/metrics`, `/healthz` and `/readyz`.

    The event loop itself answers, so the probes also fail when that is stuck.
    """
    registry = CollectorRegistry()
    registry.register(REGISTRY)
    registry.register(gauges)

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    def probe(path: str, find_causes: Callable[[], list[str]]) -> web.RouteDef:
        async def answer(_: web.Request) -> web.Response:
            causes = find_causes()
            return web.Response(status=503 if causes else 200, text="\n".join(causes or ["ok"]) + "\n")

        return web.get(path, answer)

    return [web.get("/metrics", scrape), probe("/healthz", health.why_not_live), probe("/readyz", health.why_not_ready)]
