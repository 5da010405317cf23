"""Stops an attempt's containers, by the gentlest way that the cluster's policies allow."""

from collections.abc import Awaitable, Callable

from dagrun.adapters.job_facts import EXPIRED_DEADLINE
from dagrun.api import names
from dagrun.api.base import JsonObject
from dagrun.engine.effects import Stop
from dagrun.kube import refusals
from dagrun.kube.api import Api, ApiError
from dagrun.kube.kinds import JOB, POD, Kind

# Others, such as Kueue, resume a suspended Job. One that is past its deadline then fails, and makes no pod.
_DISABLED = {"suspend": True, "activeDeadlineSeconds": EXPIRED_DEADLINE}


async def stop_attempt(api: Api, namespace: str, stop: Stop, on_refusal: Callable[[ApiError], None]) -> None:
    """Ends the pods in place, or else disables the Job, or else deletes it, or else deletes its pods.

    Only the first of these keeps the logs. The cause is recorded with the stop, so that no leader mistakes it for a
    disruption. Each refusal is passed to `on_refusal`, and that of the last way is raised.
    """
    job = stop.attempt.job
    cause = {"metadata": {"annotations": {names.ANNOTATION_STOPPED: stop.cause.value}}}

    async def allowed(call: Awaitable[None]) -> bool:
        try:
            await call
        except ApiError as error:
            if not refusals.by_policy(error):
                raise
            on_refusal(error)
            return False
        return True

    async def patch(kind: Kind, name: str, changes: JsonObject) -> bool:
        return await allowed(_patch_if_there(api, kind, namespace, name, changes))

    if not stop.whole_job:
        recorded = await patch(JOB, job, cause)
        deadline = {"spec": {"activeDeadlineSeconds": names.STOP_DEADLINE}} | ({} if recorded else cause)
        if all([await patch(POD, pod, deadline) for pod in stop.pods]):
            return
    if await patch(JOB, job, cause | {"spec": _DISABLED}):
        return
    if not stop.live_pods:
        await api.delete(JOB, namespace, job)
    elif not await allowed(api.delete(JOB, namespace, job)):
        for pod in stop.live_pods:
            await api.delete(POD, namespace, pod)


async def _patch_if_there(api: Api, kind: Kind, namespace: str, name: str, changes: JsonObject) -> None:
    try:
        await api.patch(kind, namespace, name, changes)
    except ApiError as error:
        if error.status != 404:
            raise
