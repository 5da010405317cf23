"""What happens in one simulation: its runs, its caps and which faults are on. A seed or Hypothesis draws one."""

import json
from dataclasses import dataclass, field

from tests.simulator.teams import add_teams

NETWORK = ("delayed events", "repeated events", "dropped events", "slow calls", "failed calls", "lost answers")
CLUSTER = ("slow controllers", "slow stops", "injected sidecars", "crashes", "paged tables", "second pods")
# Each of these is a method of `Meddler`.
MEDDLING = (
    *("kill", "terminate", "outage", "refuse_statuses", "change_cap", "suspend", "cancel", "edit", "request"),
    *("disrupt_pod", "delete_job", "delete_run", "submit_bad_run", "break_run", "suspend_job", "reorder"),
)
LOAD = ("small budget", "costly expressions")
FAULTS = NETWORK + CLUSTER + MEDDLING + LOAD
CPU, GPU = "requests.cpu", "requests.example.com/gpu"
FOR_EVER = 100_000
_CHANGE_OUTCOMES = ("cancel", "edit", "request", "disrupt_pod", "delete_job", "delete_run", "break_run", "suspend_job")
_WEIGHTS = {
    "edit": 1.8,
    "request": 1.8,
    "crashes": 1.5,
    "cancel": 0.6,
    "outage": 0.6,
    "break_run": 0.6,
    "delete_run": 0.6,
}
_GRAPH_FIELDS = ("nodes", "finally", "returns")
_OF_EVERY_KIND = ("name", "dependsOn", "trigger", "condition", "forEach", "maxParallel", "allowFailure")
_WITHOUT_PLAIN_RESULT = ("forEach", "allowFailure", "nodes", "approval", "wait", "fail", "service")
_COMPUTED = ("image", "command", "resources", "retries", "timeout", "maxParallel", "allowFailure", "approval", "wait")
_TRIGGERS = ("AllSucceeded",) * 5 + ("NoneFailed", "AnyFailed", "Always")


@dataclass
class Submission:
    name: str
    spec: dict
    at: float = 0.0
    namespace: str = "a"
    template: dict | None = None
    """The DagTemplate that its `from` names, which may be applied a little before or after it."""
    called: dict = field(default_factory=dict)
    """The DagTemplates that its nodes call, by name."""
    labels: dict = field(default_factory=dict)


@dataclass
class Scenario:
    runs: list[Submission]
    caps: dict = field(default_factory=dict)
    """`spec.hard` by namespace."""
    faults: tuple[str, ...] = ()
    served: tuple[str, ...] = ()
    storm: float = 0.0
    """For how long the faults strike."""
    script: list = field(default_factory=list)
    """Pairs of a time and a function of the world."""
    budget: float | None = None
    """The work that one pass may do, in place of the engine's own figure."""
    policy: dict | None = None
    """The other fields of each quota, where the runs have priorities, shares or locks."""
    store: dict | None = None
    """The spec of each namespace's DagStore."""
    store_outages: list = field(default_factory=list)
    """Pairs of a time and a number of seconds."""
    has_workers: bool = field(default=False, repr=False)
    is_large: bool = field(default=False, repr=False)
    """A run of a few nodes counts as large, and packs its items."""
    limits_jobs: bool = field(default=False, repr=False)
    """A large run may have only two Jobs that are starting, and four that have ended."""


def work(seconds=1, failures=0, result=1):
    """A command that takes so long, exits 1 on its first `failures` attempts, and otherwise writes the result."""
    return ["work", str(seconds), str(failures), str(result)]


def work_of(container):
    seconds, failures, result = (container.get("command") or container["interpreter"])[1:4]
    return {"seconds": float(seconds), "failures": int(failures), "result": int(result)}


def exit_code(work, node, attempt):
    """Of a fan-out, the first item never fails."""
    return int(attempt <= work["failures"] and not node.endswith("[0]"))


def node(name, *depends_on, seconds=1, failures=0, result=1, cpu=1, gpu=0, **fields):
    requests = {"cpu": str(cpu)} | ({"example.com/gpu": str(gpu)} if gpu else {})
    body = {"name": name, "image": "present", "command": work(seconds, failures, result)}
    return body | {"dependsOn": list(depends_on), "resources": {"requests": requests}} | fields


def task(name, *depends_on, **fields):
    """A node that calls a Python function. Its interpreter says what it does, as a command would."""
    body = node(name, *depends_on, **fields)
    interpreter = body.pop("command")
    return body | {"interpreter": interpreter, "python": {"function": "a:b"}, "modules": {"a.py": ""}}


