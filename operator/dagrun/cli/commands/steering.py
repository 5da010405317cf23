"""Implements the commands that steer a run: retry, send, cancel, suspend and resume.

Each reports the operator's answer.
"""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from dagrun.api.phases import Outcome, Refusal
from dagrun.cli.arguments import RunName, Wait, Watch, complete_nodes, seconds
from dagrun.cli.options import Commands, ExitCode, Format, Output
from dagrun.cli.target import Target, targeted

if TYPE_CHECKING:
    from dagrun.api.status import Answer
    from dagrun.client.runs import Run
    from dagrun.client.session import Client

# Longer than a standby takes to follow a leader that died.
PATIENCE = "20s"
Patience = Annotated[str, typer.Option("--timeout", metavar="DURATION", help="How long to wait for an answer.")]


def retry(
    target: Target,
    run: RunName,
    nodes: Annotated[
        list[str] | None, typer.Argument(metavar="NODE", autocompletion=complete_nodes, help="Only these nodes.")
    ] = None,
    uncancel: Annotated[bool, typer.Option("--uncancel", help="Lift an earlier cancel first.")] = False,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Read its DagTemplates again, and amend it first.")
    ] = False,
    wait: Wait = False,
    watch: Watch = False,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Run failed and cancelled nodes again, and what follows them.

    Without NODE, the run must have ended. With it, a failed node is revived while the others still work.

    \b
    Examples:
      dagrun retry etl --watch
      dagrun retry etl load
      dagrun retry etl --refresh
    """
    from dagrun.client import control

    limit = seconds(timeout)
    lift = target.command("retry", run, *nodes or (), flags=["--uncancel"])
    advice = {
        Refusal.RUN_CANCELLED: f"to lift the cancel:  {lift}",
        Refusal.RUN_STILL_ACTIVE: f"to revive one node:  {target.command('retry', run, 'NODE')}",
    }

    async def action(client: "Client") -> ExitCode:
        answer = await control.retry(client, run, nodes or (), uncancel=uncancel, refresh=refresh, timeout=limit)
        code = report_answer(run, answer, output, advice)
        return code or await follow_run(client, target, run, output, wait=wait, watch=watch)

    target.run(action)


def send(
    target: Target,
    run: RunName,
    node: Annotated[str, typer.Argument(metavar="NODE", autocompletion=complete_nodes, help="The node.")],
    message: Annotated[str, typer.Argument(metavar="MESSAGE", help="Any text, or - for standard input.")],
    wait: Wait = False,
    watch: Watch = False,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Give a node's next attempt a message, and revive it if it failed.

    The container reads it as DAGRUN_MESSAGE.

    \b
    Examples:
      dagrun send etl load 'skip the bad rows'
      dagrun send etl load - < instructions.txt
    """
    from dagrun.client import control

    limit = seconds(timeout)
    text = sys.stdin.buffer.read().decode(errors="surrogateescape") if message == "-" else message
    advice = {Refusal.RUN_CANCELLED: f"to lift the cancel:  {target.command('retry', run, flags=['--uncancel'])}"}

    async def action(client: "Client") -> ExitCode:
        code = report_answer(run, await control.send(client, run, node, text, timeout=limit), output, advice)
        return code or await follow_run(client, target, run, output, wait=wait, watch=watch)

    target.run(action)


def cancel(
    target: Target,
    run: RunName,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until its containers have stopped.")] = False,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Stop a run's containers, and cancel its unfinished nodes.

    Nodes with the trigger Always still run.

    \b
    Examples:
      dagrun cancel etl --wait
    """
    from dagrun.client import control

    limit = seconds(timeout)

    async def cancelled(client: "Client") -> "tuple[Run, bool]":
        answered, changed = await control.cancel(client, run, timeout=limit)
        ended = await control.until(client, answered, lambda each: each.ended, None) if wait else None
        return ended or answered, changed

    _switch(target, cancelled, output)


def suspend(
    target: Target,
    run: RunName,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Admit no more of a run's nodes; those that run go on.

    \b
    Examples:
      dagrun suspend etl
    """
    from dagrun.client import control

    limit = seconds(timeout)
    _switch(target, lambda client: control.suspend(client, run, timeout=limit), output)


def resume(
    target: Target,
    run: RunName,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Let a suspended run go on.

    \b
    Examples:
      dagrun resume etl
    """
    from dagrun.client import control

    limit = seconds(timeout)
    _switch(target, lambda client: control.resume(client, run, timeout=limit), output)


def report_answer(run: str, answer: "Answer", output: Format, advice: dict[Refusal, str]) -> ExitCode:
    from dagrun.cli.output import terminal

    accepted = answer.outcome is Outcome.ACCEPTED
    verdict = f"{run}: {answer.outcome}" + (f" ({answer.reason})" if answer.reason else "")
    line = terminal.words(verdict + (f": {answer.message}" if answer.message else ""))
    if output is not Format.TEXT:
        terminal.show_data(answer.dump(), output)
    elif accepted:
        terminal.show([line])
    else:
        terminal.note(line.plain)
        if answer.reason in advice:
            terminal.note(terminal.clean(advice[answer.reason]))
    return ExitCode.OK if accepted else ExitCode.FAILED


async def follow_run(
    client: "Client", target: Target, run: str, output: Format, *, wait: bool, watch: bool
) -> ExitCode:
    from dagrun.cli.output import progress
    from dagrun.client.runs import get_run

    if not (wait or watch):
        return ExitCode.OK
    display = progress.choose(output, watch=watch)
    return progress.outcome(await progress.follow(client, target, [await get_run(client, run)], display, None))


def _switch(target: Target, act: "Callable[[Client], Awaitable[tuple[Run, bool]]]", output: Format) -> None:
    from dagrun.cli.output import terminal
    from dagrun.client.why import standing

    async def action(client: "Client") -> None:
        run, changed = await act(client)
        if output is Format.TEXT:
            terminal.show([terminal.words(standing(run, changed))])
        else:
            terminal.show_data(run.manifest, output)

    target.run(action)


COMMANDS: Commands = {each.__name__: targeted(each) for each in (retry, send, cancel, suspend, resume)}
