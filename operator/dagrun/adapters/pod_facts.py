"""Reads what the engine needs to know from a pod: whether it holds a slot, why it waits, and how it ended."""

from dataclasses import replace

from dagrun.adapters.containers import Containers
from dagrun.adapters.data_pod import message_limit, over_message_limit
from dagrun.adapters.job_facts import attempt_of, held_locks, stop_cause
from dagrun.api import helper, names
from dagrun.api.base import JsonObject
from dagrun.api.phases import NodeReason
from dagrun.api.worker_log import worker_key
from dagrun.engine.facts import Ending, PodFact, Report, WorkerPod
from dagrun.engine.queueing.resources import pod_requests
from dagrun.kube.kinds import JOB
from dagrun.kube.metadata import controller_of, seconds

_DEFAULT_GRACE = 30
_HOPELESS_WAITS = ("InvalidImageName",)


def grace_period(spec: JsonObject) -> float:
    """Returns the seconds that a pod with this spec gets between SIGTERM and SIGKILL."""
    return float(spec.get("terminationGracePeriodSeconds", _DEFAULT_GRACE))


def pod_fact(pod: JsonObject) -> PodFact | None:
    """Returns what the engine needs to know of a pod, or None if no attempt's Job made it."""
    metadata, labels = pod["metadata"], pod["metadata"].get("labels") or {}
    owner = controller_of(metadata, JOB)
    orphan_of = labels.get("batch.kubernetes.io/job-name") if "batch.kubernetes.io/controller-uid" in labels else None
    attempt = attempt_of(metadata, owner["name"] if owner else orphan_of or "")
    if attempt is None:
        return None
    reader = _Pod(pod)
    live = reader.live
    sidecars = metadata["annotations"].get(names.ANNOTATION_SIDECARS, "").split(",")
    return PodFact(
        attempt=attempt,
        uid=metadata["uid"],
        name=metadata["name"],
        job_uid=owner["uid"] if owner else None,
        created_at=seconds(metadata["creationTimestamp"]),
        requests=pod_requests(pod["spec"]),
        live=live,
        grace=grace_period(pod["spec"]),
        has_logs=reader.containers.have_logs,
        started_at=reader.started_at,
        note=reader.note if live else None,
        ending=reader.ending,
        sidecars_run=live and any(name and not reader.ended(name) for name in sidecars),
        outlives=live and reader.ended(names.MAIN_CONTAINER) and not all(map(reader.ended, reader.regular)),
        interrupted=reader.deleted and not reader.terminal,
        stopped=stop_cause(metadata),
        troubled=reader.containers.troubled,
        ready_ip=reader.status.get("podIP") if reader.conditions.get("Ready", {}).get("status") == "True" else None,
        locks=held_locks(metadata),
        worker=WorkerPod(worker_key(metadata), reader.containers.out_of_memory(names.MAIN_CONTAINER))
        if attempt.node == names.WORKER
        else None,
    )


def untold_exit_code(pod: JsonObject) -> int | None:
    """Returns the main container's exit code, if the collecting container beside it may be waiting for that."""
    annotations = pod["metadata"].get("annotations") or {}
    if (
        annotations.get(names.ANNOTATION_REPORT) != helper.COLLECT_CONTAINER
        or names.ANNOTATION_EXIT_CODE in annotations
    ):
        return None
    reader = _Pod(pod)
    if not reader.is_collecting:
        return None
    code: int = reader.states[names.MAIN_CONTAINER]["terminated"]["exitCode"]
    # The wrapper has told it, unless that was killed or never started.
    is_wrapped = (pod["spec"]["containers"][0].get("command") or [])[:1] == [helper.WRAPPER[0]]
    return None if is_wrapped and code == 0 else code


