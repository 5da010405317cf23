"""Finds the queued nodes that cannot keep their places when a run's resources are edited."""

from dagrun.definition.model import Definition, NodeDefinition
from dagrun.engine.nodes.demands import written_demand
from dagrun.engine.nodes.frontier import Frontier
from dagrun.engine.nodes.node_state import NodeState
from dagrun.engine.queueing.caps import Caps
from dagrun.engine.run.amendment import counterpart
from dagrun.engine.work_budget import Sliced


def to_decide_anew(frontier: Frontier, new: Definition, caps: Caps) -> Sliced[list[NodeState]]:
    """Returns the queued nodes whose computed fields may give other values, or which no quota would ever admit."""
    found: list[NodeState] = []
    same_params = frontier.definition.params == new.params and frontier.definition.source.called == new.source.called
    for entry in dict.fromkeys(frontier.admission.entries.values()):
        members = [frontier.table[name] for name in entry.nodes]
        pairs = [(member.definition, edited) for member in members if (edited := counterpart(member, new))]
        if any(old.computed or edited.computed for old, edited in pairs):
            stale = not same_params or any(_computation(old) != _computation(edited) for old, edited in pairs)
        else:
            pods = tuple(written_demand(edited) for _, edited in pairs)
            stale = bool(pods and pods != entry.pods and caps.denial(caps.demand(pods)))
        found += members * stale
        yield len(members) / 2
    return found


def _computation(node: NodeDefinition) -> object:
    return node.computed and (node.computed.layers, [(each.name, each.written) for each in node.computed.fields])
