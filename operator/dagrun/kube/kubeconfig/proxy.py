"""Chooses the proxy for a server: that of `proxy-url`, or else that of the environment as Go reads it.

Python's own reading differs. It prefers the lower-case variables, knows no CIDR ranges, and sends loopback through.
"""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from dagrun.kube.kubeconfig.schema import ConfigError

_SCHEMES = ("http", "https", "socks5")


def choose_proxy(proxy_url: str, server: URL, environment: Mapping[str, str]) -> URL | None:
    """Returns the proxy's URL, or None for a direct connection."""
    if proxy_url:
        return _parse("proxy-url", proxy_url)

    def variable(name: str) -> str:
        return environment.get(name) or environment.get(name.lower(), "")

    name = f"{server.scheme.upper()}_PROXY"
    proxy = variable(name)
    if not proxy or _is_exempt(server, variable("NO_PROXY")):
        return None
    # Either way it is the proxy that resolves the server's name.
    return _parse(name, proxy.replace("socks5h://", "socks5://", 1) if "://" in proxy else f"http://{proxy}")


def _parse(field: str, text: str) -> URL:
    with suppress(ValueError):
        url = URL(text)
        if url.scheme in _SCHEMES and url.host:
            return url
    raise ConfigError(f"{field}: it must be a URL that starts with http://, https:// or socks5://")


def _is_exempt(server: URL, no_proxy: str) -> bool:
    host = server.raw_host or ""
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    return any(_matches(entry.strip(), host, server.port) for entry in no_proxy.lower().split(","))


def _matches(entry: str, host: str, port: int | None) -> bool:
    """Tells whether one entry of NO_PROXY covers the server."""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    if ":" in entry and _address(entry) is None:
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", str(port)):
            return False
    if address:
        return address == _address(entry.strip("[]"))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text)
    except ValueError:
        return None
