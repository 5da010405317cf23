"""Refuses at apply what the engine would refuse a moment later, in the same words.

It refuses nothing else. An update that leaves the definition alone always passes, so a run that is invalid or in
conflict can still be cancelled or relabelled. When in doubt it lets the object through: the engine checks it again.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from aiohttp import web

from dagrun.adapters.admission_review import Review, first_runs
from dagrun.adapters.run_facts import UnreadableStatusError
from dagrun.api.base import JsonObject
from dagrun.api.names import CLUSTER_PREFIX
from dagrun.api.phases import RunReason
from dagrun.api.status import RunStatus
from dagrun.controller.runtime import metrics
from dagrun.definition.check import check_object
from dagrun.definition.model import Definition, Source
from dagrun.definition.problems import InvalidDefinitionError, template_label
from dagrun.definition.resolve import resolve, resolve_stored
from dagrun.definition.warnings import object_warnings
from dagrun.engine.facts import Rejection
from dagrun.engine.run import conflicts
from dagrun.engine.run.keys import Keys
from dagrun.kube import storage
from dagrun.kube.api import Api, ApiError
from dagrun.kube.kinds import RUN, template_named
from dagrun.kube.storage import StateLostError
from dagrun.kube.templates import gather_source, read_template

T = TypeVar("T")
# A standby knows no keys, so they are read from the runs. Past this many, the engine alone finds the holder.
_RUNS_SEARCHED = 200
# Less than the chart's `timeoutSeconds`.
_PATIENCE = 4.0

log = logging.getLogger(__name__)


class Webhook:
    """Answers the API server's AdmissionReviews of dagrun's objects."""

    def __init__(self, api: Api, namespaces: Sequence[str]) -> None:
        self.routes = [web.post("/validate", self._serve)]
        self._api = api
        self._namespaces = namespaces
        # One thread: however many large objects come at once, the namespaces' loops keep their share of the CPU.
        self._checker = ThreadPoolExecutor(1, "webhook")

    async def review(self, review: Review) -> JsonObject:
        """Returns the answer to a review. An object that cannot be checked in time is allowed, with a warning."""
        is_foreign = self._namespaces and review.namespace and review.namespace not in self._namespaces
        if review.keeps_definition or is_foreign:
            metrics.REVIEWS.labels("allowed").inc()
            return review.answer()
        try:
            async with asyncio.timeout(_PATIENCE):
                rejection, warnings = await self._judge(review)
        except (ApiError, InvalidDefinitionError, StateLostError, UnreadableStatusError, TimeoutError) as error:
            cause = str(error) or "it took too long"
            log.warning("letting a %s through unchecked: %s", review.kind, cause, extra={"namespace": review.namespace})
            metrics.REVIEWS.labels("unchecked").inc()
            return review.answer(
                warnings=["dagrun could not check this now; the operator will, and say so in the status"]
            )
        metrics.REVIEWS.labels("refused" if rejection else "allowed").inc()
        return review.answer(rejection, warnings)

    async def _serve(self, request: web.Request) -> web.Response:
        try:
            review = Review.of(await request.json())
        except (ValueError, LookupError, TypeError, RecursionError):
            raise web.HTTPBadRequest(text="expected an AdmissionReview of a create or an update\n") from None
        return web.json_response(await self.review(review))

    async def _judge(self, review: Review) -> tuple[Rejection | None, list[str]]:
        """Returns the object's rejection, or else its warnings."""
        status = review.run_status()
        accepted = await self._accepted(review.namespace, status)
        source, missing = await gather_source(review.run_spec, accepted, partial(self._template, review))
        try:
            definition, warnings = await self._in_thread(lambda: _check(review, source, is_whole=not missing))
        except InvalidDefinitionError as error:
            return Rejection(RunReason.INVALID_DEFINITION, str(error)), []
        if missing := [name for name in missing if review.namespace or name.startswith(CLUSTER_PREFIX)]:
            return None, [f"{template_label(missing[0])} does not exist; a run waits for it", *warnings]
        conflict = await self._conflict(review, status, accepted, definition) if definition else None
        return conflict, [] if conflict else warnings

    async def _in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._checker, work)

    async def _accepted(self, namespace: str, status: RunStatus) -> Source | None:
        state = status.state
        if state is None or state.definition is None:
            return None
        return await storage.read_source(self._api, namespace, state.definition, state.embedded)

    async def _template(self, review: Review, name: str) -> JsonObject | None:
        """Returns the template that a `from` names. For a ClusterDagTemplate, a namespace's own are not known."""
        kind, own_name = template_named(name)
        if (kind.name, own_name) == (review.kind, review.name):
            return review.definition_spec  # It calls itself.
        if kind.namespaced and not review.namespace:
            return None
        return await read_template(self._api, review.namespace, name)

    async def _conflict(
        self, review: Review, status: RunStatus, source: Source | None, proposal: Definition
    ) -> Rejection | None:
        held_key = status.state and status.state.key
        if (held_key, status.fingerprint) == (proposal.key, proposal.fingerprint):
            return None
        if _has_started(status) and source:
            accepted = await self._in_thread(partial(resolve_stored, source))
            if (conflict := conflicts.change_conflict(accepted, proposal)) or proposal.key in (
                accepted.key,
                held_key,
            ):
                return conflict
        if proposal.key is None:
            return None
        keys = Keys()
        for run in await first_runs(self._api, review.namespace, _RUNS_SEARCHED):
            if run.owner.name != review.name:
                keys.note(run.id, run.status(outline=True))
        had_job = bool(status.state and status.state.had_job)
        return conflicts.key_conflict(keys.holder(proposal.key, time.time()), proposal, started=had_job)


def _check(review: Review, source: Source, *, is_whole: bool) -> tuple[Definition | None, list[str]]:
    """Returns the definition, for a DagRun that has a whole one, and the object's warnings."""
    # The engine answers a bad request by itself, and runs the rest.
    document = review.document | {"spec": review.definition_spec}
    templates = source.templates
    if problems := check_object(document, templates.get):
        raise InvalidDefinitionError(problems)
    warnings = list(map(str, object_warnings(document, templates.get)))
    is_run = review.kind == RUN.name and is_whole
    return resolve(source.spec, source.template, source.called) if is_run else None, warnings


def _has_started(status: RunStatus) -> bool:
    """Returns whether the run has had a Job, or has taken over another's outcome. Until then it takes any edit."""
    reused = status.reused_from and status.phase and status.phase.ended
    return bool(reused or (status.state and status.state.had_job))
