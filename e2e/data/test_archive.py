"""Runs and logs that outlive their objects."""

import json

import pytest

from e2e.cluster.daemon import poll
from e2e.data.storage import Objects
from e2e.harness import HOLD, node, run


def archived(ns, name):
    return ns.wait("dagruns", name, lambda it: it["metadata"]["annotations"]["dagrun.dev/archived"], "to be archived")


@pytest.mark.core
def test_the_log_of_a_deleted_run_is_read(ns, s3):
    flaky = node("flaky", script="echo attempt $DAGRUN_ATTEMPT; [ $DAGRUN_ATTEMPT = 2 ]", retries=1)
    first = run("r", flaky, node("last", "flaky", script='echo one; echo two; echo 5 >"$DAGRUN_RESULT"'), deleteAfter=0)
    first["metadata"]["labels"] = {"team": "a"}
    ns.apply(*s3.manifests(archive=True))
    ns.kubectl("wait", "dagstore/default", "--for=condition=Ready")
    ns.apply(first)
    ns.wait_gone("dagruns", "r")
    ns.wait_all("pods", lambda pods: not pods)
    assert ns.dagrun("logs", "r", "last", "--tail=1", "--follow").stdout == "two\n"
    assert ns.dagrun("logs", "r", "flaky", "--attempt=1").stdout == "attempt 1\n"
    assert ns.dagrun("logs", "r").stdout.split() == [
        "flaky",
        "#2",
        "|",
        "attempt",
        "2",
        "last",
        "|",
        "one",
        "last",
        "|",
        "two",
    ]
    assert json.loads(ns.dagrun("get", "r", "last", "--output=json").stdout)["result"] == 5
    for command in ("watch", "retry"):
        assert "dagrun list --archived" in ns.dagrun(command, "r", check=False).stderr
    address = ns.dagrun("list", "--archived", "--since=1h", "-l", "team in (a)").stdout.splitlines()[1].split()[0]
    ns.apply(run("r", node("other")))
    assert "other" in ns.dagrun("get", "r").stdout
    assert "flaky" in ns.dagrun("get", address).stdout
    assert not ns.dagrun("list", "--archived", "-l", "team=b").stdout


def test_a_run_that_is_deleted_while_it_runs_keeps_its_log_and_so_does_an_expired_one(ns, s3):
    ns.apply(*s3.manifests(archive=True), run("live", node("a", script="echo begun\n" + HOLD)))
    ns.apply(
        run("expired", node("a", script="echo kept"), retention=0),
        run("swept", node("a", script="echo kept"), keepJobs="Failed"),
    )
    ns.wait_node("live", "a", "Running")
    ns.kubectl("delete", "dagrun", "live")
    ns.wait_all("jobs", lambda jobs: not jobs)
    assert ns.dagrun("logs", "live", "a").stdout == "begun\n"
    assert "deleted before it ended" in ns.dagrun("get", "live").stdout
    for name in ("expired", "swept"):
        assert ns.dagrun("logs", name, "a").stdout == "kept\n"
        assert "finalizers" not in archived(ns, name)["metadata"]


def test_a_broken_archive_holds_back_only_the_clean_up(ns, own_s3):
    ns.apply(*own_s3.manifests(archive=True))
    ns.kubectl("wait", "dagstore/default", "--for=condition=Ready")
    own_s3.kill()
    ns.apply(
        run("ended", node("a", script="echo kept"), node("b", "a"), retention=0), run("live", node("a", script=HOLD))
    )
    ns.succeeded("ended")
    ns.wait_node("live", "a", "Running")
    ns.kubectl("delete", "dagrun", "live", "--wait=false")
    ns.wait_pod("live", "a", state="terminated")
    ns.wait_all(
        "events",
        lambda events: (
            {"ended", "live"} <= {it["involvedObject"]["name"] for it in events if it["reason"] == "ArchiveFailed"}
        ),
    )
    ns.wait("dagstores", "default", lambda it: it["status"]["conditions"][0]["status"] == "False")
    assert "until it is archived" in ns.dagrun("get", "live").stdout
    assert ["live", "Deleted"] in [line.split()[:2] for line in ns.dagrun("list").stdout.splitlines()]
    assert len(ns.get("jobs")["items"]) == 3
    own_s3.start()
    ns.wait_gone("dagruns", "live")
    ns.wait_all("jobs", lambda jobs: not jobs)
    assert ns.dagrun("logs", "ended", "a").stdout == "kept\n"


def test_deleting_a_broken_store_lets_runs_go(ns, s3):
    ns.apply(*s3.manifests(archive=True, url="s3://no-such-bucket"), run("r", node("a")))
    ns.succeeded("r")
    ns.wait("dagruns", "r", lambda it: it["metadata"]["finalizers"])
    ns.wait("dagstores", "default", lambda it: "has no bucket" in it["status"]["conditions"][0]["message"])
    ns.kubectl("delete", "dagrun", "r", "--wait=false")
    ns.kubectl("delete", "dagstore", "default")
    ns.wait_gone("dagruns", "r")


def test_keep_for_removes_what_no_kept_run_needs(ns, s3):
    shared = node("shared", script="echo s >/out/f", produces={"f": "/out/f"}, cache=True)
    own, objects = node("own", script="echo o >/out/f", produces={"f": "/out/f"}), Objects(s3)
    ns.apply(*s3.manifests(archive=True), run("source", shared), run("other", own))
    source, other = ns.succeeded("source"), ns.succeeded("other")
    ns.apply(run("user", shared))
    assert ns.succeeded("user").node("shared")["reason"] == "Cached"
    ns.kubectl("delete", "dagruns", "source", "other")
    ns.patch("dagstore", "default", keepFor="2s")

    def left(uid):
        return [key for key in objects.keys(ns.name) if uid in key]

    poll(lambda: not left(other["metadata"]["uid"]) and not objects.keys(f"{ns.name}/v1/uses/cache"), "the expiry")
    assert objects.read(source.node("shared")["artifacts"]["f"]["url"]) == b"s\n"
    assert [line.split("@")[0] for line in ns.dagrun("list", "--archived").stdout.splitlines()[1:]] == ["user"]
    ns.kubectl("delete", "dagrun", "user")
    poll(lambda: not objects.keys(ns.name), "the store to be empty")
