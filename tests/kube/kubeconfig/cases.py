"""Kubeconfigs, and where and as whom each must arrive. An end-to-end test holds kubectl to the same table.

`$name` stands for one of `Servers.values`, and `$folder` for the case's folder, which is also HOME.
"""

import base64
import json
import os
import re
from dataclasses import dataclass, field
from string import Template

from tests.kube.kubeconfig.servers import Caller

V1, V1BETA1 = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"


@dataclass
class Case:
    expected: Caller | str
    """The caller, or what the refusal must name."""
    files: dict
    env: dict = field(default_factory=lambda: {"KUBECONFIG": "config"})
    context: str | None = None
    kubeconfig: str | None = None
    stricter: bool = False
    """dagrun refuses, although kubectl goes on."""

    def arrange(self, folder, servers):
        """Writes the files, and returns the environment, in which nothing leads to any other server."""
        values = servers.values | {"folder": str(folder)}
        for name, content in self.files.items():
            write(folder / name, content, values)
        inherited = re.compile(r"KUBE.*|POD_NAMESPACE|.*_PROXY", re.IGNORECASE)
        env = {name: value for name, value in os.environ.items() if not inherited.fullmatch(name)}
        # With no server in its kubeconfig, kubectl would call localhost:8080.
        env |= {"HOME": str(folder), "KUBERNETES_MASTER": f"https://{values['plain']}"}
        return env | {name: Template(value).safe_substitute(values) for name, value in self.env.items()}


def write(path, content, values):
    if not isinstance(content, str):
        content, values = json.dumps(content), {name: json.dumps(value)[1:-1] for name, value in values.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(Template(content).safe_substitute(values))
    path.chmod(0o700)


def config(cluster=None, user=None, *, name="staging", current=True, **context):
    """One context with its cluster and user, all under the name of the server."""
    cluster = {"server": f"https://${name}", "certificate-authority-data": "$root_data"} | (cluster or {})
    return {
        "current-context": name if current is True else current,
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"token": "t"} if user is None else user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name} | context}],
    }


def one(expected, cluster=None, user=None, files=None, env=None, **options):
    files = {"config": config(cluster, user)} | (files or {})
    return Case(expected, files, {"KUBECONFIG": "config"} | (env or {}), **options)


def merged(expected, *configs, **options):
    files = {f"{index}/config": each for index, each in enumerate(configs)}
    return Case(expected, files | options.pop("files", {}), {"KUBECONFIG": ":".join(files)}, **options)


def credential(api_version=V1, **status):
    return {"apiVersion": api_version, "kind": "ExecCredential", "status": status}


def plugin(script='cat "$HOME/answer"', **fields):
    return {"exec": {"apiVersion": V1, "interactiveMode": "Never", "command": "sh", "args": ["-c", script]} | fields}


def answering(expected, answer, **fields):
    return one(expected, user=plugin(**fields), files={"answer": answer})


def jwt(expires_at):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expires_at}).encode()).decode().rstrip("=")
    return f"e30.{claims}.c2ln"


def oidc(token, **more):
    settings = {"idp-issuer-url": "http://$plain", "client-id": "c", "id-token": token} | more
    return {"auth-provider": {"name": "oidc", "config": settings}}


STAGING, PROD = config(), config(name="prod")
NO_CA = {"certificate-authority-data": None}
ALICE = {"client-certificate-data": "$alice_data", "client-key-data": "$alice_key_data"}
AS_ALICE = Caller(authorization=None, certificate="alice")
BY_NAME = {"server": "https://cluster.invalid:$staging_port"}
NAMED = {"server": "https://$named", "tls-server-name": "api.invalid"}
TOKEN = credential(token="t")
PRINTS_ANSWER = '#!/bin/sh\ncat "$HOME/answer"\n'
LASTING = jwt(2**33)
YAML = """\
apiVersion: v1
kind: Config
preferences: {}
current-context: 2026-01-31
clusters:
- {name: c, cluster: &shared {server: "https://$staging", certificate-authority-data: $root_data}}
- {name: d, cluster: {<<: *shared, server: "https://$prod", unknown: 1}}
users: [{name: u, user: {token: t, exec: null, as-groups: null}}]
contexts: [{name: 2026-01-31, context: {cluster: d, user: u}}]
---
current-context: ignored
"""

