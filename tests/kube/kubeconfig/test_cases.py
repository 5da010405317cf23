"""A connection arrives where the table of kubeconfigs says, or is refused with the field's name."""

import asyncio

import pytest
from yarl import URL

from dagrun.client.errors import ClientError
from dagrun.client.session import open_client
from dagrun.kube.kinds import POD
from dagrun.kube.kubeconfig import loading
from dagrun.kube.kubeconfig.proxy import choose_proxy
from tests.kube.kubeconfig.cases import CASES, PROD, Case, config, one
from tests.kube.kubeconfig.servers import Caller


def list_pods(case):
    async def call():
        async with open_client(case.context, kubeconfig=case.kubeconfig) as client:
            await client.api.items(POD, client.namespace)

    asyncio.run(call())


def check(case, servers):
    if isinstance(case.expected, Caller):
        list_pods(case)
        assert servers.callers == [case.expected]
    else:
        with pytest.raises(ClientError) as refusal:
            list_pods(case)
        assert case.expected in str(refusal.value)
        assert servers.callers == []


@pytest.mark.parametrize("rule", CASES)
def test_a_kubeconfig_leads_to_the_server_and_identity_of_kubectl(rule, enter, servers):
    enter(CASES[rule])
    check(CASES[rule], servers)


OWN = Caller(authorization="Bearer own", namespace="home")
ONLY_NAMESPACE = {"current-context": "c", "contexts": [{"name": "c", "context": {"namespace": "team"}}]}
IN_POD = {
    "no kubeconfig means the service account": Case(OWN, {}),
    "so does an empty one": Case(OWN, {"config": ""}),
    "so does one with no current-context": Case(OWN, {"config": config(name="prod", current="")}),
    "a context may give only the namespace": Case(
        Caller("staging", "Bearer own", namespace="team"), {"config": ONLY_NAMESPACE}
    ),
    "POD_NAMESPACE outranks the file": Case(Caller("staging", "Bearer own", namespace="x"), {}, {"POD_NAMESPACE": "x"}),
    "a kubeconfig outranks it, but for a missing namespace": Case(Caller("prod", namespace="home"), {"config": PROD}),
    "a missing --kubeconfig does not mean it": Case("--kubeconfig", {}, kubeconfig="missing"),
    "an unknown --context does not mean it": Case("no kubeconfig", {}, context="prod"),
}


@pytest.mark.parametrize("rule", IN_POD)
def test_in_a_pod(rule, enter, servers, tmp_path, monkeypatch):
    enter(IN_POD[rule])
    for name, text in {"token": "own\n", "namespace": "home\n", "ca.crt": servers.values["root"]}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(loading, "_SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", servers.values["staging_port"])
    check(IN_POD[rule], servers)


@pytest.mark.parametrize(
    "case",
    [
        one("", {"proxy-url": "http://intruder:hunter2@$http_proxy"}),
        one("", {"server": "https://$http_proxy", "proxy-url": "socks5://u:hunter2@$socks_proxy"}),
        one("", {"proxy-url": "u:hunter2@$http_proxy"}),
        one("", {"server": "https://u:hunter2@$staging"}),
        one("", user={"token": "hunter2\n"}),
        one("", user={"token": ["hunter2"]}),
        Case("", {"config": "users:\n- user: {token: hunter2"}),
    ],
)
def test_a_refusal_quotes_no_secret(case, enter):
    enter(case)
    with pytest.raises(ClientError) as refusal:
        list_pods(case)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("no_proxy", "host", "direct"),
    [
        ("", "localhost", True),
        ("", "[::1]", True),
        ("", "api.example", False),
        ("a, *", "api.example", True),
        ("192.0.2.0/24", "192.0.2.1", True),
        ("192.0.2.0/24,a/b", "198.51.100.1", False),
        ("192.0.2.1:443", "192.0.2.1", True),
        ("192.0.2.1:6443", "192.0.2.1", False),
        ("2.1", "192.0.2.1", False),
        ("2001:db8::/32", "[2001:db8::1]", True),
        ("2001:db8:0::1", "[2001:db8::1]", True),
        ("[2001:db8::1]:443", "[2001:db8::1]", True),
        ("EXAMPLE", "api.example", True),
        ("ample,,", "api.example", False),
        ("api.example:443", "api.example", True),
        ("*.example", "api.example", True),
        ("*.api.example", "api.example", False),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(no_proxy, host, direct):
    proxy = choose_proxy("", URL(f"https://{host}"), {"HTTPS_PROXY": "proxy.example:3128", "no_proxy": no_proxy})
    assert proxy == (None if direct else URL("http://proxy.example:3128"))


def test_only_the_variable_of_the_servers_scheme_names_a_proxy():
    assert choose_proxy("", URL("https://api.example"), {"HTTP_PROXY": "p", "ALL_PROXY": "p"}) is None
