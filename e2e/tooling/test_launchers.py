"""The launchers, the harness and the demo keep their promises."""

import asyncio
import fcntl
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest

from e2e.cluster import cgroups, launchers
from e2e.cluster.client import connect
from e2e.cluster.control_plane import ControlPlane
from e2e.cluster.daemon import poll
from e2e.cluster.native import Native
from e2e.cluster.tools import CHECKOUT, wanted_version
from e2e.harness import HOLD, IMAGE, node, run
from e2e.harness.commands import TIMEOUT, Commands
from e2e.harness.needs import not_applicable, require


def pod_spec(script, container=None, **fields):
    main = {"name": "main", "image": IMAGE, "command": ["sh", "-c", script], **(container or {})}
    return {"restartPolicy": "Never", "containers": [main], **fields}


def pod(name, script, container=None, **fields):
    metadata = {"name": name, "labels": {"app": name}}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(script, container, **fields)}


def ended(namespace, name):
    return namespace.wait("pods", name, lambda seen: seen["status"]["phase"] in ("Succeeded", "Failed"))["status"]


@pytest.fixture
def attempt(bare_ns):
    """Creates a held Job as the operator would, for the run `r`."""
    bare_ns.apply(run("r", node("a")))
    uid = bare_ns.get("dagrun", "r")["metadata"]["uid"]
    owner = {"apiVersion": "dagrun.dev/v1alpha1", "kind": "DagRun", "name": "r", "uid": uid}

    def create(job_name, node_name):
        marks = {
            "labels": {"dagrun.dev/run": "r", "dagrun.dev/attempt": "1"},
            "annotations": {"dagrun.dev/node": node_name},
        }
        metadata = {"name": job_name, "ownerReferences": [owner], **marks}
        spec = {"backoffLimit": 0, "template": {"metadata": marks, "spec": pod_spec(HOLD)}}
        bare_ns.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})

    return create


