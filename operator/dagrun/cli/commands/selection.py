"""Applies one command to every run that a label selector matches."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from dagrun.api.messages import counted
from dagrun.cli.options import ExitCode
from dagrun.cli.output import terminal
from dagrun.cli.target import exit_code
from dagrun.client.errors import ClientError, Trouble, explained
from dagrun.client.runs import Run, list_runs
from dagrun.client.session import Client

T = TypeVar("T")

_AT_ONCE = 16


async def for_each_selected(
    client: Client,
    selector: str,
    concerns: Callable[[Run], bool],
    unconcerned: str,
    act: Callable[[Run, float], Awaitable[T]],
    timeout: float,
) -> tuple[list[tuple[Run, T]], ExitCode]:
    """Acts on the matching runs that it concerns, the newest first. An error with one run does not stop the others.

    `act` takes how long to wait for the operator. `unconcerned` says what the other runs are.
    """
    matching = [run for run in await list_runs(client, labels=selector) if not run.deleting]
    chosen = list(filter(concerns, matching))
    if not matching:
        terminal.note(terminal.clean(f"No runs in namespace {client.namespace} match {selector}."))
    elif left_out := len(matching) - len(chosen):
        terminal.note(f"Left out {counted(left_out, 'run')}: {unconcerned}.")
    turns, errors = asyncio.Semaphore(_AT_ONCE), list[ClientError]()

    async def one(run: Run) -> list[tuple[Run, T]]:
        async with turns:
            is_unanswered = any(error.trouble is Trouble.NO_OPERATOR for error in errors)
            try:
                with explained():
                    return [(run, await act(run, 0 if is_unanswered else timeout))]
            except ClientError as error:
                errors.append(error)
                cause = "it is stored, and no operator has answered" if is_unanswered else error
                terminal.note(terminal.clean(f"error: {run.name}: {cause}"))
                return []

    done = [each for found in await asyncio.gather(*map(one, chosen)) for each in found]
    return done, max(map(exit_code, errors), default=ExitCode.OK)
