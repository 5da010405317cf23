"""The commands that need a cluster, as a user types them."""

import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from e2e.harness import HOLD, IMAGE, held, manifest, node, quota, run
from e2e.harness.background import background_commands


def submit(ns, *manifests, flags=(), **options):
    return ns.dagrun("submit", "-", *flags, input=yaml.safe_dump_all(manifests), **options)


def row_of(name, text):
    return next(line for line in text.splitlines() if re.match(rf"[\d ]+\S {re.escape(name)} ", line))


@pytest.fixture
def start():
    with background_commands() as start:
        yield start


@pytest.mark.core
def test_a_flow_file_runs_with_its_params_and_is_told_line_by_line(ns, tmp_path):
    (tmp_path / "greet.flow").write_text(f"""
        workflow "greet" {{
          param "who" = "nobody"
          param "times" = 1
          type "shell" {{ image = "{IMAGE}" }}
          task "first" {{
            type = "shell"
            inputs = {{ WHO = "params.who", TIMES = "params.times + 1" }}
            script = 'echo "$WHO $TIMES" > $DAGRUN_RESULT'
          }}
          task "second" {{ type = "shell" depends_on = ["first"] script = "true" }}
        }}""")
    flags = ["-p", "who=1.10 $(HOME)", "-p", "times=2"]
    told = ns.dagrun("submit", tmp_path / "greet.flow", *flags, "--watch").stdout
    assert re.search(r"(?s)created.*second  Pending  waits for first.*second  Succeeded.*greet  Succeeded  2/2", told)
    assert "\x1b" not in told
    assert json.loads(ns.dagrun("get", "greet", "first", "-o", "json").stdout)["result"] == "1.10 $(HOME) 3"

    again = ns.dagrun("submit", tmp_path / "greet.flow", *flags, "--wait")
    assert "unchanged" in again.stdout
    assert "nothing runs" in again.stderr
    conflict = ns.dagrun("submit", tmp_path / "greet.flow", "--wait", check=False)
    assert conflict.returncode == 1
    assert "DefinitionConflict" in conflict.stderr
    assert ns.observer.order("greet") == ["first", "second"]


def test_a_template_runs_under_a_new_name_and_a_key_reuses_the_outcome(ns):
    template = manifest("DagTemplate", "nightly", defaults={"image": IMAGE}, nodes=[node("a", script="echo hello")])
    first, second = (manifest("DagRun", name, key="k", **{"from": "nightly"}) for name in ("first", "second"))
    submit(ns, first, template, flags=["--wait"])
    assert "reuses DagRun first" in submit(ns, second, flags=["--wait"]).stdout
    assert ns.dagrun("logs", "second", "a").stdout == "hello\n"

    name = ns.dagrun("submit", "--from", "nightly", "-o", "name", "--wait").stdout.strip()
    assert re.fullmatch(r"nightly-\w+", name)
    listed = ns.kubectl("dagrun", "-n", ns.name, "list", "--phase", "succeeded").stdout.splitlines()
    assert {line.split()[0] for line in listed[1:]} == {"first", "second", name}
    misspelt = ns.dagrun("submit", "--from", "nightyl", check=False)
    assert misspelt.returncode == 2
    assert 'did you mean "nightly"' in misspelt.stderr


@pytest.mark.core
def test_a_failure_leads_the_report_and_each_attempt_keeps_its_log(ns):
    script = r"""printf 'attempt %s \033]0;title\007[bold]\n' $DAGRUN_ATTEMPT; test "$DAGRUN_MESSAGE" = 'go $(on)' """
    failed = submit(ns, run("r", node("load", script=script), node("after", "load")), flags=["--wait"], check=False)
    assert failed.returncode == 1
    report = ns.dagrun("get", "r").stdout
    assert re.match(r"r  Failed .*\n✘ load failed \(Error\).*1.*\n.*attempt 1 .*\[bold]", report)
    assert "\x1b" not in report
    assert "load failed" in row_of("after", report)

    refused = ns.dagrun("retry", "r", "nothing", check=False)
    assert refused.returncode == 1
    assert "NodeNotFound" in refused.stderr
    assert ns.dagrun("retry", "r", "--wait", check=False).returncode == 1
    assert "Accepted" in ns.dagrun("send", "r", "load", "go $(on)", "--wait").stdout
    assert len(ns.succeeded("r")["spec"]["requests"]) == 1

    assert ns.dagrun("logs", "r", "load", "--attempt", "2").stdout.startswith("attempt 2 \\x1b")
    every = ns.dagrun("logs", "r", "--all-attempts").stdout
    assert re.findall(r"load #(\d) *\| attempt (\d)", every) == [("1", "1"), ("2", "2"), ("3", "3")]


