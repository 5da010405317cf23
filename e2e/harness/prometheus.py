"""Runs a real Prometheus on loopback, configured from the chart's ServiceMonitor and PrometheusRule."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from e2e.cluster.daemon import poll
from e2e.cluster.tools import CHECKOUT, call
from e2e.harness.commands import TIMEOUT, tied
from e2e.harness.needs import require

HOME = "home"
JOB = f"{HOME}/dagrun"


def chart_monitoring() -> dict[str, dict]:
    """Returns the specs of the chart's monitoring objects by their kinds, for a release `dagrun` in HOME."""
    values = "--set=metrics.serviceMonitor.enabled=true,metrics.alerts.enabled=true"
    only = "--show-only=templates/monitoring.yaml"
    text = call(require("helm"), "template", "dagrun", CHECKOUT / "charts/dagrun", f"--namespace={HOME}", values, only)
    return {each["kind"]: each["spec"] for each in yaml.safe_load_all(text)}


def _scrape_config(endpoint: dict, ports: list[int]) -> dict:
    """Returns what the Prometheus Operator makes of a ServiceMonitor's endpoint, with fixed targets for its pods."""
    relabelings = [
        {"action": each["action"], "target_label": each["targetLabel"], "replacement": each["replacement"]}
        for each in endpoint["relabelings"]
    ]
    return {
        "job_name": f"serviceMonitor/{JOB}/0",
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports], "labels": {"namespace": HOME}}],
        "relabel_configs": relabelings,
    }


class Prometheus:
    def __init__(self, directory: Path, ports: list[int]) -> None:
        chart = chart_monitoring()
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["rules.json"],
            "scrape_configs": [_scrape_config(each, ports) for each in chart["ServiceMonitor"]["endpoints"]],
        }
        (directory / "rules.json").write_text(json.dumps(chart["PrometheusRule"]))
        (directory / "prometheus.json").write_text(json.dumps(config))
        flags = ["--config.file=prometheus.json", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
        log = directory / "prometheus.log"
        with log.open("w") as output:
            self._process = subprocess.Popen(tied(require("prometheus"), *flags), cwd=directory, stderr=output)

        def ready() -> bool:
            assert self._process.poll() is None, log.read_text()
            return "Server is ready" in log.read_text()

        poll(ready, "Prometheus to start", TIMEOUT)
        self._address = re.search(r'"Listening on".* address=(\S+)', log.read_text())[1]

    def get(self, path: str, **query: str) -> dict:
        url = f"http://{self._address}/api/v1/{path}?{urlencode(query)}"
        with build_opener(ProxyHandler({})).open(url, timeout=TIMEOUT) as answer:
            return json.load(answer)["data"]

    def wait_series(self, expression: str) -> list[dict[str, str]]:
        """Waits until the expression has a result, and returns the labels of its series."""
        found = []

        def has_result() -> bool:
            found.extend(each["metric"] for each in self.get("query", query=expression)["result"])
            return bool(found)

        poll(has_result, f"Prometheus to have {expression}", TIMEOUT)
        return found

    def rules(self) -> list[dict]:
        return [rule for group in self.get("rules")["groups"] for rule in group["rules"]]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
