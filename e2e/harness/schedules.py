"""CronDagRuns that are due when a test says so, and not when the clock does."""

import json

from e2e.harness import manifest, run


def cron(name: str, /, *nodes: dict, schedule: str = "@yearly", **spec) -> dict:
    return manifest("CronDagRun", name, schedule=schedule, runTemplate={"spec": run(name, *nodes)["spec"]}, **spec)


def miss_a_time(namespace, name: str, kind: str = "crondagrun", last: str = "2020-01-01T00:00:00Z") -> None:
    """Resumes a suspended schedule as if it had last run long ago, which makes its latest time due."""
    status = json.dumps({"status": {"lastScheduleTime": last}})
    namespace.kubectl("patch", kind, name, "--subresource=status", "--type=merge", "--patch", status)
    namespace.patch(kind, name, suspend=False)


def answered(namespace, name, condition=bool):
    def holds(seen):
        return seen["status"]["observedGeneration"] == seen["metadata"]["generation"] and condition(seen["status"])

    return namespace.wait("crondagruns", name, holds)["status"]


def ready(status):
    return next(each for each in status["conditions"] if each["type"] == "Ready")
