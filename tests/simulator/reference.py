"""Applies the documented trigger rules to a spec, with no cluster and no time. It shares no code with dagrun."""

import re
from collections import Counter
from dataclasses import dataclass

from tests.simulator.scenario import FOR_EVER, exit_code, work_of


@dataclass(frozen=True)
class Outcome:
    phase: str
    reason: str | None = None
    attempts: int = 0


def demand_of(*containers):
    demand = Counter(nodes=len(containers))
    for container in containers:
        demand.update({f"requests.{name}": int(each) for name, each in container["resources"]["requests"].items()})
    return demand


def fits(demand, hard):
    return all(demand[resource] <= cap for resource, cap in hard.items())


def declared(name):
    return name.partition("[")[0]


def group_of(nodes, name):
    group = [name]
    for member in group:
        partners = [*nodes[member].get("parallelWith", ())]
        partners += [other for other, body in nodes.items() if member in body.get("parallelWith", ())]
        group += [each for each in partners if each not in group]
    return group


def skip_reason(nodes, name, ended):
    """`ended` gives the phase and the reason of each dependency."""
    ends = {each: ended(each) for each in nodes[name]["dependsOn"]}
    went_wrong = any(
        reason == "UpstreamFailed"
        or phase == "Cancelled"
        or (phase == "Failed" and not nodes[each].get("allowFailure"))
        for each, (phase, reason) in ends.items()
    )
    skipped = any(phase == "Skipped" for phase, _ in ends.values())
    return {
        "AllSucceeded": "UpstreamFailed" if went_wrong else "UpstreamSkipped" if skipped else None,
        "NoneFailed": "UpstreamFailed" if went_wrong else None,
        "AnyFailed": None if went_wrong else "NotTriggered",
        "Always": None,
    }[nodes[name].get("trigger", "AllSucceeded")]


def is_awaited(nodes, name):
    """Whether a rollback waits for the node; None where a group partner may."""
    if len(group_of(nodes, name)) > 1:
        return None
    below = [is_awaited(nodes, other) for other, body in nodes.items() if name in body["dependsOn"]]
    if nodes[name].get("trigger") in ("AnyFailed", "Always") or any(below):
        return True
    return None if None in below else False


def timing_matters(spec):
    def races(node):
        start_races = "startTimeout" in node and node["image"] != "missing"
        return start_races or ("timeout" in node and work_of(node)["seconds"] != FOR_EVER)

    return "timeout" in spec or "failurePolicy" in spec or any(map(races, spec["nodes"]))


class Reference:
    def __init__(self, spec, hard):
        self.outcomes = {}
        """Of nodes and of items."""
        self._nodes = {each["name"]: each for each in spec["nodes"]}
        self._hard = hard
        for name in self._nodes:
            self._outcome(name)
        failed = [name for name, each in self.outcomes.items() if each.phase == "Failed"]
        allowed = all(self._nodes[declared(name)].get("allowFailure") for name in failed)
        self.phase = "Succeeded" if allowed else "Failed"

    def _outcome(self, name):
        if name not in self.outcomes:
            self.outcomes[name] = self._without_running(name) or self._run(name)
        return self.outcomes[name]

    def _without_running(self, name):
        if reason := skip_reason(
            self._nodes, name, lambda each: (self._outcome(each).phase, self._outcome(each).reason)
        ):
            return Outcome("Skipped", reason)
        condition = self._nodes[name].get("condition", "true")
        if "/ 0" in condition:
            return Outcome("Failed", "ExpressionError")
        holds = condition == "true" or (condition != "false" and self._number(condition) > 1)
        return None if holds else Outcome("Skipped", "ConditionFalse")

    def _number(self, expression):
        read = re.match(r"nodes\['(\w+)'\]", expression)
        return work_of(self._nodes[read[1]])["result"] if read else int(expression)

    def _run(self, name):
        node = self._nodes[name]
        together = [self._nodes[each] for each in group_of(self._nodes, name) if not self._without_running(each)]
        admitted = fits(demand_of(*together), self._hard)
        if "forEach" not in node:
            return self._attempts(node, name, admitted)
        items = [f"{name}[{index}]" for index in range(self._number(node["forEach"]))]
        self.outcomes |= {item: self._attempts(node, item, admitted) for item in items}
        reasons = [self.outcomes[item].reason for item in items if self.outcomes[item].phase == "Failed"]
        return Outcome("Failed", reasons[0]) if reasons else Outcome("Succeeded")

    def _attempts(self, node, name, admitted):
        allowed = node.get("retries", 0) + 1
        if not admitted:
            return Outcome("Failed", "ResidencyDenied")
        if node["image"] == "INVALID":
            return Outcome("Failed", "StartFailed", 1)
        if node["image"] == "missing":
            return Outcome("Failed", "StartTimeout", allowed)
        if work_of(node)["seconds"] == FOR_EVER:
            return Outcome("Failed", "Timeout", allowed)
        first = next((number for number in range(1, allowed + 1) if not exit_code(work_of(node), name, number)), None)
        return Outcome("Succeeded", None, first) if first else Outcome("Failed", "Error", allowed)
