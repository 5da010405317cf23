"""A bad run fails alone, with every error and its path, and creates no Job."""

import json

import pytest

from e2e.harness import held, manifest, node, quota, run

pytestmark = pytest.mark.any_kubelet


def refusal(ns, name):
    """The message of a run that was refused."""
    done = ns.finished(name)
    assert (done.phase, done.status["reason"]) == ("Failed", "InvalidDefinition")
    assert [done.condition(each)["status"] for each in ("Accepted", "Ready", "Stalled")] == ["False", "False", "True"]
    assert ns.observer.attempts(name) == []
    return done.condition("Accepted")["message"]


def create(ns, large_run):
    # A client-side apply would copy it into an annotation, which is too small.
    ns.kubectl("create", "--filename=-", input=json.dumps(large_run))


def test_every_error_is_reported_at_once_with_its_path(ns):
    nodes = [
        node("fine"),
        node("fine"),
        node("extract"),
        node("load", "extrakt"),
        node("selfish", "selfish"),
        node("entry", "a"),
        node("a", "b"),
        node("b", "c"),
        node("c", "a"),
        node("typed", template="pyhton"),
    ]
    ns.apply(run("r", *nodes, templates={"python": {"command": ["true"]}}))

    message = refusal(ns, "r")
    for part in ["nodes[1]", "nodes[3].dependsOn", "extract", "nodes[4].dependsOn", "nodes[9].template", "python"]:
        assert part in message
    assert "a -> b -> c -> a" in message
    assert "entry" not in message


def test_a_run_that_is_malformed_in_a_way_that_the_schema_allows_fails_alone_with_the_cause(ns):
    malformed = {
        "dependOn": run("misspelt", node("a"), node("b", dependOn=["a"])),
        "maxParalel": run("misspelt-above", node("a"), maxParalel=1),
        "image": manifest("DagRun", "imageless", nodes=[node("a")]),
        "timeout": run("duration", node("a", timeout="soon")),
        "script": run("both", node("a", script="true", command=["true"])),
        "podTemplate": run("shapeless", node("a", podTemplate={"spec": {"containers": "main"}})),
        "resources": run("quantity", node("a", resources={"requests": {"cpu": "lots"}})),
        "nodes": manifest("DagRun", "empty"),
    }
    ns.apply(quota(1), run("before", held("a")), *malformed.values(), run("after", node("a")))

    for cause, bad in malformed.items():
        assert cause in refusal(ns, bad["metadata"]["name"])
    ns.release("before", "a")
    ns.succeeded("before")
    ns.succeeded("after")


def test_the_status_names_the_equivalent_of_a_foreign_field_and_the_field_that_a_refused_edit_changed(ns):
    ns.apply(run("argo", node("a", withItems=[1], inputs={"U": "s3://b/x"})), run("edited", node("a")))
    message = refusal(ns, "argo")
    assert "use forEach" in message
    assert "text needs quotes" in message

    ns.succeeded("edited")
    ns.apply(run("edited", node("a", command=["false"])))
    refused = ns.wait_run("edited", lambda seen: seen.condition("Accepted")["status"] == "False")
    assert '(command of node "a")' in refused.condition("Accepted")["message"]


def test_a_run_that_never_started_is_corrected_by_applying_it_again(ns):
    ns.apply(run("r", node("a"), node("b", "missing")))
    assert "missing" in refusal(ns, "r")

    ns.apply(run("r", node("a"), node("b", "a")))
    assert ns.succeeded("r").condition("Accepted")["status"] == "True"
    assert ns.observer.order("r") == ["a", "b"]


def test_the_longest_chain_and_a_dense_graph_are_accepted_and_the_longest_cycle_is_refused(ns):
    chain = [{"name": "n0"}] + [{"name": f"n{index}", "dependsOn": [f"n{index - 1}"]} for index in range(1, 10_000)]
    layers = [[f"{depth}.{index}" for index in range(20)] for depth in range(40)]
    above = zip([[], *layers], layers, strict=False)
    dense = [{"name": name, "dependsOn": parents} for parents, layer in above for name in layer]
    ring = [{"name": "n0", "dependsOn": ["n9999"]}, *chain[1:]]
    ns.apply(quota(1, suspend=True))
    for name, nodes in [("chain", chain), ("dense", dense), ("ring", ring)]:
        create(ns, run(name, *nodes, defaults={"command": ["true"]}))

    for name, total, roots in [("chain", 10_000, 1), ("dense", 800, 20)]:
        accepted = ns.wait_run(name, lambda seen: seen.status["counts"]["queued"])
        assert (accepted.status["counts"]["total"], accepted.status["counts"]["queued"]) == (total, roots)
    assert "n0 -> n9999" in refusal(ns, "ring")
