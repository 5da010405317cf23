"""Gives the runs of a scenario priorities, shares and locks, and its quotas an order."""

import json

_LOCKS = ("A", "A", "B", ["A", "B"], {"name": "C", "limit": 2}, {"name": "A", "limit": 2}, '${{ "B" }}')
_REPLACING = {"name": "A", "policy": "Replace"}, [{"name": "C", "limit": 2, "policy": "Replace"}, "B"]
PRIORITIES = (-1, 0, 1, 1, 5)
TEAMS = ("red", "blue")


def draw_policy(random):
    order = random.choice(({}, {"order": "FairShare"}, {"order": "FairShare", "shareBy": "team"}))
    return order | ({"maxPriority": random.choice((0, 1))} if random.random() < 0.2 else {})


def draw_run_lock(random):
    return random.choice(_REPLACING if random.random() < 0.4 else _LOCKS)


def add_teams(random, scenario):
    scenario.policy = draw_policy(random)
    chance, of_runs = random.choice((0, 0.15, 0.3, 0.5)), random.choice((0, 0.3, 0.9))
    for run in scenario.runs:
        run.labels = {"team": random.choice(TEAMS)} if random.random() < 0.8 else {}
        if "key" in run.spec or run.template:
            continue
        run.spec = dict(run.spec)
        if random.random() < 0.5:
            run.spec["priority"] = random.choice(PRIORITIES)
        if random.random() < of_runs:
            run.spec["lock"] = draw_run_lock(random)
        run.spec = _with_fields(random, run.spec, chance)


def _with_fields(random, graph, chance):
    lists = [name for name in ("nodes", "finally") if name in graph]
    grouped = {name for each in graph["nodes"] for name in each.get("parallelWith", ())}

    def decorated(node):
        node = dict(node)
        if random.random() < 0.2:
            node["priority"] = random.choice((*PRIORITIES, "${{ 2 }}"))
        if random.random() < 0.04:
            node["queueTimeout"] = random.choice((1, 5))
        if random.random() < chance and "parallelWith" not in node and node["name"] not in grouped:
            lock = random.choice((*_LOCKS, "C${{ index % 2 }}") if "forEach" in node else _LOCKS)
            # Validation would refuse the deadlock that it can see, so most are hidden in an expression.
            hides = "lock" in graph and "${{" not in str(lock) and random.random() < 0.9
            node["lock"] = f"${{{{ {json.dumps(lock)} }}}}" if hides else lock
        return _with_fields(random, node, chance) if "nodes" in node else node

    return graph | {name: list(map(decorated, graph[name])) for name in lists}
