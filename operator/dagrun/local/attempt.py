"""Runs one attempt as a process in a folder of its own, and says how it has ended."""

import asyncio
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from dagrun.adapters.actions import as_shown
from dagrun.adapters.data_pod import message_limit, over_message_limit
from dagrun.adapters.jobs import own_variables
from dagrun.adapters.pod_facts import grace_period
from dagrun.adapters.python_pod import call_of
from dagrun.api.helper import MAX_VALUE_BYTES
from dagrun.api.phases import NodeKind, NodeReason
from dagrun.definition.model import Work
from dagrun.engine.effects import Launch
from dagrun.engine.facts import Ending, Report
from dagrun.helper import wrapper
from dagrun.helper.failures import HelperError
from dagrun.local import data, probes
from dagrun.local.attempt_files import AttemptFiles
from dagrun.local.commands import command_of, variables_of
from dagrun.local.logs import Log
from dagrun.local.paths import PathMap
from dagrun.local.processes import Process, Processes
from dagrun.local.python import PythonTasks
from dagrun.local.store import FolderStore
from dagrun.local.threads import in_thread

T = TypeVar("T")
_CANNOT_START = 128
_TERMINATED = 128 + signal.SIGTERM


@dataclass(frozen=True, slots=True)
class Machine:
    """Holds what the attempts of one run share."""

    processes: Processes
    store: FolderStore
    paths: PathMap
    python: PythonTasks
    volumes: Mapping[str, Path]
    """The folders of `workspace.volumes`, by name."""
    spawn: Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]


class Attempt:
    """Starts and stops the process, and moves its data."""

    def __init__(
        self,
        launch: Launch,
        work: Work,
        inputs: Mapping[str, str],
        root: str,
        machine: Machine,
        show: Callable[[list[str]], None],
    ) -> None:
        self.grace = grace_period(work.pod["spec"])
        self.files = AttemptFiles(work, root, machine.paths)
        self._launch, self._work, self._inputs, self._machine = launch, work, inputs, machine
        self._paths = self.files.paths
        self._log = Log(lambda lines: show(list(map(self._paths.restore, lines))))
        self._process: Process | None = None
        self._stopped: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def tail(self) -> str:
        return as_shown(self._paths.restore(self._log.tail))

    async def run(self, on_start: Callable[[str | None], None]) -> Ending:
        """Runs it to its end. `on_start` is called as the process starts, and with an address once it serves."""
        try:
            self.files.make(self._machine.volumes)
            if (wanted := self._work.data) and wanted.consumes:
                await self._unless_stopped(partial(data.fetch, wanted, self._paths, self._machine.store))
            code = _TERMINATED if self._stopped.done() else await self._run_process(on_start)
        except HelperError as error:
            return Ending(NodeReason(error.reason), self._paths.restore(str(error)))
        except (OSError, ValueError) as error:
            name = getattr(error, "filename", None)
            cause = f"{name}: {error.strerror}" if name and isinstance(error, OSError) else str(error)
            return Ending(NodeReason.ERROR, f"exit code {_CANNOT_START}: cannot run it here: {cause}", _CANNOT_START)
        ending = self._ending(code)
        if wanted and (wanted.written_files or wanted.outputs or wanted.reads_stdout) and not self._stopped.done():
            attempt, store = self._launch.attempt, self._machine.store
            read = partial(data.report, wanted, attempt, code, self._paths, self.files.stdout_folder, store)
            document = await self._unless_stopped(read) if wanted.produces else read()
            if document:
                return replace(ending, report=Report(document={"result": {"text": ending.result}} | document))
        return ending

    def stop(self) -> None:
        """Asks the process to end, and kills it after its grace period."""
        if not self._stopped.done():
            self._stopped.set_result(None)
            if self._process:
                self._process.signal(signal.SIGTERM)
                asyncio.get_running_loop().call_later(self.grace, self._process.signal, signal.SIGKILL)

    async def _unless_stopped(self, work: Callable[[], T]) -> T | None:
        either: list[asyncio.Future[Any]] = [done := in_thread(work), self._stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        return None if done.cancel() else done.result()

    async def _run_process(self, on_start: Callable[[str | None], None]) -> int:
        with ExitStack() as stack:
            output = errors = self._log.pipe()
            if self._work.data and self._work.data.reads_stdout:
                Path(self.files.stdout_folder).mkdir()
                output = self._log.pipe(stack.enter_context(Path(self.files.stdout_folder, wrapper.STDOUT).open("wb")))
            stack.callback(self._log.close)
            self._process = self._start(output, errors)
            on_start(None)
            if self._launch.node.kind is NodeKind.SERVICE:
                stack.callback(self._machine.spawn(self._report_ready(on_start)).cancel)
            return await self._process.exited

    def _variables(self) -> tuple[dict[str, str], dict[str, str]]:
        """Returns the variables that differ from attempt to attempt, and all of them."""
        own = own_variables(self._launch.attempt) | {"DAGRUN_RESULT": str(self.files.result)}
        own |= {} if self._launch.message is None else {"DAGRUN_MESSAGE": self._launch.message}
        own |= {} if self._work.python else {name: self._paths.rewrite(text) for name, text in self._inputs.items()}
        return own, variables_of(self._work, own, self._paths)

    def _start(self, output: int, errors: int) -> Process:
        work, machine, (own, variables) = self._work, self._machine, self._variables()
        if work.python is None:
            words = command_of(work, variables, self._paths, self.files.script)
        else:
            call = call_of(work.python, {name: machine.paths.rewrite(text) for name, text in self._inputs.items()})
            if self._launch.node.workers:
                shared = {name: text for name, text in variables.items() if name not in own}
                return machine.python.start_warm(work.python.modules, call, self.files.root, shared, own, output)
            words = machine.python.command(work.python.modules, call, self.files.root)
        return machine.processes.start(words, variables, self.files.working_folder(), output, errors)

    async def _report_ready(self, on_start: Callable[[str | None], None]) -> None:
        def start(words: Sequence[str], output: int) -> Process:
            moved = list(map(self._paths.rewrite, words))
            return self._machine.processes.start(
                moved, self._variables()[1], self.files.working_folder(), output, output
            )

        await probes.until_ready(self._work.pod["spec"]["containers"][0], start)
        on_start(probes.ADDRESS)

    def _ending(self, code: int) -> Ending:
        has_workers = self._launch.node.workers is not None
        limit = MAX_VALUE_BYTES + 1 if has_workers else message_limit(self._work.pod["spec"])
        text = self.files.read_result(limit)
        too_large = len(text.encode()) >= limit
        if code:
            return Ending(NodeReason.ERROR, f"exit code {code}", code, "" if too_large else text, container="main")
        if too_large:
            message = "its result may have 1 MiB" if has_workers else over_message_limit(limit)
            return Ending(NodeReason.RESULT_TOO_LARGE, message, code)
        return Ending(None, None, code, text)
