"""Drops the watch events that tell nothing new before Kopf sees them.

They are two thirds of all events, and each would cost as much as any other.

The lines are judged unparsed. Text inside a JSON string has its quotes escaped, so it cannot pass for a field, and a
server that spells its JSON differently only gets every line through.
"""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from dagrun.api.names import ANNOTATION_STOPPED

_START = b'{"type":"%s","object":{"kind":"%s"'
_JOB = (_START % (b"ADDED", b"Job"), _START % (b"MODIFIED", b"Job"))
_POD_UPDATE = _START % (b"MODIFIED", b"Pod")
_STOPPED = f'"{ANNOTATION_STOPPED}":'.encode()


def is_routine(line: bytes) -> bool:
    """Returns whether a line of a watch can be dropped. Should it matter after all, the next listing brings it."""
    if line.startswith(_JOB):
        # The answer to a create has told of the Job, and its pod tells how it goes. That leaves a failure or a stop.
        return _STOPPED not in line and (b'"conditions":' not in line or b'"succeeded":' in line)
    if not line.startswith(_POD_UPDATE) or b'"deletionTimestamp":' in line:
        return False
    if b'"status":{"phase":"Pending"' in line:
        # It is bound, and its kubelet is about to report.
        return b'"nodeName":' in line and b'"containerStatuses":' not in line
    # Its Job has counted it, which follows the report of its success.
    return b'"status":{"phase":"Succeeded"' in line and b'"ownerReferences":' in line and b'"finalizers":' not in line


class EventFilter:
    """Wraps the body of a watch's response, and leaves out the routine lines."""

    def __init__(self, body: aiohttp.StreamReader) -> None:
        self._body = body

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        rest = b""
        async for chunk in self._body.iter_chunked(size):
            *lines, rest = (rest + chunk).split(b"\n")
            if news := [line + b"\n" for line in lines if not is_routine(line)]:
                yield b"".join(news)
        if rest:
            yield rest
