"""Keeps an object that the operator cannot read from harming any other."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dagrun.api.base import JsonObject
from dagrun.controller.runtime import metrics
from dagrun.kube.kinds import Kind

log = logging.getLogger(__name__)


@contextmanager
def skipping_unreadable(kind: Kind, body: JsonObject) -> Iterator[None]:
    """Logs and counts the error of a block that reads this object, and goes on without this version of it."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        metadata = body["metadata"]
        metrics.UNREADABLE.labels(kind.name).inc()
        log.warning(
            "cannot read %s %s: %r", kind.name, metadata["name"], error, extra={"namespace": metadata["namespace"]}
        )