def test_get_and_queue_say_why_each_node_is_not_running(ns):
    no_image = {"spec": {"containers": [{"name": "main", "imagePullPolicy": "Never"}]}}
    nodes = [
        node("flaky", script="exit 7", retries=1, retryPolicy={"delay": "1h", "maxDelay": "1h"}),
        node("stuck", image="absent:1", podTemplate=no_image),
        held("slow"),
        node("early", parallelWith=["late"]),
        node("late", "slow"),
    ]
    submit(ns, run("first", *nodes), quota(2))
    ns.wait_node("first", "slow", "Running")
    ns.wait_run("first", lambda seen: seen.phases["flaky"] == "Backoff" and "absent" in seen.node("stuck")["message"])
    submit(ns, run("second", node("a"), node("b"), node("c"), maxParallel=2))
    ns.wait_node("second", "b", "Queued")

    first, second = (ns.dagrun("get", name).stdout for name in ("first", "second"))
    assert re.search(r"attempt 2 in (1h|5\dm).*7", row_of("flaky", first))
    assert "absent:1" in row_of("stuck", first)
    assert "starts together with late" in row_of("early", first)
    assert "waits for slow" in row_of("late", first)
    assert re.search(r"#2 of 2 in the queue.*first/stuck, first/slow", row_of("b", second))
    assert "maxParallel" in row_of("c", second)

    ns.wait("dagquotas", "default", lambda found: found["status"]["queued"] == 2)
    table = r"(?s)default +nodes +2 +2.*first +stuck.*first +slow.*1 +second +a.*2 +second +b"
    assert re.search(table, ns.dagrun("queue").stdout)


@pytest.mark.core
def test_logs_follow_a_run_through_new_nodes_and_attempts(ns, start):
    flaky = node("flaky", "first", script="echo try $DAGRUN_ATTEMPT; test $DAGRUN_ATTEMPT = 2", retries=1)
    many = node("many", "first", forEach=2, inputs={"I": "index"}, script="echo item $I; seq 5000")
    submit(ns, run("r", node("first", script=f"echo before\n{HOLD}printf after"), flaky, many))
    whole, one = start(ns, "logs", "r", "-f"), start(ns, "logs", "r", "flaky", "-f")
    whole.expect(r"first *\| before")
    one.expect("waits for first")
    ns.release("r", "first")
    assert (whole.exit_code(), one.exit_code()) == (0, 0)

    assert re.findall(r"try \d", one.output) == ["try 1", "try 2"]
    lines = [re.sub(r" *\| ", "|", line) for line in whole.output.splitlines() if "| " in line]
    written = ns.logs("r", "many[0]").splitlines()
    assert [line for line in lines if line.startswith("many[0]")] == [f"many[0]|{line}" for line in written]
    assert {"first|after", "flaky|try 1", "flaky #2|try 2", "many[1]|item 1"} <= set(lines)
    cut = ns.run("sh", "-c", "dagrun logs r many | head -n 1")
    assert (len(cut.stdout.splitlines()), cut.stderr) == (1, "")


def test_a_long_line_that_is_written_slowly_is_followed_once(ns, start):
    piece = "head -c 25000 /dev/zero | tr '\\0' x"
    submit(ns, run("r", node("a", script=f"echo before\n{HOLD}{piece}; sleep 2; {piece}; echo; echo after")))
    logs = start(ns, "logs", "r", "a", "-f")
    logs.expect("before")
    ns.release("r", "a")
    assert logs.exit_code() == 0
    assert logs.output.partition("before\n")[2] == "x" * 50_000 + "\nafter\n"


@pytest.mark.core
def test_the_log_of_any_container_can_be_read_while_main_cannot_start(ns, start):
    setup = {"name": "setup", "image": IMAGE, "command": ["echo", "set up"]}
    proxy = {"name": "proxy", "image": IMAGE, "command": ["sh", "-c", "echo no config; exit 3"]}
    proxy |= {"restartPolicy": "Always", "startupProbe": {"exec": {"command": ["false"]}}}
    submit(ns, run("r", node("a", podTemplate={"spec": {"initContainers": [setup, proxy]}})))
    followed = start(ns, "logs", "r", "a", "-c", "proxy", "-f")
    ns.wait_all("pods", lambda pods: pods[0]["status"]["initContainerStatuses"][1]["restartCount"])
    followed.expect("no config\n")
    assert ns.dagrun("logs", "r", "a", "-c", "setup").stdout == "set up\n"
    assert ns.dagrun("logs", "r", "--container", "proxy").stdout == "a | no config\n"
    assert "--container gives the log of setup, proxy" in ns.dagrun("logs", "r", "a", check=False).stderr
    unknown = ns.dagrun("logs", "r", "a", "-c", "proxi", check=False)
    assert (unknown.returncode, "its pods have setup, proxy, main" in unknown.stderr) == (2, True)


