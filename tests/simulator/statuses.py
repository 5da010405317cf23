"""What must hold of every status that is stored: it agrees with the trigger table, with the pods and with the last."""

from collections import Counter, defaultdict

from tests.simulator.ledger import ACTIVE, ENDED
from tests.simulator.paths import declared, may_repeat
from tests.simulator.reference import Outcome, is_awaited, skip_reason
from tests.simulator.scenario import work_of
from tests.simulator.store import check_hit
from tests.simulator.violation import require

_ACTIONS = ("Retry", "Send")


class Statuses:
    def __init__(self, world):
        self._world = world
        self._last = {}
        self._events = defaultdict(dict)
        self._answers = defaultdict(dict)
        self._asked = {}

    def check(self, run):
        self._asked[run, run.body["metadata"]["generation"]] = run.body["spec"].get("requests", ())
        last_status, last_rows = self._last.get(run, (None, {}))
        if run.status is last_status or "state" not in run.status:
            return
        self._last[run] = run.status, run.rows
        require(run.status.get("reason") != "StateLost", "Progress", f"{run.name}: {run.status.get('message')}")
        for name, row in run.rows.items():
            _check_row(run, name, row)
            if row.get("reason") == "Cached":
                check_hit(self._world.ledger, run, row, run.nodes[declared(name)])
            before = last_rows.get(name, {})
            restarts = row.get("kind") == "Service" and (run.disturbed or self._world.terms > 1 or run.broken)
            if before.get("phase") in ENDED and not (run.reopened or restarts or may_repeat(run.nodes, name)):
                require(row["phase"] == before["phase"], "Once", f"{run.name}/{name} had ended as {before['phase']}")
        self._check_events(run)
        self._check_answers(run)
        if run.status["phase"] in ENDED:
            self._check_ending(run)

    def check_ends(self):
        for run in self._world.ledger.runs.values():
            holder = run.status.get("reusedFrom")
            had_job = any(not job.erased for jobs in run.jobs.values() for job in jobs)
            require(not (holder and had_job), "Keys", f"{run.name} reuses {holder}, and has Jobs")

    def _check_ending(self, run):
        status, rows = run.status, run.rows
        require(all(row["phase"] in ENDED for row in rows.values()), "Outcome", f"{run.name} ended before its nodes")
        if status["phase"] == "Cancelled" and status["state"].get("halt") in ("Cancel", "Superseded"):
            residents = [
                job.node
                for jobs in (*run.jobs.values(), run.workers)
                for job in jobs
                if job.holds_slot and not job.erased
            ]
            require(not residents, "Control", f"{run.name} is Cancelled before {residents} have stopped")
        if reference := self._world.ledger.reference(run):
            found = {
                name: Outcome(row["phase"], row.get("reason"), row.get("attempt", 0)) for name, row in rows.items()
            }
            wrong = {
                name: (found.get(name), each) for name, each in reference.outcomes.items() if found.get(name) != each
            }
            require(not wrong, "Outcome", f"{run.name} (found, expected): {wrong}")
            require(status["phase"] == reference.phase, "Outcome", f"{run.name} should be {reference.phase}")

    def _check_events(self, run):
        known = self._events[run]
        for event in run.status.get("events", ()):
            require(known.setdefault(event["seq"], event) == event, "Waves", f"{run.name} has rewritten {event}")
        if len(known) == run.status["state"]["eventCount"]:
            _check_waves(run, [known[seq] for seq in sorted(known)])

    def _check_answers(self, run):
        answers, known = run.status.get("requests", ()), self._answers[run]
        asked = [each["id"] for each in self._asked.get((run, run.status["observedGeneration"]), ())]
        require([each["id"] for each in answers] == asked, "Requests", f"{run.name} answers {answers} to {asked}")
        for answer in answers:
            require(known.setdefault(answer["id"], answer) == answer, "Requests", f"{run.name} changed {answer}")
        revivals = sum(each.get("reason") in _ACTIONS for each in self._events[run].values())
        accepted = sum(each["outcome"] == "Accepted" for each in known.values())
        require(revivals <= accepted, "Requests", f"{run.name} carried out {revivals} of {accepted} requests")


