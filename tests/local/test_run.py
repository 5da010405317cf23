import json
import os
import signal
import socket
import sys
from contextlib import suppress

import pytest

from tests.local.running import PATIENCE, node, run_of

RESULT = '>"$DAGRUN_RESULT"'
AWKWARD = "$(DAGRUN_RUN) `id` 'é' \"\\\n$$"


def test_values_arrive_byte_for_byte_and_the_machine_is_left_clean(laptop):
    ended = laptop.run(
        node(
            "a", f'printf %s "$X" {RESULT}; echo hello; printf unfinished >&2; touch litter', inputs={"X": "params.x"}
        ),
        node(
            "b",
            "",
            "a",
            command=["sh", "-c", 'printf %s "$0"', "$(N)"],
            env=[{"name": "N", "value": "$(DAGRUN_NODE)!"}],
            resultFrom="stdout",
        ),
        node("c", "import os; open(os.environ['DAGRUN_RESULT'], 'w').write('3')", interpreter=sys.executable),
        params={"x": ""},
        returns="[nodes.a.result, nodes.b.result, nodes.c.result]",
        flags=["-p", f"x={AWKWARD}"],
    )
    assert ended.result == [AWKWARD, "b!", 3]
    assert "a | hello\na | unfinished\n" in ended.err
    assert ended.err.count("images are not used") == 1
    assert (sorted(os.listdir(laptop.folder)), list(laptop.temporary.iterdir())) == (["run.yaml", "tmp"], [])  # noqa: PTH208


def test_each_way_to_fail_has_the_reason_that_a_pod_would_give(laptop):
    ended = laptop.run(
        node("error", "echo the cause; exit 3"),
        node("late", "sleep 600", timeout=1),
        node("large", f"head -c 5000 /dev/zero | tr '\\0' x {RESULT}"),
        node("silent", "true", outputs={"x": "/out/x"}),
        node("unknown", "", command=["no-such-program"]),
        node("lost", "true", consumes={"/in/x": '"s3://data/x"'}),
        node("flaky", '[ "$DAGRUN_ATTEMPT" = 2 ]', retries=1, retryPolicy={"delay": 0}),
        flags=["-j", "8"],
    )
    assert {name: row.get("reason") for name, row in ended.rows.items()} == {
        "error": "Error",
        "late": "Timeout",
        "large": "ResultTooLarge",
        "silent": "OutputMissing",
        "unknown": "Error",
        "lost": "ArtifactLost",
        "flaky": None,
    }
    assert (ended.code, ended.rows["error"]["message"]) == (1, "exit code 3\nthe cause")
    assert "no file at /out/x" in ended.rows["silent"]["message"]
    assert "no-such-program" in ended.rows["unknown"]["message"]
    assert f"{laptop.store}/s3/BUCKET" in ended.rows["lost"]["message"]


@pytest.mark.parametrize("cap", [1, 3])
def test_jobs_is_the_cap(laptop, cap):
    rows = laptop.run(node("a", "true", forEach=9), flags=["-j", str(cap)]).rows
    spans = [(row["admittedAt"], row["finishedAt"]) for name, row in rows.items() if name != "a"]
    assert max(sum(start <= at < end for start, end in spans) for at, _ in spans) == cap


def test_artifacts_pass_between_nodes_and_the_cache_serves_the_next_run(laptop):
    nodes = (
        node(
            "make", "echo ran; echo $I >/out/f", forEach=2, inputs={"I": "item"}, produces={"f": "/out/f"}, cache=True
        ),
        node("use", f"cat /in/0 /in/1 | xargs {RESULT}", "make", consumes={"/in": "nodes.make.artifacts.f"}),
    )
    first = laptop.run(*nodes, returns="nodes.use.result", flags=["--out", "got"])
    second = laptop.run(*nodes, returns="nodes.use.result", flags=["--out", "got"])
    assert (first.result, (laptop.folder / "got/make[1]/f").read_text()) == ("0 1", "1\n")
    assert (second.status["result"], first.err.count("| ran"), second.err.count("| ran")) == ("0 1", 2, 0)
    assert (second.code, "exists already" in second.err) == (1, True)
    assert laptop.run(*nodes, flags=["--no-cache"]).err.count("| ran") == 2


def test_a_store_that_cannot_be_used_ends_the_run(laptop):
    laptop.store.touch()
    ended = laptop.run(node("a", "true", cache=True))
    assert (ended.code, "set --store" in ended.err) == (2, True)


