"""The command as a process, with a kubeconfig whose servers are closed ports on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

RUN = {
    "apiVersion": "dagrun.dev/v1alpha1",
    "kind": "DagRun",
    "metadata": {"name": "r", "namespace": "team"},
    "spec": {"nodes": [{"name": "a", "image": "i"}]},
}
CLUSTER_COMMANDS = [
    "submit -",
    "list",
    "get r",
    "watch r",
    "logs r",
    "queue",
    "retry r",
    "send r a m",
    "cancel r",
    "suspend r",
    "resume r",
    "cancel -l team=data",
    "prioritize r -5",
    "backfill c --from 2026-01-01",
    "submit --from cron/c",
]


@pytest.fixture
def servers():
    # Bound and not listening, so each refuses connections and nobody else can take its port.
    with socket.socket() as first, socket.socket() as second:
        for each in (first, second):
            each.bind(("127.0.0.1", 0))
        yield {
            name: f"http://127.0.0.1:{each.getsockname()[1]}" for name, each in (("first", first), ("second", second))
        }


@pytest.fixture
def kubeconfig(servers, tmp_path):
    config = {
        "current-context": "first",
        "clusters": [{"name": name, "cluster": {"server": server}} for name, server in servers.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "u"}} for name in servers],
        "users": [{"name": "u", "user": {}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    return tmp_path / "config"


@pytest.fixture
def dagrun(kubeconfig):
    def call(words, document=RUN, program="dagrun", **env):
        command = [Path(sys.executable).with_name(program), *words.split()]
        env = os.environ | {"KUBECONFIG": str(kubeconfig), "no_proxy": "*"} | env
        return subprocess.run(command, input=json.dumps(document), env=env, capture_output=True, text=True)

    return call


@pytest.mark.parametrize("words", CLUSTER_COMMANDS)
def test_an_unreachable_cluster_is_one_line_and_exit_code_3(words, dagrun, servers):
    done = dagrun(words)
    [line] = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (3, "")
    assert servers["first"] in line


@pytest.mark.parametrize(
    "words", ["--context second list", "list --context=second", "--context x list --context second"]
)
def test_the_context_is_taken_before_or_after_the_subcommand(words, dagrun, servers):
    assert servers["second"] in dagrun(words).stderr


@pytest.mark.parametrize("words", ["--kubeconfig {} list", "list --kubeconfig {}"])
def test_the_kubeconfig_option_outranks_the_environment(words, dagrun, kubeconfig, servers, tmp_path):
    assert servers["first"] in dagrun(words.format(kubeconfig), KUBECONFIG=str(tmp_path / "missing")).stderr


@pytest.mark.parametrize(
    ("words", "document", "cause"),
    [
        ("submit", RUN, "give a FILE"),
        ("submit - -p novalue", RUN, "KEY=VALUE"),
        ("submit - --wait --timeout soon", RUN, "not a duration"),
        ("-n other submit -", RUN, "differs from --namespace other"),
        ("submit -", RUN | {"spec": {"nodes": [{"name": "a", "image": "i", "dependsOn": ["a"]}]}}, "<stdin>:1:"),
        ("submit -", RUN | {"metadata": {}}, "metadata.name"),
        ("submit -", RUN | {"metadata": {"name": "r", "namespace": 2026}}, "metadata.namespace: must be text"),
        ("submit -", RUN | {"metadata": {"name": "r", "namespace": "Team A"}}, 'metadata.namespace: "Team A"'),
        ("submit -", RUN | {"metadata": {"name": "r", "labels": ["a"]}}, "metadata.labels: must be a map"),
        ("submit -", RUN | {"metadata": {"name": "r", "labels": {"v": 1}}}, "metadata.labels.v: must be text"),
        ("submit -", RUN | {"metadata": {"name": "r", "lables": {}}}, 'did you mean "labels"?'),
        ("submit - --name Not_Valid", RUN, "no valid object name"),
        ("submit -", {"apiVersion": "v1", "kind": "List", "items": [RUN, RUN]}, "same name"),
        ("submit -", {"apiVersion": "v1", "kind": "ConfigMap"}, "there is no"),
        ("list -n a/b", RUN, "is no namespace"),
        ("logs r --attempt 1 --all-attempts", RUN, "either"),
    ],
)
def test_bad_input_is_exit_code_2_before_any_call(words, document, cause, dagrun):
    done = dagrun(words, document)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_misspelt_param_is_pointed_out(dagrun):
    done = dagrun("submit - -p dat=1", RUN | {"spec": RUN["spec"] | {"params": {"date": "today"}}})
    assert 'has no param dat; did you mean "date"?' in done.stderr


def test_the_plugin_names_itself_as_kubectl_does(dagrun):
    assert dagrun("get --help", program="kubectl-dagrun").stdout.startswith("Usage: kubectl dagrun get")


def test_completion_offers_commands_and_stays_quiet_without_a_cluster(dagrun):
    def complete(*typed):
        done = dagrun("", _DAGRUN_COMPLETE="complete_bash", COMP_WORDS=" ".join(typed), COMP_CWORD=str(len(typed) - 1))
        return done.stdout.split(), done.stderr

    assert complete("dagrun", "su") == (["submit", "suspend"], "")
    assert complete("dagrun", "get", "r") == ([], "")


def test_starting_loads_nothing_that_is_slow():
    code = "import sys, dagrun.cli.main; dagrun.cli.main.build_app(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"kubernetes", "aiohttp", "kopf", "pydantic", "rich", "asyncio"} & set(loaded)
