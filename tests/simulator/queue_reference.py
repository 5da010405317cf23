"""Holds each admission, grant and deadlock against a plain reference that sorts and scans everything.

Who waits, and what the leader knows of caps and residents, is taken from the operator. The order is worked out anew.
"""

import math
from collections import Counter
from unittest.mock import patch

from dagrun.engine.locks.table import LockTable
from dagrun.engine.queueing.queue import AdmissionQueue
from dagrun.engine.scheduling_pass import SchedulingPass
from tests.simulator.violation import require


def rank_of(priority, share, ticket, policy):
    return -math.inf if ticket == 0 else -min(priority, policy.get("maxPriority", priority)), share, ticket


def share_sizes(policy, hard, holdings):
    """`holdings` are pairs of a share's name and what one resident uses."""
    used = {}
    for name, demand in holdings if policy.get("order") == "FairShare" else ():
        used.setdefault(name, Counter()).update(demand)
    return {name: max((each[key] / cap for key, cap in hard.items() if cap), default=0) for name, each in used.items()}


def share_name(policy, name, labels):
    return labels.get(policy["shareBy"]) if policy.get("shareBy") else name


def _policy(state):
    known = state.caps.policy
    policy = {"order": known.is_fair and "FairShare", "shareBy": known.label, "maxPriority": known.max_priority}
    return {name: value for name, value in policy.items() if value is not None}


def _check_admission(state, admitted, may_start):
    queue, caps, policy = state.queue, state.caps, _policy(state)

    def share(run):
        return share_name(policy, run.name, queue.shares.labels.get(run.uid, {}))

    residents = [
        (share(each.id.run), state.usage.charge_of(each))
        for each in state.usage.residents()
        if getattr(each, "task", True)
    ]
    sizes = share_sizes(policy, caps.hard, residents)

    def rank(entry):
        return rank_of(entry.priority, sizes.get(share(entry.run), 0), entry.ticket, policy)

    needs = caps.demand(admitted.pods).amounts
    for entry, line in [each for entries in queue._by_run.values() for each in entries.items()]:
        demand = caps.demand(entry.pods)
        if rank(entry) >= rank(admitted) or line in queue._behind_services or caps.denial(demand) or line.hindrance:
            continue
        if entry.workers and not (queue.pools.free_worker(entry.workers) or queue.pools.room(entry.workers)):
            continue  # All its workers are busy.
        amounts = {name: amount for name, amount in demand.amounts.items() if name in caps.hard}
        lacking = {name for name in amounts if state.usage.used[name] + amounts[name] > caps.hard[name]}
        waits_for_others = any(name not in needs for name in amounts) or not may_start(entry, amounts)
        passed_over = f"{admitted.run.name}/{admitted.nodes[0]} has overtaken {entry.run.name}/{entry.nodes[0]}"
        require(waits_for_others and lacking.isdisjoint(needs), "Turns", passed_over)


def _holders(table, without=()):
    """By lock, each holder's lowest limit."""
    held = [(claim.holder, each) for claim in table.claims() if claim.state.name == "HELD" for each in claim.locks]
    held += [((attempt.id.run, each.holder), each) for attempt, locks in table._attempts.items() for each in locks]
    found = {}
    for holder, lock in held:
        if holder not in without:
            limits = found.setdefault(lock.name, {})
            limits[holder] = min(lock.limit, limits.get(holder, lock.limit))
    return found


def _fits(claim, holders):
    def has_room(name, limit):
        others = holders.get(name, {})
        return claim.holder in others or len(others) < min([limit, *others.values()])

    return all(has_room(each.name, each.limit) for each in claim.locks)


def _waiters(table):
    return [claim for claim in table.claims() if claim.state.name == "WAITING" and not claim.paused]


def _check_grant(table, granted):
    holders = _holders(table)
    require(_fits(granted, holders), "Locks", f"{granted.holder} gets a lock that has no room")
    if all(granted.holder in holders.get(each.name, ()) for each in granted.locks):
        return
    names, policy = {each.name for each in granted.locks}, {"maxPriority": table._policy.max_priority}
    policy = {} if policy["maxPriority"] is None else policy
    for other in _waiters(table):
        is_ahead = rank_of(other.priority, 0, other.ticket, policy) < rank_of(
            granted.priority, 0, granted.ticket, policy
        )
        if is_ahead and not names.isdisjoint(each.name for each in other.locks):
            has_part = any(other.holder in holders.get(each.name, ()) for each in other.locks)
            require(has_part or not _fits(other, holders), "Turns", f"{granted.holder} has overtaken {other.holder}")


def _stuck(table, waiters):
    """The waiters that are left when everything that can end has ended."""
    everyone = {holder for limits in _holders(table).values() for holder in limits}
    while True:
        kept = {(each.holder.run, path) for each in waiters for path in each.blocks}
        kept = {holder for holder in kept if holder[1] in table.of_run(holder[0].uid)}
        holders = _holders(table, without=everyone - kept)
        left = [each for each in waiters if not _fits(each, holders)]
        if left == waiters:
            return waiters
        waiters = left


class QueueReference:
    def __init__(self, check):
        self._check = check
        self._state = None
        self._condemned = set()

    def patches(self):
        run, admit, hold = SchedulingPass.run, AdmissionQueue.admit, LockTable._hold

        def checked_run(scheduling_pass):
            self._state = scheduling_pass._namespace_state
            admitted_all = run(scheduling_pass)
            self._check(self._check_locks, self._state)
            return admitted_all

        def checked_admit(queue, caps, used, budget, may_start):
            for entry in admit(queue, caps, used, budget, may_start):
                self._check(_check_admission, self._state, entry, may_start)
                yield entry

        def checked_hold(table, claim):
            if claim.state.name == "WAITING":
                self._check(_check_grant, table, claim)
            hold(table, claim)

        yield patch.object(SchedulingPass, "run", checked_run)
        yield patch.object(AdmissionQueue, "admit", checked_admit)
        yield patch.object(LockTable, "_hold", checked_hold)

    def _check_locks(self, state):
        table, waiters = state.locks, _waiters(state.locks)
        condemned = {each for each in waiters if each.deadlock}
        # A pass may fail several members, one after another.
        for claim in condemned - self._condemned:
            is_stuck = claim in _stuck(table, waiters) or not all(each.may_fail for each in waiters) or state.awake
            require(is_stuck, "Deadlocks", f"{claim.holder} fails in a deadlock that is none")
        self._condemned = condemned
        if state.locks_are_known and not (table.has_work or state.changed):
            holders = _holders(table)
            for claim in waiters:
                has_part = any(claim.holder in holders.get(each.name, ()) for each in claim.locks)
                require(has_part or not _fits(claim, holders), "Locks", f"{claim.holder} waits for locks that are free")
            stuck = _stuck(table, [each for each in waiters if not each.deadlock])
            standing = [str(each.holder) for each in stuck if each.may_fail]
            require(not standing, "Deadlocks", f"a deadlock of {standing} is left standing")
