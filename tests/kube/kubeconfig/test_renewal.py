"""Credentials change while a connection lives. The cluster and the user do not."""

import asyncio
import json
import os
import pty
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dagrun.kube.api import NO_CREDENTIALS, ApiError
from dagrun.kube.connection import connect
from dagrun.kube.kinds import POD
from dagrun.kube.kubeconfig import credentials
from tests.kube.kubeconfig.cases import (
    LASTING,
    PROD,
    TOKEN,
    Case,
    config,
    credential,
    jwt,
    merged,
    oidc,
    one,
    plugin,
    write,
)
from tests.kube.kubeconfig.certificates import issue

COUNTING = plugin('echo >> "$HOME/runs"; cat "$HOME/answer"')
IN_2100 = "2100-01-01T00:00:00Z"


@pytest.fixture
def clock(monkeypatch):
    """Stands still, at a time that a test may set."""
    clock = SimpleNamespace(now=0, time=lambda: clock.now)
    monkeypatch.setattr(credentials, "time", clock)
    return clock


@pytest.fixture
def rewrite(tmp_path, servers):
    return lambda name, content: write(tmp_path / name, content, servers.values)


def before_and_after(change, calls=1):
    """Makes one call, then the change, and then more calls at once. Returns the errors of those."""

    async def run():
        async with connect() as api:
            await api.items(POD, "default")
            change()
            answers = await asyncio.gather(*(api.items(POD, "default") for _ in range(calls)), return_exceptions=True)
            return [each for each in answers if each != []]

    return asyncio.run(run())


def revoke(servers, token):
    servers.judge = lambda caller: (401, {}) if caller.authorization == f"Bearer {token}" else None


def runs(folder):
    return len((folder / "runs").read_text())


def test_an_expired_token_is_renewed_once_and_never_sent(enter, servers, rewrite, clock, tmp_path):
    enter(one("", user=COUNTING, files={"answer": credential(token="old", expirationTimestamp=IN_2100)}))

    def expire():
        rewrite("answer", credential(token="new"))
        clock.now = 2**33

    assert before_and_after(expire, calls=12) == []
    assert [each.authorization for each in servers.callers] == ["Bearer old"] + ["Bearer new"] * 12
    assert runs(tmp_path) == 2


def test_a_rejected_token_is_renewed_once_and_no_call_fails(enter, servers, rewrite, tmp_path):
    enter(one("", user=COUNTING, files={"answer": credential(token="old")}))
    assert before_and_after(lambda: (rewrite("answer", TOKEN), revoke(servers, "old")), calls=12) == []
    assert runs(tmp_path) == 2


def test_a_401_stands_if_the_plugin_has_nothing_new(enter, servers):
    enter(one("", user=COUNTING, files={"answer": TOKEN}))
    [error] = before_and_after(lambda: revoke(servers, "t"))
    assert (error.status, len(servers.callers)) == (401, 2)


def test_a_failed_renewal_fails_all_waiting_calls_with_its_cause_and_sends_none(enter, servers, clock, tmp_path):
    enter(one("", user=COUNTING, files={"answer": credential(token="t", expirationTimestamp=IN_2100)}))

    def expire():
        (tmp_path / "answer").unlink()
        clock.now = 2**33

    errors = before_and_after(expire, calls=12)
    cause = 'user "staging" in the kubeconfig: exec: sh failed with exit code 1'
    assert [(each.reason, each.message, each.uncertain) for each in errors] == [(NO_CREDENTIALS, cause, False)] * 12
    assert (runs(tmp_path), len(servers.callers)) == (2, 1)


@pytest.mark.parametrize("cause", ["expiry", "401"])
def test_a_plugins_new_certificate_is_used_although_a_connection_is_open(cause, enter, servers, rewrite, clock):
    def answer(name, **status):
        issued = issue(name, servers.root)
        return credential(clientCertificateData=issued.pem, clientKeyData=issued.key, **status)

    def renew():
        rewrite("answer", answer("new"))
        if cause == "expiry":
            clock.now = 2**33
        else:
            servers.judge = lambda caller: (401, {}) if caller.certificate == "old" else None

    enter(one("", user=plugin(), files={"answer": answer("old", expirationTimestamp=IN_2100)}))
    assert before_and_after(renew) == []
    assert [servers.callers[index].certificate for index in (0, -1)] == ["old", "new"]


