"""Formats the output of `dagrun queue`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat

from rich.text import Text

from dagrun.api.base import JsonObject, format_time
from dagrun.api.messages import first_line, some
from dagrun.cli.output.node_table import phase_text
from dagrun.cli.output.terminal import columns, heading, span, words
from dagrun.client.liveness import Liveness
from dagrun.client.locks import LockUser, LockView
from dagrun.client.queue import Queue, Quota

_BAR_WIDTH = 10


def as_lines(
    queue: Queue, namespace: str, now: float, width: int | None, most: int | None, verdicts: Mapping[str, Liveness]
) -> list[Text]:
    """Returns the lines of `dagrun queue`, with at most `most` nodes that hold a slot and as many entries that wait.

    `verdicts` tells, by name, whether an operator is at work on a run. Without one, the run's clocks stop.
    """

    def section(title: str, titles: list[Text], rows: list[list[Text]], lengths: Sequence[int] = ()) -> list[Text]:
        lengths = lengths or [1] * len(rows)
        hidden = sum(lengths[most:]) if most else 0
        lines = [Text(), Text(f"{title}: {sum(lengths) or 'none'}", "bold")]
        lines += columns([titles, *rows[:most]], width, repeat(2)) if rows else []
        return lines + ([Text(f"and {hidden} more; see --all", "dim")] if hidden else [])

    def since(run: str, moment: float | None) -> Text:
        until = verdicts[run].as_of(now) if run in verdicts else now
        return Text(span(until - moment) if moment else "-")

    has_priorities = any(each.priority for each in queue.waiters)
    residents = [
        [
            words(each.run),
            words(each.node),
            since(each.run, each.since),
            phase_text(each.phase) if each.phase else Text("Stopping"),
            words(first_line(each.message)),
        ]
        for each in queue.residents
    ]
    waiters = [
        [
            Text(str(each.position)),
            words(each.run),
            words(some(each.nodes) + (f" and {each.length - 1} more" if each.length > 1 else "")),
            since(each.run, each.since),
            *[Text(str(each.priority))] * has_priorities,
            words("; ".join(filter(None, [each.message, each.ahead]))),
        ]
        for each in queue.waiters
    ]
    shares = [
        [words(name), Text(f"{percent:.0f}%"), _bar(min(percent / 100, 1))] for name, percent in queue.shares.items()
    ]
    locks = [
        [words(lock.name), state, words(user.run), words(user.node or "-"), since(user.run, user.since), words(why)]
        for lock in queue.locks
        for state, user, why in _lock_users(lock)
    ]
    waiting = heading("#", "RUN", "NODE", "TIME", *["PRIORITY"] * has_priorities, "DETAIL")
    quotas = [row for quota in queue.quotas for row in _quota_rows(quota)]
    return [
        *(
            columns([heading("QUOTA", "RESOURCE", "USED", "HARD", ""), *quotas], width)
            if quotas
            else [words(f"Namespace {namespace} has no DagQuota, so nothing waits for a slot.")]
        ),
        *([words(queue.order, "dim")] if queue.order else []),
        *(section("Shares", heading("SHARE", "OF THE CAP", ""), shares) if shares else []),
        *section("Holding a slot", heading("RUN", "NODE", "TIME", "PHASE", "DETAIL"), residents),
        *section("Waiting", waiting, waiters, [each.length for each in queue.waiters]),
        *(section("At a lock", heading("LOCK", "STATE", "RUN", "NODE", "TIME", "DETAIL"), locks) if locks else []),
    ]


def _lock_users(lock: LockView) -> Iterator[tuple[Text, LockUser, str]]:
    yield from ((Text("holds", "cyan"), each, "") for each in lock.holders)
    yield from ((Text("waits", "yellow"), each, lock.explain(place)) for place, each in enumerate(lock.waiters, 1))


def _quota_rows(quota: Quota) -> list[list[Text]]:
    name = words(quota.name)
    rows = [
        [name, words(resource), words(quota.used.get(resource, "?")), words(hard), _bar(quota.share(resource))]
        for resource, hard in quota.hard.items()
    ]
    if quota.suspended:
        rows.append([name, Text("suspended: nothing new is admitted", "yellow")])
    if quota.problem:
        rows.append([name, words(f"not valid, and holds the queue: {quota.problem}", "red")])
    if quota.status.observed_generation < 0:
        rows.append([name, Text("no operator has seen this quota yet", "yellow")])
    return rows or [[name, Text("caps nothing")]]


def _bar(share: float | None) -> Text:
    if share is None:
        return Text()
    filled = int(share * _BAR_WIDTH)
    if filled == _BAR_WIDTH:
        return Text("━" * filled + " full", "yellow")
    return Text.assemble(("━" * filled, "green"), ("╌" * (_BAR_WIDTH - filled), "dim"))


def as_data(queue: Queue) -> JsonObject:
    def entry(since: float | None, **fields: object) -> JsonObject:
        return {key: value for key, value in (fields | {"since": since and format_time(since)}).items() if value}

    def users(found: Sequence[LockUser]) -> list[JsonObject]:
        return [entry(each.since, run=each.run, node=each.node, priority=each.priority) for each in found]

    return {
        "quotas": [
            {"name": each.name, "hard": dict(each.hard), "used": dict(each.used), "suspended": each.suspended}
            | entry(None, problem=each.problem)
            for each in queue.quotas
        ],
        "residents": [
            entry(each.since, run=each.run, node=each.node, job=each.job, phase=each.phase and each.phase.value)
            | entry(None, message=each.message)
            for each in queue.residents
        ],
        "queue": [
            entry(each.since, position=each.position, run=each.run, nodes=list(each.nodes), message=each.message)
            | entry(None, priority=each.priority, share=each.share, ahead=each.ahead)
            | entry(None, length=each.length if each.length > 1 else None)
            for each in queue.waiters
        ],
        "shares": [{"name": name, "percent": percent} for name, percent in queue.shares.items()],
        "locks": [
            {"name": lock.name, "holders": users(lock.holders), "waiters": users(lock.waiters)} for lock in queue.locks
        ],
    }
