"""Posts warning Events about calls that the cluster refuses.

They do not wait for a status, which may be refused too.
"""

import logging
from contextlib import suppress

from dagrun.adapters import actions
from dagrun.api.messages import clip
from dagrun.controller.runs.services import Services
from dagrun.controller.runtime.log_records import about_run
from dagrun.engine.effects import PendingEvent
from dagrun.kube.api import ApiError
from dagrun.kube.owner import Owner

# The API server keeps an Event for an hour.
_REPEAT_AFTER = 600.0

log = logging.getLogger(__name__)


class WarningEvents:
    """Posts one Event on a run for each reason, however many calls fail for it."""

    def __init__(self, services: Services, owner: Owner) -> None:
        self._services = services
        self._owner = owner
        self._posted_at: dict[str, float] = {}

    def post(self, reason: str, message: str) -> None:
        now = self._services.now()
        if now - self._posted_at.get(reason, float("-inf")) >= _REPEAT_AFTER:
            self._posted_at[reason] = now
            log.warning("%s", message, extra=about_run(self._owner))
            self._services.tasks.spawn(self._send(PendingEvent(reason, clip(message, 1000), warning=True), now))

    async def _send(self, pending_event: PendingEvent, now: float) -> None:
        with suppress(ApiError):
            await actions.post_event(self._services.api, self._owner, pending_event, now)