@pytest.mark.parametrize(("token", "sent"), [("new\n", "Bearer new"), ("", "Bearer old")])
def test_files_are_read_again_after_a_minute_and_a_bad_one_is_ignored(token, sent, enter, servers, rewrite, clock):
    user = {"tokenFile": "token", "client-certificate": "crt", "client-key": "key"}
    enter(one("", user=user, files={"token": "old", "crt": "$alice", "key": "$alice_key"}))

    def rotate():
        bob = issue("bob", servers.root)
        for name, text in {"token": token, "crt": bob.pem, "key": bob.key if token else ""}.items():
            rewrite(name, text)
        clock.now += 61

    assert before_and_after(rotate) == []
    assert (servers.callers[-1].authorization, servers.callers[-1].certificate) == (sent, "bob" if token else "alice")


def test_the_context_is_pinned_at_the_start(enter, servers, rewrite):
    enter(merged("", config(user={"token": "old"}), PROD))

    def switch_and_log_in():
        rewrite("0/config", config(user={"token": "new"}, current="prod"))
        revoke(servers, "old")

    assert before_and_after(switch_and_log_in, calls=3) == []
    assert {each.server for each in servers.callers} == {"staging"}
    assert servers.callers[-1].authorization == "Bearer new"


@pytest.mark.parametrize(
    "replacement",
    [
        config({"server": "https://$prod"}, {"token": "new"}),
        config(user={"token": "new", "as": "admin"}),
        config(user={"token": "new"}, name="prod")
        | {"contexts": [{"name": "staging", "context": {"cluster": "prod"}}]},
        "clusters: [",
    ],
)
def test_a_context_that_has_come_to_mean_something_else_lends_no_credentials(replacement, enter, servers, rewrite):
    enter(one(""))
    [error] = before_and_after(lambda: (rewrite("config", replacement), revoke(servers, "t")))
    assert error.status == 401
    assert {(each.server, each.authorization) for each in servers.callers} == {("staging", "Bearer t")}


def test_kubectl_refreshes_an_expired_oidc_token_for_the_pinned_context(enter, servers, tmp_path):
    kubectl = '#!/bin/sh\necho "$@" > arguments; cp refreshed config\n'
    files = {"bin/kubectl": kubectl, "refreshed": config(user=oidc(LASTING))}
    enter(one("", user=oidc(jwt(1)), files=files, env={"PATH": "$folder/bin:/bin:/usr/bin"}))
    assert before_and_after(lambda: None) == []
    assert servers.callers[0].authorization == f"Bearer {LASTING}"
    assert (tmp_path / "arguments").read_text() == "--context=staging version\n"


def test_a_plugin_that_is_still_waiting_ends_with_its_caller(enter, tmp_path):
    os.mkfifo(tmp_path / "pid")
    enter(Case("", {"config": config(user=plugin("sh -c 'echo $PPID' > pid; exec sleep 600"))}))

    async def give_up():
        connecting = asyncio.create_task(connect().__aenter__())
        pid = int(await asyncio.to_thread((tmp_path / "pid").read_text))
        connecting.cancel()
        await asyncio.wait([connecting])
        return pid

    pid = asyncio.run(give_up())
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


@pytest.mark.parametrize(
    ("mode", "terminal", "typed"), [("IfAvailable", True, "1234"), ("Never", True, ""), ("IfAvailable", False, "")]
)
def test_a_plugin_shows_its_prompt_and_reads_only_a_terminal(mode, terminal, typed, enter, tmp_path):
    script = 'echo "Code?" >&2; read code; echo "$code" > typed; echo "$KUBERNETES_EXEC_INFO" > info; cat answer'
    enter(one("", user=plugin(script, interactiveMode=mode), files={"answer": TOKEN}))
    keyboard, stdin = pty.openpty() if terminal else reversed(os.pipe())
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(stdin, "rb") as source:
        keys.write(b"1234\n")
        command = [Path(sys.executable).with_name("dagrun"), "list"]
        done = subprocess.run(command, stdin=source, capture_output=True, text=True, check=True, timeout=120)
    assert done.stderr.startswith("Code?\n")
    assert (tmp_path / "typed").read_text().strip() == typed
    assert json.loads((tmp_path / "info").read_text())["spec"] == {"interactive": bool(typed)}


def test_a_401_over_plain_http_says_that_no_credentials_were_sent(enter, servers):
    enter(one("", {"server": "http://$plain"}))
    [error] = before_and_after(lambda: setattr(servers, "judge", lambda _: (401, {})))
    assert isinstance(error, ApiError)
    assert "use https://" in error.message
