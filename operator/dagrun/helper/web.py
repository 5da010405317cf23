"""Fetches a file over HTTP, and a commit of a Git repository. Logins come from the Secret's NETRC, by host."""

import netrc
import os
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from dulwich.client import HTTPUnauthorized, get_transport_and_path
from dulwich.errors import GitProtocolError, NotGitRepository
from dulwich.objects import Tag
from dulwich.repo import Repo

from dagrun.store.artifacts import whole_or_absent, write_file
from dagrun.store.credentials import NETRC
from dagrun.store.errors import MissingError, StoreError
from dagrun.store.folders import CHUNK_BYTES

_REDIRECTS = urllib3.Retry(total=None, connect=0, read=0, status=0, other=0, redirect=10)


def _shown(url: str) -> str:
    """Returns the URL without its login and its query, which may be secret."""
    return str(urllib3.util.parse_url(url)._replace(auth=None, query=None, fragment=None))


def _login(url: urllib3.util.Url) -> str | None:
    if url.auth:
        return unquote(url.auth)
    if not os.environ.get(NETRC):
        return None
    # The module reads only files, and this one never touches a disk.
    with os.fdopen(os.memfd_create("netrc"), "w") as file:
        print(os.environ[NETRC], file=file, flush=True)
        try:
            found = netrc.netrc(f"/proc/self/fd/{file.fileno()}").hosts.get(url.host or "")
        except netrc.NetrcParseError as error:
            raise StoreError(f"line {error.lineno} of {NETRC} in the Secret dagrun-store is not valid") from None
    return f"{found[0]}:{found[2]}" if found else None


def _pool(address: str, seconds: float, ca_bundle: str | None) -> urllib3.PoolManager:
    url, trust = urllib3.util.parse_url(address), ssl.create_default_context()
    if ca_bundle:
        trust.load_verify_locations(cadata=ca_bundle)
    headers = urllib3.make_headers(basic_auth=_login(url), user_agent="git/dagrun")
    options: Any = {"headers": headers, "timeout": seconds, "retries": _REDIRECTS, "ssl_context": trust}
    proxy = None if proxy_bypass(url.host or "") else getproxies().get(url.scheme or "")
    return urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)


@contextmanager
def _explained(url: str) -> Iterator[None]:
    try:
        yield
    except NotGitRepository as error:
        raise MissingError(f"{_shown(url)} is no Git repository") from error
    except HTTPUnauthorized as error:
        raise StoreError(f"{_shown(url)} asks for a login; put one under {NETRC} in the Secret dagrun-store") from error
    except (urllib3.exceptions.HTTPError, GitProtocolError, ConnectionError, TimeoutError) as error:
        cause = re.sub(r"<[^>]* at 0x\w+>[:,] ", "", str(getattr(error, "reason", None) or error))
        is_final = "CERTIFICATE_VERIFY_FAILED" in cause or "http resp 4" in cause
        raise StoreError(f"cannot reach {_shown(url)}: {cause[:300]}", transient=not is_final) from error


def download(url: str, target: Path, seconds: float, ca_bundle: str | None) -> None:
    """Saves what the URL gives. After `#sha256=`, the URL may name its checksum."""
    address, _, checksum = url.partition("#")
    with _explained(url), _pool(address, seconds, ca_bundle) as pool, whole_or_absent(target) as draft:
        response = pool.request("GET", address, preload_content=False)
        if response.status in (404, 410):
            raise MissingError(f"{_shown(url)} does not exist")
        if response.status != 200:
            is_transient = response.status >= 500 or response.status in (408, 429)
            raise StoreError(f"{_shown(url)} answers {response.status} {response.reason}", transient=is_transient)
        write_file(draft, response.stream(CHUNK_BYTES, decode_content=False), checksum.replace("=", ":") or None)


def clone(url: str, target: Path, seconds: float, ca_bundle: str | None) -> None:
    """Checks out the branch, tag or commit after the URL's `#`, or else its HEAD, without the history before it."""
    address, _, revision = url.removeprefix("git+").partition("#")
    with _explained(address), whole_or_absent(target) as draft, Repo.init(str(draft), mkdir=True) as repo:
        options: Any = {} if address.startswith("git:") else {"pool_manager": _pool(address, seconds, ca_bundle)}
        client, path = get_transport_and_path(_shown(address), **options)
        wanted: list[Any] = []

        def choose(refs: Any, depth: int | None = None) -> list[Any]:
            names = [f"refs/heads/{revision}", f"refs/tags/{revision}", revision] if revision else ["HEAD"]
            found = next(filter(None, (refs.get(name.encode()) for name in names)), None)
            if not (found or re.fullmatch(r"[0-9a-f]{40}", revision)):
                raise MissingError(f"{_shown(address)} has no branch or tag {revision or 'HEAD'}")
            wanted.append(found or revision.encode())
            return wanted

        client.fetch(path, repo, choose, lambda progress: None, depth=1)
        commit = repo[wanted[0]]
        while isinstance(commit, Tag):
            commit = repo[commit.object[1]]
        Path(repo.controldir(), "HEAD").write_bytes(commit.id + b"\n")
        repo.get_worktree().reset_index()
