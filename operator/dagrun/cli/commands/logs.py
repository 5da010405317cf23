"""Implements `dagrun logs`."""

from typing import TYPE_CHECKING, Annotated

import typer

from dagrun.api.names import MAIN_CONTAINER
from dagrun.cli.arguments import NodeName, RunName
from dagrun.cli.options import Commands, ExitCode, Format, Output
from dagrun.cli.target import Target, fail, targeted

if TYPE_CHECKING:
    from dagrun.client.session import Client


def logs(
    target: Target,
    run: RunName,
    node: NodeName = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the node or the run ends.")] = False,
    attempt: Annotated[int | None, typer.Option(min=1, metavar="N", help="This attempt. Default: the latest.")] = None,
    all_attempts: Annotated[bool, typer.Option("--all-attempts", help="Every attempt, in order.")] = False,
    container: Annotated[
        str, typer.Option("--container", "-c", metavar="NAME", help="An init container or a sidecar.")
    ] = MAIN_CONTAINER,
    previous: Annotated[
        bool, typer.Option("--previous", "-p", help="A sidecar's log from before its latest restart.")
    ] = False,
    tail: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the last N lines of each log.")] = None,
    timestamps: Annotated[bool, typer.Option("--timestamps", help="Start each line with its time.")] = False,
    output: Output = Format.TEXT,
) -> None:
    """Print the logs of a node or of a whole run.

    Lines of several nodes get a prefix. The name of a fan-out or a sub-graph stands for all that it holds.
    What the cluster no longer has is read from the DagStore's archive.

    \b
    Examples:
      dagrun logs etl -f
      dagrun logs etl load --attempt 1
      dagrun logs etl 'transform[2]' --tail 20
      dagrun logs etl load -c proxy
    """
    if attempt and all_attempts:
        fail("choose either --attempt or --all-attempts")
    if previous and follow:
        fail("choose either --previous or --follow")
    from dagrun.cli.output.log_printer import LogPrinter
    from dagrun.client.archive import get_any_run
    from dagrun.client.following import follow_logs
    from dagrun.client.logs import Selection, read_logs
    from dagrun.client.views import view_of

    async def action(client: "Client") -> ExitCode:
        view = await view_of(client, await get_any_run(client, run))
        selection = Selection(node, attempt, all_attempts, container)
        printer = LogPrinter(view, selection, output, timestamps=timestamps)
        if follow and not view.run.archived:
            return await printer.print(follow_logs(client, view, selection, tail=tail))
        return await printer.print(read_logs(client, view, selection, tail=tail, previous=previous))

    target.run(action)


COMMANDS: Commands = {"logs": targeted(logs)}
