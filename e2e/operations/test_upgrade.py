"""The first release's operator leaves runs in every state, and the current one takes them over."""

import json

import pytest

from e2e.cluster.tools import CHECKOUT, ClusterError, call, install_crds
from e2e.harness import first_release, held, node, quota, run
from e2e.harness.steering import ask, catch_up, failing, skipped, tries

CAP = 3
QUEUED = ("queued-z", "queued-a", "queued-m")
MORE_THAN_A_PAGE = [skipped(f"filler-{index}") for index in range(300)]
ANSWER = node("first", script="printf 41 >$DAGRUN_RESULT")


class Upgrade:
    """Serves a namespace with the first release's CRDs and operator, until it is told to upgrade both."""

    def __init__(self, ns, operators, home):
        self._ns = ns
        self._operators = operators
        install_crds(ns.kubeconfig, home)
        self._old = operators.start(ns, env={"PATH": f"{home / 'venv/bin'}:{ns.env['PATH']}"})
        assert str(home) in ns.run("ps", "-ww", "-o", "args=", "-p", self._old.process.pid).stdout

    def stop_old(self):
        """Upgrades the CRDs under the old operator, as Helm does, and then stops it."""
        install_crds(self._ns.kubeconfig)
        assert self._old.terminate() == 0

    def start_new(self):
        return self._operators.start(self._ns)


@pytest.fixture
def upgrade(launched, bare_ns, operators):
    try:
        home = first_release.build()
    except ClusterError as error:
        pytest.fail(str(error), pytrace=False)
    yield Upgrade(bare_ns, operators, home)
    install_crds(bare_ns.kubeconfig)


def rows(ns, name):
    """Returns all rows of a run, also those in pages."""
    shown = json.loads(ns.dagrun("get", name, "--output=json", check=False).stdout)
    return {row["name"]: row for row in shown["status"]["nodes"]}


@pytest.mark.exclusive
@pytest.mark.timeout(1200)
def test_runs_left_queued_running_failed_paged_and_keyed_are_finished_with_nothing_repeated(bare_ns, upgrade):
    ns = bare_ns
    keyed = run("keyed", node("a"), key="ended")
    running = run("running", held("a"), node("b", "a"), key="live")
    reader = node("last", "first", "gate", inputs={"N": "nodes.first.result + 1"}, script='echo "$N"')
    ns.apply(quota(CAP), keyed, run("failed", node("a"), failing("b", "a", times=1), node("c", "b")))
    ns.succeeded("keyed")
    assert ns.finished("failed").phase == "Failed"
    ns.apply(running, run("unwatched", held("a"), node("b", "a")))
    ns.apply(run("paged", ANSWER, held("gate", "first"), reader, *MORE_THAN_A_PAGE))
    for name in ("running", "unwatched"):
        ns.wait_node(name, "a", "Running")
    ns.wait_pod("paged", "gate")
    assert ns.wait_run("paged", lambda seen: seen.status["counts"]["succeeded"] == 1).status["state"]["pages"]
    for name in QUEUED:
        ns.apply(run(name, held("a")))
        ns.wait_node(name, "a", "Queued")

    upgrade.stop_old()
    ns.release("unwatched", "a")
    ns.wait_pod("unwatched", "a", state="terminated")
    upgrade.start_new()

    # One slot is free, so the queued runs take it in turn.
    for name in QUEUED:
        ns.release(name, "a")
        ns.succeeded(name)
    assert [each.run for each in ns.observer.attempts() if each.run in QUEUED] == list(QUEUED)
    ns.patch("dagrun", "running", maxParallel=5)
    assert ns.wait_run("running").condition("Accepted")["status"] == "True"
    ns.apply(keyed | {"metadata": {"name": "keyed-again"}}, running | {"metadata": {"name": "running-again"}})
    ns.release("running", "a")
    ns.release("paged", "gate")
    assert ns.finished("failed").phase == "Failed"
    assert ask(ns, "failed", "Retry")[0] == "Accepted"

    for name in ("running", "unwatched", "paged", "failed", "keyed"):
        ns.succeeded(name)
    for name in ("keyed", "running"):
        assert ns.succeeded(f"{name}-again").status["reusedFrom"] == name
    assert ns.logs("paged", "last") == "42\n"
    assert [row["phase"] for row in rows(ns, "paged").values()].count("Skipped") == len(MORE_THAN_A_PAGE)
    assert {name: tries(ns, name) for name in {each.run for each in ns.observer.attempts()}} == {
        "keyed": {"a": [1]},
        "failed": {"a": [1], "b": [1, 2], "c": [1]},
        "running": {"a": [1], "b": [1]},
        "unwatched": {"a": [1], "b": [1]},
        "paged": {"first": [1], "gate": [1], "last": [1]},
        **{name: {"a": [1]} for name in QUEUED},
    }
    assert all(len(each.pods) == 1 for each in ns.observer.attempts())
    assert ns.observer.peak() == CAP


@pytest.mark.exclusive
@pytest.mark.timeout(1200)
def test_what_the_first_release_stored_can_be_labelled_and_orphaned_after_the_upgrade(bare_ns, upgrade):
    ns = bare_ns
    ns.apply(
        run("ended", node("a"), *MORE_THAN_A_PAGE), run("live", held("a"), node("b", "a")), run("stuck", node("a"))
    )
    ns.succeeded("ended")
    ns.succeeded("stuck")
    ns.wait_node("live", "a", "Running")
    assert "immutable" in ns.kubectl("label", "controllerrevisions", "--all", "team=data", check=False).stderr
    ns.kubectl("delete", "dagrun", "stuck", "--cascade=orphan", "--wait=false")
    stored = {each["metadata"]["name"]: each["data"] for each in ns.get("controllerrevisions")["items"]}

    upgrade.stop_old()
    upgrade.start_new().wait_log("ControllerRevisions that could not be patched")

    ns.wait_gone("dagruns", "stuck")
    ns.kubectl("label", "controllerrevisions", "--all", "team=data")
    assert len(rows(ns, "ended")) == 1 + len(MORE_THAN_A_PAGE)
    ns.kubectl("delete", "dagruns", "ended", "live", "--cascade=orphan")
    revisions, jobs = (ns.get(kind)["items"] for kind in ("controllerrevisions", "jobs"))
    assert {each["metadata"]["name"]: each["data"] for each in revisions} == stored
    assert [each["metadata"].get("ownerReferences") for each in revisions + jobs] == [None] * (len(stored) + 3)
    ns.release("live", "a")
    ns.wait_pod("live", "a", state="terminated")
    catch_up(ns)
    assert tries(ns, "live") == {"a": [1]}


def test_a_shallow_clone_is_told_how_to_get_the_first_release(tmp_path):
    call("git", "clone", "--depth=1", "--no-checkout", CHECKOUT.as_uri(), tmp_path)
    with pytest.raises(ClusterError, match="git fetch --unshallow"):
        first_release.build(tmp_path)
