"""Shows local runs with the live view of `dagrun watch`, and passes on the user's answers and signals."""

import asyncio
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from dagrun.api.base import JsonObject
from dagrun.api.phases import RunPhase
from dagrun.cli.commands.run.approvals import Answers, Approvals
from dagrun.cli.options import ExitCode, Format
from dagrun.cli.output import progress, terminal
from dagrun.cli.output.log_printer import Prefixes
from dagrun.client.artifacts import artifacts_of, download
from dagrun.client.errors import ClientError
from dagrun.client.queue import Quota, build_queue
from dagrun.client.views import RunView
from dagrun.engine.facts import AttemptId
from dagrun.local.refusals import nodes_of
from dagrun.local.runner import Runner
from dagrun.local.runs import LocalRun
from dagrun.local.store import FolderStore
from dagrun.store.errors import StoreError

_TICK = 0.25
_MOST_UNSHOWN_LINES = 1000
_STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


class Session:
    def __init__(
        self,
        runs: Sequence[LocalRun],
        quotas: Sequence[JsonObject],
        store: FolderStore,
        answers: Answers,
        output: Format,
        *,
        quiet: bool,
    ) -> None:
        self._runs, self._store, self._output, self._quiet = runs, store, output, quiet
        self._quotas = list(map(Quota.parse, quotas))
        self._runner = Runner(runs, quotas, store, self._see_change, self._see_lines)
        self._display = progress.choose(output, watch=output is Format.TEXT)
        self._live = ExitStack()
        self._prefixes = Prefixes(path for run in runs for path, _ in nodes_of(run.definition))
        self._views: list[RunView] = []
        self._unshown: list[tuple[Text, str]] = []
        self._approvals = Approvals(answers, self._runner, self._live.close, self._after_question)
        self._signal = 0
        self._running = asyncio.create_task(self._runner.run())

    async def run(self, out: Path | None) -> int:
        """Runs all to their ends, and returns the exit code."""
        for number in _STOPPING:
            if signal.getsignal(number) is not signal.SIG_IGN or number is signal.SIGINT:
                asyncio.get_running_loop().add_signal_handler(number, self._interrupt, number)
        with self._live:
            self._live.enter_context(self._display.opened())
            try:
                await self._tick_until(self._running)
            finally:
                self._running.cancel()
                await asyncio.wait([self._running])
            if not self._running.cancelled():
                self._running.result()
            self._show_lines()
        for view in self._views:
            self._display.finish(view, None)
        if self._output is not Format.TEXT:
            manifests = [view.manifest() for view in self._views]
            terminal.show_data(manifests[0] if len(manifests) == 1 else terminal.as_list(manifests), self._output)
        copied = await self._copy_artifacts(out) if out and not self._signal else True
        succeeded = copied and all(run.status.phase is RunPhase.SUCCEEDED for run in self._runs)
        return 128 + self._signal if self._signal else ExitCode.OK if succeeded else ExitCode.FAILED

    async def _tick_until(self, running: "asyncio.Task[None]") -> None:
        pause = _TICK
        while not (await asyncio.wait([running], timeout=pause))[0]:
            began_at = time.monotonic()
            self._show_lines()
            if self._output is Format.TEXT and self._views and not self._approvals.is_asking:
                self._display.tick(self._views)
            pause = max(_TICK, 10 * (time.monotonic() - began_at))

    def _interrupt(self, number: int) -> None:
        if self._signal:
            self._running.cancel()
            return
        self._signal = number
        for run in self._runs:
            if not run.has_ended:
                self._runner.edit(run, cancel=True)
        if number == signal.SIGINT:
            terminal.note("cancelling; press Ctrl-C again to kill what still runs")

    def _see_lines(self, attempt: AttemptId, lines: list[str]) -> None:
        if not self._quiet:
            name = f"{attempt.run.name}/{attempt.node}" if len(self._runs) > 1 else attempt.node
            prefix = self._prefixes.of(name, attempt.number, numbered=attempt.number > 1)
            self._unshown += [(prefix, part) for line in lines for part in terminal.clean_lines(line)]
            if len(self._unshown) > _MOST_UNSHOWN_LINES:
                asyncio.get_running_loop().call_soon(self._runner.guarded, self._show_lines)

    def _show_lines(self) -> None:
        lines, self._unshown = self._unshown, []
        if self._output is not Format.TEXT:
            print("".join(f"{prefix.plain} {text}\n" for prefix, text in lines), end="", file=sys.stderr, flush=True)
        elif lines and terminal.is_interactive():  # The console keeps the live view below them.
            joined = Text("\n").join(Text.assemble(prefix, " ", text) for prefix, text in lines)
            terminal.console().print(joined, soft_wrap=True)
        else:
            terminal.write("".join(f"{prefix.plain} {text}\n" for prefix, text in lines))

    def _see_change(self) -> None:
        views = {run.id.name: run.view() for run in self._runs if run.status.phase}
        waits = any(view.run.status.counts and view.run.status.counts.queued for view in views.values())
        queue = build_queue({name: view.nodes for name, view in views.items()}, self._quotas) if waits else None
        self._views = [replace(view, queue=queue) for view in views.values()]
        self._show_lines()
        for view in self._views:
            self._display.changed(view)
        self._approvals.answer([(run, views[run.id.name]) for run in self._runs if run.id.name in views])

    def _after_question(self) -> None:
        self._live.enter_context(self._display.opened())
        asyncio.get_running_loop().call_soon(self._runner.guarded, self._see_change)

    async def _copy_artifacts(self, out: Path) -> bool:
        copied = True
        for view in self._views:
            for each in artifacts_of(view):
                try:
                    path = await download(self._store.opened, each, out / view.run.name if self._views[1:] else out)
                    terminal.note(f"wrote {path}")
                except (ClientError, StoreError) as error:
                    terminal.note(f"error: {each.name} of {each.node}: {error}")
                    copied = False
        return copied
