"""Implements `dagrun operator`, which runs the operator."""

from enum import StrEnum
from typing import Annotated

import typer

from dagrun.cli.options import Commands, ExitCode, Kubeconfig, KubeContext


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def operator(
    namespaces: Annotated[
        list[str] | None,
        typer.Option("--namespace", "-n", metavar="NS", help="Serve this namespace; repeat for more. Default: all."),
    ] = None,
    lease_seconds: Annotated[int, typer.Option(min=2, help="How long a standby waits for a silent leader.")] = 15,
    lease_namespace: Annotated[
        str | None, typer.Option(metavar="NS", help="Where the Lease lives. Default: the context's or the pod's.")
    ] = None,
    lease_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Lease's name. Default: one for these namespaces.")
    ] = None,
    metrics_address: Annotated[
        str | None, typer.Option(metavar="[HOST]:PORT", help="Serve /metrics, /healthz and /readyz here.")
    ] = None,
    webhook_address: Annotated[
        str | None, typer.Option(metavar="[HOST]:PORT", help="Serve the validating webhook here.")
    ] = None,
    webhook_name: Annotated[
        str, typer.Option(metavar="NAME", help="Its ValidatingWebhookConfiguration, and its Secret beside the Lease.")
    ] = "dagrun",
    helper_image: Annotated[
        str | None,
        typer.Option(
            metavar="IMAGE",
            envvar="DAGRUN_HELPER_IMAGE",
            help="dagrun's own image, for the pods that move data. Default: dagrun:VERSION.",
        ),
    ] = None,
    log_format: Annotated[
        LogFormat, typer.Option(help="One line of text or one JSON object a record.")
    ] = LogFormat.TEXT,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Log each Job too.")] = False,
    context: KubeContext = None,
    kubeconfig: Kubeconfig = None,
) -> None:
    """Run the operator. It stands by while another holds the Lease for the same namespaces.

    \b
    Examples:
      dagrun operator                          serve every namespace
      dagrun operator -n team-a -n team-b      serve two
      dagrun operator --metrics-address :8080  with probes and metrics
    """
    import asyncio
    import logging
    import sys

    from dagrun.client.errors import ClientError, explained
    from dagrun.controller.main import Options, serve
    from dagrun.controller.runtime import log_records
    from dagrun.controller.runtime.batching import batching_loop
    from dagrun.controller.runtime.servers import Address, ListenError

    # While a worker thread computes, the event loop waits this long after each of its system calls.
    sys.setswitchinterval(0.0002)

    def address(text: str | None, option: str) -> Address | None:
        try:
            return None if text is None else Address.parse(text)
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint=option) from error

    options = Options(
        namespaces=sorted(set(namespaces or ())),
        context=context,
        kubeconfig=kubeconfig,
        lease_seconds=lease_seconds,
        lease_namespace=lease_namespace,
        lease_name=lease_name,
        metrics_address=address(metrics_address, "--metrics-address"),
        webhook_address=address(webhook_address, "--webhook-address"),
        webhook_name=webhook_name,
        helper_image=helper_image,
    )
    log_records.configure(as_json=log_format is LogFormat.JSON, verbose=verbose)
    try:
        with explained(), asyncio.Runner(loop_factory=batching_loop) as runner:
            runner.run(serve(options))
    except (ClientError, ListenError) as error:
        if log_format is LogFormat.JSON:
            logging.getLogger(__name__).critical("%s", error)
        else:
            typer.echo(f"dagrun: {error}", err=True)
        raise typer.Exit(ExitCode.UNREACHABLE if isinstance(error, ClientError) else ExitCode.BAD_INPUT) from error


COMMANDS: Commands = {"operator": operator}
