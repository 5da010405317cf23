"""Drives a scheduler by hand: every Job is created at once, and a test says when each container starts and ends."""

from dataclasses import replace

from dagrun.api.base import format_time, parse_quantity
from dagrun.api.phases import NodeReason
from dagrun.api.quota import QueuePolicy
from dagrun.api.rows import as_state
from dagrun.api.spec import Request
from dagrun.api.status import RunStatus
from dagrun.definition.cel.expressions import Tally
from dagrun.definition.resolve import resolve
from dagrun.engine.effects import Crashed, Evaluate, Launch, Read
from dagrun.engine.facts import Checkpoint, DesiredRun, Ending, JobFact, PodFact, QuotaFact, RunId
from dagrun.engine.queueing.resources import pod_requests
from dagrun.engine.scheduler import Scheduler

START = 1_800_000_000.0
ROOM = 600_000
FAILURE = Ending(NodeReason.ERROR, "exit code 1", 1)


def node(name, *depends_on, **fields):
    return {"name": name, "dependsOn": list(depends_on), **fields}


def needs(**requests):
    return {"resources": {"requests": {name.replace("gpu", "example.com/gpu"): v for name, v in requests.items()}}}


def caps(policy=None, **hard):
    names = {"nodes": "nodes", "cpu": "requests.cpu", "gpu": "requests.example.com/gpu"}
    amounts = {names[name]: parse_quantity(amount) for name, amount in hard.items()}
    return [QuotaFact("default", "uid", 1, amounts, False, None, policy or QueuePolicy())]


def retry(*nodes):
    return {"id": "retry", "action": "Retry", "nodes": list(nodes) or None}


def _work_of(launch):
    return (
        launch.evaluation.job(Tally())[0]
        if launch.evaluation and launch.evaluation.variables.scope.node.computed
        else launch.work
    )


