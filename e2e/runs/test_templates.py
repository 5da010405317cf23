"""DagTemplate and `from`."""

from e2e.harness import IMAGE, held, manifest, node


def template(name, *nodes, **spec):
    return manifest("DagTemplate", name, defaults={"image": IMAGE}, **({"nodes": list(nodes)} if nodes else {}), **spec)


def run_from(name, source, **spec):
    return manifest("DagRun", name, **{"from": source}, **spec)


def test_a_runs_params_and_templates_override_the_templates_by_key(ns):
    inputs = {"A": "params.a", "B": "params.b"}
    bodies = {"kept": {"script": 'echo "$A $B"', "inputs": inputs}, "replaced": {"script": "exit 1"}}
    nodes = [node("one", template="kept"), node("two", template="replaced")]
    own = {"params": {"b": "run"}, "templates": {"replaced": {"script": "echo mine"}}}
    ns.apply(template("t", *nodes, templates=bodies, params={"a": "t", "b": "t"}), run_from("r", "t", **own))
    ns.succeeded("r")
    assert [ns.logs("r", "one"), ns.logs("r", "two")] == ["t run\n", "mine\n"]


def test_a_run_is_pending_until_its_template_comes_which_may_hold_only_node_bodies(ns):
    ns.apply(run_from("r", "library", nodes=[node("a", template="greet")]))
    waiting = ns.wait_run("r")
    assert (waiting.phase, waiting.status["reason"]) == ("Pending", "TemplateNotFound")
    assert waiting.condition("Stalled")["status"] == "False"
    ns.apply(manifest("DagTemplate", "library", templates={"greet": {"image": IMAGE, "script": "echo hello"}}))
    ns.succeeded("r")
    assert ns.logs("r", "a") == "hello\n"


def test_a_run_keeps_the_template_as_it_first_read_it_until_from_changes(bare_ns, operators):
    first = operators.start(bare_ns)
    bare_ns.apply(template("t", held("a"), node("b", "a", script="echo old")), run_from("r", "t", onChange="Amend"))
    bare_ns.wait_node("r", "a", "Running")
    changed = [held("a"), node("b", "a", script="echo new")]
    bare_ns.apply(template("t", *changed), template("t2", *changed))
    first.terminate()
    operators.start(bare_ns)
    bare_ns.patch("dagrun", "r", maxParallel=4)
    bare_ns.release("r", "a")
    bare_ns.succeeded("r")
    assert bare_ns.logs("r", "b") == "old\n"
    bare_ns.patch("dagrun", "r", **{"from": "t2"})
    assert bare_ns.succeeded("r").node("a")["attempt"] == 1
    assert bare_ns.logs("r", "b", attempt=2) == "new\n"


def test_a_fault_in_the_template_fails_the_run_and_names_its_place(ns):
    ns.apply(template("t", node("a", "missing")), run_from("r", "t"))
    failed = ns.finished("r")
    assert failed.status["reason"] == "InvalidDefinition"
    assert "spec.from" in failed.status["message"]
    assert "nodes[0].dependsOn" in failed.status["message"]
    assert ns.observer.order("r") == []
