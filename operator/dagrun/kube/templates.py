"""Reads the DagTemplates and ClusterDagTemplates that a spec can reach."""

from collections.abc import Awaitable, Callable

from dagrun.api.base import JsonObject
from dagrun.definition.calls import Calls
from dagrun.definition.check import object_name_fault
from dagrun.definition.model import Source
from dagrun.kube.api import Api, ApiError
from dagrun.kube.kinds import template_named

ReadTemplate = Callable[[str], Awaitable[JsonObject | None]]


async def read_template(api: Api, namespace: str, name: str) -> JsonObject | None:
    """Returns the spec of the template that a `from` names, or None if there is none.

    An operator that is installed without cluster-wide rights has no ClusterDagTemplates.
    """
    kind, own_name = template_named(name)
    try:
        template = await api.get(kind, namespace, own_name) if object_name_fault(own_name) is None else None
    except ApiError as error:
        if not kind.namespaced and error.status == 403:
            return None
        raise
    return None if template is None else template.get("spec") or {}


async def gather_source(spec: JsonObject, accepted: Source | None, read: ReadTemplate) -> tuple[Source, list[str]]:
    """Returns the spec with its templates, and the names of those that are missing.

    A run keeps each template as it first read it, so those that it has `accepted` are not read again.
    """
    known = accepted.templates if accepted else {}

    async def find(name: str) -> JsonObject | None:
        if name not in known and (found := await read(name)) is not None:
            known[name] = found
        return known.get(name)

    name = spec.get("from") if isinstance(spec.get("from"), str) else None
    template = await find(name) if name else None
    calls = Calls(spec, template)
    for called in calls.wanted():
        calls.add(called, await find(called))
    missing = [name] if name and template is None else []
    return Source(spec, template, calls.found), missing + calls.missing
