"""What users and bad luck do to a cluster while its runs go on."""

from dagrun.kube.kinds import JOB, POD, QUOTA, RUN, TEMPLATE
from tests.simulator.controllers import owner_of
from tests.simulator.paths import declared
from tests.simulator.scenario import FOR_EVER, draw_cap, draw_node, node, work
from tests.simulator.server import key_of, uid_of
from tests.simulator.teams import PRIORITIES, TEAMS, draw_policy, draw_run_lock

_BAD_SPECS = (
    {"nodes": [node("a", "b"), node("b", "a")]},
    {"nodes": [node("a", "nowhere")]},
    {"nodes": [node("a", timeout="soon")]},
    {"nodes": "none"},
    {},
    {"nodes": [node("a", forEach="1000000")]},
    {"nodes": [node("a", cpu=99)]},
)


def _edited(random, body):
    """Changes what a node runs, or something inside a sub-graph."""
    if not body.get("nodes"):
        lasts = FOR_EVER if "service" in body else random.choice((1, 5))
        return body | {"command": work(lasts, 0, random.randint(0, 3))}
    first, *others = nodes = body["nodes"]
    added = [*nodes, draw_node(random, f"m{len(nodes)}", nodes)]
    edits = {"nodes": [_edited(random, first), *others]}, {"nodes": added}, {"nodes": others}, {"returns": "3"}
    return body | random.choices(edits, (3, 2, 1, 1))[0]


