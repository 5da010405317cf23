"""A node is admitted the moment its own dependencies allow it, and the run's status tells what happened."""

import pytest
import yaml

from e2e.cluster.tools import CHECKOUT
from e2e.harness import HOLD, IMAGE, held, node, run


def wave_events(seen):
    return [(event["type"], event["wave"]) for event in seen.events("WaveStarted", "WaveCompleted")]


@pytest.mark.any_kubelet
@pytest.mark.core
def test_a_lane_runs_to_its_end_while_an_unrelated_one_still_runs(ns):
    cap, lanes = yaml.safe_load_all((CHECKOUT / "examples" / "lanes.yaml").read_text())
    next(each for each in lanes["spec"]["nodes"] if each["name"] == "lane-c")["script"] = HOLD
    ns.apply(cap, lanes)

    ns.wait_run("lanes", lambda seen: (seen.phases["lane-b"], seen.phases["lane-c"]) == ("Succeeded", "Running"))
    ns.release("lanes", "lane-c")
    done = ns.succeeded("lanes")

    assert wave_events(done) == [("WaveStarted", 0), ("WaveStarted", 1), ("WaveCompleted", 1), ("WaveCompleted", 0)]
    assert [event["seq"] for event in done.events()] == list(range(1, len(done.events()) + 1))
    assert [(wave["index"], wave["total"], wave["succeeded"]) for wave in done.status["waves"]] == [
        (0, 2, 2),
        (1, 1, 1),
    ]
    assert (done.status["progress"], done.status["counts"]["succeeded"]) == ("3/3", 3)
    assert [done.condition(each)["status"] for each in ("Accepted", "Finished", "Ready")] == ["True"] * 3
    assert (ns.observer.peak(), ns.observer.duplicates()) == (2, [])


@pytest.mark.any_kubelet
def test_a_node_gets_no_job_before_all_its_dependencies_have_stopped(ns):
    ns.apply(run("r", node("top"), node("left", "top"), held("right", "top"), node("bottom", "left", "right", "left")))
    assert ns.wait_node("r", "left", "Succeeded").phases["bottom"] == "Pending"
    ns.release("r", "right")
    done = ns.succeeded("r")

    attempts = {each.node: each for each in ns.observer.attempts("r")}
    for dependency, dependent in [("top", "left"), ("top", "right"), ("left", "bottom"), ("right", "bottom")]:
        assert attempts[dependency].stopped < attempts[dependent].created
    assert len(ns.observer.attempts("r")) == 4
    assert {name: done.node(name)["wave"] for name in attempts} == {"top": 0, "left": 1, "right": 1, "bottom": 2}


@pytest.mark.any_kubelet
@pytest.mark.core
def test_independent_branches_go_on_after_a_failure_and_its_dependents_are_skipped_once_the_run_is_quiet(ns):
    nodes = [node("bad", script="exit 3"), node("child", "bad"), node("grandchild", "child")]
    ns.apply(run("r", *nodes, held("other"), node("after-other", "other")))
    failing = ns.wait_node("r", "bad", "Failed")
    assert (failing.phase, failing.phases["child"]) == ("Running", "Pending")

    ns.release("r", "other")
    done = ns.finished("r")
    assert (done.phase, done.phases["after-other"]) == ("Failed", "Succeeded")
    for name in ("child", "grandchild"):
        assert (done.phases[name], done.node(name)["reason"]) == ("Skipped", "UpstreamFailed")
    assert sorted(ns.observer.order("r")) == ["after-other", "bad", "other"]
    assert (done.condition("Ready")["status"], done.condition("Stalled")["status"]) == ("False", "True")


def test_the_primary_failure_is_the_first_declared_and_has_the_exit_code_and_the_last_log_lines(ns):
    ns.apply(run("r", held("slow", then="echo the disk is full; exit 42"), node("quick", script="exit 1")))
    ns.wait_node("r", "quick", "Failed")
    ns.release("r", "slow")

    failure = ns.finished("r").status["primaryFailure"]
    assert (failure["node"], failure["reason"]) == ("slow", "Error")
    assert "42" in failure["message"]
    assert "the disk is full" in failure["message"]


@pytest.mark.any_kubelet
def test_a_run_whose_roots_all_fail_to_start_ends_failed_with_the_servers_words(ns):
    refused = {"podTemplate": {"spec": {"dnsPolicy": "Sometimes"}}}
    ns.apply(run("r", node("a", **refused), node("b", **refused), node("c", "a", "b")))

    done = ns.finished("r")
    assert (done.phase, done.phases) == ("Failed", {"a": "Failed", "b": "Failed", "c": "Skipped"})
    assert done.node("a")["reason"] == "StartFailed"
    assert "Sometimes" in done.node("a")["message"]
    assert ns.observer.attempts() == []


