"""Takes the run's own locks for each execution, and gives them back when that ends."""

from dagrun.api.base import parse_moment
from dagrun.api.status import LockStatus
from dagrun.definition.model import Definition
from dagrun.engine.locks.claims import RUN_PATH, Holder, LockClaim
from dagrun.engine.namespace_state import NamespaceState
from dagrun.engine.run.history import History


class RunLock:
    """Keeps the claim of one run in step with its definition and its mode."""

    def __init__(self, namespace_state: NamespaceState, history: History, stored: LockStatus | None) -> None:
        self._namespace_state = namespace_state
        self._history = history
        self._stored = stored
        self._is_wanted = True
        self._submitted_at = stored.submitted_at if stored else None
        self._submitted_version = stored.submitted_version if stored else None
        self._retried = bool(stored and stored.retried)

    @property
    def claim(self) -> LockClaim | None:
        return self._namespace_state.locks.of_run(self._history.run.uid).get(RUN_PATH)

    def ask(self, definition: Definition) -> None:
        """Makes or updates the claim. That of a suspended or halted run keeps what it holds, and gets nothing more."""
        namespace_state, mode = self._namespace_state, self._history.mode
        if not (self._is_wanted and definition.locks):
            if self.claim:
                namespace_state.locks.release(self.claim)
            return
        holder, paused = Holder(self._history.run, RUN_PATH), mode.suspended or mode.halt is not None
        now, stored, self._stored = namespace_state.now, self._stored, None
        claim = namespace_state.locks.ask(holder, definition.locks, definition.priority, stored, now, paused=paused)
        if self._submitted_at is None:
            self._submitted_at = parse_moment(self._history.metadata.get("createdAt", 0), now)
        self._submitted_version = self._submitted_version or self._history.spec_version
        claim.submitted_at, claim.submitted_version = self._submitted_at, self._submitted_version
        claim.retried = self._retried
        if namespace_state.locks_are_known:
            namespace_state.locks.grant_to(claim, now)

    def end(self) -> None:
        """Ends all the claims of a run that has ended. Its resident attempts still hold their locks."""
        self._is_wanted, self._stored = False, None
        self._namespace_state.locks.release_all(self._history.run.uid)

    def reopen(self, *, is_edit: bool) -> None:
        """Has the next `ask` make a new claim, if the run had ended or was superseded."""
        if (claim := self.claim) and claim.superseded_by:
            self._namespace_state.locks.release(claim)
        elif self._is_wanted:
            return
        self._is_wanted, self._retried, self._submitted_version = True, not is_edit, None
        self._submitted_at = self._namespace_state.now // 1 if is_edit else None
