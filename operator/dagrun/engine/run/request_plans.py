"""Works out what a Retry or a Send would do to a run, or why it is refused. Nothing is changed here."""

from dataclasses import dataclass

from dagrun.api.messages import clip, counted, some
from dagrun.api.phases import NodePhase, NodeReason, Refusal
from dagrun.api.spec import MAX_TEXT_BYTES, Action, Request
from dagrun.definition.rules.kinds import has_pod
from dagrun.engine.nodes.descendants import descendants, users_of
from dagrun.engine.nodes.node_state import NodeState, names_of, with_contents
from dagrun.engine.nodes.service_runner import services_of
from dagrun.engine.nodes.table import NodeTable
from dagrun.engine.nodes.triggers import AFTER_FAILURE, skip_reason
from dagrun.engine.work_budget import GLANCE, Sliced

_REVIVABLE = (NodePhase.FAILED, NodePhase.CANCELLED)


class RefusedError(Exception):
    """Refuses a request, with the reason and message for its answer."""

    def __init__(self, reason: Refusal, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True, slots=True)
class RequestPlan:
    """Says which nodes a request runs again, and which node gets its message."""

    revived: list[NodeState]
    reopened: dict[NodeState, None]
    """The revived nodes, and what descends from them."""
    recipient: NodeState | None
    summary: str


def check_shape(request: Request) -> None:
    """Raises `RefusedError` for a Send that lacks exactly one node or a valid message."""
    if request.action is not Action.SEND:
        return
    if len(request.nodes or ()) != 1 or request.message is None:
        raise RefusedError(Refusal.INVALID_REQUEST, "Send takes exactly one node, and a message")
    if "\0" in request.message or len(request.message.encode()) > MAX_TEXT_BYTES:
        raise RefusedError(Refusal.INVALID_REQUEST, "a message has at most 120 KiB, and no NUL")


def plan(request: Request, table: NodeTable, ended: bool, held_by: str | None = None) -> Sliced[RequestPlan]:
    """Returns what the request would do, or raises `RefusedError`.

    `held_by` says what must happen before any node can start, such as "when the run is resumed".
    """
    named = [find_node(table, name) for name in dict.fromkeys(request.nodes or ())]
    recipient = named[0] if request.action is Action.SEND else None
    if recipient and (
        recipient.fans_out or not has_pod(recipient.definition.kind) or recipient.phase not in _REVIVABLE
    ):
        return _send_ahead(recipient)
    if named:
        revived = [each for node in named for each in _revivable_in(node)]
    elif not ended:
        raise RefusedError(Refusal.RUN_STILL_ACTIVE, "the run has not ended; name a failed node to revive it now")
    else:
        revived = [each for node in table.root.nodes.values() for each in _what_failed_in(node)]
        if not revived:
            raise RefusedError(Refusal.NODE_NOT_RETRYABLE, "no node has failed or was cancelled")
    revived = yield from _with_their_services(revived)
    reopened = yield from _with_descendants(revived)
    blocked = yield from _blocked(reopened)
    if stuck := next((node for node in revived if node in blocked), None) if named else None:
        cause = blocked[stuck]
        advice = "retry both, or the whole run" if cause.phase in _REVIVABLE else "it would only be skipped"
        reason = Refusal.NODE_NOT_CONTINUABLE if recipient else Refusal.NODE_NOT_RETRYABLE
        raise RefusedError(reason, f"{stuck.name} depends on {_with_outcome(cause)}; {advice}")

    names = some(names_of(revived))
    summary = f"will run {names} again {held_by}" if held_by else f"running {names} again"
    summary += ", with the message" if recipient else ""
    later = list(reopened)[len(revived) :]
    left_out = [node for node in later if node in blocked]
    if (following := len(later) - len(left_out)) and not recipient:
        summary += f", then {counted(following, 'descendant')}"
    if left_out:
        summary += f"; not {some([node.name for node in left_out])}, because of {_with_outcome(blocked[left_out[0]])}"
    return RequestPlan(revived, reopened, recipient, summary)


