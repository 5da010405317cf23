"""With the same kubeconfig, the command and the real kubectl reach the same server as the same identity."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from e2e.cluster.daemon import poll
from e2e.cluster.tools import search_path, wanted_version
from e2e.harness import held, node, run
from e2e.harness.commands import TIMEOUT, tied
from e2e.harness.needs import not_applicable
from e2e.harness.relay import Answer, Relay, refusal
from tests.kube.kubeconfig.cases import CASES, TOKEN, config, credential, one, plugin, write
from tests.kube.kubeconfig.servers import Caller, Servers

PROGRAMS = {"kubectl": ["get", "pods"], "dagrun": ["list"]}
CORE = {"the first current-context wins", "a socks5 proxy with a password, a certificate and tls-server-name"}


@pytest.fixture(scope="module")
def servers():
    with closing(Servers()) as listening:
        yield listening


def call(program, case, folder, servers):
    """Runs one program in a folder of its own, and returns how it ended."""
    servers.reset()
    folder = folder / program
    folder.mkdir()
    env = case.arrange(folder, servers) | {"PATH": search_path()}
    flags = [f"--{name}={value}" for name in ("context", "kubeconfig") if (value := getattr(case, name))]
    command = [program, *PROGRAMS[program], *flags]
    return subprocess.run(command, cwd=folder, env=env, input="", capture_output=True, text=True, timeout=TIMEOUT)


@pytest.mark.parametrize("rule", [pytest.param(rule, marks=[pytest.mark.core] * (rule in CORE)) for rule in CASES])
def test_the_command_arrives_where_kubectl_does_or_refuses_and_names_the_field(rule, servers, tmp_path):
    case = CASES[rule]
    # kubectl 1.30 takes that scheme for a host's name, and would look it up.
    for program in ["dagrun"] if "socks5h" in rule and wanted_version() == "1.30" else PROGRAMS:
        done = call(program, case, tmp_path, servers)
        if isinstance(case.expected, Caller):
            assert (done.returncode, servers.callers) == (0, [case.expected]), f"{program}: {done.stderr}"
        elif program == "kubectl":
            assert (done.returncode == 0) == case.stricter, done.stderr
        else:
            assert (done.returncode, servers.callers) == (3, [])
            assert case.expected in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("provide", [True, False])
def test_a_plugin_is_told_what_kubectl_tells_it(provide, servers, tmp_path):
    cluster = {
        "server": "https://$named",
        "tls-server-name": "api.invalid",
        "proxy-url": "http://$http_proxy",
        "disable-compression": True,
        "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": ["a", 1]}}],
    }
    user = plugin('printf %s "$KUBERNETES_EXEC_INFO" > info; cat answer', provideClusterInfo=provide)
    for program in PROGRAMS:
        assert call(program, one("", cluster, user, {"answer": TOKEN}), tmp_path, servers).returncode == 0
    theirs, ours = (json.loads((tmp_path / program / "info").read_text()) for program in PROGRAMS)
    assert ours == theirs
    assert ("cluster" in ours["spec"]) == provide


def kubeconfig_with(ns, folder, user, **cluster):
    """Writes the namespace's kubeconfig with other fields, and returns the environment that selects it."""
    changed = json.loads(ns.kubeconfig.read_text())
    changed["users"][0]["user"] = user
    changed["clusters"][0]["cluster"] |= cluster
    (folder / "config").write_text(json.dumps(changed))
    return {"KUBECONFIG": str(folder / "config")}


def own_user(ns):
    return json.loads(ns.kubeconfig.read_text())["users"][0]["user"]


@pytest.mark.core
@pytest.mark.any_kubelet
def test_the_api_server_sees_the_impersonated_user_and_groups(bare_ns, tmp_path):
    ns = bare_ns
    ns.kubectl("create", "role", "reader", "--verb=list", "--resource=dagruns")
    ns.kubectl("create", "rolebinding", "reader", "--role=reader", "--group=readers")
    env = kubeconfig_with(ns, tmp_path, own_user(ns) | {"as": "nobody"})
    assert 'User "nobody" cannot list' in ns.kubectl("get", "dagruns", env=env, check=False).stderr
    assert "nobody may not list" in ns.dagrun("list", env=env, check=False).stderr

    more = {"as-groups": ["others", "readers"], "as-uid": "7", "as-user-extra": {"example.com/why": ["test"]}}
    env = kubeconfig_with(ns, tmp_path, own_user(ns) | {"as": "nobody"} | more)
    ns.kubectl("get", "dagruns", env=env)
    ns.dagrun("list", env=env)


@pytest.mark.any_kubelet
def test_the_api_server_sees_the_user_of_a_plugin(bare_ns, tmp_path):
    write(tmp_path / "answer", credential(token=bare_ns.kubectl("create", "token", "default").stdout.strip()), {})
    write(tmp_path / "login", f'#!/bin/sh\necho "Open the browser" >&2\ncat {tmp_path}/answer\n', {})
    env = kubeconfig_with(bare_ns, tmp_path, plugin(command="./login"))
    for program, arguments in PROGRAMS.items():
        said = bare_ns.run(program, *arguments, env=env, check=False).stderr
        assert re.match(rf"Open the browser\n.*system:serviceaccount:{bare_ns.name}:default", said), said