def draw_scenario(random, faults=None):
    def sometimes(chance):
        return random.random() < chance

    nests = sometimes(0.5)
    is_timeless = nests and sometimes(0.4)
    if faults is None:
        share = random.choice((0.15, 0.3, 0.5, 0.8))
        # Without the faults that may change an outcome, more runs can be held against the reference.
        barred = _CHANGE_OUTCOMES if is_timeless or sometimes(0.25) else ()
        faults = tuple(each for each in FAULTS if sometimes(share * _WEIGHTS.get(each, 1)) and each not in barred)
    namespaces = ("a", "b") if sometimes(0.15) else ("a",)
    runs = []
    for index in range(random.randint(1, 3)):
        spec = draw_spec(random, nests=nests)
        if is_timeless:
            spec = _timeless(spec)
        if runs and "key" in runs[-1].spec:
            spec = runs[-1].spec if sometimes(0.7) else spec | {"key": "k"}
        run = Submission(f"r{index}", spec, random.choice((0, 0, 0, 1, 5)), random.choice(namespaces))
        if "key" not in spec and sometimes(0.1):
            run.template = {"nodes": spec["nodes"]}
            run.spec = {name: value for name, value in spec.items() if name != "nodes"} | {"from": run.name}
        elif "key" not in spec and sometimes(0.3):
            run.spec = spec | {"nodes": [_as_call(each, run) for each in spec["nodes"]]}
        runs.append(run)
    caps = {namespace: draw_cap(random) for namespace in namespaces if sometimes(0.85)}
    scenario = Scenario(runs, caps, faults, namespaces if sometimes(0.5) else (), random.choice((10, 20, 30, 50)))
    if sometimes(0.45):
        add_teams(random, scenario)
    return scenario


def draw_cap(random):
    hard = {"nodes": random.choice((1, 2, 2, 3, 4))}
    if random.random() < 0.3:
        hard[CPU] = random.randint(2, 5)
    if random.random() < 0.3:
        hard[GPU] = random.randint(1, 2)
    return hard


def _timeless(body):
    """Takes out whatever lets timing decide the outcome, so that the reference can judge a large run too."""
    racing = {"timeout", "startTimeout", "failurePolicy"}
    racing -= {"timeout"} if str(FOR_EVER) in str(body.get("command")) else set()
    racing -= {"startTimeout"} if "missing" in body.get("image", "") else set()
    kept = {name: value for name, value in body.items() if name not in racing}
    kept |= {"command": work(FOR_EVER)} if "service" in body else {}
    return kept | {name: list(map(_timeless, body[name])) for name in ("nodes", "finally") if name in body}


def _as_call(node, run):
    """Moves a sub-graph's nodes into a DagTemplate."""
    if "nodes" not in node:
        return node
    name = f"{run.name}-{node['name']}"
    run.called[name] = {field: node[field] for field in _GRAPH_FIELDS if field in node}
    return {field: value for field, value in node.items() if field not in _GRAPH_FIELDS} | {"from": name}


def _draw_graph(random, sizes, levels):
    """With `levels`, it has every kind of node, and sub-graphs to one level less than that."""
    nodes = []
    for index in range(random.choice(sizes)):
        nodes.append(draw_node(random, f"n{index}", nodes, levels))
    if random.random() < 0.4:
        _form_groups(random, nodes)
    random.shuffle(nodes)
    graph = {"nodes": nodes}
    if levels and random.random() < 0.25:
        last = draw_node(random, "last", [], levels)
        del last["trigger"]
        graph["finally"] = [last | _some(random, [(0.5, "trigger", ("AnyFailed", "NoneFailed"))])]
    return graph


def _has_groups(graph):
    return '"parallelWith"' in json.dumps(graph)


def draw_spec(random, nests=False):
    graph = _draw_graph(random, (1, 2, 3, 4, 4, 5, 6), 3 * nests)
    grouped = _has_groups(graph)
    options = (
        (0.2, "maxParallel", (3, 4) if grouped else (1, 2, 3)),
        (0.1, "timeout", (4, 10, 25)),
        (0.15, "failurePolicy", ("FailFast",)),
        (0.85, "onChange", ("Amend", "Amend", "Amend", "Restart")),
        (0.15, "key", ("k",)),
        (0.25, "keepJobs", ("Failed",)),
        (0.2, "retention", (1, 5, 20)),
        (0.07, "deleteAfter", (2, 15)),
    )
    return graph | _some(random, options)


