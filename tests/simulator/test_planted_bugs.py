"""A check that never fails proves nothing: each bug here breaks one rule, and the simulator must name that rule."""

from contextlib import nullcontext

import pytest

from dagrun.api.phases import NodePhase
from dagrun.api.quota import QueuePolicy
from dagrun.controller.runs.status_writer import StatusWriter
from dagrun.engine import scheduling_pass
from dagrun.engine.cache_keys import CacheKeys
from dagrun.engine.locks.table import LockTable
from dagrun.engine.nodes import skips, waves
from dagrun.engine.nodes.admission import Admission
from dagrun.engine.queueing.queue import AdmissionQueue
from dagrun.engine.queueing.shares import Shares
from dagrun.engine.queueing.usage import Usage
from dagrun.engine.run.lifecycle import RunLifecycle
from dagrun.engine.run.state import RunState
from dagrun.engine.scheduling_pass import SchedulingPass
from dagrun.engine.work_budget import Budget
from tests.simulator.scenario import Scenario, Submission, node
from tests.simulator.violation import Violation
from tests.simulator.world import simulate, simulate_seed


def a_failed_dependency_counts_as_met(patch):
    patch.setattr(skips, "skip_reason", lambda trigger, dependencies: None)


def a_succeeded_job_goes_before_its_outcome_is_stored(patch):
    write = StatusWriter._write

    async def sweep_first(writer, taken):
        await writer._cleaner.clean(taken, lambda: False)
        return await write(writer, taken)

    patch.setattr(StatusWriter, "_write", sweep_first)


def a_pod_that_is_being_stopped_counts_against_no_cap(patch):
    account = Usage.account

    def account_unless_stopped(usage, attempt, caps):
        account(usage, attempt, caps)
        if attempt.stop_cause and attempt in usage._charged:
            usage.used.subtract(usage._charged[attempt])
            usage._charged[attempt] = {}

    patch.setattr(Usage, "account", account_unless_stopped)


def a_new_leader_forgets_the_stored_queue(patch):
    join = AdmissionQueue.join
    patch.setattr(AdmissionQueue, "join", lambda *args: join(*args[:5], None, *args[6:]))


def the_queue_is_looked_at_only_when_an_entry_joins(patch):
    admit, looked_at = AdmissionQueue.admit, {}

    def admit_lazily(queue, *args):
        if looked_at.get(queue) != queue._serial:
            looked_at[queue] = queue._serial
            yield from admit(queue, *args)

    patch.setattr(AdmissionQueue, "admit", admit_lazily)


def a_fault_in_one_run_is_not_contained(patch):
    patch.setattr(SchedulingPass, "_isolated", lambda scheduler, run: nullcontext())


def members_of_a_group_queue_one_by_one(patch):
    join = Admission._join

    def join_each(admission, members):
        for each in members:
            yield from join(admission, (each,))

    patch.setattr(Admission, "_join", join_each)


def a_turn_is_never_cut(patch):
    patch.setattr(Budget, "exhausted", False)
    patch.setattr(Budget, "finish", lambda budget, work: sum(work) >= 0)


def a_wave_completes_with_its_first_member(patch):
    patch.setattr(waves, "_all_ended", lambda counts: counts[NodePhase.SUCCEEDED] > 0)


def a_new_leader_forgets_the_answers(patch):
    restore = RunLifecycle.restore

    def forget_answers(run, checkpoint):
        run.state.answers = {}
        return restore(run, checkpoint)

    patch.setattr(RunLifecycle, "restore", forget_answers)


def a_lock_is_free_once_its_job_is_created(patch):
    patch.setattr(LockTable, "account", lambda table, attempt: None)


def a_priority_counts_for_nothing(patch):
    patch.setattr(QueuePolicy, "priority", lambda policy, asked: 0)


def no_deadlock_is_found(patch):
    patch.setattr(scheduling_pass, "mark_deadlocks", lambda table: vars(table).update(new_waiters={}, new_holders={}))


def equal_nodes_do_not_wait(patch):
    patch.setattr(CacheKeys, "is_busy", lambda keys, key: False)


def clean_up_does_not_wait_for_the_archive(patch):
    patch.setattr(RunState, "awaits_archive", False)


BUGS = {
    "Order": a_failed_dependency_counts_as_met,
    "Once": a_succeeded_job_goes_before_its_outcome_is_stored,
    "Cap": a_pod_that_is_being_stopped_counts_against_no_cap,
    "Fairness": a_new_leader_forgets_the_stored_queue,
    "Progress": the_queue_is_looked_at_only_when_an_entry_joins,
    "Isolation": a_fault_in_one_run_is_not_contained,
    "Groups": members_of_a_group_queue_one_by_one,
    "Waves": a_wave_completes_with_its_first_member,
    "Budget": a_turn_is_never_cut,
    "Requests": a_new_leader_forgets_the_answers,
    "Locks": a_lock_is_free_once_its_job_is_created,
    "Turns": a_priority_counts_for_nothing,
    "Deadlocks": no_deadlock_is_found,
    "Cache": equal_nodes_do_not_wait,
    "Archive": clean_up_does_not_wait_for_the_archive,
}


def broken_rules():
    for seed in range(300):
        try:
            simulate_seed(seed)
        except Violation as violation:
            yield violation.rule


@pytest.mark.parametrize("rule", BUGS)
def test_the_seeds_of_ci_catch_a_planted_bug(rule, monkeypatch):
    BUGS[rule](monkeypatch)
    assert rule in broken_rules()


def test_a_share_that_never_grows_is_caught(monkeypatch):
    early = Submission("early", {"nodes": [node(f"n{index}", seconds=1 + index) for index in range(6)]})
    late = Submission("late", {"nodes": [node("n0")]}, at=0.5)
    scenario = Scenario([early, late], {"a": {"nodes": 2}}, policy={"order": "FairShare"})
    simulate(scenario)
    monkeypatch.setattr(Shares, "size", lambda shares, share: 0)
    with pytest.raises(Violation, match="early/n2 has overtaken late/n0"):
        simulate(scenario)
