"""Drops the watch events that tell nothing new before Kopf sees them.

They are more than half of the events of a node that succeeds, and Kopf's work on one costs more than parsing it.
"""

import json
from collections.abc import AsyncIterator
from typing import Any

import aiohttp

from dagrun.api.base import JsonObject
from dagrun.api.names import ANNOTATION_STOPPED


def is_routine(line: bytes) -> bool:
    """Returns whether a line of a watch can be dropped. Should it matter after all, the next listing brings it."""
    # These spare other kinds, which may be large, and the kubelet's reports from being parsed twice. A search of the
    # text only ever lets a line through, since a label can look like any field.
    if b'"Job"' not in line or (b'"containerStatuses"' in line and b'"finalizers"' in line):
        return False
    try:
        event = json.loads(line)
        change, body = event["type"], event["object"]
        if body["kind"] == "Job":
            return change in ("ADDED", "MODIFIED") and _is_routine_job(body)
        return body["kind"] == "Pod" and change == "MODIFIED" and _is_routine_pod(body)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return False


def _is_routine_job(job: JsonObject) -> bool:
    """The create's answer tells of a Job, and its pod how it goes. That leaves a failure, a stop or an edit."""
    status = job["status"]
    if ANNOTATION_STOPPED in job["metadata"].get("annotations", ()) or job["metadata"].get("generation", 1) > 1:
        return False
    uncounted = status.get("uncountedTerminatedPods") or ()
    return "conditions" not in status or "succeeded" in status or "succeeded" in uncounted


def _is_routine_pod(pod: JsonObject) -> bool:
    metadata, status = pod["metadata"], pod["status"]
    if "deletionTimestamp" in metadata:
        return False
    if status["phase"] == "Pending":
        # It is bound, and its kubelet is about to report.
        return "nodeName" in pod["spec"] and "containerStatuses" not in status
    # Its Job has counted it, which follows the report of its success.
    return status["phase"] == "Succeeded" and "ownerReferences" in metadata and "finalizers" not in metadata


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
