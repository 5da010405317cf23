"""Asks an operator for /healthz every 10 ms, until its connection or standard input closes.

It is a process of its own, so that nothing else in the benchmark can delay it. It prints two times in seconds: the
slowest answer, and the slowest without the time that the operator's event loop or this process waited for a core.
"""

import os
import select
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

_INTERVAL = 0.01


def _core_wait(pid: int) -> float:
    """Returns how long the process's main thread has been ready to run while the kernel ran something else."""
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[1]) / 1e9
    return 0


def main(port: int, operator: int) -> None:
    connection, pids = HTTPConnection("127.0.0.1", port), (operator, os.getpid())
    slowest = slowest_own = 0.0
    answered = True
    while answered and not select.select([sys.stdin], [], [], _INTERVAL)[0]:
        began_at, before = time.monotonic(), [_core_wait(pid) for pid in pids]
        try:
            connection.request("GET", "/healthz")
            connection.getresponse().read()
        except (OSError, HTTPException):
            answered = False  # The operator was ended, and a stall that lasted until then counts.
        waited = sum(max(_core_wait(pid) - earlier, 0) for pid, earlier in zip(pids, before, strict=True))
        seconds = time.monotonic() - began_at
        slowest, slowest_own = max(slowest, seconds), max(slowest_own, seconds - waited)
    print(slowest, slowest_own)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