@pytest.mark.core
@pytest.mark.any_kubelet
def test_the_observer_catches_an_overlap_and_a_second_job_for_one_attempt(bare_ns, attempt):
    attempt("first", "a")
    bare_ns.release("r", "a", exit_code=3)
    stopped = bare_ns.wait_pod("r", "a", state="terminated")
    assert stopped["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 3
    attempt("second", "b")
    assert (bare_ns.observer.peak(), bare_ns.observer.duplicates()) == (1, [])

    attempt("third", "a")
    assert bare_ns.observer.order("r") == ["a", "b", "a"]
    assert (bare_ns.observer.peak(), bare_ns.observer.duplicates()) == (2, [("r", "a", 1)])


@pytest.mark.any_kubelet
def test_the_observer_counts_the_running_pod_of_a_deleted_job(bare_ns, attempt):
    attempt("first", "a")
    bare_ns.wait_pod("r", "a")
    bare_ns.kubectl("delete", "job", "first", "--cascade=orphan")
    attempt("second", "b")
    assert bare_ns.observer.peak() == 2


def test_a_claim_of_the_default_class_binds_and_keeps_its_files_between_pods(bare_ns, launched):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Mi"}}}
    mount = {"volumeMounts": [{"name": "data", "mountPath": "/data"}], "securityContext": {"runAsUser": 1234}}
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    bare_ns.apply(
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": size},
        pod("writer", "echo kept >/data/file", mount, volumes=volumes),
    )
    assert ended(bare_ns, "writer")["phase"] == "Succeeded"
    bare_ns.apply(pod("reader", "cat /data/file", mount, volumes=volumes))
    ended(bare_ns, "reader")
    assert bare_ns.kubectl("logs", "reader").stdout == "kept\n"


def test_only_root_or_the_pods_fs_group_can_write_to_a_disk(bare_ns, disk):
    claim = {"storageClassName": disk, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    mount = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
    for name, group in [("plain", {}), ("grouped", {"fsGroup": 4321})]:
        volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
        bare_ns.apply(
            {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": claim},
            pod(name, "touch /data/file", mount, volumes=volumes, securityContext={"runAsUser": 1234, **group}),
        )
    assert [ended(bare_ns, name)["phase"] for name in ("plain", "grouped")] == ["Failed", "Succeeded"]
    assert "Permission denied" in bare_ns.kubectl("logs", "plain").stdout


def test_the_api_server_and_pods_reach_a_service(bare_ns):
    bare_ns.apply(pod("web", "echo served >/tmp/index.html; httpd -p 80 -h /tmp\n" + HOLD))
    bare_ns.kubectl("expose", "pod", "web", "--port=80")
    address = bare_ns.get("service", "web")["spec"]["clusterIP"]
    bare_ns.apply(pod("client", f"until timeout 2 wget -qO- {address} 2>/dev/null; do sleep 0.2; done"))
    ended(bare_ns, "client")
    assert bare_ns.kubectl("logs", "client").stdout == "served\n"
    path = f"/api/v1/namespaces/{bare_ns.name}/services/web:80/proxy/"
    assert bare_ns.kubectl("get", f"--raw={path}").stdout == "served\n"


@pytest.mark.exclusive
@pytest.mark.any_kubelet
def test_objects_containers_and_the_observer_outlast_a_restart_of_the_api_server(bare_ns, attempt, launched):
    attempt("first", "a")
    bare_ns.wait_pod("r", "a")
    launched.stop_api()
    assert bare_ns.kubectl("get", "jobs", "--request-timeout=2s", check=False).returncode
    launched.start_api()
    bare_ns.release("r", "a")
    bare_ns.wait_pod("r", "a", state="terminated")
    attempt("second", "b")
    assert (bare_ns.observer.order("r"), bare_ns.observer.peak()) == (["a", "b"], 1)


@pytest.mark.any_kubelet
def test_the_watch_of_the_provisioner_and_the_simulated_kubelet_lists_a_kind_that_has_gone_quiet(
    bare_ns, launched, monkeypatch
):
    if not isinstance(launched, ControlPlane):
        not_applicable("this launcher has neither")
    bare_ns.kubectl("create", "poddisruptionbudget", "quiet", "--selector=a=b", "--min-available=1")
    bare_ns.kubectl("wait", "poddisruptionbudget/quiet", "--for=jsonpath={.status.observedGeneration}=1")
    bare_ns.kubectl("create", "configmap", "later")
    monkeypatch.chdir(launched.state)

    async def first():
        path = f"/apis/policy/v1/namespaces/{bare_ns.name}/poddisruptionbudgets"
        async with asyncio.timeout(TIMEOUT), connect() as client, aclosing(client.watch(path)) as changes:
            return await anext(changes)

    # In a thread of its own, since Playwright leaves a loop running in this one.
    with ThreadPoolExecutor() as pool:
        assert pool.submit(asyncio.run, first()).result()[1]["metadata"]["name"] == "quiet"


@pytest.mark.any_kubelet
def test_the_cluster_and_kubectl_have_the_version_that_was_asked_for(cluster, launched):
    versions = json.loads(cluster.kubectl("version", "--output=json").stdout)
    for side in ("clientVersion", "serverVersion"):
        assert versions[side]["gitVersion"].startswith(f"v{wanted_version()}.")
    other = "1.31" if launched.version == "1.30" else "1.30"
    assert f"Kubernetes {launched.version} is running" in launcher(launched.state, "up", KUBERNETES=other).stderr


def test_under_cgroup_v2_no_process_stays_in_the_group_that_hands_controllers_down(tmp_path):
    """The kernel refuses to enable a controller for the children of a group that holds a process."""
    if obstacle := Native.obstacle():
        not_applicable(obstacle)
    node = "from e2e.cluster.cgroups import *; remount(); print((ROOT / 'cgroup.procs').read_text().split())"
    launch = (
        "import subprocess, sys\n"
        "from e2e.cluster import cgroups, native\n"
        f"groups = cgroups.create('dagrun-test-{os.getpid()}')\n"
        f"subprocess.run(native.isolated(groups, [sys.executable, '-c', {node!r}]))\n"
        "cgroups.remove(groups)"
    )
    # Also a machine that uses cgroup v1 has the v2 hierarchy, which a private mount puts in the usual place.
    mount = "" if cgroups.unified() else f"mount --types=cgroup2 cgroup2 {cgroups.ROOT};"
    command = ["unshare", "--mount", "sh", "-ec", f'{mount} exec "$@"', "sh", sys.executable, "-c", launch]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")


def launcher(state, *arguments, **env):
    command = [sys.executable, "-m", "e2e.cluster", f"--state={state}", *arguments]
    return subprocess.run(command, cwd=CHECKOUT, env=os.environ | env, capture_output=True, text=True)


def test_the_simulated_cluster_says_that_it_runs_no_container_and_acts_out_its_pods(tmp_path):
    state = tmp_path / ("deep" * 30)  # Longer than the path of a socket can be.
    try:
        started = launcher(state, "up", CLUSTER="simulated")
        assert started.returncode == 0, started.stderr
        assert "runs NO container" in started.stderr
        commands = Commands(state / "kubeconfig")
        commands.apply(
            pod("fine", "no-such-program"),
            pod("failing", "sleep 0.1; exit 7"),
            pod("late", "sleep 600", activeDeadlineSeconds=1),
            pod("deleted", "sleep 600"),
        )
        for phase, name in [("Succeeded", "fine"), ("Failed", "failing"), ("Failed", "late"), ("Running", "deleted")]:
            commands.kubectl("wait", f"pod/{name}", f"--for=jsonpath={{.status.phase}}={phase}", "--timeout=100s")
        failing = commands.get("pod", "failing")["status"]["containerStatuses"][0]
        assert failing["state"]["terminated"]["exitCode"] == 7
        assert commands.get("pod", "late")["status"]["reason"] == "DeadlineExceeded"
        commands.kubectl("delete", "pod", "deleted", "--grace-period=600")
    finally:
        launcher(state, "down")
    assert not state.exists()


def test_a_cluster_of_a_test_run_ends_when_the_run_is_killed(tmp_path):
    program = (
        "import os, pathlib, sys\n"
        "from e2e.cluster import cgroups, launchers, instance\n"
        "launchers.start(pathlib.Path(sys.argv[1]), 'simulated', instance.Options(ephemeral=True))\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path], cwd=CHECKOUT).returncode == -signal.SIGKILL
    cluster = launchers.find(tmp_path)
    try:
        poll(lambda: not cluster.running(), "the cluster to end", 30)
        assert not cluster.answers("get", "--raw=/version")
    finally:
        cluster.down()


@pytest.mark.core
def test_the_demo_runs_its_example_and_leaves_a_cluster_and_an_operator_that_one_command_stops(tmp_path):
    state = tmp_path / "demo"
    try:
        demo = subprocess.run([sys.executable, "-m", "e2e.demo", state], cwd=CHECKOUT, capture_output=True, text=True)
        assert demo.returncode == 0, demo.stdout + demo.stderr
        assert "lane-b" in demo.stdout
        assert "make cluster-down" in demo.stderr
        cluster = launchers.find(state)
        assert cluster.kubectl("get", "dagrun", "lanes", "--output=jsonpath={.status.phase}") == "Succeeded"
        assert "Traceback" not in cluster.operator.log.read_text()
        assert cluster.operator.pid
        pid_file = (state / "operator.pid").open()
    finally:
        launcher(state, "down")
    with pid_file:
        fcntl.flock(pid_file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # The operator holds this lock while it lives.
    assert not state.exists()


@pytest.mark.parametrize(
    ("arguments", "env", "words"),
    [
        (["up"], {"CLUSTER": "minikube"}, "CLUSTER takes kind, native, simulated"),
        (["up"], {"CLUSTER": "kind", "PATH": ""}, "no Docker engine answers"),
        (["up"], {"CLUSTER": "simulated"}, "holds other files"),
        (["up"], {"KUBERNETES": "1.3"}, "KUBERNETES takes 1.30, 1.31"),
        (["env"], {}, "start one with `make cluster-up`"),
    ],
)
def test_what_stops_a_launcher_is_told_in_one_line_and_nothing_is_deleted(tmp_path, arguments, env, words):
    (tmp_path / "precious").touch()
    done = launcher(tmp_path, *arguments, **env)
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert words in line
    assert launcher(tmp_path, "down").returncode == 0
    assert (tmp_path / "precious").exists()


@pytest.mark.any_kubelet
def test_a_process_of_a_test_finds_only_the_cluster_under_test(cluster):
    view = subprocess.run([require("kubectl"), "config", "view", "-o=json"], capture_output=True)
    assert os.environ["KUBECONFIG"] == str(cluster.kubeconfig)
    assert len(json.loads(view.stdout)["contexts"]) == 1
