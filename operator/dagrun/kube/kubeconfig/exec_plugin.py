"""Runs a credential plugin by the ExecCredential protocol, such as `aws eks get-token` or kubelogin."""

import asyncio
import base64
import json
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import AwareDatetime, Field

from dagrun.definition.problems import printable
from dagrun.kube.kubeconfig.schema import ConfigError, Exec, Secret, Section, parse
from dagrun.kube.kubeconfig.server import Server

_V1 = "client.authentication.k8s.io/v1"
_V1BETA1 = "client.authentication.k8s.io/v1beta1"
_CLUSTER_EXTENSION = "client.authentication.k8s.io/exec"
_STDIN = 0


class ExecStatus(Section):
    token: Secret = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: Secret = Field("", alias="clientKeyData")
    expires_at: AwareDatetime | None = Field(None, alias="expirationTimestamp", strict=False)


class _ExecCredential(Section):
    api_version: str = Field(alias="apiVersion")
    kind: str = Field(pattern="^ExecCredential$")
    status: ExecStatus


def check_exec(plugin: Exec) -> None:
    """Refuses an `exec` section that kubectl refuses."""
    if not plugin.command:
        raise ConfigError("exec.command is missing")
    if plugin.api_version not in (_V1, _V1BETA1):
        raise ConfigError(f'exec.apiVersion: it must be {_V1} or {_V1BETA1}, not "{plugin.api_version}"')
    if not all(variable.name for variable in plugin.env):
        raise ConfigError("exec.env: a variable has no name")
    has_default = plugin.api_version == _V1BETA1 and not plugin.interactive_mode
    if plugin.interactive_mode not in ("Never", "IfAvailable", "Always") and not has_default:
        raise ConfigError("exec.interactiveMode: it must be Never, IfAvailable or Always")


async def run_plugin(plugin: Exec, server: Server) -> ExecStatus:
    """Returns the credentials that the plugin prints. Its standard error is ours, so that a login prompt shows."""
    interactive = plugin.interactive_mode != "Never" and os.isatty(_STDIN)
    if plugin.interactive_mode == "Always" and not interactive:
        raise ConfigError("exec.interactiveMode is Always, but standard input is not a terminal")
    spec: dict[str, Any] = {"cluster": _cluster_info(server)} if plugin.provide_cluster_info else {}
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec | {"interactive": interactive}}
    variables = {variable.name: variable.value for variable in plugin.env}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, separators=(",", ":"), default=str)
    try:
        code, output = await run_program([plugin.command, *plugin.args], variables, interactive=interactive)
    except FileNotFoundError as error:
        hint = f"; {printable(' '.join(plugin.install_hint.split()))}" if plugin.install_hint else ""
        raise ConfigError(f"exec.command: {plugin.command} is not installed{hint}") from error
    except (OSError, ValueError) as error:
        raise ConfigError(f"exec.command: cannot start {plugin.command}: {error}") from error
    if code:
        raise ConfigError(f"exec: {plugin.command} failed with exit code {code}")
    try:
        return _read_status(output, plugin.api_version)
    except ConfigError as error:
        raise ConfigError(f"exec: {plugin.command} printed no usable ExecCredential: {error}") from error


async def run_program(words: Sequence[str], variables: Mapping[str, str], *, interactive: bool) -> tuple[int, bytes]:
    """Returns a program's exit code and standard output. The program is killed if the caller is cancelled."""
    # As in Go, it is our own PATH that finds the program, and not one among `variables`.
    program = shutil.which(words[0]) or (words[0] if os.sep in words[0] else None)
    if program is None:
        raise FileNotFoundError(words[0])
    process = await asyncio.create_subprocess_exec(
        *words,
        executable=program,
        env={**os.environ, **variables},
        stdin=None if interactive else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill()
        # A child of the program may keep its output open, and `wait` waits for that too.
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 1)
        raise
    return await process.wait(), output


def _cluster_info(server: Server) -> dict[str, Any]:
    entry = server.entry
    fields = {
        "server": entry.server,
        "tls-server-name": entry.tls_server_name,
        "insecure-skip-tls-verify": entry.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(server.authority).decode(),
        "proxy-url": entry.proxy_url,
        "disable-compression": entry.disable_compression,
    }
    config = next((each.extension for each in entry.extensions if each.name == _CLUSTER_EXTENSION), None)
    return {name: value for name, value in fields.items() if value} | {"config": config}


def _read_status(output: bytes, api_version: str) -> ExecStatus:
    answer = parse(_ExecCredential, output)
    if answer.api_version != api_version:
        raise ConfigError(f"its apiVersion is {answer.api_version}, but exec.apiVersion is {api_version}")
    status = answer.status
    if bool(status.certificate) != bool(status.key):
        raise ConfigError("status has only one of clientCertificateData and clientKeyData")
    if not (status.token or status.certificate):
        raise ConfigError("status has neither a token nor clientCertificateData")
    return status
