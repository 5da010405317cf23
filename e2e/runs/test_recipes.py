"""The manual's three recipes, under a cap of 2, each through a killed operator, a cancel and a retry."""

from pathlib import Path

import pytest

from e2e.harness import quota
from e2e.harness.steering import outcomes, tries

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def ns(bare_ns, operators):
    operators.start(bare_ns, lease_seconds=4)
    bare_ns.apply(quota(2))
    yield bare_ns
    assert (bare_ns.observer.peak() <= 2, bare_ns.observer.duplicates()) == (True, [])


@pytest.fixture
def replace_operator(ns, operators):
    def replace():
        operators.started[-1].kill()
        operators.start(ns, lease_seconds=4).wait_log("leading")

    return replace


def test_partitions_go_through_a_shared_template_and_the_alert_names_the_step(ns, replace_operator):
    ns.dagrun("submit", EXAMPLES / "partitions.yaml", "-p", "broken=eu")
    ns.wait_pod("partitions", "part[1]/extract", state=None)
    replace_operator()
    failed = ns.finished("partitions")
    assert failed.status["primaryFailure"]["node"] == "part[0]/check"
    assert [failed.phases[name] for name in ("part[0]", "part[1]", "part")] == ["Failed", "Succeeded", "Failed"]
    assert ns.logs("partitions", "alert") == "partitions failed at part[0]/check: exit code 3\n"
    assert "eu has rows without a key" in ns.dagrun("logs", "partitions", "part[0]").stdout

    ns.patch("dagquota", "default", suspend=True)
    ns.dagrun("retry", "partitions")
    ns.wait_node("partitions", "part[0]/check", "Queued")
    ns.dagrun("cancel", "partitions", "--wait")
    assert outcomes(ns.finished("partitions"))["part[0]"] == "Cancelled/Cancelled"

    ns.patch("dagquota", "default", suspend=None)
    ns.dagrun("retry", "partitions", "--uncancel")
    done = ns.succeeded("partitions")
    assert (done.status["result"], outcomes(done)["alert"]) == ([200, 400], "Skipped/NotTriggered")
    assert {name: numbers for name, numbers in tries(ns, "partitions").items() if numbers != [1]} == {
        "part[0]/check": [1, 2]
    }


def test_a_sweep_gets_more_memory_bears_a_failure_and_waits_for_its_approval(ns, replace_operator):
    ns.dagrun("submit", EXAMPLES / "sweep.yaml", "-p", "tag=1.36")
    ns.wait_pod("sweep", "trial[1]", state=None)
    replace_operator()
    asking = ns.wait_node("sweep", "review", "Waiting")
    assert asking.node("review")["message"] == "Publish the model with rate 5 and loss 20?"
    assert (asking.phases["trial[2]"], asking.phases["trial"]) == ("Failed", "Succeeded")
    mains = [
        each.job["spec"]["template"]["spec"]["containers"][0] for each in ns.observer.attempts("sweep", "trial[1]")
    ]
    assert [(each["image"], each["resources"]["limits"]["memory"]) for each in mains] == [
        ("busybox:1.36", "48Mi"),
        ("busybox:1.36", "96Mi"),
    ]
    assert "dagrun approve sweep review" in ns.dagrun("get", "sweep").stdout

    ns.dagrun("cancel", "sweep", "--wait")
    ns.dagrun("retry", "sweep", "--uncancel")
    ns.wait_node("sweep", "review", "Waiting")
    replace_operator()
    ns.dagrun("approve", "sweep", "review", "--value", "ship it")
    done = ns.succeeded("sweep")
    me = ns.kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}").stdout
    assert (done.node("review")["result"], done.node("review")["by"]) == ("ship it", me)
    assert done.status["result"] == {"rate": 5, "loss": 20}
    assert tries(ns, "sweep") == {"trial[0]": [1], "trial[1]": [1, 2], "trial[2]": [1], "best": [1], "publish": [1]}


@pytest.mark.core
def test_retrying_one_test_brings_its_service_back(ns, replace_operator):
    ns.dagrun("submit", EXAMPLES / "ci.yaml", "-p", "flaky=search")
    ns.wait_pod("ci", "test[0]", state=None)
    replace_operator()
    failed = ns.finished("ci")
    assert [failed.phases[name] for name in ("api", "test[0]", "test[1]")] == ["Succeeded", "Succeeded", "Failed"]
    assert ns.logs("ci", "report") == "checks: Failed\n"

    ns.patch("dagquota", "default", suspend=True)
    ns.dagrun("retry", "ci", "test[1]")
    assert ns.wait_node("ci", "api", "Queued").node("test[1]")["waitReason"] == "Service"
    ns.dagrun("cancel", "ci")
    ns.patch("dagquota", "default", suspend=None)
    assert (ns.finished("ci").phase, ns.logs("ci", "report", 2)) == ("Cancelled", "checks: Cancelled\n")

    ns.dagrun("retry", "ci", "test[1]", "--uncancel")
    ns.succeeded("ci")
    assert ns.logs("ci", "test[1]", 2) == "search: the API says ok\n"
    assert tries(ns, "ci") == {"api": [1, 2], "lint": [1], "test[0]": [1], "test[1]": [1, 2], "report": [1, 2, 3]}
