"""Reads an operator's probes and metrics."""

import http.client
import re
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from e2e.cluster.daemon import poll
from e2e.harness.commands import TIMEOUT
from e2e.harness.operators import Operator

FLAG = "--metrics-address=127.0.0.1:0"


def samples(text: str) -> dict[tuple[str, ...], float]:
    """By the name and the values of the labels, in the order of their names."""
    every = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in every}


class Monitor:
    def __init__(self, operator: Operator) -> None:
        operator.wait_log("serving probes")
        self.port = int(re.search(r"serving probes and metrics on [\d.]+:(\d+)", operator.log)[1])

    def get(self, path: str) -> tuple[int, str]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)) as connection:
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def metrics(self) -> dict[tuple[str, ...], float]:
        return samples(self.get("/metrics")[1])

    def wait_status(self, path: str, status: int) -> None:
        poll(lambda: self.get(path)[0] == status, f"{path} to answer {status}", TIMEOUT)

    def wait_metric(self, series: tuple[str, ...], least: float) -> None:
        poll(lambda: self.metrics().get(series, 0) >= least, f"{series} to reach {least}", TIMEOUT)
