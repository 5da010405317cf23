"""One simulation: the real operator, the model cluster and the checks, on one loop and one stream of random numbers."""

import asyncio
import json
import logging
import traceback
from contextlib import ExitStack
from random import Random
from unittest.mock import patch

from dagrun.adapters.workers import protocol
from dagrun.api.names import WORKER
from dagrun.controller.runs import revision_store
from dagrun.controller.runtime.turn_taking import Turns
from dagrun.controller.runtime.workers import Workers
from dagrun.engine import scheduler as scheduling
from dagrun.engine.effects import Launch, WorkerOrder
from dagrun.engine.nodes import expressions, item_pacing, job_limit, packing, table
from dagrun.engine.run.lifecycle import RunLifecycle
from dagrun.engine.scheduler import Scheduler
from dagrun.engine.status import rows, spent
from dagrun.kube.api import ApiError
from dagrun.kube.kinds import EVENT, JOB, POD, RUN, STORE
from dagrun.kube.owner import Owner
from dagrun.kube.storage import definition_blob
from tests.simulator import progress
from tests.simulator.admissions import Admissions
from tests.simulator.clock import SpinningError, VirtualLoop
from tests.simulator.controllers import GarbageCollector, JobController, owner_of
from tests.simulator.jobs import check_new_job, check_resumed_job
from tests.simulator.kubelet import Kubelet
from tests.simulator.leader import Leader
from tests.simulator.ledger import Ledger
from tests.simulator.locks import LockHistory
from tests.simulator.meddler import Meddler
from tests.simulator.queue_reference import QueueReference
from tests.simulator.scenario import MEDDLING, draw_scenario
from tests.simulator.server import Server, parse, uid_of
from tests.simulator.statuses import Statuses
from tests.simulator.store import ModelStore, add_store
from tests.simulator.trace import describe
from tests.simulator.violation import Violation
from tests.simulator.work import Work
from tests.simulator.workers import TaskRecord, add_workers

_PROBE_EVERY = 2.0
_STUCK_AFTER = 600.0
_LONGEST = 5000.0


class BrokenRunError(Exception):
    """Stands for any fault of the engine that one run brings out."""


def simulate_seed(seed, show=None):
    random = Random(seed)
    add_store(scenario := draw_scenario(random))
    if seed % 4 == 1:
        add_workers(scenario)
    scenario.is_large = seed % 8 in (1, 6)
    scenario.limits_jobs = seed % 16 in (1, 6)
    return simulate(scenario, random, show)


def simulate(scenario, random=None, show=None):
    """Returns the world as it ended, or raises the first violation. `show` gets each line of the trace."""
    world = World(scenario, random or Random(0), show)
    world.run()
    return world