@pytest.mark.core
def test_suspend_resume_and_cancel_report_the_operator_s_answer(ns):
    submit(ns, run("r", held("a"), held("b", "a")))
    ns.wait_node("r", "a", "Running")
    assert "Suspended" in ns.dagrun("suspend", "r").stdout
    ns.release("r", "a")
    ns.wait_node("r", "a", "Succeeded")
    assert "suspended" in row_of("b", ns.dagrun("get", "r").stdout)
    assert "Running" in ns.dagrun("resume", "r").stdout
    ns.wait_node("r", "b", "Running")
    assert "Cancelled" in ns.dagrun("cancel", "r", "--wait").stdout

    refused = ns.dagrun("retry", "r", check=False)
    assert refused.returncode == 1
    assert "dagrun retry r --uncancel" in refused.stderr
    ns.dagrun("retry", "r", "--uncancel")
    ns.release("r", "b", attempt=2)
    ns.succeeded("r")


def test_the_live_view_honours_no_color_and_ctrl_c_leaves_the_run_alone(ns, start):
    submit(ns, run("r", held("a"), node("[red]b", "a")))
    screen = {"terminal": True, "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
    coloured, plain = start(ns, "watch", "r", NO_COLOR="", **screen), start(ns, "watch", "r", NO_COLOR="1", **screen)
    plain.expect(r"\[red]b +Pending +waits for a")
    plain.process.send_signal(signal.SIGINT)
    assert plain.exit_code() == 130
    assert not re.search(r"\x1b\[[\d;]*m", plain.output)
    assert plain.output.rindex("\x1b[?25h") > plain.output.rindex("\x1b[?25l"), "the cursor is shown again"

    ns.release("r", "a")
    assert coloured.exit_code() == 0
    assert "\x1b[32mSucceeded" in coloured.output


def test_json_has_every_node_of_a_run_whose_status_is_cut(ns):
    ns.apply(quota(suspend=True))
    submit(ns, run("r", *(node(f"n{number}") for number in range(600))))
    assert ns.wait_run("r", lambda seen: seen.status["counts"]["queued"] == 600).status["nodesTruncated"]
    assert len(json.loads(ns.dagrun("get", "r", "-o", "json").stdout)["status"]["nodes"]) == 600
    assert "#600 of 600 in the queue; DagQuota default is suspended" in ns.dagrun("get", "r", "n599").stdout


def test_requests_wait_for_an_operator_and_none_is_lost_to_another(bare_ns, operators):
    bare_ns.apply(run("r", node("a"), suspend=True))

    def send(message):
        return bare_ns.dagrun("send", "r", "a", message, "--timeout", "1s", check=False)

    with ThreadPoolExecutor() as pool:
        for done in pool.map(send, "abc"):
            assert done.returncode == 3
            assert "no operator answered" in done.stderr
    assert "no operator has seen" in bare_ns.dagrun("get", "r").stdout
    operators.start(bare_ns)
    answered = bare_ns.wait_run("r", lambda seen: len(seen.status["requests"]) == 3)
    assert sorted(request["message"] for request in answered["spec"]["requests"]) == ["a", "b", "c"]


def test_a_denied_permission_and_an_unknown_run_are_one_line_each(bare_ns, tmp_path):
    bare_ns.apply(run("nightly", node("a")))
    unknown = bare_ns.dagrun("get", "nighty", check=False)
    assert unknown.returncode == 2
    assert re.fullmatch(r'error: there is no DagRun nighty .* did you mean "nightly"\?\n', unknown.stderr)

    bare_ns.kubectl("create", "serviceaccount", "guest")
    config = json.loads(bare_ns.kubectl("config", "view", "--minify", "--flatten", "--output=json").stdout)
    config["users"][0]["user"] = {"token": bare_ns.kubectl("create", "token", "guest").stdout.strip()}
    (tmp_path / "guest").write_text(json.dumps(config))
    denied = bare_ns.dagrun("list", "--kubeconfig", tmp_path / "guest", check=False)
    assert denied.returncode == 1
    assert re.fullmatch(r"error: \S+:guest may not list dagruns.dagrun.dev in namespace .*; ask .*\n", denied.stderr)


@pytest.mark.exclusive
def test_watch_and_logs_outlive_a_restart_of_the_api_server(bare_ns, operators, launched, start):
    operators.start(bare_ns, lease_seconds=120)
    submit(bare_ns, run("r", node("a", script=f"echo before\n{HOLD}echo after")))
    watch, logs = start(bare_ns, "watch", "r"), start(bare_ns, "logs", "r", "a", "-f")
    watch.expect("a  Running")
    logs.expect("before")
    launched.stop_api()
    watch.expect("reconnecting")
    launched.start_api()
    bare_ns.release("r", "a")
    assert (watch.exit_code(), logs.exit_code()) == (0, 0)
    assert re.findall("(?m)^(before|after)$", logs.output) == ["before", "after"]