def test_a_workspace_is_shared_and_its_paths_are_shown_as_declared(laptop):
    ended = laptop.run(
        node("a", f"echo 7 >/workspace/n; echo /workspace/n {RESULT}"),
        node("b", f'cat "$F" {RESULT}', "a", inputs={"F": "result"}),
        workspace={"size": "1Mi"},
        returns="[nodes.a.result, nodes.b.result]",
    )
    assert ended.result == ["/workspace/n", 7]


def test_a_volume_of_the_workspace_is_shared_wherever_it_is_mounted(laptop):
    def at(path, **more):
        return {
            "spec": {"containers": [{"name": "main", "volumeMounts": [{"name": "work", "mountPath": path, **more}]}]}
        }

    ended = laptop.run(
        node("a", "echo 7 >/a/n", podTemplate=at("/a", subPath="inner")),
        node("b", f"cat /mnt/b/inner/n {RESULT}", "a", podTemplate=at("/mnt/b"), outputs={"x": {"value": 1}}),
        workspace={"size": "1Mi", "volumes": ["work"]},
        returns="[nodes.b.result, nodes.b.outputs.x]",
    )
    assert ended.result == [7, 1]


def test_a_file_in_the_store_outlives_its_run(laptop):
    assert laptop.run(node("a", "echo 7 >/out/f", produces={"f": {"path": "/out/f", "to": "store://kept"}})).code == 0
    reader = node("b", f"cat /in/f {RESULT}", consumes={"/in/f": '"store://kept"'})
    assert laptop.run(reader, returns="nodes.b.result").result == 7


def test_all_that_needs_a_cluster_is_named_before_anything_runs(laptop):
    pod = {
        "containers": [
            {"name": "main", "volumeMounts": [{"name": "v", "mountPath": "/v"}]},
            {"name": "proxy", "image": "x:1"},
        ],
        "volumes": [{"name": "v", "secret": {"secretName": "s"}}],
    }
    ended = laptop.run(
        node("fine", f"touch {laptop.folder}/ran"),
        node("entrypoint", ""),
        node("secret", "true", envFrom=[{"secretRef": {"name": "s"}}]),
        node("outer", "", nodes=[node("pod", "true", podTemplate={"spec": pod})]),
        node(
            "object",
            "",
            resource={
                "action": "create",
                "manifest": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}},
            },
        ),
    )
    assert (ended.code, (laptop.folder / "ran").exists()) == (2, False)
    for words in (
        "entrypoint: it has no command",
        "secret: envFrom",
        "outer/pod: the sidecar proxy",
        "the volume v is a secret",
        "object: resource",
    ):
        assert words in ended.err


@pytest.mark.parametrize(
    ("flags", "typed", "expected"),
    [
        (["--approve", 'gate={"a": 1}'], "", ("Succeeded", {"a": 1})),
        (["--reject", "gate=no"], "y\n", ("Failed", None)),
        ([], "what?\ny 5\n", ("Succeeded", 5)),
        ([], "n\n", ("Failed", None)),
        ([], "", ("Failed", None)),
    ],
)
def test_an_approval_is_answered_by_an_option_or_on_standard_input(laptop, flags, typed, expected):
    row = laptop.run(node("gate", "", approval={}), flags=flags, typed=typed).rows["gate"]
    assert (row["phase"], row.get("result")) == expected


def test_on_a_terminal_it_shows_the_output_as_text_and_asks_for_an_approval(laptop):
    nodes = (
        node("a", r"printf 'hello\033]0;title\007\n'"),
        node("gate", "", "a", approval={}),
        node("b", "echo bye", "gate"),
    )
    command, terminal = laptop.start_on_terminal(*nodes)
    shown = b""
    with terminal, suppress(OSError):  # A terminal reports its end as an error.
        while b"answer y" not in shown:
            shown += terminal.read(4096)
        terminal.write(b"y\n")
        while more := terminal.read(4096):
            shown += more
    assert command.wait(PATIENCE) == 0
    assert shown.index(b"hello") < shown.index(b"answer y") < shown.index(b"bye") < shown.rindex(b"Succeeded")
    assert (b"\x1b[" in shown, b"\x1b]0;" in shown) == (True, False)


def test_an_unanswered_approval_takes_its_default_and_a_misspelt_one_is_refused(laptop):
    gate = node("gate", "", approval={"timeout": 1, "default": "later"})
    assert laptop.run(gate, returns="nodes.gate.result").result == "later"
    ended = laptop.run(gate, flags=["--approve", "gat"])
    assert (ended.code, 'did you mean "gate"' in ended.err) == (2, True)