FILES = {
    "the first current-context wins": merged(Caller(), STAGING, PROD),
    "the first current-context wins, reversed": merged(Caller("prod"), PROD, STAGING),
    "an empty current-context does not count": merged(Caller("prod"), config(current=""), PROD),
    "a file may hold only the current-context": merged(Caller("prod"), {"current-context": "prod"}, STAGING, PROD),
    "empty files are skipped": merged(Caller(), "", "# nothing\n", {"clusters": None}, STAGING),
    "missing files and empty names are skipped": one(Caller(), env={"KUBECONFIG": ":missing::config:config"}),
    "the first cluster of a name wins whole": merged(Caller(), STAGING, config({"proxy-url": "http://$http_proxy"})),
    "the first user of a name wins whole": merged(Caller(), STAGING, config(user={"token": "x", "as": "y"})),
    "the first context of a name wins whole": merged(Caller(), STAGING, config(namespace="other")),
    "entries may come from different files": merged(
        Caller("prod", namespace="team"),
        {"current-context": "mixed"},
        {"contexts": [{"name": "mixed", "context": {"cluster": "prod", "user": "staging", "namespace": "team"}}]},
        STAGING,
        config(user={"token": "other"}, name="prod"),
    ),
    "paths start at the file that holds them": merged(
        Caller(authorization="Bearer second", certificate="alice"),
        config(NO_CA | {"certificate-authority": "ca"}) | {"users": []},
        config(user={"tokenFile": "token", "client-certificate": "../crt", "client-key": "$folder/key"}),
        files={"0/ca": "$root", "0/token": "first", "1/token": "second", "crt": "$alice", "key": "$alice_key"},
    ),
    "--context outranks current-context": merged(Caller("prod"), STAGING, PROD, context="prod"),
    "--kubeconfig is not merged": one('no context "staging"', files={"p": PROD}, kubeconfig="p", context="staging"),
    "--kubeconfig outranks KUBECONFIG": one(Caller("prod"), files={"p": PROD}, kubeconfig="p"),
    "--kubeconfig must exist": one("--kubeconfig", kubeconfig="missing"),
    "--kubeconfig is one file, not a list": one(Caller("prod"), files={"config:p": PROD}, kubeconfig="config:p"),
    "an empty KUBECONFIG means the home file": Case(Caller(), {".kube/config": STAGING}, {"KUBECONFIG": ""}),
    "a missing KUBECONFIG does not mean the home file": Case("no kubeconfig", {".kube/config": STAGING}),
    "a tilde in KUBECONFIG is not expanded": Case(Caller(), {"p": PROD, "s": STAGING}, {"KUBECONFIG": "~/p:s"}),
    "a broken file is not skipped": merged("1/config", STAGING, "clusters: ["),
    "a folder is not skipped": one("Is a directory", env={"KUBECONFIG": "config:$folder"}),
    "a name may not repeat in a file": merged("users", STAGING | {"users": STAGING["users"] * 2}),
    "a field has its type": one("insecure-skip-tls-verify", {"insecure-skip-tls-verify": "false"}),
    "another kind of file is refused": merged("kind", STAGING | {"kind": "Pod"}),
    "YAML may have dates, anchors and more documents": merged(Caller("prod"), YAML),
    "JSON may have tabs": merged(Caller(), json.dumps(STAGING, indent="\t")),
    "no current-context is refused": merged("current-context", config(current="")),
    "an unknown current-context is refused": merged('no context "gone"', config(current="gone")),
    "an unknown cluster is refused": merged('no cluster "staging"', STAGING | {"clusters": []}),
    "an unknown user is not anonymous": merged('user "staging"', STAGING | {"users": []}),
}

USERS = {
    "as": one(Caller(impersonation={"user": ["nobody"]}), user={"token": "t", "as": "nobody"}),
    "as with a uid, groups and extras": one(
        Caller(impersonation={"user": ["zoë"], "uid": ["7"], "group": ["a", "b,c"], "extra-x.io/50%": ["1", "2"]}),
        user={"token": "t", "as": "zoë", "as-uid": "7", "as-groups": ["a", "b,c"]}
        | {"as-user-extra": {"x.io/50%": ["1", "2"]}},
    ),
    "as-groups needs as": one("as-groups", user={"token": "t", "as-groups": ["a"]}),
    "a tokenFile is trimmed": one(Caller(), user={"tokenFile": "token"}, files={"token": " t\r\n"}),
    "tokenFile outranks token": one(Caller(), user={"token": "old", "tokenFile": "token"}, files={"token": "t"}),
    "token stands in for a missing tokenFile": one(Caller(), user={"token": "t", "tokenFile": "missing"}),
    "a missing tokenFile is refused": one("tokenFile", user={"tokenFile": "missing"}),
    "an empty tokenFile is refused": one("tokenFile", user={"tokenFile": "token"}, files={"token": ""}),
    "a token with a line break is refused": one("token: ", user={"token": "t\n"}),
    "a password": one(Caller(authorization="Basic dTpww6k="), user={"username": "u", "password": "pé"}),
    "a password and a token are refused": one("username", user={"token": "t", "username": "u", "password": "p"}),
    "a client certificate": one(AS_ALICE, user=ALICE),
    "a client certificate and a token": one(Caller(certificate="alice"), user=ALICE | {"token": "t"}),
    "a certificate needs its key": one("client-key", user={"client-certificate-data": "$alice_data"}),
    "a certificate needs its own key": one("client-key", user=ALICE | {"client-key-data": "$other_key_data"}),
    "a certificate is given once": one(
        "client-certificate-data", user=ALICE | {"client-certificate": "crt"}, files={"crt": "$alice"}
    ),
    "data must be base64": one("client-key-data", user=ALICE | {"client-key-data": "$alice_key"}),
    "oidc": one(Caller(authorization=f"Bearer {LASTING}"), user=oidc(LASTING)),
    "an expired oidc token is not sent": one("auth-provider", user=oidc(jwt(1))),
    "the gcp provider is gone": one(
        "gke-gcloud-auth-plugin", user={"auth-provider": {"name": "gcp", "config": {"access-token": "t"}}}
    ),
}