def _send_ahead(node: NodeState) -> RequestPlan:
    """Plans a Send that revives nothing."""
    if node.fans_out:
        raise RefusedError(Refusal.NODE_NOT_CONTINUABLE, f"{node.name} is a fan-out; name an item, as {node.name}[0]")
    if not has_pod(node.definition.kind):
        raise RefusedError(Refusal.NODE_NOT_CONTINUABLE, f"{node.name} has no pod that could read a message")
    if node.phase.ended or node.phase in (NodePhase.STARTING, NodePhase.RUNNING):
        raise RefusedError(Refusal.NODE_NOT_CONTINUABLE, f"{node.name} is {node.phase}, and has no next attempt")
    replaced = ", in place of the earlier one" if node.row.inbox is not None else ""
    return RequestPlan([], {}, node, f"the next attempt of {node.name} gets the message{replaced}")


def _blocked(reopened: dict[NodeState, None]) -> Sliced[dict[NodeState, NodeState]]:
    """Returns the nodes that would be skipped even if all the reopened ones succeeded, each with the node to blame."""
    undecided = {each.parent or each for node in reopened for each in (node, *node.containers())}
    stack = list(undecided)
    while stack:
        dependencies = stack.pop().dependencies()
        fresh = [each for each in dependencies if not (each.phase.ended or each in undecided)]
        undecided.update(fresh)
        stack += fresh
        yield GLANCE * (2 + len(dependencies))
    blocked: dict[NodeState, NodeState] = {}
    for node in sorted(undecided, key=lambda node: (node.definition.wave, node.order)):
        yield GLANCE * (2 + len(node.definition.depends_on))
        trigger = node.definition.trigger
        if trigger in AFTER_FAILURE:
            continue
        for dependency in node.dependencies():
            cause = blocked.get(dependency) if dependency in undecided else dependency
            if cause and skip_reason(trigger, [cause]):
                blocked[node] = cause
                break
    return blocked


def _with_outcome(node: NodeState) -> str:
    return f"{node.name}, which {'failed' if node.phase is NodePhase.FAILED else f'was {node.phase.lower()}'}"


def find_node(table: NodeTable, name: str) -> NodeState:
    if node := table.find(name):
        return node
    raise RefusedError(Refusal.NODE_NOT_FOUND, f"the run has no node {clip(name, 300)!r}")


def _revivable_in(node: NodeState) -> list[NodeState]:
    """Returns what a Retry that names this node runs again, which includes a failure that the node allows."""
    revivable = [each for part in node.items or [node] for each in _what_failed_in(part, is_named=True)]
    if not revivable:
        message = f"{node.name} is {node.phase}; only a failed or cancelled node runs again"
        raise RefusedError(Refusal.NODE_NOT_RETRYABLE, message)
    return revivable


def _what_failed_in(node: NodeState, *, is_named: bool = False) -> list[NodeState]:
    """Returns the innermost nodes that keep this one from having succeeded."""
    is_wrong = node.phase is NodePhase.CANCELLED or (node.phase is NodePhase.FAILED and (is_named or not node.may_fail))
    if not (is_wrong or (is_named and node.inner) or node.phase is NodePhase.RUNNING):
        return []
    return [each for part in node.parts for each in _what_failed_in(part)] or [node] * is_wrong


def _with_their_services(revived: list[NodeState]) -> Sliced[list[NodeState]]:
    """Adds the services that these nodes need and that did not last, and the nodes that failed with those."""
    nodes, found = list(dict.fromkeys(revived)), set(revived)
    for node in nodes:  # A node adds more.
        more = [each for each in services_of(node) if each.phase in _REVIVABLE]
        if node.is_service:
            users = list(with_contents(users_of(node)))
            more += (each for each in users if each.row.reason is NodeReason.SERVICE_FAILED and not each.parts)
            yield GLANCE * len(node.graph.nodes) + GLANCE * len(users)
        nodes += (each for each in dict.fromkeys(more) if each not in found)
        found.update(more)
        yield GLANCE
    return nodes


def _with_descendants(revived: list[NodeState]) -> Sliced[dict[NodeState, None]]:
    """Adds what follows these nodes. Of a service's descendants, those that have succeeded keep their results."""
    services = [node for node in revived if node.is_service]
    skipped = [user for each in services for user in users_of(each) if user.row.reason is NodeReason.UPSTREAM_FAILED]
    found = yield from descendants([*(node for node in revived if not node.is_service), *skipped], services)
    later = dict.fromkeys(skipped) | found
    if active := next((node for node in with_contents(later) if node.phase.active), None):
        message = f"its descendant {active.name} is {active.phase}; ask again when that has ended"
        raise RefusedError(Refusal.DESCENDANT_ACTIVE, message)
    return dict.fromkeys(revived) | later
