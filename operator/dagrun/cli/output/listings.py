"""Formats the output of `dagrun list`."""

from collections.abc import Mapping, Sequence
from itertools import repeat

from rich.text import Text

from dagrun.cli.output.node_table import deleted_text, phase_text
from dagrun.cli.output.report import absence, elapsed
from dagrun.cli.output.terminal import clean_lines, columns, heading, span, words
from dagrun.client.counts import progress_of
from dagrun.client.liveness import Liveness
from dagrun.client.runs import Run
from dagrun.client.why import why_run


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
        words(run.address),
        deleted_text() if run.deleting and not run.archived else phase_text(run.status.phase),
        Text(progress_of(run.status) or "-"),
        Text(elapsed(run, liveness.as_of(now) if liveness else now) or "-"),
        Text(span(now - run.created_at)),
        words(warning, "yellow") if warning else words(clean_lines(why_run(run))[0]),
    ]