def draw_node(random, name, earlier, levels=0):
    dependencies = [each for each in earlier if random.random() < 1.3 / (len(earlier) + 1)]
    trigger = random.choice(_TRIGGERS) if dependencies else "AllSucceeded"
    # An expression reads only a result that is sure to be there.
    readable = [each["name"] for each in dependencies if each.keys().isdisjoint(_WITHOUT_PLAIN_RESULT)]
    reading = [f"nodes['{each}'].result" for each in readable if trigger == "AllSucceeded"]
    side = {"name": "side", "image": "present", "resources": {"requests": {"cpu": "0"}}}
    sidecars = {"containers": [{"name": "main"}, side]}, {"initContainers": [side | {"restartPolicy": "Always"}]}
    options = (
        (0.25, "retries", (1, 2)),
        (0.1, "retryPolicy", ({"delay": 0}, {"delay": 8}, {"disruptions": 0})),
        (0.1, "allowFailure", (True,)),
        (0.15, "condition", ("true", "true", "false", "false", "1 / 0 > 0", *(f"{each} > 1" for each in reading * 3))),
        (0.15, "forEach", ("0", "2", "3", *reading)),
        (0.07, "podTemplate", [{"spec": spec} for spec in sidecars]),
        (0.03, "timeout", (1, 3)),
        (0.02, "startTimeout", (1, 5)),
    )
    fields = _some(random, options) | {"trigger": trigger}
    if "forEach" in fields and random.random() < 0.3:
        fields["maxParallel"] = random.randint(1, 2)
    fields |= {"seconds": random.choice((0.1, 0.5, 1, 2, 2, 4, 8, 30)), "failures": random.choice((0,) * 7 + (1, 1, 9))}
    fields |= {"result": random.randint(0, 3), "cpu": random.choice((1, 1, 1, 2, 3)), "gpu": int(random.random() < 0.2)}
    if random.random() < 0.1:
        doomed = {"image": "missing", "startTimeout": 10}, {"image": "INVALID"}, {"seconds": FOR_EVER, "timeout": 5}
        fields |= random.choice(doomed)
    body = node(name, *(each["name"] for each in dependencies), **fields)
    return _of_any_kind(random, body, levels) if levels else body


def _of_any_kind(random, body, levels):
    """Turns a Job's body into that of any kind of node, and has some of its fields computed."""
    kind = random.choice(("job",) * 5 + ("approval", "wait", "service") + ("nodes",) * (2 * (levels - 1)))
    if kind == "service":
        lasts = random.choice((FOR_EVER,) * 4 + (3, 8))
        body = {name: body[name] for name in body if name not in ("forEach", "maxParallel", "timeout")}
        probed = {"spec": {"containers": [{"name": "main", "readinessProbe": {"tcpSocket": {"port": 80}}}]}}
        body |= {"service": True, "command": work(lasts), "podTemplate": probed}
    elif kind != "job":
        body = {name: body[name] for name in body if name in _OF_EVERY_KIND}
    if kind == "approval":
        answers = {"message": "Approve"}, {"message": "Reject"}, {"timeout": 3}, {"timeout": 2, "default": 1}
        body["approval"] = random.choice(answers)
    elif kind == "wait":
        body["wait"] = random.choice((0, 1, 6))
    elif kind == "nodes":
        body |= _draw_graph(random, (1, 2, 2, 3), levels - 1)
        options = (0.2, "retries", (1,)), (0.1, "timeout", (3, 10)), (0.3, "returns", ("2", "2", "1 / 0"))
        body |= _some(random, options) | _some(random, [(0.2 * (not _has_groups(body)), "maxParallel", (1, 2))])
        body |= _some(random, [(0.3, "forEach", ("2", "3"))])
    if "forEach" in body and random.random() < 0.3:
        body["allowFailure"] = {"max": 1}
    fails = body.get("wait") == 0 and "forEach" not in body and "condition" in body
    body |= {
        name: f"${{{{ {json.dumps(body[name])} }}}}" for name in _COMPUTED if name in body and random.random() < 0.1
    }
    return {name: body[name] for name in body if name != "wait"} | {"fail": "as written"} if fails else body


def _some(random, options):
    return {name: random.choice(values) for chance, name, values in options if random.random() < chance}


def _form_groups(random, nodes):
    """Of neighbours that do not depend on each other: nothing lies between those, so the group makes no cycle."""
    group = []
    for each in nodes:
        if each.keys() & {"forEach", "nodes", "approval", "wait", "fail", "service"}:
            group = []
        elif 0 < len(group) < 3 and set(group).isdisjoint(each["dependsOn"]) and random.random() < 0.6:
            each["parallelWith"] = [group[-1]]
            group.append(each["name"])
        else:
            group = [each["name"]]
