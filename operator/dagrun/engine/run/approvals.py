"""Carries out Approve and Reject requests."""

from dagrun.api.messages import clip, some
from dagrun.api.phases import NodeKind, NodePhase, Refusal
from dagrun.api.spec import Action, Request
from dagrun.definition.results import value_fields
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.run.request_plans import RefusedError, find_node
from dagrun.engine.work_budget import GLANCE, Sliced


def answer_approvals(frontier: Frontier, request: Request) -> Sliced[str]:
    """Approves or rejects all the named nodes, or raises `RefusedError`. A fan-out stands for its items that wait."""
    if not request.nodes:
        raise RefusedError(Refusal.INVALID_REQUEST, f"{request.action} needs the node that it answers")
    try:
        value_fields(request.value)
    except ValueError as error:
        raise RefusedError(Refusal.INVALID_REQUEST, f"its value {error}") from error
    waiting: dict[NodeState, None] = {}
    for name in dict.fromkeys(request.nodes):
        try:
            node = find_node(frontier.table, name)
            waiting |= dict.fromkeys(_waiting_in(node))
        except RefusedError as refusal:
            raise RefusedError(refusal.reason, f"{refusal}{_those_that_wait(frontier)}") from None
        yield GLANCE * (1 + len(node.parts))
    for node in waiting:
        if request.action is Action.APPROVE:
            frontier.wait_runner.approve(node, request.value, request.by)
        else:
            frontier.wait_runner.reject(node, request.message, request.by)
        yield 1
    yield from frontier.advance(whole=True)
    return f"{'approved' if request.action is Action.APPROVE else 'rejected'} {some([node.name for node in waiting])}"


def _waiting_in(node: NodeState) -> list[NodeState]:
    name = clip(node.name, 300)
    if node.definition.kind is not NodeKind.APPROVAL:
        raise RefusedError(Refusal.NODE_NOT_WAITING, f"{name} is no approval")
    if waiting := [each for each in node.items or [node] if each.phase is NodePhase.WAITING]:
        return waiting
    if node.phase.ended:
        raise RefusedError(Refusal.NODE_NOT_WAITING, f"{name} is {node.phase}: {node.row.message or 'it has ended'}")
    raise RefusedError(Refusal.NODE_NOT_WAITING, f"{name} does not ask yet; answer it when it is Waiting")


def _those_that_wait(frontier: Frontier) -> str:
    waiting = frontier.table.by_phase[NodePhase.WAITING]
    names = [node.name for node in waiting if node.definition.kind is NodeKind.APPROVAL]
    return f"; waiting for an answer: {some(names)}" if names else ""