class Rig:
    def __init__(self, **hard):
        self.now = START
        self.scheduler = Scheduler()
        self.launched = []
        self.effects = []
        self.creates_jobs = self.answers_reads = True
        self._launches = {}
        self._desired = {}
        self._facts = {}
        self._version = 0
        self.scheduler.set_quotas(caps(**hard))

    def apply(self, *nodes, run="run", suspend=False, cancel=False, requests=(), called=None, team=None, **spec):
        definition = resolve({"defaults": {"image": "busybox"}, "nodes": list(nodes), **spec}, None, called)
        generation = self._desired[run].generation + 1 if run in self._desired else 1
        asked = [Request.model_validate(each) for each in requests]
        self._version += 1
        metadata = {"labels": {"team": team} if team else {}, "createdAt": format_time(self.now // 1)}
        metadata = self._desired[run].metadata if generation > 1 else metadata
        desired = DesiredRun(generation, definition, suspend, cancel, asked, metadata=metadata, version=self._version)
        self._desired[run] = desired
        if generation == 1:
            self.scheduler.load(RunId(run, run), Checkpoint(RunStatus()), desired)
        else:
            self.scheduler.set_desired(run, desired)
        self.settle()

    def cap(self, **hard):
        self.scheduler.set_quotas(caps(**hard))
        self.settle()

    def start(self, name, run="run", pod="pod", ip=None):
        self._see_pod(name, run, None, pod, ip)

    def end(self, name, ending=None, run="run", result="", pod="pod"):
        self._see_pod(name, run, ending or Ending(exit_code=0, result=result), pod)

    def report(self, name, pod, run="run", **changes):
        """Reports a known pod again with these changes, and returns it."""
        key = pod, self._launches[run, name].attempt.job
        self._facts[key] = replace(self._facts[key], **changes)
        self.scheduler.see_pod(self._facts[key], self.now)
        self.settle()
        return self._facts[key]

    def running(self, run="run"):
        """The nodes that have a Job under way."""
        return [row.name for row in self.snapshot(run).rows if row.has_pod and row.phase in ("Starting", "Running")]

    def finish_all(self, run="run", result=""):
        """Lets each Job succeed, and each service get ready and stop when it is told to, until nothing is left."""
        while residents := [each for each in self.scheduler._state.usage.residents(run) if not self._serves(each)]:
            attempt = residents[0]
            if self.row(attempt.id.node, run).kind == "Service" and attempt.followed:
                self.start(attempt.id.node, run, ip="192.0.2.1")
            else:
                self.end(attempt.id.node, run=run, result=result)

    @staticmethod
    def _serves(attempt):
        return attempt.followed and attempt.pod and attempt.pod.ready_ip

    def lose(self, name, run="run"):
        """The pod is gone, and no last state was reported."""
        pod = self._facts.pop(("pod", self._launches[run, name].attempt.job))
        self.scheduler.lose_pod(pod.attempt, pod.uid, self.now)
        self.settle()

    def wait(self, seconds):
        self.now += seconds
        self.settle()

    def change_job(self, name, run="run", **changes):
        key = "job", self._launches[run, name].attempt.job
        self._facts[key] = replace(self._facts[key], **changes)
        self.scheduler.see_job(self._facts[key], self.now)
        self.settle()

    def restart(self, **stale):
        """A new leader, which has each run's latest checkpoint, or a stale snapshot, and its Jobs and pods."""
        old, self.scheduler = self.scheduler, Scheduler()
        self.scheduler.set_quotas(old._state.caps.quotas)
        for fact in self._facts.values():
            (self.scheduler.see_job if isinstance(fact, JobFact) else self.scheduler.see_pod)(fact, self.now)
        for name, run in reversed(old._runs.items()):
            taken = stale.get(name) or old.snapshot(name, RunStatus(), ROOM)
            status = RunStatus.model_validate(taken.status.dump())
            status = status.model_copy(update={"state": status.state.model_copy(update={"definition": "stored"})})
            rows = taken.rows if taken.paged else as_state(status.nodes)
            self.scheduler.expect(name)
            self.scheduler.load(run.id, Checkpoint(status, taken.definition, rows, taken.retired), self._desired[name])
        self.settle()

    def snapshot(self, run="run", room=ROOM):
        return self.scheduler.snapshot(run, RunStatus(), room)

    def table(self, run="run"):
        return self.scheduler._runs[run].state.controls.table

    def inputs(self, name, run="run"):
        return self._launches[run, name].evaluation.inputs(Tally())

    def container(self, name, run="run"):
        return _work_of(self._launches[run, name]).pod["spec"]["containers"][0]

    def status(self, run="run"):
        return self.snapshot(run).status

    def row(self, name, run="run"):
        return next(row for row in self.snapshot(run).rows if row.name == name)

    def why(self, name, run="run"):
        return next(row.message for row in self.status(run).nodes if row.name == name)

    def phases(self, run="run"):
        return {row.name: row.phase for row in self.snapshot(run).rows}

    def settle(self):
        while True:
            effects = self.scheduler.step(self.now)
            self.effects += effects
            if crashed := [each.error for each in effects if isinstance(each, Crashed)]:
                raise crashed[0]
            for effect in effects:
                if isinstance(effect, Launch) and self.creates_jobs:
                    self._create(effect)
                elif isinstance(effect, Evaluate):
                    self.answer(effect)
                elif isinstance(effect, Read) and self.answers_reads:
                    self.scheduler.was_read(effect.attempt, self.now)
            if not self.scheduler.busy:
                return

    def answer(self, effect):
        self.scheduler.evaluated(effect, effect.evaluation.decide(Tally()))

    def _create(self, launch):
        attempt, requests = launch.attempt, pod_requests(_work_of(launch).pod["spec"])
        self.launched.append(attempt.node)
        self._launches[attempt.run.uid, attempt.node] = launch
        self._facts["job", attempt.job] = job = JobFact(
            attempt,
            attempt.job,
            self.now,
            requests,
            None,
            None,
            False,
            False,
            locks=launch.locks,
            cache_key=launch.cache_key,
        )
        self.scheduler.see_job(job, self.now)

    def _see_pod(self, name, run, ending, suffix, ip=None):
        attempt = self._launches[run, name].attempt
        job = attempt.job
        self._facts[suffix, job] = pod = PodFact(
            attempt,
            uid=f"{job}-{suffix}",
            name=f"{job}-{suffix}",
            job_uid=job,
            created_at=self.now,
            requests=self._facts["job", job].requests,
            live=ending is None,
            has_logs=True,
            started_at=self.now,
            note=None,
            ending=ending,
            sidecars_run=False,
            outlives=False,
            ready_ip=ip,
        )
        self.scheduler.see_pod(pod, self.now)
        self.settle()
