"""Results and outputs of up to 1 MiB, which need no store."""

import json

import pytest

from e2e.data.storage import LOCKED_DOWN, on_main, reasons, rows
from e2e.harness import HOLD, node, run

pytestmark = pytest.mark.usefixtures("helper_image")


@pytest.mark.core
def test_a_list_of_20_kB_from_standard_output_is_fanned_out(ns):
    urls = [f"https://example.com/{index}/{'x' * 2500}" for index in range(8)]
    listing = node("list", inputs={"URLS": "params.urls"}, script='echo noise >&2; echo "$URLS"', resultFrom="stdout")
    each = node("each", "list", forEach="result", inputs={"URL": "item"}, script='echo ${#URL} >"$DAGRUN_RESULT"')
    ns.apply(run("r", listing, each, params={"urls": urls}))
    assert ns.succeeded("r").node("each")["result"] == [len(url) for url in urls]
    assert rows(ns, "r")["list"]["result"] == urls
    assert "noise" in ns.logs("r", "list")
    plain = ns.observer.attempts("r", "each[0]")[0].job["spec"]["template"]["spec"]
    assert [each["name"] for each in plain["containers"]] == ["main"]
    assert not {"initContainers", "volumes"} & plain.keys()


def test_values_of_a_mebibyte_survive_a_new_leader(bare_ns, operators):
    ns, operator = bare_ns, operators.start(bare_ns, lease_seconds=2)
    noise = "head -c 786432 /dev/urandom | base64 | tr -d '\\n'"
    script = f"{noise} >/out/a; {noise} >/out/b; {noise} >/out/result; cat /out/a /out/b /out/result | md5sum"
    large = node("large", script=script, outputs={"a": "/out/a", "b": "/out/b"}, resultFrom={"path": "/out/result"})
    sizes = "[size(nodes.large.result), size(nodes.large.outputs.a), size(nodes.large.outputs.b)]"
    ns.apply(
        run("r", large, node("gate", "large", script=HOLD), node("read", "gate", inputs={"N": sizes}, script="echo $N"))
    )
    ns.wait_node("r", "gate", "Running")
    operator.kill()
    operators.start(ns, lease_seconds=2)
    ns.release("r", "gate")
    assert ns.succeeded("r").node("large")["outputsTruncated"]
    assert json.loads(ns.logs("r", "read")) == [2**20] * 3
    row = rows(ns, "r")["large"]
    digest = ns.run("md5sum", input=row["outputs"]["a"] + row["outputs"]["b"] + row["result"]).stdout
    assert digest == ns.logs("r", "large")


def test_outputs_have_defaults_and_formats_wherever_they_are_written(ns):
    outputs = {
        "loss": "/out/loss",
        "version": {"path": "/tmp/version", "format": "text"},
        "absent": {"path": "/out/absent", "default": [1]},
        "top": "/top.json",
        "etc": "/etc/mine",
    }
    script = """echo 0.10 >/out/loss; echo 1.10 >/tmp/version; echo '{"a": 1}' >/top.json; echo it >/etc/mine
    grep -q root /etc/passwd"""
    items = node("items", forEach=2, inputs={"I": "index"}, script="echo $I >/out/i", outputs={"i": "/out/i"})
    inputs = {"ALL": "nodes.write.outputs", "ITEMS": "nodes.items.outputs.i"}
    reading = node("read", "write", "items", inputs=inputs, script="echo $ALL $ITEMS")
    ns.apply(run("r", node("write", script=script, outputs=outputs), items, reading))
    ns.succeeded("r")
    assert ns.logs("r", "read") == '{"absent":[1],"etc":"it","loss":0.10,"top":{"a":1},"version":"1.10"} [0,1]\n'
    assert "version: 1.10" in ns.dagrun("get", "r", "write").stdout.replace('"', "")


def test_each_bad_value_fails_its_node_with_its_cause(ns):
    nodes = {
        "missing": node("missing", outputs={"x": "/out/x"}),
        "folder": node("folder", script="mkdir /out/x", outputs={"x": "/out/x"}),
        "large": node("large", script="head -c 1048577 /dev/zero", resultFrom="stdout"),
        "binary": node("binary", script="printf '\\377' >/out/x", outputs={"x": "/out/x"}),
        "json": node("json", script='echo "{" >"$DAGRUN_RESULT"', resultFormat="json"),
        "exit": node("exit", script="echo why; exit 7", outputs={"x": "/out/x"}),
        "program": node("program", command=["no-such-program"], resultFrom="stdout"),
        "memory": node(
            "memory", script="tail /dev/zero", resultFrom="stdout", resources={"limits": {"memory": "24Mi"}}
        ),
        "slow": node("slow", script="sleep 600", resultFrom="stdout", timeout=2),
    }
    ns.apply(run("r", *nodes.values()))
    ended = ns.finished("r")
    assert reasons(ended) == {
        "missing": "OutputMissing",
        "folder": "OutputMissing",
        "large": "ResultTooLarge",
        "binary": "ResultInvalid",
        "json": "ResultInvalid",
        "exit": "Error",
        "program": "Error",
        "memory": "OOMKilled",
        "slow": "Timeout",
    }
    assert "is a folder; use produces" in ended.node("folder")["message"]
    assert "no file at /out/x" in ended.node("missing")["message"]
    assert "1,048,577 bytes" in ended.node("large")["message"]
    assert (ended.node("exit")["exitCode"], ended.node("exit")["message"]) == (7, "exit code 7\nwhy")
    assert "no-such-program" in ended.node("program")["message"]


def test_an_image_needs_no_known_command_no_root_and_no_writable_folder(ns):
    ns.kubectl("label", "namespace", ns.name, "pod-security.kubernetes.io/enforce=restricted")
    entrypoint = {"name": "args", "args": ["sh", "-c", "echo 5 >/out/x; echo '[1, 2]'"], "outputs": {"x": "/out/x"}}
    wrapped = node("wrapped", script="id -u; echo 6 >/out/x", outputs={"x": "/out/x"})
    defaults = {"podTemplate": on_main(securityContext=LOCKED_DOWN), "resultFrom": "stdout"}
    ns.apply(run("r", entrypoint, wrapped, defaults=defaults))
    found = [(row["result"], row["outputs"]) for row in ns.succeeded("r").status["nodes"]]
    assert found == [([1, 2], {"x": 5}), (4321, {"x": 6})]
