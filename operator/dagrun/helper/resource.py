"""Acts on one Kubernetes object as the pod's ServiceAccount, and waits for the node's conditions."""

import asyncio
import json
import time
from collections.abc import Callable
from typing import Any

from dagrun.api.base import Json, JsonObject
from dagrun.api.data import ResourceAction
from dagrun.api.helper import MAX_VALUE_BYTES, Document
from dagrun.api.names import GROUP
from dagrun.definition.cel.library import ExpressionError, object_condition
from dagrun.helper.failures import RESOURCE_FAILED, RESULT_TOO_LARGE, HelperError
from dagrun.kube.api import MERGE_PATCH, Api, ApiError
from dagrun.kube.connection import ConfigError, connect
from dagrun.kube.kinds import Kind

_CREATOR = f"{GROUP}/created-by"
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_PATIENCE = 300.0
_LONGEST_PAUSE = 5.0


def run(plan: Document, report: Document) -> None:
    async def connected() -> None:
        async with connect() as api:
            await _Step(api, api.namespace, plan).carry_out(report)

    try:
        asyncio.run(connected())
    except ConfigError as error:
        message = f"its pod has no token for the API server; set automountServiceAccountToken: true ({error})"
        raise HelperError(RESOURCE_FAILED, message) from error
    except ApiError as error:
        advice = "; give it a Role that allows this, or set serviceAccountName" if "cannot" in str(error) else ""
        raise HelperError(RESOURCE_FAILED, error.message + (advice if error.status == 403 else "")) from error


def _as_result(found: JsonObject) -> Document:
    """Returns the object as a result. A Secret loses its data, since more people may read a run than a Secret."""
    metadata = {name: value for name, value in found["metadata"].items() if name != "managedFields"}
    metadata.get("annotations", {}).pop(_LAST_APPLIED, None)
    hidden = ("data", "stringData") if (found["apiVersion"], found["kind"]) == ("v1", "Secret") else ()
    text = json.dumps({name: found[name] for name in found if name not in hidden} | {"metadata": metadata})
    if len(text) > MAX_VALUE_BYTES:
        raise HelperError(RESULT_TOO_LARGE, f"the object has {len(text):,} bytes, and a result may have 1 MiB")
    return {"text": text}


