"""What a measurement has used: CPU and memory from /proc, and writes from the API server's own count."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from e2e.bench.http import Http

DRIVER, API_SERVER, REST, YARDSTICK = PARTS = "Driver", "API server", "etcd and controllers", "Scheduler and kubelet"
"""The last does the same work under every driver, so its CPU time tells how fast the machine was."""
_PROGRAMS = {"kube-apiserver": API_SERVER, "kube-scheduler": YARDSTICK, "e2e.cluster.simulated_kubelet": YARDSTICK}
_READS = ("GET", "LIST", "WATCH")


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def process_seconds(pid: int) -> float:
    """Returns a process's CPU time to the nanosecond, from the clock that `clock_getcpuclockid` names on Linux."""
    return time.clock_gettime(~pid << 3 | 2)


def process_group(leader: int) -> list[int]:
    members = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getpgid(int(process.name)) == leader:
                members.append(int(process.name))
    return members


def megabytes(pid: int, *, peak: bool = False) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    line = next(each for each in lines if each.startswith("VmHWM" if peak else "VmRSS"))
    return int(line.split()[1]) * 1024 / 1e6


def cpu_by_part(state: Path, driver: int) -> Counter[str]:
    """In seconds. A cluster's programs are known by running in its state directory."""
    seconds = Counter({DRIVER: cpu_seconds(driver)})
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink() == state:
                words = [Path(word).name for word in (process / "cmdline").read_text().split("\0")]
                part = next(filter(None, map(_PROGRAMS.get, words)), REST)
                seconds[part] += cpu_seconds(int(process.name))
    return seconds


async def _samples(http: Http, metric: str) -> list[Sample]:
    lines = (await http.call("GET", "/metrics")).decode().splitlines()
    text = "\n".join(line for line in lines if line.startswith(f"{metric}{{"))
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


async def writes(http: Http) -> Counter[str]:
    """By resource, for all its clients together."""
    counts: Counter[str] = Counter()
    for sample in await _samples(http, "apiserver_request_total"):
        if sample.labels["verb"] not in _READS:
            counts[sample.labels["resource"]] += int(sample.value)
    return counts


async def etcd_megabytes(http: Http) -> float:
    """Returns the size of etcd's database file. It never shrinks by itself, so this is its peak."""
    (sample,) = await _samples(http, "apiserver_storage_size_bytes")
    return sample.value / 1e6