def _check_row(run, name, row):
    label, nodes, phase = f"{run.name}/{name}", run.nodes, row["phase"]
    node = nodes[declared(name)]
    job = next((each for each in reversed(run.jobs[name]) if each.attempt == row.get("attempt")), None)
    if phase == "Succeeded" and "items" not in row and "kind" not in row and row.get("reason") != "Cached":
        twins = [each for each in run.jobs[name] if each.attempt == row["attempt"] and each.succeeded]
        require(twins, "Outcome", f"{label} is Succeeded, but its container did not exit 0")
        done = any(work_of(each.container) == work_of(node) for each in twins)
        require(done, "Outcome", f"{label} keeps the result of another definition")
    if "nodes" in row and phase in ENDED:
        unended = [
            each for each, other in run.rows.items() if each.startswith(f"{name}/") and other["phase"] not in ENDED
        ]
        require(not unended, "Outcome", f"{label} is {phase} before {unended} have ended")
    # A service outlasts the start of its dependents, and runs again without them.
    lasting = [each for each in node["dependsOn"] if "service" not in nodes[each]]
    # An execution that a lost worker has left no trace of is not the one that the row waits to send.
    if job and "job" in row and not (job.erased and row.get("worker") and phase == "Starting"):
        before = tuple(f"{each}{mark}" for each in lasting for mark in "/[")
        earlier = [each for other, jobs in run.jobs.items() if f"{other}/".startswith(before) for each in jobs]
        earlier = [each for each in earlier if "readinessProbe" not in each.container]
        stale = [each.node for each in earlier if each.born > job.born and each.named]
        require(not stale, "Order", f"{label} keeps an attempt from before the last one of {stale}")
    if phase in ("Pending", "Cancelled") or name != declared(name):
        return
    dependencies = {each: run.rows[each] for each in lasting}
    waiting = [each for each, other in dependencies.items() if other["phase"] not in ENDED]
    require(not waiting, "Order", f"{label} is {phase} before {waiting} have ended")
    if lasting != node["dependsOn"]:
        return
    skip = skip_reason(nodes, name, run.ending_of)
    shown = row["reason"] if phase == "Skipped" and row["reason"] != "ConditionFalse" else None
    require(skip == shown, "Order", f"{label} is {phase} ({shown}), but its trigger gives {skip}")
    if skip == "UpstreamFailed" and is_awaited(nodes, name) is False and not run.reopened:
        # A run that only waits for a pod to stop is quiet, and goes on afterwards.
        run.waited_for_a_pod |= any(other.get("waitReason") == "PreviousAttempt" for other in run.rows.values())
        active = [each for each, other in run.rows.items() if other["phase"] in ACTIVE and not run.waited_for_a_pod]
        require(not active, "Order", f"{label} is skipped although {active} still work, and it could be revived")


def _check_waves(run, events):
    """A wave is open from its WaveStarted to its WaveCompleted, which comes once unless something reopens the run."""
    state, started = {}, Counter()
    may_restart = {row["wave"] for row in run.rows.values() if row.get("kind") == "Service"}
    for event in events:
        kind, wave = event["type"], event.get("wave")
        if kind == "RunStarted":
            state.clear()
        elif kind == "RunAmended" or event.get("reason") in _ACTIONS:
            state = {
                index: "open" if each == "open" and kind != "RunAmended" else "either" for index, each in state.items()
            }
        elif kind == "WaveStarted":
            require(state.get(wave) != "complete", "Waves", f"{run.name} admits from wave {wave} after it completed")
            state[wave] = "open"
            started.update(event["nodes"])
        elif kind == "WaveCompleted":
            require(state.get(wave) in ("open", "either"), "Waves", f"{run.name} completes {wave}, which is not open")
            state[wave] = "either" if wave in may_restart else "complete"
    for wave, each in state.items():
        ended = all(row["phase"] in ENDED for row in run.rows.values() if row["wave"] == wave)
        require(each == "either" or ended == (each == "complete"), "Waves", f"wave {wave} of {run.name} is {each}")
    for name, row in run.rows.items():
        require("job" not in row or started[name], "Waves", f"{run.name}/{name} has a Job, and is in no WaveStarted")
