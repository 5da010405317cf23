"""What happens in one simulation: its runs, its caps and which faults are on. A seed or Hypothesis draws one."""

from dataclasses import dataclass, field

NETWORK = ("delayed events", "repeated events", "dropped events", "slow calls", "failed calls", "lost answers")
CLUSTER = ("slow controllers", "slow stops", "injected sidecars", "crashes", "paged tables", "second pods")
# Each of these is a method of `Meddler`.
MEDDLING = (
    *("kill", "terminate", "outage", "refuse_statuses", "change_cap", "suspend", "cancel", "edit", "request"),
    *("disrupt_pod", "delete_job", "delete_run", "submit_bad_run", "break_run", "suspend_job"),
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
_TRIGGERS = ("AllSucceeded",) * 5 + ("NoneFailed", "AnyFailed", "Always")


@dataclass
class Submission:
    name: str
    spec: dict
    at: float = 0.0
    namespace: str = "a"
    template: dict | None = None
    """The DagTemplate that its `from` names, which may be applied a little before or after it."""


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


def work(seconds=1, failures=0, result=1):
    """A command that takes so long, exits 1 on its first `failures` attempts, and otherwise writes the result."""
    return ["work", str(seconds), str(failures), str(result)]


def work_of(container):
    seconds, failures, result = container["command"][1:]
    return {"seconds": float(seconds), "failures": int(failures), "result": int(result)}


def exit_code(work, node, attempt):
    """Of a fan-out, the first item never fails."""
    return int(attempt <= work["failures"] and not node.endswith("[0]"))


def node(name, *depends_on, seconds=1, failures=0, result=1, cpu=1, gpu=0, **fields):
    requests = {"cpu": str(cpu)} | ({"example.com/gpu": str(gpu)} if gpu else {})
    body = {"name": name, "image": "present", "command": work(seconds, failures, result)}
    return body | {"dependsOn": list(depends_on), "resources": {"requests": requests}} | fields


def draw_scenario(random, faults=None):
    def sometimes(chance):
        return random.random() < chance

    if faults is None:
        share = random.choice((0.15, 0.3, 0.5, 0.8))
        # Without the faults that may change an outcome, more runs can be held against the reference.
        barred = _CHANGE_OUTCOMES if sometimes(0.25) else ()
        faults = tuple(each for each in FAULTS if sometimes(share * _WEIGHTS.get(each, 1)) and each not in barred)
    namespaces = ("a", "b") if sometimes(0.15) else ("a",)
    runs = []
    for index in range(random.randint(1, 3)):
        spec = draw_spec(random)
        if runs and "key" in runs[-1].spec:
            spec = runs[-1].spec if sometimes(0.7) else spec | {"key": "k"}
        run = Submission(f"r{index}", spec, random.choice((0, 0, 0, 1, 5)), random.choice(namespaces))
        if "key" not in spec and sometimes(0.1):
            run.template = {"nodes": spec["nodes"]}
            run.spec = {name: value for name, value in spec.items() if name != "nodes"} | {"from": run.name}
        runs.append(run)
    caps = {namespace: draw_cap(random) for namespace in namespaces if sometimes(0.85)}
    return Scenario(runs, caps, faults, namespaces if sometimes(0.5) else (), random.choice((10, 20, 30, 50)))


def draw_cap(random):
    hard = {"nodes": random.choice((1, 2, 2, 3, 4))}
    if random.random() < 0.3:
        hard[CPU] = random.randint(2, 5)
    if random.random() < 0.3:
        hard[GPU] = random.randint(1, 2)
    return hard


def draw_spec(random):
    nodes = []
    for index in range(random.choice((1, 2, 3, 4, 4, 5, 6))):
        nodes.append(draw_node(random, f"n{index}", nodes))
    grouped = random.random() < 0.4 and _form_groups(random, nodes)
    random.shuffle(nodes)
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
    return {"nodes": nodes} | _some(random, options)


def draw_node(random, name, earlier):
    dependencies = [each for each in earlier if random.random() < 1.3 / (len(earlier) + 1)]
    trigger = random.choice(_TRIGGERS) if dependencies else "AllSucceeded"
    # An expression reads only a result that is sure to be there.
    readable = [each["name"] for each in dependencies if "forEach" not in each and not each.get("allowFailure")]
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
    return node(name, *(each["name"] for each in dependencies), **fields)


def _some(random, options):
    return {name: random.choice(values) for chance, name, values in options if random.random() < chance}


def _form_groups(random, nodes):
    """Of neighbours that do not depend on each other: nothing lies between those, so the group makes no cycle."""
    group, formed = [], False
    for each in nodes:
        if "forEach" in each:
            group = []
        elif 0 < len(group) < 3 and set(group).isdisjoint(each["dependsOn"]) and random.random() < 0.6:
            each["parallelWith"], formed = [group[-1]], True
            group.append(each["name"])
        else:
            group = [each["name"]]
    return formed
