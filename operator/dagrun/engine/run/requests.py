"""Carries out a run's requests, and words the answer to each."""

from dataclasses import replace

from dagrun.api.messages import clip, some
from dagrun.api.phases import EventType, Outcome, Refusal
from dagrun.api.spec import Action, Request
from dagrun.api.status import Answer
from dagrun.definition.model import Definition
from dagrun.engine.nodes.node_state import names_of
from dagrun.engine.run.amendment import Amendment, amendment
from dagrun.engine.run.approvals import answer_approvals
from dagrun.engine.run.cancel_and_suspend import RunControls
from dagrun.engine.run.edits import Edits
from dagrun.engine.run.request_plans import RefusedError, RequestPlan, check_shape, plan
from dagrun.engine.run.state import RunState
from dagrun.engine.work_budget import Sliced


def answer_requests(run: RunState, edits: Edits) -> Sliced[None]:
    """Handles, in order, each request in the spec that has no answer yet. Answers to removed ones are dropped."""
    answers = {}
    for request in run.desired.requests:
        answers[request.id] = run.answers.get(request.id) or (yield from _answer(run, edits, request))
    run.answers = answers


def _answer(run: RunState, edits: Edits, request: Request | Answer) -> Sliced[Answer]:
    if isinstance(request, Answer):
        return request
    try:
        summary = yield from _carry_out(run, edits, request)
    except RefusedError as refusal:
        return Answer(id=request.id, outcome=Outcome.REFUSED, reason=refusal.reason, message=clip(str(refusal), 500))
    return Answer(id=request.id, outcome=Outcome.ACCEPTED, message=clip(summary, 500))


def _carry_out(run: RunState, edits: Edits, request: Request) -> Sliced[str]:
    controls = _controls_for(run, request)
    for path in request.nodes or ():
        controls.frontier.single(path)
        yield 0.2
    if request.action in (Action.APPROVE, Action.REJECT):
        return (yield from answer_approvals(controls.frontier, request))
    fresh = _refreshed(run) if request.refresh and request.action is Action.RETRY else None
    change = yield from _amendment_to(run, controls, fresh)
    try:
        planned = yield from plan(request, controls.table, run.ending is not None, _held_by(run))
    except RefusedError as refusal:
        if not (fresh and refusal.reason is Refusal.NODE_NOT_RETRYABLE and not request.nodes):
            raise
        planned = RequestPlan([], {}, None, "no node had failed")
    if planned.recipient:
        controls.table.update(planned.recipient, inbox=request.message)
        run.history.write_barrier += 1
    if fresh:
        run.desired, run.rejection = replace(run.desired, proposal=fresh), None
        yield from edits.report_amendment(change, fresh)
    if planned.revived:
        yield from run.report_waves()
        names = names_of(planned.revived)
        run.event_log.record(run.namespace_state.now, EventType.NODE_RETRIED, names, reason=request.action)
    if planned.revived or fresh:
        run.amendment = None
        yield from edits.reopen(controls, planned.reopened | change.affected, fresh, change.reopened)
    return f"amended from its templates; {planned.summary}" if fresh else planned.summary


def _refreshed(run: RunState) -> Definition | None:
    """Returns the run's definition with its templates as they are now, or None if that is the one it follows."""
    fresh = run.desired.refreshed
    if not isinstance(fresh, Definition):
        raise RefusedError(Refusal.REFRESH_FAILED, fresh.message if fresh else "its templates were not read; ask again")
    assert run.definition is not None
    if fresh.key != run.definition.key:
        raise RefusedError(Refusal.REFRESH_FAILED, "spec.key has changed too; undo that first")
    return None if fresh.source == run.definition.source else fresh


def _amendment_to(run: RunState, controls: RunControls, fresh: Definition | None) -> Sliced[Amendment]:
    if fresh is None or (run.definition and fresh.fingerprint == run.definition.fingerprint):
        return Amendment()
    change = yield from amendment(controls.table, fresh)
    if change.refusal:
        raise RefusedError(Refusal.REFRESH_FAILED, change.refusal)
    if change.blockers:
        message = f"the templates change {some(change.blockers)}; ask again when that has ended"
        raise RefusedError(Refusal.RUN_STILL_ACTIVE, message)
    return change


def _controls_for(run: RunState, request: Request) -> RunControls:
    """Returns the run's controls, or raises `RefusedError` if the run can take no such request."""
    check_shape(request)
    if run.reused_from:
        raise RefusedError(Refusal.RUN_REUSED, f"this run only reuses {run.reused_from}; ask that one")
    if run.desired.cancel:
        raise RefusedError(Refusal.RUN_CANCELLED, "spec.cancel is still set")
    if run.outcome_only:
        raise RefusedError(Refusal.STATE_LOST, run.outcome_only.cause)
    if run.controls is None:
        reason = Refusal.NODE_NOT_RETRYABLE if run.ending else Refusal.RUN_STILL_ACTIVE
        raise RefusedError(Refusal.NODE_NOT_FOUND if request.nodes else reason, "the run has no accepted definition")
    if run.past_retention:
        raise RefusedError(Refusal.RUN_EXPIRED, "the run is past its retention; its Jobs and workspace are gone")
    return run.controls


def _held_by(run: RunState) -> str | None:
    """Returns what must happen before any of the run's nodes can start."""
    if run.suspended:
        return "when the run is resumed"
    return run.namespace_state.caps.hold and f"when the queue moves ({run.namespace_state.caps.hold})"
