"""Brings what an earlier release stored up to date, in the background of a leader session."""

import asyncio
import logging

from dagrun.adapters import revision_migration
from dagrun.controller.runtime.tasks import delays
from dagrun.kube.api import Api, ApiError

_LONGEST_PAUSE = 600.0

log = logging.getLogger(__name__)


async def migrate(api: Api, scope: str | None) -> None:
    """Replaces outdated ControllerRevisions until none is left.

    What the cluster refuses stays as it is, and is tried again later.
    """
    pauses = delays(_LONGEST_PAUSE)
    while not await _replace_revisions(api, scope):
        await asyncio.sleep(next(pauses))


async def _replace_revisions(api: Api, scope: str | None) -> bool:
    """Goes through the revisions once, and returns whether all are replaced."""
    replaced, refusing = 0, set[str]()
    try:
        async for revision in revision_migration.outdated(api, scope):
            namespace = revision["metadata"]["namespace"]
            if namespace in refusing:
                continue
            try:
                await revision_migration.replace(api, revision)
                replaced += 1
            except ApiError:
                refusing.add(namespace)
            except (KeyError, AttributeError):
                continue  # It has dagrun's label, but is not one of its revisions.
    except ApiError:
        return False
    finally:
        if replaced:
            log.info("replaced %d ControllerRevisions that could not be patched", replaced)
    return not refusing
