"""Keeps a fault in the work with one namespace's store from ending the operator's other work."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dagrun.kube.api import ApiError
from dagrun.store.errors import StoreError

log = logging.getLogger(__name__)


@contextmanager
def faults_as_store_errors(namespace: str) -> Iterator[None]:
    """Logs an exception that the block does not expect, and raises it as a StoreError."""
    try:
        yield
    except (ApiError, StoreError):
        raise
    except Exception as error:
        log.exception("a fault in the work with the DagStore of %s", namespace)
        raise StoreError(f"the operator has met a fault: {error!r}") from error