@pytest.mark.any_kubelet
def test_max_parallel_caps_one_run_and_no_other(ns):
    ns.apply(run("capped", held("a"), held("b"), node("c"), node("d"), maxParallel=2), run("free", node("a")))
    ns.succeeded("free")
    waiting = ns.wait_node("capped", "b", "Running")
    assert (waiting.phases["c"], waiting.phases["d"]) == ("Pending", "Pending")

    ns.release("capped", "a")
    ns.wait_node("capped", "d", "Succeeded")
    ns.release("capped", "b")
    ns.succeeded("capped")
    assert ns.observer.peak("capped") == 2
    assert ns.observer.order("capped")[2:] == ["c", "d"]


@pytest.mark.core
def test_a_script_reaches_its_interpreter_byte_for_byte_and_stops_at_the_first_failing_command(ns):
    text = "$(DAGRUN_NODE) $$ $$(x) ${HOME} `id` \"q\" 'q' \\n {{ x }} é 漢\n\ttab  \n"
    verbatim = node("verbatim", script=f"cat <<'END'\n{text}END\n")
    other = node("other", script='BEGIN { print "from awk" }', interpreter=["awk", "-f"])
    ns.apply(run("r", verbatim, other, node("stops", script="echo before\nfalse\necho after")))

    assert ns.finished("r").phases == {"verbatim": "Succeeded", "other": "Succeeded", "stops": "Failed"}
    assert ns.logs("r", "verbatim") == text
    assert ns.logs("r", "other") == "from awk\n"
    assert ns.logs("r", "stops") == "before\n"


def test_a_node_goes_over_its_template_which_goes_over_the_defaults(ns):
    def env(**values):
        return [{"name": name, "value": value} for name, value in values.items()]

    defaults = {"command": ["false"], "env": env(A="defaults", B="defaults", C="defaults")}
    show = {
        "script": 'echo "$A $B $C $DAGRUN_RUN $DAGRUN_NODE $DAGRUN_ATTEMPT"',
        "env": env(B="template", C="template"),
    }
    ns.apply(run("r", node("n", template="show", env=env(C="node")), defaults=defaults, templates={"show": show}))

    ns.succeeded("r")
    assert ns.logs("r", "n") == "defaults template node r n 1\n"


def test_a_pod_template_shapes_the_pod_and_merges_with_that_of_the_defaults(ns):
    mounts = [{"name": "scratch", "mountPath": "/scratch"}]
    base = {"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}], "containers": [{"name": "main"}]}}
    base["spec"]["containers"][0]["volumeMounts"] = mounts
    prepare = {"name": "prepare", "image": IMAGE, "command": ["touch", "/scratch/prepared"], "volumeMounts": mounts}
    own = {
        "metadata": {"labels": {"team": "blue"}},
        "spec": {"initContainers": [prepare], "containers": [{"name": "main", "workingDir": "/scratch"}]},
    }
    ns.apply(run("r", node("n", command=["ls"], podTemplate=own), defaults={"podTemplate": base}))

    ns.succeeded("r")
    assert ns.logs("r", "n") == "prepared\n"
    assert ns.observer.attempts("r")[0].pods[0]["metadata"]["labels"]["team"] == "blue"


@pytest.mark.any_kubelet
def test_any_printable_name_gets_its_own_job_which_carries_it_exactly(ns):
    names = ["Étape 1: load/clean", "étape 1 load clean", "漢字", "x" * 253, "x" * 252 + "y"]
    long_run = "run-" + "n" * 200
    ns.apply(run(long_run, *(node(name) for name in names)))

    done = ns.succeeded(long_run)
    attempts = ns.observer.attempts()
    assert sorted(each.node for each in attempts) == sorted(names)
    for each in attempts:
        assert each.job["spec"]["backoffLimit"] == 0
        assert done.node(each.node)["job"] == each.job["metadata"]["name"]
        for item in (each.job, *each.pods):
            assert item["metadata"]["labels"]["dagrun.dev/run-uid"] == done["metadata"]["uid"]
            assert item["metadata"]["annotations"]["dagrun.dev/node"] == each.node


@pytest.mark.any_kubelet
@pytest.mark.core
def test_kubectl_get_and_describe_tell_how_a_run_goes(ns):
    ns.apply(run("r", node("good"), node("broken", script="exit 5"), held("slow")))
    ns.wait_run("r", lambda seen: seen.phases == {"good": "Succeeded", "broken": "Failed", "slow": "Running"})
    header, row = ns.kubectl("get", "dr").stdout.splitlines()
    assert header.split() == ["NAME", "PHASE", "PROGRESS", "RUNNING", "QUEUED", "FAILED", "AGE", "MESSAGE"]
    assert row.split()[:6] == ["r", "Running", "2/3", "1", "0", "1"]

    ns.release("r", "slow")
    ns.kubectl("wait", "dagrun/r", "--for=condition=Finished", "--timeout=100s")

    def about_the_run(events):
        ours = [event for event in events if event["involvedObject"]["kind"] == "DagRun"]
        return len(ours) >= 3 and ours

    events = ns.wait_all("events", about_the_run, "Events for the start, the failure and the end")
    assert [event["type"] for event in events] == ["Normal", "Warning", "Warning"]
    assert "broken" in events[1]["message"]
    described = ns.kubectl("describe", "dagrun", "r").stdout.rpartition("\nEvents:")[2]
    assert all(event["reason"] in described for event in events)
