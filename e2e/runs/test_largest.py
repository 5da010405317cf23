"""A run either fits what the cluster can store, to its end, or is refused before it starts."""

import json

from e2e.harness import node, run

MOST_BYTES = 1_250_000
# The API server spells this character with six bytes.
WIDE = "<"


def stored_size(value):
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False)
    return len(text.encode()) + 5 * sum(map(text.count, "<>&"))


def largest(name, spec_bytes):
    """10,000 nodes with the longest names, all of which fail. Only two need pods, for their results and logs."""
    noise = "head -c {0} /dev/zero | tr '\\0' '<'"
    script = f"{noise.format(4095)} >$DAGRUN_RESULT; {noise.format(9000)}; exit 1"
    loud = [node(f"{index}{WIDE * 252}", script=script, retries=1, retryPolicy={"delay": 0}) for index in range(2)]
    fan = node(WIDE * 247, forEach=9_998, inputs={"X": f"params['{WIDE * 100}' + string(item)]"})
    manifest = run(name, *loud, fan, params={"filler": ""})
    manifest["spec"]["params"]["filler"] = "x" * (spec_bytes - stored_size(manifest["spec"]))
    manifest["metadata"]["annotations"] = {"note": "x" * 262_000}
    return json.dumps(manifest)


def test_the_largest_run_fits_and_one_byte_more_is_refused_before_it_starts(bare_ns, operators):
    ns = bare_ns
    operators.start(ns)
    ns.kubectl("create", "--filename=-", input=largest("larger", MOST_BYTES + 1))
    assert "the most is 1,250,000" in ns.finished("larger").status["message"]
    assert ns.observer.attempts() == []

    ns.kubectl("create", "--filename=-", input=largest("largest", MOST_BYTES))
    done = ns.finished("largest", timeout=300)
    assert (done.status["reason"], done.status["counts"]["failed"]) == ("NodeFailed", 10_001)
    assert len(ns.observer.attempts()) == 4
    stored = [done.status, *ns.get("controllerrevisions")["items"]]
    assert max(map(stored_size, stored)) < 1_000_000
    rows = json.loads(ns.dagrun("get", "largest", "--output=json", check=False).stdout)["status"]["nodes"]
    assert len(rows) == 10_001
    assert [row["result"] for row in rows if row["name"][0].isdigit()] == [WIDE * 4095] * 2
