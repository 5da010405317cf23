"""Checks the rules that hold between the fields and the nodes of a draft, without building a Definition."""

from dagrun.definition.rules.arguments import check_arguments
from dagrun.definition.rules.bodies import Bodies
from dagrun.definition.rules.draft import Draft
from dagrun.definition.rules.graphs import GraphDraft, Graphs
from dagrun.definition.rules.run_fields import check_run


def examine(draft: Draft, *, may_be_called: bool = False) -> GraphDraft:
    """Checks a draft, and returns the run's graph.

    Reports to the draft whatever is wrong beyond the types of its fields. A DagTemplate `may_be_called` by a node.
    """
    bodies = Bodies(draft)
    check_run(draft, bodies)
    graphs = Graphs(draft, bodies)
    check_arguments(draft, graphs, may_be_called=may_be_called)
    return graphs.root