PLUGINS = {
    "a plugin's token": answering(Caller(), TOKEN),
    "a plugin's certificate": answering(
        AS_ALICE, credential(clientCertificateData="$alice", clientKeyData="$alice_key")
    ),
    "a plugin's certificate and token": answering(
        Caller(certificate="alice"), credential(token="t", clientCertificateData="$alice", clientKeyData="$alice_key")
    ),
    "a plugin and as": one(
        Caller(impersonation={"user": ["nobody"]}), user=plugin() | {"as": "nobody"}, files={"answer": TOKEN}
    ),
    "a plugin's token is used although it has expired": answering(
        Caller(), credential(token="t", expirationTimestamp="2020-01-01T00:00:00.123456789Z")
    ),
    "a token outranks a plugin": one(Caller(), user=plugin("exit 1") | {"token": "t"}),
    "a certificate outranks a plugin": one(AS_ALICE, user=plugin() | ALICE, files={"answer": TOKEN}),
    "a relative command starts at the file": merged(
        Caller(), config(user=plugin(command="./login")), files={"0/login": PRINTS_ANSWER, "answer": TOKEN}
    ),
    "env adds to the environment": one(
        Caller(),
        user=plugin('cat "$HOME/$A$B"', env=[{"name": "B", "value": "swer"}]),
        files={"answer": TOKEN},
        env={"A": "an", "B": "overridden"},
    ),
    "env does not move the search for the command": one(
        "exec.command",
        user=plugin(command="log-me-in", env=[{"name": "PATH", "value": "$folder:/bin:/usr/bin"}]),
        files={"log-me-in": PRINTS_ANSWER, "answer": TOKEN},
    ),
    "v1beta1 needs no interactiveMode": answering(
        Caller(), credential(V1BETA1, token="t"), apiVersion=V1BETA1, interactiveMode=None
    ),
    "v1 needs an interactiveMode": answering("exec.interactiveMode", TOKEN, interactiveMode=None),
    "interactiveMode Always needs a terminal": answering("not a terminal", TOKEN, interactiveMode="Always"),
    "v1alpha1 is gone": answering("exec.apiVersion", TOKEN, apiVersion="client.authentication.k8s.io/v1alpha1"),
    "a plugin answers in the version that was asked": answering("exec.apiVersion", credential(V1BETA1, token="t")),
    "a failed plugin is not anonymous": answering("exit code 7", TOKEN, script='cat "$HOME/answer"; exit 7'),
    "a missing plugin shows its hint": answering(
        r"brew it\x1b[2J", TOKEN, command="no-such-plugin", installHint="brew\nit\x1b[2J"
    ),
    "a plugin must print credentials": answering("neither a token", credential()),
    "a plugin must print an ExecCredential": answering("ExecCredential", "Welcome!"),
    "a plugin must print both halves": answering("clientKeyData", credential(clientCertificateData="$alice")),
}

