"""Provides the HTTP session that Kopf watches through.

It opens no socket. Each request, always a GET, goes out through the operator's `Connection`, and so with the same
proxy, credentials and impersonation as every other call.

Before each watch Kopf lists everything, hands it over object by object, and tells neither when that ends nor what
has gone. A leader must list for itself in any case, so here Kopf's listing is narrowed to nothing. All that it still
yields is the version to watch from, and the news that a watch has begun again.
"""

import logging
from collections.abc import Callable
from typing import cast

import aiohttp

from dagrun.controller.watch.event_filter import EventFilter
from dagrun.kube.api import FROM_CACHE, ApiError
from dagrun.kube.connection import Connection

_NOTHING = {"fieldSelector": "metadata.name=dagrun-lists-for-itself", **FROM_CACHE}
_TIMEOUT = 60

log = logging.getLogger(__name__)


def watch_session(
    connection: Connection, paths: set[str], on_listed: Callable[[str], None], on_answer: Callable[[str, int], None]
) -> aiohttp.ClientSession:
    """Returns a session that sends Kopf's requests through `connection`.

    `on_listed` gets each of `paths` whenever its watch begins anew. `on_answer` gets the path and the status of every
    request, in the task that made it; 0 stands for no answer.
    """

    async def intercept(request: aiohttp.ClientRequest, _: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        url = request.url
        watching = "watch" in url.query
        listed = None if watching else next((path for path in paths if url.path.endswith(path)), None)
        try:
            response = await connection.open(
                url.with_query(_NOTHING) if listed else url, None if watching else _TIMEOUT
            )
        except ApiError as error:
            on_answer(url.path, error.status)
            if error.status:
                log.warning("cannot renew the credentials: %s", error)
            raise aiohttp.ClientConnectionError(error.message) from error
        on_answer(url.path, response.status)
        if response.status == 401 or 300 <= response.status < 400:
            response.close()
            # Kopf tries again after this. It would drop the session after a 401, and follow a redirect.
            raise aiohttp.ClientConnectionError(f"the cluster answered {response.status}")
        if listed and response.ok:
            on_listed(listed)
        if watching and response.ok:
            response.content = cast(aiohttp.StreamReader, EventFilter(response.content))
        return response

    return aiohttp.ClientSession(middlewares=[intercept], cookie_jar=aiohttp.DummyCookieJar())
