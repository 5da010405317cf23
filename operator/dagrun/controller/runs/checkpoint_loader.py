"""Reads a run's stored state, template and definition from the cluster, for the engine to start from."""

import asyncio

from dagrun.adapters.run_facts import RunDocument
from dagrun.api.base import JsonObject
from dagrun.api.phases import RunReason
from dagrun.api.status import RunStatus, StoredState
from dagrun.controller.runs.services import Services
from dagrun.definition.model import Definition, Source
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve
from dagrun.engine.facts import Checkpoint, Rejection
from dagrun.engine.status.rows import as_state
from dagrun.kube import refusals, storage
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import TEMPLATE
from dagrun.kube.storage import StateLostError

# Past this many nodes, validation moves to a thread so that other runs do not wait for it.
_LARGE_RUN = 300


async def propose(source: Source) -> Definition | Rejection:
    """Validates a spec with its template, and returns the definition or its rejection."""
    nodes = source.spec.get("nodes") or (source.template or {}).get("nodes")
    try:
        if isinstance(nodes, list) and len(nodes) > _LARGE_RUN:
            return await asyncio.to_thread(resolve, source.spec, source.template)
        return resolve(source.spec, source.template)
    except InvalidDefinitionError as error:
        return Rejection(RunReason.INVALID_DEFINITION, str(error))


async def warnings_of(proposal: Definition | Rejection) -> list[str]:
    if isinstance(proposal, Rejection):
        return []
    large = len(proposal.nodes) > _LARGE_RUN
    return list(map(str, await asyncio.to_thread(lambda: proposal.warnings) if large else proposal.warnings))


async def read_template(services: Services, name: str) -> JsonObject | None:
    """Returns the spec of the named DagTemplate, or None if it does not exist."""
    template = await services.api.get(TEMPLATE, services.namespace, name)
    return None if template is None else template.get("spec") or {}


def definition_on_jobs(services: Services, run_uid: str) -> str | None:
    """Returns the name of the stored definition that the run's newest Job follows, if it has a Job."""
    jobs = [attempt.job for attempt in services.scheduler.namespace_state.usage.of_run(run_uid) if attempt.job]
    return max(jobs, key=lambda job: job.created_at).definition if jobs else None


async def read_checkpoint(services: Services, document: RunDocument) -> Checkpoint:
    """Reads a run's status and ControllerRevisions. If some are lost, the checkpoint says so in `lost`."""
    api, namespace, status = services.api, services.namespace, document.status()
    state = status.state or StoredState()
    name = state.definition or (None if status.state else definition_on_jobs(services, document.owner.uid))
    if name is None:
        lost = status.message if status.reason is RunReason.STATE_LOST else None
        return Checkpoint(status, lost=lost)
    definition, embedded = None, state.embedded
    try:
        definition = await _read_definition(services, document, name, status)
        paged = await storage.read_pages(api, namespace, state.pages, embedded)
        retired = await storage.read_pages(api, namespace, state.retired, embedded)
    except StateLostError as error:
        lost = f"{error}, so the run cannot go on; delete it and apply it again"
        return Checkpoint(status, definition if status.finished_at else None, lost=lost)
    rows = paged or as_state(status.nodes or ())
    return Checkpoint(status, definition, rows, {row.name: row.attempt or 0 for row in retired})


async def _read_definition(services: Services, document: RunDocument, name: str, status: RunStatus) -> Definition:
    try:
        embedded = status.state.embedded if status.state else None
        stored = await propose(await storage.read_source(services.api, services.namespace, name, embedded))
    except StateLostError:
        # The spec serves as well, if it still says the same.
        spec = document.definition_spec
        template = await read_template(services, spec["from"]) if spec.get("from") else None
        stored = await propose(Source(spec, template))
        if isinstance(stored, Rejection) or status.fingerprint not in (None, stored.fingerprint):
            raise
        try:
            await storage.put(services.api, document.owner, storage.definition_blob(document.owner, stored.source))
        except ApiError as error:
            if not refusals.by_policy(error):
                raise
    if isinstance(stored, Rejection):
        raise StateLostError(f"ControllerRevision {name} holds no valid definition")
    return stored
