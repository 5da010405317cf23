"""Works out which nodes a changed definition runs again."""

from dataclasses import dataclass

from dagrun.api.phases import NodePhase
from dagrun.definition.model import Definition
from dagrun.engine.nodes.table import NodeState, NodeTable, in_order, with_items
from dagrun.engine.work_budget import Sliced


@dataclass(frozen=True, slots=True)
class Amendment:
    """Lists the nodes that a changed definition affects, adds and has to wait for."""

    affected: dict[NodeState, None]
    """The present nodes that run again or are removed."""
    added: list[str]
    blockers: list[str]
    """The affected nodes and items that are under way, and must end first."""


def under_way(node: NodeState) -> bool:
    """Returns whether the node has an attempt that is starting or running."""
    return node.phase in (NodePhase.STARTING, NodePhase.RUNNING) and not node.fans_out


def amendment(table: NodeTable, new: Definition) -> Sliced[Amendment]:
    """Compares the run's nodes with a new definition, and returns what would change."""

    def changed(node: NodeState) -> bool:
        return node.name not in new.nodes or new.nodes[node.name].digest != node.definition.digest

    # A node whose dependencies change has changed itself, so the present edges reach all that the new ones would.
    # A cancelled node has no result to keep, and would leave the amended run no way to succeed.
    seeds = [node for node in table.declared.values() if changed(node)]
    seeds += sorted((node for node in table.by_phase[NodePhase.CANCELLED] if node.items is None), key=in_order)
    affected = dict.fromkeys(seeds) | (yield from table.descendants(seeds))
    added = [name for name in new.nodes if name not in table.declared]
    return Amendment(affected, added, [node.name for node in with_items(affected) if under_way(node)])
