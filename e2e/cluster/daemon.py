"""Processes that outlive the command that started them.

A daemon holds a lock on its pid file for as long as it lives, so a process id that was reused is never signalled.
"""

import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from e2e.cluster.tools import CHECKOUT, ClusterError, search_path


def poll(condition: Callable[[], object], what: str, seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise ClusterError(f"gave up after {seconds:g} s of waiting for {what}")
        time.sleep(0.2)


class Daemon:
    def __init__(self, state: Path, name: str) -> None:
        self.name = name
        self.log = state / "logs" / f"{name}.log"
        self._pid_file = state / f"{name}.pid"

    def start(
        self, command: Sequence[str | Path], *, env: dict[str, str] | None = None, keep: Sequence[int] = (), **options
    ) -> None:
        """Starts the command in a session of its own. It inherits the descriptors in `keep`."""
        with self._pid_file.open("w") as pid_file, self.log.open("a") as log:
            fcntl.flock(pid_file, fcntl.LOCK_EX)
            process = subprocess.Popen(
                command,
                env={**os.environ, "PATH": search_path(), "PYTHONPATH": str(CHECKOUT), **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid_file.fileno(), *keep],
                start_new_session=True,
                **options,
            )
            pid_file.write(str(process.pid))

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        with suppress(FileNotFoundError), self._pid_file.open() as pid_file:
            try:
                fcntl.flock(pid_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(pid_file.read())
        return None

    def kill(self) -> None:
        if pid := self.pid:
            # macOS answers EPERM for a group whose processes have all just ended.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            poll(lambda: not self.pid, f"the {self.name} to end", 30)
