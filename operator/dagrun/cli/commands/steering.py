"""Implements the commands that steer a run: retry, send, cancel, suspend, resume and prioritize.

Each reports the operator's answer.
"""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from dagrun.api.phases import Outcome, Refusal, RunPhase
from dagrun.cli.arguments import RunName, RunUnlessSelected, Selector, Wait, Watch, complete_nodes, seconds
from dagrun.cli.options import Commands, ExitCode, Format, Output
from dagrun.cli.target import Target, fail, targeted

if TYPE_CHECKING:
    from dagrun.api.status import Answer
    from dagrun.client.runs import Run
    from dagrun.client.session import Client

# Longer than a standby takes to follow a leader that died.
PATIENCE = "20s"
# Each takes a connection.
_FOLLOWED_AT_ONCE = 20
Patience = Annotated[str, typer.Option("--timeout", metavar="DURATION", help="How long to wait for an answer.")]


def retry(
    target: Target,
    run: RunUnlessSelected = "",
    nodes: Annotated[
        list[str] | None, typer.Argument(metavar="NODE", autocompletion=complete_nodes, help="Only these nodes.")
    ] = None,
    selector: Selector = None,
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
    With -l, it retries the runs that have failed, and with --uncancel the cancelled ones too.

    \b
    Examples:
      dagrun retry etl --watch
      dagrun retry etl load
      dagrun retry etl --refresh
      dagrun retry -l team=data
    """
    from dagrun.client import control

    _check_choice(run, selector)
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

    async def for_many(client: "Client") -> ExitCode:
        from dagrun.cli.commands.selection import for_each_selected
        from dagrun.cli.output import terminal

        phases = [RunPhase.FAILED, *[RunPhase.CANCELLED] * uncancel]
        answers, code = await for_each_selected(
            client,
            selector or "",
            lambda each: each.settled and each.status.phase in phases and not each.status.reused_from,
            f"not {' or '.join(phases)}",
            lambda each, patience: control.retry(
                client, each.name, uncancel=uncancel, refresh=refresh, timeout=patience, uid=each.uid
            ),
            limit,
        )
        if output is Format.TEXT:
            for each, answer in answers:
                report_answer(each.name, answer, output, {})
        else:
            terminal.show_data({"items": [{"run": each.name} | answer.dump() for each, answer in answers]}, output)
        accepted = [each.name for each, answer in answers if answer.outcome is Outcome.ACCEPTED]
        outcome = await follow_runs(client, target, accepted, output, wait=wait, watch=watch)
        return code or ExitCode(len(accepted) < len(answers)) or outcome

    target.run(for_many if selector else action)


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
    run: RunUnlessSelected = "",
    selector: Selector = None,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until its containers have stopped.")] = False,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Stop a run's containers, and cancel its unfinished nodes.

    Nodes with the trigger Always still run.

    \b
    Examples:
      dagrun cancel etl --wait
      dagrun cancel -l branch=main
    """
    _switch(target, "cancel", run, selector, seconds(timeout), output, wait=wait)


def suspend(
    target: Target,
    run: RunUnlessSelected = "",
    selector: Selector = None,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Admit no more of a run's nodes; those that run go on.

    \b
    Examples:
      dagrun suspend etl
      dagrun suspend -l team=data
    """
    _switch(target, "suspend", run, selector, seconds(timeout), output)


def resume(
    target: Target,
    run: RunUnlessSelected = "",
    selector: Selector = None,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Let a suspended run go on.

    \b
    Examples:
      dagrun resume etl
      dagrun resume -l team=data
    """
    _switch(target, "resume", run, selector, seconds(timeout), output)


def prioritize(
    target: Target,
    run: RunName,
    priority: Annotated[int, typer.Argument(metavar="N", min=-(2**31), max=2**31 - 1, help="Higher goes first.")],
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Move a run's nodes ahead in the queue, or back.

    Nothing that runs is stopped. A node that has a priority of its own keeps that.

    \b
    Examples:
      dagrun prioritize hotfix 10
      dagrun prioritize cleanup -5
    """
    from dagrun.cli.output import terminal
    from dagrun.client import control
    from dagrun.client.errors import unless_denied
    from dagrun.client.queue import list_quotas, policy_of

    limit = seconds(timeout)

    async def action(client: "Client") -> None:
        answered, counts_as = await control.prioritize(client, run, priority, timeout=limit), priority
        if answered.refusal:
            fail(f"the priority takes effect once the spec is accepted: {answered.refusal.message}", ExitCode.FAILED)
        with unless_denied():
            counts_as = policy_of(await list_quotas(client)).priority(priority)
        capped = f", which counts as the DagQuota's maxPriority of {counts_as}" if counts_as != priority else ""
        if output is Format.TEXT:
            terminal.show([terminal.words(f"{answered.name} has priority {priority}{capped}")])
        else:
            terminal.show_data(answered.manifest, output)

    target.run(action)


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
    return await follow_runs(client, target, [run], output, wait=wait, watch=watch)


async def follow_runs(
    client: "Client", target: Target, names: Sequence[str], output: Format, *, wait: bool, watch: bool
) -> ExitCode:
    """Waits for the runs to end, if that is asked for, and returns their worst outcome."""
    from dagrun.cli.output import progress
    from dagrun.client.runs import get_run

    outcome = ExitCode.OK
    for start in range(0, len(names) if wait or watch else 0, _FOLLOWED_AT_ONCE):
        runs = [await get_run(client, name) for name in names[start : start + _FOLLOWED_AT_ONCE]]
        views = await progress.follow(client, target, runs, progress.choose(output, watch=watch), None)
        outcome = max(outcome, progress.outcome(views))
    return outcome


def _check_choice(run: str, selector: str | None) -> None:
    if selector is not None and not selector.strip():
        fail("-l is empty, and would match every run")
    if bool(run) == bool(selector):
        fail("give a RUN or -l, not both" if run else "give a RUN, or labels with -l")


def _switch(
    target: Target, verb: str, name: str, selector: str | None, timeout: float, output: Format, *, wait: bool = False
) -> None:
    """Cancels, suspends or resumes the named run or the selected ones, and says where each stands."""
    from dagrun.cli.commands.selection import for_each_selected
    from dagrun.cli.output import terminal
    from dagrun.client import control
    from dagrun.client.why import standing

    _check_choice(name, selector)
    act = {"cancel": control.cancel, "suspend": control.suspend, "resume": control.resume}[verb]
    concerns: Callable[[Run], bool] = (lambda run: run.suspend) if verb == "resume" else (lambda run: not run.settled)

    async def action(client: "Client") -> ExitCode:
        if selector:
            done, code = await for_each_selected(
                *(client, selector, concerns, "not suspended" if verb == "resume" else "ended"),
                lambda run, patience: act(client, run.name, timeout=patience, uid=run.uid),
                timeout,
            )
            answers = [answer for _, answer in done]
        else:
            answers, code = [await act(client, name, timeout=timeout)], ExitCode.OK
        if wait:
            answers = [
                (await control.until(client, run, lambda it: it.ended, None) or run, new) for run, new in answers
            ]
        manifests = [run.manifest for run, _ in answers]
        if output is Format.TEXT:
            terminal.show([terminal.words(standing(*each)) for each in answers])
        else:
            terminal.show_data(terminal.as_list(manifests) if selector else manifests[0], output)
        return code

    target.run(action)


COMMANDS: Commands = {each.__name__: targeted(each) for each in (retry, send, cancel, suspend, resume, prioritize)}