class _Step:
    def __init__(self, api: Api, namespace: str, plan: Document) -> None:
        self._api = api
        self._wanted = plan["resource"]
        self._creator = plan["creator"]
        self._manifest = self._wanted["manifest"]
        self._action = ResourceAction(self._wanted.get("action") or ResourceAction.APPLY)
        self._namespace = self._manifest["metadata"].get("namespace") or namespace
        self._name: str | None = self._manifest["metadata"].get("name")
        self._conditions: dict[str, Callable[[Json], Json]] = {
            field: object_condition(text) for field in ("failIf", "until") if (text := self._wanted.get(field))
        }
        self._said = ""

    async def carry_out(self, report: Document) -> None:
        kind = await self._find_kind()
        found = await self._act(kind)
        self._name = found["metadata"]["name"] if found else self._name
        subject, pause = f"{kind.name} {self._name}", 0.25
        self._say(f"{self._action}: {subject}")
        while not self._is_done(subject, found, report):
            await asyncio.sleep(pause)
            pause = min(1.3 * pause, _LONGEST_PAUSE)
            latest = await self._get(kind)
            if found and not (latest and latest["metadata"]["uid"] == found["metadata"]["uid"]):
                if self._action is ResourceAction.DELETE:
                    return
                raise HelperError(RESOURCE_FAILED, f"{subject} was deleted while the node waited for it")
            found = latest

    def _is_done(self, subject: str, found: JsonObject | None, report: Document) -> bool:
        if self._action is ResourceAction.DELETE:
            return found is None
        if found is None:
            if "until" not in self._conditions:
                raise HelperError(RESOURCE_FAILED, f"there is no {subject}; with until, the node waits for it")
            self._say(f"waiting for {subject} to exist")
            return False
        failed = "failIf" in self._conditions and self._holds("failIf", found)
        if not (failed or "until" not in self._conditions or self._holds("until", found)):
            return False
        report["result"] = _as_result(found)
        if failed:
            raise HelperError(RESOURCE_FAILED, f"failIf is true of {subject}: {self._wanted['failIf']}")
        return True

    def _holds(self, field: str, found: JsonObject) -> bool:
        """Evaluates a condition. One that fails counts as false, since a new object lacks most of its status."""
        try:
            value, note = self._conditions[field](found), ""
        except ExpressionError as error:
            value, note = False, f" ({error})"
        if not isinstance(value, bool):
            raise HelperError(RESOURCE_FAILED, f"{field} gave {json.dumps(value, default=str)[:100]}, not a boolean")
        if field == "until" and not value:
            self._say(f"waiting until {self._wanted[field]}{note}")
        return bool(value)

    async def _find_kind(self) -> Kind:
        version, name = self._manifest["apiVersion"], self._manifest["kind"]
        try:
            served = (await self._call("GET", f"/{'apis' if '/' in version else 'api'}/{version}"))["resources"]
        except ApiError as error:
            if error.status != 404:
                raise
            served = []
        for each in served:
            if each["kind"] == name and "/" not in each["name"]:
                return Kind(version, name, each["name"], each["namespaced"])
        raise HelperError(RESOURCE_FAILED, f"the cluster has no kind {name} in {version}")

    async def _act(self, kind: Kind) -> JsonObject | None:
        path, strict = kind.path(self._namespace, self._name), {"fieldValidation": "Strict", "fieldManager": "dagrun"}
        match self._action:
            case ResourceAction.GET:
                return await self._get(kind)
            case ResourceAction.CREATE:
                return await self._create(kind, strict)
            case ResourceAction.DELETE:
                return await self._delete(path)
            case ResourceAction.APPLY:
                query, content_type = strict | {"force": "true"}, "application/apply-patch+yaml"
            case ResourceAction.PATCH:
                query, content_type = strict, "application/strategic-merge-patch+json"
        answer: JsonObject
        try:
            answer = await self._call("PATCH", path, query=query, body=self._manifest, content_type=content_type)
        except ApiError as error:
            if error.status != 415:
                raise
            # A custom resource takes no strategic merge.
            answer = await self._call("PATCH", path, query=query, body=self._manifest, content_type=MERGE_PATCH)
        return dict(answer)

    async def _create(self, kind: Kind, query: dict[str, str]) -> JsonObject:
        """Creates the object, or finds the one that an earlier attempt of this node has created."""
        metadata = self._manifest["metadata"]
        marked = metadata | {"annotations": (metadata.get("annotations") or {}) | {_CREATOR: self._creator}}
        try:
            created: JsonObject = await self._call(
                "POST", kind.path(self._namespace), query=query, body=self._manifest | {"metadata": marked}
            )
        except ApiError as error:
            found = await self._get(kind) if error.reason == "AlreadyExists" and self._name else None
            if not found or found["metadata"].get("annotations", {}).get(_CREATOR) != self._creator:
                raise
            return found
        return created

    async def _delete(self, path: str) -> JsonObject | None:
        """Deletes the object, and returns it if a finalizer or a grace period still keeps it."""
        try:
            answer: JsonObject = await self._call("DELETE", path, body={"propagationPolicy": "Background"})
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return answer if answer.get("metadata", {}).get("deletionTimestamp") else None

    async def _get(self, kind: Kind) -> JsonObject | None:
        try:
            found: JsonObject = await self._call("GET", kind.path(self._namespace, self._name))
        except ApiError as error:
            if error.status != 404:
                raise
            return None
        return found

    async def _call(self, method: str, path: str, **options: Any) -> Any:
        """Makes a call, and again while the API server is away, unless that could create a second object."""
        give_up_at = time.monotonic() + _PATIENCE
        while True:
            try:
                return await self._api.request(method, path, timeout=40, **options)
            except ApiError as error:
                may_double = method == "POST" and error.uncertain and not self._name
                if may_double or not error.transient or time.monotonic() > give_up_at:
                    raise
                self._say(f"{error}; trying again")
            await asyncio.sleep(1)

    def _say(self, line: str) -> None:
        if line != self._said:
            self._said = line
            print(line, flush=True)
