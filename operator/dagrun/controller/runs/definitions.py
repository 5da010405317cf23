"""Validates a run's spec with its template. Only a tiny one is validated on the event loop."""

import json
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from dagrun.api.base import JsonObject
from dagrun.api.phases import RunReason
from dagrun.controller.runs.services import Services
from dagrun.definition.model import Definition, Source
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve
from dagrun.engine.facts import Rejection
from dagrun.kube.kinds import TEMPLATE

T = TypeVar("T")

_TINY_BYTES = 2048
_SMALL_BYTES = 32 * 1024


async def resolve_source(services: Services, user: str, source: Source) -> Definition | Rejection:
    """Returns the definition that a spec and its template give, or why they give none."""
    return await _by_size(services, user, source, partial(_resolve, source))


async def propose(services: Services, user: str, source: Source) -> tuple[Definition | Rejection, list[str]]:
    """Returns what `resolve_source` does, and the definition's warnings."""

    def work() -> tuple[Definition | Rejection, list[str]]:
        proposal = _resolve(source)
        return proposal, [] if isinstance(proposal, Rejection) else list(map(str, proposal.warnings))

    return await _by_size(services, user, source, work)


async def read_template(services: Services, name: str) -> JsonObject | None:
    """Returns the spec of the named DagTemplate, or None if it does not exist."""
    template = await services.api.get(TEMPLATE, services.namespace, name)
    return None if template is None else template.get("spec") or {}


def _resolve(source: Source) -> Definition | Rejection:
    try:
        return resolve(source.spec, source.template)
    except InvalidDefinitionError as error:
        return Rejection(RunReason.INVALID_DEFINITION, str(error))


async def _by_size(services: Services, user: str, source: Source, work: Callable[[], T]) -> T:
    await services.take_turn(user)
    size = len(json.dumps([source.spec, source.template]))
    if size <= _TINY_BYTES:
        return work()
    return await services.leadership.workers.run(services.namespace, work, short=size <= _SMALL_BYTES)
