"""Implements `dagrun artifacts`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dagrun.cli.arguments import NodeName, RunName
from dagrun.cli.options import Commands, ExitCode, Format, Output
from dagrun.cli.target import Target, exit_code, targeted

if TYPE_CHECKING:
    from dagrun.client.session import Client


def artifacts(
    target: Target,
    run: RunName,
    node: NodeName = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Download them into this folder.")] = None,
    output: Output = Format.TEXT,
) -> None:
    """List the artifacts of a run or of a node, or download them.

    Each goes to DIR/NODE/NAME, or with NODE to DIR/NAME. It is checked against its digest, and overwrites nothing.

    \b
    Examples:
      dagrun artifacts training
      dagrun artifacts training train --out results
    """
    from dagrun.api.messages import byte_size
    from dagrun.cli.output import terminal
    from dagrun.client.archive import get_any_run
    from dagrun.client.artifacts import artifacts_of, download
    from dagrun.client.errors import ClientError, Trouble
    from dagrun.client.stores import open_store
    from dagrun.client.views import view_of

    async def action(client: "Client") -> ExitCode:
        found = artifacts_of(await view_of(client, await get_any_run(client, run)), node)
        items, code = [{"node": each.node, "name": each.name} | each.artifact.dump() for each in found], ExitCode.OK
        if out is not None and found:
            store = await open_store(client)
            for item, each in zip(items, found, strict=True):
                try:
                    item["path"] = str(await download(store, each, out))
                except ClientError as error:
                    if error.trouble not in (Trouble.GONE, Trouble.BAD_INPUT):
                        raise
                    terminal.note(terminal.clean(f"error: {each.name} of {each.node}: {error}"))
                    code = max(code, exit_code(error))
        if output is not Format.TEXT:
            terminal.show_data({"items": items}, output)
        elif not items:
            terminal.note(terminal.clean(f"{node or f'DagRun {run}'} has no artifacts."))
        else:
            place = "url" if out is None else "path"
            cells = [
                [it["node"], it["name"], it["type"], byte_size(int(it["size"])), it.get(place, "-")] for it in items
            ]
            rows = [terminal.heading("NODE", "NAME", "TYPE", "SIZE", place.upper())]
            terminal.show(terminal.columns([*rows, *(list(map(terminal.words, each)) for each in cells)], None))
        return code

    target.run(action)


COMMANDS: Commands = {"artifacts": targeted(artifacts)}
