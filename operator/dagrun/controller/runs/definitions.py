"""Validates a run's spec with its templates. Only a tiny one is validated on the event loop."""

import json
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from dagrun.api.phases import RunReason
from dagrun.controller.runs.services import Services
from dagrun.definition.model import Definition, Source
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve, resolve_stored
from dagrun.engine.facts import Rejection
from dagrun.kube.kinds import template_named

T = TypeVar("T")

_TINY_BYTES = 2048
_SMALL_BYTES = 32 * 1024


async def resolve_source(services: Services, user: str, source: Source) -> Definition | Rejection:
    """Returns the definition that a run has accepted, or why its stored specs give none."""
    return await _by_size(services, user, source, partial(_checked, partial(resolve_stored, source)))


async def propose(services: Services, user: str, source: Source) -> tuple[Definition | Rejection, list[str]]:
    """Returns the definition that a spec and its templates give, or why they give none, and the warnings."""

    def work() -> tuple[Definition | Rejection, list[str]]:
        proposal = _checked(partial(resolve, source.spec, source.template, source.called))
        return proposal, [] if isinstance(proposal, Rejection) else list(map(str, proposal.warnings))

    return await _by_size(services, user, source, work)


def not_found(name: str) -> Rejection:
    kind, own_name = template_named(name)
    return Rejection(RunReason.TEMPLATE_NOT_FOUND, f"waiting for {kind.name} {own_name}")


def _checked(resolution: Callable[[], Definition]) -> Definition | Rejection:
    try:
        return resolution()
    except InvalidDefinitionError as error:
        return Rejection(RunReason.INVALID_DEFINITION, str(error))


async def _by_size(services: Services, user: str, source: Source, work: Callable[[], T]) -> T:
    await services.take_turn(user)
    size = len(json.dumps([source.spec, source.template, source.called]))
    if size <= _TINY_BYTES:
        return work()
    return await services.leadership.workers.run(services.namespace, work, short=size <= _SMALL_BYTES)
