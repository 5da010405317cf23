"""The cache across runs."""

import yaml

from e2e.cluster.s3 import BUCKET
from e2e.data.storage import EXAMPLES, Objects, reasons, wait_message
from e2e.harness import HOLD, node, quota, run

CACHED = {"cache": True}


def test_only_the_step_whose_code_changed_runs_again_in_a_new_run(ns, s3):
    model = yaml.safe_load((EXAMPLES / "model.yaml").read_text())
    ns.apply(*s3.manifests())
    assert "names a tag" in ns.dagrun("submit", EXAMPLES / "model.yaml", "--wait").stderr
    model["metadata"]["name"] = "edited"
    model["spec"]["nodes"][1]["script"] += "echo trained\n"
    ns.apply(model)
    edited = ns.succeeded("edited")
    # Its model is the same, so the step after it hits.
    assert reasons(edited) == {"prepare": "Cached", "train": None, "evaluate": "Cached"}
    assert ns.observer.order("edited") == ["train"]
    assert edited.status["result"] == ns.succeeded("model").status["result"]
    assert "missed: script changed since run model" in ns.dagrun("get", "edited", "train").stdout
    assert "cached from prepare of run model" in ns.dagrun("logs", "edited", "prepare", check=False).stderr

    ns.dagrun("submit", EXAMPLES / "model.yaml", "--name=more", "--param=points=300", "--wait")
    misses = [row["cache"]["miss"] for row in ns.succeeded("more").status["nodes"]]
    assert [each.partition(" changed")[0] for each in misses] == [
        "inputs.POINTS",
        "script and consumes./data",
        "consumes./data and consumes./model",
    ]
    ns.dagrun("submit", EXAMPLES / "model.yaml", "--name=forced", "--no-cache", "--wait")
    assert ns.observer.order("forced") == ["prepare", "train", "evaluate"]


def test_equal_nodes_run_once_and_a_hit_needs_no_slot(ns, s3):
    def work(name):
        return node(name, script=HOLD + 'echo 7 >"$DAGRUN_RESULT"', cache=True)

    ns.apply(*s3.manifests(), quota(2), run("first", work("a")))
    ns.wait_node("first", "a", "Running")
    ns.apply(run("second", work("b"), work("c")))
    assert wait_message(ns, "second", "c", "outcome of a of run first").node("c")["waitReason"] == "EqualNode"
    ns.patch("dagquota", "default", suspend=True)
    ns.release("first", "a")
    assert [row["result"] for row in ns.succeeded("second").status["nodes"]] == [7, 7]
    assert not ns.observer.attempts("second")


def test_an_entry_is_a_miss_once_its_artifact_is_gone_its_url_has_changed_or_it_is_too_old(ns, s3):
    objects, url = Objects(s3), f"s3://{BUCKET}/public/{ns.name}"
    nodes = (
        node("file", script="date >/out/f", produces={"f": "/out/f"}),
        node("url", script='cat /in >"$DAGRUN_RESULT"', consumes={"/in": url}),
        node("old", cache={"maxAge": "1s"}),
        node("same", script="echo same"),
    )
    objects.write(url, b"1")
    ns.apply(*s3.manifests(), run("first", *nodes, defaults=CACHED))
    objects.delete(ns.succeeded("first").node("file")["artifacts"]["f"]["url"])
    objects.write(url, b"2")
    ns.apply(
        run(
            "second",
            {"name": "pause", "wait": "1s"},
            *(each | {"dependsOn": ["pause"]} for each in nodes),
            defaults=CACHED,
        )
    )
    second = ns.succeeded("second")
    assert (second.node("same")["reason"], second.node("url")["result"]) == ("Cached", 2)
    assert "is gone" in second.node("file")["cache"]["miss"]
    assert "consumes./in changed" in second.node("url")["cache"]["miss"]
    assert "older than maxAge" in second.node("old")["cache"]["miss"]


def test_no_namespace_reads_or_poisons_the_cache_of_another(bare_ns, new_ns, operators, s3):
    mine, theirs, objects = bare_ns, new_ns(), Objects(s3)
    operators.start(mine, theirs)
    variable = {"name": "HOME_NS", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}
    work = node("a", script='echo "secret of $HOME_NS" >"$DAGRUN_RESULT"', env=[variable], cache=True)
    for ns in (mine, theirs):
        ns.apply(*s3.manifests(), run("r", work))
        assert ns.succeeded("r").node("a")["result"] == f"secret of {ns.name}"
        ns.apply(run("again", work))
        assert ns.succeeded("again").node("a")["reason"] == "Cached"
    (own,), (foreign,) = (objects.keys(f"{ns.name}/v1/cache/entries") for ns in (mine, theirs))
    assert not objects.read(own).partition(b"\n")[2].startswith(b"\x1f\x8b")
    objects.write(own, objects.read(foreign))
    mine.apply(run("poisoned", work))
    row = mine.succeeded("poisoned").node("a")
    assert (row["result"], "not written by this namespace" in row["cache"]["miss"]) == (f"secret of {mine.name}", True)
