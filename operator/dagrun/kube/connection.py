"""The real API server, found as kubectl finds it: KUBECONFIG, then ~/.kube/config, then the pod's service account."""

import json
import logging
import os
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration

from dagrun.api.base import Json
from dagrun.kube.api import JSON, REQUEST_TIMEOUT, Api, ApiError, Query

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")

log = logging.getLogger(__name__)


class ConfigError(Exception):
    """No usable kubeconfig or context."""


class Connection(Api):
    def __init__(self, configuration: Any, namespace: str, context: str | None) -> None:
        self.configuration = configuration
        self.namespace = namespace
        """The context's namespace, or the pod's own."""
        self._context = context
        self._client = ApiClient(configuration)
        self._client.user_agent = "dagrun"
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.ssl_context), proxy=configuration.proxy, read_bufsize=2**21
        )

    async def request(
        self,
        method: str,
        path: str,
        *,
        query: Query | None = None,
        body: Json = None,
        content_type: str = JSON,
        accept: str = JSON,
        timeout: float | None = None,
    ) -> Any:
        seconds = timeout or REQUEST_TIMEOUT
        # The server gives up when we do, so an unanswered write cannot take effect much later.
        query = {**(query or {}), "timeout": f"{seconds:g}s"}
        headers = {"Content-Type": content_type, "Accept": accept}
        with self._unanswered():
            response = await self._send(method, path, query, headers, body, aiohttp.ClientTimeout(total=seconds))
            data = await response.read()
        return json.loads(data) if response.content_type == JSON else data.decode(errors="replace")

    @asynccontextmanager
    async def stream(self, path: str, query: Query) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of an answer that has no end, such as a watch or a followed log."""

        async def chunks() -> AsyncIterator[bytes]:
            with self._unanswered():
                async for chunk in response.content.iter_any():
                    yield chunk

        timeout = aiohttp.ClientTimeout(sock_connect=REQUEST_TIMEOUT)
        with self._unanswered():
            response = await self._send("GET", path, query, {"Accept": "*/*"}, None, timeout)
        try:
            yield chunks()
        finally:
            response.close()

    @property
    def ssl_context(self) -> ssl.SSLContext:
        context: ssl.SSLContext = self._client.rest_client.ssl_context
        return context

    async def authorization(self) -> str | None:
        """The Authorization header as of now."""
        header: str | None = await self.configuration.get_api_key_with_prefix("BearerToken", alias="authorization")
        return header

    async def reload_credentials(self) -> None:
        """Tokens from an exec plugin expire, and the client library renews none but the pod's."""
        await _load(self.configuration, self._context)

    async def close(self) -> None:
        await self._session.close()

    async def _send(
        self, method: str, path: str, query: Query, headers: dict[str, str], body: Json, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        # The body goes around `param_serialize`, which would walk and copy it.
        _, url, all_headers, _, _ = await self._client.param_serialize(
            method, path, query_params=list(query.items()), header_params=headers, auth_settings=["BearerToken"]
        )
        # With spaces, a ControllerRevision's data would differ from its re-encoded self, and refuse every patch.
        data = None if body is None else json.dumps(body, separators=(",", ":"))
        response = await self._session.request(
            method,
            url,
            headers=all_headers,
            data=data,
            timeout=timeout,
            server_hostname=self.configuration.tls_server_name,
        )
        if response.status < 400:
            return response
        refusal = _refusal(response.status, await response.read())
        if response.status == 401:
            try:
                await self.reload_credentials()
            except ConfigError as error:
                log.warning("cannot renew the credentials: %s", error)
        raise refusal

    @contextmanager
    def _unanswered(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.ClientError, OSError) as error:
            cause = "timed out" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
            unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
            reason = "Unreachable" if unsent else "NoAnswer"
            raise ApiError(0, reason, f"no answer from {self.configuration.host}: {cause}") from error


def _refusal(status: int, data: bytes) -> ApiError:
    text = data.decode(errors="replace").strip()
    try:
        details = json.loads(text)
        return ApiError(status, details.get("reason", ""), details["message"])
    except (ValueError, KeyError, AttributeError):
        return ApiError(status, "", text or f"HTTP {status}")


def _proxy_for(server: str) -> str | None:
    url = urlsplit(server)
    proxy = None if proxy_bypass(url.hostname or "") else getproxies().get(url.scheme)
    return proxy if not proxy or "://" in proxy else f"http://{proxy}"


async def _load(configuration: Any, context: str | None) -> str:
    """Fills the configuration, and returns the default namespace."""
    paths = os.environ.get("KUBECONFIG") or str(Path.home() / ".kube" / "config")
    exists = any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path)
    try:
        if not exists and context is None and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(client_configuration=configuration)
            return _POD_NAMESPACE.read_text().strip()
        if not exists:
            raise ConfigError(f"there is no kubeconfig at {paths}; set KUBECONFIG")
        loader = await config.load_kube_config(paths, context, configuration, persist_config=False)
        return str(loader.current_context["context"].get("namespace") or "default")
    except ConfigError:
        raise
    except Exception as error:  # The loader passes on whatever its parsers and plugins raise.
        raise ConfigError(f"cannot use the kubeconfig at {paths}: {' '.join(str(error).split())}") from error


@asynccontextmanager
async def connect(context: str | None = None) -> AsyncIterator[Connection]:
    configuration = Configuration()
    namespace = await _load(configuration, context)
    # Left to aiohttp, each call would look the proxy up again, in a thread.
    configuration.proxy = configuration.proxy or _proxy_for(configuration.host)
    try:
        connection = Connection(configuration, namespace, context)
    except OSError as error:
        raise ConfigError(f"cannot use the kubeconfig's certificates: {error}") from error
    try:
        yield connection
    finally:
        await connection.close()
