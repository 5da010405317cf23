"""Implements `dagrun backfill`."""

import time
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from dagrun.cli.arguments import Wait, complete_crons
from dagrun.cli.options import Commands, ExitCode, Format, Output
from dagrun.cli.target import Target, fail, targeted

if TYPE_CHECKING:
    from dagrun.client.session import Client


def backfill(
    target: Target,
    name: Annotated[str, typer.Argument(metavar="CRON", autocompletion=complete_crons, help="The CronDagRun's name.")],
    start: Annotated[
        str, typer.Option("--from", metavar="TIME", help="The earliest time or day, or 3d for three days ago.")
    ],
    end: Annotated[str, typer.Option("--to", metavar="TIME", help="The latest time, or day.")] = "now",
    parallel: Annotated[
        int | None,
        typer.Option(
            "--parallel", metavar="N", min=1, help="Keep at most N of its runs live, and wait to create more."
        ),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the missed times.")] = False,
    wait: Wait = False,
    output: Output = Format.TEXT,
) -> None:
    """Create a schedule's run for each time that it has missed.

    A time that has had a run gets no second one, so the command can be interrupted and repeated. A TIME without a zone
    is in the schedule's. --parallel is 1 by default under Forbid or Replace, and for a lock with Replace.

    \b
    Examples:
      dagrun backfill nightly --from 2026-01-01 --to 2026-01-31 --parallel 3
      dagrun backfill hourly --from 2026-01-31T06:00 --dry-run
    """
    from dagrun.api.base import format_time
    from dagrun.api.messages import counted, some
    from dagrun.cli.commands.steering import follow_runs
    from dagrun.cli.output import terminal
    from dagrun.client import schedules

    def say(line: str) -> None:
        if output is Format.TEXT:
            terminal.show([terminal.words(line)])

    def waits_for(names: list[str]) -> None:
        terminal.note(f"waiting for {some(names)} to end; if you interrupt this, call it again for the rest")

    async def action(client: "Client") -> ExitCode:
        cron, spec = await schedules.read_cron(client, name.removeprefix("cron/"))
        zone = ZoneInfo(spec.time_zone or "UTC")
        first, last = _moment("--from", start, zone), _moment("--to", end, zone)
        if first > last:
            fail(f"--from {start} is after --to {end}")
        missed, scheduled, earlier = await schedules.missed_times(client, cron, spec, first, min(last, time.time()))
        most = parallel or (1 if await schedules.runs_exclude_each_other(client, spec, cron) else None)
        pace = f", {most} at a time" if most and most < len(missed) and not dry_run else ""
        say(f"{cron.name} has missed {len(missed)} of {counted(scheduled, 'scheduled time')}{pace}")
        if dry_run:
            for each in missed:
                say(format_time(each))
            if output is not Format.TEXT:
                terminal.show_data({"missed": list(map(format_time, missed))}, output)
            return ExitCode.OK
        runs = []
        async for moment, run in schedules.backfill(client, cron, missed, most, waits_for):
            runs += [run] if run else []
            say(f"dagrun/{run.name} created for {format_time(moment)}" if run else f"{format_time(moment)} has its run")
        if output is not Format.TEXT:
            terminal.show_data(terminal.as_list([run.manifest for run in runs]), output)
        names = [*earlier, *(run.name for run in runs)]
        return await follow_runs(client, target, names, output, wait=wait, watch=False)

    target.run(action)


def _moment(option: str, text: str, zone: ZoneInfo) -> float:
    """Returns the time that an option names. For --to, a day means its end."""
    from dagrun.api.base import parse_duration

    if text == "now":
        return time.time()
    if not text.isdigit():
        with suppress(ValueError):
            return time.time() - parse_duration(text)
    try:
        moment = datetime.fromisoformat(text)
        if option == "--to" and len(text) <= len(date.max.isoformat()):
            moment += timedelta(days=1, seconds=-1)
        if not 1970 < moment.year < 9999:
            raise ValueError
    except (ValueError, OverflowError):
        fail(f"{option} {text!r} is no time; write 2026-01-31, 2026-01-31T06:00, 2026-01-31T06:00:00Z, 3d or now")
    return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()


COMMANDS: Commands = {"backfill": targeted(backfill)}
