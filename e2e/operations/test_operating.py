"""What an operator shows of itself, and what it does not believe."""

import json
from contextlib import closing

import pytest

from e2e.harness import IMAGE, held, monitoring, node, quota, run
from e2e.harness.prometheus import JOB, Prometheus
from e2e.harness.relay import Answer, Relay, refusal


@pytest.mark.core
def test_metrics_show_the_queue_and_the_outcomes_and_name_no_run(bare_ns, operators):
    leader = monitoring.Monitor(operators.start(bare_ns, flags=[monitoring.FLAG]))
    standby = monitoring.Monitor(operators.start(bare_ns, flags=[monitoring.FLAG]))
    bare_ns.apply(quota(1), run("unnamed", held("first"), node("second", script="exit 1"), node("third", "first")))
    bare_ns.wait_node("unnamed", "first", "Running")
    seen, name = leader.metrics(), bare_ns.name
    gauges = [seen[f"dagrun_{gauge}", name] for gauge in ("active_runs", "resident_nodes", "queued_nodes")]
    assert gauges == [1, 1, 1]
    assert seen["dagrun_quota_used", name, "nodes"] == seen["dagrun_quota_hard", name, "nodes"] == 1
    assert seen["dagrun_queue_head_wait_seconds", name] > 0
    assert [each.metrics()["dagrun_leader",] for each in (leader, standby)] == [1, 0]
    assert standby.get("/readyz") == (200, "ok\n")
    bare_ns.release("unnamed", "first")
    bare_ns.finished("unnamed")
    leader.wait_metric(("dagrun_runs_finished_total", "Failed", "NodeFailed"), 1)
    seen = leader.metrics()
    assert [seen["dagrun_nodes_finished_total", phase] for phase in ("Succeeded", "Failed")] == [2, 1]
    assert seen["dagrun_queue_wait_seconds_count",] == 3
    assert not any(word in series for series in seen for word in ("unnamed", "first"))


@pytest.mark.core
@pytest.mark.needs("prometheus", "promtool")
def test_prometheus_scrapes_the_operators_and_the_charts_rules_notice_that_none_leads(bare_ns, operators, tmp_path):
    leader, standby = (operators.start(bare_ns, flags=[monitoring.FLAG]) for _ in range(2))
    monitors = [monitoring.Monitor(each) for each in (leader, standby)]
    with closing(Prometheus(tmp_path, [each.port for each in monitors])) as prometheus:
        bare_ns.apply(quota(1), run("r", held("a"), node("b")))
        prometheus.wait_series(f'sum(up{{job="{JOB}"}}) == 2 and sum(dagrun_leader{{job="{JOB}"}}) == 1')
        (waiting,) = prometheus.wait_series("dagrun_queue_head_wait_seconds > 0")
        assert (waiting["job"], waiting["namespace"]) == (JOB, bare_ns.name)
        bare_ns.run("promtool", "check", "metrics", input=monitors[0].get("/metrics")[1])
        prometheus.wait_series("absent(ALERTS)")

        standby.kill()
        leader.kill()
        (alert,) = prometheus.wait_series("ALERTS")
        assert (alert["alertname"], alert["job"]) == ("DagrunHasNoLeader", JOB)
        assert {rule["health"] for rule in prometheus.rules()} == {"ok"}


def test_json_logs_name_the_namespace_the_run_and_the_node(bare_ns, operators):
    operator = operators.start(bare_ns, flags=["--log-format=json", "--verbose"])
    bare_ns.apply(run("r", node('say "hi"')))
    operator.wait_log("Succeeded")
    records = [json.loads(line) for line in operator.log.splitlines()]
    assert (bare_ns.name, "r", 'say "hi"') in {tuple(map(each.get, ("namespace", "run", "node"))) for each in records}
    assert "serving" not in operator.log


@pytest.mark.any_kubelet
def test_the_probes_fail_while_a_watch_is_refused_and_pass_once_it_is_allowed(bare_ns, operators, tmp_path):
    def allow(name, verbs, resources):
        bare_ns.kubectl("create", "role", name, f"--verb={verbs}", f"--resource={resources}")
        bare_ns.kubectl("create", "rolebinding", name, f"--role={name}", f"--serviceaccount={bare_ns.name}:default")

    allow("most", "get,list,watch,create,update", "dr,dq,dt,cdr,jobs,events,limitranges,leases")
    allow("pods", "list", "pods")
    config = json.loads(bare_ns.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": bare_ns.kubectl("create", "token", "default").stdout.strip()}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    operator = operators.start(bare_ns, flags=[monitoring.FLAG], env={"KUBECONFIG": str(tmp_path / "kubeconfig")})
    monitor = monitoring.Monitor(operator)
    monitor.wait_status("/healthz", 503)
    assert f"watch /api/v1/namespaces/{bare_ns.name}/pods" in monitor.get("/readyz")[1]
    allow("watch-pods", "watch", "pods")
    monitor.wait_status("/healthz", 200)
    assert monitor.get("/readyz")[0] == 200


def test_a_pod_that_merely_carries_the_labels_of_an_attempt_decides_nothing(ns):
    ns.apply(run("r", held("a"), node("b", "a")))
    real = ns.wait_pod("r", "a")["metadata"]
    # The Job would adopt a pod with its controller-uid, and then that is the Job's own.
    labels = {key: value for key, value in real["labels"].items() if "controller-uid" not in key}
    metadata = {"name": "copy", "labels": labels, "annotations": real["annotations"]}
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "image": IMAGE, "command": ["true"]}]}
    ns.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    ns.wait("pods", "copy", lambda pod: pod["status"]["phase"] == "Succeeded")
    ns.apply(run("later", node("a")))
    ns.succeeded("later")
    assert ns.wait_run("r").phases == {"a": "Running", "b": "Pending"}
    ns.kubectl("delete", "pod", "copy")
    ns.release("r", "a", exit_code=1)
    assert ns.finished("r").node("a")["reason"] == "Error"


def answer_once(relay, resource, answer):
    def rule(_):
        del relay.rules["GET", resource]
        return answer

    relay.rules["GET", resource] = rule


def test_a_watch_and_a_loop_that_die_are_started_again(bare_ns, operators):
    with closing(Relay(bare_ns)) as relay:
        operator = operators.start(bare_ns, flags=[monitoring.FLAG], env=relay.env)
        monitor = monitoring.Monitor(operator)
        bare_ns.apply(run("r", held("a"), node("b", "a")))
        bare_ns.wait_node("r", "a", "Running")
        answer_once(relay, "dagtemplates", refusal(400, "BadRequest"))
        relay.expire_watches()
        operator.wait_log("a watch has ended")
        monitor.wait_status("/readyz", 200)
        answer_once(relay, "dagquotas", Answer(200, b"{}"))
        bare_ns.apply(run("later", node("a")))
        operator.wait_log("starting over after a fault")
        bare_ns.release("r", "a")
        bare_ns.succeeded("r")
        bare_ns.succeeded("later")
        assert not bare_ns.observer.duplicates()
        assert monitor.metrics()["dagrun_faults_total",] == 2
        assert operator.terminate() == 0
        assert operator.review(), "the log should show where they died"
