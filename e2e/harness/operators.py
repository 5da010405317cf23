"""Operator processes, started by the command as a user would."""

import os
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from e2e.cluster.daemon import poll
from e2e.harness import image
from e2e.harness.commands import TIMEOUT, Commands, tied
from e2e.harness.namespace import Namespace


class Operator:
    def __init__(self, commands: Commands, arguments: Sequence[str], log_file: Path, env: dict | None = None) -> None:
        self._log_file = log_file
        self._reviewed = 0
        with log_file.open("w") as log:
            self.process = subprocess.Popen(
                tied("dagrun", "operator", *arguments),
                env={**commands.env, "PYTHONUNBUFFERED": "1", "DAGRUN_HELPER_IMAGE": image.NAME, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    @property
    def news(self) -> str:
        """The log since the last review."""
        return self.log[self._reviewed :]

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def wait_log(self, *texts: str, timeout: float = TIMEOUT) -> None:
        """Waits until the log holds one of these."""

        def logged() -> bool:
            alive = self.alive
            found = any(text in self.log for text in texts)
            assert found or alive, f"the operator exited with {self.process.returncode}:\n{self.log[-4000:]}"
            return found

        poll(logged, f"the operator to log {' or '.join(map(repr, texts))}", timeout)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def terminate(self) -> int:
        """Sends SIGTERM, and returns the exit code."""
        self.process.terminate()
        return self.wait_exit()

    def wait_exit(self) -> int:
        return self.process.wait(TIMEOUT)

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def review(self) -> str | None:
        """The first traceback since the last review."""
        news = self.news
        self._reviewed += len(news)
        start = news.find("Traceback (most recent call last)")
        return news[max(0, start - 400) : start + 6000] if start >= 0 else None


class Operators:
    """The operators of one test."""

    def __init__(self, directory: Path) -> None:
        self.started: list[Operator] = []
        self._directory = directory

    def start(
        self,
        *namespaces: Namespace,
        lease_seconds: int | None = None,
        flags: Sequence[str] = (),
        env: dict | None = None,
        wait: bool = True,
    ) -> Operator:
        """Returns when it leads or stands by. Its Lease is in the first namespace, unless the flags say otherwise."""
        arguments = [f"--namespace={each.name}" for each in namespaces]
        if lease_seconds:
            arguments.append(f"--lease-seconds={lease_seconds}")
        log_file = self._directory / f"operator-{len(self.started)}.log"
        operator = Operator(namespaces[0], [*arguments, *flags], log_file, env)
        self.started.append(operator)
        if wait:
            operator.wait_log("leading", "standing by")
        return operator