class World(logging.Handler):
    def __init__(self, scenario, random, show):
        super().__init__(logging.ERROR)
        self.scenario, self.random, self._show = scenario, random, show
        self.loop = VirtualLoop()
        self.now, self.after = self.loop.wall_time, self.loop.call_later
        self.server, self.ledger = Server(self.now), Ledger(self.now, [run.spec for run in scenario.runs])
        self.kubelet, self.meddler = Kubelet(self), Meddler(self)
        self.job_controller = JobController(self)
        self.store = ModelStore(self)
        self.admissions, self._statuses = Admissions(self), Statuses(self)
        self.work, self._lock_history = Work(), LockHistory(self)
        self.leader = None
        self.terms = 0
        self.first_specs = {}
        self._definitions = {}
        """For each attempt that was given to a worker, the definition that its run followed."""
        self.breaking = set()
        self.intercept = None
        """For scripts: sees each call before the server does, and may raise an `ApiError`."""
        self._faults = set(scenario.faults)
        self._down_until = self._refusing_until = self._troubled_until = self._changed_at = self.led_at = 0.0
        self._verdict = self.loop.create_future()
        actors = self.ledger, self, self.kubelet, self.job_controller, GarbageCollector(self)
        self.server.listeners += [actor.see for actor in actors]

    @property
    def down(self):
        return self.loop.time() < self._down_until

    def run_named(self, name):
        return [run for run in self.ledger.runs.values() if run.name == name][-1]

    def strikes(self, fault, chance):
        return fault in self._faults and self.random.random() < chance

    def lag(self, usual):
        return self.random.uniform(0.005, 8 if self.strikes("slow controllers", 0.1) else usual)

    def trouble(self, seconds=0.0):
        """The operator is hindered for this long, and cannot be blamed for standing still."""
        self._troubled_until = max(self._troubled_until, self.loop.time() + seconds)

    def trace(self, who, text):
        if self._show:
            self._show(f"{self.loop.time():9.3f} {who:9} {text}")

    def serve(self, *call):
        if self.intercept:
            self.intercept(*call)
        if call[0] == "PUT" and self.loop.time() < self._refusing_until:
            raise ApiError(429, "TooManyRequests", "try again later")
        self._check(self.store.check_call, *call)
        answer, (_, *key, part) = self.server.serve(*call), parse(call[1])
        if part == "log" and (worker := self.kubelet.workers.get(tuple(key))):
            return "".join(f"{line}\n" for _, line in worker.log[-call[2].get("tailLines", 0) :])
        return answer

    def note_task(self, worker, node, attempt, *what):
        """Records and checks a node that a worker begins to run."""
        job = self.ledger.jobs[owner_of(worker.pod)]
        definition = self._definitions[uid_of(job.run.body), node, attempt]
        self.server.version += 1
        task = TaskRecord.of(job, worker.pod, node, attempt, *what, definition, self.server.version)
        job.run.jobs[node].append(task)
        self._changed_at = self.loop.time()
        self.trace("worker", f"runs attempt {attempt} of {job.run.name}/{node}")
        self._check(check_new_job, self, task)
        self._check(self._lock_history.check_new_job, task)
        return task

    def note_exit(self, task, code):
        task.code, task.succeeded, task.exited_at, self._changed_at = code, code == 0, self.now(), self.loop.time()
        self.trace("worker", f"attempt {task.attempt} of {task.run.name}/{task.node} exits with {code}")

    def cut_off(self, seconds):
        self.trace("network", f"is down for {seconds}s")
        self._down_until = max(self._down_until, self.loop.time() + seconds)
        self.trouble(seconds)

    def refuse_statuses(self, seconds):
        self.trace("network", f"is down for statuses for {seconds}s")
        self._refusing_until = max(self._refusing_until, self.loop.time() + seconds)
        self.trouble(seconds)

    def crash(self, leader, pause=None):
        """The Lease keeps the next leader away until the Jobs of this one have landed."""
        if leader and leader is self.leader:
            self.trace("operator", f"{leader.identity} is gone")
            leader.kill()
            self.leader = None
            pause = self.random.choice((0.1, 1, 5, 20)) if pause is None else pause
            self.after(max(leader.last_landing - self.now(), 0) + pause, self._lead)

    def terminate(self):
        if leader := self.leader:
            self.trace("operator", f"{leader.identity} gets SIGTERM")
            self.loop.create_task(leader.session.drain()).add_done_callback(lambda _: self.crash(leader))

    def see(self, kind, change, body):
        if kind is not EVENT:
            self._changed_at = self.loop.time()
        if self._show:
            self.trace("cluster", describe(self.ledger, kind, change, body))
        if self.leader:
            self.leader.see(kind, change, body)
        if kind is POD and change == "ADDED" and self.ledger.jobs[owner_of(body)].body["spec"].get("suspend") is False:
            self._check(check_resumed_job, self.ledger.jobs[owner_of(body)])
        if kind is POD and change == "ADDED" and self.loop.time() < self.led_at + 1:
            # A new leader cannot foresee the late pod of a Job that it has never seen.
            job = self.ledger.jobs[owner_of(body)]
            job.erased |= not job.present
        elif kind is JOB and change == "ADDED":
            self._check(check_new_job, self, self.ledger.jobs[uid_of(body)])
            if self.ledger.jobs[uid_of(body)].node != WORKER:
                self._check(self._lock_history.check_new_job, self.ledger.jobs[uid_of(body)])
            self._check(self.store.check_new_job, self.ledger.jobs[uid_of(body)])
        elif kind is POD and change == "DELETED":
            self._erase_tasks(body)
        elif kind is RUN and change == "MODIFIED":
            self._check(self._statuses.check, self.ledger.runs[uid_of(body)])
            self.meddler.react(self.ledger.runs[uid_of(body)])

    def _erase_tasks(self, pod):
        """What a worker has run, and no status tells of, leaves no trace once its pod is gone."""
        run = self.ledger.jobs[owner_of(pod)].run
        for task in (each for jobs in run.jobs.values() for each in jobs if isinstance(each, TaskRecord)):
            task.erased |= uid_of(task.pod) == uid_of(pod) and not task.stored

    def _note_definition(self, scheduler, launch):
        run = self.ledger.runs[launch.run.uid]
        if definition := scheduler.definition_of(launch.run.uid):
            blob = definition_blob(Owner(run.namespace, run.name, launch.run.uid), definition.source)
            self.ledger.revisions.setdefault(blob.name, json.loads(blob.content))
            self._definitions[launch.run.uid, launch.node, launch.number] = blob.name

    def emit(self, record):
        error = record.exc_info and record.exc_info[1]
        if isinstance(error, BrokenRunError):
            self.trace("operator", record.getMessage())
            self.trouble(30)
        else:
            self._fail(_blame("Error", record.getMessage(), error))

    def run(self):
        self.loop.set_exception_handler(
            lambda _, context: self._fail(_blame("Error", context["message"], context.get("exception")))
        )
        logger = logging.getLogger("dagrun")
        with ExitStack() as stack:
            for each in (*self._patches(), patch.multiple(logger, handlers=[self], propagate=False)):
                stack.enter_context(each)
            stack.callback(self._close)
            self._plan()
            try:
                violation = self.loop.run_until_complete(self._verdict)
            except SpinningError:
                violation = Violation("Isolation", "the operator spins, and lets no time pass")
        if violation:
            raise violation

    def _patches(self):
        step, advance, take, run_in_thread = Scheduler.step, RunLifecycle.advance, Turns.take, Workers.run
        small = self.random.choice((0.5, 2, 6)) if "small budget" in self._faults else scheduling.PASS_BUDGET
        budget = self.scenario.budget or small

        def watched_step(scheduler, now, share):
            self.work.begin_pass()
            effects = step(scheduler, now, share)
            self._check(self.work.check_pass, budget * share)
            for order in (each for each in effects if isinstance(each, WorkerOrder) and each.run):
                self._note_definition(scheduler, order.run.attempt)
            launches = [effect.attempt for effect in effects if isinstance(effect, Launch)]
            if (
                launches
                and self.leader
                and any(each.scheduler is scheduler for each in self.leader.session.loops.values())
            ):
                self._check(self.admissions.check_pass, scheduler, launches)
            return effects

        def fragile_advance(run):
            if run.id.uid in self.breaking:
                self.breaking.remove(run.id.uid)
                raise BrokenRunError(run.id.name)
            return advance(run)

        async def slow_turn(*args):
            """Lets anything happen between two slices of a run's work."""
            if self.strikes("small budget", 0.3):
                await self._wait_up_to(0.05)
            await take(*args)

        async def slow_thread(*args, **options):
            if self.strikes("costly expressions", 0.7):
                await self._wait_up_to(2)
            return await run_in_thread(*args, **options)

        yield from self.work.patches()
        yield from QueueReference(self._check).patches()
        yield patch.object(Scheduler, "step", watched_step)
        yield patch.object(RunLifecycle, "advance", fragile_advance)
        yield patch.object(Turns, "take", slow_turn)
        yield patch.object(Workers, "run", slow_thread)
        yield patch.object(scheduling, "PASS_BUDGET", budget)
        if "costly expressions" in self._faults:
            yield patch.object(expressions, "QUICK", 0)
        if self.scenario.is_large:
            yield patch.object(table, "MAX_NODES", 2)
            yield patch.multiple(packing, BATCH=3, SHORTEST_RANGE=2)
            yield patch.object(protocol, "PART_LENGTH", 100)
        if self.scenario.limits_jobs:
            yield patch.multiple(job_limit, MOST_STARTING=2, MOST_ENDED=4)
            yield patch.object(spent, "KEPT_FAILURES", 1)
        if "paged tables" in self._faults or self.scenario.is_large:
            yield patch.object(rows, "MAX_ROWS", 2)
            yield patch.multiple(item_pacing, BACKLOG=2, ITEMS_DESPITE_BACKLOG=1)
            yield patch.object(revision_store, "PAGE_ROWS", 3)

    async def _wait_up_to(self, seconds):
        self.trouble(delay := self.random.uniform(0, seconds))
        await asyncio.sleep(delay)

    def _plan(self):
        scenario = self.scenario
        self.trace("seed", f"faults: {', '.join(scenario.faults) or 'none'}; for {scenario.storm}s")
        self.after(0, self._lead)
        for namespace, hard in scenario.caps.items():
            self.after(0.5, self.meddler.set_quota, namespace, {"hard": hard} | (scenario.policy or {}))
        for namespace in dict.fromkeys(run.namespace for run in scenario.runs if scenario.store):
            self.server.create(STORE, namespace, {"metadata": {"name": "default"}, "spec": scenario.store})
        for at, seconds in scenario.store_outages:
            self.after(at, self.store.fail_for, seconds)
        for index, run in enumerate(scenario.runs, 1):
            self.after(0.5 + run.at + index / 1e4, self.meddler.submit, run)
        # In bursts, since one fault alone is rarely the trouble.
        bursts = [0.5 + (scenario.storm - 1) * self.random.random() ** 1.3 for _ in range(6)]
        for fault in (each for each in MEDDLING if each in self._faults):
            for _ in range(self.random.randint(1, 3 if fault in ("edit", "request") else 2)):
                self.after(self.random.choice(bursts) + self.random.random() ** 2, getattr(self.meddler, fault))
        for at, action in scenario.script:
            self.after(at, action, self)
        last = max([scenario.storm, *(run.at + 2 for run in scenario.runs), *(at for at, _ in scenario.script)]) + 1
        self.after(last, self._calm_down)
        self.after(_PROBE_EVERY, self._probe, last)

    def _calm_down(self):
        self.trace("seed", "the faults end")
        self._faults.clear()
        self.meddler.relent()

    def _lead(self):
        self.terms += 1
        self.ledger.replaced_leader = self.terms > 1
        self.led_at = self.loop.time()
        self.leader = leader = Leader(self, f"leader-{self.terms}")
        self.trace("operator", f"{leader.identity} leads")
        self.trouble()

        def ended(task):
            if not task.cancelled():
                self._fail(_blame("Isolation", "the whole term has failed", task.exception()))

        leader.task.add_done_callback(ended)

    def _probe(self, calm_at):
        time = self.loop.time()
        self.after(_PROBE_EVERY, self._probe, calm_at)
        still = time - max(self._changed_at, self._troubled_until)
        if self.leader and not self.leader.blind and still > progress.patience(self.scenario):
            self._check(progress.check_standstill, self)
        if time < calm_at + 3 or time - self._changed_at < _PROBE_EVERY:
            return
        if not (left := next(progress.unfinished(self), None)):
            self._check(self._statuses.check_ends)
            self._fail(None)
        elif still > _STUCK_AFTER or time > _LONGEST:
            self._fail(Violation("Progress", left))

    def _check(self, check, *args):
        """A violation must not travel through the operator's code, which would catch it."""
        try:
            check(*args)
        except Violation as violation:
            self._fail(violation)
        except Exception as error:
            self._fail(_blame("Error", "a check has failed", error))

    def _fail(self, violation):
        if not self._verdict.done():
            self.trace("verdict", violation or "every check holds")
            self._verdict.set_result(violation)

    def _close(self):
        self._show = None
        if self.leader:
            self.leader.kill()
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks))
        self.loop.close()


def _blame(rule, message, error):
    return Violation(rule, "\n".join([message, *(traceback.format_exception(error) if error else ())]))
