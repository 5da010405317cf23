"""One namespace's real loop, on virtual time, over a model API server with no controllers and no faults of its own."""

import asyncio
from collections import deque

from dagrun.controller.leader.session import LeaderSession
from dagrun.controller.runs.services import Leadership
from dagrun.kube.api import Api
from dagrun.kube.kinds import EVENT, JOB, RUN
from tests.simulator.clock import VirtualLoop
from tests.simulator.server import Server, parse

NAMESPACE = "ns"


class Rig(Api):
    def __init__(self):
        self.loop = VirtualLoop()
        self.server = Server(self.loop.wall_time)
        self.calls = []
        """Each as its method, its resource (`jobs`, `dagruns/status`) and its time."""
        self._failures = {}
        self.lead()

    def lead(self):
        session = LeaderSession(Leadership(self, f"leader-{self.loop.time()}", self.loop.wall_time), [NAMESPACE])
        self.server.listeners = [lambda *event: self.loop.call_later(0.05, session.report, *event)]
        self._task = self.loop.create_task(session.run())
        self.wait(1)

    def stop(self):
        self.server.listeners = []
        self._task.cancel()
        self.loop.run_until_complete(asyncio.wait([self._task]))

    def fail(self, method, resource, *errors, takes_effect=False):
        """The next such calls raise these errors."""
        self._failures[method, resource] = deque((error, takes_effect) for error in errors)

    async def request(self, method, path, *, query=None, body=None, **_):
        kind, _, _, subresource = parse(path)
        resource = "/".join(filter(None, [kind.plural, subresource]))
        self.calls.append((method, resource, self.loop.time()))
        await asyncio.sleep(0.01)
        if not (failures := self._failures.get((method, resource))):
            return self.server.serve(method, path, query, body)
        error, takes_effect = failures.popleft()
        if takes_effect:
            self.server.serve(method, path, query, body)
        raise error

    def apply(self, *nodes, name="r", **spec):
        spec = {"defaults": {"image": "busybox"}, "nodes": list(nodes), **spec}
        self.server.create(RUN, NAMESPACE, {"metadata": {"name": name}, "spec": spec})

    def edit(self, **spec):
        self.server.patch(RUN, (NAMESPACE, "r"), {"spec": spec})

    def wait(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))
        assert not self._task.done(), self._task.exception()

    def times(self, method, resource):
        return [time for *call, time in self.calls if call == [method, resource]]

    @property
    def status(self):
        return self.server.get(RUN, (NAMESPACE, "r"))["status"]

    @property
    def jobs(self):
        return [job["metadata"]["name"] for job in self.server.all(JOB)]

    @property
    def events(self):
        return [event["reason"] for event in self.server.all(EVENT)]

    def close(self):
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_complete(asyncio.wait(tasks))
        self.loop.close()