@pytest.mark.any_kubelet
def test_the_operator_and_its_watches_use_the_proxy_the_plugin_and_the_impersonation(
    bare_ns, operators, servers, tmp_path
):
    """The plugin's account may do nothing but impersonate, and its first token is one that the server rejects."""
    ns = bare_ns
    ns.kubectl("create", "serviceaccount", "strong")
    ns.kubectl("create", "rolebinding", "strong", "--clusterrole=cluster-admin", f"--serviceaccount={ns.name}:strong")
    ns.kubectl("create", "role", "weak", "--verb=impersonate", "--resource=serviceaccounts")
    ns.kubectl("create", "rolebinding", "weak", "--role=weak", f"--serviceaccount={ns.name}:default")
    write(tmp_path / "answer", credential(token="revoked"), {})
    write(tmp_path / "next", credential(token=ns.kubectl("create", "token", "default").stdout.strip()), {})
    user = plugin(f"cd {tmp_path}; echo >> runs; cat answer; cp next answer")
    user["as"] = f"system:serviceaccount:{ns.name}:strong"

    server = urlsplit(json.loads(ns.kubeconfig.read_text())["clusters"][0]["cluster"]["server"])
    if server.hostname != "127.0.0.1":
        not_applicable("the tests' proxy leads only to loopback")
    servers.ports.add(server.port)
    # Only the proxy can reach a server of this name.
    cluster = {"server": f"https://cluster.invalid:{server.port}", "tls-server-name": "kubernetes.default.svc"}
    cluster["proxy-url"] = f"socks5://{servers.values['socks_proxy']}"
    operator = operators.start(ns, env=kubeconfig_with(ns, tmp_path, user, **cluster))
    ns.apply(run("r", node("a"), node("b", "a")))
    ns.succeeded("r")
    assert "cannot watch" not in operator.log
    assert len((tmp_path / "runs").read_text()) == 2


@pytest.mark.any_kubelet
def test_the_dashboard_writes_to_its_first_cluster_after_the_context_and_the_token_have_changed(ns, servers, tmp_path):
    ns.apply(run("r", held("a")))
    ns.kubectl("create", "rolebinding", "own", "--clusterrole=cluster-admin", f"--serviceaccount={ns.name}:default")
    ns.kubectl("create", "secret", "generic", "login")
    bound = ["--bound-object-kind=Secret", "--bound-object-name=login"]
    first, second = (ns.kubectl("create", "token", "default", *flags).stdout.strip() for flags in (bound, []))
    write(tmp_path / "answer", credential(token=first), {})
    write(tmp_path / "other", config(name="prod", current=""), servers.values)
    env = kubeconfig_with(ns, tmp_path, plugin(f"echo >> {tmp_path}/runs; cat {tmp_path}/answer"))
    env["KUBECONFIG"] += f":{tmp_path}/other"
    servers.reset()

    def suspend(_):
        with closing(HTTPConnection(address.netloc, timeout=TIMEOUT)) as browser:
            browser.request("POST", f"{address.path}api/suspend?run=r")
            return json.load(browser.getresponse()).get("error")

    command = tied("dagrun", "ui", "--port=0", "--no-open")
    with subprocess.Popen(command, env=ns.env | env, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            address = urlsplit(dashboard.stdout.readline().strip())
            ns.kubectl("config", "use-context", "prod", env=env)
            write(tmp_path / "answer", credential(token=second), {})
            ns.kubectl("delete", "secret", "login")
            poll(lambda: ns.kubectl("get", "pods", f"--token={first}", check=False).returncode, "the token's end")
            with ThreadPoolExecutor(12) as clicks:
                assert list(clicks.map(suspend, range(12))) == [None] * 12
        finally:
            dashboard.kill()
    assert ns.get("dagrun", "r")["spec"]["suspend"] is True
    assert (servers.callers, len((tmp_path / "runs").read_text())) == ([], 2)


BUSY = refusal(429, "TooManyRequests")
BUSY_FOR_A_SECOND = Answer(429, BUSY.body, retry_after=1)


@pytest.mark.any_kubelet
def test_the_command_waits_out_a_429(bare_ns):
    answers = [BUSY_FOR_A_SECOND]
    with closing(Relay(bare_ns)) as relay:
        relay.rules["GET", "dagruns"] = lambda call: answers.pop() if answers else call.forward()
        bare_ns.dagrun("list", env=relay.env)
    assert answers == []


@pytest.mark.any_kubelet
def test_the_operator_waits_out_a_429_at_its_start_and_on_its_watches(bare_ns, operators):
    answers = [BUSY_FOR_A_SECOND, BUSY]
    with closing(Relay(bare_ns)) as relay:
        relay.rules["GET", "dagruns"] = lambda call: answers.pop(0) if answers else call.forward()
        relay.watch_refusals += [BUSY_FOR_A_SECOND] * 8
        operator = operators.start(bare_ns, env=relay.env)
        operator.wait_log("watching again")
        bare_ns.apply(run("r", node("a")))
        bare_ns.succeeded("r")
        operator.kill()
    assert (answers, relay.watch_refusals) == ([], [])
    assert "a watch has ended" not in operator.log
