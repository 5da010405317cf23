import copy
from contextlib import suppress

import pytest

from dagrun.adapters.data_pod import DataSettings
from dagrun.adapters.jobs import JobRequest, job_manifest
from dagrun.api.store import DagStoreSpec
from dagrun.definition.cel.expressions import Tally
from dagrun.definition.node_expressions import Evaluation
from dagrun.definition.problems import InvalidDefinitionError
from dagrun.definition.resolve import resolve
from dagrun.definition.variables import NodeError, Scope, Variables
from dagrun.engine.facts import AttemptId, RunId
from dagrun.kube.owner import Owner
from tests.definition.builders import data_spec
from tests.definition.test_properties import PLAUSIBLE, slots

SETTINGS = DataSettings("helper", "ns", DagStoreSpec(url="s3://b"))


def jobs_of(run):
    definition = resolve(run)
    assert all(each.message for each in definition.warnings)
    for node in (each for each in definition.nodes.values() if not each.depends_on):
        with suppress(NodeError):
            work, inputs = Evaluation(Variables(Scope(node, {"params": {}}, None, {}))).job(Tally())
            request = JobRequest(
                AttemptId(RunId("uid", "run"), "a", 1, "job"), work, inputs, None, None, "d", data_settings=SETTINGS
            )
            yield job_manifest(Owner("ns", "run", "uid"), request)


@pytest.mark.parametrize(
    "value",
    [*PLAUSIBLE, None, True, "/", "${{ null }}", "${{ [1] }}", "${{ {'path': 1} }}"],
    ids=lambda it: repr(it)[:20],
)
def test_any_value_in_any_field_is_refused_or_gives_a_job(value):
    assert len(list(jobs_of(data_spec()))) == 3
    for place in range(len(list(slots(data_spec())))):
        container, key = list(slots(run := data_spec()))[place]
        container[key] = copy.deepcopy(value)
        with suppress(InvalidDefinitionError):
            assert all(each["kind"] == "Job" for each in jobs_of(run))