class _Pod:
    def __init__(self, pod: JsonObject) -> None:
        self.metadata, self.spec, self.status = pod["metadata"], pod["spec"], pod.get("status") or {}
        self.containers = Containers(self.spec, self.status)
        self.states = self.containers.states
        self.regular = [each["name"] for each in self.spec["containers"]]
        self.conditions = {each["type"]: each for each in self.status.get("conditions", ())}
        self.terminal = self.status.get("phase") in ("Succeeded", "Failed")
        self.deleted = "deletionTimestamp" in self.metadata
        self.reporter: str | None = self.metadata["annotations"].get(names.ANNOTATION_REPORT)

    @property
    def is_collecting(self) -> bool:
        """Returns whether the main container has ended, and its helper has yet to."""
        has_collector = self.reporter == helper.COLLECT_CONTAINER
        return (
            has_collector
            and self.ended(names.MAIN_CONTAINER)
            and not self.ended(helper.COLLECT_CONTAINER)
            and self.live
        )

    def ended(self, container: str) -> bool:
        return "terminated" in self.states.get(container, ())

    @property
    def live(self) -> bool:
        if self.terminal or (self.deleted and not self.spec.get("nodeName")):
            return False
        if any("running" in state for state in self.states.values()):
            return True
        return not (all(map(self.ended, self.regular)) or self._failed_init)

    @property
    def started_at(self) -> float | None:
        state = self.states.get(names.MAIN_CONTAINER, {})
        timestamp = (state.get("running") or state.get("terminated") or {}).get("startedAt")
        # A container that could not start has the epoch.
        return (seconds(timestamp) or None) if timestamp else None

    @property
    def note(self) -> str | None:
        if self.deleted:
            return f"pod {self.metadata['name']} is terminating, and holds its slot until it has stopped"
        scheduled = self.conditions.get("PodScheduled", {})
        if scheduled.get("status") == "False":
            return _cause(scheduled)
        if self.is_collecting:
            return "its container has ended; collecting its outputs and artifacts"
        is_fetching = "running" in self.states.get(helper.FETCH_CONTAINER, ())
        return self.containers.trouble or ("fetching what it consumes" if is_fetching and self._consumes else None)

    @property
    def _consumes(self) -> bool:
        return any(
            each.get("subPath", "").startswith("in/") for each in self.spec["containers"][0].get("volumeMounts", ())
        )

    @property
    def ending(self) -> Ending | None:
        if self.is_collecting:
            return None
        if container := names.MAIN_CONTAINER if self.ended(names.MAIN_CONTAINER) else self._failed_init:
            return self._with_report(container, self._exit(container, self.states[container]["terminated"]))
        if not self.live:
            return self._interruption(None) or Ending(NodeReason.DISRUPTED, "its pod ended before its container did")
        for name, state in self.states.items():
            if state.get("waiting", {}).get("reason") in _HOPELESS_WAITS:
                return Ending(NodeReason.START_FAILED, self.containers.subject(name) + _cause(state["waiting"]))
        return None

    @property
    def _failed_init(self) -> str | None:
        for each in self.spec.get("initContainers", ()):
            state = self.states.get(each["name"], {})
            if each.get("restartPolicy") != "Always" and state.get("terminated", {}).get("exitCode"):
                return str(each["name"])
        return None

    def _with_report(self, container: str, ending: Ending) -> Ending:
        """Adds to the ending of a container where the node's values are to be read, and how its helper fared."""
        reporter = self.reporter if container == names.MAIN_CONTAINER else None
        reporter = container if container == helper.FETCH_CONTAINER else reporter
        in_log = container == self.metadata["annotations"].get(names.ANNOTATION_RESULT_IN_LOG) and not ending.reason
        if not (reporter or in_log) or ending.reason in (NodeReason.DISRUPTED, NodeReason.TIMEOUT):
            return ending
        if reporter is None:
            return replace(ending, report=Report(result_in_log=True))
        if (state := self.states.get(reporter, {}).get("terminated")) is None:
            lost = self._interruption(None) or Ending(NodeReason.DISRUPTED, "its pod ended before its helper did")
            return ending if ending.reason else replace(lost, exit_code=0)
        line = state.get("message", "")
        report = Report(reporter, line, in_log) if line.startswith(helper.REPORT_PREFIX) else None
        if container == reporter == names.MAIN_CONTAINER:
            ending = replace(ending, result="")
        if (container != reporter and ending.reason) or (container == reporter and not report):
            return replace(ending, report=report)
        own = self._exit(reporter, state)
        if report and state["exitCode"] == 0:  # Its work is whole, whatever has happened to the pod since.
            return replace(ending, at=own.at, report=report)
        if own.reason in (NodeReason.DISRUPTED, NodeReason.TIMEOUT):
            return own
        message = own.message or f"{reporter} left no report"
        return replace(own, reason=NodeReason.TRANSFER_FAILED, message=message, result=ending.result, report=report)

    def _exit(self, container: str, state: JsonObject) -> Ending:
        code, word, text = state["exitCode"], state.get("reason"), state.get("message", "")
        at = seconds(state["finishedAt"]) if state.get("finishedAt") else None
        if word == "ContainerStatusUnknown":
            lost = self._interruption(None) or Ending(NodeReason.DISRUPTED, "its container was lost")
            return replace(lost, exit_code=code)
        if interruption := self._interruption(at):
            return replace(interruption, exit_code=code, at=at)
        subject = self.containers.subject(container)
        if word in ("StartError", "ContainerCannotRun"):
            return Ending(NodeReason.ERROR, f"{subject}exit code {code}: {text}", code, at=at)
        text = text if container == names.MAIN_CONTAINER else ""
        # The kubelet cuts without a trace, so a message of exactly the limit must count as cut.
        limit = message_limit(self.spec)
        too_large = len(text.encode()) >= limit
        if code == 0 and too_large:
            return Ending(NodeReason.RESULT_TOO_LARGE, over_message_limit(limit), code, at=at)
        if code == 0:
            return Ending(None, None, code, text, at)
        reason = NodeReason.OOM_KILLED if word == "OOMKilled" else NodeReason.ERROR
        message = "; ".join([self.containers.exit_of(container, state), *self.containers.failures_before(state)])
        return Ending(reason, message, code, "" if too_large else text, at, container)

    def _interruption(self, exited_at: float | None) -> Ending | None:
        """Returns what ended the pod from outside before its container's exit, if anything did.

        This outranks exit code 0: many programs leave that way on SIGTERM, with their work undone.
        """

        def before_exit(began_at: float) -> bool:
            return exited_at is None or began_at <= exited_at

        target = self.conditions.get("DisruptionTarget", {})
        if target.get("status") == "True":
            marked_at = target.get("lastTransitionTime")
            # The kubelet dates its own evictions only once the containers have stopped.
            if target.get("reason") == "TerminationByKubelet" or not marked_at or before_exit(seconds(marked_at)):
                return Ending(NodeReason.DISRUPTED, _cause(target))
        if self.deleted:
            asked_at = seconds(self.metadata["deletionTimestamp"]) - self.metadata.get("deletionGracePeriodSeconds", 0)
            if before_exit(asked_at):
                return Ending(NodeReason.DISRUPTED, "its pod was deleted")
        if self.status.get("reason") == "DeadlineExceeded":
            if self.spec.get("activeDeadlineSeconds") == names.STOP_DEADLINE:
                return None
            return Ending(NodeReason.TIMEOUT, "ran longer than the pod's activeDeadlineSeconds")
        return Ending(NodeReason.DISRUPTED, _cause(self.status)) if self.terminal and "reason" in self.status else None


def _cause(holder: JsonObject) -> str:
    return ": ".join(filter(None, (holder.get("reason"), holder.get("message"))))