SERVERS = {
    "a path prefix": one(Caller(prefix="/k8s/c-1"), {"server": "https://$staging/k8s//c-1/?a=b"}),
    "plain HTTP gets no credentials, but impersonation": one(
        Caller("plain", None, impersonation={"user": ["x"]}), {"server": "http://$plain"}, {"token": "t", "as": "x"}
    ),
    "plain HTTP runs no plugin": one(Caller("plain", None), {"server": "http://$plain"}, plugin("exit 1")),
    "no scheme means plain HTTP": one(Caller("plain", None), NO_CA | {"server": "$plain"}),
    "no scheme does not mean TLS": one("write https://", {"server": "$staging"}),
    "a server is needed": one("server: ", {"server": ""}),
    "a password in the server's URL is refused": one("server: ", {"server": "https://u:p@$staging"}, stricter=True),
    "a CA without key identifiers": one(Caller()),
    "a bundle of CAs with comments": one(
        Caller(), NO_CA | {"certificate-authority": "ca"}, files={"ca": "# Főtanúsítvány\n$stranger$root"}
    ),
    "an intermediate CA as the anchor": one(
        Caller("chained"), {"server": "https://$chained", "certificate-authority-data": "$intermediate_data"}
    ),
    "the server's own certificate as the anchor": one(
        Caller("self_signed"), {"server": "https://$self_signed", "certificate-authority-data": "$alone_data"}
    ),
    "an intermediate CA vouches only for its own": one(
        "not trusted", {"certificate-authority-data": "$intermediate_data"}
    ),
    "another CA is not trusted": one("certificate-authority", {"certificate-authority-data": "$stranger_data"}),
    "no CA means the system's": one(Caller(), NO_CA, files={"ca": "$root"}, env={"SSL_CERT_FILE": "$folder/ca"}),
    "a CA replaces the system's": one(
        "not trusted",
        {"certificate-authority-data": "$stranger_data"},
        files={"ca": "$root"},
        env={"SSL_CERT_FILE": "$folder/ca"},
    ),
    "a CA must be PEM": one("certificate-authority", {"certificate-authority-data": "bm8="}),
    "a CA is given once": one("certificate-authority-data", {"certificate-authority": "ca"}, files={"ca": "$root"}),
    "insecure-skip-tls-verify": one(Caller(), NO_CA | {"insecure-skip-tls-verify": True}),
    "insecure-skip-tls-verify and a CA are refused": one("insecure-skip", {"insecure-skip-tls-verify": True}),
    "tls-server-name": one(Caller("named"), NAMED),
    "the host name is checked": one("tls-server-name", {"server": "https://$named"}),
    "a common name is no host name": one("not trusted", NAMED | {"server": "https://$common_name"}),
}

PROXIES = {
    "an http proxy": one(Caller(proxy="http_proxy u:p@"), {"proxy-url": "http://u:p%40@$http_proxy"}),
    "an https proxy": one(Caller(proxy="https_proxy"), {"proxy-url": "https://$https_proxy"}),
    "a socks5 proxy resolves the name": one(
        Caller(proxy="socks_proxy"), BY_NAME | {"proxy-url": "socks5://$socks_proxy"}
    ),
    "a socks5 proxy with a password, a certificate and tls-server-name": one(
        Caller("named", None, "alice", proxy="socks_proxy u:p@"),
        NAMED | {"proxy-url": "socks5://u:p%40@$socks_proxy"},
        ALICE,
    ),
    "an http proxy and tls-server-name": one(
        Caller("named", proxy="http_proxy"), NAMED | {"proxy-url": "http://$http_proxy"}
    ),
    "a server behind a socks5 proxy is verified": one(
        "not trusted", {"server": "https://$named", "proxy-url": "socks5://$socks_proxy"}
    ),
    "a proxy that refuses is named": one(
        "(proxy-url): the proxy answered 407", {"proxy-url": "http://intruder:p@$http_proxy"}
    ),
    "proxy-url needs a known scheme": one("proxy-url", {"proxy-url": "socks4://$socks_proxy"}),
    "proxy-url outranks the environment": one(
        Caller(proxy="http_proxy"),
        BY_NAME | {"proxy-url": "http://$http_proxy"},
        env={"HTTPS_PROXY": "socks5://$socks_proxy", "NO_PROXY": "*"},
    ),
    "HTTPS_PROXY outranks https_proxy": one(
        Caller(proxy="http_proxy"), BY_NAME, env={"HTTPS_PROXY": "$http_proxy", "https_proxy": "https://$https_proxy"}
    ),
    "https_proxy may be socks5h": one(
        Caller(proxy="socks_proxy"), BY_NAME, env={"https_proxy": "socks5h://$socks_proxy"}
    ),
    "a leading dot in NO_PROXY covers only subdomains": one(
        Caller(proxy="http_proxy"), BY_NAME, env={"HTTPS_PROXY": "$http_proxy", "NO_PROXY": ".cluster.invalid"}
    ),
    "loopback takes no proxy from the environment": one(Caller(), env={"HTTPS_PROXY": "http://$http_proxy"}),
}

CASES = FILES | USERS | PLUGINS | SERVERS | PROXIES
