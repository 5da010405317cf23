"""Implements `dagrun approve` and `dagrun reject`."""

from typing import TYPE_CHECKING, Annotated

import typer

from dagrun.cli.arguments import RunName, Wait, Watch, complete_nodes, seconds
from dagrun.cli.commands.steering import PATIENCE, Patience, follow_run, report_answer
from dagrun.cli.options import Commands, ExitCode, Format, Output
from dagrun.cli.target import Target, targeted

if TYPE_CHECKING:
    from dagrun.client.session import Client

Approval = Annotated[str, typer.Argument(metavar="NODE", autocompletion=complete_nodes, help="The node that waits.")]


def approve(
    target: Target,
    run: RunName,
    node: Approval,
    value: Annotated[
        str | None, typer.Option("--value", metavar="VALUE", help="The node's result: JSON, or else text.")
    ] = None,
    wait: Wait = False,
    watch: Watch = False,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Approve a node that waits for it, in your name.

    A fan-out's name stands for all its items that wait.

    \b
    Examples:
      dagrun approve release deploy-gate
      dagrun approve sweep choose --value '{"model": 3}' --watch
    """
    from dagrun.client import control
    from dagrun.client.values import exact_json_or_text

    limit, result = seconds(timeout), None if value is None else exact_json_or_text(value)

    async def action(client: "Client") -> ExitCode:
        code = report_answer(run, await control.approve(client, run, node, result, timeout=limit), output, {})
        return code or await follow_run(client, target, run, output, wait=wait, watch=watch)

    target.run(action)


def reject(
    target: Target,
    run: RunName,
    node: Approval,
    message: Annotated[str | None, typer.Option("--message", "-m", metavar="TEXT", help="The reason.")] = None,
    wait: Wait = False,
    watch: Watch = False,
    timeout: Patience = PATIENCE,
    output: Output = Format.TEXT,
) -> None:
    """Reject a node that waits for an approval, which fails it.

    \b
    Examples:
      dagrun reject release deploy-gate -m 'not on a Friday'
    """
    from dagrun.client import control

    limit = seconds(timeout)

    async def action(client: "Client") -> ExitCode:
        code = report_answer(run, await control.reject(client, run, node, message, timeout=limit), output, {})
        return code or await follow_run(client, target, run, output, wait=wait, watch=watch)

    target.run(action)


COMMANDS: Commands = {each.__name__: targeted(each) for each in (approve, reject)}