def test_a_service_is_used_once_its_probe_passes(laptop):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    probe = {"spec": {"containers": [{"name": "main", "readinessProbe": {"httpGet": {"port": port}}}]}}
    fetch = f"import os, urllib.request as r; print(r.build_opener(r.ProxyHandler({{}})).open(f'http://{{os.environ[\"IP\"]}}:{port}').status)"
    ended = laptop.run(
        node(
            "web",
            "",
            service=True,
            command=[sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)],
            podTemplate=probe,
        ),
        node("use", fetch, "web", interpreter=sys.executable, inputs={"IP": "nodes.web.ip"}, resultFrom="stdout"),
        returns="nodes.use.result",
    )
    assert (ended.result, ended.rows["web"]["phase"]) == (200, "Succeeded")


def test_a_template_or_a_schedule_alone_is_run_once(laptop):
    spec = run_of(node("a", "true"), returns="params.n", params={"n": 1})["spec"]
    template = run_of() | {"kind": "DagTemplate", "spec": spec}
    cron = run_of() | {"kind": "CronDagRun", "spec": {"schedule": "0 0 * * *", "runTemplate": {"spec": {"from": "r"}}}}
    for name, documents in (("template.yaml", [template]), ("cron.yaml", [template, cron])):
        assert laptop.dagrun("run", laptop.write(name, documents), "-p", "n=2", "-o", "json").result == 2
    ended = laptop.dagrun("run", laptop.write("cron.yaml", [cron]))
    assert (ended.code, "give its file too" in ended.err) == (2, True)


def test_runs_of_one_file_share_a_lock(laptop):
    runs = [
        run_of(
            node(
                "a", "mkdir $D/held; rmdir $D/held", forEach=5, lock="db", inputs={"D": json.dumps(str(laptop.folder))}
            ),
            name=name,
        )
        for name in "xy"
    ]
    ended = laptop.dagrun("run", laptop.write("runs.yaml", runs), "-o", "json", "-j", "8")
    assert [each["status"]["phase"] for each in json.loads(ended.out)["items"]] == ["Succeeded"] * 2


def test_a_later_run_of_a_file_replaces_an_earlier_one(laptop):
    lock = {"name": "site", "policy": "Replace"}
    runs = [run_of(node("a", "sleep 600"), name="old", lock=lock), run_of(node("a", "true"), name="new", lock=lock)]
    ended = laptop.dagrun("run", laptop.write("runs.yaml", runs), "-o", "json")
    assert [each["status"].get("reason") for each in json.loads(ended.out)["items"]] == ["Superseded", None]


def test_a_log_cannot_act_on_the_terminal(laptop):
    ended = laptop.dagrun("run", laptop.write("run.yaml", [run_of(node("a", r"printf '\033]0;x\007 \377'"))]))
    assert (ended.code, "\x1b" in ended.out, "a | " in ended.out) == (0, False, True)


def read_pids(command, count):
    lines = (line for line in command.stdout if "| pid " in line)
    return [int(next(lines).split()[-1]) for _ in range(count)]


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_cancels_the_run_and_leaves_no_process(laptop, number):
    daemon = "import os, time; os.setsid(); print('pid', os.getpid(), flush=True); time.sleep(600)"
    command = laptop.start(
        node("parent", "sleep 600 & echo pid $!; echo pid $$; wait"),
        node("ended", "sleep 600 & echo pid $!"),
        node("daemon", f'"{sys.executable}" -c "{daemon}" & wait')
        if sys.platform == "linux"
        else node("b", "echo pid $$"),
    )
    pids = read_pids(command, 4)
    command.send_signal(number)
    assert "r  Cancelled" in command.communicate(timeout=PATIENCE)[0]
    assert (command.returncode, list(map(is_gone, pids)), list(laptop.temporary.iterdir())) == (
        128 + number,
        [True] * 4,
        [],
    )


def test_a_second_interrupt_kills_what_ignores_the_first(laptop):
    patient = {"spec": {"terminationGracePeriodSeconds": 3600}}
    command = laptop.start(node("a", "trap '' TERM; echo pid $$; sleep 600", podTemplate=patient))
    (pid,) = read_pids(command, 1)
    command.send_signal(signal.SIGINT)
    assert any("again" in line for line in command.stdout)
    command.send_signal(signal.SIGINT)
    assert (command.wait(PATIENCE), is_gone(pid)) == (130, True)


def test_a_closed_pipe_ends_the_command_and_its_nodes(laptop):
    command = laptop.start(node("a", "echo pid $$; yes"))
    (pid,) = read_pids(command, 1)
    command.stdout.close()
    assert (command.wait(PATIENCE), is_gone(pid)) == (141, True)
    command.stdout = None
