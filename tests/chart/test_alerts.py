"""promtool evaluates each alert of the chart: it fires when it should, and is quiet when it should not."""

import json
import subprocess
from typing import NamedTuple

import pytest

from e2e.harness.needs import require
from e2e.harness.prometheus import JOB, chart_monitoring


class Case(NamedTuple):
    alert: str
    name: str
    series: dict[str, str]
    """One sample a minute in promtool's notation, where `1+2x3` is 1 3 5 7, and `_x3` three missing samples."""
    at: str
    firing: tuple[dict[str, str], ...] = ()
    """The labels of each alert that fires then, besides `job` and `severity`."""


def series(name, job=JOB, **labels):
    pairs = ",".join(f'{label}="{value}"' for label, value in {"job": job, "pod": "a", **labels}.items())
    return f"dagrun_{name}{{{pairs}}}"


def errors(code, **labels):
    return series("api_errors_total", method="POST", code=code, **labels)


def waited(namespace, **labels):
    return series("queue_head_wait_seconds", namespace=namespace, **labels)


ONCE = ({},)
OTHER = "elsewhere/dagrun"
LEADER, STANDBY = series("leader"), series("leader", pod="b")
FAULTS, STANDBY_FAULTS = series("faults_total"), series("faults_total", pod="b")

CASES = {
    "DagrunHasNoLeader": [
        ("one leads", {LEADER: "1x10", STANDBY: "0x10"}, "10m"),
        ("the standby takes over", {LEADER: "1x4 stale", STANDBY: "0x6 1x4"}, "7m"),
        ("no leader for one minute", {LEADER: "1x4 0x5"}, "6m"),
        ("all stand by", {LEADER: "1x4 0x5", STANDBY: "0x10"}, "7m", ONCE),
        ("all pods are gone", {LEADER: "1x4 stale"}, "7m", ONCE),
        ("only another release leads", {series("leader", OTHER): "1x10"}, "10m", ONCE),
    ],
    "DagrunKeepsFaulting": [
        # Between two samples, increase() extrapolates to a little more than the true number.
        ("two faults", {FAULTS: "0x15 1 2x10"}, "20m30s"),
        ("three faults", {FAULTS: "0x15 1 2 3x10"}, "20m30s", ONCE),
        ("three faults across a restart", {FAULTS: "0x15 1 2 0 1x10"}, "20m30s", ONCE),
        ("three faults of two pods", {FAULTS: "0x15 2x10", STANDBY_FAULTS: "0x15 1x10"}, "20m30s", ONCE),
        ("old faults", {FAULTS: "0 1 2 3x30"}, "20m30s"),
        ("another release faults", {series("faults_total", OTHER): "0+1x20"}, "20m"),
    ],
    "DagrunApiErrors": [
        *((f"code {code}", {errors(code): "0+60x20"}, "12m", ONCE) for code in (0, 401, 429, 500, 503)),
        *((f"code {code} is a tenant's", {errors(code): "0+60x20"}, "20m") for code in (400, 403, 422)),
        ("not yet for ten minutes", {errors(0): "0+60x20"}, "9m"),
        ("an outage of three minutes", {errors(0): "0+600x3 1800x20"}, "11m"),
        ("a few errors", {errors(500): "0+3x20"}, "20m"),
        ("the outage is over", {errors(0): "0+60x15 900x10"}, "21m"),
        ("another release fails", {errors(0, job=OTHER): "0+60x20"}, "20m"),
    ],
    "DagrunLockIsSlow": [
        ("under an hour", {series("lock_longest_wait_seconds", namespace="team"): "0+60x60"}, "60m"),
        (
            "over an hour",
            {series("lock_longest_wait_seconds", namespace="team"): "0+60x70"},
            "66m",
            ({"namespace": "team"},),
        ),
    ],
    "DagrunQueueIsSlow": [
        ("under an hour", {waited("team"): "0+60x60"}, "60m"),
        ("over an hour", {waited("team"): "0+60x70", waited("idle"): "0x70"}, "66m", ({"namespace": "team"},)),
        ("it got its slot", {waited("team"): "0+60x66 0x5"}, "67m"),
        (
            "the leader changes",
            {waited("team"): "0+60x63 stale", waited("team", pod="b"): "_x64 3840+60x5"},
            "66m",
            ({"namespace": "team"},),
        ),
        ("another release's queue", {waited("team", job=OTHER): "0+60x70"}, "70m"),
    ],
}
EVERY_CASE = [Case(alert, *case) for alert, cases in CASES.items() for case in cases]


@pytest.fixture(scope="module")
def rule_file():
    return chart_monitoring()["PrometheusRule"]


@pytest.fixture
def rules(rule_file):
    return {rule["alert"]: rule for group in rule_file["groups"] for rule in group["rules"]}


def test_every_alert_has_a_case_that_fires_and_one_that_does_not(rules):
    outcomes = {(case.alert, bool(case.firing)) for case in EVERY_CASE}
    assert outcomes == {(alert, fires) for alert in rules for fires in (True, False)}


@pytest.mark.parametrize("case", EVERY_CASE, ids=lambda case: f"{case.alert}: {case.name}")
def test_an_alert_fires_exactly_when_it_should_and_names_its_release(case, rule_file, rules, tmp_path):
    def expected(labels):
        rule = rules[case.alert]
        summary = rule["annotations"]["summary"].replace("{{ $labels.namespace }}", labels.get("namespace", ""))
        return {"exp_labels": rule["labels"] | {"job": JOB} | labels, "exp_annotations": {"summary": summary}}

    check = {"alertname": case.alert, "eval_time": case.at, "exp_alerts": list(map(expected, case.firing))}
    samples = [{"series": name, "values": values} for name, values in case.series.items()]
    test = {"interval": "1m", "input_series": samples, "alert_rule_test": [check]}
    (tmp_path / "rules.json").write_text(json.dumps(rule_file))
    (tmp_path / "test.json").write_text(
        json.dumps({"rule_files": ["rules.json"], "evaluation_interval": "30s", "tests": [test]})
    )
    command = [require("promtool"), "test", "rules", "test.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
