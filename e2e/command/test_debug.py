"""`dagrun debug`: a shell in a copy of an attempt's pod."""

import json
import shutil
import signal

import pytest

from e2e.harness import HOLD, IMAGE, node, quota, run
from e2e.harness.background import background_commands

WORKSPACE = {"size": "1Mi"}


def copies(pods):
    return [pod for pod in pods if "dagrun.dev/debug" in pod["metadata"]["labels"]]


def wait_until_no_copy_is_left(ns):
    ns.wait_all("pods", lambda pods: not copies(pods), "the copies to go")


@pytest.mark.core
def test_a_copy_of_a_failed_attempt_has_its_workspace_and_inputs_and_leaves_no_trace(ns):
    script = """echo "wrote $WHO" > /workspace/note; echo 'it'"'s $((1 + 1))"; exit 3"""
    ns.apply(run("r", node("a", script=script, inputs={"WHO": "'$(HOME) me'"}), workspace=WORKSPACE))
    before = ns.finished("r")
    typed = 'cat /workspace/note; echo "$WHO $DAGRUN_ATTEMPT"; eval "$DAGRUN_COMMAND"'
    done = ns.dagrun("debug", "r", "a", input=typed, check=False)
    assert (done.stdout, done.returncode) == ("wrote $(HOME) me\n$(HOME) me 1\nit's 2\n", 3), done.stderr
    wait_until_no_copy_is_left(ns)
    assert ns.get("dagrun", "r")["status"] == before.status
    assert len(ns.observer.attempts("r")) == 1


def test_a_shell_on_a_terminal_beside_a_running_attempt_takes_no_slot_and_stops_nothing(ns):
    first = node("a", script=f"echo shared > /workspace/note\n{HOLD}")
    ns.apply(quota(1), run("r", first, node("b", "a"), workspace=WORKSPACE))
    ns.wait_node("r", "a", "Running")
    with background_commands() as start:
        shell = start(ns, "debug", "r", "a", terminal=True)
        shell.expect("# ")
        shell.type("echo $(tty) $(cat /workspace/note); sleep 1000\n")
        shell.expect(r"/dev/pts/\d+ shared")
        ns.release("r", "a")
        ns.succeeded("r")
        shell.type("\x03")
        shell.expect(r"(?s)shared.*# ")
        shell.type("exit 0\n")
        assert shell.exit_code() == 0
    wait_until_no_copy_is_left(ns)
    assert ns.observer.order("r") == ["a", "b"]


def test_any_attempt_can_be_copied_while_its_job_is_left_by_whoever_may_edit(ns, tmp_path):
    flaky = node("a", script='[ "$DAGRUN_ATTEMPT" = 2 ]', retries=1)
    ns.apply(run("r", flaky, node("never", condition=False), workspace=WORKSPACE))
    ns.succeeded("r")
    ns.wait_all("jobs", lambda jobs: all(job["status"].get("conditions") for job in jobs), "the Jobs to end")
    ns.kubectl("delete", "pods", "--all")
    ns.kubectl("create", "serviceaccount", "dev")
    ns.kubectl("create", "role", "runs", "--verb=get,list", "--resource=dagruns")
    for role in ("--clusterrole=edit", "--role=runs"):
        ns.kubectl("create", "rolebinding", role[-4:], role, f"--serviceaccount={ns.name}:dev")
    config = json.loads(ns.kubectl("config", "view", "--minify", "--flatten", "--output=json").stdout)
    config["users"][0]["user"] = {"token": ns.kubectl("create", "token", "dev").stdout.strip()}
    # With no current context, kubectl reaches the cluster only if it is told the same one.
    flags = ["--kubeconfig", tmp_path / "dev", "--context", config.pop("current-context")]
    (tmp_path / "dev").write_text(json.dumps(config))

    def debug(*arguments):
        return ns.dagrun("debug", "r", *arguments, *flags, "--", "sh", "-c", "echo $DAGRUN_ATTEMPT", check=False)

    latest, first = debug("a"), debug("a", "--attempt=1")
    assert (latest.stdout, first.stdout) == ("2\n", "1\n"), latest.stderr
    assert "has no attempt 3; its latest is 2" in debug("a", "--attempt=3").stderr
    assert "never is Skipped and has no Job" in debug("never").stderr
    ns.kubectl("delete", "jobs", "--all")
    assert "is gone; see keepJobs and retention" in debug("a").stderr


def test_a_copy_starts_where_the_attempt_could_not_or_says_why(ns):
    setup = {"name": "setup", "image": IMAGE, "command": ["false"]}
    pod = {"spec": {"initContainers": [setup], "containers": [{"name": "main", "imagePullPolicy": "Never"}]}}
    ns.apply(run("r", node("a", image="absent:1", podTemplate=pod)))
    ns.finished("r")
    refused = ns.dagrun("debug", "r", "a", "--main-only", check=False)
    assert (refused.returncode, "ErrImageNeverPull" in refused.stderr) == (1, True), refused.stderr
    done = ns.dagrun("debug", "r", "a", "--image", IMAGE, "--", "echo", "in")
    assert (done.stdout, "container setup: Error: exit code 1" in done.stderr) == ("in\n", True), done.stderr
    wait_until_no_copy_is_left(ns)


def test_the_copy_goes_on_a_signal_and_after_a_kill_it_stops_and_goes_with_the_run(ns):
    ns.apply(run("r", node("a")), run("unplaced", node("a", podTemplate={"spec": {"nodeSelector": {"no": "where"}}})))
    ns.succeeded("r")
    ns.wait_pod("unplaced", "a", state=None)
    stay = ("--", "sh", "-c", "echo inside; sleep 1000")
    with background_commands() as start:
        for name, sign, number in [("r", "inside", signal.SIGINT), ("unplaced", "waiting: 0/", signal.SIGHUP)]:
            command = start(ns, "debug", name, "a", *stay)
            command.expect(sign)
            command.process.send_signal(number)
            assert command.exit_code() == 128 + number
        wait_until_no_copy_is_left(ns)
        killed = start(ns, "debug", "r", "a", "--timeout=15s", *stay)
        killed.expect("inside")
        killed.process.kill()
        ns.wait_all("pods", lambda pods: copies(pods)[0]["status"]["phase"] == "Failed", "the copy's deadline")
    ns.kubectl("delete", "dagrun", "r")
    wait_until_no_copy_is_left(ns)


@pytest.mark.any_kubelet
def test_without_kubectl_it_says_so(bare_ns):
    program = shutil.which("dagrun", path=bare_ns.env["PATH"])
    done = bare_ns.run(program, "debug", "r", "a", env={"PATH": "/nowhere"}, check=False)
    assert (done.returncode, "needs kubectl" in done.stderr) == (2, True)
