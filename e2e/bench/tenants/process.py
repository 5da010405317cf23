"""Starts `dagrun operator` for the whole cluster, and observes the process from outside."""

import asyncio
import os
import re
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from e2e.bench.tenants import probe
from e2e.bench.tenants.figures import Figures
from e2e.bench.tenants.waiting import GaveUpError, until
from e2e.bench.usage import megabytes, process_group, process_seconds
from e2e.harness.commands import tied

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
_FLAGS = ("--lease-seconds=4", "--lease-namespace=default", "--metrics-address=127.0.0.1:0")
_IDLE_SHARE = 0.15


class Operator:
    """One operator, with any processes that it starts."""

    def __init__(self, process: asyncio.subprocess.Process, log_file: Path, figures: Figures) -> None:
        self._process = process
        self._log_file = log_file
        self._figures = figures
        self._port = 0
        self._probe: asyncio.subprocess.Process | None = None

    @property
    def log(self) -> str:
        return self._log_file.read_text(errors="replace")

    def cpu_seconds(self) -> float:
        return self._total(process_seconds)

    async def idle(self, seconds: float = 1) -> None:
        """Waits until the operator has used little of a core for this long."""

        async def is_idle() -> bool:
            before = self.cpu_seconds()
            await asyncio.sleep(seconds)
            return self.cpu_seconds() - before < _IDLE_SHARE * seconds

        await until("the operator to become idle", is_idle, pause=0)

    async def metric(self, name: str, **labels: str) -> float:
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        samples = (sample for family in families for sample in family.samples)
        return sum(sample.value for sample in samples if (sample.name, sample.labels) == (name, labels))

    async def start_probe(self) -> None:
        async def port() -> re.Match | None:
            self.check_alive()
            return re.search(r"serving .* on 127\.0\.0\.1:(\d+)\n", self.log)

        self._port = int((await until("the operator to serve /healthz", port, pause=0.02))[1])
        command = tied(sys.executable, "-I", "-S", probe.__file__, str(self._port), str(self._process.pid))
        pipe = asyncio.subprocess.PIPE
        self._probe = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)

    async def stop_probe(self) -> None:
        if self._probe:
            self._probe.stdin.close()
            output = await self._probe.stdout.read()
            code, self._probe = await self._probe.wait(), None
            if code > 0:
                raise GaveUpError(f"the probe exited with {code}")
            slowest, stall = map(float, output.split() or (0, 0))  # Ctrl-C leaves no output.
            self._figures.slowest_answer = max(self._figures.slowest_answer, slowest)
            self._figures.stall = max(self._figures.stall, stall)

    def check_alive(self) -> None:
        if self._process.returncode is not None:
            raise GaveUpError(f"the operator exited with {self._process.returncode}")

    async def kill(self) -> None:
        """Records the peak memory and the lost Leases, and ends the operator at once."""
        self._figures.megabytes = max(self._figures.megabytes, self._total(lambda pid: megabytes(pid, peak=True)))
        try:
            if self._probe:  # It ends first if it can, so that the operator's exit is not taken for a stall.
                self._probe.stdin.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._probe.wait(), 1)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        await self._process.wait()
        await self.stop_probe()
        self._figures.leases_lost += len(re.findall("lost the Lease|starting over after a fault", self.log))
        if "Traceback" in self.log:
            sys.stderr.write(self.log[self.log.index("Traceback") :][:4000] + "\n")

    def _total(self, read: Callable[[int], float]) -> float:
        total = 0.0
        for pid in process_group(self._process.pid):
            with suppress(OSError, StopIteration):  # It has ended meanwhile.
                total += read(pid)
        return total


@asynccontextmanager
async def running_operator(kubeconfig: Path, figures: Figures) -> AsyncIterator[tuple[Operator, float]]:
    """Gives the operator and the time of its start. Its stall, memory and lost Leases go into `figures`."""
    command = tied(str(Path(sys.executable).with_name("dagrun")), "operator", f"--kubeconfig={kubeconfig}", *_FLAGS)
    # A file, since a full pipe would stall the operator.
    with tempfile.NamedTemporaryFile() as log:
        started_at = time.monotonic()
        process = await asyncio.create_subprocess_exec(
            *command, stdin=asyncio.subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
        )
        operator = Operator(process, Path(log.name), figures)
        try:
            await operator.start_probe()
            yield operator, started_at
        finally:
            try:
                operator.check_alive()
            finally:
                await operator.kill()
