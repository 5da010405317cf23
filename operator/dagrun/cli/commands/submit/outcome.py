"""Applies checked manifests, and reports what became of their runs."""

import asyncio
from collections.abc import Callable, Sequence

from dagrun.api.base import JsonObject
from dagrun.api.phases import RunPhase, RunReason
from dagrun.api.status import Condition
from dagrun.cli.commands.submit.formats import SubmitFormat
from dagrun.cli.options import ExitCode
from dagrun.cli.output import progress, terminal
from dagrun.cli.target import Target
from dagrun.client.control import until
from dagrun.client.errors import unless_denied
from dagrun.client.remedies import remedy
from dagrun.client.runs import Run
from dagrun.client.session import Client
from dagrun.client.submit import Effect, apply
from dagrun.kube.kinds import RUN

_REFUSALS = (RunReason.DEFINITION_CONFLICT, RunReason.INVALID_DEFINITION)


async def send_all(
    client: Client,
    target: Target,
    manifests: Sequence[JsonObject],
    output: SubmitFormat,
    *,
    wait: bool,
    watch: bool,
    timeout: float | None,
) -> ExitCode:
    """Applies the manifests, reports or follows their runs, and returns the exit code."""
    runs = [run for manifest in manifests if (run := await _send(client, target, manifest, output))]
    follows = wait or watch
    # An edit can be refused, so the answer comes first. A new run that is followed shows its own.
    if not follows or any(run.generation > 1 for run in runs):
        runs = await asyncio.gather(*(_answered(client, run) for run in runs))
    refused = [run for run in runs if _refusal(run)]
    if follows and not refused:
        display = progress.choose(output, watch=watch and output is not SubmitFormat.NAME)
        views = await progress.follow(client, target, runs, display, timeout)
        if not watch:
            _print_data(output, lambda: [view.manifest() for view in views])
        refused = [view.run for view in views if _refusal(view.run)]
        return progress.outcome(views) or ExitCode(bool(refused))

    _print_data(output, lambda: [run.manifest for run in runs])
    for run in runs:
        if refusal := _refusal(run):
            terminal.note(f"error: DagRun {run.name} is not accepted ({refusal.reason}): {refusal.message}")
        elif not run.seen:
            terminal.note(f"warning: {progress.no_operator(run)}")
        elif output is SubmitFormat.TEXT and len(runs) == 1 and not run.ended and terminal.width():
            command = target.toward(run.namespace, client).command("watch", run.name)
            terminal.show([terminal.words(f"follow it:  {command}", "dim")])
    return ExitCode.FAILED if refused else ExitCode.OK


async def _send(client: Client, target: Target, manifest: JsonObject, output: SubmitFormat) -> Run | None:
    applied = await apply(client, manifest)
    line = f"{applied.kind.lower()}/{applied.name} {applied.effect}"
    if output is SubmitFormat.TEXT:
        terminal.show([terminal.words(line)])
    elif applied.kind != RUN.name:
        terminal.note(line)
    elif output is SubmitFormat.NAME:
        terminal.show([terminal.words(applied.name)])
    if applied.kind != RUN.name:
        return None
    run = Run.parse(applied.manifest)
    if applied.effect is Effect.UNCHANGED and run.settled and not run.refusal:
        advice = "add --generate-name for a new run"
        if run.status.phase is RunPhase.FAILED and ((way := remedy(run)) is None or way.change is None):
            advice += f", or run: {target.toward(run.namespace, client).command('retry', run.name)}"
        terminal.note(f"{run.name} has already ended as {run.status.phase}, so nothing runs; {advice}")
    return run


async def _answered(client: Client, run: Run) -> Run:
    with unless_denied():
        return await until(client.within(run.namespace), run, lambda each: each.seen, progress.PATIENCE) or run
    return run


def _refusal(run: Run) -> Condition | None:
    """Returns the condition with which the operator refused the run.

    A missing template is no refusal: the run waits for it.
    """
    return run.refusal if run.refusal and run.refusal.reason in _REFUSALS else None


def _print_data(output: SubmitFormat, read: Callable[[], list[JsonObject]]) -> None:
    if output in (SubmitFormat.JSON, SubmitFormat.YAML):
        runs = read()
        terminal.show_data(runs[0] if len(runs) == 1 else terminal.as_list(runs), output)
