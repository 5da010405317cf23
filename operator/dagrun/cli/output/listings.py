"""Formats the output of `dagrun list` and `dagrun queue`."""

from collections.abc import Mapping, Sequence
from itertools import repeat

from rich.text import Text

from dagrun.api.base import JsonObject, format_time
from dagrun.api.messages import first_line, some
from dagrun.cli.output.node_table import phase_text
from dagrun.cli.output.report import absence, elapsed
from dagrun.cli.output.terminal import clean_lines, columns, heading, span, words
from dagrun.client.counts import progress_of
from dagrun.client.liveness import Liveness
from dagrun.client.queue import Queue, Quota
from dagrun.client.runs import Run
from dagrun.client.why import why_run

_BAR_WIDTH = 10


def run_table(
    runs: Sequence[Run], verdicts: Mapping[str, Liveness], now: float, width: int | None, *, with_namespace: bool
) -> list[Text]:
    """Returns the lines of `dagrun list`. `verdicts` tells, by uid, whether an operator is at work on a run."""
    rows = [heading("NAMESPACE", "NAME", "PHASE", "PROGRESS", "TIME", "AGE", "MESSAGE")]
    rows += [_run_cells(run, verdicts.get(run.uid), now) for run in runs]
    return columns([row if with_namespace else row[1:] for row in rows], width, repeat(1))


def _run_cells(run: Run, liveness: Liveness | None, now: float) -> list[Text]:
    warning = absence(liveness, now)
    return [
        words(run.namespace),
        words(run.name),
        phase_text(run.status.phase),
        Text(progress_of(run.status) or "-"),
        Text(elapsed(run, liveness.as_of(now) if liveness else now) or "-"),
        Text(span(now - run.created_at)),
        words(warning, "yellow") if warning else words(clean_lines(why_run(run))[0]),
    ]


def queue_tables(
    queue: Queue, namespace: str, now: float, width: int | None, most: int | None, verdicts: Mapping[str, Liveness]
) -> list[Text]:
    """Returns the lines of `dagrun queue`, with at most `most` nodes that hold a slot and as many entries that wait.

    `verdicts` tells, by name, whether an operator is at work on a run. Without one, the run's clocks stop.
    """

    def section(title: str, titles: list[Text], rows: list[list[Text]]) -> list[Text]:
        lines = [Text(), Text(f"{title}: {len(rows) or 'none'}", "bold")]
        lines += columns([titles, *rows[:most]], width, repeat(2)) if rows else []
        return lines + ([Text(f"and {len(rows) - most} more; see --all", "dim")] if most and len(rows) > most else [])

    def since(run: str, moment: float | None) -> Text:
        until = verdicts[run].as_of(now) if run in verdicts else now
        return Text(span(until - moment) if moment else "-")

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
            words(some(each.nodes)),
            since(each.run, each.since),
            words(each.message or ""),
        ]
        for each in queue.waiters
    ]
    quotas = [row for quota in queue.quotas for row in _quota_rows(quota)]
    return [
        *(
            columns([heading("QUOTA", "RESOURCE", "USED", "HARD", ""), *quotas], width)
            if quotas
            else [words(f"Namespace {namespace} has no DagQuota, so nothing waits for a slot.")]
        ),
        *section("Holding a slot", heading("RUN", "NODE", "TIME", "PHASE", "DETAIL"), residents),
        *section("Waiting", heading("#", "RUN", "NODE", "TIME", "DETAIL"), waiters),
    ]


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


def queue_data(queue: Queue) -> JsonObject:
    def entry(since: float | None, **fields: object) -> JsonObject:
        return {key: value for key, value in (fields | {"since": since and format_time(since)}).items() if value}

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
            for each in queue.waiters
        ],
    }