class Meddler:
    def __init__(self, world):
        self._world = world
        self._server = world.server
        self._random = world.random
        self._seen = {}
        self._reactions = 0
        self._approving = set()

    def submit(self, run):
        for name, spec in (({run.name: run.template} if run.template else {}) | run.called).items():
            template = {"metadata": {"name": name}, "spec": spec}
            if self._random.random() < 0.5:
                self._server.create(TEMPLATE, run.namespace, template)
            else:
                self._world.after(2, self._server.create, TEMPLATE, run.namespace, template)
        self._apply_run(run.namespace, run.name, run.spec, run.labels)

    def set_quota(self, namespace, spec):
        if quota := self._server.get(QUOTA, (namespace, "default")):
            self._server.replace(QUOTA, quota | {"spec": spec})
        else:
            self._server.create(QUOTA, namespace, {"metadata": {"name": "default"}, "spec": spec})

    def change(self, run, **changes):
        run.reopened |= not changes.keys() <= {"suspend", "cancel"}
        run.disturbed |= "cancel" in changes
        self._world.trace("user", f"changes {run.name}: {changes}")
        self._server.patch(RUN, key_of(run.body), {"spec": changes})

    def react(self, run):
        """A user sees a failure or an ending and steps in, and the operator may die over it."""
        progress = sum(row["phase"] in ("Failed", "Cancelled") for row in run.rows.values()), "finishedAt" in run.status
        if self._seen.get(run, (0, False)) < progress and self._reactions < 6:
            for fault in ("request", "edit"):
                if self._world.strikes(fault, 0.6):
                    self._reactions += 1
                    delay = self._random.uniform(0, 2)
                    self._world.after(delay, getattr(self, fault), run)
                    if self._world.strikes("kill", 0.4):
                        self._world.after(delay + self._random.uniform(0, 0.3), self.kill)
        self._seen[run] = progress
        if run not in self._approving and self._questions(run):
            self._approving.add(run)
            self._world.after(self._random.uniform(0, 2.5), self._answer, run)

    def _questions(self, run):
        """The approvals that wait, each with the action that its message asks for."""
        waiting = (name for name, row in run.rows.items() if row["phase"] == "Waiting" and run.present)
        asked = {name: run.nodes[declared(name)].get("approval", {}).get("message") for name in waiting}
        return {name: action for name, action in asked.items() if action}

    def _answer(self, run):
        """Asks again with the next status if this was too early or too late."""
        self._approving.discard(run)
        if run.answered and not run.body["spec"].get("cancel") and (questions := self._questions(run)):
            requests = [
                {"id": f"a{self._server.version}-{name}", "action": action, "nodes": [name]}
                for name, action in questions.items()
            ]
            self._world.trace("user", f"answers {run.name}: {questions}")
            self._server.patch(RUN, key_of(run.body), {"spec": {"requests": requests}})

    def relent(self):
        """Takes back whatever would keep a run from ending."""
        for run in self._runs():
            if run.body["spec"].get("suspend"):
                self.change(run, suspend=None)
        for quota in self._server.all(QUOTA):
            if "change_cap" in self._world.scenario.faults:
                self._server.replace(QUOTA, quota | {"spec": {"hard": {"nodes": 3}}})

    def kill(self):
        self._world.crash(self._world.leader)

    def terminate(self):
        self._world.terminate()

    def outage(self):
        self._world.cut_off(self._random.choice((2, 10, 30, 90)))

    def refuse_statuses(self):
        """Jobs go on, so the next leader may find far more than was stored."""
        seconds = self._random.choice((2, 5, 15))
        self._world.refuse_statuses(seconds)
        if self._random.random() < 0.7:
            self._world.after(seconds - 0.01, self.kill)

    def change_cap(self):
        namespace, choice = self._random.choice(self._world.scenario.runs).namespace, self._random.random()
        policy = {} if self._world.scenario.policy is None else draw_policy(self._random)
        if choice < 0.1 and self._server.get(QUOTA, (namespace, "default")):
            self._server.delete(QUOTA, (namespace, "default"))
        else:
            self.set_quota(namespace, {"hard": draw_cap(self._random), "suspend": choice > 0.85} | policy)

    def reorder(self):
        """Gives a run another priority, team or lock."""
        random = self._random
        for run in self._one(self._runs()) if self._world.scenario.policy is not None else ():
            if (choice := random.random()) < 0.3:
                self._server.patch(RUN, key_of(run.body), {"metadata": {"labels": {"team": random.choice(TEAMS)}}})
            elif choice < 0.8:
                self.change(run, priority=random.choice(PRIORITIES))
            else:
                run.relocked, lock = True, random.choice((None, draw_run_lock(random)))
                self._world.ledger.specs.append({"lock": lock})
                self.change(run, lock=None)
                self.change(run, lock=lock)

    def suspend(self):
        for run in self._one(self._runs()):
            self.change(run, suspend=not run.body["spec"].get("suspend"))

    def cancel(self):
        for run in self._one(self._runs()):
            self.change(run, cancel=True)
            if self._random.random() < 0.7:
                self._world.after(self._random.uniform(0, 5), self._uncancel, run)

    def edit(self, only=None):
        for run in self._one([each for each in self._runs() if "nodes" in each.body["spec"] and only in (None, each)]):
            # Most edits mend an invalid one before them.
            random = self._random
            nodes = (run.spec if run.spec and random.random() < 0.8 else run.body["spec"])["nodes"]
            chosen = random.choice(nodes)
            others = [each for each in nodes if each is not chosen]
            changed = _edited(random, chosen)
            unused = next(name for index in range(99) if (name := f"n{index}") not in [each["name"] for each in nodes])
            edits = (
                {"nodes": [changed, *others]},
                {"nodes": [changed, *others]},
                {"nodes": [*nodes, draw_node(random, unused, nodes, 2 * (random.random() < 0.3))]},
                {"nodes": others or nodes},
                {"nodes": [*others, chosen | {"retries": random.randint(0, 2)}]},
                {"nodes": [*others, chosen | {"resources": {"requests": {"cpu": str(random.randint(1, 3))}}}]},
                random.choice(({"keepJobs": "Failed"}, {"retention": 10}, {"timeout": 20}, {"onChange": "Amend"})),
                {"maxParallel": random.randint(1, 4)},
                {"nodes": self._world.first_specs[uid_of(run.body)]["nodes"]},
            )
            self.change(run, **random.choice(edits))

    def request(self, only=None):
        for run in self._one([each for each in self._runs() if each.spec and only in (None, each)]):
            answered = {each["id"] for each in run.status.get("requests", ())}
            kept = run.body["spec"].get("requests", [])
            kept = [each for each in kept if each["id"] not in answered or self._random.random() < 0.5]
            failed = [name for name, row in run.rows.items() if row["phase"] in ("Failed", "Cancelled")]
            name, serial = self._random.choice([*failed * 12, *[*run.rows] * 3, "nowhere"]), f"q{self._server.version}"
            forms = {}, {"refresh": True}, {"nodes": [name]}, {"action": "Send", "nodes": [name], "message": serial}
            self._edit_called_template(run)
            self.change(run, requests=[*kept, {"id": serial, "action": "Retry"} | self._random.choice(forms)])

    def _edit_called_template(self, run):
        """Only a Retry with `refresh` takes this up."""
        for name in self._one(sorted(run.spec["called"] or ())):
            template = self._server.get(TEMPLATE, (run.namespace, name))
            self._server.replace(TEMPLATE, template | {"spec": _edited(self._random, template["spec"])})
            for other in self._world.ledger.runs.values():
                other.disturbed |= other.name == run.name

    def disrupt_pod(self):
        for pod in self._one(self._server.all(POD)[-3:]):
            self._world.ledger.jobs[owner_of(pod)].run.disturbed = True
            self._world.trace("user", f"disrupts {key_of(pod)[1]}")
            kubelet = self._world.kubelet
            self._random.choice((kubelet.evict, kubelet.preempt, self._delete_pod))(pod)

    def suspend_job(self, job=None, seconds=None):
        """As Kueue does: it preempts a Job, and later resumes it, whoever has suspended it meanwhile."""
        for body in [job] if job else self._one(self._server.all(JOB)[-3:]):
            self._world.ledger.jobs[uid_of(body)].run.disturbed = True
            self._world.trace("user", f"suspends {key_of(body)[1]}")
            self._server.patch(JOB, key_of(body), {"spec": {"suspend": True}})
            seconds = seconds or self._random.choice((1, 7, 15))
            self._world.trouble(seconds)
            self._world.after(seconds, self._resume_job, body)

    def _resume_job(self, body):
        if self._world.ledger.jobs[uid_of(body)].present:
            self._server.patch(JOB, key_of(body), {"spec": {"suspend": False}})

    def delete_job(self, job=None):
        for body in [job] if job else self._one(self._server.all(JOB)[-4:]):
            record = self._world.ledger.jobs[uid_of(body)]
            record.erased = not record.stored
            record.run.disturbed = True
            self._world.trace("user", f"deletes {key_of(body)[1]}")
            self._server.delete(JOB, key_of(body))

    def delete_run(self):
        for run in self._one(self._runs()):
            self._server.delete(RUN, key_of(run.body))
            if self._random.random() < 0.5 and not self._server.get(RUN, key_of(run.body)):
                self._apply_run(run.namespace, run.name, self._world.first_specs[uid_of(run.body)])

    def submit_bad_run(self):
        namespace = self._random.choice(self._world.scenario.runs).namespace
        self._apply_run(namespace, f"bad{self._server.version}", self._random.choice(_BAD_SPECS))

    def break_run(self):
        """The engine raises an exception the next time that it looks at the run."""
        for run in self._one(self._runs()):
            run.broken = True
            self._world.breaking.add(uid_of(run.body))

    def _uncancel(self, run):
        if run.present:
            self.change(run, cancel=None)

    def _delete_pod(self, pod):
        self._server.delete(POD, key_of(pod))

    def _apply_run(self, namespace, name, spec, labels=None):
        body = {"metadata": {"name": name, "labels": labels or {}}, "spec": spec, "status": {"observedGeneration": -1}}
        self._world.trace("user", f"applies {name}: {spec}")
        uid = uid_of(self._server.create(RUN, namespace, body))
        self._world.first_specs[uid] = spec
        self._world.ledger.runs[uid].disturbed = spec in _BAD_SPECS

    def _runs(self):
        return [run for run in self._world.ledger.runs.values() if run.present and not run.name.startswith("bad")]

    def _one(self, options):
        return [self._random.choice(options)] if options else []
