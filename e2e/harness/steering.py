"""What the tests of failures, control and recovery do to a run, and how they read what came of it."""

import json
import secrets
from datetime import datetime

from e2e.harness import HOLD, node, run

NEVER_PULLED = {
    "image": "absent.invalid/image:1",
    "podTemplate": {"spec": {"containers": [{"name": "main", "imagePullPolicy": "Never"}]}},
}


def failing(name, /, *dependencies, times=99, code=1, then="", **fields):
    """A node whose first attempts fail."""
    script = f'echo "attempt $DAGRUN_ATTEMPT"; [ "$DAGRUN_ATTEMPT" -gt {times} ] || exit {code}\n{then}'
    return node(name, *dependencies, script=script, **fields)


def stubborn(name, /, *dependencies, **fields):
    """A held node that no signal stops for ten minutes."""
    script = HOLD.replace("trap 'exit 143' TERM", "trap '' TERM")
    patient = {"spec": {"terminationGracePeriodSeconds": 600}}
    return node(name, *dependencies, script=script, podTemplate=patient, **fields)


def skipped(name, /, *dependencies, **fields):
    """A node that costs no pod."""
    return node(name, *dependencies, condition="false", **fields)


def ask(ns, name, action, *nodes, **fields):
    """Adds a request to the run, and returns its outcome (or the reason for refusing it) and the answering run."""
    request = {"id": secrets.token_hex(4), "action": action, **({"nodes": list(nodes)} if nodes else {}), **fields}
    ns.patch("dagrun", name, requests=[*ns.get("dagrun", name)["spec"].get("requests", []), request])
    answering = ns.wait_run(name)
    return verdicts(answering)[request["id"]], answering


def verdicts(seen):
    answers = seen.status.get("requests", [])
    return {each["id"]: each["reason"] if each["outcome"] == "Refused" else each["outcome"] for each in answers}


def catch_up(ns):
    """Returns when the operator has made a pass over the namespace since the call."""
    name = f"probe-{secrets.token_hex(3)}"
    ns.apply(run(name, skipped("a")))
    ns.succeeded(name)


def wait_cause(ns, name, node_name, text):
    """The run, once the node's message has this text."""
    return ns.wait_run(name, lambda seen: text in seen.node(node_name)["message"], f"to say {text!r} of {node_name}")


def evict(ns, pod):
    name = pod["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    ns.kubectl("create", f"--raw=/api/v1/namespaces/{ns.name}/pods/{name}/eviction", "-f-", input=json.dumps(eviction))


def core(kind, name, /, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **fields}


def tries(ns, name):
    """The numbers of each node's attempts, by the Jobs that were ever created."""
    numbers = {}
    for attempt in ns.observer.attempts(name):
        numbers.setdefault(attempt.node, []).append(attempt.number)
    return numbers


def outcomes(seen):
    """For each node its phase, and its reason where it has one."""
    return {row["name"]: "/".join(filter(None, [row["phase"], row.get("reason")])) for row in seen.status["nodes"]}


def conditions(seen):
    """Those that hold."""
    return {each["type"] for each in seen.status["conditions"] if each["status"] == "True"}


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()
