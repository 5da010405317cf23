"""The operator and the store are killed in the middle of the work, and no result is wrong."""

from e2e.cluster.s3 import LocalServer
from e2e.data.storage import EXAMPLES, wait_message
from e2e.data.test_resource import SETTINGS, step
from e2e.harness import HOLD, node, run
from e2e.harness.needs import not_applicable

LARGE = "head -c 300000000 /dev/urandom >/out/f; md5sum </out/f"


def uploads(pod):
    states = {each["name"]: each["state"] for each in pod["status"].get("containerStatuses", ())}
    return "terminated" in states.get("main", ()) and "running" in states.get("dagrun-collect", ())


def test_the_store_is_killed_in_the_middle_of_an_upload_and_of_a_download(ns, own_s3):
    make = node("make", script=f"{LARGE}\n{HOLD}", produces={"f": "/out/f"}, cache=True)
    take = node("take", "make", script="md5sum </in", consumes={"/in": "nodes.make.artifacts.f"})
    ns.apply(*own_s3.manifests(archive=True), run("r", make, take))
    ns.release("r", "make")
    ns.wait_all("pods", lambda pods: any(map(uploads, pods)))
    own_s3.kill()
    wait_message(ns, "r", "make", "collecting")
    own_s3.start()
    wait_message(ns, "r", "take", "fetching")
    own_s3.kill()
    own_s3.start()
    assert [row["attempt"] for row in ns.succeeded("r").status["nodes"]] == [1, 1]
    assert ns.logs("r", "take") == ns.logs("r", "make")


def test_a_store_that_hangs_fails_the_attempt_after_its_timeout_and_a_retry_goes_on(ns, own_s3):
    if not isinstance(own_s3, LocalServer):
        not_applicable("a server in a pod cannot be made to hang")
    make = node(
        "make",
        script=f'echo 1 >/out/f; [ "$DAGRUN_ATTEMPT" = 1 ] || exit 0\n{HOLD}',
        produces={"f": "/out/f"},
        retries=1,
    )
    ns.apply(*own_s3.manifests(timeout="3s"), run("r", make | {"retryPolicy": {"delay": 3}}))
    ns.wait_node("r", "make", "Running")
    own_s3.hang()
    ns.release("r", "make")
    row = ns.wait_node("r", "make", "Backoff").node("make")
    assert (row["reason"], "does not answer in time" in row["message"]) == ("TransferFailed", True)
    own_s3.resume()
    assert ns.succeeded("r").node("make")["artifacts"]["f"]["size"] == 2


def test_the_operator_and_the_store_are_killed_again_and_again(bare_ns, operators, own_s3):
    ns = bare_ns
    ns.kubectl("create", "rolebinding", "edit", "--clusterrole=edit", f"--serviceaccount={ns.name}:default")
    listing = node("list", script="seq 5000 | tr '\\n' , | sed 's/^/[/; s/,$/]/'", resultFrom="stdout")
    each = node(
        "each", "list", forEach="[result[0], result[4999]]", inputs={"N": "item"}, script="echo $N", resultFrom="stdout"
    )
    mixed = run(
        "mixed",
        listing,
        each,
        step("make", action="create", manifest=SETTINGS),
        returns="nodes.each.result",
        retention=0,
    )
    operator = operators.start(ns, lease_seconds=2)
    ns.apply(*own_s3.manifests(archive=True), EXAMPLES / "map-reduce.yaml", EXAMPLES / "model.yaml", mixed)
    for name, path in (("words", "split[0]"), ("model", "train"), ("words", "count[2]"), ("words", "total")):
        ns.wait_pod(name, path, state=None)
        operator.kill()
        own_s3.kill()
        operator = operators.start(ns, lease_seconds=2)
        own_s3.start()
    assert ns.succeeded("words").node("total")["result"] == "4 fox"
    assert ns.succeeded("model").status["result"] == 3.21
    assert ns.succeeded("mixed").status["result"] == [1, 5000]
    assert not ns.observer.duplicates()
    operator.kill()
    ns.kubectl("delete", "dagruns", "--all", "--wait=false")
    operators.start(ns, lease_seconds=2)
    ns.wait_all("dagruns", lambda runs: not runs)
    assert ns.dagrun("logs", "words", "total").stdout == "4 fox\n"
    assert ns.dagrun("logs", "mixed", "each[1]").stdout == "5000\n"
