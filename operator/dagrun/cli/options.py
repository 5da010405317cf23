"""Defines the options and exit codes that commands share.

As with kubectl, the options that choose a cluster work before and after the subcommand.

A command gets what stood before it by naming its parameters `namespace` (or `namespaces`), `context` and
`kubeconfig`.
"""

import os
from collections.abc import Callable, Mapping
from enum import IntEnum, StrEnum
from typing import Annotated

import typer

Commands = Mapping[str, Callable[..., None]]


class ExitCode(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    UNREACHABLE = 3


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    YAML = "yaml"


def _use_kubeconfig(path: str | None) -> str | None:
    # For the programs that a command starts, such as a credential plugin.
    if path:
        os.environ["KUBECONFIG"] = path
    return path


Namespace = Annotated[
    str | None,
    typer.Option("--namespace", "-n", metavar="NS", show_default=False, help="The namespace. Default: the context's."),
]
KubeContext = Annotated[
    str | None,
    typer.Option("--context", metavar="NAME", show_default=False, help="The kubeconfig's context to use."),
]
Kubeconfig = Annotated[
    str | None,
    typer.Option("--kubeconfig", metavar="FILE", callback=_use_kubeconfig, help="The kubeconfig. Default: KUBECONFIG."),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the answer.")]
