import pytest

from dagrun.client.counts import count_rows, count_work, progress_of
from tests.client.builders import run
from tests.engine.rig import Rig, node


def test_a_fan_out_counts_as_its_items_also_where_the_status_has_not_every_row():
    rig = Rig()
    rig.apply(node("many", forEach=300), node("none", forEach=0), node("later", "many", forEach=2))
    status = rig.status()
    assert status.nodes_truncated
    assert count_work(status.model_copy(update={"nodes": None})) == {"Starting": 300, "Succeeded": 1, "Pending": 1}
    assert progress_of(status) == "1/302"


@pytest.mark.parametrize("counted", [{"fanOuts": {"failed": 1}}, {}], ids=["current", "release 0.1.0"])
def test_two_failed_items_of_eight_are_two_failures(counted):
    items = [{"name": f"f[{index}]", "phase": "Failed" if index < 2 else "Succeeded"} for index in range(8)]
    rows = [{"name": "f", "phase": "Failed", "items": 8}, *items]
    status = run(counts={"total": 9, "succeeded": 6, "failed": 3, **counted}, nodes=rows).status
    assert count_work(status) == count_rows(status.nodes) == {"Succeeded": 6, "Failed": 2}
    assert progress_of(status) == "8/8"
